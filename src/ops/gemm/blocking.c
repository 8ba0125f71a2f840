#include "ops/gemm/blocking.h"

#include <math.h>

double exint_gemm_cycles(const exint_panels *panels, size_t rows, bool splits) {
    /* Cycles, fitted: to find a row; and with outliers split off, to begin its scan, to scan a lane's worth of it, and
     * to keep a vector of sums in memory. */
    const double to_find = 4, to_begin_scan = 30, to_scan = 1.5, to_keep = 2;
    const exint_gemm_kernel *kernel = panels->kernel;
    double columns = (double)exint_round_up(panels->columns, kernel->lanes), lanes = (double)kernel->lanes;
    double depth = (double)panels->depth / (double)exint_type_size(panels->type);
    double per_row = to_find + (splits ? to_begin_scan + to_scan * depth / lanes : 0);
    double per_column = splits ? depth / kernel->split_speed + to_keep / lanes : depth / kernel->speed;
    return (double)rows * (per_row + columns * per_column);
}

/* A small model's weights come from the last level of cache, to each core at its own pace. A large one's come from
 * memory, whose pace neighbouring cores share. Fetching and arithmetic overlap, but not wholly. */
double exint_cycles_with_fetching(const exint_context *context, double cycles, double bytes, size_t model_bytes) {
    enum { FROM_CACHE = 16, FROM_MEMORY = 9 }; /* bytes a cycle, fitted */
    enum { CORES_THAT_SHARE = 2 };             /* no machine with more cores has been timed */
    enum { CACHE_SHARERS = 4, UNHIDDEN = 5 };  /* fitted: a model keeps 1/4 of the last level; 1/5 does not overlap */
    size_t kept_bytes = context->machine.l3_bytes / CACHE_SHARERS;
    double fetching = fmax((double)model_bytes, bytes) <= (double)kept_bytes
                          ? bytes / FROM_CACHE
                          : bytes / FROM_MEMORY * (double)exint_min(context->threads, CORES_THAT_SHARE);
    return fmax(cycles, fetching) + fmin(cycles, fetching) / UNHIDDEN;
}

/* Each tile of rows reads the whole panel, which should therefore come from the second level of cache. Only the float
 * microkernels can go on from partial sums; a panel of bytes is a quarter of the size, and seldom outgrows it. */
size_t exint_block_depth(const exint_machine *machine, const exint_panels *panels, size_t rows) {
    const exint_panels *p = panels;
    if (p->type != EXINT_FLOAT32 || p->panel_bytes <= machine->l2_bytes / 4 || rows <= p->kernel->mr)
        return exint_max(p->depth, 1);
    size_t wanted = exint_max(machine->l2_bytes / 8 / p->kernel->nr, 1); /* leaves most of it to the rows */
    if (p->segments > 1) return exint_max(wanted / p->segment_pitch, 1) * p->segment_pitch;
    return exint_round_up(exint_divide_up(p->depth, exint_divide_up(p->depth, wanted)), EXINT_CACHE_LINE);
}

/* Weights that stay in the cache are cheap to go through again, so blocks are small and stay in the first level.
 * Others come from afar once a block, so blocks are as large as fits beside a panel in the second. */
size_t exint_block_rows(const exint_machine *machine, const exint_gemm *gemm, bool rows_overlap) {
    /* All fitted. A block of windows has more tiles, as it copies the lines that it shares with its neighbours. */
    enum { MOST = 384, LEAST_TILES = 8, LEAST_TILES_OF_WINDOWS = 24, READS_OF_A_PIXEL = 4 };
    const exint_gemm_kernel *kernel = gemm->panels.kernel;
    size_t row_bytes = gemm->block_depth;
    if (kernel->prepare)
        row_bytes *= 2; /* its copy, widened at worst */
    else if (rows_overlap)
        row_bytes = exint_divide_up(row_bytes, READS_OF_A_PIXEL);
    bool weights_stay = gemm->panels.matrix_bytes <= machine->l2_bytes;
    size_t rows = weights_stay ? exint_min(machine->l1_bytes * 3 / 4 / row_bytes, MOST)
                               : exint_min(machine->l2_bytes / 2 / row_bytes, MOST);
    return exint_max(rows, (rows_overlap ? LEAST_TILES_OF_WINDOWS : LEAST_TILES) * kernel->mr);
}

exint_workload exint_gemm_workload(const exint_gemm *gemm, size_t block_rows) {
    enum { MOST_CARRIED_COLUMNS = 1024 }; /* bounds the scratch for sums that wait for the next block of the depth */
    const exint_panels *p = &gemm->panels;
    size_t mr = p->kernel->mr, tiles = exint_divide_up(gemm->rows, mr), block_tiles = exint_divide_up(block_rows, mr);
    return (exint_workload){.matrices = 1,
                            .least_blocks = gemm->rows < 2 * block_tiles * mr ? 1 : exint_divide_up(tiles, block_tiles),
                            .most_blocks = tiles,
                            .panels = p->count,
                            .least_chunks =
                                gemm->block_depth < p->depth ? exint_divide_up(p->columns, MOST_CARRIED_COLUMNS) : 1,
                            .rows_cost = 2 * (double)gemm->rows, /* rows are read, and then copied or prepared */
                            .panels_cost = (double)p->columns,
                            .prepares_rows = p->kernel->prepare != NULL,
                            .cycles = exint_gemm_cycles(p, gemm->rows, false)};
}

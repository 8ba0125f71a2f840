#include "ops/gemm/gemm.h"

static size_t row_depth(const exint_panels *p) { return p->segments * p->segment_pitch; }

static bool carries_sums(const exint_gemm *g) {
    return !g->sums_blocks_apart && g->block_depth < row_depth(&g->panels);
}

void exint_complete_gemm(exint_gemm *gemm, const exint_machine *machine) {
    exint_gemm *g = gemm;
    const exint_panels *p = &g->panels;
    const exint_gemm_kernel *kernel = p->kernel;
    assert(g->block_rows > 0 && g->block_depth > 0 && g->partition.panels == p->count);
    assert(!carries_sums(g) || p->type == EXINT_FLOAT32);
    assert(g->block_depth >= row_depth(p) ||
           (!p->has_ones && g->block_depth % (p->segments > 1 ? p->segment_pitch : EXINT_CACHE_LINE) == 0));

    /* Sums that are carried wait in a tile for each of the task's panels. */
    size_t tiles = carries_sums(g) ? exint_divide_up(p->count, g->partition.chunks) : 1;
    size_t depth = g->block_depth < row_depth(p) ? g->block_depth : p->depth, bytes = 0;
    g->far_bytes = machine->l2_bytes;
    g->sums_pitch = (kernel->nr + (p->has_ones ? kernel->lanes : 0)) * sizeof(int32_t);
    exint_reserve(&bytes, g->block_rows * sizeof(uint8_t *));
    g->source_at = exint_reserve(&bytes, g->source_bytes);
    g->prepared_at = exint_reserve(&bytes, kernel->prepare ? kernel->prepared_bytes(g->block_rows, depth) : 0);
    g->sums_at = exint_reserve(&bytes, exint_checked_mul(tiles, g->block_rows * g->sums_pitch));
    g->thread_bytes = bytes;
}

exint_region exint_first_weights(const exint_next_weights *next, size_t threads, size_t thread) {
    if (next->all.bytes == 0) return (exint_region){0};
    size_t column = thread * next->column_threads / threads;
    size_t offset = exint_part_start(next->all.bytes, next->column_threads, column);
    return (exint_region){.start = next->all.start + offset,
                          .bytes = exint_min(next->first_bytes, next->all.bytes - offset)};
}

/* What a task's microkernels fetch while they multiply. */
typedef struct {
    bool next_panel;     /* each fetches the panel after its own, or else */
    exint_region spread; /* panel i fetches piece i of memory that starts with this piece; */
    exint_region last;   /* but the task's last panel fetches this */
} lookahead;

static exint_region piece_of(exint_region first, size_t index) {
    return first.bytes ? (exint_region){.start = first.start + index * first.bytes, .bytes = first.bytes} : first;
}

/* What the next block of rows would wait for: its input if that is far, or else its residual or its output. */
static exint_region next_block(const exint_gemm_job *job, const exint_task *task, const exint_row_block *block) {
    const exint_gemm_epilogue *e = &job->epilogue;
    exint_region input = job->source.upcoming ? job->source.upcoming(job->source.self, task) : (exint_region){0};
    if (input.bytes >= job->gemm->panels.count) return input;
    size_t first = block->first + block->rows.count, rows = exint_min(job->gemm->block_rows, job->gemm->rows - first);
    return (exint_region){.start = e->touched + first * e->touched_pitch, .bytes = rows * e->touched_pitch};
}

/* A microkernel has time to fetch one stretch of memory, and this picks what the thread would otherwise wait for next.
 * That is the following panel, if the weights are too large to stay in the cache or the thread meets them for the first
 * time. Once they are at hand it is the next block of rows, a piece with each panel. When the thread's share ends, it
 * is the first weights of the next layer. */
static lookahead look_ahead(const exint_gemm_job *job, const exint_task *task, const exint_row_block *block) {
    const exint_gemm *g = job->gemm;
    const exint_panels *p = &g->panels;
    bool are_far = p->matrix_bytes > g->far_bytes || g->partition.column_threads > 1 || !job->epilogue.touched;
    bool are_new = task->block == 0 || task->opens_share, is_last_block = task->block + 1 == g->partition.blocks;
    lookahead ahead = {.next_panel = are_far || are_new};
    if (!are_far && !is_last_block) {
        ahead.spread = next_block(job, task, block);
        ahead.spread.bytes /= p->count;
    }
    if (task->closes_share) {
        ahead.last = exint_first_weights(&job->next, g->partition.threads, task->thread);
    } else if (are_far || (are_new && is_last_block)) { /* the next task's first panel */
        size_t bytes = g->partition.matrices * p->matrix_bytes;
        size_t at =
            task->matrix * p->matrix_bytes + (is_last_block ? task->end_panel : task->first_panel) * p->panel_bytes;
        at = exint_min(at, bytes);
        ahead.last =
            (exint_region){.start = job->packed + at, .bytes = exint_min(p->kernel->nr * g->block_depth, bytes - at)};
    } else {
        ahead.last = piece_of(ahead.spread, task->end_panel - 1);
    }
    return ahead;
}

/* A task, and how far it has come. */
typedef struct {
    const exint_gemm_job *job;
    const exint_task *task;
    const char *matrix;
    char *sums;
    lookahead ahead;
    size_t first_row, first_depth, end_depth;
    bool resumes, completes; /* whether this block of the depth has sums to go on from, and whether it ends them */
    exint_gemm_args args;
} progress;

/* The part of a panel that begins at that depth. */
static const char *panel_at(const progress *at, const exint_panels *p, size_t panel, size_t depth) {
    const char *start = at->matrix + panel * p->panel_bytes;
    if (depth == 0) return start;
    return start + depth * exint_round_up(exint_panel_columns(p, panel), p->kernel->lanes);
}

static exint_region region_ahead(const progress *at, const exint_panels *p, size_t panel) {
    size_t bytes = p->kernel->nr * (at->end_depth - at->first_depth);
    if (panel + 1 < at->task->end_panel)
        return at->ahead.next_panel
                   ? (exint_region){.start = panel_at(at, p, panel + 1, at->first_depth), .bytes = bytes}
                   : piece_of(at->ahead.spread, panel);
    if (at->end_depth == row_depth(p)) return at->ahead.last;
    return (exint_region){.start = panel_at(at, p, at->task->first_panel, at->end_depth), .bytes = bytes};
}

static exint_tile_output output_at(exint_tile_output out, size_t row, size_t column) {
    out.channel = column;
    size_t offset = column * (out.fused ? 1 : sizeof(int32_t));
    out.data = (char *)out.data + row * out.pitch + offset;
    if (out.residual) out.residual += row * out.residual_pitch + offset;
    if (out.bias) out.bias += column;
    return out;
}

static size_t first_column_of(const exint_gemm *g, const exint_task *task) {
    const exint_panels *p = &g->panels;
    return (g->partition.interleaves_matrices ? task->matrix * p->columns : 0) + task->first_panel * p->kernel->nr;
}

static size_t columns_of(const exint_panels *p, const exint_task *task) {
    return exint_min(task->end_panel * p->kernel->nr, p->columns) - task->first_panel * p->kernel->nr;
}

static void multiply_panels(progress *at) {
    const exint_gemm_job *job = at->job;
    const exint_gemm *g = job->gemm;
    const exint_panels *p = &g->panels;
    const exint_gemm_epilogue *epilogue = &job->epilogue;
    const size_t nr = p->kernel->nr, first_panel = at->task->first_panel, end_panel = at->task->end_panel;
    const size_t tile_bytes = at->resumes || !at->completes ? g->block_rows * g->sums_pitch : 0;
    size_t column = first_column_of(g, at->task);

    size_t direct_end = at->completes && epilogue->direct.data ? p->count : 0;
    if (direct_end > 0 && !epilogue->direct.fused && !epilogue->is_padded && p->columns % p->kernel->lanes != 0)
        direct_end--;
    exint_gemm_args *args = &at->args;
    char *sums = at->sums;
    for (size_t panel = first_panel; panel < end_panel; panel++, column += nr, sums += tile_bytes) {
        args->panel = panel_at(at, p, panel, at->first_depth);
        args->columns = exint_panel_columns(p, panel);
        if (at->resumes) args->partial_sums = (const float *)sums;
        if (job->prefetches) {
            exint_region ahead = region_ahead(at, p, panel);
            args->ahead = ahead.start;
            args->ahead_bytes = ahead.bytes;
        }
        args->out = panel < direct_end ? output_at(epilogue->direct, at->first_row, column)
                                       : (exint_tile_output){.data = sums, .pitch = g->sums_pitch};
        if (job->multiply)
            job->multiply(job->format, args);
        else
            p->kernel->multiply(args);
        if (panel < direct_end || !at->completes) continue;
        epilogue->apply(epilogue->self, &(exint_gemm_tile){.first_row = at->first_row,
                                                           .rows = args->rows.count,
                                                           .first_column = column,
                                                           .columns = args->columns,
                                                           .sums = sums,
                                                           .row_sums = (const int32_t *)sums + nr,
                                                           .pitch = g->sums_pitch,
                                                           .first_depth = g->sums_blocks_apart ? at->first_depth : 0,
                                                           .left = &args->rows});
    }
}

/* How many panels each of EXINT_ROW_PANELS parts of a task has, if its one row goes through them side by side; else 0.
 */
static size_t panels_a_part(const exint_gemm_job *job, const exint_task *task, size_t rows) {
    const exint_panels *p = &job->gemm->panels;
    if (rows > 1 || !p->kernel->multiply_row || job->multiply || !job->epilogue.takes_wide_tiles ||
        job->gemm->block_depth < row_depth(p))
        return 0;
    return (exint_min(task->end_panel, p->columns / p->kernel->nr) - task->first_panel) / EXINT_ROW_PANELS;
}

static void multiply_parts(progress *at, size_t part) {
    enum { TILE_COLUMNS = 512 }; /* so that the epilogue too reads its tables in long stretches */
    const exint_gemm *g = at->job->gemm;
    const exint_panels *p = &g->panels;
    const exint_gemm_epilogue *epilogue = &at->job->epilogue;
    const size_t nr = p->kernel->nr, side = g->partition.interleaves_matrices ? at->task->matrix * p->columns : 0;
    _Alignas(EXINT_CACHE_LINE) int32_t sums[EXINT_ROW_PANELS][TILE_COLUMNS];
    exint_gemm_tile tile = {.first_row = at->first_row,
                            .rows = 1,
                            .row_sums = (const int32_t *)at->sums + nr,
                            .pitch = g->sums_pitch,
                            .left = &at->args.rows};
    for (size_t first = at->task->first_panel, end = first + part, count; first < end; first += count) {
        count = exint_min(TILE_COLUMNS / nr, end - first);
        for (size_t i = 0; i < count; i++) {
            at->args.panel = panel_at(at, p, first + i, 0);
            at->args.out = (exint_tile_output){.data = *sums + i * nr, .pitch = sizeof *sums};
            p->kernel->multiply_row(&at->args, part * p->panel_bytes);
        }
        tile.columns = count * nr;
        for (size_t i = 0; i < EXINT_ROW_PANELS; i++) {
            tile.first_column = side + (first + i * part) * nr;
            tile.sums = sums[i];
            epilogue->apply(epilogue->self, &tile);
        }
    }
}

/* Leaves each row's sum beside its place in the tile. */
static void sum_rows(const progress *at) {
    const exint_gemm *g = at->job->gemm;
    assert(g->panels.has_ones);
    g->panels.kernel->multiply(
        &(exint_gemm_args){.rows = at->args.rows,
                           .prepared = at->args.prepared,
                           .panel = at->matrix + g->panels.ones_at,
                           .columns = 1,
                           .out = {.data = (int32_t *)at->sums + g->panels.kernel->nr, .pitch = g->sums_pitch}});
}

/* The rows between two depths: some of their segments, or a part of their only one, whose offset needs a place. */
static exint_gemm_rows rows_between(exint_gemm_rows rows, size_t first, size_t end, size_t *offset) {
    if (end - first == rows.segments * rows.depth) return rows;
    if (rows.segments > 1) {
        rows.offsets += first / rows.depth;
        rows.segments = (end - first) / rows.depth;
    } else {
        *offset = rows.offsets[0] + first;
        rows.offsets = offset;
        rows.depth = end - first;
    }
    return rows;
}

void exint_gemm_run_task(const exint_gemm_job *job, const exint_task *task, void *scratch) {
    const exint_gemm *g = job->gemm;
    const exint_gemm_kernel *kernel = g->panels.kernel;
    const exint_row_source *source = &job->source;
    assert(task->first_panel < task->end_panel && task->end_panel <= g->panels.count);
    assert((uintptr_t)scratch % EXINT_CACHE_LINE == 0 && !(g->sums_blocks_apart && job->epilogue.direct.data));

    char *own = (char *)scratch + g->source_at, *prepared = (char *)scratch + g->prepared_at;
    const exint_row_block block = source->find(source->self, task, scratch, own);
    assert(block.rows.count > 0 && block.rows.count <= g->block_rows);
    assert(block.rows.segments == g->panels.segments && block.rows.depth == g->panels.segment_pitch);

    progress at = {.job = job,
                   .task = task,
                   .matrix = job->packed + task->matrix * g->panels.matrix_bytes,
                   .sums = (char *)scratch + g->sums_at,
                   .ahead = job->prefetches ? look_ahead(job, task, &block) : (lookahead){0},
                   .first_row = block.first,
                   .args.prepared = job->multiply ? own : prepared};
    size_t depth = row_depth(&g->panels), offset, part = panels_a_part(job, task, block.rows.count);
    exint_task rest = *task;
    rest.first_panel += part * EXINT_ROW_PANELS;
    do {
        at.end_depth = exint_min(at.first_depth + g->block_depth, depth);
        at.args.rows = rows_between(block.rows, at.first_depth, at.end_depth, &offset);
        at.resumes = at.first_depth > 0 && !g->sums_blocks_apart;
        at.completes = at.end_depth == depth || g->sums_blocks_apart;
        if (kernel->prepare) kernel->prepare(&at.args.rows, source->zero, source->splits && !part, prepared);
        if (job->epilogue.needs_row_sums) sum_rows(&at);
        if (part) multiply_parts(&at, part);
        at.task = &rest;
        multiply_panels(&at);
        at.first_depth = at.end_depth;
    } while (at.first_depth < depth);
    if (kernel->release) kernel->release();
    exint_apply_tail(job->epilogue.tail, block.first, block.rows.count, first_column_of(g, task),
                     columns_of(&g->panels, task));
}

typedef struct {
    const exint_gemm_job *job;
    char *scratch;
    size_t scratch_pitch;
} threaded_job;

static void run_task_at(const void *argument, size_t index, size_t thread) {
    const threaded_job *t = argument;
    exint_task task = exint_task_at(&t->job->gemm->partition, index, thread);
    exint_gemm_run_task(t->job, &task, t->scratch + thread * t->scratch_pitch);
}

void exint_gemm_run(exint_pool *pool, const exint_gemm_job *job, void *scratch, size_t scratch_pitch) {
    assert(scratch_pitch >= job->gemm->thread_bytes);
    exint_run_tasks(pool, run_task_at, &(threaded_job){.job = job, .scratch = scratch, .scratch_pitch = scratch_pitch},
                    exint_partition_tasks(&job->gemm->partition));
}

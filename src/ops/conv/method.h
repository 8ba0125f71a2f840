/* What the convolution algorithms have in common. Each is a method, in a file of its own. */
#ifndef EXINT_OPS_CONV_METHOD_H
#define EXINT_OPS_CONV_METHOD_H

#include "base/size.h"
#include "ops/conv.h"
#include "ops/gemm/epilogue.h"

/* What the cost model and the blocking assume of a core's second-level cache. */
enum { EXINT_CACHE_BYTES = 512 << 10 };

/* The cycles of all threads together, for arithmetic on that many bytes of packed weights. A small model's weights come
 * from the last level of cache, to each core at its own pace; a large one's from memory, whose pace the cores share.
 * Fetching and arithmetic overlap, but not wholly. */
static inline double exint_cost_with_fetching(const exint_filter *filter, const exint_conv_problem *problem,
                                              double cycles, double bytes) {
    enum { LAST_LEVEL_BYTES = 8 << 20, FROM_CACHE = 16, FROM_MEMORY = 9, CORES_THAT_SHARE = 2 };
    double fetching = bytes / FROM_MEMORY * (double)exint_min(filter->context->threads, CORES_THAT_SHARE);
    if (fmax((double)problem->model_bytes, bytes) <= LAST_LEVEL_BYTES) fetching = bytes / FROM_CACHE;
    return fmax(cycles, fetching) + fmin(cycles, fetching) / 5;
}

typedef struct {
    /* NULL if the method applies, or else the reason why not. */
    const char *(*obstacle)(const exint_filter *filter, const exint_conv_problem *problem);

    /* Cycles, roughly. Only the order among methods matters. */
    double (*cost)(const exint_filter *filter, const exint_conv_problem *problem);

    /* Fills in the plan, and the fields of the convolution that say so. */
    size_t plan_bytes;
    exint_status (*plan)(exint_conv *conv, exint_error *error);

    /* Writes one of `parts` parts of the packed form, which may hold anything before. */
    void (*pack)(const exint_conv *conv, size_t part, void *packed);

    void (*run)(const exint_conv *conv, const exint_conv_io *io);

    /* For a method that is built on other convolutions; else NULL. */
    void (*set_epilogue)(exint_conv *conv, const exint_epilogue *epilogue);
    void (*repack)(const exint_conv *conv);
    void (*destroy)(exint_conv *conv);
} exint_conv_method;

extern const exint_conv_method exint_direct_method, exint_depthwise_method, exint_winograd_method, exint_planes_method;

struct exint_conv {
    exint_context *context;
    exint_filter *filter;
    exint_conv_problem problem; /* with the algorithm that was chosen */
    const exint_conv_method *method;
    size_t threads;
    void *packed;
    exint_packed_epilogue epilogue;
    bool has_residual;

    /* Set by the method's plan. */
    exint_sums_kind sums;
    exint_packing packing;
    size_t packed_bytes, parts;
    size_t first_bytes; /* of the packed form that a thread needs at once, */
    bool parts_columns; /* and whether each thread starts on its own share of it */
    size_t scratch_bytes;
    void *owned; /* NULL, or memory that is freed with the convolution */

    void *plan;
};

/* As exint_conv_create, on 1 thread or on all of the context's. */
exint_status exint_conv_create_on(size_t threads, exint_filter *filter, const exint_conv_problem *problem,
                                  exint_conv **conv, exint_error *error);

/* The convolution of one of the whole's planes, whose sums are known to fit. */
exint_status exint_conv_create_plane(const exint_conv *whole, const exint_conv_problem *problem, exint_conv **conv,
                                     exint_error *error);

/* Packs the weights again, after exint_filter_replace. */
void exint_conv_repack(const exint_conv *conv);

/* Whether sums of 8-bit inputs might not fit 32 bits, or the inputs have 16: see planes.c. */
bool exint_needs_planes(const exint_filter *filter, const exint_conv_problem *problem);

/* One run of a convolution, as its tasks see it. */
typedef struct {
    const exint_conv *conv;
    const exint_conv_io *io;
    const exint_fused_epilogue *fused; /* NULL if the sums must go through exint_conv_apply_epilogue */
} exint_conv_job;

void exint_conv_run_tasks(const exint_conv *conv, const exint_conv_io *io, exint_task_fn *run, size_t count);

/* For a method that gives each thread an equal share of the scratch memory. */
static inline char *exint_thread_scratch(const exint_conv_job *job, size_t thread) {
    size_t share = exint_max(job->io->scratch_bytes, job->conv->scratch_bytes) / job->conv->threads;
    return (char *)job->io->scratch + thread * (share / EXINT_CACHE_LINE * EXINT_CACHE_LINE);
}

/* Where a kernel that requantizes puts the tile that starts at that output pixel and channel. */
static inline exint_tile_output exint_fused_output(const exint_conv_job *job, size_t pixel, size_t channel) {
    const exint_conv_io *io = job->io;
    size_t pitch = job->conv->problem.window.output_pitch;
    const uint8_t *residual =
        io->residual ? (const uint8_t *)io->residual + pixel * io->residual_pitch + channel : NULL;
    return (exint_tile_output){job->fused, channel,  (uint8_t *)io->output + pixel * pitch + channel,
                               pitch,      residual, io->residual_pitch,
                               NULL};
}

/* Memory for a kernel to fetch while it works. */
typedef struct {
    const char *start;
    size_t bytes;
} exint_region;

/* The weights that a thread will need first in the next convolution; none if that is not known. */
exint_region exint_next_weights(const exint_conv_job *job, size_t thread);

/* Applies the epilogue to a tile whose size, channel and sums are filled in, and whose rows are the output's pixels
 * from `pixel` on. */
void exint_conv_apply_epilogue(const exint_conv_job *job, size_t pixel, exint_epilogue_tile tile);

static inline size_t exint_output_pixels(const exint_window *w) { return w->batch * w->y.output * w->x.output; }

/* Part `index` of `total` things that are cut into `parts` nearly equal parts starts here. */
static inline size_t exint_part_start(size_t total, size_t parts, size_t index) {
    return total / parts * index + total % parts * index / parts;
}

/* That part whole, where parts begin at multiples of `granule`. */
static inline void exint_cut_part(size_t total, size_t granule, size_t parts, size_t index, size_t *first,
                                  size_t *count) {
    *first = 0, *count = total;
    if (parts == 1) return;
    size_t granules = exint_divide_up(total, granule);
    *first = exint_part_start(granules, parts, index) * granule;
    *count = exint_min(exint_part_start(granules, parts, index + 1) * granule, total) - *first;
}

/* The size that the cost model wants for a block, as the choice of blocking changes it. */
static inline size_t exint_vary_block(const exint_conv *conv, size_t size) {
    static const size_t quarters[EXINT_CONV_BLOCKINGS] = {4, 2, 8, 16};
    return exint_max(size * quarters[conv->problem.choice.blocking] / 4, 1);
}

/* How the panels of a block are shared out, so that there are tasks for all threads. Threads part the columns if the
 * weights outweigh the input, and else the rows: the larger operand is then read by one core only. */
typedef struct {
    size_t blocks, panels, chunks;
    bool by_columns;
} exint_tasks;

typedef struct {
    size_t block, first_panel, end_panel;
} exint_task;

static inline exint_task exint_task_at(const exint_tasks *t, size_t index) {
    size_t chunk = t->by_columns ? index / t->blocks : index % t->chunks;
    return (exint_task){t->by_columns ? index % t->blocks : index / t->chunks,
                        exint_part_start(t->panels, t->chunks, chunk),
                        exint_part_start(t->panels, t->chunks, chunk + 1)};
}

#endif

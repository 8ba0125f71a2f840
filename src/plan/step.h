/* A step is one piece of a plan's work: an operation, with views of what it reads and writes. */
#ifndef EXINT_PLAN_STEP_H
#define EXINT_PLAN_STEP_H

#include "plan/view.h"

typedef struct exint_step exint_step;
typedef struct exint_builder exint_builder;

/* What a step does, and the type of its params. Fusions and devices tell steps apart by this. The header that is
 * given also names the step's input slots, if it has several that mean different things. */
typedef enum {
    EXINT_STEP_COPY = 1,         /* exint_loop; ops/loop.h */
    EXINT_STEP_EACH,             /* exint_each_step; steps/each.h */
    EXINT_STEP_QUANTIZE_PLANES,  /* exint_coding; from NCHW floats to NHWC codes */
    EXINT_STEP_QUANTIZE_DYNAMIC, /* none; it writes codes, their scale and their zero point */
    EXINT_STEP_QUANTIZE_ROWS,    /* exint_row_coding; ops/dynamic.h. It writes codes and their scales */
    EXINT_STEP_QUANTIZE_BLOCKS,  /* exint_blocked_step; steps/blocked.h */

    EXINT_STEP_PRODUCT,          /* exint_product_step; steps/product.h */
    EXINT_STEP_BATCH_PRODUCT,    /* exint_batch_product_step; steps/matmul.h */
    EXINT_STEP_BLOCKED_PRODUCT,  /* exint_blocked_step; steps/blocked.h */
    EXINT_STEP_WIDE_PRODUCT,     /* none */
    EXINT_STEP_ATTENTION,        /* exint_attention_step; steps/attention.h */
    EXINT_STEP_STAGED_ATTENTION, /* exint_staged_attention_step; steps/staged_attention.h */
    EXINT_STEP_ROTATE,           /* exint_rotation; ops/rotation.h */
    EXINT_STEP_RECURRENT,        /* exint_recurrent_step; steps/recurrent.h */

    EXINT_STEP_MAX_POOL,     /* exint_pooling; ops/pooling.h */
    EXINT_STEP_AVERAGE_POOL, /* exint_pooling */
    EXINT_STEP_POOL_INDICES, /* exint_pool_search; ops/pool_indices.h */
    EXINT_STEP_RESAMPLE,     /* exint_resampling; ops/resample.h */
    EXINT_STEP_GRID_SAMPLE,  /* exint_sampling; ops/grid_sample.h */
    EXINT_STEP_FOLD_BLOCKS,  /* exint_block_folding; ops/fold_blocks.h */
    EXINT_STEP_ROI_ALIGN,    /* exint_roi_pooling; ops/roi_align.h */

    EXINT_STEP_REDUCE,      /* exint_reduction; ops/reduce.h */
    EXINT_STEP_SOFTMAX,     /* exint_matrix; steps/reduce.h */
    EXINT_STEP_LOG_SOFTMAX, /* exint_matrix */
    EXINT_STEP_NORMALIZE,   /* exint_normalization; steps/normalize.h */
    EXINT_STEP_CUMULATE,    /* exint_scan; ops/scan.h */
    EXINT_STEP_ARG_EXTREME, /* exint_search; ops/ranking.h */
    EXINT_STEP_DETERMINANT, /* none */
    EXINT_STEP_TOP_K,       /* exint_selection; it writes values and their indices */

    EXINT_STEP_DRAW,        /* none; it reads nothing, and writes uniform random numbers */
    EXINT_STEP_FOURIER,     /* exint_fourier; ops/fourier.h */
    EXINT_STEP_REVERSE,     /* exint_reversal; ops/reverse.h */
    EXINT_STEP_REINTERPRET, /* none; it copies bytes into a tensor of another type */
    EXINT_STEP_WATCH,       /* nodes/control/watch.c; it shows a tensor to the plan's watcher */

    EXINT_STEP_GATHER,        /* exint_gathering; ops/indexing.h, as for the rest */
    EXINT_STEP_GATHER_BLOCKS, /* exint_block_gathering */
    EXINT_STEP_GATHER_PLACES, /* exint_addressing */
    EXINT_STEP_SCATTER_PLACES /* exint_addressing */
} exint_operation;

/* What a step is given when it runs. */
typedef struct {
    const exint_context *context;
    void *scratch; /* aligned to a cache line, and shared by all steps */
    exint_error *error;
    size_t scratch_bytes; /* 0 if it is only known to be enough */
} exint_run;

/* The functions of a step. A class is a static constant beside the code that adds the step. */
typedef struct {
    exint_operation operation;

    /* It must not allocate. It may fail, with a message in run->error; the node's name is put before that. */
    exint_status (*run)(const exint_step *step, const exint_run *run);

    /* Optional. The costly part of preparing, left until the step is sure to be needed and nothing more will be fused
     * into it. It may set the step's algorithm and scratch_bytes. A step that runs on a device is not finished. */
    exint_status (*finish)(exint_step *step, exint_builder *builder, exint_error *error);
    void (*destroy)(exint_step *step); /* optional; called whether or not `finish` was */
} exint_step_class;

typedef struct exint_node_link {
    const exint_node *node;
    struct exint_node_link *next;
} exint_node_link;

struct exint_step {
    const exint_step_class *class; /* NULL once it has run while planning */
    void *params;
    exint_view *in, *out; /* every buffer that it touches; an input slot that is empty has no buffer */
    size_t in_count, out_count;
    size_t scratch_bytes;
    unsigned in_place;                 /* a bit for each input whose memory may also be that of the first output */
    struct exint_offloaded *offloaded; /* NULL unless it runs on a device */

    /* For `exint inspect` and profiles. */
    const char *op; /* the name that is shown; NULL for that of the node's operator */
    const char *algorithm, *why_float;
    uint64_t multiply_adds;
    bool is_product;
    bool quantizes_input;    /* it computes in integers, although it reads floats */
    const exint_node *node;  /* exint_add_step sets it; NULL if the step only delivers an output of the graph */
    exint_node_link *joined; /* other nodes that were fused into it */

    exint_step *previous, *next;
};

/* False for NULL. */
static inline bool exint_step_is(const exint_step *step, exint_operation operation) {
    return step && step->class && step->class->operation == operation;
}

/* NULL for an empty slot. */
static inline const exint_view *exint_slot(const exint_step *step, size_t slot) {
    return slot < step->in_count && step->in[slot].buffer ? &step->in[slot] : NULL;
}

/* For a step that is running. NULL for an empty slot. */
static inline void *exint_slot_data(const exint_step *step, size_t slot) {
    return exint_slot(step, slot) ? exint_view_data(&step->in[slot]) : NULL;
}

#endif

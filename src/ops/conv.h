/* Convolution, and the matrix product with constant weights as its 1 x 1 case: integer or float, with any groups.
 * Work is staged: weights are packed once (filter.h), a convolution is planned for one shape, the epilogue can change
 * between runs, and a run allocates nothing. Arguments are the caller's to check. */
#ifndef EXINT_OPS_CONV_H
#define EXINT_OPS_CONV_H

#include "base/arena.h"
#include "ops/epilogue.h"
#include "ops/filter.h"
#include "ops/tail.h"
#include "ops/window.h"

typedef enum {
    EXINT_CONV_AUTO,
    EXINT_CONV_DIRECT, /* applies to everything */
    EXINT_CONV_SPLIT,  /* direct, with outliers split off */
    EXINT_CONV_SPARSE, /* skips zeros; where the cost model chooses, a sample of each input decides on it */
    EXINT_CONV_DEPTHWISE,
    EXINT_CONV_WINOGRAD2,
    EXINT_CONV_WINOGRAD4,
    EXINT_CONV_GROUPED,
    EXINT_CONV_WINOGRAD1D,
    EXINT_CONV_FOLDED, /* depthwise, for floats with very few channels */
    EXINT_CONV_ALGORITHM_COUNT
} exint_conv_algorithm;

/* Its name above in lower case, such as "winograd2". */
const char *exint_conv_algorithm_name(exint_conv_algorithm algorithm);

/* How to run a convolution. All zeros leaves everything to the cost model. No choice changes an integer result. */
typedef struct {
    exint_conv_algorithm algorithm;
    unsigned blocking; /* 0, or one of the EXINT_CONV_BLOCKINGS - 1 other ways to cut the work */
} exint_conv_choice;

enum { EXINT_CONV_BLOCKINGS = 4 };

typedef struct {
    exint_window window;   /* its kernel sizes are the filter's */
    exint_type input_type; /* FLOAT32 for float weights; else UINT8 (the fastest), INT8, UINT16 or INT16 */
    bool fast_math;        /* lets the cost model choose float Winograd */
    exint_conv_choice choice;
    bool is_tuned; /* the choice was timed on one input, so a sample of another may still overrule it on skipping zeros
                    */
    size_t model_bytes; /* 0, or all the weights that are used between two runs: tells what stays in the cache */
    bool has_no_tables; /* its epilogue will be set by exint_conv_fix_epilogue or exint_conv_set_epilogue_in */
    bool lacks_zeros;   /* the input is known not to come from a ReLU, so the cost model will not skip zeros */
    bool runs_once;     /* so that packing the weights counts towards its cost */
    exint_arena *arena; /* NULL, or one that outlives the convolution and holds it, which is quicker than the heap */
} exint_conv_problem;

/* NULL if the problem's algorithm applies, or else the reason why not. */
const char *exint_conv_obstacle(exint_filter *filter, const exint_conv_problem *problem);

/* Whether it applies, and also gives the direct algorithm's bits unless `fast_math` is set. */
bool exint_conv_may_choose(exint_filter *filter, const exint_conv_problem *problem);

typedef struct exint_conv exint_conv;

/* Plans, and packs the filter if need be. Where the choice is the cost model's, a filter that has a packing gets
 * another only for a clear gain, and if there is room for it. The filter must outlive the result. Set an epilogue
 * before running. */
exint_status exint_conv_create(exint_filter *filter, const exint_conv_problem *problem, exint_conv **conv,
                               exint_error *error);
void exint_conv_destroy(exint_conv *conv);

exint_conv_choice exint_conv_chosen(const exint_conv *conv);

/* The name of that choice's algorithm, with " or sparse" after it if each run chooses between the two. */
const char *exint_conv_describe(const exint_conv *conv);

/* That choice's algorithm, or SPARSE if the last run's input was found to favour it. */
exint_conv_algorithm exint_conv_last_algorithm(const exint_conv *conv);

/* Whether creating it has read the weights, to pack them. */
bool exint_conv_has_packed(const exint_conv *conv);

/* For all threads together. */
size_t exint_conv_scratch_bytes(const exint_conv *conv);

/* Takes time in proportion to the output channels, and allocates nothing. */
void exint_conv_set_epilogue(exint_conv *conv, const exint_epilogue *epilogue);

/* The same in the caller's memory, which is aligned to a cache line and must stay as it is until the run has ended. */
size_t exint_conv_table_bytes(const exint_conv *conv);
void exint_conv_set_epilogue_in(exint_conv *conv, const exint_epilogue *epilogue, void *tables);

/* Sets the epilogue of all runs. If its arrays last as long as the filter, it is packed once for all shapes. */
exint_status exint_conv_fix_epilogue(exint_conv *conv, const exint_epilogue *epilogue, bool lasts, exint_error *error);

/* Tensors are aligned for their type, and nothing outside them is touched. The output may be the residual itself. */
typedef struct {
    const void *input;
    void *output;
    const void *residual;
    size_t residual_pitch;   /* elements from one pixel to the next; may be 0 */
    const float *row_scales; /* NULL, or a factor for each output pixel */
    const exint_tail *tail;  /* may be NULL */
    const exint_conv *next;  /* NULL, or the convolution that runs next, whose first weights are then fetched early */
    void *scratch;           /* aligned to a cache line */
    /* 0, or the scratch's size if that is more than is needed. Convolutions that share one then give each thread the
     * same part of it, so that its lines do not move from core to core. */
    size_t scratch_bytes;
} exint_conv_io;

void exint_conv_run(const exint_conv *conv, const exint_conv_io *io);

#endif

/* The builder turns nodes into steps, for inputs of given shapes.
 *
 * A step whose inputs are all known runs at once, and its output is known in turn. That one rule folds constants and
 * computes shapes, and lets a whole part of a graph run directly once its inputs are there. */
#ifndef EXINT_NODES_BUILDER_H
#define EXINT_NODES_BUILDER_H

#include "nodes/store.h"
#include "ops/conv.h"

typedef struct exint_step exint_step;
typedef struct exint_builder exint_builder;

/* What a step is given when it runs. */
typedef struct {
    const exint_context *context;
    void *scratch; /* aligned to a cache line, and shared by all steps */
    exint_error *error;
    size_t scratch_bytes; /* 0 if it is only known to be enough */
} exint_run;

typedef exint_status exint_offload_fn(exint_step *step, exint_builder *builder, exint_error *error);

typedef struct {
    exint_status (*run)(const exint_step *step, const exint_run *run);

    /* Optional. The costly part of preparing, left until the step is sure to be needed and nothing more will be fused
     * into it. It may set the step's algorithm and scratch_bytes. */
    exint_status (*finish)(exint_step *step, exint_builder *builder, exint_error *error);
    void (*destroy)(exint_step *step); /* optional; called whether or not `finish` was */
    exint_offload_fn *offload;         /* optional; see offload.h */
} exint_step_class;

typedef struct exint_node_link {
    const exint_node *node;
    struct exint_node_link *next;
} exint_node_link;

struct exint_step {
    const exint_step_class *class;
    void *params;
    exint_view *in, *out; /* every buffer that it touches */
    size_t in_count, out_count;
    size_t scratch_bytes;
    unsigned in_place;           /* a bit for each input whose memory may also be that of the first output */
    struct exint_offloaded *gpu; /* NULL for a step of the CPU's */

    /* For people. */
    const char *op; /* NULL: the node's */
    const char *algorithm, *why_float;
    uint64_t multiply_adds;
    bool is_product, quantizes_input;
    const exint_node *node;  /* NULL if the step only delivers an output */
    exint_node_link *joined; /* later nodes that were fused into it */
    uint64_t start_ns, duration_ns;

    exint_step *previous, *next;
};

/* Picks how a convolution or a product with constant weights runs, in place of the cost model. */
typedef exint_conv_choice exint_conv_chooser(void *user, const exint_step *step, const exint_weights *weights,
                                             const exint_conv_problem *problem);

typedef struct {
    exint_context *context;
    exint_store *store; /* may be NULL */
    bool fast_math;
    exint_conv_chooser *choose; /* may be NULL */
    void *user;
    struct exint_gpu_queue *queue; /* NULL: every step runs on the CPU */
} exint_build_options;

struct exint_builder {
    exint_build_options options;
    bool lists_known_steps;                 /* keep, and time, the steps that ran at once */
    size_t most_known_bytes, refused_bytes; /* a larger known buffer is a failure, which sets the second */
    exint_arena arena;
    exint_step *first, *last;
    size_t weight_bytes;   /* of all products so far */
    exint_buffer *buffers; /* the newest first */
};

void exint_builder_init(exint_builder *builder, const exint_build_options *options);
void exint_builder_free(exint_builder *builder);

/* Adds a buffer over memory that someone else owns, or that is yet to come. */
exint_status exint_builder_add_buffer(exint_builder *builder, exint_buffer_kind kind, const void *data, size_t bytes,
                                      exint_buffer **buffer, exint_error *error);

/* Frees a known buffer's memory if nothing will read it again. */
void exint_builder_collect(exint_builder *builder, exint_buffer *buffer);

void exint_builder_append(exint_builder *builder, exint_step *step);
void exint_builder_unlink(exint_builder *builder, exint_step *step);
void exint_builder_drop(exint_builder *builder, exint_step *step);

/* The preparing of one node. */
typedef struct {
    exint_builder *builder;
    const exint_node *node;
    exint_view *in, *out; /* each output starts with the form that is wanted; any other is converted afterwards */
    size_t in_count, out_count;
    const char *why_float;
    bool declined, deferred; /* why the status that comes back is no failure after all */
    exint_error *error;
} exint_call;

/* Gives up on quantized operands: the node will be prepared again, in float. */
static inline exint_status exint_decline(exint_call *call, const char *why_float) {
    call->why_float = why_float;
    call->declined = true;
    return EXINT_UNSUPPORTED;
}

/* Succeeds if the view's contents are known. Otherwise the node is put off until they are, in each run. */
static inline exint_status exint_need(exint_call *call, const exint_view *view) {
    call->deferred = !exint_is_known(view);
    return call->deferred ? EXINT_UNSUPPORTED : EXINT_OK;
}

/* An input; NULL if it is absent. */
static inline exint_view *exint_given(const exint_call *call, size_t index) {
    return index < call->in_count && call->in[index].buffer ? &call->in[index] : NULL;
}

/* Zeroed memory that lasts as long as the steps. */
exint_status exint_take(exint_call *call, size_t count, size_t size, void *result);

/* Gives `view`, whose form is set, a shape and a new buffer. */
exint_status exint_new_view(exint_call *call, const exint_shape *shape, exint_order order, exint_view *view);

/* A known, row-major view of a copy of `data`; if that is NULL, the caller fills it in. */
exint_status exint_known_view(exint_call *call, exint_type type, const exint_shape *shape, const void *data,
                              exint_view *view);

/* A known view of one number. */
exint_status exint_scalar_view(exint_call *call, exint_type type, double number, exint_view *view);

/* A row-major view of a constant, in place unless its type is a packed one. */
exint_status exint_constant_view(exint_call *call, const exint_constant *constant, exint_view *view);

/* Adds a step like `draft`, with copies of its views and of its params, or runs it at once. An output that several
 * steps write must first be given to exint_share_output. */
exint_status exint_add_step(exint_call *call, const exint_step *draft, size_t params_bytes);

/* Readies a new view for several writers, which read nothing but the call's inputs. */
void exint_share_output(const exint_call *call, const exint_view *view);

/* The step of that class which wrote all of an input that nothing else reads, and so may be changed; else NULL. */
exint_step *exint_sole_writer(const exint_call *call, size_t input, const exint_step_class *class);

/* Records that `step` now does this node's work too. */
exint_status exint_join(exint_call *call, exint_step *step);

#endif

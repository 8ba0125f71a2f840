/* The builder holds the steps and buffers of a plan, and the memory that describes them. */
#ifndef EXINT_PLAN_BUILDER_H
#define EXINT_PLAN_BUILDER_H

#include "ops/conv.h"
#include "plan/step.h"
#include "plan/store.h"

/* Picks how a convolution or a product with constant weights runs, in place of the cost model. */
typedef exint_conv_choice exint_conv_chooser(void *user, const exint_step *step, const exint_weights *weights,
                                             const exint_conv_problem *problem);

/* Is shown the input of the Watch node with that index, each time that the node runs. */
typedef exint_status exint_watcher(void *user, size_t index, const exint_constant *tensor, exint_error *error);

typedef struct {
    exint_context *context;
    exint_store *store; /* may be NULL */
    bool fast_math;
    exint_conv_chooser *choose; /* may be NULL */
    exint_watcher *watch;       /* needed if the graph has Watch nodes */
    void *user;
    struct exint_queue *queue;               /* NULL: every step runs on the CPU */
    const struct exint_cache_source *caches; /* for the nodes with the attribute "cache"; see steps/attention.h */
} exint_build_options;

struct exint_builder {
    exint_build_options options;
    bool lists_known_steps;                 /* keep the steps that ran at once */
    bool needs_sweep;                       /* steps have changed since the last exint_builder_sweep */
    size_t most_known_bytes, refused_bytes; /* a larger known buffer is a failure, which sets the second */
    exint_arena arena;
    exint_step *first, *last;
    size_t weight_bytes;   /* of all products so far */
    exint_buffer *buffers; /* the newest first */
    exint_buffer *owned;   /* those of them that have had memory of their own */
    exint_buffer *needed;  /* the last one that exint_need was asked about */
};

void exint_builder_init(exint_builder *builder, const exint_build_options *options);
void exint_builder_free(exint_builder *builder);

/* Adds a buffer over memory that someone else owns, or that is yet to come. */
exint_status exint_builder_add_buffer(exint_builder *builder, exint_buffer_kind kind, const void *data, size_t bytes,
                                      exint_buffer **buffer, exint_error *error);

/* Frees a known buffer's memory if nothing will read it again. */
void exint_builder_collect(exint_builder *builder, exint_buffer *buffer);

void exint_builder_append(exint_builder *builder, exint_step *step);
void exint_builder_drop(exint_builder *builder, exint_step *step);

/* Takes a step out of the list, and puts it back just before another. */
void exint_builder_move(exint_builder *builder, exint_step *step, exint_step *before);

/* Drops the steps whose results neither outlive the run nor are read, and counts the readers of the others'. */
void exint_builder_sweep(exint_builder *builder);

#endif

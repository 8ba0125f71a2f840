/* What fusions share: finding the step that wrote an input, and having it do the work of its reader. */
#ifndef EXINT_FUSE_WRITERS_H
#define EXINT_FUSE_WRITERS_H

#include "plan/builder.h"

/* The step that wrote an input, if nothing else reads its output and the input is all of it, without gaps or repeats;
 * else NULL. The input may still see the elements in another shape or order. */
exint_step *exint_sole_writer(const exint_step *step, size_t slot);

/* The same, if that is the EXINT_STEP_PRODUCT of a Conv or MatMul whose only use is the step's node. The input then has
 * the product's own order. */
exint_step *exint_feeding_product(const exint_step *step, size_t slot);

/* Fusing a step that writes fewer would cost more in planning than it saves in a run. */
enum { EXINT_LEAST_FUSED_ELEMENTS = 2 << 10 };

static inline bool exint_is_worth_fusing(const exint_step *step) {
    return exint_view_count(step->out) >= EXINT_LEAST_FUSED_ELEMENTS;
}

/* Whether a view is all of its buffer, without gaps or repeats. */
bool exint_is_whole(const exint_view *view);

bool exint_is_same_view(const exint_view *a, const exint_view *b);

/* How many of a step's inputs are that view. */
size_t exint_readings_like(const exint_step *step, const exint_view *view);

/* Has a step stand for the nodes of another too, which is about to be dropped. */
exint_status exint_join_nodes(exint_builder *builder, exint_step *step, exint_step *dropped, exint_error *error);

/* Drops a step whose work `writer`, the sole writer of one of its inputs, has been told to do. The writer gets the
 * step's output, which must be laid out as that input is, and stands for the step's node too. It keeps its own shape,
 * strides and params, and takes only the buffer and the form. So if the type changes, call exint_set_each on an
 * elementwise writer after this, not before. */
exint_status exint_take_over(exint_builder *builder, exint_step *writer, exint_step *step, exint_error *error);

#endif

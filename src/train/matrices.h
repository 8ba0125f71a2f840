/* Tensors as stacks of matrices. */
#ifndef EXINT_TRAIN_MATRICES_H
#define EXINT_TRAIN_MATRICES_H

#include "train/work.h"

typedef struct {
    int count, axes[EXINT_MAX_RANK];
} exint_axes;

/* A tensor's axes fall into three groups. Depth is what is summed over, and what shares a scale. */
enum { EXINT_BATCH, EXINT_OUTER, EXINT_DEPTH, EXINT_GROUPS };

typedef struct {
    exint_axes groups[EXINT_GROUPS];
} exint_roles;

/* How many elements a group of a tensor's axes has. */
size_t exint_axes_size(const exint_strided *tensor, const exint_axes *axes);

/* Along an axis, `count` elements from the `first` on, `step` apart. */
exint_strided exint_slice(exint_strided tensor, int axis, size_t first, ptrdiff_t step, size_t count);

/* Cuts the last of four axes into groups. */
exint_strided exint_grouped(exint_strided tensor, size_t groups);

/* One that is absent has no type. Of the outer and depth axes, one at least is dense. */
typedef struct {
    char *data;
    exint_type type;
    size_t sizes[EXINT_GROUPS];
    ptrdiff_t strides[EXINT_GROUPS]; /* in bytes */
    exint_strided original, copy;    /* absent, unless `data` is a copy */
} exint_matrices;

/* Each group becomes one axis, in a copy if the strides or the type do not allow it otherwise. The second leaves such
 * a copy unfilled, for exint_write_back. */
exint_status exint_read_matrices(exint_work *work, const exint_strided *tensor, const exint_roles *roles,
                                 exint_matrices *matrices);
exint_status exint_write_matrices(exint_work *work, const exint_strided *tensor, const exint_roles *roles,
                                  exint_type type, exint_matrices *matrices);
exint_status exint_write_back(const exint_work *work, const exint_matrices *matrices);

static inline char *exint_element(const exint_matrices *m, size_t batch, size_t outer, size_t depth) {
    return m->data + (ptrdiff_t)batch * m->strides[EXINT_BATCH] + (ptrdiff_t)outer * m->strides[EXINT_OUTER] +
           (ptrdiff_t)depth * m->strides[EXINT_DEPTH];
}

/* Whether it is the outer axis that is dense, and not the depth. */
static inline bool exint_lies_across(const exint_matrices *m) {
    return m->strides[EXINT_DEPTH] != (ptrdiff_t)exint_type_size(m->type);
}

#endif

/* One training call: the memory that it takes along the way, and its copies. Both are on the context's device, and
 * on a back end they are queued on the call's stream. */
#ifndef EXINT_TRAIN_WORK_H
#define EXINT_TRAIN_WORK_H

#include "ops/strided.h"

/* Starts without pieces. */
typedef struct {
    exint_context *context;
    exint_error *error;
    void *stream;
    struct exint_piece *pieces;
} exint_work;

/* A part of the call, whose memory is freed sooner. */
static inline exint_work exint_part_of(const exint_work *work) {
    return (exint_work){work->context, work->error, work->stream, NULL};
}

/* As exint_allocate. The memory lasts until exint_work_free. */
exint_status exint_work_take(exint_work *work, size_t count, size_t size, void *result);

/* A dense tensor with the shape of `like`. */
exint_status exint_work_tensor(exint_work *work, const exint_strided *like, exint_type type, exint_strided *tensor);

/* Frees all that was taken, and passes a status on. */
exint_status exint_work_free(exint_work *work, exint_status status);

/* As exint_copy_strided. */
exint_status exint_work_copy(const exint_work *work, const exint_strided *from, const exint_strided *to);

/* The value is 0, unless the tensor is FLOAT32. */
exint_status exint_work_fill(const exint_work *work, const exint_strided *tensor, float value);

/* `count` dense floats as a tensor. */
exint_strided exint_float_vector(float *data, size_t count);

#endif

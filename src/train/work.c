#include "train/work.h"

#include "base/size.h"
#include "train/backend.h"

#include <string.h>

/* The host's memory follows it. */
struct exint_piece {
    struct exint_piece *next;
    void *on_device;
};

exint_status exint_work_take(exint_work *work, size_t count, size_t size, void *result) {
    const exint_backend *backend = work->context->backend;
    struct exint_piece *piece;
    size_t bytes = exint_checked_mul(count, size);
    EXINT_TRY(exint_allocate(&work->context->heap, exint_checked_add(backend ? 0 : bytes, EXINT_CACHE_LINE), 1,
                             (void *)&piece, work->error));
    *piece = (struct exint_piece){work->pieces, NULL};
    work->pieces = piece;
    void *memory = (char *)piece + EXINT_CACHE_LINE;
    if (backend) {
        EXINT_TRY(backend->borrow(bytes, work->stream, &memory, work->error));
        piece->on_device = memory;
    }
    memcpy(result, (const void *)&memory, sizeof memory);
    return EXINT_OK;
}

exint_status exint_work_tensor(exint_work *work, const exint_strided *like, exint_type type, exint_strided *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < like->rank; axis++) count = exint_checked_mul(count, like->shape[axis]);
    char *data;
    EXINT_TRY(exint_work_take(work, count, exint_type_size(type), (void *)&data));
    *tensor = exint_strided_dense(like, type, data);
    return EXINT_OK;
}

exint_status exint_work_free(exint_work *work, exint_status status) {
    for (struct exint_piece *piece; (piece = work->pieces);) {
        work->pieces = piece->next;
        if (piece->on_device) work->context->backend->give_back(piece->on_device, work->stream);
        exint_free(&work->context->heap, piece);
    }
    return status;
}

exint_status exint_work_copy(const exint_work *work, const exint_strided *from, const exint_strided *to) {
    const exint_backend *backend = work->context->backend;
    if (backend) return backend->copy_strided(from, to, work->stream, work->error);
    exint_copy_strided(work->context, from, to);
    return EXINT_OK;
}

exint_status exint_work_fill(const exint_work *work, const exint_strided *tensor, float value) {
    if (exint_backend_of(work)) return exint_backend_of(work)->fill(work, tensor, value);
    exint_strided everywhere = {(char *)&value, .type = tensor->type};
    return exint_work_copy(work, &everywhere, tensor);
}

exint_strided exint_float_vector(float *data, size_t count) {
    return exint_strided_dense(&(exint_strided){.rank = 1, .shape = {count}}, EXINT_FLOAT32, data);
}

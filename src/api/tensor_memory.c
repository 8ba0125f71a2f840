/* Tensors whose memory the library allocates, on either device. */
#include "api/tensor.h"
#include "ops/backend.h"

#include <string.h>

exint_status exint_tensor_allocate(exint_context *context, exint_tensor *tensor, exint_error *error) {
    if (!context) return exint_fail(error, EXINT_INVALID, "the context is NULL");
    exint_checked_tensor checked;
    EXINT_TRY(exint_checked_tensor_read(context, tensor, &checked, error));
    if (tensor->data || tensor->strides)
        return exint_fail(error, EXINT_INVALID, "the tensor's data and strides must be NULL");
    if (checked.on_device) return context->backend->allocate(checked.bytes, (void *)&tensor->data, error);
    return exint_allocate(&context->heap, 1, checked.bytes, (void *)&tensor->data, error);
}

void exint_tensor_free(exint_context *context, exint_tensor *tensor) {
    if (!context || !tensor) return;
    if (context->backend && tensor->device != EXINT_DEVICE_CPU)
        context->backend->release(tensor->data);
    else
        exint_free(&context->heap, tensor->data);
    tensor->data = NULL;
}

static exint_status read_dense(const exint_context *context, const exint_tensor *tensor, const char *name,
                               exint_checked_tensor *checked, exint_error *error) {
    exint_status status = exint_checked_tensor_read(context, tensor, checked, error);
    if (status != EXINT_OK) return exint_fail_in(error, status, "%s", name);
    if (!checked->bytes || (checked->data && checked->is_dense)) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "%s %s", name, checked->data ? "must be dense and aligned" : "has no data");
}

exint_status exint_tensor_copy(exint_context *context, const exint_tensor *from, const exint_tensor *to,
                               exint_error *error) {
    if (!context) return exint_fail(error, EXINT_INVALID, "the context is NULL");
    exint_checked_tensor source, target;
    EXINT_TRY(read_dense(context, from, "the source", &source, error));
    EXINT_TRY(read_dense(context, to, "the target", &target, error));
    if (source.type != target.type)
        return exint_fail(error, EXINT_WRONG_TYPE, "the source is %s, and the target %s", exint_type_name(source.type),
                          exint_type_name(target.type));
    if (!exint_shape_equal(&source.shape, &target.shape))
        return exint_fail(error, EXINT_INVALID, "the source has shape %s, and the target %s",
                          exint_shape_text(&source.shape).text, exint_shape_text(&target.shape).text);
    if (!source.bytes) return EXINT_OK;
    if (!source.on_device && !target.on_device) {
        memmove(target.data, source.data, source.bytes);
        return EXINT_OK;
    }
    EXINT_TRY(context->backend->copy(target.data, source.data, source.bytes, NULL, error));
    return context->backend->stream_wait(NULL, error);
}

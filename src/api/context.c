/* A context is the base layer's, and a device that has been found fit. */
#include "base/context.h"

#include "base/float_mode.h"
#include "gpu/backend.h"

exint_status exint_context_create(const exint_context_options *options, exint_context **context, exint_error *error) {
    EXINT_TRY(exint_context_make(options, context, error));
    if ((*context)->device == EXINT_DEVICE_CPU) return EXINT_OK;
    const exint_backend *backend = (*context)->backend = &exint_gpu_backend;
    exint_float_mode mode = exint_float_mode_enter();
    exint_status status = backend->open(*context, error);
    exint_float_mode_restore(mode);
    if (status == EXINT_OK) return status;
    exint_context_release(*context);
    *context = NULL;
    return exint_fail_in(error, status, "device '%s'", backend->name);
}

exint_status exint_context_wait(exint_context *context, exint_error *error) {
    if (!context) return exint_fail(error, EXINT_INVALID, "context is NULL");
    return context->backend ? context->backend->device_wait(error) : EXINT_OK;
}

const char *exint_context_device_name(const exint_context *context) {
    return context->backend ? context->backend->processor() : exint_cpu_name();
}

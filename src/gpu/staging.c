#include "gpu/staging.h"

#include "base/size.h"
#include "gpu/map.h"

void exint_gpu_workspace_free(exint_gpu_workspace *workspace) {
    exint_gpu_free(workspace->memory);
    if (workspace->last_use) exint_gpu()->event_destroy(workspace->last_use);
    *workspace = (exint_gpu_workspace){0};
}

static size_t dense_bytes(const exint_strided *o) { return o->rows * o->length * exint_type_size(o->type); }

exint_status exint_gpu_staging_plan(exint_gpu_staging *staging, exint_error *error) {
    for (exint_gpu_operand *s = staging->operands; s < staging->operands + staging->count; s++) {
        const exint_strided *o = s->given;
        s->pitch = o->length;
        if (dense_bytes(o) == 0) continue;
        if (o->on_device) EXINT_TRY(exint_gpu_check_pointer(o, s->name, error));
        s->is_copied |= !o->on_device || !exint_strided_is_plain(o);
        if (s->is_copied) {
            s->offset = exint_reserve(&staging->bytes, dense_bytes(o));
        } else {
            s->data = o->data;
            s->pitch = (size_t)o->row_stride / exint_type_size(o->type);
        }
    }
    return EXINT_OK;
}

/* Between any tensor of the host's and a dense one of the device's. */
static exint_status transfer(const exint_gpu_staging *staging, const exint_strided *host, const exint_strided *dense,
                             bool to_host, exint_error *error) {
    size_t bytes = dense_bytes(dense);
    exint_strided near = exint_strided_dense(dense, dense->type, host->data);
    bool is_direct = host->type == dense->type && exint_strided_is_plain(host) && host->row_stride == near.row_stride;
    if (!is_direct) EXINT_TRY(exint_allocate(&staging->context->heap, 1, bytes, (void *)&near.data, error));
    if (!is_direct && !to_host) exint_copy_strided(staging->context, host, &near);
    exint_status status = exint_gpu_copy_now(to_host ? near.data : dense->data, to_host ? dense->data : near.data,
                                             bytes, staging->stream, error);
    if (!is_direct && to_host && status == EXINT_OK) exint_copy_strided(staging->context, &near, host);
    if (!is_direct) exint_free(&staging->context->heap, near.data);
    return status;
}

static exint_status copy_operands(const exint_gpu_staging *staging, bool outward, exint_error *error) {
    for (exint_gpu_operand *s = staging->operands; s < staging->operands + staging->count; s++) {
        if (!s->is_copied || dense_bytes(s->given) == 0) continue;
        s->data = staging->workspace->memory + s->offset;
        if (s->is_written != outward) continue;
        exint_strided dense = exint_strided_dense(s->given, s->given->type, s->data);
        EXINT_TRY(s->given->on_device ? exint_gpu_copy_strided(outward ? &dense : s->given, outward ? s->given : &dense,
                                                               staging->stream, error)
                                      : transfer(staging, s->given, &dense, outward, error));
    }
    return EXINT_OK;
}

exint_status exint_gpu_staging_run(exint_gpu_staging *staging,
                                   exint_status (*work)(const void *job, exint_error *error), const void *job,
                                   exint_error *error) {
    exint_gpu_workspace *w = staging->workspace;
    EXINT_TRY(exint_gpu_grow(&w->memory, &w->bytes, staging->bytes, error));
    if (w->last_use) EXINT_TRY(exint_gpu_call(follow, error, w->last_use, staging->stream));
    exint_status status = copy_operands(staging, false, error);
    if (status == EXINT_OK) status = work(job, error);
    if (status == EXINT_OK) status = copy_operands(staging, true, error);
    exint_cuda_result marked = exint_gpu()->mark(&w->last_use, staging->stream);
    return status == EXINT_OK ? exint_gpu_status(marked, error) : status;
}

exint_status exint_gpu_fetch(exint_context *context, const exint_strided *from, const char *name,
                             const exint_strided *to, exint_error *error) {
    if (dense_bytes(from) == 0) return EXINT_OK;
    EXINT_TRY(exint_gpu_check_pointer(from, name, error));
    EXINT_TRY(exint_gpu_status(exint_gpu()->device_wait(), error));
    exint_strided dense = exint_strided_dense(from, from->type, NULL);
    EXINT_TRY(exint_gpu_allocate(dense_bytes(from), (void *)&dense.data, error));
    exint_status status = exint_gpu_copy_strided(from, &dense, NULL, error);
    if (status == EXINT_OK) status = transfer(&(exint_gpu_staging){.context = context}, to, &dense, true, error);
    exint_gpu_free(dense.data);
    return status;
}

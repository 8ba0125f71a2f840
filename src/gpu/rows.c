#include "gpu/rows.h"

#include "base/size.h"
#include "base/system.h"
#include "gpu/staging.h"

enum { REALS, CODES, MIN, MAX, OPERAND_COUNT, MOST_KEPT_BYTES = 1 << 20 };

/* There is no handle to keep a workspace in. */
static exint_mutex lock = EXINT_NEW_MUTEX;
static exint_gpu_workspace workspace;

typedef struct {
    const exint_row_problem *problem;
    const exint_gpu_operand *operands;
    bool encodes;
    size_t fault_at;
    uint32_t *first_fault;
} rows_job;

static exint_status convert(const void *argument, exint_error *error) {
    const rows_job *job = argument;
    const exint_row_problem *p = job->problem;
    const exint_gpu_operand *s = job->operands;
    exint_cuda_rows rows = {.reals = s[REALS].data,
                            .type = p->reals.type,
                            .codes = s[CODES].data,
                            .min = s[MIN].data,
                            .max = s[MAX].data,
                            .reals_pitch = s[REALS].pitch,
                            .codes_pitch = s[CODES].pitch,
                            .min_pitch = s[MIN].pitch,
                            .max_pitch = s[MAX].pitch,
                            .rows = (unsigned)p->reals.rows,
                            .length = (unsigned)p->reals.length,
                            .group_size = (unsigned)p->group_size,
                            .bits = p->bits,
                            .stored_bits = p->unpacked ? 8 : p->bits,
                            .first_fault = (uint32_t *)(workspace.memory + job->fault_at)};
    EXINT_TRY(exint_gpu_call(copy, error, rows.first_fault, job->first_fault, sizeof(uint32_t), p->stream));
    EXINT_TRY(exint_gpu_status((job->encodes ? exint_gpu()->encode_rows : exint_gpu()->decode_rows)(&rows, p->stream),
                               error));
    return exint_gpu_copy_now(job->first_fault, rows.first_fault, sizeof(uint32_t), p->stream, error);
}

exint_status exint_gpu_convert_rows(exint_context *context, const exint_row_problem *problem, bool encodes,
                                    uint32_t *first_fault, exint_error *error) {
    const exint_row_problem *p = problem;
    *first_fault = UINT32_MAX;
    if (p->reals.rows == 0) return EXINT_OK;
    if (p->reals.rows * p->reals.length > EXINT_CUDA_MOST_ITEMS) return exint_gpu_status(EXINT_CUDA_TOO_LARGE, error);
    exint_gpu_operand s[OPERAND_COUNT] = {[REALS] = {&p->reals, encodes ? "x" : "output", .is_written = !encodes},
                                          [CODES] = {&p->codes, "codes", .is_written = encodes},
                                          [MIN] = {&p->min, "min", .is_written = encodes},
                                          [MAX] = {&p->max, "max", .is_written = encodes}};
    exint_gpu_staging staging = {context, &workspace, p->stream, s, .count = OPERAND_COUNT};
    EXINT_TRY(exint_gpu_staging_plan(&staging, error));
    rows_job job = {p, s, encodes, exint_reserve(&staging.bytes, sizeof *first_fault), first_fault};
    exint_mutex_lock(&lock);
    exint_status status = exint_gpu_staging_run(&staging, convert, &job, error);
    if (workspace.bytes > MOST_KEPT_BYTES) exint_gpu_workspace_free(&workspace);
    exint_mutex_unlock(&lock);
    return status;
}

#include "ops/scan.h"

#include "kernels/scan.h"
#include "ops/ranges.h"

#include <assert.h>
#include <string.h>

typedef struct {
    const exint_context *context;
    const exint_scan *scan;
    const char *x;
    char *y;
} scan_job;

/* Where `inner` is too short for a row function: `count` elements from y on, in the scan's direction, each of which is
 * the one `inner` before it joined with one of x. */
static void scan_elements(const exint_scan *s, size_t count, const char *x, char *y) {
    const exint_joiner add = s->add;
    const ptrdiff_t step = s->reverse ? -(ptrdiff_t)s->element_size : (ptrdiff_t)s->element_size;
    const ptrdiff_t back = (ptrdiff_t)s->inner * step, end = (ptrdiff_t)count * step;
    if (add.function == EXINT_FN_ADD && add.type == EXINT_FLOAT32)
        for (ptrdiff_t at = 0; at != end; at += step)
            *(float *)(y + at) = *(const float *)(y + at - back) + *(const float *)(x + at);
    else if (add.function == EXINT_FN_ADD && add.type == EXINT_INT64)
        for (ptrdiff_t at = 0; at != end; at += step)
            *(uint64_t *)(y + at) = *(const uint64_t *)(y + at - back) + *(const uint64_t *)(x + at);
    else
        for (ptrdiff_t at = 0; at != end; at += step) exint_join(add, y + at, y + at - back, x + at);
}

static void scan_blocks(const void *job, size_t first, size_t count) {
    enum { SHORT = 32 };
    const scan_job *j = job;
    const exint_scan *s = j->scan;
    size_t bytes = s->inner * s->element_size;
    ptrdiff_t next = s->reverse ? -(ptrdiff_t)bytes : (ptrdiff_t)bytes;
    for (size_t block = first; block < first + count; block++) {
        size_t start = (block * s->length + (s->reverse ? s->length - 1 : 0)) * bytes;
        const char *x = j->x + start;
        char *y = j->y + start;
        if (s->exclusive)
            for (size_t at = 0; at < bytes; at += s->element_size) memcpy(y + at, s->neutral, s->element_size);
        else
            memcpy(y, x, bytes);
        if (s->length == 1) continue;
        if (!s->exclusive) x += next;
        if (s->inner < SHORT) {
            size_t last = s->reverse ? bytes - s->element_size : 0;
            scan_elements(s, (s->length - 1) * s->inner, x + last, y + next + last);
            continue;
        }
        for (ptrdiff_t at = 0; at != (ptrdiff_t)(s->length - 1) * next; at += next)
            s->add.row(s->inner, y + at + next, (const void *[]){y + at, x + at}, NULL);
    }
}

/* A line is the elements along the axis, at one place of the other two. */
static void log_sum_exp_lines(const void *job, size_t first, size_t count) {
    const scan_job *j = job;
    const exint_scan *s = j->scan;
    const exint_scan_kernels *kernels = exint_scan_kernels_for(j->context->isa);
    for (size_t line = first; line < first + count; line++) {
        size_t at = line / s->inner * s->length * s->inner + line % s->inner;
        kernels->log_sum_exp(s->length, s->inner, (const double *)j->x + at, (double *)j->y + at);
    }
}

void exint_cumulate(const exint_context *context, const exint_scan *scan, const void *x, void *y) {
    assert(scan->length && x != y);
    scan_job job = {.context = context, .scan = scan, .x = x, .y = y};
    if (scan->add.function == EXINT_FN_LOG_ADD_EXP && scan->length > 2) { /* one join is quicker than a kernel's call */
        enum { PASSES = 8 };
        assert(scan->add.type == EXINT_FLOAT64 && !scan->exclusive && !scan->reverse);
        exint_for_ranges(context, log_sum_exp_lines, &job, scan->outer * scan->inner,
                         PASSES * scan->length * sizeof(double));
        return;
    }
    exint_for_ranges(context, scan_blocks, &job, scan->outer, scan->length * scan->inner * scan->element_size);
}

#include "ops/reverse.h"

#include "ops/ranges.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const exint_reversal *reversal;
    const int64_t *lengths;
    const char *x;
    char *y;
} reversal_job;

static void reverse_range(const void *job, size_t first, size_t count) {
    const reversal_job *j = job;
    const exint_reversal *r = j->reversal;
    for (size_t sequence = first; sequence < first + count; sequence++) {
        size_t length = (size_t)j->lengths[sequence], start = sequence * r->sequence_stride;
        for (size_t time = 0; time < r->times; time++) {
            size_t source = time < length ? length - 1 - time : time;
            memcpy(j->y + start + time * r->time_stride, j->x + start + source * r->time_stride, r->item_bytes);
        }
    }
}

exint_status exint_reverse_sequences(const exint_context *context, const exint_reversal *reversal, const void *x,
                                     const int64_t *lengths, void *y, exint_error *error) {
    for (size_t i = 0; i < reversal->sequences; i++)
        if ((uint64_t)lengths[i] > reversal->times)
            return exint_fail(error, EXINT_INVALID, "sequence %zu has the length %" PRId64 "; expected 0 to %zu", i,
                              lengths[i], reversal->times);
    reversal_job job = {.reversal = reversal, .lengths = lengths, .x = x, .y = y};
    exint_for_ranges(context, reverse_range, &job, reversal->sequences, 2 * reversal->times * reversal->item_bytes);
    return EXINT_OK;
}

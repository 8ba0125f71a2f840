#include "ops/scan.h"

#include "ops/ranges.h"

#include <assert.h>
#include <string.h>

typedef struct {
    const exint_scan *scan;
    const char *x;
    char *y;
} scan_job;

static void scan_blocks(const void *job, size_t first, size_t count) {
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
        for (size_t i = 1; i < s->length; i++, x += next, y += next)
            s->add(s->inner, y + next, (const void *[]){y, s->exclusive ? x : x + next}, NULL);
    }
}

void exint_cumulate(const exint_context *context, const exint_scan *scan, const void *x, void *y) {
    assert(scan->length && x != y);
    scan_job job = {.scan = scan, .x = x, .y = y};
    exint_for_ranges(context, scan_blocks, &job, scan->outer, scan->length * scan->inner * scan->element_size);
}

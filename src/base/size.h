/* Arithmetic on sizes. */
#ifndef EXINT_BASE_SIZE_H
#define EXINT_BASE_SIZE_H

#include <stddef.h>
#include <stdint.h>

#define EXINT_COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { EXINT_CACHE_LINE = 64 };

static inline size_t exint_min(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t exint_max(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t exint_clamp_size(ptrdiff_t x, size_t most) { return x < 0 ? 0 : exint_min((size_t)x, most); }
static inline size_t exint_divide_up(size_t a, size_t b) { return a / b + (a % b != 0); }
static inline size_t exint_round_up(size_t a, size_t b) { return exint_divide_up(a, b) * b; }

/* These two stick at SIZE_MAX, which every allocation refuses, so a chain of them needs one check at its end. */
static inline size_t exint_checked_mul(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t exint_checked_add(size_t a, size_t b) {
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

/* Lays out one block of memory: returns the offset of a new part, aligned to a cache line, and grows *total. */
static inline size_t exint_reserve(size_t *total, size_t bytes) {
    size_t offset = *total, end = exint_checked_add(exint_checked_add(offset, bytes), EXINT_CACHE_LINE - 1);
    *total = end == SIZE_MAX ? end : end / EXINT_CACHE_LINE * EXINT_CACHE_LINE;
    return offset;
}

#endif

/* The kernel checker. Each check runs once for every instruction set, against plain loops, on seeded data that lies
 * against guard pages. An instruction set that the CPU lacks is reported as skipped. */
#ifndef EXINT_TESTS_CHECK_H
#define EXINT_TESTS_CHECK_H

#include "base/context.h"
#include "base/size.h"

#include <exint/tensor.h>

typedef struct {
    exint_context *context; /* capped at the instruction set under test; its threads and caches change with each case */
    exint_isa isa;
    size_t index; /* below the check's count of cases; further cases go round again, with other random numbers */
} check;

/* CHECK(name, cases) { ... } defines a check whose body is one case, with `check *t` in scope. */
#define CHECK(name, cases)                                                                                             \
    static void name(check *t);                                                                                        \
    static __attribute__((constructor)) void register_##name(void) { check_register(#name, name, cases); }             \
    static void name(check *t)

void check_register(const char *name, void (*run)(check *t), size_t cases);

/* Fails the case unless `holds`, and returns `holds`. Only a case's first failure is printed. */
EXINT_PRINTF(2) bool check_that(bool holds, const char *format, ...);

/* Fails at the first element that differs in any bit; any NaN equals any other. */
bool check_equal(const char *what, exint_type type, const void *want, const void *got, size_t count);

/* Bytes of 0xA5 that end at a guard page, or in every other case begin at one. They are freed after the case. */
void *check_buffer(size_t bytes);

/* Both ends included. */
int64_t check_between(int64_t low, int64_t high);
size_t check_size(size_t low, size_t high);
float check_real(float low, float high);
bool check_one_in(size_t n);

/* For exint_round_to: none, or a 16-bit type. */
static inline exint_type check_precision(void) {
    if (check_one_in(2)) return EXINT_NO_TYPE;
    return check_one_in(2) ? EXINT_FLOAT16 : EXINT_BFLOAT16;
}

/* Elements of the integer types up to INT32. */
int32_t check_lowest(exint_type type);
int32_t check_highest(exint_type type);
int32_t check_get(exint_type type, const void *data, size_t index);
void check_set(exint_type type, void *data, size_t index, int32_t value);

typedef enum {
    CHECK_RANDOM,
    CHECK_LOWEST,
    CHECK_HIGHEST,
    CHECK_EXTREMES,
    CHECK_NEAR_ZERO, /* within a few codes of `zero`, with rare outliers, as real activations are */
    CHECK_FILL_COUNT
} check_fill;

/* A new buffer of `count` elements. Floats are random, within -1 to 1. */
void *check_filled(exint_type type, size_t count, check_fill fill, int32_t zero);

#endif

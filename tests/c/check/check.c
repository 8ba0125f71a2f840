/* check_kernels [--isa NAME]... [--cases PERCENT] [--slack] [CHECK]...: with no names, all of them. */
#include "check.h"
#include "guard.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CHECKS = 128, MOST_BUFFERS = 256, MACHINES = 7 };

static struct {
    const char *name;
    void (*run)(check *t);
    size_t cases;
} checks[MOST_CHECKS];
static size_t check_count;

static struct {
    const char *name;
    check t;
    size_t seed;
    uint64_t random;
    bool failed;
    size_t buffer_count;
    struct {
        void *start;
        size_t bytes;
    } buffers[MOST_BUFFERS];
} current;

void check_register(const char *name, void (*run)(check *t), size_t cases) {
    if (check_count == MOST_CHECKS) abort();
    checks[check_count].name = name;
    checks[check_count].run = run;
    checks[check_count++].cases = cases;
}

bool check_that(bool holds, const char *format, ...) {
    if (holds || current.failed) return holds;
    current.failed = true;
    printf("FAILED %s on %s, case %zu: ", current.name, exint_isa_name(current.t.isa), current.seed);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    return false;
}

bool check_equal(const char *what, exint_type type, const void *want, const void *got, size_t count) {
    size_t size = exint_type_size(type);
    for (size_t i = 0; i < count; i++) {
        if (memcmp((const char *)want + i * size, (const char *)got + i * size, size) == 0) continue;
        if (type != EXINT_FLOAT32)
            return check_that(false, "%s[%zu] is %d, not %d", what, i, check_get(type, got, i),
                              check_get(type, want, i));
        float wanted = ((const float *)want)[i], gotten = ((const float *)got)[i];
        if (!isnan(wanted) || !isnan(gotten))
            return check_that(false, "%s[%zu] is %.9g, not %.9g", what, i, gotten, wanted);
    }
    return true;
}

/* Bytes between a buffer's end and its guard page, for an emulator that reads more than the instruction says. */
static size_t slack;

void *check_buffer(size_t bytes) {
    size_t page = page_bytes(), inside = exint_round_up(bytes + slack, page);
    char *start = reserve_pages(inside + 2 * page);
    if (!start || current.buffer_count == MOST_BUFFERS || (inside > 0 && !open_pages(start + page, inside))) abort();
    current.buffers[current.buffer_count].start = start;
    current.buffers[current.buffer_count++].bytes = inside + 2 * page;
    return memset(start + page + (current.t.index % 2 ? 0 : inside - bytes - slack), 0xA5, bytes);
}

/* SplitMix64. */
static uint64_t next_random(void) {
    uint64_t x = current.random += 0x9E3779B97F4A7C15U;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

int64_t check_between(int64_t low, int64_t high) { return low + (int64_t)(next_random() % (uint64_t)(high - low + 1)); }
size_t check_size(size_t low, size_t high) { return (size_t)check_between((int64_t)low, (int64_t)high); }
float check_real(float low, float high) { return low + (high - low) * (float)(next_random() >> 40) * 0x1p-24F; }
bool check_one_in(size_t n) { return next_random() % n == 0; }

static bool is_signed(exint_type type) { return type == EXINT_INT8 || type == EXINT_INT16 || type == EXINT_INT32; }
int32_t check_highest(exint_type type) { return (int32_t)((1LL << (8 * exint_type_size(type) - is_signed(type))) - 1); }
int32_t check_lowest(exint_type type) { return is_signed(type) ? -check_highest(type) - 1 : 0; }

int32_t check_get(exint_type type, const void *data, size_t index) {
    switch (type) {
    case EXINT_INT8: return ((const int8_t *)data)[index];
    case EXINT_INT16: return ((const int16_t *)data)[index];
    case EXINT_UINT16: return ((const uint16_t *)data)[index];
    case EXINT_INT32: return ((const int32_t *)data)[index];
    default: return ((const uint8_t *)data)[index];
    }
}

void check_set(exint_type type, void *data, size_t index, int32_t value) {
    switch (exint_type_size(type)) {
    case 1: ((uint8_t *)data)[index] = (uint8_t)value; break;
    case 2: ((uint16_t *)data)[index] = (uint16_t)value; break;
    default: ((int32_t *)data)[index] = value; break;
    }
}

void *check_filled(exint_type type, size_t count, check_fill fill, int32_t zero) {
    void *data = check_buffer(count * exint_type_size(type));
    if (type == EXINT_FLOAT32) {
        for (size_t i = 0; i < count; i++) ((float *)data)[i] = check_real(-1, 1);
        return data;
    }
    int64_t lowest = check_lowest(type), highest = check_highest(type), spread = check_between(1, 70);
    for (size_t i = 0; i < count; i++) {
        int64_t value = check_between(lowest, highest);
        if (fill == CHECK_LOWEST || (fill == CHECK_EXTREMES && value % 2 == 0))
            value = lowest;
        else if (fill == CHECK_HIGHEST || fill == CHECK_EXTREMES)
            value = highest;
        else if (fill == CHECK_NEAR_ZERO && !check_one_in(64))
            value = zero + check_between(-spread, spread);
        check_set(type, data, i, (int32_t)(value < lowest || value > highest ? zero : value));
    }
    return data;
}

/* Cases take these in turn. Caches so small make small cases take the paths of large ones; 0 leaves the real ones. */
static const struct {
    int threads;
    size_t l2_bytes;
} machines[MACHINES] = {{.threads = 1},
                        {.threads = 2},
                        {.threads = 3},
                        {.threads = 1, .l2_bytes = 2 << 10},
                        {.threads = 1},
                        {.threads = 2, .l2_bytes = 16 << 10},
                        {.threads = 12, .l2_bytes = 4 << 10}};

static void shrink_caches(exint_machine *machine, size_t l2_bytes) {
    machine->l1_bytes = l2_bytes / 16;
    machine->l2_bytes = l2_bytes;
    machine->l3_bytes = l2_bytes * 16;
}

static bool run_check(size_t which, exint_isa isa, exint_context *const *contexts, size_t percent) {
    current.name = checks[which].name;
    current.failed = false;
    for (size_t i = 0; i < exint_divide_up(checks[which].cases * percent, 100) && !current.failed; i++) {
        current.t = (check){contexts[i % MACHINES], isa, i % checks[which].cases};
        current.random = current.seed = i;
        checks[which].run(&current.t);
        while (current.buffer_count > 0) {
            current.buffer_count--;
            free_pages(current.buffers[current.buffer_count].start, current.buffers[current.buffer_count].bytes);
        }
    }
    return !current.failed;
}

typedef struct {
    size_t percent;
    bool any_isa, isas[EXINT_ISA_COUNT], any_check, checks[MOST_CHECKS];
} selection;

static bool select_by_name(selection *s, const char *name, bool is_isa) {
    for (exint_isa isa = 0; is_isa && isa < EXINT_ISA_COUNT; isa++)
        if (strcmp(name, exint_isa_name(isa)) == 0) return s->any_isa = s->isas[isa] = true;
    for (size_t i = 0; !is_isa && i < check_count; i++)
        if (strcmp(name, checks[i].name) == 0) return s->any_check = s->checks[i] = true;
    return false;
}

static bool parse_arguments(int argc, char **argv, selection *s) {
    for (int i = 1; i < argc; i++) {
        bool is_isa = strcmp(argv[i], "--isa") == 0 && i + 1 < argc;
        i += is_isa;
        if (strcmp(argv[i], "--cases") == 0 && i + 1 < argc)
            s->percent = strtoul(argv[++i], NULL, 10);
        else if (strcmp(argv[i], "--slack") == 0)
            slack = EXINT_CACHE_LINE;
        else if (!select_by_name(s, argv[i], is_isa))
            return false;
    }
    return s->percent > 0;
}

int main(int argc, char **argv) {
    selection chosen = {.percent = 100};
    if (!parse_arguments(argc, argv, &chosen)) {
        printf("usage: check_kernels [--isa NAME]... [--cases PERCENT] [--slack] [CHECK]...\n");
        return 2;
    }
    size_t passed = 0, failed = 0, skipped = 0;
    for (exint_isa isa = 0; isa < EXINT_ISA_COUNT; isa++) {
        if (chosen.any_isa && !chosen.isas[isa]) continue;
        if (!exint_isa_available(isa)) {
            printf("%-10s skipped: this CPU lacks it\n", exint_isa_name(isa));
            skipped += check_count;
            failed += chosen.any_isa; /* it was asked for by name */
            continue;
        }
        exint_context *contexts[MACHINES];
        for (int i = 0; i < MACHINES; i++) {
            exint_context_options options = {sizeof options, .threads = machines[i].threads,
                                             .isa = exint_isa_name(isa)};
            if (exint_context_create(&options, &contexts[i], NULL) != EXINT_OK) abort();
            if (machines[i].l2_bytes > 0) shrink_caches(&contexts[i]->machine, machines[i].l2_bytes);
            contexts[i]->machine.vector_pipes = i % 2 ? 2 : 4;
        }
        size_t failed_before = failed;
        for (size_t i = 0; i < check_count; i++)
            if (!chosen.any_check || chosen.checks[i])
                ++*(run_check(i, isa, contexts, chosen.percent) ? &passed : &failed);
        printf("%-10s %s\n", exint_isa_name(isa), failed == failed_before ? "passed" : "FAILED");
        (void)fflush(stdout);
        for (int i = 0; i < MACHINES; i++) exint_context_release(contexts[i]);
    }
    printf("%zu passed, %zu failed, %zu skipped\n", passed, failed, skipped);
    return failed > 0;
}

#include "harness.h"

#include "base/size.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMORY_CAP = 16 << 20, MOST_INPUTS = 32, MOST_INPUT_BYTES = 1 << 18, MOST_MULTIPLY_ADDS = 1 << 22 };

void fuzz_fail(const char *claim, const char *detail) {
    fprintf(stderr, "expected %s: %s\n", claim, detail);
    abort();
}

fuzz_failure fuzz_last_failure;

bool fuzz_check(exint_status status, const exint_error *error) {
    if (status == EXINT_OK) return true;
    FUZZ_EXPECT(*error->message && !strchr(error->message, '\n'), error->message);
    fuzz_last_failure = (fuzz_failure){status == EXINT_CANCELLED ? EXINT_LIMIT : status, *error};
    return false;
}

ledger fuzz_memory;
uint8_t fuzz_garbage;

static void *allocate_dirty(void *user, size_t bytes) {
    void *memory = ledger_allocate(user, bytes);
    return memory ? memset(memory, fuzz_garbage, bytes) : NULL;
}

/* A loop may never end. Counting the reports of a run, and not its time, ends it at the same place whenever it is
 * replayed. */
enum { MOST_REPORTS = 4000 };
static size_t reports_left = SIZE_MAX;

static bool count_report(void *user, const char *stage, size_t done, size_t total) {
    (void)user, (void)stage, (void)done, (void)total;
    return reports_left && reports_left--;
}

exint_context *fuzz_context(void) {
    static exint_context *context;
    exint_allocator allocator = {allocate_dirty, ledger_release, &fuzz_memory};
    exint_context_options options = {sizeof options, 1,          .isa = "portable",
                                     MEMORY_CAP,     &allocator, .progress = count_report};
    exint_error error;
    if (!context) FUZZ_EXPECT(exint_context_create(&options, &context, &error) == EXINT_OK, error.message);
    return context;
}

exint_model_options fuzz_options(size_t size) {
    static const exint_model_options choices[] = {
        {0},
        {.no_lowering = true},
        {.math = EXINT_MATH_FAST},
        {.integer_io = true},
        {0},
        {.all_integer = EXINT_UINT8},
        {.all_integer = EXINT_INT8, .integer_io = true},
        {.all_integer = EXINT_INT16},
    };
    exint_model_options options = choices[size % EXINT_COUNT(choices)];
    options.size = sizeof options;
    options.seed = 1; /* random operators must repeat, for runs to be compared */
    return options;
}

exint_model *fuzz_load(const uint8_t *data, size_t size) {
    const exint_part parts[] = {{"", data, size}, {"self", data, size}};
    exint_model_options options = fuzz_options(size);
    exint_model *model;
    exint_error error;
    fuzz_check(exint_model_load_parts(fuzz_context(), parts, 2, &options, &model, &error), &error);
    return model;
}

const char *fuzz_file(const void *data, size_t size) {
    static int descriptor;
    static char path[32];
    if (!*path) (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor = memfd_create("input", 0));
    FUZZ_EXPECT(ftruncate(descriptor, (off_t)size) == 0 && pwrite(descriptor, data, size, 0) == (ssize_t)size, path);
    return path;
}

static char folder[PATH_MAX / 2];

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) { (void)nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS); }

const char *fuzz_path(const char *name) {
    static char path[PATH_MAX];
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        (void)snprintf(folder, sizeof folder, "%s/exint-fuzz-XXXXXX", parent ? parent : "/tmp");
        FUZZ_EXPECT(mkdtemp(folder) && atexit(remove_folder) == 0, folder);
    }
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* Wide integers may be indexes or sizes, so they are small. */
static void invent(exint_type type, size_t i, void *element) {
    uint32_t random = (uint32_t)(i + 1) * 2654435761U;
    size_t size = exint_type_size(type);
    uint64_t bits = type == EXINT_BOOL ? ~i & 1 : size > 2 ? (i + 1) % 3 : random >> 18;
    double real = (int32_t)random * 0x1p-29;
    if (type == EXINT_FLOAT32) memcpy(&bits, &(float){(float)real}, size);
    if (type == EXINT_FLOAT64) memcpy(&bits, &real, size);
    memcpy(element, &bits, size);
}

static bool set_input(exint_session *session, const exint_value_info *info, void **data) {
    exint_tensor tensor = {.size = sizeof tensor, .type = info->type, .rank = info->rank < 0 ? 2 : info->rank};
    size_t count = 1, size = exint_type_size(info->type);
    for (int i = 0; i < tensor.rank; i++) {
        tensor.shape[i] = info->rank < 0 || info->shape[i] < 0 ? 3 : info->shape[i];
        count = exint_checked_mul(count, (size_t)tensor.shape[i]);
    }
    if (exint_checked_mul(count, size) > MOST_INPUT_BYTES) return false;
    tensor.data = *data = malloc(count * size);
    for (size_t i = 0; size && i < count; i++) invent(info->type, i, (char *)tensor.data + i * size);
    exint_error error;
    return fuzz_check(exint_session_set_input(session, info->name, &tensor, &error), &error);
}

static bool is_quick(exint_session *session) {
    double work = 0;
    size_t count = exint_session_step_count(session); /* 0 if there is no memory for their descriptions */
    if (ledger_has_failed(&fuzz_memory)) return fuzz_check(EXINT_NO_MEMORY, &(exint_error){"no steps were listed"});
    for (size_t i = 0; i < count; i++) work += (double)exint_session_step(session, i)->multiply_adds;
    return work <= MOST_MULTIPLY_ADDS || fuzz_check(EXINT_LIMIT, &(exint_error){"it would take too long"});
}

static uint64_t mix(uint64_t hash, const void *data, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) hash = (hash ^ ((const uint8_t *)data)[at]) * 0x100000001B3U;
    return hash;
}

static uint64_t hash_outputs(const exint_session *session, size_t count) {
    uint64_t hash = 1;
    for (size_t i = 0; i < count; i++) {
        exint_tensor output = {.size = sizeof output};
        exint_error error;
        FUZZ_EXPECT(exint_session_output(session, i, &output, &error) == EXINT_OK, error.message);
        size_t bytes = exint_type_size(output.type);
        hash = mix(mix(hash, &output.type, sizeof output.type), output.shape, (size_t)output.rank * sizeof(int64_t));
        for (int axis = 0; axis < output.rank; axis++) bytes *= (size_t)output.shape[axis];
        hash = mix(hash, output.data, bytes);
    }
    return hash | 1;
}

static bool run_briefly(exint_session *session) {
    exint_error error;
    reports_left = MOST_REPORTS;
    exint_status status = exint_session_run(session, &error);
    reports_left = SIZE_MAX;
    return fuzz_check(status, &error);
}

uint64_t fuzz_run(exint_model *model) {
    size_t count = exint_model_input_count(model);
    void *inputs[MOST_INPUTS] = {0};
    exint_session *session = NULL;
    exint_error error;
    bool ok = count <= MOST_INPUTS && fuzz_check(exint_session_create(model, &session, &error), &error);
    for (size_t i = 0; ok && i < count; i++) ok = set_input(session, exint_model_input(model, i), &inputs[i]);
    ok = ok && fuzz_check(exint_session_plan(session, &error), &error) && is_quick(session) && run_briefly(session);
    uint64_t hash = ok ? hash_outputs(session, exint_model_output_count(model)) : 0;
    exint_session_release(session);
    for (size_t i = 0; i < MOST_INPUTS; i++) free(inputs[i]);
    return hash;
}

/* Each allocation fails in turn, each report of progress cancels in turn, and the disk fills at each point of a file.
 * The call must fail with that cause, leave neither memory nor files behind, and succeed when it is tried again. */
#include "support/expect.h"
#include "support/ledger.h"
#include "support/scratch.h"

#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum { ONE_ALLOCATION, ALL_LATER_ALLOCATIONS, CANCELLING, FULL_DISK, FAULT_COUNT } fault;

typedef struct {
    const char *model_path;
    exint_model_options options;
    exint_status (*last_call)(void);
    exint_quantize_options quantizing;
} scenario;

static scratch_path folder;
static char path[2 * sizeof folder];
static const char quantized_path[] = "tests/python/stored/small-int8.onnx";
static float numbers[1024] = {0.3F};

static ledger memory;
static size_t reports, cancelling_report;
static exint_context *context;
static exint_model *model;
static exint_session *session;
static const scenario *current;
static exint_model *quantized;
static exint_quantizer *quantizer;
static exint_comparison *comparison;
static exint_state *states[2];

static bool on_progress(void *user, const char *stage, size_t done, size_t total) {
    (void)user;
    EXPECT(*stage && done <= total);
    return ++reports != cancelling_report;
}

/* Windows has no limit on a file's size, to stand in for a full disk. */
#ifdef _WIN32
enum { CAN_FILL_DISK = false };
static void limit_file_size(size_t bytes) { (void)bytes; }
#else
#include <sys/resource.h>

enum { CAN_FILL_DISK = true };
static void limit_file_size(size_t bytes) {
    struct rlimit limit;
    EXPECT(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    EXPECT(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    EXPECT(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}
#endif

/* At the turn'th allocation, report or byte; never if that is 0. */
static void inject(fault kind, size_t turn) {
    memory.calls = reports = 0;
    memory.failing_call = kind <= ALL_LATER_ALLOCATIONS ? turn : 0;
    memory.keeps_failing = kind == ALL_LATER_ALLOCATIONS;
    cancelling_report = kind == CANCELLING ? turn : 0;
    limit_file_size(kind == FULL_DISK && turn ? turn - 1 : SIZE_MAX);
}

static size_t count_files(void) {
    DIR *entries = opendir(folder);
    EXPECT(entries != NULL);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(entries));)
        count += entry->d_name[strspn(entry->d_name, ".")] != 0;
    EXPECT(closedir(entries) == 0);
    return count;
}

static exint_status save_output(void) {
    exint_tensor output = {.size = sizeof output}, copy = output;
    EXPECT_OK(exint_session_output(session, 0, &output, &error));
    output.strides = (const int64_t[EXINT_MAX_RANK]){0}; /* so that it must be gathered */
    exint_status status = exint_tensor_save(context, path, &output, &error);
    if (status != EXINT_OK) return status;
    status = exint_tensor_load(context, path, &copy, &error);
    if (status != EXINT_OK) EXPECT(truncate(path, 0) == 0);
    exint_tensor_free(context, &copy);
    return status;
}

static exint_status save_model(void) { return exint_model_save(model, path, &error); }
static exint_status tune(void) { return exint_session_tune(session, path, NULL, &error); }

static exint_status quantize(void) {
    exint_status status =
        quantizer ? EXINT_OK : exint_quantizer_create(model, &current->quantizing, &quantizer, &error);
    if (status == EXINT_OK) status = exint_quantizer_add_sample(quantizer, session, &error);
    if (status == EXINT_OK) status = exint_quantizer_save(quantizer, path, &error);
    EXPECT((exint_quantizer_report(quantizer) != NULL) == (status == EXINT_OK));
    return status;
}

static exint_status compare(void) {
    exint_status status = quantized ? EXINT_OK : exint_model_load(context, quantized_path, NULL, &quantized, &error);
    if (status == EXINT_OK && !comparison) status = exint_comparison_create(model, quantized, &comparison, &error);
    if (status == EXINT_OK) status = exint_comparison_add_sample(comparison, session, &error);
    return status == EXINT_OK ? exint_comparison_save_html(comparison, path, &error) : status;
}

static exint_status run(void) {
    const exint_value_info *info = exint_model_input(model, 0);
    exint_tensor input = {sizeof input, numbers, info->type, .rank = info->rank};
    input.strides = (const int64_t[EXINT_MAX_RANK]){0}; /* so that it must be staged */
    for (int axis = 0; axis < info->rank; axis++) input.shape[axis] = llabs(info->shape[axis]);
    EXPECT_OK(exint_session_set_input(session, info->name, &input, &error));
    exint_status status = exint_session_plan(session, &error);
    return status == EXINT_OK ? exint_session_run(session, &error) : status;
}

static exint_status advance(size_t count, int64_t tokens) {
    static int64_t words[100];
    for (size_t i = 0; i < 100; i++) words[i] = (int64_t)i % 50;
    exint_tensor input = {sizeof input, words, EXINT_INT64, .rank = 2, .shape = {(int64_t)count, tokens}};
    EXPECT_OK(exint_session_set_input(session, "input_ids", &input, &error));
    size_t before = exint_state_length(states[0]);
    exint_advance_options options = {sizeof options, .last_only = true};
    exint_status status = exint_session_advance(session, states, count, &options, &error);
    EXPECT(exint_state_length(states[0]) == before + (status == EXINT_OK ? (size_t)tokens : 0));
    return status;
}

/* A prompt, a fork, a longer prompt that outgrows the cache, and a batch. No fault may change the last logits. */
static exint_status generate(void) {
    static float expected[2 * 50];
    static bool is_known;
    exint_status status = states[0] ? EXINT_OK : exint_state_create(model, NULL, &states[0], &error);
    if (status == EXINT_OK && exint_state_length(states[0]) == 0) status = advance(1, 3);
    if (status == EXINT_OK && !states[1]) status = exint_state_fork(states[0], &states[1], &error);
    if (status == EXINT_OK && exint_state_length(states[0]) == 3) status = advance(1, 100);
    if (status == EXINT_OK && exint_state_length(states[0]) == 103) status = advance(2, 1);
    if (status != EXINT_OK) return status;
    exint_tensor logits = {.size = sizeof logits};
    EXPECT_OK(exint_session_output(session, 0, &logits, &error));
    if (!is_known) memcpy(expected, logits.data, sizeof expected);
    is_known = true;
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) EXPECT(((float *)logits.data)[i] == expected[i]);
    return save_output();
}

/* Goes on from wherever the last try failed. */
static exint_status try_scenario(const scenario *s) {
    current = s;
    exint_allocator allocator = ledger_allocator(&memory);
    exint_context_options options = {sizeof options, 1, .allocator = &allocator, .progress = on_progress};
    exint_status status = context ? EXINT_OK : exint_context_create(&options, &context, &error);
    if (status == EXINT_OK && !model) status = exint_model_load(context, s->model_path, &s->options, &model, &error);
    if (status == EXINT_OK && !session) status = exint_session_create(model, &session, &error);
    if (status == EXINT_OK && s->last_call != generate) status = run();
    return status == EXINT_OK ? s->last_call() : status;
}

static void release_all(void) {
    exint_context_release(context);
    exint_model_release(model);
    exint_session_release(session);
    exint_model_release(quantized);
    exint_quantizer_release(quantizer);
    exint_comparison_release(comparison);
    for (size_t i = 0; i < 2; i++) exint_state_release(states[i]), states[i] = NULL;
    context = NULL, model = quantized = NULL, session = NULL, quantizer = NULL, comparison = NULL;
    EXPECT(memory.live_bytes == 0);
}

static off_t file_size(void) {
    struct stat facts;
    EXPECT(stat(path, &facts) == 0);
    return facts.st_size;
}

/* Returns whether the fault came too late to be met. An empty file stands for an earlier one, which must survive. */
static bool try_fault(const scenario *s, fault kind, size_t turn, bool tries_again) {
    static const exint_status causes[] = {EXINT_NO_MEMORY, EXINT_NO_MEMORY, EXINT_CANCELLED, EXINT_IO};
    FILE *earlier = fopen(path, "w");
    EXPECT(earlier && fclose(earlier) == 0);
    inject(kind, turn);
    *error.message = 0;
    exint_status status = try_scenario(s);
    bool was_met = ledger_has_failed(&memory) || (cancelling_report && reports >= turn);
    inject(kind, 0);
    EXPECT(count_files() == 1 && (file_size() > 0) == (status == EXINT_OK));
    if (status == EXINT_OK) EXPECT(!was_met && (kind != FULL_DISK || (size_t)file_size() < turn));
    if (status != EXINT_OK) EXPECT(status == causes[kind] && *error.message);
    if (tries_again) EXPECT_OK(try_scenario(s));
    release_all();
    return status == EXINT_OK;
}

/* Under a sanitizer each piece of an arena is an allocation; tests/fuzz/fuzz_allocations.c fails all of those. */
#ifdef EXINT_SANITIZED
enum { FIRST_TURNS = 40, FIRST_TURNS_OF_TUNING = 40, SLOWNESS = 1 };
#else
enum { FIRST_TURNS = INT_MAX, FIRST_TURNS_OF_TUNING = 400, SLOWNESS = 8 };
#endif

/* Tuning and quantizing repeat the same plans and runs many times, and a file's bytes are all alike. So after the first
 * turns the steps grow, until the end has been passed, and then they close in on it. */
static void sweep(const scenario *s, fault kind) {
    size_t each_until = kind == FULL_DISK      ? 16
                        : s->last_call == tune ? FIRST_TURNS_OF_TUNING
                                               : FIRST_TURNS,
           turn = 1, step = 1;
    if (kind == CANCELLING && (s->last_call == quantize || s->last_call == compare)) each_until = 16;
    for (bool is_closing_in = false;; turn += step) {
        if (try_fault(s, kind, turn, s->last_call != tune || turn % 32 == 0)) {
            if (step == 1) break;
            turn -= step;
            step /= 2;
            is_closing_in = true;
        } else if (turn > each_until && !is_closing_in) {
            step = 1 + turn / SLOWNESS;
        }
    }
    EXPECT(turn > 3);
}

int main(void) {
    static const char digits[] = "examples/digits/model.onnx", conv[] = "tests/python/stored/tuned.onnx";
    static const char small[] = "tests/python/stored/small.onnx";
    const size_t size = sizeof(exint_model_options);
    const scenario scenarios[] = {
        {digits, {.size = size}, .last_call = save_output},
        {digits, {size, .integer_io = true, .all_integer = EXINT_INT8}, .last_call = save_model},
        {conv, {size, .tuning = "tests/python/stored/version-1.tuning"}, .last_call = tune},
        {small, {.size = size}, quantize, {sizeof(exint_quantize_options), .min_sqnr = 90}},
        {small, {.size = size}, quantize, {sizeof(exint_quantize_options), .scheme = EXINT_SCHEME_DYNAMIC}},
        {small, {.size = size}, quantize, {sizeof(exint_quantize_options), .scheme = EXINT_SCHEME_4BIT}},
        {small,
         {.size = size},
         quantize,
         {sizeof(exint_quantize_options), .scheme = EXINT_SCHEME_AUTO, .min_sqnr = 44}},
        {small, {.size = size}, .last_call = compare},
        {"tests/python/stored/decoder.onnx", {.size = size}, .last_call = generate},
    };
    make_scratch_folder(folder);
    snprintf(path, sizeof path, "%s/file", folder);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        for (fault kind = 0; kind < FAULT_COUNT; kind++)
            if (kind != FULL_DISK || CAN_FILL_DISK) sweep(&scenarios[i], kind);
    EXPECT(unlink(path) == 0 && rmdir(folder) == 0);
    return 0;
}

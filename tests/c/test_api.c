/* The public API, as a caller sees it, on the demo's model. */
#include "support/expect.h"
#include "support/ledger.h"
#include "support/scratch.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 3, PIXELS = BATCH * 8 * 8, SCORES = BATCH * 10 };

static const char model_path[] = "examples/digits/model.onnx";
static float pixels[PIXELS], right_scores[SCORES];

static exint_tensor images(float *data) {
    return (exint_tensor){sizeof(exint_tensor), data, EXINT_FLOAT32, .rank = 4, .shape = {BATCH, 1, 8, 8}};
}

/* The model and context are released at once: the session keeps them alive. */
static exint_session *open_session(const exint_context_options *options) {
    exint_context *context;
    exint_model *model;
    exint_session *session;
    EXPECT_OK(exint_context_create(options, &context, &error));
    EXPECT_OK(exint_model_load(context, model_path, NULL, &model, &error));
    exint_context_release(context);
    EXPECT_OK(exint_session_create(model, &session, &error));
    exint_model_release(model);
    return session;
}

static const float *run_on(exint_session *session, exint_tensor input) {
    exint_tensor scores = {.size = sizeof scores};
    EXPECT_OK(exint_session_set_input(session, "image", &input, &error));
    EXPECT_OK(exint_session_run(session, &error));
    EXPECT_OK(exint_session_output(session, 0, &scores, &error));
    EXPECT(scores.type == EXINT_FLOAT32 && scores.rank == 2 && scores.shape[0] == BATCH && scores.shape[1] == 10);
    return scores.data;
}

static bool is_right(const float *scores) {
    for (int i = 0; i < SCORES; i++)
        if (scores[i] != right_scores[i]) return false;
    return true;
}

/* The portable kernels' answer, which all the other tests must then get. */
static void test_scores_are_probabilities(void) {
    for (int i = 0; i < PIXELS; i++) pixels[i] = (float)(i * i % 17) / 16;
    exint_session *session =
        open_session(&(exint_context_options){sizeof(exint_context_options), 1, .isa = "portable"});
    memcpy(right_scores, run_on(session, images(pixels)), sizeof right_scores);
    exint_session_release(session);
    float sum = 0;
    for (int i = 0; i < SCORES; i++) sum += right_scores[i];
    EXPECT(sum > 0.97F * BATCH && sum < 1.03F * BATCH);
}

static void test_strided_input_and_callers_output(void) {
    float spread[2 * PIXELS] = {0}, mine[SCORES];
    for (size_t i = 0; i < PIXELS; i++) spread[2 * i] = pixels[i];
    exint_tensor input = images(spread), output = {sizeof output, mine, EXINT_FLOAT32, .rank = 2, .shape = {BATCH, 10}};
    input.strides = (const int64_t[]){512, 512, 64, 8};
    exint_session *session = open_session(NULL);
    EXPECT_OK(exint_session_set_output(session, "probabilities", &output, &error));
    EXPECT(is_right(run_on(session, input)) && is_right(mine));

    output.shape[0] = BATCH - 1;
    EXPECT_OK(exint_session_set_output(session, "probabilities", &output, &error));
    EXPECT_FAILURE(exint_session_run(session, &error), EXINT_INVALID, "probabilities");
    EXPECT_OK(exint_session_set_output(session, "probabilities", NULL, &error));
    mine[0] = -1;
    EXPECT(is_right(run_on(session, input)) && mine[0] == -1);
    exint_session_release(session);
}

/* Large outputs are written in place, unless they share memory with the input. */
static void test_large_outputs(void) {
    enum { COPIES = 200 };
    static float many[COPIES][PIXELS], scores[COPIES][SCORES];
    exint_session *session = open_session(NULL);
    float *places[] = {scores[0], many[0], many[COPIES / 2], NULL};
    for (size_t p = 0; p < sizeof places / sizeof *places; p++) {
        for (int i = 0; i < COPIES; i++) memcpy(many[i], pixels, sizeof pixels);
        memset(scores, 0, sizeof scores);
        exint_tensor input = images(many[0]), seen = {.size = sizeof seen};
        exint_tensor output = {sizeof output, places[p], EXINT_FLOAT32, .rank = 2, .shape = {COPIES * BATCH, 10}};
        input.shape[0] *= COPIES;
        EXPECT_OK(exint_session_set_input(session, "image", &input, &error));
        EXPECT_OK(exint_session_set_output(session, "probabilities", places[p] ? &output : NULL, &error));
        EXPECT_OK(exint_session_run(session, &error));
        EXPECT_OK(exint_session_output(session, 0, &seen, &error));
        EXPECT((seen.data == places[p]) == (p == 0) && (p == 0 || scores[0][0] == 0));
        for (int i = 0; i < COPIES; i++) EXPECT(is_right((places[p] ? places[p] : (float *)seen.data) + i * SCORES));
    }
    exint_session_release(session);
}

/* r = Reshape(x, s), y = r + r: the shape is an input, so y lies in memory that is made anew in each run. */
static void test_an_output_can_be_fed_back(exint_context *context) {
    static const char file[] = "\x08\x08\x42\x02\x10\x11\x3A\x5A"
                               "\x0A\x12\x0A\x01x\x0A\x01s\x12\x01r\x22\x07Reshape"
                               "\x0A\x0E\x0A\x01r\x0A\x01r\x12\x01y\x22\x03"
                               "Add\x12\x01g"
                               "\x5A\x0F\x0A\x01x\x12\x0A\x0A\x08\x08\x01\x12\x04\x0A\x02\x08\x40"
                               "\x5A\x0F\x0A\x01s\x12\x0A\x0A\x08\x08\x07\x12\x04\x0A\x02\x08\x01"
                               "\x62\x0F\x0A\x01y\x12\x0A\x0A\x08\x08\x01\x12\x04\x0A\x02\x08\x40";
    float start[64] = {[63] = 1};
    int64_t size = 64;
    exint_tensor x = {sizeof x, start, EXINT_FLOAT32, .rank = 1, .shape = {64}};
    exint_model *model;
    exint_session *session;
    EXPECT_OK(exint_model_load_bytes(context, file, sizeof file - 1, NULL, &model, &error));
    EXPECT_OK(exint_session_create(model, &session, &error));
    EXPECT_OK(exint_session_set_input(session, "s",
                                      &(exint_tensor){sizeof x, &size, EXINT_INT64, .rank = 1, .shape = {1}}, &error));
    for (int run = 1; run <= 3; run++) {
        EXPECT_OK(exint_session_set_input(session, "x", &x, &error));
        EXPECT_OK(exint_session_run(session, &error));
        EXPECT_OK(exint_session_output(session, 0, &x, &error));
        EXPECT(((float *)x.data)[63] == (float)(1 << run));
    }
    exint_session_release(session);
    exint_model_release(model);
}

static void test_bad_arguments(void) {
    exint_session *session = open_session(NULL);
    exint_tensor input = images(pixels), output = {.size = sizeof output};
    EXPECT(exint_session_output(session, 0, &output, NULL) == EXINT_INVALID);
    EXPECT_FAILURE(exint_session_run(session, &error), EXINT_INVALID, "image");
    EXPECT_FAILURE(exint_session_set_input(session, "picture", &input, &error), EXINT_INVALID, "picture");
    EXPECT(exint_session_set_input(session, NULL, &input, NULL) == EXINT_INVALID);
    input.type = EXINT_INT8;
    EXPECT_FAILURE(exint_session_set_input(session, "image", &input, &error), EXINT_WRONG_TYPE, "int8");
    static const int64_t huge_strides[] = {INT64_MAX, 0, 0, 0};
    for (int fault = 0; fault < 7; fault++) {
        input = images(pixels);
        if (fault == 0) input.size = 0;
        if (fault == 1) input.rank = EXINT_MAX_RANK + 1;
        if (fault == 2) input.shape[0] = -1;
        if (fault == 3) input.shape[3] = 9;
        if (fault == 4) input.device = EXINT_DEVICE_CUDA;
        if (fault == 5) input.strides = huge_strides;
        if (fault == 6) input.shape[0] = (int64_t)1 << 40;
        EXPECT(exint_session_set_input(session, "image", &input, NULL) != EXINT_OK);
    }
    input = images(NULL);
    EXPECT_OK(exint_session_set_input(session, "image", &input, &error));
    EXPECT_OK(exint_session_plan(session, &error));
    size_t steps = exint_session_step_count(session);
    EXPECT(steps >= 3 && exint_session_step(session, steps - 1) && !exint_session_step(session, steps));
    EXPECT_FAILURE(exint_session_run(session, &error), EXINT_INVALID, "image");
    EXPECT(is_right(run_on(session, images(pixels))));
    EXPECT(exint_session_output(session, 1, &output, NULL) == EXINT_INVALID);
    exint_session_release(session);

    exint_model *model;
    EXPECT(exint_model_load(NULL, model_path, NULL, &model, NULL) == EXINT_INVALID);
    EXPECT(exint_session_create(NULL, &session, NULL) == EXINT_INVALID);
    EXPECT(exint_session_run(NULL, NULL) == EXINT_INVALID);
    exint_session_release(NULL);
    exint_model_release(NULL);
    exint_context_release(NULL);
}

static void test_a_repeated_run_allocates_nothing(void) {
    ledger l = {0};
    exint_allocator allocator = ledger_allocator(&l);
    exint_session *session =
        open_session(&(exint_context_options){sizeof(exint_context_options), .allocator = &allocator});
    EXPECT(is_right(run_on(session, images(pixels))));
    size_t calls = l.calls;
    EXPECT(is_right(run_on(session, images(pixels))) && calls > 0 && l.calls == calls);
    exint_session_release(session);
    EXPECT(l.live_bytes == 0);
}

static exint_status load_and_run(const exint_context_options *options) {
    exint_context *context = NULL;
    exint_model *model = NULL;
    exint_session *session = NULL;
    exint_tensor input = images(pixels);
    exint_status status = exint_context_create(options, &context, &error);
    if (status == EXINT_OK) status = exint_model_load(context, model_path, NULL, &model, &error);
    if (status == EXINT_OK) status = exint_session_create(model, &session, &error);
    if (status == EXINT_OK) status = exint_session_set_input(session, "image", &input, &error);
    if (status == EXINT_OK) status = exint_session_run(session, &error);
    if (status == EXINT_OK) EXPECT(is_right(run_on(session, input)));
    exint_context_release(context);
    exint_model_release(model);
    exint_session_release(session);
    return status;
}

static void backwards(void *calls, void (*work)(void *job, size_t i), void *job, size_t count) {
    ++*(size_t *)calls;
    while (count-- > 0) work(job, count);
}

static bool refuse(void *user, const char *stage, size_t done, size_t total) {
    (void)user, (void)stage, (void)done, (void)total;
    return false;
}

static void test_context_options(void) {
    const size_t size = sizeof(exint_context_options);
    size_t calls = 0;
    EXPECT_OK(load_and_run(&(exint_context_options){size, 3, .parallel_for = backwards, .user = &calls}));
    EXPECT(load_and_run(&(exint_context_options){size, .progress = refuse}) == EXINT_CANCELLED);
    EXPECT(load_and_run(&(exint_context_options){size, .memory_limit = 4096}) == EXINT_LIMIT);
    EXPECT_FAILURE(load_and_run(&(exint_context_options){size, .isa = "mmx"}), EXINT_INVALID, "mmx");
    EXPECT_FAILURE(load_and_run(&(exint_context_options){.threads = 1}), EXINT_INVALID, "size");
    for (size_t i = 0; exint_available_isa(i); i++)
        EXPECT_OK(load_and_run(&(exint_context_options){size, .isa = exint_available_isa(i)}));
}

static void *run_many_times(void *model) {
    exint_session *session;
    EXPECT_OK(exint_session_create(model, &session, &error));
    for (int i = 0; i < 50; i++) EXPECT(is_right(run_on(session, images(pixels))));
    exint_session_release(session);
    return NULL;
}

static void test_threads_share_a_model(exint_context *context) {
    static char bytes[100000];
    FILE *file = fopen(model_path, "rb");
    EXPECT(file != NULL);
    size_t count = fread(bytes, 1, sizeof bytes, file);
    EXPECT(fclose(file) == 0 && count < sizeof bytes);
    exint_model *model;
    EXPECT(exint_model_load_bytes(context, bytes, count / 2, NULL, &model, NULL) == EXINT_INVALID && !model);
    EXPECT_OK(exint_model_load_bytes(context, bytes, count, NULL, &model, &error));
    const exint_value_info *input = exint_model_input(model, 0);
    EXPECT(input->shape[0] == -1 && strcmp(input->axis_names[0], "batch") == 0 && !exint_model_input(model, 1));

    pthread_t threads[4];
    for (int i = 0; i < 4; i++) EXPECT(pthread_create(&threads[i], NULL, run_many_times, model) == 0);
    for (int i = 0; i < 4; i++) EXPECT(pthread_join(threads[i], NULL) == 0);
    exint_model_release(model);
}

/* A program built against a later release passes longer structs, and one built against an earlier shorter ones. */
static void test_structs_of_other_releases(exint_context *context) {
    struct {
        exint_model_options known;
        size_t later;
    } options = {{.size = sizeof options}, 0};
    exint_model *model;
    EXPECT_OK(exint_model_load(context, model_path, &options.known, &model, &error));
    exint_model_release(model);
    options.later = 1;
    EXPECT_FAILURE(exint_model_load(context, model_path, &options.known, &model, &error), EXINT_UNSUPPORTED,
                   "does not know");
    options.known = (exint_model_options){.size = sizeof options.known, .all_integer = EXINT_FLOAT32};
    EXPECT_FAILURE(exint_model_load(context, model_path, &options.known, &model, &error), EXINT_INVALID, "all_integer");
    options.known.size = offsetof(exint_model_options, integer_io);
    EXPECT_OK(exint_model_load(context, model_path, &options.known, &model, &error));
    exint_model_release(model);
}

static void test_a_model_loads_from_its_parts(exint_context *context) {
    exint_model *first, *second;
    exint_session *session;
    EXPECT_OK(exint_model_load(context, model_path, NULL, &first, &error));
    EXPECT(!exint_model_part(first, 1) && !exint_model_part(NULL, 0));
    exint_part parts[] = {*exint_model_part(first, 0), {"spare", "", 0}, {"spare", "", 0}, {NULL, "", 0}};
    EXPECT_FAILURE(exint_model_load_parts(context, parts, 0, NULL, &second, &error), EXINT_INVALID, "NULL");
    EXPECT_FAILURE(exint_model_load_parts(context, parts, 3, NULL, &second, &error), EXINT_INVALID, "named 'spare'");
    parts[2] = parts[3];
    EXPECT_FAILURE(exint_model_load_parts(context, parts, 3, NULL, &second, &error), EXINT_INVALID, "name or bytes");
    EXPECT_OK(exint_model_load_parts(context, parts, 2, NULL, &second, &error));
    EXPECT_OK(exint_session_create(second, &session, &error));
    EXPECT(is_right(run_on(session, images(pixels))));
    exint_session_release(session);
    exint_model_release(second);
    exint_model_release(first);
}

static void test_tensor_files(exint_context *context, const char *suffix) {
    scratch_path folder;
    char path[2 * sizeof folder];
    make_scratch_folder(folder);
    snprintf(path, sizeof path, "%s/\xE5\x9B\xB3%s", folder, suffix); /* in no Western code page */
    exint_tensor saved = images(pixels), loaded = {.size = sizeof loaded};
    EXPECT_FAILURE(exint_tensor_load(context, path, &loaded, &error), EXINT_IO, path);
    EXPECT_OK(exint_tensor_save(context, path, &saved, &error));
    EXPECT_OK(exint_tensor_load(context, path, &loaded, &error));
    EXPECT(exint_system_remove(path) && rmdir(folder) == 0);
    EXPECT(loaded.type == saved.type && loaded.rank == 4 &&
           memcmp(loaded.shape, saved.shape, 4 * sizeof(int64_t)) == 0);
    EXPECT(memcmp(loaded.data, saved.data, sizeof pixels) == 0);
    exint_tensor_free(context, &loaded);
}

int main(void) {
    test_scores_are_probabilities();
    test_strided_input_and_callers_output();
    test_large_outputs();
    test_bad_arguments();
    test_a_repeated_run_allocates_nothing();
    test_context_options();
    exint_context *context;
    EXPECT_OK(
        exint_context_create(&(exint_context_options){sizeof(exint_context_options), .threads = 2}, &context, &error));
    test_an_output_can_be_fed_back(context);
    test_threads_share_a_model(context);
    test_structs_of_other_releases(context);
    test_a_model_loads_from_its_parts(context);
    test_tensor_files(context, ".npy");
    test_tensor_files(context, ".pb");
    exint_context_release(context);
    return 0;
}

/* Tensors in the library's memory, and outputs in the caller's: on the CPU, and on the GPU if a library is named. */
#include "support/expect.h"

enum { BATCH = 3, PIXELS = BATCH * 8 * 8, SCORES = BATCH * 10 };

static float pixels[PIXELS], right_scores[SCORES];

static exint_tensor images(void *data, exint_device device) {
    return (exint_tensor){.size = sizeof(exint_tensor),
                          .data = data,
                          .type = EXINT_FLOAT32,
                          .device = device,
                          .rank = 4,
                          .shape = {BATCH, 1, 8, 8}};
}

static exint_tensor scores(void *data, exint_device device) {
    return (exint_tensor){.size = sizeof(exint_tensor),
                          .data = data,
                          .type = EXINT_FLOAT32,
                          .device = device,
                          .rank = 2,
                          .shape = {BATCH, 10}};
}

/* A session whose input is set, in memory of the library's. */
typedef struct {
    exint_device device;
    exint_context *context;
    exint_session *session;
    exint_tensor input, output;
    enum { GIVES, DECLINES, FAILS, RESHAPES } allocator;
} fixture;

static fixture set_up(exint_device device) {
    fixture f = {.device = device, .input = images(NULL, device), .output = scores(NULL, device)};
    exint_context_options options = {.size = sizeof options, .threads = 1, .device = device};
    exint_tensor on_host = images(pixels, EXINT_DEVICE_CPU);
    exint_model *model;
    EXPECT_OK(exint_context_create(&options, &f.context, &error));
    EXPECT_OK(exint_model_load(f.context, "examples/digits/model.onnx", NULL, &model, &error));
    EXPECT_OK(exint_session_create(model, &f.session, &error));
    exint_model_release(model);
    EXPECT_OK(exint_tensor_allocate(f.context, &f.input, &error));
    EXPECT_OK(exint_tensor_copy(f.context, &on_host, &f.input, &error));
    EXPECT_OK(exint_session_set_input(f.session, "image", &f.input, &error));
    return f;
}

static void tear_down(fixture *f) {
    exint_session_release(f->session);
    exint_tensor_free(f->context, &f->input);
    exint_tensor_free(f->context, &f->output);
    exint_context_release(f->context);
}

static exint_tensor run(const fixture *f, float *result) {
    exint_tensor view = {.size = sizeof view}, on_host = scores(result, EXINT_DEVICE_CPU);
    EXPECT_OK(exint_session_run(f->session, &error));
    EXPECT_OK(exint_session_wait(f->session, &error));
    EXPECT_OK(exint_session_output(f->session, 0, &view, &error));
    EXPECT_OK(exint_tensor_copy(f->context, &view, &on_host, &error));
    return view;
}

/* Returns the session's view of the output. */
static exint_tensor expect_right_run(const fixture *f) {
    float result[SCORES];
    exint_tensor view = run(f, result);
    for (int i = 0; i < SCORES; i++) EXPECT(result[i] == right_scores[i]);
    return view;
}

static void test_an_output_that_is_set(exint_device device) {
    fixture f = set_up(device);
    EXPECT(expect_right_run(&f).device == EXINT_DEVICE_CPU);
    EXPECT_OK(exint_tensor_allocate(f.context, &f.output, &error));
    EXPECT_OK(exint_session_set_output(f.session, "probabilities", &f.output, &error));
    exint_tensor view = expect_right_run(&f);
    EXPECT(view.device == device && (device == EXINT_DEVICE_CPU || view.data == f.output.data));
    EXPECT_OK(exint_session_set_output(f.session, "probabilities", NULL, &error));
    EXPECT(expect_right_run(&f).device == EXINT_DEVICE_CPU);
    EXPECT_OK(exint_context_wait(f.context, &error));
    tear_down(&f);
}

static bool allocate_output(void *user, size_t index, exint_tensor *tensor) {
    fixture *f = user;
    EXPECT(index == 0 && !tensor->data && tensor->rank == 2 && tensor->shape[0] == BATCH && tensor->shape[1] == 10);
    if (f->allocator == DECLINES || f->allocator == FAILS) return f->allocator == DECLINES;
    tensor->device = f->device;
    tensor->shape[0] -= f->allocator == RESHAPES;
    exint_tensor_free(f->context, &f->output);
    EXPECT_OK(exint_tensor_allocate(f->context, tensor, &error));
    f->output = *tensor;
    return true;
}

static void test_an_output_allocator(exint_device device) {
    fixture f = set_up(device);
    exint_session_set_output_allocator(f.session, allocate_output, &f);
    f.allocator = FAILS;
    EXPECT_FAILURE(exint_session_run(f.session, &error), EXINT_NO_MEMORY, "'probabilities': the allocator failed");
    f.allocator = DECLINES;
    EXPECT(expect_right_run(&f).device == EXINT_DEVICE_CPU && !f.output.data);
    f.allocator = RESHAPES;
    EXPECT_FAILURE(exint_session_run(f.session, &error), EXINT_INVALID, "it has shape [2,10]; expected [3,10]");
    f.allocator = GIVES;
    EXPECT(expect_right_run(&f).device == device);
    float result[SCORES];
    exint_tensor on_host = scores(result, EXINT_DEVICE_CPU);
    EXPECT_OK(exint_tensor_copy(f.context, &f.output, &on_host, &error));
    for (int i = 0; i < SCORES; i++) EXPECT(result[i] == right_scores[i]);
    tear_down(&f);
}

static void test_mistakes_on_the_cpu(void) {
    fixture f = set_up(EXINT_DEVICE_CPU);
    exint_tensor input = images(pixels, EXINT_DEVICE_CUDA), output = scores(NULL, EXINT_DEVICE_CUDA);
    const char *words = "must be in the CPU's memory, as exint was asked to run on the CPU";
    EXPECT_FAILURE(exint_session_set_input(f.session, "image", &input, &error), EXINT_UNSUPPORTED, words);
    EXPECT_FAILURE(exint_session_run(f.session, &error), EXINT_INVALID, "input 'image' is missing");
    EXPECT_FAILURE(exint_session_set_output(f.session, "probabilities", &output, &error), EXINT_UNSUPPORTED, words);
    EXPECT_FAILURE(exint_tensor_allocate(f.context, &output, &error), EXINT_UNSUPPORTED, words);
    EXPECT_FAILURE(exint_tensor_allocate(f.context, &f.input, &error), EXINT_INVALID, "must be NULL");
    EXPECT_FAILURE(exint_tensor_copy(f.context, &f.input, &f.output, &error), EXINT_INVALID, "the target has no data");
    input = f.input;
    input.strides = (int64_t[]){256, 256, 4, 32};
    EXPECT_FAILURE(exint_tensor_copy(f.context, &input, &f.input, &error), EXINT_INVALID, "the source must be dense");
    EXPECT_FAILURE(exint_session_wait(NULL, &error), EXINT_INVALID, "NULL");
    EXPECT_FAILURE(exint_context_wait(NULL, &error), EXINT_INVALID, "NULL");
    tear_down(&f);
}

int main(void) {
    for (int i = 0; i < PIXELS; i++) pixels[i] = (float)(i * i % 17) / 16;
    fixture f = set_up(EXINT_DEVICE_CPU);
    run(&f, right_scores);
    tear_down(&f);
    test_mistakes_on_the_cpu();
    test_an_output_that_is_set(EXINT_DEVICE_CPU);
    test_an_output_allocator(EXINT_DEVICE_CPU);
    if (!getenv("EXINT_CUDA_LIBRARY")) return 0;
    test_an_output_that_is_set(EXINT_DEVICE_CUDA);
    test_an_output_allocator(EXINT_DEVICE_CUDA);
    return 0;
}

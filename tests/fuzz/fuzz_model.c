/* An ONNX file: read, lowered, planned, run and saved. What exint saves, it must be able to load. */
#include "harness.h"

/* The input stays a plain ONNX file, so its length picks the options. */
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

static void save_and_load(const exint_model *model) {
    const char *path = fuzz_path("saved.onnx");
    exint_error error;
    if (!fuzz_check(exint_model_save(model, path, &error), &error)) return;
    exint_model *copy;
    exint_status status = exint_model_load(fuzz_context(), path, NULL, &copy, &error);
    FUZZ_EXPECT(status == EXINT_OK || status == EXINT_LIMIT, error.message);
    exint_model_release(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    exint_model_options options = choices[size % (sizeof choices / sizeof *choices)];
    options.size = sizeof options;
    exint_model *model;
    exint_error error;
    if (!fuzz_check(exint_model_load_bytes(fuzz_context(), data, size, &options, &model, &error), &error)) return 0;
    /* A fault that only a plan shows may show in the copy as it is loaded. */
    if (fuzz_run(model))
        save_and_load(model);
    else
        (void)fuzz_check(exint_model_save(model, fuzz_path("saved.onnx"), &error), &error);
    exint_model_release(model);
    return 0;
}

/* An ONNX file: read, lowered, planned, run and saved. The saved file must give the same bits, whatever new memory
 * holds; so no output depends on memory that was not written. */
#include "harness.h"

static void expect_same_from(const char *path, exint_model_options options, uint64_t hash) {
    exint_model *copy;
    exint_error error;
    options.integer_io = false; /* the file has had these rewrites */
    options.all_integer = EXINT_NO_TYPE;
    fuzz_garbage = 0xFF;
    exint_status status = exint_model_load(fuzz_context(), path, &options, &copy, &error);
    if (status == EXINT_LIMIT) return;
    FUZZ_EXPECT(status == EXINT_OK, error.message);
    uint64_t copys_hash = fuzz_run(copy);
    FUZZ_EXPECT(copys_hash == hash || fuzz_last_failure.status == EXINT_LIMIT,
                copys_hash ? "the saved model gives other results" : fuzz_last_failure.error.message);
    exint_model_release(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_garbage = 1;
    exint_model *model = fuzz_load(data, size);
    if (!model) return 0;
    exint_error error;
    uint64_t hash = fuzz_run(model);
    const char *path = fuzz_path("saved.onnx");
    bool is_saved = fuzz_check(exint_model_save(model, path, &error), &error);
    exint_model_release(model);
    fuzz_last_failure.status = EXINT_OK;
    if (hash && is_saved) expect_same_from(path, fuzz_options(size), hash);
    return 0;
}

/* A tuning file for the example's model. Whatever it says, the model must give the same bits. */
#include "harness.h"

#include "runtime/tuning.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t run_with(const char *tuning) {
    exint_model_options options = {.size = sizeof options, .tuning = tuning};
    exint_model *model;
    exint_error error;
    exint_status status =
        exint_model_load(fuzz_context(), SOURCE_FOLDER "/examples/digits/model.onnx", &options, &model, &error);
    if (!fuzz_check(status, &error)) return 0;
    uint64_t hash = fuzz_run(model);
    FUZZ_EXPECT(hash != 0, "the model did not run");
    exint_model_release(model);
    return hash;
}

/* No mutation would keep the checksum right, so a file whose last line is just "checksum " has it filled in. */
static const char *sealed_file(const uint8_t *data, size_t size) {
    static const char open_end[] = "\nchecksum ";
    enum { END = sizeof open_end - 1, DIGITS = 16 };
    if (size < END || memcmp(data + size - END, open_end, END) != 0) return fuzz_file(data, size);
    char *text = memcpy(malloc(size + DIGITS + 1), data, size);
    (void)snprintf(text + size, DIGITS + 1, "%016" PRIx64, exint_tuning_checksum((exint_bytes){data, size}));
    const char *path = fuzz_file(text, size + DIGITS);
    free(text);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint64_t untuned;
    if (!untuned) untuned = run_with(NULL);
    uint64_t tuned = run_with(sealed_file(data, size));
    FUZZ_EXPECT(tuned == 0 || tuned == untuned, "the tuning changed the result");
    return 0;
}

/* A .npy or .pb file. A tensor that loads must come back unchanged from each format that can hold it. */
#include "harness.h"

#include <string.h>

static void expect_round_trip(const exint_tensor *tensor, const char *path) {
    exint_context *context = fuzz_context();
    exint_error error;
    if (!fuzz_check(exint_tensor_save(context, path, tensor, &error), &error)) return;
    exint_tensor copy = {.size = sizeof copy};
    FUZZ_EXPECT(exint_tensor_load(context, path, &copy, &error) == EXINT_OK, error.message);
    FUZZ_EXPECT(copy.type == tensor->type && copy.rank == tensor->rank, path);
    size_t bytes = exint_type_size(copy.type);
    for (int axis = 0; axis < copy.rank; axis++) {
        FUZZ_EXPECT(copy.shape[axis] == tensor->shape[axis], path);
        bytes *= (size_t)copy.shape[axis];
    }
    FUZZ_EXPECT(memcmp(copy.data, tensor->data, bytes) == 0, path);
    exint_tensor_free(context, &copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    exint_tensor tensor = {.size = sizeof tensor};
    exint_error error;
    if (!fuzz_check(exint_tensor_load(fuzz_context(), fuzz_file(data, size), &tensor, &error), &error)) return 0;
    expect_round_trip(&tensor, fuzz_path(size % 2 ? "copy.npy" : "copy.pb"));
    exint_tensor_free(fuzz_context(), &tensor);
    return 0;
}

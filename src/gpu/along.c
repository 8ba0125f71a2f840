#include "gpu/along.h"

#include <assert.h>

exint_status exint_gpu_softmax(size_t rows, size_t columns, const float *x, float *y, void *stream,
                               exint_error *error) {
    exint_cuda_along launch = {.x = x, .rows = rows, .columns = columns};
    launch.y = y;
    return exint_gpu_call(softmax, error, &launch, stream);
}

exint_status exint_gpu_normalize(const exint_normalization *normalization, void *stream, exint_error *error) {
    const exint_normalization *n = normalization;
    exint_cuda_normalization launch = {.along = {.x = n->x, .y = n->y, .rows = n->rows, .columns = n->columns},
                                       .centres = n->normalizer.centres,
                                       .by_reciprocal = n->normalizer.by_reciprocal,
                                       .epsilon = n->normalizer.epsilon,
                                       .scales = n->normalizer.scales,
                                       .offsets = n->normalizer.offsets,
                                       .means = n->means,
                                       .inverse_deviations = n->inverse_deviations};
    return exint_gpu_call(normalize, error, &launch, stream);
}

bool exint_gpu_can_reduce(exint_function function, size_t columns) {
    return columns <= EXINT_CUDA_MOST_REDUCED && (function == EXINT_FN_ADD || function == EXINT_FN_MUL ||
                                                  function == EXINT_FN_MIN || function == EXINT_FN_MAX);
}

exint_status exint_gpu_reduce(exint_function function, size_t rows, size_t columns, const float *x, float *y,
                              void *stream, exint_error *error) {
    assert(exint_gpu_can_reduce(function, columns));
    exint_cuda_reduction launch = {.along = {.x = x, .rows = rows, .columns = columns}, .function = function};
    launch.along.y = y;
    return exint_gpu_call(reduce, error, &launch, stream);
}

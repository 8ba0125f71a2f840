#include "gpu/attention.h"

#include <assert.h>
#include <string.h>

bool exint_gpu_can_attend(const exint_attention *attention) {
    return attention->depth + attention->keys <= EXINT_CUDA_MOST_DEPTH_AND_KEYS;
}

exint_status exint_gpu_attend(const exint_attention *attention, void *const data[EXINT_ATTENTION_OPERANDS],
                              void *stream, exint_error *error) {
    const exint_attention *a = attention;
    assert(exint_gpu_can_attend(a));
    exint_cuda_attention launch = {.batch_rank = a->batch_rank,
                                   .rows = a->rows,
                                   .depth = a->depth,
                                   .keys = a->keys,
                                   .width = a->width,
                                   .factor = a->scoring.factor,
                                   .divisor = a->scoring.divisor,
                                   .fill = a->scoring.fill,
                                   .fills_where = a->scoring.fills_where};
    memcpy(launch.batch, a->batch, sizeof launch.batch);
    exint_cuda_stack *stacks[EXINT_ATTENTION_OPERANDS] = {[EXINT_QUERIES] = &launch.q,
                                                          [EXINT_KEYS] = &launch.k,
                                                          [EXINT_VALUES] = &launch.v,
                                                          [EXINT_MASK] = &launch.mask,
                                                          [EXINT_CONDITION] = &launch.condition,
                                                          [EXINT_ATTENDED] = &launch.y};
    for (size_t i = 0; i < EXINT_ATTENTION_OPERANDS; i++) {
        stacks[i]->data = data[i];
        memcpy(stacks[i]->strides, a->strides[i], sizeof stacks[i]->strides);
    }
    return exint_gpu_call(attend, error, &launch, stream);
}

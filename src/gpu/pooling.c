#include "gpu/pooling.h"

exint_status exint_gpu_pool(const exint_pooling *pooling, bool is_max, const void *input, void *output, void *stream,
                            exint_error *error) {
    const exint_pooling *p = pooling;
    exint_cuda_pooling launch = {.output = output,
                                 .output_pitch = p->window.output_pitch,
                                 .is_max = is_max,
                                 .count_pads = p->count_pads,
                                 .trailing_pad_y = (unsigned)p->trailing_pad_y,
                                 .trailing_pad_x = (unsigned)p->trailing_pad_x,
                                 .ratio = p->ratio,
                                 .codes = p->codes};
    EXINT_TRY(exint_gpu_image(&p->window, p->type, 1, p->channels, p->channels, &launch.input, error));
    launch.input.data = input;
    launch.input.zero = p->input_zero;
    return exint_gpu_call(pool, error, &launch, stream);
}

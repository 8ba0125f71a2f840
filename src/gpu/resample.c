#include "gpu/resample.h"

exint_status exint_gpu_taps_upload(const exint_resampling *resampling, exint_taps *taps, exint_error *error) {
    const exint_taps *own = &resampling->taps;
    size_t count = resampling->outputs * own->count;
    *taps = (exint_taps){.count = own->count};
    EXINT_TRY(exint_gpu_upload(own->places, count * sizeof *own->places, (void *)&taps->places, error));
    if (!own->weights) return EXINT_OK;
    return exint_gpu_upload(own->weights, count * sizeof *own->weights, (void *)&taps->weights, error);
}

void exint_gpu_taps_free(const exint_taps *taps) {
    exint_gpu_free((void *)taps->places);
    exint_gpu_free((void *)taps->weights);
}

exint_status exint_gpu_resample(const exint_resampling *resampling, const exint_taps *taps, const void *x, void *y,
                                void *stream, exint_error *error) {
    const exint_resampling *r = resampling;
    exint_cuda_resampling launch = {.outer = r->outer,
                                    .inputs = r->inputs,
                                    .outputs = r->outputs,
                                    .inner = r->inner,
                                    .element_size = r->element_size,
                                    .x = x,
                                    .y = {.data = y,
                                          .type = r->coding.kernels ? r->coding.type : EXINT_FLOAT32,
                                          .scale = r->coding.scale,
                                          .codes = r->coding.codes},
                                    .taps = (unsigned)taps->count,
                                    .places = taps->places,
                                    .weights = taps->weights};
    return exint_gpu_call(resample, error, &launch, stream);
}

#include "gpu/dynamic.h"

#include "base/size.h"
#include "ops/gemm/filter.h"

bool exint_gpu_can_finish_dynamic(const exint_weights *weights, exint_type input_type) {
    size_t terms = weights->inputs * weights->height * weights->width;
    return exint_type_size(input_type) == 1 && terms <= INT32_MAX / (UINT8_MAX * UINT8_MAX);
}

static exint_status upload_tap_sums(const exint_filter *filter, const uint32_t **result, exint_error *error) {
    const exint_weights *w = &filter->weights;
    size_t count = filter->taps * w->outputs;
    uint32_t *sums;
    EXINT_TRY(exint_allocate_zeroed(&filter->context->heap, count, sizeof *sums, (void *)&sums, error));
    for (size_t c = 0; c < w->outputs; c++)
        for (size_t tap = 0; tap < filter->taps; tap++)
            for (size_t i = 0; i < w->inputs; i++) {
                int32_t code = exint_weight_code(w, exint_weight_at(w, c, tap / w->width, tap % w->width, i));
                sums[tap * w->outputs + c] += (uint32_t)(code - filter->zeros[c]);
            }
    exint_status status = exint_gpu_upload(sums, count * sizeof *sums, (void *)result, error);
    exint_free(&filter->context->heap, sums);
    return status;
}

static exint_status upload_table(const exint_filter *filter, const exint_epilogue *e,
                                 const exint_cuda_dynamic_channel **result, exint_error *error) {
    size_t count = filter->weights.outputs;
    exint_cuda_dynamic_channel *table;
    EXINT_TRY(exint_allocate_zeroed(&filter->context->heap, count, sizeof *table, (void *)&table, error));
    for (size_t c = 0; c < count; c++)
        table[c] = (exint_cuda_dynamic_channel){.bias = e->bias ? e->bias[c] : 0,
                                                .scale = e->scales ? e->scales[c] : e->scale,
                                                .offset = e->offsets ? e->offsets[c] : -0.0F};
    exint_status status = exint_gpu_upload(table, count * sizeof *table, (void *)result, error);
    exint_free(&filter->context->heap, table);
    return status;
}

exint_status exint_gpu_dynamic_epilogue_create(const exint_filter *filter, const exint_conv_problem *problem,
                                               const exint_epilogue *epilogue, exint_cuda_dynamic_epilogue *result,
                                               exint_error *error) {
    const exint_weights *w = &filter->weights;
    *result = (exint_cuda_dynamic_epilogue){.pitch = problem->window.output_pitch,
                                            .channels = (unsigned)w->outputs,
                                            .act = epilogue->act,
                                            .post_scale = epilogue->post_scale,
                                            .low = epilogue->low,
                                            .high = epilogue->high};
    EXINT_TRY(exint_gpu_image(&problem->window, problem->input_type, w->groups, w->inputs, w->outputs, &result->input,
                              error));
    result->input.zero = epilogue->input_zero;
    EXINT_TRY(upload_tap_sums(filter, &result->tap_sums, error));
    return upload_table(filter, epilogue, &result->table, error);
}

void exint_gpu_dynamic_epilogue_destroy(const exint_cuda_dynamic_epilogue *epilogue) {
    exint_gpu_free((void *)epilogue->tap_sums);
    exint_gpu_free((void *)epilogue->table);
}

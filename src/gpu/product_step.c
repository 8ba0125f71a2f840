#include "gpu/product_step.h"

#include "gpu/steps.h"

bool exint_gpu_supports_product(const exint_step *step) {
    const exint_product_step *p = step->params;
    if (exint_has_fixed_epilogue(step)) return true;
    exint_type output_type = exint_slot(step, EXINT_PRODUCT_INPUT_SCALE) ? EXINT_FLOAT32 : EXINT_INT32;
    return !p->trained && !p->scales_rows && p->epilogue.output_type == output_type &&
           exint_gpu_can_finish_dynamic(&p->weights, p->problem.input_type);
}

exint_status exint_gpu_prepare_product(exint_step *step, exint_builder *builder, exint_gpu_product *product,
                                       exint_error *error) {
    const exint_product_step *p = step->params;
    exint_filter *filter;
    EXINT_TRY(exint_ready_product(step, builder, &filter, error));
    exint_conv_problem problem = p->problem;
    if (!exint_gpu_conv_may_choose(filter, &problem)) problem.choice = (exint_conv_choice){EXINT_CONV_AUTO, 0};
    EXINT_TRY(exint_gpu_conv_create(filter, &problem, &product->conv, error));
    exint_epilogue epilogue = p->epilogue;
    if (!exint_has_fixed_epilogue(step)) {
        EXINT_TRY(exint_gpu_dynamic_epilogue_create(filter, &problem, &epilogue, &product->dynamic, error));
        epilogue = exint_plain_epilogue(EXINT_INT32);
    }
    const exint_buffer *weights = step->in[EXINT_PRODUCT_WEIGHTS].buffer;
    if (weights->mapped) exint_file_release_pages((exint_bytes){(const uint8_t *)weights->data, weights->bytes});
    EXINT_TRY(exint_gpu_conv_set_epilogue(product->conv, &epilogue, NULL, error));
    step->algorithm = exint_conv_algorithm_name(exint_gpu_conv_chosen(product->conv).algorithm);
    /* Buffers are aligned, so the view's offset says whether its data will be. */
    step->scratch_bytes = exint_gpu_conv_scratch_bytes(product->conv, (uintptr_t)step->in[EXINT_PRODUCT_INPUT].offset);
    return exint_gpu_call(stream_wait, error, NULL);
}

void exint_gpu_product_destroy(const exint_gpu_product *product) {
    exint_gpu_conv_destroy(product->conv);
    exint_gpu_dynamic_epilogue_destroy(&product->dynamic);
}

exint_status exint_gpu_run_product(const exint_step *step, const exint_gpu_product *product, void *scratch,
                                   void *stream, exint_error *error) {
    exint_conv_io io = {.input = exint_slot_device_data(step, EXINT_PRODUCT_INPUT),
                        .output = exint_device_data(step->out),
                        .residual = exint_slot_device_data(step, EXINT_PRODUCT_RESIDUAL),
                        .residual_pitch = exint_gpu_conv_outputs(product->conv),
                        .scratch = scratch};
    EXINT_TRY(exint_gpu_conv_run(product->conv, &io, stream, error));
    if (exint_has_fixed_epilogue(step)) return EXINT_OK;

    exint_cuda_dynamic_epilogue launch = product->dynamic;
    const exint_view *zero = exint_slot(step, EXINT_PRODUCT_INPUT_ZERO);
    launch.sums = io.output;
    launch.scale = exint_slot_device_data(step, EXINT_PRODUCT_INPUT_SCALE);
    if (zero) {
        launch.zero = exint_device_data(zero);
        launch.zero_type = zero->form.type;
        launch.input.zero -= exint_form_shift(zero->form);
    }
    return exint_gpu_call(finish_dynamic, error, &launch, stream);
}

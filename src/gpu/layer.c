#include "gpu/layer.h"

#include "base/size.h"
#include "base/system.h"
#include "gpu/conv.h"
#include "gpu/staging.h"
#include "ops/gemm/filter.h"

struct exint_device_layer {
    exint_filter *filter;
    exint_conv_choice choice;
    exint_mutex lock;
    exint_gpu_conv *conv;
    exint_gpu_workspace workspace;
    float scales[]; /* a dense copy of a call's, and after them one of its bias */
};

exint_status exint_gpu_layer_create(exint_filter *filter, const exint_conv_problem *typical, exint_device_layer **layer,
                                    exint_error *error) {
    exint_device_layer *made;
    size_t bytes = sizeof *made + 2 * filter->weights.outputs * sizeof(float);
    EXINT_TRY(exint_allocate_zeroed(&filter->context->heap, 1, bytes, (void *)&made, error));
    made->filter = filter;
    made->choice = typical->choice;
    exint_mutex_init(&made->lock);
    exint_status status = exint_gpu_conv_create(filter, typical, &made->conv, error);
    if (status == EXINT_OK)
        *layer = made;
    else
        exint_gpu_layer_destroy(made);
    return status;
}

void exint_gpu_layer_destroy(exint_device_layer *layer) {
    if (!layer) return;
    exint_gpu_conv_destroy(layer->conv);
    exint_gpu_workspace_free(&layer->workspace);
    exint_mutex_destroy(&layer->lock);
    exint_free(&layer->filter->context->heap, layer);
}

enum { INPUT, RESIDUAL, ROW_SCALES, OUTPUT, OPERAND_COUNT };

typedef struct {
    exint_device_layer *layer;
    const exint_layer_call *call;
    const exint_gpu_operand *operands;
    size_t scratch_at;
} layer_job;

/* NULL if the values are absent. */
static void *dense_copy(exint_isa isa, const exint_strided *values, void *room) {
    if (values->rank == 0) return NULL;
    exint_copy_strip(isa, values->length, exint_strided_strip(values, 0, 0), exint_dense_strip(room, values->type));
    return room;
}

static exint_status convolve(const void *argument, exint_error *error) {
    const layer_job *job = argument;
    const exint_layer_call *call = job->call;
    const exint_gpu_operand *s = job->operands;
    exint_device_layer *layer = job->layer;
    exint_isa isa = layer->filter->context->isa;
    exint_epilogue epilogue = call->epilogue;
    const void *bias = dense_copy(isa, &call->bias, layer->scales + call->output.length);
    epilogue.scales = dense_copy(isa, &call->scales, layer->scales);
    epilogue.bias = call->bias.type == EXINT_INT32 ? bias : NULL;
    epilogue.offsets = call->bias.type == EXINT_FLOAT32 ? bias : NULL;
    epilogue.output_type = call->output.type;
    EXINT_TRY(exint_gpu_conv_set_epilogue(layer->conv, &epilogue, call->stream, error));
    exint_conv_io io = {.input = s[INPUT].data,
                        .output = s[OUTPUT].data,
                        .residual = s[RESIDUAL].data,
                        .residual_pitch = s[RESIDUAL].pitch,
                        .row_scales = s[ROW_SCALES].data,
                        .scratch = layer->workspace.memory + job->scratch_at};
    return exint_gpu_conv_run(layer->conv, &io, call->stream, error);
}

static exint_status run(exint_device_layer *layer, const exint_layer_call *call, exint_error *error) {
    exint_gpu_operand s[OPERAND_COUNT] = {[INPUT] = {.given = &call->input, .name = "input"},
                                          [RESIDUAL] = {.given = &call->residual, .name = "residual"},
                                          [ROW_SCALES] = {.given = &call->row_scales, .name = "row_scale"},
                                          [OUTPUT] = {.given = &call->output,
                                                      .name = "output",
                                                      .is_written = true,
                                                      .is_copied = exint_output_spoils_inputs(call)}};
    exint_gpu_staging staging = {layer->filter->context, &layer->workspace, call->stream, s, .count = OPERAND_COUNT};
    EXINT_TRY(exint_gpu_staging_plan(&staging, error));
    exint_conv_problem problem = {call->window, call->input.type, .choice = layer->choice};
    problem.window.input_pitch = s[INPUT].pitch;
    problem.window.output_pitch = s[OUTPUT].pitch;
    EXINT_TRY(exint_gpu_conv_replan(layer->conv, &problem, error));
    layer_job job = {
        layer, call, s,
        exint_reserve(&staging.bytes, exint_gpu_conv_scratch_bytes(layer->conv, (uintptr_t)s[INPUT].data))};
    return exint_gpu_staging_run(&staging, convolve, &job, error);
}

exint_status exint_gpu_layer_run(exint_device_layer *layer, const exint_layer_call *call, exint_error *error) {
    exint_mutex_lock(&layer->lock);
    exint_status status = run(layer, call, error);
    exint_mutex_unlock(&layer->lock);
    return status;
}

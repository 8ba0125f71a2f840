#include "gpu/steps.h"

#include "gpu/along.h"
#include "gpu/attention.h"
#include "gpu/each_step.h"
#include "gpu/pooling.h"
#include "gpu/product_step.h"
#include "gpu/resample.h"
#include "steps/attention.h"
#include "steps/normalize.h"
#include "steps/reduce.h"

#include <assert.h>

/* What a step keeps on the device. Most keep nothing. */
typedef struct exint_offloaded {
    exint_gpu_product product;
    exint_taps taps;
} offloaded;

static bool can_attend(const exint_attention_step *p) { return !p->caches && exint_gpu_can_attend(&p->attention); }

static bool supports(const exint_step *step) {
    switch (step->class->operation) {
    case EXINT_STEP_COPY: return exint_type_size(step->out->form.type) <= sizeof(uint32_t);
    case EXINT_STEP_EACH: return exint_gpu_supports_each(step);
    case EXINT_STEP_PRODUCT: return exint_gpu_supports_product(step);
    case EXINT_STEP_ATTENTION: return can_attend(step->params);
    case EXINT_STEP_REDUCE: {
        const exint_reduction *p = step->params;
        return p->type == EXINT_FLOAT32 && p->split.inner == 1 && exint_gpu_can_reduce(p->function, p->split.length);
    }
    case EXINT_STEP_QUANTIZE_PLANES:
    case EXINT_STEP_QUANTIZE_DYNAMIC:
    case EXINT_STEP_MAX_POOL:
    case EXINT_STEP_AVERAGE_POOL:
    case EXINT_STEP_RESAMPLE:
    case EXINT_STEP_SOFTMAX: return true;
    case EXINT_STEP_NORMALIZE: return !((const exint_normalization *)step->params)->normalizer.precision;
    default: return false;
    }
}

static exint_status prepare(exint_step *step, exint_builder *builder, exint_error *error) {
    if (step->class->operation != EXINT_STEP_PRODUCT && exint_view_count(step->out) > EXINT_CUDA_MOST_ITEMS)
        return exint_gpu_status(EXINT_CUDA_TOO_LARGE, error);
    EXINT_TRY(exint_arena_take(&builder->arena, 1, sizeof *step->offloaded, (void *)&step->offloaded, error));
    step->scratch_bytes = 0; /* that was for the CPU */
    switch (step->class->operation) {
    case EXINT_STEP_PRODUCT: return exint_gpu_prepare_product(step, builder, &step->offloaded->product, error);
    case EXINT_STEP_RESAMPLE: return exint_gpu_taps_upload(step->params, &step->offloaded->taps, error);
    case EXINT_STEP_QUANTIZE_DYNAMIC: step->scratch_bytes = EXINT_GPU_DYNAMIC_SCRATCH_BYTES; return EXINT_OK;
    default: return EXINT_OK;
    }
}

static void destroy(exint_step *step) {
    exint_gpu_product_destroy(&step->offloaded->product);
    exint_gpu_taps_free(&step->offloaded->taps);
}

static bool reads(const exint_step *step, size_t slot) {
    return step->class->operation != EXINT_STEP_PRODUCT || slot != EXINT_PRODUCT_WEIGHTS;
}

/* NULL if the step has no such output. */
static void *output_of(const exint_step *step, size_t index) {
    return index < step->out_count ? exint_device_data(&step->out[index]) : NULL;
}

static exint_status run_normalization(const exint_step *step, void *stream, exint_error *error) {
    exint_normalization work = *(const exint_normalization *)step->params;
    work.x = exint_slot_device_data(step, EXINT_NORMALIZE_INPUT);
    work.normalizer.scales = exint_slot_device_data(step, EXINT_NORMALIZE_SCALES);
    work.normalizer.offsets = exint_slot_device_data(step, EXINT_NORMALIZE_OFFSETS);
    work.y = output_of(step, EXINT_NORMALIZE_OUTPUT);
    work.means = output_of(step, EXINT_NORMALIZE_MEANS);
    work.inverse_deviations = output_of(step, EXINT_NORMALIZE_INVERSE_DEVIATIONS);
    return exint_gpu_normalize(&work, stream, error);
}

static exint_status run_attention(const exint_step *step, void *stream, exint_error *error) {
    void *data[EXINT_ATTENTION_OPERANDS] = {[EXINT_ATTENDED] = exint_device_data(step->out)};
    for (size_t slot = 0; slot < EXINT_ATTENDED; slot++) data[slot] = exint_slot_device_data(step, slot);
    return exint_gpu_attend(&((const exint_attention_step *)step->params)->attention, data, stream, error);
}

/* The outputs are ONNX's: the codes, their scale and their zero point. */
static exint_status run_dynamic_quantizing(const exint_step *step, void *scratch, void *stream, exint_error *error) {
    exint_cuda_dynamic_quantizing launch = {.count = exint_view_count(step->in),
                                            .x = exint_device_data(step->in),
                                            .y = output_of(step, 0),
                                            .scale = output_of(step, 1),
                                            .zero = output_of(step, 2),
                                            .scratch = scratch};
    return exint_gpu_call(quantize_dynamically, error, &launch, stream);
}

static exint_status run(const exint_step *step, void *scratch, void *stream, exint_error *error) {
    const void *x = exint_device_data(step->in);
    void *y = exint_device_data(step->out);
    switch (step->class->operation) {
    case EXINT_STEP_COPY: return exint_gpu_run_copy(step, stream, error);
    case EXINT_STEP_EACH: return exint_gpu_run_each(step, stream, error);
    case EXINT_STEP_QUANTIZE_PLANES: return exint_gpu_run_quantize_planes(step, stream, error);
    case EXINT_STEP_QUANTIZE_DYNAMIC: return run_dynamic_quantizing(step, scratch, stream, error);
    case EXINT_STEP_PRODUCT: return exint_gpu_run_product(step, &step->offloaded->product, scratch, stream, error);
    case EXINT_STEP_ATTENTION: return run_attention(step, stream, error);
    case EXINT_STEP_MAX_POOL: return exint_gpu_pool(step->params, true, x, y, stream, error);
    case EXINT_STEP_AVERAGE_POOL: return exint_gpu_pool(step->params, false, x, y, stream, error);
    case EXINT_STEP_RESAMPLE: return exint_gpu_resample(step->params, &step->offloaded->taps, x, y, stream, error);
    case EXINT_STEP_REDUCE: {
        const exint_reduction *p = step->params;
        return exint_gpu_reduce(p->function, p->split.outer, p->split.length, x, y, stream, error);
    }
    case EXINT_STEP_SOFTMAX: {
        const exint_matrix *m = step->params;
        return exint_gpu_softmax(m->rows, m->columns, x, y, stream, error);
    }
    default: assert(step->class->operation == EXINT_STEP_NORMALIZE); return run_normalization(step, stream, error);
    }
}

const exint_step_backend exint_gpu_steps_backend = {
    .supports = supports,
    .prepare = prepare,
    .destroy = destroy,
    .reads = reads,
    .run = run,
};

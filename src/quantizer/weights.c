#include "quantizer/weights.h"

#include "base/size.h"
#include "base/text.h"

#include <float.h>
#include <string.h>

/* Half of int32's range: the other half is for the sums, in engines that add the two in 32 bits. */
static const double LARGEST_BIAS = 0x1p30;

/* The weights as [outer][channels][inner]. A channel's row is its outer * inner elements. */
typedef struct {
    const exint_weight_scheme *how;
    const float *reals, *bias;
    size_t outer, channels, inner, depth;
    size_t taps, group_channels; /* weights for each input channel, and output channels in a group */
    float *rows;                 /* two for each thread */
    uint8_t *codes;
    float *scales;
    int32_t *zeros;
    double *shifts; /* of each channel's mean result */
} job;

/* With 7 bits, the sum of two products with bytes fits int16. */
static float largest_code(const exint_weight_scheme *how) { return how->has_7_bits ? 63 : INT8_MAX; }

static float *read_row(const job *j, size_t channel, size_t thread) {
    float *row = j->rows + 2 * thread * j->depth;
    for (size_t o = 0, k = 0; o < j->outer; o++)
        for (size_t i = 0; i < j->inner; i++) row[k++] = j->reals[(o * j->channels + channel) * j->inner + i];
    return row;
}

/* A channel of tiny weights and a large bias gets a wider scale than its weights need, so that the bias fits. */
static void choose_scale(const void *data, size_t channel, size_t thread) {
    const job *j = data;
    const float *row = read_row(j, channel, thread);
    float largest = 0;
    for (size_t k = 0; k < j->depth; k++) largest = fabsf(row[k]) > largest ? fabsf(row[k]) : largest;
    double scale = fmax(largest / largest_code(j->how), 1e-18); /* the product of two scales stays a normal float */
    if (j->bias && j->how->input_scale != 0)
        scale = fmax(scale, fabsf(j->bias[channel]) / (LARGEST_BIAS * j->how->input_scale));
    j->scales[channel] = (float)fmin(scale, FLT_MAX);
}

/* Neighbouring pixels are alike, so errors that cancel within a window mostly cancel in the result. Of a window's
 * weights, those nearest to half way are rounded the other way until its errors add up to half a step at most. */
static void balance(float *codes, const float *steps, size_t taps, float largest) {
    float total = 0;
    for (size_t k = 0; k < taps; k++) total += codes[k] - steps[k];
    while (fabsf(total) > 0.5F) {
        float sign = total > 0 ? 1 : -1, most = 0;
        size_t chosen = taps;
        for (size_t k = 0; k < taps; k++) {
            float error = sign * (codes[k] - steps[k]);
            if (error > most && fabsf(codes[k] - sign) <= largest) most = error, chosen = k;
        }
        if (chosen == taps) return;
        codes[chosen] -= sign;
        total -= sign;
    }
}

static void round_channel(const void *data, size_t channel, size_t thread) {
    const job *j = data;
    const exint_weight_scheme *how = j->how;
    float *steps = read_row(j, channel, thread), *codes = steps + j->depth;
    const double *sums = how->sums ? how->sums + channel / j->group_channels * (j->depth / j->taps) : NULL;
    size_t own = how->per_tensor ? 0 : channel;
    float scale = j->scales[own], zero = (float)j->zeros[own], largest = largest_code(how);
    double shift = 0;
    for (size_t k = 0; k < j->depth; k++) codes[k] = exint_nearest(steps[k] /= scale, -largest, largest);
    for (size_t k = 0; k < j->depth; k += j->taps) {
        if (j->taps > 1) balance(codes + k, steps + k, j->taps, largest);
        float error = 0;
        for (size_t t = k; t < k + j->taps; t++) error += codes[t] - steps[t], codes[t] += zero;
        if (sums) shift += (double)(error * scale) * *sums++;
    }
    if (sums && isfinite(shift)) j->shifts[channel] = shift / (double)how->rows;
    for (size_t o = 0, k = 0; o < j->outer; o++)
        for (size_t i = 0; i < j->inner; i++)
            j->codes[(o * j->channels + channel) * j->inner + i] = (uint8_t)(int)codes[k++];
}

exint_status exint_name_after(exint_pass *pass, const exint_value *value, const char *suffix, const char **name) {
    size_t size = strlen(value->name) + strlen(suffix) + 1;
    char *text;
    EXINT_TRY(exint_arena_take(&pass->graph->arena, size, 1, (void *)&text, pass->error));
    exint_append(text, size, "%s%s", value->name, suffix);
    *name = text;
    return EXINT_OK;
}

exint_status exint_new_quant(exint_pass *pass, const exint_node *node, exint_type type, exint_shape shape, int axis,
                             exint_quant **quant) {
    exint_arena *arena = &pass->graph->arena;
    exint_codes codes = exint_type_codes(type);
    EXINT_TRY(exint_arena_take(arena, 1, sizeof **quant, (void *)quant, pass->error));
    **quant = (exint_quant){.origin = node->name,
                            .type = type,
                            .count = exint_shape_count(&shape),
                            .shape = shape,
                            .axis = axis,
                            .low = codes.low,
                            .high = codes.high};
    EXINT_TRY(exint_arena_take(arena, (*quant)->count, sizeof(float), (void *)&(*quant)->scales, pass->error));
    return exint_arena_take(arena, (*quant)->count, sizeof(int32_t), (void *)&(*quant)->zeros, pass->error);
}

static exint_status set_bias(exint_pass *pass, exint_node *node, const job *j, const exint_quant *weights) {
    float input_scale = j->how->input_scale;
    exint_value *value;
    exint_quant *quant = NULL;
    void *data;
    exint_shape shape = {1, {(int64_t)j->channels}};
    EXINT_TRY(exint_constant_allocate(pass->graph, input_scale != 0 ? EXINT_INT32 : EXINT_FLOAT32, &shape, &value,
                                      (void *)&data, pass->error));
    EXINT_TRY(exint_name_after(pass, node->outputs->value, "_bias", &value->name));
    if (input_scale != 0) EXINT_TRY(exint_new_quant(pass, node, EXINT_INT32, weights->shape, 0, &quant));
    for (size_t channel = 0; channel < j->channels; channel++) {
        double bias = (j->bias ? j->bias[channel] : 0) - j->shifts[channel];
        size_t own = j->how->per_tensor ? 0 : channel;
        if (quant) {
            float scale = ((float *)quant->scales)[own] = input_scale * j->scales[own];
            ((int32_t *)data)[channel] = (int32_t)fmax(fmin(rint(bias / scale), INT32_MAX), INT32_MIN);
        } else {
            ((float *)data)[channel] = (float)bias;
        }
    }
    EXINT_TRY(exint_node_resize(pass->graph, node, 3, pass->error));
    exint_operand_set(&node->inputs[2], value, quant);
    exint_attribute_remove(node, "beta");
    return EXINT_OK;
}

exint_status exint_check_weights(const exint_constant *constant, exint_error *error) {
    const float *values = constant->data;
    bool all = true;
    for (size_t i = 0, count = exint_shape_count(&constant->shape); i < count; i++) all &= fabsf(values[i]) <= FLT_MAX;
    return all ? EXINT_OK : exint_fail(error, EXINT_INVALID, "its weights are infinite or NaN");
}

static void round_all(const exint_context *context, const job *j) {
    const exint_weight_scheme *how = j->how;
    exint_pool_run(context->pool, choose_scale, j, j->channels);
    for (size_t channel = 0; channel < j->channels; channel++) {
        if (how->per_tensor) j->scales[0] = fmaxf(j->scales[0], j->scales[channel]);
        j->zeros[channel] = how->type == EXINT_UINT8 ? 128 : 0;
    }
    exint_pool_run(context->pool, round_channel, j, j->channels);
}

exint_status exint_round_weights(exint_pass *pass, exint_operand *weights, const exint_weight_scheme *how) {
    exint_node *node = weights->node;
    const exint_constant *reals = weights->value->constant,
                         *bias = how->sets_bias ? exint_constant_input(node, 2) : NULL;
    EXINT_TRY(exint_check_weights(reals, pass->error));
    if (bias) EXINT_TRY(exint_check_weights(bias, pass->error));
    const exint_shape *shape = &reals->shape;
    job j = {.how = how,
             .reals = reals->data,
             .bias = bias ? bias->data : NULL,
             .outer = exint_shape_span(shape, 0, how->axis),
             .channels = (size_t)shape->dims[how->axis],
             .inner = exint_shape_span(shape, how->axis + 1, shape->rank)};
    j.depth = j.outer * j.inner;
    j.taps = node->op == EXINT_OP_CONV ? exint_shape_span(shape, 2, shape->rank) : 1;
    if (how->sums) j.group_channels = j.channels / (size_t)exint_int_attribute(node, "group", 1);

    exint_quant *quant;
    EXINT_TRY(exint_new_quant(pass, node, how->type, (exint_shape){1, {(int64_t)j.channels}}, how->axis, &quant));
    j.scales = (float *)quant->scales;
    j.zeros = (int32_t *)quant->zeros;
    if (how->per_tensor) quant->count = 1, quant->shape.rank = 0;

    exint_value *codes;
    EXINT_TRY(exint_constant_allocate(pass->graph, how->type, shape, &codes, &j.codes, pass->error));
    EXINT_TRY(exint_name_after(pass, weights->value, "_quantized", &codes->name));
    EXINT_TRY(exint_arena_take(&pass->graph->arena, j.channels, sizeof *j.shifts, (void *)&j.shifts, pass->error));
    exint_heap *heap = &pass->context->heap;
    EXINT_TRY(exint_allocate(heap, 2 * pass->context->threads, j.depth * sizeof(float), (void *)&j.rows, pass->error));
    round_all(pass->context, &j);
    exint_free(heap, j.rows);
    exint_operand_set(weights, codes, quant);
    return bias || how->sums ? set_bias(pass, node, &j, quant) : EXINT_OK;
}

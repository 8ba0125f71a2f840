#include "quantizer/layer_time.h"

#include "passes/channels.h"

/* By precision. An element's time is for writing, activating, rounding and reading it. */
static const double MULTIPLY_ADD_TIMES[] = {[EXINT_NO_CODES] = 4, [EXINT_8_BITS] = 1, [EXINT_16_BITS] = 2.3};
static const double ELEMENT_TIMES[] = {[EXINT_NO_CODES] = 96, [EXINT_8_BITS] = 64, [EXINT_16_BITS] = 96};

double exint_reuse_of(const exint_calibrator *c, const exint_node *layer) {
    if (exint_site_of(c, layer)->role != EXINT_ROLE_PRODUCT) return 0;
    const exint_constant *weights = exint_constant_input(layer, 1);
    if (!weights) return (double)c->sites[layer->inputs[1].value->id].longest_row;
    const exint_shape *shape = &weights->shape;
    if (layer->op == EXINT_OP_CONV_TRANSPOSE) return (double)exint_shape_span(shape, 1, shape->rank);
    double reuse = (double)shape->dims[exint_weight_axis(layer)];
    if (layer->op != EXINT_OP_CONV) return reuse;
    const exint_attribute *strides = exint_attribute_find(layer, "strides");
    for (size_t i = 0; strides && i < strides->count; i++) reuse /= (double)strides->ints[i];
    return reuse * (double)exint_shape_span(shape, 2, shape->rank) / (double)exint_int_attribute(layer, "group", 1);
}

double exint_layer_time(const exint_calibrator *c, const exint_site *layer, exint_precision precision) {
    const exint_node *node = exint_node_at(layer);
    double elements = (double)c->sites[node->inputs->value->id].elements / (double)c->sample_count;
    return elements * (exint_reuse_of(c, node) * MULTIPLY_ADD_TIMES[precision] + ELEMENT_TIMES[precision]);
}

double exint_model_time(const exint_calibrator *c) {
    double time = 1;
    for (size_t i = 0; i < c->layer_count; i++) time += exint_layer_time(c, c->layers[i], c->layers[i]->precision);
    return time;
}

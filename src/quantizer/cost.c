/* How long a model's products take in each scheme, on a typical processor. No clock is read and no plan is asked, so
 * every machine finds the same. The unit is the time of one multiply-add of floats. */
#include "quantizer/choice.h"

#include "base/size.h"

enum { WEIGHED_SAMPLES = 8, CACHED_WEIGHTS = 4 << 20 };

typedef struct {
    double multiply_add, bytes_per_weight, per_element; /* the last: to read or write an activation, and to round it */
} rates;

static const rates in_float = {1, 4, 2}, in_int16 = {0.6, 1, 2};
static const rates by_scheme[EXINT_PLAIN_SCHEMES] = {[EXINT_SCHEME_STATIC] = {0.3, 1, 1},
                                                     [EXINT_SCHEME_DYNAMIC] = {0.3, 1, 4},
                                                     [EXINT_SCHEME_4BIT] = {0.5, 0.625, 4},
                                                     [EXINT_SCHEME_8BIT] = {0.45, 1.125, 4}};

/* For each element of a second factor that is computed, such as a decoder's keys: codes must be made and packed. */
static const double PER_FLOAT_FACTOR = 4, PER_CODED_FACTOR = 32;

typedef struct {
    const exint_calibrator *c;
    exint_probe probe; /* it watches each product's input, result and any computed factor, in that order */
    double per_byte;   /* of weights: from the cache, or from memory */
    double *costs;
} scale;

static bool is_weighed(const exint_node *node) {
    return exint_multiplies(node) && exint_is_float_tensor(node->outputs->value) && !node->inputs->value->constant;
}

static bool has_computed_factor(const exint_node *node) {
    return exint_op_is(node->op, EXINT_TRAIT_PRODUCT) && !exint_constant_input(node, 1);
}

static double weights_of(const exint_node *node) {
    double count = 0;
    for (size_t i = 0; i < node->input_count; i++)
        if (exint_has_weights_at(node, i)) count += (double)exint_shape_count(&exint_constant_input(node, i)->shape);
    return count;
}

static double multiply_adds_of(const exint_node *node, const exint_shape *x, const exint_shape *y) {
    double inputs = (double)exint_shape_count(x), results = (double)exint_shape_count(y);
    double depth = x->rank ? (double)x->dims[x->rank - 1] : 1;
    if (exint_is_recurrent(node)) return inputs / depth * weights_of(node);
    if ((node->op != EXINT_OP_CONV && node->op != EXINT_OP_CONV_TRANSPOSE) || !exint_has_weights_at(node, 1))
        return results * depth;
    double filter = weights_of(node) / (double)exint_constant_input(node, 1)->shape.dims[0];
    return (node->op == EXINT_OP_CONV ? results : inputs) * filter;
}

static rates rates_of(const exint_calibrator *c, const exint_node *node, exint_quantize_scheme scheme) {
    const exint_site *site = exint_site_of(c, node);
    bool has_blocks = exint_has_blocks(&(exint_quantize_options){.scheme = scheme});
    if (!site->role || !site->precision) return in_float;
    if (site->role == EXINT_ROLE_WEIGHTS)
        return !has_blocks && exint_is_dynamic_lstm(c, node) ? by_scheme[EXINT_SCHEME_DYNAMIC] : in_float;
    if (scheme == EXINT_SCHEME_STATIC) return site->precision == EXINT_16_BITS ? in_int16 : by_scheme[scheme];
    if (!exint_has_weights_at(node, 1) || node->op == EXINT_OP_CONV_TRANSPOSE) return in_float;
    return has_blocks && node->op == EXINT_OP_CONV ? in_float : by_scheme[scheme];
}

/* A product takes as long as its arithmetic or the reading of its weights, whichever is slower. */
static exint_status add_costs(void *user, exint_error *error) {
    (void)error;
    const scale *s = user;
    size_t index = s->c->graph.output_count;
    for (const exint_node *node = s->c->graph.first; node; node = node->next) {
        if (!is_weighed(node)) continue;
        exint_shape x = exint_probe_output(&s->probe, index++).shape, y = exint_probe_output(&s->probe, index++).shape;
        exint_shape factor =
            has_computed_factor(node) ? exint_probe_output(&s->probe, index++).shape : (exint_shape){1, {0}};
        if (!exint_shape_count(&x) || !exint_shape_count(&y)) continue;
        double elements = (double)(exint_shape_count(&x) + exint_shape_count(&y));
        for (int scheme = 0; scheme < EXINT_PLAIN_SCHEMES; scheme++) {
            rates rate = rates_of(s->c, node, (exint_quantize_scheme)scheme);
            s->costs[scheme] += fmax(rate.multiply_add * multiply_adds_of(node, &x, &y),
                                     s->per_byte * rate.bytes_per_weight * weights_of(node)) +
                                rate.per_element * elements +
                                (rate.multiply_add < in_float.multiply_add ? PER_CODED_FACTOR : PER_FLOAT_FACTOR) *
                                    (double)exint_shape_count(&factor);
        }
    }
    return EXINT_OK;
}

static exint_status weigh(scale *s, exint_error *error) {
    const exint_calibrator *c = s->c;
    double weights = 0;
    EXINT_TRY(exint_probe_open(&s->probe, c->context, &c->graph, 3 * c->graph.node_count, error));
    for (const exint_node *node = c->graph.first; node; node = node->next) {
        if (!is_weighed(node)) continue;
        exint_probe_watch(&s->probe, node->inputs->value);
        exint_probe_watch(&s->probe, node->outputs->value);
        if (has_computed_factor(node)) exint_probe_watch(&s->probe, node->inputs[1].value);
        weights += weights_of(node);
    }
    s->per_byte = weights > CACHED_WEIGHTS ? 3 : 0.5;
    s->probe.after_turn = add_costs;
    s->probe.user = s;
    for (size_t i = 0; i < exint_min(c->kept_count, WEIGHED_SAMPLES); i++) {
        EXINT_TRY(exint_probe_run(&s->probe, c->kept[i], error));
        EXINT_TRY(add_costs(s, error));
    }
    return EXINT_OK;
}

exint_status exint_estimate_costs(const exint_calibrator *c, double costs[EXINT_PLAIN_SCHEMES], exint_error *error) {
    scale s = {.c = c, .costs = costs};
    for (int scheme = 0; scheme < EXINT_PLAIN_SCHEMES; scheme++) costs[scheme] = 0;
    exint_status status = weigh(&s, error);
    exint_probe_close(&s.probe);
    return status;
}

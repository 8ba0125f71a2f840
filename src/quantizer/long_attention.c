/* Attention over many keys does not bear 8 bits. A Softmax over n keys leaves a typical one 255 / n codes, and rounds
 * the many small weights to 0. The scores fare better, but the Softmax turns their absolute errors into relative ones.
 */
#include "quantizer/layer_time.h"

enum { MOST_KEYS_IN_BYTES = 32 };

/* The share of the model's time for which the scores become float too. */
static const double MOST_SLOWDOWN = 0.15;

static bool is_softmax(const exint_value *value) {
    const exint_node *node = value->source ? value->source->node : NULL;
    while (node &&
           (node->op == EXINT_OP_WHERE || node->op == EXINT_OP_CAST || exint_op_is(node->op, EXINT_TRAIT_MOVES))) {
        size_t data = node->op != EXINT_OP_WHERE ? 0 : node->inputs[1].value->constant ? 2 : 1;
        node = node->inputs[data].value->source ? node->inputs[data].value->source->node : NULL;
    }
    return node && node->op == EXINT_OP_SOFTMAX;
}

static bool multiplies_two_activations(const exint_site *layer) {
    return layer->role == EXINT_ROLE_PRODUCT && layer->precision == EXINT_8_BITS &&
           !exint_constant_input(exint_node_at(layer), 1);
}

void exint_spare_long_attention(const exint_calibrator *c) {
    if (c->options.scheme != EXINT_SCHEME_STATIC || c->options.uniform_bits) return;
    bool is_found = false;
    double slowdown = 0;
    for (size_t i = 0; i < c->layer_count; i++) {
        exint_site *layer = c->layers[i];
        if (!multiplies_two_activations(layer)) continue;
        const exint_value *input = exint_node_at(layer)->inputs->value;
        if (c->sites[input->id].longest_row > MOST_KEYS_IN_BYTES && is_softmax(input))
            layer->precision = EXINT_NO_CODES, is_found = true;
        else
            slowdown += exint_layer_time(c, layer, EXINT_NO_CODES) - exint_layer_time(c, layer, EXINT_8_BITS);
    }
    if (!is_found || slowdown > MOST_SLOWDOWN * exint_model_time(c)) return;
    for (size_t i = 0; i < c->layer_count; i++)
        if (multiplies_two_activations(c->layers[i])) c->layers[i]->precision = EXINT_NO_CODES;
}

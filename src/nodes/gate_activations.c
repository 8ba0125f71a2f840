#include "nodes/gate_activations.h"

#include <math.h>
#include <strings.h>

typedef struct {
    const char *name;
    exint_gate_function function;
    exint_function row;
    size_t parameters; /* that the node may give: none, alpha, or alpha and beta */
    exint_coefficients defaults;
} named_activation;

static const named_activation known[] = {
    {.name = "Sigmoid", .function = EXINT_GATE_SIGMOID},
    {.name = "Tanh", .function = EXINT_GATE_TANH},
    {.name = "Affine", .function = EXINT_GATE_AFFINE, .parameters = 2, .defaults = {.alpha = 1, .beta = 0}},
    {.name = "ScaledTanh", .function = EXINT_GATE_SCALED_TANH, .parameters = 2, .defaults = {.alpha = 1, .beta = 1}},
    {.name = "Relu", .function = EXINT_GATE_ROW, .row = EXINT_FN_CLAMP, .defaults = {.alpha = 0, .beta = INFINITY}},
    {.name = "LeakyRelu",
     .function = EXINT_GATE_ROW,
     .row = EXINT_FN_LEAKY_RELU,
     .parameters = 1,
     .defaults = {.alpha = 0.01F, .beta = 0}},
    {.name = "ThresholdedRelu",
     .function = EXINT_GATE_ROW,
     .row = EXINT_FN_THRESHOLDED_RELU,
     .parameters = 1,
     .defaults = {.alpha = 1, .beta = 0}},
    {.name = "HardSigmoid",
     .function = EXINT_GATE_ROW,
     .row = EXINT_FN_HARD_SIGMOID,
     .parameters = 2,
     .defaults = {.alpha = 0.2F, .beta = 0.5F}},
    {.name = "Elu",
     .function = EXINT_GATE_ROW,
     .row = EXINT_FN_ELU,
     .parameters = 1,
     .defaults = {.alpha = 1, .beta = 1}},
    {.name = "Softsign", .function = EXINT_GATE_ROW, .row = EXINT_FN_SOFTSIGN},
    {.name = "Softplus", .function = EXINT_GATE_ROW, .row = EXINT_FN_SOFTPLUS}};

static const named_activation *find(const char *name) {
    for (size_t i = 0; i < EXINT_COUNT(known); i++)
        if (strcasecmp(known[i].name, name) == 0) return &known[i];
    return NULL;
}

/* Each activation that has an alpha takes the next of the node's, while they last; and so for betas. */
static float take_parameter(const exint_call *call, const char *attribute, size_t *taken, float fallback) {
    const exint_attribute *list = exint_attribute_find(call->node, attribute);
    return list && *taken < list->count ? list->floats[(*taken)++] : fallback;
}

exint_status exint_read_activations(const exint_call *call, exint_recurrent *layer) {
    const bool is_rnn = layer->cell == EXINT_CELL_RNN;
    const size_t each = is_rnn ? 1 : layer->cell == EXINT_CELL_GRU ? 2 : 3, count = each * layer->direction_count;
    const exint_attribute *names = exint_attribute_find(call->node, "activations");
    if (names && names->count == 0) names = NULL;

    /* ONNX's default for an RNN has two names, whatever its direction, and some files spell that out. */
    if (names && names->count != count && !(is_rnn && names->count == 2))
        return exint_fail(call->error, EXINT_INVALID, "it has %zu activations; expected %zu", names->count, count);
    const exint_elementwise_kernels *kernels = exint_elementwise_kernels_for(call->builder->options.context->isa);
    for (size_t i = 0, alphas = 0, betas = 0; i < count; i++) {
        const char *name = names ? names->strings[i] : !is_rnn && i % each == 0 ? "Sigmoid" : "Tanh";
        const named_activation *found = find(name);
        if (!found)
            return exint_fail(call->error, EXINT_UNSUPPORTED, "exint does not know the activation '%.40s'", name);
        exint_coefficients c = found->defaults;
        if (found->parameters > 0) c.alpha = take_parameter(call, "activation_alpha", &alphas, c.alpha);
        if (found->parameters > 1) c.beta = take_parameter(call, "activation_beta", &betas, c.beta);
        layer->directions[i / each].gates.activations[i % each] =
            (exint_gate_activation){.function = found->function, .row = kernels->rows[found->row], .coefficients = c};
    }
    return EXINT_OK;
}

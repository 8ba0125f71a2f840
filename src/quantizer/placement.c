/* Which tensors get codes: the inputs of products, and whatever lies between two convolutions, so that those parts of a
 * network run on bytes throughout. The rest stays float: outputs, normalization, Softmax, and a transformer's residual
 * stream, where rounding would cost much and save little. */
#include "quantizer/quantizer.h"

static bool is_layer(const exint_site *site) { return site->role >= EXINT_ROLE_MIX; }

bool exint_is_activation_function(exint_op op) {
    switch (op) {
    case EXINT_OP_SIGMOID:
    case EXINT_OP_TANH:
    case EXINT_OP_LEAKY_RELU:
    case EXINT_OP_PRELU:
    case EXINT_OP_HARD_SIGMOID:
    case EXINT_OP_HARD_SWISH:
    case EXINT_OP_SWISH:
    case EXINT_OP_GELU:
    case EXINT_OP_ERF:
    case EXINT_OP_ELU:
    case EXINT_OP_SOFTPLUS:
    case EXINT_OP_MISH: return true;
    default: return false;
    }
}

/* The role that a node has if its activations follow convolutions. Steep functions, such as Exp, have none. */
static exint_role role_after_conv(const exint_node *node, bool has_one_root, bool reads_root_alone) {
    if (exint_op_is(node->op, EXINT_TRAIT_MOVES | EXINT_TRAIT_SELECTS)) return EXINT_ROLE_PASS;
    switch (node->op) {
    case EXINT_OP_CONCAT: return EXINT_ROLE_JOIN;
    case EXINT_OP_AVERAGE_POOL:
    case EXINT_OP_GLOBAL_AVERAGE_POOL: return EXINT_ROLE_MIX;
    case EXINT_OP_ADD:
    case EXINT_OP_SUB:
    case EXINT_OP_MUL: return has_one_root ? EXINT_ROLE_FUNCTION : EXINT_ROLE_MIX;
    case EXINT_OP_DIV: return node->inputs[1].value->constant ? EXINT_ROLE_FUNCTION : EXINT_ROLE_FLOAT;
    case EXINT_OP_RELU:
    case EXINT_OP_CLIP:
        return !has_one_root ? EXINT_ROLE_FLOAT : reads_root_alone ? EXINT_ROLE_PASS : EXINT_ROLE_FUNCTION;
    default: return has_one_root && exint_is_activation_function(node->op) ? EXINT_ROLE_FUNCTION : EXINT_ROLE_FLOAT;
    }
}

static bool is_activation(const exint_operand *input) {
    const exint_node *node = input->node;
    if (!node || !input->value || input->value->constant || input->value->type != EXINT_FLOAT32) return false;
    if (exint_op_is(node->op, EXINT_TRAIT_PRODUCT)) return input < node->inputs + 2;
    return input == node->inputs || !exint_op_is(node->op, EXINT_TRAIT_MOVES | EXINT_TRAIT_SELECTS);
}

static void assign_role(const exint_calibrator *c, const exint_node *node, exint_site *site) {
    if (node->op == EXINT_OP_CONV || node->op == EXINT_OP_CONV_TRANSPOSE) site->follows_conv = true;
    site->role = exint_product_role(c, node);
    if (site->role || site->follows_conv || c->options.scheme != EXINT_SCHEME_STATIC) return;

    const exint_value *root = NULL;
    bool has_one_root = true;
    for (const exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++) {
        if (!is_activation(input)) continue;
        const exint_site *source = &c->sites[input->value->id];
        if (!source->follows_conv) return;
        has_one_root &= !root || root == source->root;
        root = source->root;
    }
    if (!root) return;
    site->role = role_after_conv(node, has_one_root, node->inputs->value == root && root->use_count == 1);
    site->follows_conv = site->role != EXINT_ROLE_FLOAT;
    if (site->role == EXINT_ROLE_FUNCTION) site->root = root;
}

static void assign_roles(const exint_calibrator *c) {
    for (const exint_port *port = c->graph.inputs; port < c->graph.inputs + c->graph.input_count; port++)
        c->sites[port->operand.value->id].value = port->operand.value;
    for (const exint_node *node = c->graph.first; node; node = node->next) {
        exint_site *first = exint_site_of(c, node);
        const exint_value *result = first->value = first->root = node->outputs->value;
        if (exint_is_float_tensor(result)) assign_role(c, node, first);
        for (size_t i = 1; i < node->output_count; i++) {
            const exint_value *value = node->outputs[i].value;
            c->sites[value->id] =
                (exint_site){.value = value, .role = first->role, .follows_conv = first->follows_conv, .root = value};
        }
    }
}

exint_precision exint_demand_of(const exint_calibrator *c, const exint_operand *input) {
    if (!is_activation(input) || c->options.scheme != EXINT_SCHEME_STATIC) return EXINT_NO_CODES;
    const exint_node *node = input->node;
    const exint_site *site = exint_site_of(c, node);
    if (site->role == EXINT_ROLE_WEIGHTS) return EXINT_NO_CODES;
    /* Kernels multiply by bytes only. */
    if (site->role == EXINT_ROLE_PRODUCT && input != node->inputs && site->precision) return EXINT_8_BITS;
    if (is_layer(site)) return site->precision;
    exint_precision demand = EXINT_NO_CODES;
    for (size_t i = 0; site->role != EXINT_ROLE_FLOAT && i < node->output_count; i++) {
        exint_precision own = c->sites[node->outputs[i].value->id].demand;
        if (own > demand) demand = own;
    }
    return demand;
}

static void pass_demand_back(const exint_calibrator *c, const exint_node *node) {
    for (const exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++) {
        exint_precision demand = exint_demand_of(c, input);
        if (demand && demand > c->sites[input->value->id].demand) c->sites[input->value->id].demand = demand;
    }
}

void exint_spread_demand(const exint_calibrator *c) {
    for (size_t id = 0; id < c->graph.value_count; id++) c->sites[id].demand = EXINT_NO_CODES;
    for (const exint_node *node = c->graph.last; node; node = node->previous) pass_demand_back(c, node);
}

void exint_reset_precisions(const exint_calibrator *c) {
    for (size_t i = 0; i < c->layer_count; i++)
        c->layers[i]->precision = c->options.activations == EXINT_INT16 ? EXINT_16_BITS : EXINT_8_BITS;
    exint_spread_demand(c);
}

/* The way back from a gate leads through at most so many nodes. */
enum { LONGEST_GATE = 16 };

/* The writer of what a node is computed from; NULL if that is more than one tensor. */
static const exint_node *node_before(const exint_calibrator *c, const exint_node *node) {
    const exint_site *site = exint_site_of(c, node);
    if (site->role == EXINT_ROLE_FUNCTION) return exint_node_at(&c->sites[site->root->id]);
    const exint_value *source = NULL;
    for (const exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++) {
        if (!is_activation(input)) continue;
        if (source) return NULL;
        source = input->value;
    }
    return source ? exint_node_at(&c->sites[source->id]) : NULL;
}

/* The pooling of `gated` that a gate is computed from; else NULL. */
static const exint_node *find_squeeze(const exint_calibrator *c, const exint_value *gate, const exint_value *gated) {
    const exint_node *node = gate->source ? gate->source->node : NULL;
    for (int length = 0; node && length < LONGEST_GATE; length++, node = node_before(c, node))
        if (node->op == EXINT_OP_GLOBAL_AVERAGE_POOL || node->op == EXINT_OP_REDUCE_MEAN)
            return node->inputs->value == gated ? node : NULL;
    return NULL;
}

/* Squeeze-and-excitation works on one pixel, and so takes no time. But its ranges would rest on one value for each
 * sample, and an error in a gate spoils a whole channel. So it computes in float, and the rounding follows its Mul. */
static void spare_gate(const exint_calibrator *c, const exint_node *mul, size_t side) {
    const exint_node *squeeze = find_squeeze(c, mul->inputs[side].value, mul->inputs[!side].value);
    if (!squeeze) return;
    for (const exint_node *node = mul->inputs[side].value->source->node; node != squeeze; node = node_before(c, node)) {
        exint_site *site = exint_site_of(c, node);
        if (site->role != EXINT_ROLE_PRODUCT || !exint_constant_input(node, 1)) continue;
        site->role = EXINT_ROLE_WEIGHTS, site->is_in_gate = true;
        exint_site_of(c, mul)->role = EXINT_ROLE_FLOAT;
    }
}

/* A node that no product depends on, by way of codes, stays float. */
static void drop_idle_roles(const exint_calibrator *c) {
    for (const exint_node *node = c->graph.last; node; node = node->previous) {
        exint_site *site = exint_site_of(c, node);
        bool is_wanted = site->role >= EXINT_ROLE_PRODUCT;
        for (size_t i = 0; i < node->output_count; i++) is_wanted |= c->sites[node->outputs[i].value->id].demand != 0;
        if (!is_wanted) site->role = EXINT_ROLE_FLOAT;
        site->precision = EXINT_8_BITS;
        pass_demand_back(c, node);
    }
}

static exint_role role_of_reader(const exint_calibrator *c, const exint_operand *use) {
    return is_activation(use) ? exint_site_of(c, use->node)->role : EXINT_ROLE_FLOAT;
}

/* Whether all that becomes of a value is passed on to a Relu or a Clip. */
static bool leads_to_clamp(const exint_calibrator *c, const exint_value *value) {
    while (value->use_count == 1 && role_of_reader(c, value->uses) == EXINT_ROLE_PASS) {
        const exint_node *node = value->uses->node;
        if (node->op == EXINT_OP_RELU || node->op == EXINT_OP_CLIP) return true;
        if (node->output_count != 1) break;
        value = node->outputs->value;
    }
    return false;
}

/* What a clamp or a MaxPool leaves has a narrower range, and lowering lifts its Q back. A layer's result is rounded
 * after its activation function, not before it too. */
static bool is_bypassed(const exint_calibrator *c, const exint_site *site) {
    const exint_operand *use = site->value->uses;
    exint_role sole_reader = site->value->use_count == 1 ? role_of_reader(c, use) : EXINT_ROLE_FLOAT;
    if (sole_reader == EXINT_ROLE_PASS)
        return !exint_op_is(use->node->op, EXINT_TRAIT_MOVES) || leads_to_clamp(c, site->value);
    if (sole_reader == EXINT_ROLE_FUNCTION && use->node->op == EXINT_OP_PRELU) return true;
    while (use && role_of_reader(c, use) == EXINT_ROLE_FUNCTION) use = use->next_use;
    return !use && (site->role == EXINT_ROLE_FUNCTION || is_layer(site));
}

/* Elements that are only passed on keep their codes, and those that are only joined take the whole's from the start:
 * either way they are rounded once. But a Clip's bounds may lie outside its input's range. */
const exint_site *exint_range_site(const exint_calibrator *c, const exint_site *site) {
    for (const exint_site *source = site;
         source->role == EXINT_ROLE_PASS && exint_node_at(source)->op != EXINT_OP_CLIP;) {
        source = &c->sites[exint_node_at(source)->inputs->value->id];
        if (!source->is_bypassed) site = source;
    }
    while (site->value->use_count == 1 && role_of_reader(c, site->value->uses) == EXINT_ROLE_JOIN)
        site = exint_site_of(c, site->value->uses->node);
    return site;
}

exint_status exint_place(exint_calibrator *c, exint_error *error) {
    exint_arena *arena = &c->graph.arena;
    EXINT_TRY(exint_arena_take(arena, c->graph.value_count, sizeof *c->sites, (void *)&c->sites, error));
    EXINT_TRY(exint_arena_take(arena, c->graph.node_count, sizeof(exint_site *), (void *)&c->layers, error));
    assign_roles(c);
    for (size_t i = 0; i < c->options.exclude_count; i++) EXINT_TRY(exint_exclude(c, c->options.exclude[i], error));
    bool spares_gates = c->options.scheme == EXINT_SCHEME_STATIC && !c->options.uniform_bits;
    for (const exint_node *node = c->graph.first; node && spares_gates; node = node->next)
        for (size_t side = 0; side < 2 && node->op == EXINT_OP_MUL; side++) spare_gate(c, node, side);
    drop_idle_roles(c);
    for (exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++)
        if (site->demand) site->is_bypassed = is_bypassed(c, site);
    for (const exint_node *node = c->graph.first; node; node = node->next)
        if (is_layer(exint_site_of(c, node))) c->layers[c->layer_count++] = exint_site_of(c, node);
    exint_reset_precisions(c);
    return EXINT_OK;
}

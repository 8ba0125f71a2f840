#include "graph/operators.h"

enum {
    MOVES = EXINT_TRAIT_MOVES,
    SELECTS = EXINT_TRAIT_SELECTS,
    ELEMENTWISE = EXINT_TRAIT_ELEMENTWISE,
    PACKED = EXINT_TRAIT_PACKED,
    PRODUCT = EXINT_TRAIT_PRODUCT,
    MICROSOFT = EXINT_TRAIT_MICROSOFT,
    MICROSOFT_ONLY = EXINT_TRAIT_MICROSOFT_ONLY,
    RANDOM = EXINT_TRAIT_RANDOM,
    ALONE = EXINT_TRAIT_ALONE,
    INTERNAL = EXINT_TRAIT_INTERNAL
};

#define HEADS "do_rotary:i mask_filter_value:f num_heads:i past_present_share_buffer:i scale:f unidirectional:i "
#define WINDOW EXINT_WINDOW_ATTRIBUTES
#define RECURRENT "activation_alpha:F activation_beta:F activations:S clip:f direction:s hidden_size:i "
#define REDUCTION "keepdims:i noop_with_empty_axes:i"

static const exint_operator operators[] = {
#define OP(id, name, inputs, outputs, attributes, traits, kind) {name, inputs, outputs, attributes, traits},
#include "graph/operators.def"
#undef OP
};

const exint_operator *exint_operator_of(exint_op op) { return &operators[op]; }

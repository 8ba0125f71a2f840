/* The quantizer. placement.c decides which tensors get codes; calibrate.c watches them on each sample; equalize.h evens
 * out their channels; rewrite.c makes a quantized copy of the graph, with weights.c; search.c and weak_layers.c measure
 * such copies; quantizer.c leads them. */
#ifndef EXINT_QUANTIZER_QUANTIZER_H
#define EXINT_QUANTIZER_QUANTIZER_H

#include "onnx/read.h"
#include "quantizer/channel_stats.h"
#include "quantizer/histogram.h"
#include "quantizer/probe.h"

typedef enum {
    EXINT_ROLE_FLOAT,

    /* These work on codes whenever their readers do. */
    EXINT_ROLE_PASS,     /* moves, selects or clamps elements, so rounding before it or after it is the same */
    EXINT_ROLE_JOIN,     /* Concat */
    EXINT_ROLE_FUNCTION, /* part of an activation function */

    /* These are layers: each has a precision of its own. */
    EXINT_ROLE_MIX, /* adds, multiplies or averages activations */
    EXINT_ROLE_PRODUCT,
    EXINT_ROLE_TABLE,  /* gathers rows of a large constant */
    EXINT_ROLE_WEIGHTS /* a product that the scheme cannot take: its weights become int8, and it reads floats */
} exint_role;

/* Of the codes that a layer reads. */
typedef enum { EXINT_NO_CODES, EXINT_8_BITS, EXINT_16_BITS } exint_precision;

/* What is known of a value, and of the node whose first output it is. */
typedef struct {
    const exint_value *value;
    exint_role role;
    exint_role role_if_reached; /* while a layer is set aside, because no sample has run its branch */
    bool is_excluded;
    bool is_in_gate;         /* a product of squeeze-and-excitation */
    bool follows_conv;       /* it is made from the results of convolutions, by nodes that can work on codes */
    const exint_value *root; /* the value that it is an activation function of, or else itself */
    bool is_bypassed;        /* it needs no codes, as a later value's serve as well */

    exint_precision precision; /* a layer's */
    exint_precision demand;    /* the highest that its readers have */

    bool is_reached;                    /* it is watched, and some sample has computed it */
    size_t watched;                     /* its place among the observer's outputs, or 0 */
    uint64_t elements;                  /* that it has had in all samples, if it is watched */
    size_t longest_row;                 /* along its last axis */
    exint_histogram *histogram;         /* NULL unless its range is needed */
    exint_channel_stats *channel_stats; /* NULL unless it has codes and may be equalized */

    /* From exint_choose_ranges. Both ranges are of the tensor as it is rounded, so after any equalizing. */
    exint_range range, extremes;
    struct exint_member *member; /* see equalize.h; NULL, or its own, or that of the tensor that it alone leads to */

    /* For a product's bias correction: of each channel of its input. */
    double *sums;
    size_t channels, summed_rows;

    struct exint_moments *moments;     /* NULL unless 4-bit weights multiply it */
    struct exint_block_matrix *matrix; /* a layer's weights, in a scheme of blocks */
} exint_site;

/* A sample's inputs and then the float model's outputs, in one allocation. */
typedef exint_constant *exint_kept_sample;

enum { EXINT_MOST_KEPT_SAMPLES = 32 };

typedef struct exint_remark {
    exint_error text;
    struct exint_remark *next;
} exint_remark;

/* Of a product that has become another kind. */
typedef struct exint_former_operator {
    const exint_node *node;
    exint_op op;
    const struct exint_former_operator *earlier;
} exint_former_operator;

/* Starts as zeros but for the first four. */
typedef struct {
    exint_context *context;
    exint_quantize_options options;           /* checked, and with the defaults filled in */
    bool has_rivals;                          /* see choice.h */
    const exint_mapped_file *protected_files; /* that the model was read from */
    exint_graph graph;                        /* the float model, with its constants and BatchNormalization folded */
    exint_onnx_source source;
    const exint_former_operator *former_operators;
    exint_site *sites; /* by id */
    exint_site **layers;
    size_t layer_count;

    exint_probe observer;
    size_t sample_count;
    exint_kept_sample kept[EXINT_MOST_KEPT_SAMPLES]; /* an even draw from all samples */
    size_t kept_count, kept_limit;
    char *moments_scratch; /* for all threads */

    exint_arena results; /* holds what follows */
    struct exint_block_matrix *matrices;
    size_t matrix_count;
    exint_quantize_report report;
    exint_kept_layer *kept_layers;
    size_t kept_layer_count;
    exint_remark *warnings, *notes;
} exint_calibrator;

exint_status exint_calibrator_open(exint_calibrator *c, const exint_onnx_source *source, exint_error *error);
exint_status exint_calibrator_add(exint_calibrator *c, const exint_constant *inputs, exint_error *error);
exint_status exint_calibrator_save(exint_calibrator *c, const char *path, exint_error *error);
void exint_calibrator_close(exint_calibrator *c);

/* For the files of this folder. */

/* The two halves of saving, between which the layers' precisions may change. The first draws all conclusions from the
 * samples, and drops the results of any earlier save. */
exint_status exint_calibrator_settle(exint_calibrator *c, exint_error *error);
exint_status exint_calibrator_write(exint_calibrator *c, const char *path, exint_error *error);

static inline exint_site *exint_site_of(const exint_calibrator *c, const exint_node *node) {
    return &c->sites[node->outputs->value->id];
}

static inline const exint_node *exint_node_at(const exint_site *site) {
    return site->value && site->value->source ? site->value->source->node : NULL;
}

static inline bool exint_has_blocks(const exint_quantize_options *options) {
    return options->scheme == EXINT_SCHEME_4BIT || options->scheme == EXINT_SCHEME_8BIT;
}

static inline bool exint_has_codes(const exint_site *site) { return site->demand && !site->is_bypassed; }

/* The name by which the user knows a node's operator. */
const char *exint_operator_in_file(const exint_calibrator *c, const exint_node *node);

/* Notes that the node has come from one of that operator. */
exint_status exint_remember_operator(exint_calibrator *c, const exint_node *node, exint_op op, exint_error *error);

/* Whether the option `exclude` names the node, its operator, or a call that it lies in. */
bool exint_is_named_to_exclude(const exint_calibrator *c, const exint_node *node);

/* Takes the roles from the nodes that one of those names means, and from all that lies inside them. */
exint_status exint_exclude(exint_calibrator *c, const char *name, exint_error *error);

bool exint_is_recurrent(const exint_node *node);

/* Whether a node is a product, or has some inside it. */
bool exint_multiplies(const exint_node *node);

/* Whether that input of such a node is a constant factor, with elements and two axes or more. */
bool exint_has_weights_at(const exint_node *node, size_t input);

/* Whether a layer with the role WEIGHTS multiplies in integers all the same. */
bool exint_is_dynamic_lstm(const exint_calibrator *c, const exint_node *node);

/* Why a product multiplies in float, if no option has asked for that. */
typedef enum {
    EXINT_NO_SHORTFALL,
    EXINT_IS_UNREACHED,
    EXINT_HAS_OTHER_TYPE,
    EXINT_HAS_VARYING_WEIGHTS,
    EXINT_HAS_FEW_WEIGHTS,
    EXINT_HAS_NO_WEIGHTS,
    EXINT_HAS_NO_INTEGER_FORM,
    EXINT_IS_LONG_ATTENTION,
    EXINT_IS_IN_GATE,
    EXINT_SHORTFALL_COUNT
} exint_shortfall;

exint_shortfall exint_shortfall_of(const exint_calibrator *c, const exint_node *node);

/* Between these two, a layer that would read codes of a value without a range reads floats. */
void exint_set_unreached_aside(const exint_calibrator *c);
void exint_take_unreached_back(const exint_calibrator *c);

/* PRODUCT, TABLE or WEIGHTS; FLOAT for any other node. */
exint_role exint_product_role(const exint_calibrator *c, const exint_node *node);

/* Whether an operator is such a function, or the curved part of one. Relu and Clip count as clamps. */
bool exint_is_activation_function(exint_op op);

/* Gives each node its role, and lists the layers. */
exint_status exint_place(exint_calibrator *c, exint_error *error);

/* Gives all layers the precision that the options ask for. */
void exint_reset_precisions(const exint_calibrator *c);

/* Works out each value's demand from the layers' precisions. */
void exint_spread_demand(const exint_calibrator *c);

/* The precision in which a node wants an input. */
exint_precision exint_demand_of(const exint_calibrator *c, const exint_operand *input);

/* The site whose range a value's codes take. */
const exint_site *exint_range_site(const exint_calibrator *c, const exint_site *site);

/* Whether a product multiplies rows of its input by constant weights, and adds at most a constant for each channel. */
bool exint_is_plain_product(const exint_node *node);

/* Fails if a value that is to have codes was ever infinite or NaN. */
exint_status exint_check_finite(const exint_calibrator *c, exint_error *error);

/* Once the samples are in: the sites' ranges, and the factors by which their channels are equalized. */
exint_status exint_choose_ranges(exint_calibrator *c, exint_error *error);

/* Opens `quantized` on the graph that the layers' present precisions give. */
exint_status exint_rewrite_graph(const exint_calibrator *c, exint_probe *quantized, exint_error *error);

/* Runs a graph on up to `samples` of the kept ones. `fastest_ns` may be NULL. */
exint_status exint_measure(const exint_calibrator *c, const exint_graph *graph, size_t samples, double *sqnr,
                           uint64_t *fastest_ns, exint_error *error);

/* The same for the graph that the layers' present precisions give. */
exint_status exint_try_precisions(const exint_calibrator *c, size_t samples, double *sqnr, exint_error *error);

/* Takes the codes from the products of attention over many keys. */
void exint_spare_long_attention(const exint_calibrator *c);

/* If the static scheme's answer is poor, raises the precision of the few layers that cause most of that, and lists
 * them. */
exint_status exint_spare_weak_layers(exint_calibrator *c, exint_error *error);

/* Raises the precision of as few layers as min_sqnr needs, and lists them. */
exint_status exint_search(exint_calibrator *c, exint_error *error);

/* remarks.c */

/* Adds to the warnings or the notes, for the caller to word. */
exint_status exint_remark_on(exint_calibrator *c, exint_remark **list, exint_error **text, exint_error *error);

/* Once the report has its figures. */
exint_status exint_list_remarks(exint_calibrator *c, exint_error *error);

/* Fails with the reason why the graph has none. */
exint_status exint_fail_for_no_layers(const exint_calibrator *c, exint_error *error);

#endif

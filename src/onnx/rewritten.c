/* Operators that older opsets spell differently, or that the graph has no node for. */
#include "onnx/reader.h"

#include <string.h>

/* A constant that holds an attribute's ints or floats. */
static exint_status constant_from(exint_reader *reader, const exint_attribute *attribute, exint_value **value) {
    exint_shape shape = {attribute->kind == 'I' || attribute->kind == 'F' || strcmp(attribute->name, "k") == 0,
                         {(int64_t)attribute->count}};
    if (attribute->ints)
        return exint_constant_create(reader->graph, EXINT_INT64, &shape, attribute->ints, value, reader->error);
    return exint_constant_create(reader->graph, EXINT_FLOAT32, &shape, attribute->floats, value, reader->error);
}

/* The attributes that `inputs` names, separated by spaces, became inputs 1, 2, ... in a later opset. */
static exint_status import_promoting(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    enum { MOST_INPUTS = 5, LONGEST_NAME = 16 };
    exint_value *inputs[MOST_INPUTS] = {exint_file_input(node, 0)};
    exint_file_node modern = *node;
    const char *rest = importer->inputs;
    for (size_t i = 1; *rest && inputs[0]; i++, rest += strspn(rest, " ")) {
        char name[LONGEST_NAME] = {0};
        rest += strlen(memcpy(name, rest, strcspn(rest, " ")));
        const exint_attribute *attribute = exint_attribute_find(&modern.node, name);
        if (!attribute) continue;
        if (node->input_count > 1)
            return exint_fail(reader->error, EXINT_INVALID, "it mixes the attribute '%s' with later opsets' inputs",
                              name);
        exint_value *constant;
        EXINT_TRY(constant_from(reader, attribute, &constant));
        if (attribute->floats && inputs[0]->type != EXINT_FLOAT32)
            EXINT_TRY(exint_import_cast(reader, node, constant, inputs[0]->type, &inputs[i]));
        else
            inputs[i] = constant;
        exint_attribute_remove(&modern.node, name);
        modern.inputs = inputs;
        modern.input_count = i + 1;
    }
    return exint_import_as(reader, importer->op, &modern);
}

/* Before opset 13, Softmax took all axes from `axis` on as one; the attribute `flatten` records that. */
static exint_status import_softmax(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    if (reader->opset < 13)
        EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, &node->node, "flatten", 1, reader->error));
    return exint_import_as(reader, importer->op, node);
}

static exint_status import_constant(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    (void)importer;
    const exint_attribute *attribute = node->node.attributes;
    if (!attribute || attribute->next || node->input_count || node->output_count != 1)
        return exint_fail(reader->error, EXINT_INVALID, "expected no input, one attribute and one output");
    exint_value *source = &(exint_value){.constant = attribute->tensor};
    if (attribute->tensor)
        source->type = attribute->tensor->type;
    else
        EXINT_TRY(constant_from(reader, attribute, &source));
    node->outputs[0]->constant = source->constant;
    node->outputs[0]->type = source->type;
    node->outputs[0]->float8 = source->constant->float8;
    return EXINT_OK;
}

static exint_status import_dropout(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    const exint_value *training = exint_file_input(node, 2);
    const exint_constant *mode = training ? training->constant : NULL;
    if (training && (!mode || exint_shape_count(&mode->shape) != 1 || exint_number_at(mode->type, mode->data, 0) != 0))
        return exint_fail(reader->error, EXINT_UNSUPPORTED, "exint supports Dropout only with training_mode off");
    exint_value *input = exint_file_input(node, 0);
    return exint_import_part(reader, importer->op, node, &input, 1, NULL, &node->outputs[0]);
}

static exint_status import_max_pool(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    return exint_import_as(reader, node->output_count > 1 ? EXINT_OP_INDEXED_MAX_POOL : importer->op, node);
}

static exint_status import_matmul(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    const exint_value *left = exint_file_input(node, 0);
    bool is_wide = left && (left->type == EXINT_FLOAT64 || (!exint_is_float(left->type) && !exint_is_code(left->type)));
    return exint_import_as(reader, is_wide ? EXINT_OP_WIDE_MATMUL : importer->op, node);
}

static bool picks_nearest(const exint_file_node *node) {
    return strcmp(exint_string_attribute(&node->node, "mode", "nearest"), "nearest") == 0;
}

static exint_status import_resize(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    const char *coordinates = exint_string_attribute(&node->node, "coordinate_transformation_mode", "");
    bool extrapolates = strcmp(coordinates, "tf_crop_and_resize") == 0;
    return exint_import_as(reader, picks_nearest(node) && !extrapolates ? EXINT_OP_RESIZE_NEAREST : importer->op, node);
}

static exint_status set_string(exint_reader *reader, exint_file_node *node, const char *name, const char *text) {
    exint_attribute attribute = {.name = name, .kind = 's', .string = text};
    return exint_attribute_set(&reader->graph->arena, &node->node, attribute, reader->error);
}

/* Before opset 20, "linear" and "cubic" were called "bilinear" and "bicubic". */
static exint_status import_grid_sample(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    const char *mode = exint_string_attribute(&node->node, "mode", "");
    if (strcmp(mode, "bilinear") == 0 || strcmp(mode, "bicubic") == 0)
        EXINT_TRY(set_string(reader, node, "mode", mode + strlen("bi")));
    return exint_import_as(reader, importer->op, node);
}

/* Whether some scale may lie on that side of 1: above it for a `side` of 1, and below for -1. */
static bool may_scale(const exint_constant *scales, int side) {
    for (size_t i = 0; scales && i < exint_shape_count(&scales->shape); i++)
        if ((exint_number_at(scales->type, scales->data, (ptrdiff_t)i) - 1) * side > 0) return true;
    return !scales;
}

/* Replaces the node's input by one that is resized along the axes that shrink, and its scales by the others. */
static exint_status shrink_first(exint_reader *reader, exint_file_node *node) {
    static const float one = 1;
    exint_value *bounded[] = {node->inputs[2], NULL}, *inputs[] = {node->inputs[0], NULL, NULL};
    EXINT_TRY(exint_constant_create(reader->graph, EXINT_FLOAT32, &(exint_shape){0}, &one, &bounded[1], reader->error));
    node->inputs[0] = node->inputs[2] = NULL;
    EXINT_TRY(exint_import_part(reader, EXINT_OP_MIN, node, bounded, 2, NULL, &inputs[2]));
    EXINT_TRY(exint_import_part(reader, EXINT_OP_MAX, node, bounded, 2, NULL, &node->inputs[2]));
    exint_file_node holder = {0};
    EXINT_TRY(set_string(reader, &holder, "coordinate_transformation_mode", "asymmetric"));
    EXINT_TRY(set_string(reader, &holder, "nearest_mode", "ceil"));
    return exint_import_part(reader, EXINT_OP_RESIZE_NEAREST, node, inputs, 3, holder.node.attributes, node->inputs);
}

/* Upsample, and Resize before opset 11, have scales only, and one way to find coordinates. */
static exint_status import_upsample(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    if (reader->opset > 10 && strcmp(importer->name, "Resize") == 0) return import_resize(reader, importer, node);
    exint_value *inputs[] = {exint_file_input(node, 0), NULL, exint_file_input(node, 1)};
    const exint_attribute *scales = exint_attribute_find(&node->node, "scales");
    if (node->input_count != (scales ? 1 : 2))
        return exint_fail(reader->error, EXINT_INVALID, "expected one input, and its scales");
    if (scales) EXINT_TRY(constant_from(reader, scales, &inputs[2]));
    exint_file_node modern = *node;
    modern.inputs = inputs;
    modern.input_count = 3;
    exint_attribute_remove(&modern.node, "scales");
    EXINT_TRY(set_string(reader, &modern, "coordinate_transformation_mode", "asymmetric"));

    /* The nearest input is the one before along an axis that grows, and the one after along an axis that shrinks. */
    bool grows = may_scale(inputs[2]->constant, 1), shrinks = may_scale(inputs[2]->constant, -1);
    if (grows && shrinks && picks_nearest(node) && strcmp(importer->name, "Resize") == 0)
        EXINT_TRY(shrink_first(reader, &modern));
    EXINT_TRY(set_string(reader, &modern, "nearest_mode", grows ? "floor" : "ceil"));
    return import_resize(reader, importer, &modern);
}

/* Before opset 16, RoiAlign did not move its boxes by half a pixel. */
static exint_status import_roi_align(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    const char *name = "coordinate_transformation_mode";
    if (reader->opset < 16 && !exint_attribute_find(&node->node, name))
        EXINT_TRY(set_string(reader, node, name, "output_half_pixel"));
    return exint_import_as(reader, importer->op, node);
}

/* Before opset 20, DFT's axis was an attribute, with another default. */
static exint_status import_dft(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    if (reader->opset >= 20 && !exint_attribute_find(&node->node, "axis"))
        return exint_import_as(reader, importer->op, node);
    if (node->input_count > 2)
        return exint_fail(reader->error, EXINT_INVALID, "it mixes the attribute 'axis' with later opsets' inputs");
    exint_value *inputs[] = {exint_file_input(node, 0), exint_file_input(node, 1), NULL};
    int64_t axis = exint_int_attribute(&node->node, "axis", 1);
    EXINT_TRY(exint_constant_create(reader->graph, EXINT_INT64, &(exint_shape){0}, &axis, &inputs[2], reader->error));
    exint_file_node modern = *node;
    modern.inputs = inputs;
    modern.input_count = 3;
    exint_attribute_remove(&modern.node, "axis");
    return exint_import_as(reader, importer->op, &modern);
}

/* Before opset 29, HammingWindow had fixed coefficients, which are not the later defaults. */
static exint_status import_hamming(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    bool is_fixed =
        reader->opset < 29 && !exint_attribute_find(&node->node, "alpha") && !exint_attribute_find(&node->node, "beta");
    return exint_import_as(reader, is_fixed ? EXINT_OP_HAMMING_WINDOW_17 : importer->op, node);
}

#define REDUCTION "axes:I keepdims:i noop_with_empty_axes:i", 0, import_promoting

const exint_importer exint_rewritten_operators[] = {
    {"Clip", "min:f max:f", 0, import_promoting, EXINT_OP_CLIP, "min max"},
    {"Pad", "mode:s pads:I value:f", 0, import_promoting, EXINT_OP_PAD, "pads value"},
    {"Slice", "starts:I ends:I axes:I", 0, import_promoting, EXINT_OP_SLICE, "starts ends axes"},
    {"Split", "axis:i num_outputs:i split:I", 0, import_promoting, EXINT_OP_SPLIT, "split"},
    {"Squeeze", "axes:I", 0, import_promoting, EXINT_OP_SQUEEZE, "axes"},
    {"Unsqueeze", "axes:I", 0, import_promoting, EXINT_OP_UNSQUEEZE, "axes"},
    {"ReduceSum", REDUCTION, EXINT_OP_REDUCE_SUM, "axes"},
    {"ReduceMean", REDUCTION, EXINT_OP_REDUCE_MEAN, "axes"},
    {"ReduceProd", REDUCTION, EXINT_OP_REDUCE_PROD, "axes"},
    {"ReduceMax", REDUCTION, EXINT_OP_REDUCE_MAX, "axes"},
    {"ReduceMin", REDUCTION, EXINT_OP_REDUCE_MIN, "axes"},
    {"ReduceL1", REDUCTION, EXINT_OP_REDUCE_L1, "axes"},
    {"ReduceL2", REDUCTION, EXINT_OP_REDUCE_L2, "axes"},
    {"ReduceSumSquare", REDUCTION, EXINT_OP_REDUCE_SUM_SQUARE, "axes"},
    {"ReduceLogSum", REDUCTION, EXINT_OP_REDUCE_LOG_SUM, "axes"},
    {"ReduceLogSumExp", REDUCTION, EXINT_OP_REDUCE_LOG_SUM_EXP, "axes"},
    {"TopK", "axis:i k:i largest:i sorted:i", 0, import_promoting, EXINT_OP_TOP_K, "k"},
    {"Scatter", "axis:i", 0, import_promoting, EXINT_OP_SCATTER_ELEMENTS, ""},
    {"Resize", EXINT_RESIZE_ATTRIBUTES, 0, import_upsample, EXINT_OP_RESIZE, NULL},
    {"Upsample", "mode:s scales:F", 0, import_upsample, EXINT_OP_RESIZE, NULL},
    {"GridSample", "align_corners:i mode:s padding_mode:s", 0, import_grid_sample, EXINT_OP_GRID_SAMPLE, NULL},
    {"RoiAlign", EXINT_ROI_ALIGN_ATTRIBUTES, 0, import_roi_align, EXINT_OP_ROI_ALIGN, NULL},
    {"DFT", "axis:i inverse:i onesided:i", 0, import_dft, EXINT_OP_DFT, NULL},
    {"HammingWindow", "alpha:f beta:f output_datatype:i periodic:i", 0, import_hamming, EXINT_OP_HAMMING_WINDOW, NULL},
    {"LogSoftmax", "axis:i", 0, import_softmax, EXINT_OP_LOG_SOFTMAX, NULL},
    {"Hardmax", "axis:i", 0, import_softmax, EXINT_OP_HARDMAX, NULL},
    {"Softmax", "axis:i", 0, import_softmax, EXINT_OP_SOFTMAX, NULL},
    {"Constant", "value:t value_float:f value_floats:F value_int:i value_ints:I", 0, import_constant, EXINT_OP_IDENTITY,
     NULL},
    {"MaxPool", EXINT_WINDOW_ATTRIBUTES "ceil_mode:i storage_order:i", 0, import_max_pool, EXINT_OP_MAX_POOL, NULL},
    {"MatMul", "", 0, import_matmul, EXINT_OP_MATMUL, NULL},
    {"Dropout", "ratio:f seed:i", 0, import_dropout, EXINT_OP_IDENTITY, NULL},
    {0},
};

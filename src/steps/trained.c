#include "steps/trained.h"

#include "base/size.h"
#include "steps/copy.h"
#include "train/encode.h"

struct exint_trained_input {
    exint_encoding encoding; /* without its memory */
    size_t pixels;           /* of the output, for each scale */
    size_t codes_at, scales_at, encoder_at;
};

static exint_matrices dense_rows(exint_type type, size_t rows, size_t length) {
    size_t size = exint_type_size(type);
    return (exint_matrices){
        .type = type, .sizes = {1, rows, length}, .strides = {0, (ptrdiff_t)(length * size), (ptrdiff_t)size}};
}

exint_status exint_read_trained_input(exint_call *call, exint_view *x, exint_trained_input **input) {
    const exint_node *node = call->node;
    *input = NULL;
    if (!exint_attribute_find(node, "target")) return EXINT_OK;
    int rank = x->shape.rank, shared = node->op == EXINT_OP_CONV_INTEGER ? 1 : rank - 1;
    EXINT_TRY(exint_arrange(call, x, exint_order_with_last(rank, shared)));
    EXINT_TRY(exint_take(call, 1, sizeof **input, (void *)input));
    size_t rows = exint_shape_span(&x->shape, 0, shared), length = exint_shape_span(&x->shape, shared, rank);
    (*input)->encoding = (exint_encoding){
        .source = dense_rows(EXINT_FLOAT32, rows, length),
        .scheme = {exint_float_attribute(node, "target", 0), exint_float_attribute(node, "limit", 0),
                   exint_float_attribute(node, "bound", 0), exint_int_attribute(node, "po2_scale", 0), .rounds = true},
        .shards = 1,
        .codes = dense_rows(EXINT_INT8, rows, length),
        .flip = EXINT_TRAINED_ZERO};
    return EXINT_OK;
}

size_t exint_lay_out_trained_input(exint_trained_input *input, const exint_context *context, const exint_window *window,
                                   size_t conv_bytes) {
    const size_t *sizes = input->encoding.source.sizes, pixels = window->batch * window->y.output * window->x.output;
    size_t bytes = 0;
    input->pixels = pixels / exint_max(sizes[EXINT_OUTER], 1);
    exint_reserve(&bytes, conv_bytes);
    input->codes_at = exint_reserve(&bytes, sizes[EXINT_OUTER] * sizes[EXINT_DEPTH]);
    input->scales_at = exint_reserve(&bytes, exint_max(pixels, sizes[EXINT_OUTER]) * sizeof(float));
    input->encoder_at = exint_reserve(&bytes, exint_encode_scratch_bytes(context, &input->encoding));
    return bytes;
}

void exint_encode_trained_input(const exint_trained_input *input, const exint_context *context, exint_conv_io *io) {
    char *scratch = io->scratch;
    exint_encoding e = input->encoding;
    e.source.data = (char *)io->input;
    e.codes.data = scratch + input->codes_at;
    e.steps = (float *)(scratch + input->scales_at);
    exint_encode(context, &e, scratch + input->encoder_at);
    for (size_t image = e.source.sizes[EXINT_OUTER]; input->pixels > 1 && image-- > 0;) { /* from the end, in place */
        float scale = e.steps[image];
        for (size_t i = 0; i < input->pixels; i++) e.steps[image * input->pixels + i] = scale;
    }
    io->input = e.codes.data;
    io->row_scales = e.steps;
    io->scratch_bytes = 0;
}

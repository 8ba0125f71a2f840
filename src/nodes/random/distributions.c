/* The random operators. One step draws uniform numbers, and each distribution is computed from those. */
#include "base/system.h"
#include "nodes/kinds.h"
#include "numerics/random.h"
#include "ops/random.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/reduce.h"

/* The file's seed, or else the one that came of the model's options, or else another for each draw: the node's address
 * tells it from other nodes, and from other processes'. */
static uint64_t seed_of(const exint_node *node) {
    const exint_attribute *seed = exint_attribute_find(node, "seed");
    if (seed) return exint_bits_of(seed->floats[0]);
    seed = exint_attribute_find(node, "given_seed");
    return seed ? (uint64_t)seed->ints[0] : exint_mixed((uintptr_t)node) + exint_now_ns();
}

static exint_status run_draw(const exint_step *step, const exint_run *run) {
    exint_draw_uniform(run->context, seed_of(step->node), exint_node_next_draw(step->node), exint_view_count(step->out),
                       exint_view_data(step->out));
    return EXINT_OK;
}

/* A new view of float32 from 0 up to 1, which has other numbers in each run. */
static exint_status draw(exint_call *call, const exint_shape *shape, exint_view *y) {
    static const exint_step_class class = {.operation = EXINT_STEP_DRAW, .run = run_draw};
    y->form = exint_plain(EXINT_FLOAT32);
    EXINT_TRY(exint_new_view(call, shape, exint_row_major(), y));
    if (exint_view_count(y) > EXINT_STREAM_LENGTH)
        return exint_fail(call->error, EXINT_LIMIT, "it draws %zu numbers; the limit is %llu", exint_view_count(y),
                          EXINT_STREAM_LENGTH);
    if (y->buffer->kind == EXINT_BUFFER_NEW) y->buffer->kind = EXINT_BUFFER_PLANNED; /* or it would run at once */
    return exint_add_step(call, &(exint_step){.class = &class, .out = y, .out_count = 1}, 0);
}

/* That of the input, for the operators whose names end in Like. */
static exint_status read_shape(const exint_call *call, exint_shape *shape) {
    exint_type type = exint_operand_type(call->node->outputs);
    if (!exint_is_float(type))
        return exint_fail(call->error, EXINT_INVALID, "its output is %s; expected a float type", exint_type_name(type));
    if (call->in_count) {
        *shape = call->in->shape;
        return EXINT_OK;
    }
    const exint_attribute *sizes = exint_attribute_find(call->node, "shape");
    if (!sizes) return exint_fail(call->error, EXINT_INVALID, "the attribute 'shape' is missing");
    EXINT_TRY(exint_rank_check((int64_t)sizes->count, call->error));
    *shape = (exint_shape){.rank = (int)sizes->count};
    for (int axis = 0; axis < shape->rank; axis++) shape->dims[axis] = sizes->ints[axis];
    return EXINT_OK;
}

static exint_status prepare_uniform(exint_call *call) {
    double low = exint_float_attribute(call->node, "low", 0), high = exint_float_attribute(call->node, "high", 1);
    exint_view *y = call->out;
    exint_shape shape;
    EXINT_TRY(read_shape(call, &shape));
    EXINT_TRY(draw(call, &shape, y));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, y, high - low, y));
    return exint_compute_with(call, EXINT_FN_ADD, y, low, y);
}

/* By Box and Muller: sqrt(-2 log(1 - u)) cos(2 pi v) is normal, for uniform u and v. */
static exint_status prepare_normal(exint_call *call) {
    exint_view radius, angle, one, *y = call->out;
    exint_shape shape;
    EXINT_TRY(read_shape(call, &shape));
    EXINT_TRY(draw(call, &shape, &radius));
    EXINT_TRY(draw(call, &shape, &angle));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 1, &one));
    EXINT_TRY(exint_compute(call, EXINT_FN_SUB, &one, &radius, &radius));
    EXINT_TRY(exint_compute(call, EXINT_FN_LOG, &radius, NULL, &radius));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, &radius, -2, &radius));
    EXINT_TRY(exint_compute(call, EXINT_FN_SQRT, &radius, NULL, &radius));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, &angle, 2 * M_PI, &angle));
    EXINT_TRY(exint_compute(call, EXINT_FN_COS, &angle, NULL, &angle));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, &radius, &angle, y));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, y, exint_float_attribute(call->node, "scale", 1), y));
    return exint_compute_with(call, EXINT_FN_ADD, y, exint_float_attribute(call->node, "mean", 0), y);
}

static exint_status prepare_bernoulli(exint_call *call) {
    exint_view *chance = call->in, uniform;
    EXINT_TRY(draw(call, &chance->shape, &uniform));
    EXINT_TRY(exint_convert(call, &uniform, chance->form));
    return exint_compute(call, EXINT_FN_LESS, &uniform, chance, call->out);
}

/* A sample's class is the number of running sums of probabilities that a uniform share of their total reaches. The
 * share is below the total, and a class of no probability adds nothing to the sums, so it is never drawn. */
static exint_status prepare_multinomial(exint_call *call) {
    exint_view *logits = call->in, *y = call->out, sums[2];
    int64_t samples = exint_int_attribute(call->node, "sample_size", 1);
    if (y->form.type != EXINT_INT32 && y->form.type != EXINT_INT64)
        return exint_fail(call->error, EXINT_INVALID, "dtype must be int32 or int64");
    if (logits->shape.rank != 2 || logits->shape.dims[1] == 0)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected rows of one class or more",
                          exint_shape_text(&logits->shape).text);
    int64_t rows = logits->shape.dims[0], classes = logits->shape.dims[1];
    EXINT_TRY(exint_convert(call, logits, exint_plain(EXINT_FLOAT32)));
    EXINT_TRY(exint_reshape(call, logits, &(exint_shape){3, {rows, 1, classes}}));
    EXINT_TRY(exint_add_softmax(call, logits, (exint_softmax_axes){.first = 2}, sums));
    EXINT_TRY(exint_scalar_view(call, EXINT_INT64, 2, &sums[1]));
    EXINT_TRY(exint_prepare_part(call, &exint_cum_sum_kind, sums, 2, sums));

    const exint_view total = exint_view_slice(sums, 2, classes - 1, 1, 1);
    EXINT_TRY(draw(call, &(exint_shape){3, {rows, samples, 1}}, y));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, y, &total, y));
    EXINT_TRY(exint_compute(call, EXINT_FN_LESS_OR_EQUAL, sums, y, y));
    EXINT_TRY(exint_convert(call, y, exint_plain(EXINT_INT64)));
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, y, 1U << 2, y));
    return exint_reshape(call, y, &(exint_shape){2, {rows, samples}});
}

const exint_node_kind exint_uniform_kind = {.prepare = prepare_uniform, .takes_stored_forms = true};
const exint_node_kind exint_normal_kind = {.prepare = prepare_normal, .takes_stored_forms = true};
const exint_node_kind exint_bernoulli_kind = {.prepare = prepare_bernoulli};
const exint_node_kind exint_multinomial_kind = {.prepare = prepare_multinomial};

#include "steps/matmul.h"

#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/product.h"

static exint_shape stacked(exint_shape batch, int64_t rows, int64_t columns) {
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

/* A vector has no transpose. */
static void orient(exint_orientation how, exint_view *view) {
    exint_order order = exint_row_major();
    int last = view->shape.rank - 1;
    if (last < 1) return;
    if (how.rows_first)
        for (int axis = 0; axis < last; axis++) order.axes[axis] = (axis + 1) % last;
    if (how.transposed) {
        order.axes[last] = order.axes[last - 1];
        order.axes[last - 1] = last;
    }
    *view = exint_view_permute(view, order);
}

exint_status exint_fit_matrices(exint_call *call, exint_matrix_product *m) {
    exint_view *a = &m->terms.x, *b = &m->terms.w;
    const exint_shape a_shape = a->shape, b_shape = b->shape;
    bool fits = a_shape.rank && (m->right_is_matrix ? b_shape.rank == 2 : b_shape.rank);
    if (fits) {
        orient(m->left, a);
        orient(m->right, b);
        if (a_shape.rank == 1) EXINT_TRY(exint_reshape(call, a, &(exint_shape){2, {1, a_shape.dims[0]}}));
        if (b_shape.rank == 1) EXINT_TRY(exint_reshape(call, b, &(exint_shape){2, {b_shape.dims[0], 1}}));
        m->rows = a->shape.dims[a->shape.rank - 2];
        m->depth = a->shape.dims[a->shape.rank - 1];
        m->columns = b->shape.dims[b->shape.rank - 1];
        fits = m->depth == b->shape.dims[b->shape.rank - 2];
    }
    if (!fits)
        return exint_fail(call->error, EXINT_INVALID, "matrices of shapes %s and %s cannot be multiplied",
                          exint_shape_text(&a_shape).text, exint_shape_text(&b_shape).text);
    exint_shape a_batch = a->shape, b_batch = b->shape;
    a_batch.rank -= 2;
    b_batch.rank -= 2;
    EXINT_TRY(exint_shape_broadcast(&a_batch, &b_batch, &m->batch, call->error));
    m->result = m->batch;
    if (a_shape.rank > 1) m->result.dims[m->result.rank++] = m->rows;
    if (b_shape.rank > 1) m->result.dims[m->result.rank++] = m->columns;

    /* The quant still counts axes as the file does. */
    m->terms.channels = (size_t)m->columns;
    m->terms.weight_axis = m->right.transposed ? 0 : b_shape.rank - 1;
    if (b_shape.rank == 1 && b->form.quant && !exint_per_tensor(b->form.quant))
        return exint_decline(call, "its weights' scales do not go by output channel");
    return exint_shape_check(&m->result, call->error);
}

static exint_weights describe_weights(const exint_matrix_product *m) {
    const exint_view *b = &m->terms.w;
    return (exint_weights){.type = b->form.type,
                           .groups = 1,
                           .outputs = (size_t)m->columns,
                           .inputs = (size_t)m->depth,
                           .height = 1,
                           .width = 1,
                           .output_stride = b->strides[b->shape.rank - 1],
                           .input_stride = b->strides[b->shape.rank - 2],
                           .zero_count = m->terms.weight_zero_count};
}

/* One known matrix on the right: all the rows on the left are the pixels of a 1 x 1 convolution. */
static exint_status multiply_by_weights(exint_call *call, exint_matrix_product *m) {
    exint_product_terms *terms = &m->terms;
    int last = terms->x.shape.rank - 1;
    size_t pitch;
    EXINT_TRY(exint_arrange_pixels(call, &terms->x, last, &pitch));
    exint_weights weights = describe_weights(m);
    exint_window window = exint_window_of_rows(exint_shape_span(&terms->x.shape, 0, last), pitch, weights.outputs);
    return exint_add_product(call, terms, &weights, &window, terms->y.shape.rank - 1);
}

static exint_status finish_batch(exint_step *step, exint_builder *builder, exint_error *error) {
    exint_batch_product_step *p = step->params;
    EXINT_TRY(exint_product_create(builder->options.context, &p->problem, &p->product, error));
    step->scratch_bytes = exint_product_scratch_bytes(p->product);
    return EXINT_OK;
}

void exint_gather_batch_io(const exint_batch_product_step *p, const exint_view in[EXINT_BATCH_SLOTS],
                           exint_batch_io *all) {
    const exint_view *left_zero = &in[EXINT_BATCH_LEFT_ZERO], *right_zero = &in[EXINT_BATCH_RIGHT_ZERO];
    all->epilogue = p->epilogue;
    if (left_zero->buffer) all->epilogue.input_zero += exint_zero_in(left_zero);
    if (right_zero->buffer) all->right_zero = p->zeros[0] + exint_zero_in(right_zero);
    all->io = (exint_product_io){.a = in[EXINT_BATCH_LEFT].buffer ? exint_view_data(&in[EXINT_BATCH_LEFT]) : NULL,
                                 .b = exint_view_data(&in[EXINT_BATCH_RIGHT]),
                                 .offsets = p->offsets,
                                 .b_zeros = right_zero->buffer ? &all->right_zero : p->zeros,
                                 .epilogue = &all->epilogue};
}

static exint_status run_batch(const exint_step *step, const exint_run *run) {
    const exint_batch_product_step *p = step->params;
    exint_batch_io all;
    exint_gather_batch_io(p, step->in, &all);
    all.io.c = exint_view_data(step->out);
    all.io.scratch = run->scratch;
    exint_product_run(p->product, &all.io);
    return EXINT_OK;
}

static void destroy_batch(exint_step *step) {
    exint_batch_product_step *p = step->params;
    if (p->product) exint_product_destroy(p->product);
}

static exint_status multiply_batch(exint_call *call, exint_matrix_product *m) {
    static const exint_step_class class = {
        .operation = EXINT_STEP_BATCH_PRODUCT, .run = run_batch, .finish = finish_batch, .destroy = destroy_batch};
    exint_product_terms *terms = &m->terms;
    exint_view *a = &terms->x;
    int last = a->shape.rank - 1;
    if (exint_is_half(terms->w.form.type)) EXINT_TRY(exint_convert(call, &terms->w, exint_plain(EXINT_FLOAT32)));
    if ((m->depth > 1 && a->strides[last] != 1) || (m->rows > 1 && a->strides[last - 1] < m->depth))
        EXINT_TRY(exint_arrange(call, a, exint_row_major()));
    size_t count = exint_shape_count(&m->batch), pitch = (size_t)(m->rows > 1 ? a->strides[last - 1] : m->depth);
    exint_batch_product_step p = {.problem = {.count = count,
                                              .rows = (size_t)m->rows,
                                              .a_type = a->form.type,
                                              .a_pitch = pitch,
                                              .c_pitch = (size_t)m->columns,
                                              .b = describe_weights(m)},
                                  .epilogue = terms->epilogue,
                                  .zeros = terms->weight_zeros};

    exint_shape a_shape = stacked(m->batch, m->rows, m->depth), b_shape = stacked(m->batch, m->depth, m->columns);
    exint_view left = exint_view_broadcast(a, &a_shape), right = exint_view_broadcast(&terms->w, &b_shape);
    EXINT_TRY(exint_take(call, count, sizeof *p.offsets, (void *)&p.offsets));
    for (size_t i = 0; i < count; i++) {
        p.offsets[i].c = (ptrdiff_t)i * m->rows * m->columns;
        for (ptrdiff_t axis = m->batch.rank - 1, rest = (ptrdiff_t)i; axis >= 0; rest /= m->batch.dims[axis--]) {
            p.offsets[i].a += rest % m->batch.dims[axis] * left.strides[axis];
            p.offsets[i].b += rest % m->batch.dims[axis] * right.strides[axis];
        }
    }
    exint_view in[EXINT_BATCH_SLOTS] = {[EXINT_BATCH_LEFT] = *a,
                                        [EXINT_BATCH_RIGHT] = terms->w,
                                        [EXINT_BATCH_LEFT_ZERO] = terms->input_zero,
                                        [EXINT_BATCH_RIGHT_ZERO] = terms->weight_zero};
    exint_step step = {.class = &class,
                       .params = &p,
                       .in = in,
                       .out = &terms->y,
                       .in_count = EXINT_BATCH_SLOTS,
                       .out_count = 1,
                       .algorithm = "direct",
                       .is_product = true};
    step.multiply_adds = (uint64_t)exint_view_count(&terms->y) * (uint64_t)m->depth;
    return exint_add_step(call, &step, sizeof p);
}

exint_status exint_add_matmul(exint_call *call, exint_matrix_product *m, exint_view *result) {
    exint_product_terms *terms = &m->terms;
    exint_shape shape = stacked(m->batch, m->rows, m->columns);
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), &terms->y));
    bool has_weights = exint_is_known(&terms->w) && exint_shape_span(&terms->w.shape, 0, terms->w.shape.rank - 2) == 1;
    if (exint_view_count(&terms->y)) EXINT_TRY(has_weights ? multiply_by_weights(call, m) : multiply_batch(call, m));
    *result = terms->y;
    return exint_reshape(call, result, &m->result);
}

/* An addend that is no known bias is added to the float result. */
static exint_status add_afterwards(exint_call *call, exint_view *addend, float beta, exint_view *result) {
    exint_view factor;
    EXINT_TRY(exint_convert(call, addend, exint_plain(EXINT_FLOAT32)));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, beta, &factor));
    if (beta != 1) EXINT_TRY(exint_compute(call, EXINT_FN_MUL, addend, &factor, addend));
    return exint_compute(call, EXINT_FN_ADD, result, addend, result);
}

exint_status exint_add_scaled_matmul(exint_call *call, exint_matrix_product *m, exint_view *addend,
                                     exint_view *result) {
    if (addend) {
        exint_shape both;
        EXINT_TRY(exint_shape_broadcast(&addend->shape, &m->result, &both, call->error));
        if (!exint_shape_equal(&both, &m->result))
            return exint_fail(call->error, EXINT_INVALID,
                              "C has shape %s, which does not broadcast to the result's, %s",
                              exint_shape_text(&addend->shape).text, exint_shape_text(&m->result).text);
        if (exint_is_known(addend) && exint_shape_span(&addend->shape, 0, addend->shape.rank - 1) == 1)
            m->terms.bias = addend;
        else
            m->terms.y.form = exint_plain(EXINT_FLOAT32);
    }
    EXINT_TRY(exint_terms_scale(call, &m->terms));
    EXINT_TRY(exint_add_matmul(call, m, result));
    return addend && !m->terms.bias ? add_afterwards(call, addend, m->terms.beta, result) : EXINT_OK;
}

exint_status exint_multiply_matrices(exint_call *call, const exint_view *a, const exint_view *b,
                                     const exint_view *addend, exint_view *result) {
    exint_matrix_product m = {.terms = {.x = *a, .w = *b, .alpha = 1, .beta = 1, .y.form = result->form}};
    exint_view own_addend = addend ? *addend : (exint_view){0};
    EXINT_TRY(exint_fit_matrices(call, &m));
    return exint_add_scaled_matmul(call, &m, addend ? &own_addend : NULL, result);
}

/* Products by blocked weights. */
#include "ops/blocked.h"
#include "check.h"

static exint_field_matrix random_matrix(exint_type type, unsigned bits, size_t rows, size_t columns) {
    size_t count = type == EXINT_FLOAT32 ? rows * columns : exint_divide_up(rows * columns * bits, 8);
    exint_fields fields = {check_filled(type, count, (check_fill)check_size(0, CHECK_EXTREMES), 0), type, bits};
    return check_one_in(2) ? (exint_field_matrix){fields, 1, rows} : (exint_field_matrix){fields, columns, 1};
}

static float at(const exint_field_matrix *m, size_t row, size_t column) {
    return exint_field_at(&m->fields, row * m->row_stride + column * m->column_stride);
}

static float zero_at(const exint_blocked_weights *w, size_t block, size_t column) {
    return w->zeros.fields.data ? at(&w->zeros, block, column) : (float)(1 << (w->bits - 1));
}

static float sum_of_floats(const exint_blocked_weights *w, const float *x, size_t column) {
    float y = 0;
    for (size_t k = 0; k < w->depth; k++) {
        size_t block = w->groups ? (size_t)w->groups[k] : k / w->block;
        y = fmaf(x[k], (at(&w->codes, k, column) - zero_at(w, block, column)) * at(&w->scales, block, column), y);
    }
    return y;
}

static float sum_of_bytes(const exint_blocked_weights *w, const float *x, size_t column) {
    float y = 0;
    for (size_t first = 0, block = 0; first < w->depth; first += w->block, block++) {
        size_t end = exint_min(first + w->block, w->depth);
        float most = 0;
        for (size_t k = first; k < end; k++) most = fmaxf(most, fabsf(x[k]));
        float scale = most / INT8_MAX;
        int64_t dot = 0, sum = 0;
        for (size_t k = first; most > 0 && k < end; k++) {
            int64_t code = (int64_t)rintf(x[k] / scale);
            sum += code;
            dot += code * (int64_t)at(&w->codes, k, column);
        }
        y = fmaf(fmaf(-zero_at(w, block, column), (float)sum, (float)dot), scale * at(&w->scales, block, column), y);
    }
    return y;
}

static exint_blocked_weights random_weights(bool may_have_groups) {
    exint_blocked_weights w = {check_size(1, 150), check_size(1, check_one_in(4) ? 600 : 140), 16 * check_size(1, 5),
                               .bits = 2U << check_size(0, 2)};
    if (check_one_in(2))
        w.bits = check_one_in(3) ? 8 : 4, w.block = 32 * check_size(1, 2), w.depth = exint_round_up(w.depth, 4);
    size_t blocks = exint_divide_up(w.depth, w.block);
    w.codes = random_matrix(EXINT_UINT8, w.bits, w.depth, w.columns);
    w.scales = random_matrix(EXINT_FLOAT32, 0, blocks, w.columns);
    if (!check_one_in(3))
        w.zeros = random_matrix(check_one_in(2) ? EXINT_FLOAT32 : EXINT_UINT8, w.bits, blocks, w.columns);
    if (may_have_groups && check_one_in(4)) {
        int32_t *groups = check_buffer(w.depth * sizeof *groups);
        for (size_t k = 0; k < w.depth; k++) groups[k] = (int32_t)check_size(0, blocks - 1);
        w.groups = groups;
    }
    return w;
}

CHECK(blocked_products, 200) {
    exint_blocked_io io = {check_one_in(6) ? check_size(16, 70) : check_size(1, check_one_in(3) ? 1 : 9),
                           .is_quantized = t->index % 2};
    exint_blocked_weights w = random_weights(!io.is_quantized);
    exint_blocked blocked = exint_lay_out_blocked(t->context, &w);
    void *packed = check_buffer(blocked.panels * blocked.form.panel_bytes);
    check_that(exint_pack_blocked(t->context, &blocked, &w, packed, NULL) == EXINT_OK, "packing failed");
    blocked.packed = packed;

    io.pitch = w.depth + check_size(0, 2);
    size_t count = (io.rows - 1) * io.pitch + w.depth;
    float *x = check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0);
    for (size_t i = 0; t->index % 10 < 4 && i < count; i++) x[i] = (float)((int)(t->index % 3) - 1); /* extreme codes */
    io.x = x;
    if (io.is_quantized) {
        uint8_t *quantized = check_buffer(io.rows * exint_quantized_row_bytes(&blocked.form));
        exint_quantize_blocks(t->context, &blocked, io.rows, x, io.pitch, quantized);
        io.x = quantized;
    }
    if (check_one_in(2)) io.bias = check_filled(EXINT_FLOAT32, w.columns, CHECK_RANDOM, 0);
    float *want = check_buffer(io.rows * w.columns * sizeof *want);
    io.y = check_buffer(io.rows * w.columns * sizeof *io.y);
    io.scratch = check_buffer(exint_plan_blocked(t->context, &blocked, &io));
    exint_multiply_blocked(t->context, &blocked, &io);
    for (size_t r = 0; r < io.rows; r++)
        for (size_t c = 0; c < w.columns; c++) {
            float sum = (io.is_quantized ? sum_of_bytes : sum_of_floats)(&w, x + r * io.pitch, c);
            want[r * w.columns + c] = io.bias ? sum + io.bias[c] : sum;
        }
    check_equal("products", EXINT_FLOAT32, want, io.y, io.rows * w.columns);
}

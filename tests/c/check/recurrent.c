/* The gates of recurrent layers, and their product of a single row. */
#include "kernels/recurrent.h"
#include "check.h"
#include "kernels/gemm.h"
#include "numerics/float_functions.h"

#include <string.h>

static float *random_floats(size_t count) { return check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0); }

static float activate(const exint_gate_activation *a, float x) {
    const float alpha = a->coefficients.alpha, beta = a->coefficients.beta;
    switch (a->function) {
    case EXINT_GATE_SIGMOID: return exint_sigmoid(x);
    case EXINT_GATE_TANH: return exint_tanh(x);
    case EXINT_GATE_AFFINE: return alpha * x + beta;
    case EXINT_GATE_SCALED_TANH: return alpha * exint_tanh(beta * x);
    default: return exint_function_of(EXINT_FN_HARD_SIGMOID, x, alpha, beta);
    }
}

static float gate(const exint_gates *g, size_t activation, float sum) {
    return activate(&g->activations[activation], exint_clamp(sum, -g->clip, g->clip));
}

typedef struct {
    exint_gates gates;
    exint_gate_row row;
    float *hidden, *inner; /* what the row's should become */
} gate_case;

static gate_case make_case(const check *t, size_t gate_count) {
    const size_t size = t->index + 1, sums = gate_count * size;
    gate_case c = {.gates = {.size = size,
                             .clip = check_one_in(2) ? INFINITY : check_real(0.5F, 2),
                             .input_forget = check_one_in(2),
                             .linear_before_reset = check_one_in(2)},
                   .hidden = check_buffer(size * sizeof(float)),
                   .inner = check_buffer(size * sizeof(float))};
    c.gates.input_bias = random_floats(sums);
    c.gates.state_bias = random_floats(sums);
    c.gates.peepholes = check_one_in(2) ? random_floats(3 * size) : NULL;
    c.row.input_sums = random_floats(sums);
    c.row.state_sums = random_floats(sums);
    c.row.hidden = random_floats(size);
    c.row.inner = random_floats(size);
    for (size_t i = 0; i < EXINT_COUNT(c.gates.activations); i++) {
        exint_gate_activation *a = &c.gates.activations[i];
        a->function = (exint_gate_function)check_size(EXINT_GATE_SIGMOID, EXINT_GATE_ROW);
        a->row = exint_elementwise_kernels_for(t->isa)->rows[EXINT_FN_HARD_SIGMOID];
        a->coefficients.alpha = check_real(-1, 1);
        a->coefficients.beta = check_real(-1, 1);
    }
    memcpy(c.hidden, c.row.hidden, size * sizeof(float));
    memcpy(c.inner, c.row.inner, size * sizeof(float));
    return c;
}

static float input_part(const gate_case *c, size_t at) { return c->row.input_sums[at] + c->gates.input_bias[at]; }
static float state_part(const gate_case *c, size_t at) { return c->row.state_sums[at] + c->gates.state_bias[at]; }
static float sum_at(const gate_case *c, size_t at) { return state_part(c, at) + input_part(c, at); }

static void compare(const gate_case *c, exint_gate_fn *kernel) {
    kernel(&c->gates, &c->row);
    check_equal("hidden states", EXINT_FLOAT32, c->hidden, c->row.hidden, c->gates.size);
    check_equal("inner states", EXINT_FLOAT32, c->inner, c->row.inner, c->gates.size);
}

CHECK(rnn_gates, 40) {
    const gate_case c = make_case(t, 1);
    for (size_t i = 0; i < c.gates.size; i++) c.hidden[i] = gate(&c.gates, 0, sum_at(&c, i));
    compare(&c, exint_recurrent_kernels_for(t->isa)->rnn);
}

static float lstm_gate(const gate_case *c, size_t at, float cell) {
    return gate(&c->gates, 0, c->gates.peepholes ? fmaf(c->gates.peepholes[at], cell, sum_at(c, at)) : sum_at(c, at));
}

CHECK(lstm_gates, 40) {
    const gate_case c = make_case(t, 4);
    for (size_t i = 0, size = c.gates.size; i < size; i++) {
        float input = lstm_gate(&c, i, c.inner[i]);
        float forget = c.gates.input_forget ? 1 - input : lstm_gate(&c, 2 * size + i, c.inner[i]);
        c.inner[i] = fmaf(forget, c.inner[i], input * gate(&c.gates, 1, sum_at(&c, 3 * size + i)));
        c.hidden[i] = lstm_gate(&c, size + i, c.inner[i]) * activate(&c.gates.activations[2], c.inner[i]);
    }
    compare(&c, exint_recurrent_kernels_for(t->isa)->lstm);
}

CHECK(gru_gates, 40) {
    const gate_case c = make_case(t, 3);
    const size_t size = c.gates.size;
    for (size_t i = 0; i < size; i++) c.inner[i] = gate(&c.gates, 0, sum_at(&c, size + i)) * c.hidden[i];
    compare(&c, exint_recurrent_kernels_for(t->isa)->reset);
    for (size_t i = 0; i < size; i++) {
        float reset = c.gates.linear_before_reset ? gate(&c.gates, 0, sum_at(&c, size + i)) : 1;
        float candidate = gate(&c.gates, 1, reset * state_part(&c, 2 * size + i) + input_part(&c, 2 * size + i));
        c.hidden[i] = fmaf(gate(&c.gates, 0, sum_at(&c, i)), c.hidden[i] - candidate, candidate);
    }
    compare(&c, exint_recurrent_kernels_for(t->isa)->gru);
}

CHECK(multiply_rows, 30) {
    const size_t depth = t->index + 1, nr = exint_gemm_f32_kernels_for(t->isa)->nr, columns = EXINT_PANELS_A_ROW * nr;
    const size_t count = t->index % EXINT_FEW_ROWS + 1;
    const float *rows = random_floats(count * depth), *panels = random_floats(depth * columns);
    float *want = check_buffer(count * columns * sizeof *want), *got = check_buffer(count * columns * sizeof *got);
    for (size_t i = 0; i < count * columns; i++) {
        const size_t c = i % columns;
        want[i] = 0;
        for (size_t k = 0; k < depth; k++)
            want[i] = fmaf(rows[i / columns * depth + k], panels[(c / nr * depth + k) * nr + c % nr], want[i]);
    }
    exint_recurrent_kernels_for(t->isa)->multiply_rows(count, depth, rows, panels, got, columns);
    check_equal("sums", EXINT_FLOAT32, want, got, count * columns);
}

CHECK(multiply_codes, 40) {
    const size_t depth = 4 * (t->index / CHECK_FILL_COUNT + 1), nr = exint_gemm_f32_kernels_for(t->isa)->nr;
    const size_t columns = EXINT_PANELS_A_ROW * nr;
    const uint8_t zero = (uint8_t)(check_one_in(2) ? check_size(0, UINT8_MAX) : check_size(0, 1) * UINT8_MAX);
    const uint8_t *row = check_filled(EXINT_UINT8, depth, (check_fill)(t->index % CHECK_FILL_COUNT), zero);
    const int8_t *panels =
        check_filled(EXINT_INT8, depth * columns, check_one_in(2) ? CHECK_RANDOM : CHECK_EXTREMES, 0);
    int32_t *want = check_buffer(columns * sizeof *want), *got = check_buffer(columns * sizeof *got);
    for (size_t c = 0; c < columns; c++) {
        want[c] = 0;
        for (size_t k = 0; k < depth; k++)
            want[c] += (row[k] - zero) * panels[(c / nr * depth + k / 4 * 4) * nr + c % nr * 4 + k % 4];
    }
    exint_recurrent_kernels_for(t->isa)->multiply_codes(depth, row, zero, panels, got);
    check_equal("sums", EXINT_INT32, want, got, columns);
}

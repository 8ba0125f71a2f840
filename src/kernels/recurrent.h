/* One time step of a recurrent layer, for one sequence. docs/arithmetic.md has the formulas. */
#ifndef EXINT_KERNELS_RECURRENT_H
#define EXINT_KERNELS_RECURRENT_H

#include "kernels/elementwise.h"

#include <stdbool.h>

typedef enum {
    EXINT_GATE_SIGMOID,
    EXINT_GATE_TANH,
    EXINT_GATE_AFFINE,      /* alpha * x + beta */
    EXINT_GATE_SCALED_TANH, /* alpha * tanh(beta * x) */
    EXINT_GATE_ROW          /* whatever `row` computes */
} exint_gate_function;

typedef struct {
    exint_gate_function function;
    exint_row_fn *row;
    exint_coefficients coefficients;
} exint_gate_activation;

/* What is the same in every step of one direction. In all arrays the gates follow each other in ONNX's order, with
 * `size` floats each. */
typedef struct {
    size_t size;
    exint_gate_activation activations[3]; /* ONNX's f, g and h */
    float clip;                           /* bounds the input of every gate's activation; may be infinite */
    bool input_forget, linear_before_reset;
    const float *input_bias, *state_bias;
    const float *peepholes; /* may be NULL */
} exint_gates;

typedef struct {
    const float *input_sums, *state_sums; /* the products with W and with R */
    float *hidden;                        /* the state, which the step replaces */
    float *inner;                         /* an LSTM's cell, likewise; or a GRU's hidden state after its reset gate */
} exint_gate_row;

typedef void exint_gate_fn(const exint_gates *gates, const exint_gate_row *row);

enum { EXINT_PANELS_A_ROW = 4, EXINT_FEW_ROWS = 3 };

typedef struct {
    exint_gate_fn *rnn, *lstm, *gru;

    /* Writes only `inner`. Without linear_before_reset, the sums of a GRU's last gate are a product with that. */
    exint_gate_fn *reset;

    /* What the float microkernel of kernels/gemm.h gives for up to EXINT_FEW_ROWS dense rows of `depth` floats, and
     * EXINT_PANELS_A_ROW whole panels that follow each other. With one panel, so few rows have too few accumulators to
     * hide their latency. The rows of `sums` are `pitch` floats apart. */
    void (*multiply_rows)(size_t count, size_t depth, const float *rows, const float *panels, float *sums,
                          size_t pitch);

    /* The same for one row of codes less their zero point, where a microkernel on bytes widens both operands: it shares
     * that work among rows, and is slow on one. The panels are as wide as those of floats, with a `kr_bytes` of 4,
     * which divides `depth`. */
    void (*multiply_codes)(size_t depth, const uint8_t *row, uint8_t zero, const int8_t *panels, int32_t *sums);
} exint_recurrent_kernels;

EXINT_DECLARE_KERNELS(recurrent, EXINT_VECTOR_BUILDS)

#endif

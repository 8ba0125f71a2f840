/* RNN, LSTM and GRU, with weights of floats, or for an LSTM of bytes too. Time is cut into stretches. A stretch's
 * inputs are multiplied by W at once; then each of its steps multiplies the hidden state by R, and applies the gates.
 */
#ifndef EXINT_OPS_RECURRENT_H
#define EXINT_OPS_RECURRENT_H

#include "kernels/recurrent.h"
#include "ops/projection.h"

typedef enum { EXINT_CELL_RNN, EXINT_CELL_GRU, EXINT_CELL_LSTM } exint_cell;

static inline size_t exint_gate_count(exint_cell cell) {
    return cell == EXINT_CELL_LSTM ? 4 : cell == EXINT_CELL_GRU ? 3 : 1;
}

/* A GRU that resets its state before multiplying it has R in two parts. Other layers have only the first two. */
enum { EXINT_OF_INPUT, EXINT_OF_STATE, EXINT_OF_RESET_STATE, EXINT_PROJECTIONS };

typedef struct {
    bool is_reversed;
    exint_gates gates;                        /* without its arrays, which come with each run */
    exint_filter *filters[EXINT_PROJECTIONS]; /* NULL for one that the layer lacks */
    exint_projection projections[EXINT_PROJECTIONS];
} exint_direction;

typedef struct {
    exint_cell cell;
    size_t steps, batch, input_size, hidden_size; /* the batch and the hidden size are at least 1 */
    size_t direction_count;
    exint_direction directions[2];

    /* Set by exint_plan_recurrent, as are the projections. */
    size_t stretch;      /* in steps */
    bool runs_both_ways; /* at once, on different threads */
    size_t scratch_bytes;

    /* The scratch has a part for each direction, which begins with the hidden state, and then the input's codes. */
    size_t inner_at, state_codes_at, state_sums_at, inputs_at, input_sums_at, projection_at, direction_bytes;
} exint_recurrent;

exint_status exint_plan_recurrent(const exint_context *context, exint_recurrent *layer, exint_error *error);

/* Arrays are row-major, with ONNX's axes for layout 0, unless they have strides. */
typedef struct {
    const float *x;         /* row-major too if the weights are bytes */
    ptrdiff_t x_strides[2]; /* of time and of the batch, in floats */
    const float *bias;
    const float *peepholes;  /* may be NULL */
    const int64_t *lengths;  /* may be NULL */
    const float *initial[2]; /* the hidden state and an LSTM's cell; NULL for zeros */

    /* For bytes, the scales of W and of R, and how many each direction has. */
    const float *scales[2];
    size_t scale_counts[2];

    float *y;
    ptrdiff_t y_strides[3]; /* of time, of the directions and of the batch */
    float *last[2];         /* as `initial`; the second is NULL but for an LSTM */
    void *scratch;
} exint_recurrent_io;

/* Fails if a length is out of range, or if the context's progress callback cancels it between two stretches. */
exint_status exint_run_recurrent(const exint_context *context, const exint_recurrent *layer,
                                 const exint_recurrent_io *io, exint_error *error);

#endif

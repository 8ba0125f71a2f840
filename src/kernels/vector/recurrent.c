#include "kernels/recurrent.h"

#include "kernels/exp_simd.h"
#include "kernels/gemm_widened.h"
#include "kernels/tanh_simd.h"

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

/* A vector's worth of a row's hidden units, or the last few. */
typedef struct {
    const exint_gates *gates;
    const exint_gate_row *row;
    size_t first, count;
} units;

INLINE vf32 load(units u, const float *array, size_t gate) {
    const float *from = array + gate * u.gates->size + u.first;
    return u.count == LANES ? f32_load(from) : f32_load_part(from, u.count);
}

INLINE void store(units u, float *array, vf32 values) {
    if (u.count == LANES)
        f32_store(array + u.first, values);
    else
        f32_store_part(array + u.first, values, u.count);
}

static __attribute__((noinline, cold)) vf32 activate_rarely(const exint_gate_activation *a, vf32 x) {
    if (a->function == EXINT_GATE_AFFINE) return a->coefficients.alpha * x + a->coefficients.beta;
    if (a->function == EXINT_GATE_SCALED_TANH) return a->coefficients.alpha * f32_tanh(a->coefficients.beta * x);
    float lanes[LANES];
    f32_store(lanes, x);
    a->row(LANES, lanes, (const void *[]){lanes}, &a->coefficients);
    return f32_load(lanes);
}

INLINE vf32 activate(const exint_gate_activation *a, vf32 x) {
    if (a->function == EXINT_GATE_SIGMOID) return 1 / (1 + f32_exp(-x));
    return a->function == EXINT_GATE_TANH ? f32_tanh(x) : activate_rarely(a, x);
}

INLINE vf32 clip_and_activate(units u, size_t activation, vf32 sum) {
    vf32 clip = f32_splat(u.gates->clip);
    return activate(&u.gates->activations[activation], f32_clamp(sum, -clip, clip));
}

INLINE vf32 input_part(units u, size_t gate) {
    return load(u, u.row->input_sums, gate) + load(u, u.gates->input_bias, gate);
}

INLINE vf32 state_part(units u, size_t gate) {
    return load(u, u.row->state_sums, gate) + load(u, u.gates->state_bias, gate);
}

INLINE vf32 gate_sum(units u, size_t gate) { return state_part(u, gate) + input_part(u, gate); }

INLINE vf32 lstm_gate(units u, size_t gate, vf32 cell) {
    vf32 sum = gate_sum(u, gate);
    if (u.gates->peepholes) sum = f32_fma(load(u, u.gates->peepholes, gate), cell, sum);
    return clip_and_activate(u, 0, sum);
}

INLINE void rnn_units(units u) { store(u, u.row->hidden, clip_and_activate(u, 0, gate_sum(u, 0))); }

INLINE void lstm_cell_units(units u) {
    vf32 cell = load(u, u.row->inner, 0), input = lstm_gate(u, LSTM_INPUT, cell);
    vf32 forget = u.gates->input_forget ? 1 - input : lstm_gate(u, LSTM_FORGET, cell);
    vf32 candidate = clip_and_activate(u, 1, gate_sum(u, LSTM_CANDIDATE));
    store(u, u.row->inner, f32_fma(forget, cell, input * candidate));
}

INLINE void lstm_hidden_units(units u) {
    vf32 cell = load(u, u.row->inner, 0);
    store(u, u.row->hidden, lstm_gate(u, LSTM_OUTPUT, cell) * activate(&u.gates->activations[2], cell));
}

INLINE vf32 gru_gate(units u, size_t gate) { return clip_and_activate(u, 0, gate_sum(u, gate)); }

INLINE void reset_units(units u) { store(u, u.row->inner, gru_gate(u, GRU_RESET) * load(u, u.row->hidden, 0)); }

INLINE void gru_units(units u) {
    vf32 recalled = state_part(u, GRU_CANDIDATE);
    if (u.gates->linear_before_reset) recalled *= gru_gate(u, GRU_RESET);
    vf32 candidate = clip_and_activate(u, 1, recalled + input_part(u, GRU_CANDIDATE));
    store(u, u.row->hidden, f32_fma(gru_gate(u, GRU_UPDATE), load(u, u.row->hidden, 0) - candidate, candidate));
}

INLINE void for_all_units(void (*update)(units), const exint_gates *gates, const exint_gate_row *row) {
    size_t first = 0;
    for (; gates->size - first >= LANES; first += LANES)
        update((units){.gates = gates, .row = row, .first = first, .count = LANES});
    if (first < gates->size) update((units){.gates = gates, .row = row, .first = first, .count = gates->size - first});
}

static void rnn(const exint_gates *gates, const exint_gate_row *row) { for_all_units(rnn_units, gates, row); }
static void gru(const exint_gates *gates, const exint_gate_row *row) { for_all_units(gru_units, gates, row); }
static void reset(const exint_gates *gates, const exint_gate_row *row) { for_all_units(reset_units, gates, row); }

/* In one loop, the chain from a gate's sum to the hidden state is too long for a core to overlap with the next. */
static void lstm(const exint_gates *gates, const exint_gate_row *row) {
    for_all_units(lstm_cell_units, gates, row);
    for_all_units(lstm_hidden_units, gates, row);
}

enum { VECTORS = EXINT_PANELS_A_ROW * NV };

/* The first two are constants. */
INLINE void multiply_vectors(size_t count, size_t vectors, size_t depth, const float *rows, const float *panels,
                             float *sums, size_t pitch) {
    vf32 totals[EXINT_FEW_ROWS][VECTORS];
    EXINT_UNROLLED (r, count)
        EXINT_UNROLLED (i, vectors) totals[r][i] = f32_splat(0);
    for (size_t k = 0; k < depth; k++)
        EXINT_UNROLLED (i, vectors) {
            vf32 weights = f32_load(panels + (i / NV * depth + k) * NR + i % NV * LANES);
            EXINT_UNROLLED (r, count) totals[r][i] = f32_fma(f32_splat(rows[r * depth + k]), weights, totals[r][i]);
        }
    EXINT_UNROLLED (r, count)
        EXINT_UNROLLED (i, vectors) f32_store(sums + r * pitch + i * LANES, totals[r][i]);
}

static void multiply_rows(size_t count, size_t depth, const float *rows, const float *panels, float *sums,
                          size_t pitch) {
    assert(count > 0 && count <= EXINT_FEW_ROWS);
    EXINT_UNROLLED (less_one, EXINT_FEW_ROWS) {
        const size_t parts = less_one == 0 ? 1 : 2; /* as few as fit the registers */
        for (size_t part = 0; count == less_one + 1 && part < parts; part++)
            multiply_vectors(less_one + 1, VECTORS / parts, depth, rows,
                             panels + part * (EXINT_PANELS_A_ROW / parts) * depth * NR,
                             sums + part * (VECTORS / parts) * LANES, pitch);
    }
}

static void multiply_codes(size_t depth, const uint8_t *row, uint8_t zero, const int8_t *panels, int32_t *sums) {
    assert(depth % 4 == 0);
    vi32 totals[VECTORS];
    EXINT_UNROLLED (i, VECTORS) totals[i] = (vi32){0};
    for (size_t k = 0; k < depth; k += 4) {
        vu16 pairs = (vu16)vec_splat_word(row + k);
        vi32 even = (vi32)((vi16)(pairs & 0xFF) - i16_splat(zero)), odd = (vi32)((vi16)(pairs >> 8) - i16_splat(zero));
        EXINT_UNROLLED (i, VECTORS) {
            vi32 weights = vec_load(panels + (i / NV * depth + k) * NR + i % NV * VEC_BYTES);
            totals[i] = dot2(dot2(totals[i], even, widen_weights(weights, 0)), odd, widen_weights(weights, 1));
        }
    }
    EXINT_UNROLLED (i, VECTORS) vec_store(sums + i * LANES, totals[i]);
}

const exint_recurrent_kernels EXINT_KERNELS(recurrent) = {.rnn = rnn,
                                                          .lstm = lstm,
                                                          .gru = gru,
                                                          .reset = reset,
                                                          .multiply_rows = multiply_rows,
                                                          .multiply_codes = multiply_codes};

#include "kernels/formula.h"

#include "kernels/brief_functions_simd.h"
#include "kernels/half_simd.h"

enum { MOST_VECTORS = 8 }; /* enough to hide the choice of a term's code, and the latency of its instructions */

/* The elements that go through the terms together: whole vectors, or a part of one. */
typedef struct {
    size_t vectors, lanes; /* constants, but for the lanes of a part */
    size_t first;
    void *const *places;
} batch;

INLINE float *vector_at(batch b, int8_t place, size_t i) { return (float *)b.places[place] + b.first + i * LANES; }
INLINE uint8_t *bytes_at(batch b, int8_t place) { return (uint8_t *)b.places[place] + b.first; }

INLINE void take(batch b, const exint_term_operand *operand, vf32 *x) {
    if (operand->place == EXINT_NO_PLACE)
        EXINT_UNROLLED (i, b.vectors) x[i] = f32_splat(operand->number);
    else
        EXINT_UNROLLED (i, b.vectors) x[i] = f32_load_part(vector_at(b, operand->place, i), b.lanes);
}

INLINE void with_numbers(lanes_fn *f, batch b, float alpha, float beta, vf32 *x) {
    EXINT_UNROLLED (i, b.vectors) x[i] = f(x[i], f32_splat(alpha), f32_splat(beta));
}

INLINE void with_operand(lanes_fn *f, batch b, const exint_term_operand *operand, vf32 *x) {
    if (operand->place == EXINT_NO_PLACE)
        with_numbers(f, b, operand->number, 0, x);
    else
        EXINT_UNROLLED (i, b.vectors) x[i] = f(x[i], f32_load_part(vector_at(b, operand->place, i), b.lanes), x[i]);
}

INLINE vi32 zeros_of(batch b, const exint_term *term, size_t i) {
    return vec_load_part(vector_at(b, term->operands[2].place, i), b.lanes * sizeof(int32_t));
}

INLINE void dequantize(batch b, const exint_term *term, vf32 *x) {
    const uint8_t *from = bytes_at(b, term->operands->place);
    vi32 codes[MOST_VECTORS];
    EXINT_UNROLLED (i, b.vectors) codes[i] = i32_load_u8(from + i * LANES, b.lanes);
    if (term->flip)
        EXINT_UNROLLED (i, b.vectors) codes[i] ^= term->flip;
    if (term->count > 2)
        EXINT_UNROLLED (i, b.vectors) codes[i] -= zeros_of(b, term, i);
    EXINT_UNROLLED (i, b.vectors) x[i] = f32_from_i32(codes[i] - term->codes.zero);
    with_operand(mul_lanes, b, &term->operands[1], x);
}

/* Whatever the zero point, 256 steps from it are beyond the bounds. So the exact clamp can wait for the bytes. */
INLINE void quantize(batch b, const exint_term *term, vf32 *x) {
    vi32 steps[MOST_VECTORS] = {0};
    with_operand(div_lanes, b, &term->operands[1], x);
    EXINT_UNROLLED (i, b.vectors) steps[i] = i32_clamp_and_round(x[i], f32_splat(-256), f32_splat(256), EXINT_TO_EVEN);
    if (term->count > 2)
        EXINT_UNROLLED (i, b.vectors) steps[i] += zeros_of(b, term, i);
    const vu8 low = u8_splat((uint8_t)term->codes.low), high = u8_splat((uint8_t)term->codes.high);
    const vi16 zero = i16_splat((int16_t)term->codes.zero);
    const size_t together = b.vectors < 4 ? b.vectors : 4;
    uint8_t *to = bytes_at(b, term->place);
    EXINT_UNROLLED (i, b.vectors / together) {
        vu8 codes = u8_min(u8_max(u8_from_four(steps + 4 * i, zero), low), high);
        vec_store_piece(to + i * VEC_BYTES, (vi32)codes, 0, 4 / together, together * b.lanes);
    }
}

INLINE void multiply_add(batch b, const exint_term *term, vf32 *x) {
    EXINT_UNROLLED (i, b.vectors)
        x[i] = f32_fma(x[i], f32_load_part(vector_at(b, term->operands[1].place, i), b.lanes),
                       f32_load_part(vector_at(b, term->operands[2].place, i), b.lanes));
}

INLINE void apply(batch b, const exint_term *term, vf32 *x) {
    const exint_coefficients *c = &term->coefficients;
    const exint_term_operand *second = &term->operands[1];
    switch (term->function) {
    case EXINT_FN_LEAKY_RELU: with_numbers(leaky_relu_lanes, b, c->alpha, 0, x); break;
    case EXINT_FN_HARD_SIGMOID: with_numbers(hard_sigmoid_lanes, b, c->alpha, c->beta, x); break;
    case EXINT_FN_HARD_SWISH: with_numbers(hard_swish_lanes, b, 0, 0, x); break;
    case EXINT_FN_CLAMP: with_numbers(clamp_lanes, b, c->alpha, c->beta, x); break;
    case EXINT_FN_ADD: with_operand(add_lanes, b, second, x); break;
    case EXINT_FN_SUB: with_operand(sub_lanes, b, second, x); break;
    case EXINT_FN_MUL: with_operand(mul_lanes, b, second, x); break;
    case EXINT_FN_DIV: with_operand(div_lanes, b, second, x); break;
    case EXINT_FN_MIN: with_operand(min_lanes, b, second, x); break;
    case EXINT_FN_MAX: with_operand(max_lanes, b, second, x); break;
    case EXINT_FN_PRELU: with_operand(leaky_relu_lanes, b, second, x); break;
    case EXINT_FN_MULTIPLY_ADD: multiply_add(b, term, x); break;
    default: assert(term->function == EXINT_FN_IDENTITY);
    }
    if (!c->precision) return;
    if (c->precision == EXINT_FLOAT16)
        EXINT_UNROLLED (i, b.vectors) x[i] = f32_round_to(EXINT_FLOAT16, x[i]);
    else
        EXINT_UNROLLED (i, b.vectors) x[i] = f32_round_to(EXINT_BFLOAT16, x[i]);
}

INLINE void evaluate(batch b, const exint_term *terms, const exint_term *end) {
    vf32 x[MOST_VECTORS] = {0};
    for (const exint_term *term = terms; term < end; term++) {
        if (term->kind == EXINT_TERM_DEQUANTIZE) {
            dequantize(b, term, x);
        } else {
            if (!term->continues) take(b, term->operands, x);
            if (term->kind == EXINT_TERM_QUANTIZE) {
                quantize(b, term, x);
                return;
            }
            apply(b, term, x);
        }
        if (term->is_stored) {
            float *to = vector_at(b, term->place, 0);
            EXINT_UNROLLED (i, b.vectors) f32_store_part(to + i * LANES, x[i], b.lanes);
        }
    }
}

static __attribute__((noinline)) void evaluate_rest(size_t first, size_t count, const exint_term *terms,
                                                    const exint_term *end, void *const *places) {
    for (; count - first >= 2 * LANES; first += 2 * LANES)
        evaluate((batch){.vectors = 2, .lanes = LANES, .first = first, .places = places}, terms, end);
    for (; first < count; first += LANES)
        evaluate((batch){.vectors = 1, .lanes = vec_left(first, count, LANES), .first = first, .places = places}, terms,
                 end);
}

static void chain(size_t count, const exint_term *terms, size_t term_count, void *const *places) {
    assert(term_count > 0 && !terms->continues);
    const exint_term *end = terms + term_count;
    size_t first = 0;
    for (; count - first >= MOST_VECTORS * LANES; first += MOST_VECTORS * LANES)
        evaluate((batch){.vectors = MOST_VECTORS, .lanes = LANES, .first = first, .places = places}, terms, end);
    if (first < count) evaluate_rest(first, count, terms, end, places);
}

const exint_formula_kernels EXINT_KERNELS(formula) = {.chain = chain};

#include "kernels/formula.h"

#include "kernels/brief_functions_simd.h"
#include "kernels/half_simd.h"

enum { MOST_VECTORS = 8 }; /* enough to hide the choice of a term's code, and the latency of its instructions */

/* The elements that go through the terms together: whole vectors, or a part of one. */
typedef struct {
    size_t vectors, lanes; /* constants, but for the lanes of a part */
    size_t first;
    float *const *places;
} batch;

INLINE float *vector_at(batch b, int8_t place, size_t i) { return b.places[place] + b.first + i * LANES; }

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
    default: assert(term->function == EXINT_FN_IDENTITY);
    }
    if (!c->precision) return;
    if (c->precision == EXINT_FLOAT16)
        EXINT_UNROLLED (i, b.vectors) x[i] = f32_round_to(EXINT_FLOAT16, x[i]);
    else
        EXINT_UNROLLED (i, b.vectors) x[i] = f32_round_to(EXINT_BFLOAT16, x[i]);
}

INLINE void evaluate(batch b, const exint_term *terms, const exint_term *end) {
    vf32 x[MOST_VECTORS];
    take(b, terms->operands, x);
    for (const exint_term *term = terms;;) {
        apply(b, term, x);
        if (term->is_stored) {
            float *to = vector_at(b, term->place, 0);
            EXINT_UNROLLED (i, b.vectors) f32_store_part(to + i * LANES, x[i], b.lanes);
        }
        if (++term == end) return;
        if (!term->continues) take(b, term->operands, x);
    }
}

static __attribute__((noinline)) void evaluate_rest(size_t first, size_t count, const exint_term *terms,
                                                    const exint_term *end, float *const *places) {
    for (; count - first >= 2 * LANES; first += 2 * LANES)
        evaluate((batch){.vectors = 2, .lanes = LANES, .first = first, .places = places}, terms, end);
    for (; first < count; first += LANES)
        evaluate((batch){.vectors = 1, .lanes = vec_left(first, count, LANES), .first = first, .places = places}, terms,
                 end);
}

static void chain(size_t count, const exint_term *terms, size_t term_count, float *const *places) {
    assert(term_count > 0 && !terms->continues);
    const exint_term *end = terms + term_count;
    size_t first = 0;
    for (; count - first >= MOST_VECTORS * LANES; first += MOST_VECTORS * LANES)
        evaluate((batch){.vectors = MOST_VECTORS, .lanes = LANES, .first = first, .places = places}, terms, end);
    if (first < count) evaluate_rest(first, count, terms, end, places);
}

const exint_formula_kernels EXINT_KERNELS(formula) = {.chain = chain};

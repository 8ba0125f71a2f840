/* A strip of one or two vectors of channels goes down the rows, four vectors at a time, which make one of bytes. */
#include "kernels/activation.h"

#include "kernels/activations_simd.h"
#include "kernels/brief_functions_simd.h"
#include "kernels/lanes_simd.h"

typedef struct {
    vi32 bias[2];
    vf32 scales[2], offsets[2], slopes[2], gains[2], divisors[2];
    vf32 factors[2][2]; /* a little less and a little more than gain / divisor */
    vf32 low, high;
    vi16 zeros;
    vu8 lowest, highest;
    const exint_activation *activation;
    size_t columns;
} strip;

/* The rows that go together. Past the tile's last row, that one is repeated. */
typedef struct {
    const char *sums[4];
    const uint8_t *residuals[4];
} row_group;

INLINE vf32 scaled_sums(size_t nv, const strip *s, const row_group *rows, size_t i) {
    vi32 sums = i32_add_wrapping(vec_load(rows->sums[i / nv] + i % nv * VEC_BYTES), s->bias[i % nv]);
    return f32_fma(f32_from_i32(sums), s->scales[i % nv], s->offsets[i % nv]);
}

INLINE void activate(size_t nv, const strip *s, vf32 x[4]) {
    vf32 sigmoids[4];
    switch (s->activation->function) {
    case EXINT_FN_SWISH:
        EXINT_UNROLLED (i, 4) sigmoids[i] = x[i];
        f32_sigmoids(4, sigmoids);
        EXINT_UNROLLED (i, 4) x[i] *= sigmoids[i];
        break;
    case EXINT_FN_HARD_SWISH:
        EXINT_UNROLLED (i, 4) x[i] = hard_swish_lanes(x[i], x[i], x[i]);
        break;
    case EXINT_FN_PRELU:
        EXINT_UNROLLED (i, 4) x[i] = leaky_relu_lanes(x[i], s->slopes[i % nv], x[i]);
        break;
    default: assert(s->activation->function == EXINT_FN_IDENTITY);
    }
}

/* Gives the steps from the zero point. Whatever that is, 256 of them are beyond the bounds. */
INLINE void find_steps(size_t nv, const strip *s, const row_group *rows, bool has_residual, vi32 steps[4]) {
    vf32 x[4];
    EXINT_UNROLLED (i, 4) x[i] = f32_clamp(scaled_sums(nv, s, rows, i), s->low, s->high);
    activate(nv, s, x);
    EXINT_UNROLLED (i, 4) x[i] *= s->gains[i % nv];
    if (has_residual)
        EXINT_UNROLLED (i, 4) {
            vi32 codes = i32_load_u8(rows->residuals[i / nv] + i % nv * LANES, nv == 1 ? s->columns : LANES);
            x[i] += f32_from_i32(codes - s->activation->residual_zero) * s->activation->residual_scale;
        }
    EXINT_UNROLLED (i, 4)
        steps[i] = i32_clamp_and_round(x[i] / s->divisors[i % nv], f32_splat(-256), f32_splat(256), EXINT_TO_EVEN);
}

INLINE bool is_all_zeros(vi32 v) {
#if VEC_BYTES == 64
    return !_mm512_test_epi32_mask((native)v, (native)v);
#elif VEC_BYTES == 32
    return _mm256_testz_si256((native)v, (native)v);
#else
    return holds_in_all_lanes(v == 0);
#endif
}

/* A code needs far fewer digits than exint_sigmoid has. So SiLU is estimated, and the exact quotient lies between the
 * estimate's products with the two factors. Rounding is monotonic: if those give one code, that is the exact one.
 *
 * The estimate is within 4.2e-6 of the exact SiLU, relatively, for every float from -80 up whose SiLU is not tiny. The
 * six roundings in the two ways to the quotient add 3.6e-7. For other floats, `can_estimate` makes both codes 0. */
static const float estimate_margin = 6e-6F;

INLINE void estimate_silus(size_t nv, const strip *s, const row_group rows, vf32 x[4]) {
    const float terms[] = {0.00957008265F, 0.0559180267F, 0.240247458F, 0.693121791F,
                           0.999999285F}; /* of 2^x, from -0.5 to 0.5 */
    const float rounder = EXINT_ROUNDER + 127;
    vf32 fractions[4], powers[4], series[4];
    EXINT_UNROLLED (i, 4) {
        x[i] = scaled_sums(nv, s, &rows, i);
        vf32 bounded = f32_min(f32_max(x[i], f32_splat(-80)), f32_splat(80));
        vf32 rounded = f32_fma(bounded, f32_splat(-EXINT_LOG2_E), f32_splat(rounder));
        fractions[i] = f32_in_register(f32_fma(bounded, f32_splat(-EXINT_LOG2_E), rounder - rounded));
        powers[i] = (vf32)((vu32)rounded << 23);
    }
    f32_polynomials(4, fractions, sizeof terms / sizeof *terms, terms, 1, series);
    EXINT_UNROLLED (i, 4) x[i] /= f32_fma(series[i], powers[i], f32_splat(1));
}

/* False if a code is in doubt, which is about one in 10,000. */
INLINE bool round_estimates(size_t nv, const strip *s, const vf32 silus[4], vi32 steps[4]) {
    vi32 others[4];
    EXINT_UNROLLED (i, 4) {
        steps[i] = i32_round(silus[i] * s->factors[0][i % nv]);
        others[i] = i32_round(silus[i] * s->factors[1][i % nv]);
    }
    return is_all_zeros((vi32)((i16_narrow(steps[0], steps[1]) ^ i16_narrow(others[0], others[1])) |
                               (i16_narrow(steps[2], steps[3]) ^ i16_narrow(others[2], others[3]))));
}

INLINE vf32 magnitude(vf32 x) { return (vf32)((vi32)x & INT32_MAX); }

/* Whether no sum can make a quotient overflow, and none that matters can underflow on the way. */
INLINE bool can_estimate(size_t nv, const strip *s) {
    vi32 fits = (s->low == -INFINITY) & (s->high == INFINITY);
    EXINT_UNROLLED (j, nv) {
        vf32 most = magnitude(s->scales[j]) * 0x1p31F + magnitude(s->offsets[j]), factor = magnitude(s->factors[1][j]);
        fits &= (most < 0x1p40F) & (factor < 0x1p40F) & (most * factor < 0x1p30F);
        fits &= (s->divisors[j] > 0x1p-40F) & (s->divisors[j] < 0x1p40F);
    }
    return is_all_zeros(~fits);
}

/* The lanes past `count` get the `spare` number. */
INLINE vf32 load_channels(exint_channel_numbers numbers, size_t channel, size_t count, float spare) {
    vf32 given = numbers.array ? f32_load_part(numbers.array + channel, count) : f32_splat(numbers.number);
    return count == LANES ? given : f32_select(first_lanes(count), given, f32_splat(spare));
}

/* Only a strip of one vector may have spare lanes. They give 0. */
INLINE void load_strip(size_t nv, const exint_epilogue_params *f, size_t channel, strip *s) {
    const exint_activation *a = s->activation;
    const size_t count = nv == 1 ? s->columns : LANES;
    vi32 zeros[2];
    EXINT_UNROLLED (j, nv) {
        const size_t c = channel + j * LANES;
        s->bias[j] = vec_load(f->bias + c);
        s->scales[j] = load_channels((exint_channel_numbers){.array = f->scales}, c, count, 0);
        s->offsets[j] = load_channels((exint_channel_numbers){.array = f->offsets}, c, count, 0);
        s->slopes[j] = load_channels(a->slopes, c, count, 0);
        s->gains[j] = load_channels(a->gains, c, count, 0);
        s->divisors[j] = load_channels(a->scales, c, count, 1);
        EXINT_UNROLLED (side, 2)
            s->factors[side][j] = s->gains[j] / s->divisors[j] * (side ? 1 + estimate_margin : 1 - estimate_margin);
        zeros[j] = a->codes.zero + (a->zeros ? vec_load_part(a->zeros + c, count * sizeof(int32_t)) : (vi32){0});
    }
    s->zeros = i16_narrow(zeros[0], zeros[nv - 1]);
    s->low = f32_splat(f->lows[channel]), s->high = f32_splat(f->highs[channel]);
    s->lowest = u8_splat((uint8_t)a->codes.low), s->highest = u8_splat((uint8_t)a->codes.high);
}

INLINE row_group rows_from(size_t nv, const exint_epilogue_tile *t, size_t first, size_t column) {
    row_group rows;
    EXINT_UNROLLED (r, 4 / nv) {
        size_t row = first + r < t->rows ? first + r : first;
        rows.sums[r] = (const char *)t->sums + row * t->sums_pitch + column * sizeof(int32_t);
        rows.residuals[r] = t->residual ? (const uint8_t *)t->residual + row * t->residual_pitch + column : NULL;
    }
    return rows;
}

INLINE void store_codes(size_t nv, const strip *s, const exint_epilogue_tile *t, size_t row, size_t column,
                        const vi32 steps[4]) {
    const vu8 codes = u8_min(u8_max(u8_from_four(steps, s->zeros), s->lowest), s->highest);
    uint8_t *to = (uint8_t *)t->output + row * t->output_pitch + column;
    EXINT_UNROLLED (r, 4 / nv)
        if (row + r < t->rows)
            vec_store_piece(to + r * t->output_pitch, (vi32)codes, r, 4 / nv, nv == 1 ? s->columns : 2 * LANES);
}

/* Gives the row at which it has met a doubt, or else the end. Rows are rounded while the next ones are divided. */
INLINE size_t estimate_rows(size_t nv, const strip *s, const exint_epilogue_tile *t, size_t row, size_t column) {
    vf32 silus[4], next[4];
    estimate_silus(nv, s, rows_from(nv, t, row, column), next);
    for (; row < t->rows; row += 4 / nv) {
        vi32 steps[4];
        EXINT_UNROLLED (i, 4) silus[i] = next[i];
        if (row + 4 / nv < t->rows) estimate_silus(nv, s, rows_from(nv, t, row + 4 / nv, column), next);
        if (!round_estimates(nv, s, silus, steps)) break;
        store_codes(nv, s, t, row, column, steps);
    }
    return row;
}

INLINE void apply_to_strip(size_t nv, const exint_epilogue_params *params, const exint_activation *activation,
                           const exint_epilogue_tile *tile, size_t column) {
    const exint_epilogue_tile t = *tile; /* copies, which stores to the output cannot change */
    const exint_activation a = *activation;
    strip s;
    s.activation = &a;
    s.columns = vec_left(column, t.columns, nv * LANES);
    load_strip(nv, params, t.channel + column, &s);
    const bool estimates = a.function == EXINT_FN_SWISH && !t.residual && can_estimate(nv, &s);
    for (size_t row = 0; row < t.rows; row += 4 / nv) {
        if (estimates) row = estimate_rows(nv, &s, &t, row, column);
        if (row >= t.rows) break;
        const row_group rows = rows_from(nv, &t, row, column);
        vi32 steps[4];
        find_steps(nv, &s, &rows, t.residual, steps);
        store_codes(nv, &s, &t, row, column, steps);
    }
}

static void apply(const exint_epilogue_params *params, const exint_activation *activation,
                  const exint_epilogue_tile *tile) {
    size_t column = 0;
#if !defined(EXINT_FOR_portable) /* which is kept small */
    for (; tile->columns - column >= 2 * LANES; column += 2 * LANES)
        apply_to_strip(2, params, activation, tile, column);
#endif
    for (; column < tile->columns; column += LANES) apply_to_strip(1, params, activation, tile, column);
}

const exint_activation_kernels EXINT_KERNELS(activation) = {.apply = apply};

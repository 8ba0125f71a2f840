#include "kernels/epilogue.h"

#include "kernels/simd.h"
#include "kernels/tanh_simd.h"

typedef enum { TO_SUMS, TO_FLOATS, TO_BYTES, TO_WORDS } output_kind;

static __attribute__((noinline)) vf32 add_without_wrapping(vi32 sums, const int32_t *bias) {
    vf32 totals = {0};
    for (size_t i = 0; i < LANES; i++) totals[i] = (float)((int64_t)sums[i] + bias[i]);
    return totals;
}

INLINE vi32 add_residual(const exint_epilogue_params *f, vi32 codes, const uint8_t *residual, size_t count) {
    const exint_add_params *p = &f->add;
    int32_t flip = f->output_type == EXINT_INT8 ? 0x80 : 0;
    vf32 scaled = f32_from_i32(codes - p->a_zero) * p->a_ratio +
                  f32_from_i32((i32_load_u8(residual, count) ^ flip) - (p->b_zero + flip)) * p->b_ratio;
    vf32 low = f32_splat((float)(p->codes.low - p->codes.zero)),
         high = f32_splat((float)(p->codes.high - p->codes.zero));
    return i32_clamp_and_round(scaled, low, high, EXINT_TO_EVEN) + p->codes.zero;
}

/* Takes off what the weights' zero points added to one row's sums. */
INLINE vi32 less_weight_zeros(vi32 sums, vi32 weight_zeros, const exint_epilogue_tile *t, size_t row) {
    return (vi32)((vu32)sums - (vu32)weight_zeros * (uint32_t)t->row_sums[row * (t->sums_pitch / 4)]);
}

/* One vector of columns, down all rows. `is_simple` promises no weight zero points, late bias or tanh. */
INLINE void apply_to_columns(output_kind kind, bool is_simple, const exint_epilogue_params *f,
                             const exint_epilogue_tile *t, size_t column, size_t count) {
    size_t c = t->channel + column, size = kind == TO_BYTES ? 1 : 4;
    if (kind == TO_WORDS) size = 2;
    vi32 bias = vec_load(f->bias + c), weight_zeros = f->weight_zeros ? vec_load(f->weight_zeros + c) : (vi32){0};
    vf32 scales = f32_load(f->scales + c), offsets = f32_load(f->offsets + c);
    vf32 lows = f32_load(f->lows + c), highs = f32_load(f->highs + c);
    vf32 floor = f32_splat(f->act == EXINT_ACT_RELU ? 0 : -INFINITY);
    for (size_t row = 0; row < t->rows; row++) {
        vi32 sums = vec_load((const char *)t->sums + row * t->sums_pitch + 4 * column);
        char *to = (char *)t->output + row * t->output_pitch + column * size;
        vf32 x = (vf32)sums;
        if (!f->float_sums) {
            sums = i32_add_wrapping(sums, bias);
            if (!is_simple && f->weight_zeros) sums = less_weight_zeros(sums, weight_zeros, t, row);
            x = !is_simple && f->late_bias ? add_without_wrapping(sums, f->late_bias + c) : f32_from_i32(sums);
        }
        if (kind == TO_SUMS) {
            vec_store_part(to, sums, 4 * count);
            continue;
        }
        if (t->row_scales) x *= t->row_scales[row * t->row_scales_step];
        x = f32_max(floor, f32_fma(x, scales, offsets));
        if (!is_simple && f->act == EXINT_ACT_TANH) x = f32_tanh(x);
        x *= f->post_scale;

        const void *residual = t->residual ? (const char *)t->residual + row * t->residual_pitch + column * size : NULL;
        if (kind == TO_FLOATS) {
            x = f32_clamp(x, lows, highs);
            if (residual)
                x = f32_clamp(x + f32_load_part(residual, count), f32_splat(f->add_low), f32_splat(f->add_high));
            f32_store_part((float *)to, x, count);
        } else {
            vi32 codes = i32_clamp_and_round(x, lows, highs, f->rounding) + f->zero;
            if (kind == TO_BYTES && residual) codes = add_residual(f, codes, residual, count);
            i32_store_low(to, codes, size, count);
        }
    }
}

/* A whole vector of bytes in each row: four of the above at once, if they are simple and have no residual. */
INLINE void apply_to_bytes(const exint_epilogue_params *f, const exint_epilogue_tile *t, size_t column) {
    vi32 bias[4];
    vf32 scales[4], offsets[4], lows[4], highs[4], floor = f32_splat(f->act == EXINT_ACT_RELU ? 0 : -INFINITY);
    EXINT_UNROLLED (j, 4) {
        size_t c = t->channel + column + j * LANES;
        bias[j] = vec_load(f->bias + c);
        scales[j] = f32_load(f->scales + c), offsets[j] = f32_load(f->offsets + c);
        lows[j] = f32_load(f->lows + c), highs[j] = f32_load(f->highs + c);
    }
    uint8_t flip = f->output_type == EXINT_INT8 ? 0x80 : 0;
    for (size_t row = 0; row < t->rows; row++) {
        const int32_t *sums = (const int32_t *)((const char *)t->sums + row * t->sums_pitch) + column;
        vi32 scaled[4];
        EXINT_UNROLLED (j, 4) {
            vf32 total = f32_from_i32(i32_add_wrapping(vec_load(sums + j * LANES), bias[j]));
            vf32 x = f32_max(floor, f32_fma(total, scales[j], offsets[j])) * f->post_scale;
            scaled[j] = i32_clamp_and_round(x, lows[j], highs[j], f->rounding);
        }
        vu8 codes = u8_from_four(scaled, i16_splat((int16_t)(f->zero + flip))) ^ flip;
        vec_store((char *)t->output + row * t->output_pitch + column, (vi32)codes);
    }
}

/* The same for floats, which go along each row: they take four times the memory, and are seldom in the cache.
 * The two flags are constants. Only float sums may have a ReLU, and only the others weight zero points. */
INLINE void apply_to_floats(bool float_sums, bool has_zeros, const exint_epilogue_params *f,
                            const exint_epilogue_tile *t, size_t column) {
    enum { VECTORS = VEC_REGISTERS / 8, ROWS_AHEAD = 6 };
    vi32 bias[VECTORS], weight_zeros[VECTORS];
    vf32 scales[VECTORS], offsets[VECTORS], lows[VECTORS], highs[VECTORS];
    vf32 floor = f32_splat(f->act == EXINT_ACT_RELU ? 0 : -INFINITY);
    EXINT_UNROLLED (j, VECTORS) {
        size_t c = t->channel + column + j * LANES;
        bias[j] = vec_load(f->bias + c);
        weight_zeros[j] = has_zeros ? vec_load(f->weight_zeros + c) : (vi32){0};
        scales[j] = f32_load(f->scales + c), offsets[j] = f32_load(f->offsets + c);
        lows[j] = f32_load(f->lows + c), highs[j] = f32_load(f->highs + c);
    }
    for (size_t row = 0; row < t->rows; row++) {
        const int32_t *sums = (const int32_t *)((const char *)t->sums + row * t->sums_pitch) + column;
        float *to = (float *)((char *)t->output + row * t->output_pitch) + column;
        float row_scale = t->row_scales ? t->row_scales[row * t->row_scales_step] : 1;
        EXINT_UNROLLED (j, VECTORS) {
            if (row + ROWS_AHEAD < t->rows) __builtin_prefetch((char *)(to + j * LANES) + ROWS_AHEAD * t->output_pitch);
            vi32 sum = vec_load(sums + j * LANES);
            if (has_zeros) sum = less_weight_zeros(sum, weight_zeros[j], t, row);
            vf32 total = float_sums ? (vf32)sum : f32_from_i32(i32_add_wrapping(sum, bias[j]));
            vf32 x = f32_fma(t->row_scales ? total * row_scale : total, scales[j], offsets[j]);
            x = f32_clamp(float_sums ? f32_max(floor, x) : x, lows[j], highs[j]);
            if (t->residual) {
                x +=
                    f32_load((const float *)((const char *)t->residual + row * t->residual_pitch) + column + j * LANES);
                x = f32_clamp(x, f32_splat(f->add_low), f32_splat(f->add_high));
            }
            f32_store(to + j * LANES, x);
        }
    }
}

/* Dense rows of a few floats: a whole vector passes into the next rows, which come later. Leaves the last few rows. */
INLINE void apply_to_short_rows(const exint_epilogue_params *f, exint_epilogue_tile *t) {
    exint_epilogue_tile first = *t;
    t->rows = vec_left(0, t->rows, (LANES - 1) / t->columns);
    first.rows -= t->rows;
    apply_to_columns(TO_FLOATS, true, f, &first, 0, LANES);
    t->sums = (const char *)t->sums + first.rows * t->sums_pitch;
    t->output = (char *)t->output + first.rows * t->output_pitch;
}

INLINE void apply_as(output_kind kind, const exint_epilogue_params *params, const exint_epilogue_tile *tile) {
    const exint_epilogue_params f = *params; /* copies, which stores to the output cannot change */
    exint_epilogue_tile t = *tile;
    bool is_simple = !f.weight_zeros && !f.late_bias && f.act != EXINT_ACT_TANH;
    size_t column = 0;
    if (kind == TO_BYTES && is_simple && !f.float_sums && !t.row_scales && !t.residual)
        for (; t.columns - column >= VEC_BYTES; column += VEC_BYTES) apply_to_bytes(&f, &t, column);
    if (kind == TO_FLOATS && !f.late_bias && f.act != EXINT_ACT_TANH && f.post_scale == 1) {
        const size_t width = VEC_REGISTERS / 8 * LANES;
        for (; (f.float_sums || f.act == EXINT_ACT_NONE) && t.columns - column >= width; column += width)
            if (f.float_sums)
                apply_to_floats(true, false, &f, &t, column);
            else if (f.weight_zeros)
                apply_to_floats(false, true, &f, &t, column);
            else
                apply_to_floats(false, false, &f, &t, column);
    }
    bool is_dense = t.output_pitch == t.columns * sizeof(float) && !t.residual && !t.row_scales;
    if (kind == TO_FLOATS && is_simple && is_dense && t.columns && t.columns < LANES) apply_to_short_rows(&f, &t);
    for (; is_simple && t.columns - column >= LANES; column += LANES)
        apply_to_columns(kind, true, &f, &t, column, LANES);
    for (; column < t.columns; column += LANES)
        apply_to_columns(kind, false, &f, &t, column, vec_left(column, t.columns, LANES));
}

static void apply(const exint_epilogue_params *params, const exint_epilogue_tile *tile) {
    assert(!params->weight_zeros || tile->row_sums);
    assert(!params->late_bias || params->output_type != EXINT_INT32);
    switch (params->output_type) {
    case EXINT_INT32: apply_as(TO_SUMS, params, tile); break;
    case EXINT_FLOAT32: apply_as(TO_FLOATS, params, tile); break;
    case EXINT_UINT8:
    case EXINT_INT8: apply_as(TO_BYTES, params, tile); break;
    default: apply_as(TO_WORDS, params, tile); break;
    }
}

/* `vectors` is a constant. All channels of floats have the same bounds. */
INLINE void scale_columns(size_t vectors, size_t lanes, const exint_epilogue_params *f, const exint_epilogue_tile *t,
                          size_t column) {
    const size_t c = t->channel + column, sums_pitch = t->sums_pitch, output_pitch = t->output_pitch;
    const vf32 low = f32_splat(f->lows[c]), high = f32_splat(f->highs[c]);
    vi32 bias[2];
    vf32 scales[2], offsets[2];
    EXINT_UNROLLED (j, vectors) {
        bias[j] = vec_load(f->bias + c + j * LANES);
        scales[j] = f32_load(f->scales + c + j * LANES), offsets[j] = f32_load(f->offsets + c + j * LANES);
    }
    const char *from = (const char *)t->sums + column * sizeof(int32_t);
    char *to = (char *)t->output + column * sizeof(float);
    for (size_t row = 0, rows = t->rows; row < rows; row++)
        EXINT_UNROLLED (j, vectors) {
            vf32 total = f32_from_i32(i32_add_wrapping(vec_load(from + row * sums_pitch + j * VEC_BYTES), bias[j]));
            f32_store_part((float *)(to + row * output_pitch) + j * LANES,
                           f32_clamp(f32_fma(total, scales[j], offsets[j]), low, high), lanes);
        }
}

static void scale(const exint_epilogue_params *params, const exint_epilogue_tile *tile) {
    assert(params->output_type == EXINT_FLOAT32 && exint_only_scales(params, tile));
    const size_t columns = tile->columns;
    size_t column = 0;
    for (; columns - column >= 2 * LANES; column += 2 * LANES) scale_columns(2, LANES, params, tile, column);
    for (; columns - column >= LANES; column += LANES) scale_columns(1, LANES, params, tile, column);
    if (column < columns) scale_columns(1, columns - column, params, tile, column);
}

const exint_epilogue_kernels EXINT_KERNELS(epilogue) = {.apply = apply, .scale = scale};

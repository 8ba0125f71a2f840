#include "ops/gemm/epilogue.h"

#include "base/size.h"
#include "ops/activation.h"

typedef struct {
    int32_t *bias, *late_bias, *weight_zeros;
    float *scales, *offsets, *lows, *highs;
    uint8_t *paddings;

    /* For the fused epilogue. */
    int32_t *fused_bias;
    float *fused_scales, *fused_offsets;
    uint8_t *low_codes, *high_codes;
} tables;

enum { WORD_TABLES = 10, BYTE_TABLES = 3 };

static size_t padded(size_t channels) { return exint_round_up(channels, EXINT_WIDEST) + EXINT_WIDEST; }

size_t exint_packed_epilogue_bytes(size_t channels) { return padded(channels) * (WORD_TABLES * 4 + BYTE_TABLES); }

static void *take(char **next, size_t bytes) { return (*next += bytes) - bytes; }

static tables tables_in(char *memory, size_t channels) {
    size_t n = padded(channels);
    tables t;
    int32_t **integers[] = {&t.bias, &t.late_bias, &t.weight_zeros, &t.fused_bias};
    float **reals[] = {&t.scales, &t.offsets, &t.lows, &t.highs, &t.fused_scales, &t.fused_offsets};
    _Static_assert(EXINT_COUNT(integers) + EXINT_COUNT(reals) == WORD_TABLES, "each table has its memory");
    for (size_t i = 0; i < EXINT_COUNT(integers); i++) *integers[i] = take(&memory, 4 * n);
    for (size_t i = 0; i < EXINT_COUNT(reals); i++) *reals[i] = take(&memory, 4 * n);
    t.paddings = take(&memory, n);
    t.low_codes = take(&memory, n);
    t.high_codes = take(&memory, n);
    return t;
}

static exint_codes whole_range(exint_type type) {
    switch (type) {
    case EXINT_UINT8: return (exint_codes){.high = UINT8_MAX};
    case EXINT_INT8: return (exint_codes){.low = INT8_MIN, .high = INT8_MAX};
    case EXINT_UINT16: return (exint_codes){.high = UINT16_MAX};
    default: return (exint_codes){.low = INT16_MIN, .high = INT16_MAX};
    }
}

exint_epilogue exint_plain_epilogue(exint_type output_type) {
    exint_codes codes = whole_range(output_type);
    return (exint_epilogue){.scale = 1,
                            .post_scale = 1,
                            .output_type = output_type,
                            .codes = codes,
                            .low = -INFINITY,
                            .high = INFINITY,
                            .add = {.a_ratio = 1, .b_ratio = 1, .codes = codes},
                            .add_low = -INFINITY,
                            .add_high = INFINITY};
}

static void set_scales_and_bounds(const tables *t, size_t channels, const exint_epilogue *e) {
    for (size_t c = 0; c < channels; c++) t->scales[c] = e->scales ? e->scales[c] : e->scale;
    for (size_t c = 0; c < channels; c++) t->offsets[c] = e->offsets ? e->offsets[c] : -0.0F;
    for (size_t c = 0; c < channels; c++) {
        bool codes = e->output_type != EXINT_FLOAT32;
        t->lows[c] = codes ? (float)((e->lows ? e->lows[c] : e->codes.low) - e->codes.zero) : e->low;
        t->highs[c] = codes ? (float)((e->highs ? e->highs[c] : e->codes.high) - e->codes.zero) : e->high;
    }
}

/* The most that a channel's sum can be, in absolute value. */
static double most_sum(const exint_filter *filter, size_t c) { return UINT8_MAX * (double)filter->magnitudes[c]; }

static int32_t input_zero_at(const exint_filter *filter, const exint_epilogue *e, size_t c) {
    const exint_weights *w = &filter->weights;
    return e->input_zero + (e->input_zeros ? e->input_zeros[c / (w->outputs / w->groups)] : 0);
}

/* A kernel that took `centre` off the codes is short of the true sum by (centre - zero) times the weights' sum. */
static void set_bias(exint_packed_epilogue *packed, const tables *t, const exint_filter *filter, exint_sums_kind sums,
                     const exint_epilogue *e) {
    size_t channels = filter->weights.outputs;
    bool may_wrap = false;
    for (size_t c = 0; e->bias && e->output_type != EXINT_INT32 && c < channels; c++)
        may_wrap |= most_sum(filter, c) + fabs((double)e->bias[c]) > INT32_MAX;
    uint32_t centre = sums.centring == EXINT_LESS_128 ? 128 : 0;
    if (sums.centring == EXINT_LESS_ZERO_POINT) centre = packed->zero;
    for (size_t c = 0; c < channels; c++) {
        int32_t stored = input_zero_at(filter, e, c);
        uint32_t zero = (uint8_t)(packed->zero + stored - e->input_zero);
        uint32_t correction = (centre - zero) * (uint32_t)filter->sums[c];
        t->paddings[c] = (uint8_t)stored;
        t->fused_bias[c] = (int32_t)(correction + (uint32_t)t->late_bias[c]);
        t->bias[c] = may_wrap ? (int32_t)correction : t->fused_bias[c];
        t->weight_zeros[c] = filter->zeros[c] - filter->shifts[c];
    }
    if (may_wrap) packed->params.late_bias = t->late_bias;
    if (sums.of_packed_bytes && !filter->fits_bytes) packed->params.weight_zeros = t->weight_zeros;
}

/* Half of what the fused epilogue's values must stay below, which leaves room for the roundings on the way. */
static const double most_scaled = 0x1p30;

static bool is_common_case(const exint_epilogue_params *f, const exint_epilogue *e) {
    if (exint_type_size(e->output_type) != 1 || f->weight_zeros || e->act == EXINT_ACT_TANH || e->post_scale != 1 ||
        e->rounding != EXINT_TO_EVEN)
        return false;
    return !e->has_residual ||
           (e->output_type == EXINT_UINT8 && !e->lows && !e->highs && e->add.a_zero == e->codes.zero &&
            UINT8_MAX * ((double)fabsf(e->add.a_ratio) + fabsf(e->add.b_ratio)) < most_scaled);
}

static float code_for(const tables *t, size_t c, double total) {
    exint_codes codes = {.low = (int32_t)t->lows[c], .high = (int32_t)t->highs[c]};
    return (float)exint_to_code(fmaf((float)total, t->scales[c], t->offsets[c]), codes, EXINT_TO_EVEN);
}

/* Quantizers give a channel whose weights have died a tiny scale and a bias at the edge of int32, where sum + bias
 * might wrap. But the code is monotonic in the sum: if both ends of its range give the same, it is a constant. */
static bool fit_channel(const tables *t, const exint_filter *filter, size_t c) {
    double bias = t->late_bias[c], sum = most_sum(filter, c), total = sum + fabs(bias);
    t->fused_scales[c] = t->scales[c];
    t->fused_offsets[c] = t->offsets[c];
    if (total <= INT32_MAX && total * fabsf(t->scales[c]) + fabsf(t->offsets[c]) < most_scaled) return true;
    t->fused_scales[c] = 0;
    t->fused_offsets[c] = code_for(t, c, bias - sum);
    return isfinite(t->scales[c]) && t->fused_offsets[c] == code_for(t, c, bias + sum);
}

static void set_fused(exint_fused_epilogue *r, const tables *t, size_t channels, const exint_epilogue *e) {
    int flip = e->output_type == EXINT_INT8 ? 0x80 : 0;
    float floor = e->act == EXINT_ACT_RELU ? 0 : -INFINITY;
    int zero = (e->has_residual ? e->add.codes.zero : e->codes.zero) + flip;
    bool only_saturates = zero == 0 && flip == 0;
    for (size_t c = 0; c < channels; c++) {
        int low = (int)exint_clamp(floor, t->lows[c], t->highs[c]) + zero, high = (int)t->highs[c] + zero;
        t->low_codes[c] = (uint8_t)(e->has_residual ? e->add.codes.low : low);
        t->high_codes[c] = (uint8_t)(e->has_residual ? e->add.codes.high : high);
        only_saturates &= t->low_codes[c] == 0 && t->high_codes[c] == UINT8_MAX;
    }
    *r = (exint_fused_epilogue){.bias = t->fused_bias,
                                .scales = t->fused_scales,
                                .offsets = t->fused_offsets,
                                .lows = t->low_codes,
                                .highs = t->high_codes,
                                .zero = (int16_t)zero,
                                .flip = (uint8_t)flip,
                                .only_saturates = only_saturates,
                                .first_low = exint_clamp(floor, t->lows[0], t->highs[0]),
                                .first_high = t->highs[0],
                                .ratio = e->add.a_ratio,
                                .residual_ratio = e->add.b_ratio,
                                .residual_zero = e->add.b_zero};
}

/* Adding 0 turns an offset of -0.0 into 0, which hides the sign of a sum of 0. That alone would show whether an
 * algorithm multiplies the padding or passes over it. */
static void set_for_float_sums(exint_packed_epilogue *packed, const tables *t, size_t channels,
                               const exint_epilogue *e) {
    for (size_t c = 0; c < channels; c++) t->offsets[c] += 0.0F;
    if (e->output_type != EXINT_FLOAT32 || e->act != EXINT_ACT_NONE || e->post_scale != 1) return;
    packed->floats = (exint_float_epilogue){.scales = t->scales,
                                            .offsets = t->offsets,
                                            .has_bounds = e->low != -INFINITY || e->high != INFINITY,
                                            .has_add_bounds = e->add_low != -INFINITY || e->add_high != INFINITY,
                                            .low = e->low,
                                            .high = e->high,
                                            .add_low = e->add_low,
                                            .add_high = e->add_high};
}

void exint_pack_epilogue(exint_packed_epilogue *packed, const exint_filter *filter, exint_sums_kind sums,
                         exint_type input_type, const exint_epilogue *epilogue) {
    const exint_epilogue *e = epilogue;
    size_t channels = filter->weights.outputs;
    tables t = tables_in(packed->tables, channels);
    packed->kernels = exint_epilogue_kernels_for(filter->context->isa);
    packed->zero = (uint8_t)(e->input_zero + (input_type == EXINT_INT8 ? 0x80 : 0));
    packed->output_size = exint_type_size(e->output_type);
    packed->params = (exint_epilogue_params){.float_sums = sums.are_floats,
                                             .bias = t.bias,
                                             .scales = t.scales,
                                             .offsets = t.offsets,
                                             .lows = t.lows,
                                             .highs = t.highs,
                                             .act = e->act,
                                             .post_scale = e->post_scale,
                                             .rounding = e->rounding,
                                             .output_type = e->output_type,
                                             .zero = e->codes.zero,
                                             .add = e->add,
                                             .add_low = e->add_low,
                                             .add_high = e->add_high};
    set_scales_and_bounds(&t, channels, e);
    for (size_t c = 0; filter->weights.type != EXINT_FLOAT32 && c < channels; c++)
        t.late_bias[c] = e->bias ? e->bias[c] : 0;
    packed->given_bias = t.late_bias;
    packed->paddings = t.paddings;
    packed->floats.scales = NULL;
    if (sums.are_floats)
        set_for_float_sums(packed, &t, channels, e);
    else
        set_bias(packed, &t, filter, sums, e);
    packed->can_fuse = !sums.are_floats && is_common_case(&packed->params, e);
    for (size_t c = 0; packed->can_fuse && c < channels; c++) packed->can_fuse = fit_channel(&t, filter, c);
    if (packed->can_fuse) set_fused(&packed->fused, &t, channels, e);
}

/* All but its output. */
static exint_epilogue_tile place_tile(const exint_result *r, const exint_gemm_tile *tile) {
    size_t row = tile->first_row, offset = tile->first_column * r->epilogue->output_size;
    return (exint_epilogue_tile){.rows = tile->rows,
                                 .columns = tile->columns,
                                 .channel = tile->first_column,
                                 .sums = tile->sums,
                                 .row_sums = tile->row_sums,
                                 .sums_pitch = tile->pitch,
                                 .row_scales = r->row_scales ? r->row_scales + row : NULL,
                                 .row_scales_step = 1 + tile->skipped_rows,
                                 .residual = r->residual ? r->residual + row * r->residual_pitch + offset : NULL,
                                 .residual_pitch = r->residual_pitch * (1 + tile->skipped_rows)};
}

/* The floats pass through the stack, a piece of the tile at a time. */
static void apply_and_narrow(const exint_result *r, const exint_gemm_tile *tile) {
    enum { FLOATS = 4 * EXINT_CHUNK };
    _Alignas(EXINT_CACHE_LINE) float floats[FLOATS];
    const exint_packed_epilogue *e = r->epilogue;
    const size_t step = 1 + tile->skipped_rows;
    exint_gemm_tile piece = *tile;
    for (size_t column = 0; column < tile->columns; column += piece.columns) {
        piece.first_column = tile->first_column + column;
        piece.columns = exint_min(tile->columns - column, FLOATS);
        for (size_t row = 0, most_rows = FLOATS / piece.columns; row < tile->rows; row += piece.rows) {
            piece.first_row = tile->first_row + row * step;
            piece.rows = exint_min(tile->rows - row, most_rows);
            piece.sums = (const char *)tile->sums + row * tile->pitch + column * sizeof(int32_t);
            if (tile->row_sums) piece.row_sums = (const int32_t *)((const char *)tile->row_sums + row * tile->pitch);
            exint_epilogue_tile placed = place_tile(r, &piece);
            placed.output = floats;
            placed.output_pitch = piece.columns * sizeof(float);
            (exint_only_scales(&e->params, &placed) ? e->kernels->scale : e->kernels->apply)(&e->params, &placed);
            exint_apply_narrowing_tail(r->tail,
                                       (exint_tail_part){.first_pixel = piece.first_row,
                                                         .pixels = piece.rows,
                                                         .pixel_step = step,
                                                         .first_channel = piece.first_column,
                                                         .channels = piece.columns},
                                       floats);
        }
    }
}

void exint_apply_epilogue(const exint_result *result, const exint_gemm_tile *tile) {
    const exint_result *r = result;
    const exint_epilogue_params *params = &r->epilogue->params;
    const size_t step = 1 + tile->skipped_rows;
    exint_epilogue_tile placed = place_tile(r, tile);
    placed.output_pitch = r->pitch * step;
    if (!exint_tail_narrows(r->tail)) {
        placed.output = r->data + tile->first_row * r->pitch + tile->first_column * r->epilogue->output_size;
        r->epilogue->kernels->apply(params, &placed);
    } else if (r->tail->activation && exint_only_scales(params, &placed)) {
        const exint_tail_activation *a = r->tail->activation;
        placed.output = r->data + tile->first_row * r->pitch + tile->first_column;
        if (a->residual) placed.residual = a->residual + tile->first_row * a->residual_pitch + tile->first_column;
        placed.residual_pitch = a->residual_pitch * step;
        a->kernels->apply(params, &a->activation, &placed);
    } else {
        apply_and_narrow(r, tile);
    }
}

static void apply(const void *result, const exint_gemm_tile *tile) { exint_apply_epilogue(result, tile); }

/* Sums that only need their bias go straight to the output too, where the stores hide behind the arithmetic. */
exint_gemm_epilogue exint_epilogue_of_result(const exint_result *result) {
    const exint_result *r = result;
    const exint_epilogue_params *params = &r->epilogue->params;
    exint_tile_output direct = {0};
    if (exint_result_fuses(r) || exint_result_fuses_floats(r))
        direct = exint_fused_output(r, 0, 0);
    else if (params->output_type == EXINT_INT32 && !params->float_sums && !params->weight_zeros)
        direct = (exint_tile_output){.data = r->data, .pitch = r->pitch, .bias = params->bias};
    return (exint_gemm_epilogue){.direct = direct,
                                 .apply = apply,
                                 .self = r,
                                 .takes_wide_tiles = true,
                                 .needs_row_sums = params->weight_zeros != NULL,
                                 .tail = r->tail,
                                 .touched = r->residual ? (const char *)r->residual : r->data,
                                 .touched_pitch = r->residual ? r->residual_pitch : r->pitch};
}

/* From a product's sums to codes, through an activation. */
#include "kernels/activation.h"
#include "cases.h"
#include "numerics/float_functions.h"

typedef struct {
    exint_epilogue_params params;
    exint_activation activation;
    exint_epilogue_tile tile;
} activation_case;

static float *reals(size_t count, float low, float high) {
    float *x = check_buffer(count * sizeof *x);
    for (size_t i = 0; i < count; i++) x[i] = check_real(low, high);
    return x;
}

static exint_channel_numbers random_numbers(size_t channels, float low, float high) {
    return (exint_channel_numbers){check_one_in(2) ? reals(channels, low, high) : NULL, check_real(low, high)};
}

static float number_at(exint_channel_numbers numbers, size_t c) {
    return numbers.array ? numbers.array[c] : numbers.number;
}

static float scaled_plainly(const activation_case *k, size_t row, size_t column) {
    const exint_epilogue_params *f = &k->params;
    const size_t c = k->tile.channel + column;
    const int32_t sum = ((const int32_t *)((const char *)k->tile.sums + row * k->tile.sums_pitch))[column];
    float total = (float)(int32_t)((uint32_t)sum + (uint32_t)f->bias[c]);
    return exint_clamp(fmaf(total, f->scales[c], f->offsets[c]), f->lows[c], f->highs[c]);
}

static float real_plainly(const activation_case *k, size_t row, size_t column) {
    const exint_activation *a = &k->activation;
    const size_t c = k->tile.channel + column;
    float second = a->function == EXINT_FN_PRELU ? number_at(a->slopes, c) : 1;
    float x = exint_function_of(a->function, scaled_plainly(k, row, column), second, 0) * number_at(a->gains, c);
    const uint8_t *residual = k->tile.residual;
    if (!residual) return x;
    return x + exint_dequantize(residual[row * k->tile.residual_pitch + column], a->residual_scale, a->residual_zero);
}

/* One in eight has sums or scales so large that the results overflow. */
static activation_case random_case(exint_function function, size_t rows, size_t columns, bool has_bounds) {
    const size_t first = check_size(0, 5), channels = first + columns, padded = channels + EXINT_WIDEST;
    const size_t sums_pitch = exint_round_up(columns, EXINT_WIDEST / 4);
    const int32_t most = check_one_in(16) ? INT32_MAX : 30000;
    const float scale = check_one_in(16) ? (check_one_in(2) ? 3e35F : 1e4F) : check_one_in(4) ? 5e-3F : 3e-4F;
    int32_t *sums = check_buffer(rows * sums_pitch * sizeof *sums), *bias = check_buffer(padded * sizeof *bias);
    int32_t *zeros = check_buffer(channels * sizeof *zeros);
    float *lows = check_buffer(padded * sizeof *lows), *highs = check_buffer(padded * sizeof *highs);
    for (size_t i = 0; i < rows * sums_pitch; i++) sums[i] = (int32_t)check_between(-most, most);
    for (size_t c = 0; c < channels; c++) {
        bias[c] = (int32_t)check_between(-999, 999), zeros[c] = (int32_t)check_between(-100, 100);
        lows[c] = has_bounds ? 0 : -INFINITY, highs[c] = has_bounds ? 6 : INFINITY;
    }
    activation_case k = {.params = {.bias = bias,
                                    .scales = reals(padded, -scale, scale),
                                    .offsets = reals(padded, -1, 1),
                                    .lows = lows,
                                    .highs = highs,
                                    .post_scale = 1,
                                    .output_type = EXINT_FLOAT32},
                         .activation = {.function = function,
                                        .slopes = random_numbers(channels, -1, 1),
                                        .gains = random_numbers(channels, -2, 2),
                                        .scales = random_numbers(channels, 0.01F, 0.3F),
                                        .zeros = check_one_in(2) ? zeros : NULL,
                                        .codes = random_codes(EXINT_UINT8)},
                         .tile = {.rows = rows,
                                  .columns = columns,
                                  .channel = first,
                                  .sums = sums,
                                  .sums_pitch = sums_pitch * sizeof *sums,
                                  .output_pitch = columns + check_size(0, 3)}};
    if (k.activation.zeros) k.activation.codes.zero = (int32_t)check_between(100, 155);
    return k;
}

static void check_case(const check *t, activation_case *k) {
    const exint_activation *a = &k->activation;
    const size_t pitch = k->tile.output_pitch, bytes = (k->tile.rows - 1) * pitch + k->tile.columns;
    uint8_t *want = check_buffer(bytes);
    for (size_t row = 0; row < k->tile.rows; row++)
        for (size_t column = 0, c = k->tile.channel; column < k->tile.columns; column++, c++) {
            exint_codes codes = a->codes;
            if (a->zeros) codes.zero += a->zeros[c];
            want[row * pitch + column] =
                (uint8_t)exint_quantize(real_plainly(k, row, column), number_at(a->scales, c), codes);
        }
    k->tile.output = check_buffer(bytes);
    exint_activation_kernels_for(t->isa)->apply(&k->params, a, &k->tile);
    check_equal("codes", EXINT_UINT8, want, k->tile.output, bytes);
}

CHECK(activations, 300) {
    static const exint_function functions[] = {EXINT_FN_IDENTITY, EXINT_FN_PRELU, EXINT_FN_HARD_SWISH, EXINT_FN_SWISH,
                                               EXINT_FN_SWISH};
    const size_t rows = check_size(1, 11), columns = t->index % 75 + 1;
    activation_case k = random_case(functions[check_size(0, 4)], rows, columns, check_one_in(4));
    if (check_one_in(3)) {
        k.tile.residual = check_filled(EXINT_UINT8, rows * (columns + 1) - 1, random_fill(), 0);
        k.tile.residual_pitch = columns + 1;
        k.activation.residual_scale = check_real(0.01F, 0.1F);
        k.activation.residual_zero = (int32_t)check_between(0, 255);
    }
    check_case(t, &k);
}

/* SiLU is estimated. One channel's scale puts its result so near a tie that an estimate with too little margin gives
 * the wrong code. More would hide that, as one doubt has its neighbours computed exactly too. */
CHECK(silu_near_ties, 1000) {
    const size_t columns = check_size(1, 40), column = check_size(0, columns - 1);
    activation_case k = random_case(EXINT_FN_SWISH, 1, columns, false);
    float *scales = reals(k.tile.channel + columns, 0.01F, 0.3F);
    float scale =
        fabsf(real_plainly(&k, 0, column)) / ((float)check_size(0, 99) + 0.5F) * (1 + check_real(-1e-6F, 1e-6F));
    if (isnormal(scale)) scales[k.tile.channel + column] = scale;
    k.activation.scales.array = scales;
    k.activation.codes = (exint_codes){.zero = 128, .high = 255};
    k.activation.zeros = NULL;
    check_case(t, &k);
}

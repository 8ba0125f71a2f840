/* The weights' gradient in integers: a contraction of the output's gradient with the images' windows, over all pixels.
 * The windows are written out. To bound that memory and keep each sum whole, the kernel is taken a few lines at a time.
 */
#include "base/size.h"
#include "train/conv_gradients.h"
#include "train/dot.h"

enum { MOST_WINDOW_BYTES = 1 << 26 };

static exint_status contract_lines(exint_work *work, const exint_conv_gradient *job, const exint_strided *windows,
                                   const exint_strided *result) {
    const exint_train_product bytes = exint_train_product_make(8, 8);
    size_t groups = job->geometry->groups, taps = result->shape[0] * result->shape[1], inputs = result->shape[2];
    exint_strided steps = {(char *)job->saved.steps, EXINT_FLOAT32, .rank = 3, .shape = {groups, taps, inputs},
                           .strides = {(ptrdiff_t)(inputs * sizeof(float)), 0, sizeof(float)}};
    exint_strided_complete(&steps);
    exint_contraction c = {
        &bytes,
        {{.codes = exint_grouped(job->output.values, groups),
          .steps = exint_float_vector((float *)job->output.steps, result->length),
          .roles = {{{1, {3}}, {1, {4}}, {3, {0, 1, 2}}}}},
         {.codes = *windows, .steps = steps, .roles = {{{1, {GROUP}}, {3, {KY, KX, CHANNEL}}, {3, {IMAGE, Y, X}}}}}},
        .output = exint_grouped(*result, groups),
        .output_roles = {{{1, {3}}, {1, {4}}, {3, {0, 1, 2}}}},
        .is_backward = true};
    return exint_contract(work, &c);
}

exint_status exint_integer_weight_gradient(exint_work *work, const exint_conv_gradient *job) {
    exint_strided spread;
    EXINT_TRY(exint_spread_image(work, job->geometry, &job->saved.values, &spread));
    const exint_strided windows = exint_windows_of(job->geometry, &spread);
    size_t lines = windows.shape[KY];
    size_t line_bytes = exint_checked_mul(job->output.values.rows, windows.shape[KX] * spread.length);
    size_t together = exint_max(MOST_WINDOW_BYTES / line_bytes, 1);
    for (size_t first = 0; first < lines; first += together) {
        size_t count = exint_min(together, lines - first);
        exint_strided some = exint_slice(windows, KY, first, 1, count);
        exint_strided result = exint_slice(job->result, 0, first, 1, count);
        EXINT_TRY(contract_lines(work, job, &some, &result));
    }
    return EXINT_OK;
}

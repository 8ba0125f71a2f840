/* The weights' gradient in integers: a contraction of the output's gradient with the images' windows, over all pixels.
 */
#include "train/conv_gradients.h"
#include "train/dot.h"

exint_status exint_integer_weight_gradient(exint_work *work, const exint_conv_gradient *job) {
    const exint_train_geometry *geometry = job->geometry;
    const exint_train_product bytes = exint_train_product_make(8, 8);
    const size_t *kernel = job->result.shape;
    exint_strided spread, steps;
    EXINT_TRY(exint_spread_image(work, geometry, &job->saved.values, &spread));
    EXINT_TRY(exint_repeat_steps(work, job->saved.steps, true, 1, spread.length, kernel[0] * kernel[1], &steps));
    exint_contraction c = {&bytes,
                           {{.codes = exint_grouped(job->output.values, geometry->groups),
                             .steps = exint_float_vector((float *)job->output.steps, kernel[3]),
                             .roles = {{{1, {3}}, {1, {4}}, {3, {0, 1, 2}}}}},
                            {.codes = exint_windows_of(geometry, &spread),
                             .steps = steps,
                             .roles = {{{1, {GROUP}}, {3, {CHANNEL, KY, KX}}, {3, {IMAGE, Y, X}}}}}},
                           .output = exint_grouped(job->result, geometry->groups),
                           .output_roles = {{{1, {3}}, {1, {4}}, {3, {2, 0, 1}}}},
                           .is_backward = true};
    return exint_contract(work, &c);
}

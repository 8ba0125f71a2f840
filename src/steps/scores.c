#include "steps/scores.h"

#include "steps/compute.h"
#include "steps/copy.h"
#include "steps/matmul.h"

/* The heads that share keys are further rows of one matrix. */
exint_status exint_scaled_scores(exint_call *call, const exint_view *queries, const exint_view *keys, float factor,
                                 exint_view *scores) {
    const exint_shape q = queries->shape, k = keys->shape;
    if (q.dims[0] != k.dims[0] || !k.dims[1] || q.dims[1] % k.dims[1] != 0)
        return exint_fail(call->error, EXINT_INVALID, "queries of shape %s do not fit keys of shape %s",
                          exint_shape_text(&q).text, exint_shape_text(&k).text);
    exint_view rows = *queries, columns = exint_view_permute(keys, (exint_order){{0, 1, 3, 2}});
    EXINT_TRY(exint_reshape(call, &rows,
                            &(exint_shape){4, {q.dims[0], k.dims[1], q.dims[1] / k.dims[1] * q.dims[2], q.dims[3]}}));
    exint_call part = *call;
    *scores = (exint_view){.form = exint_plain(EXINT_FLOAT32)};
    EXINT_TRY(exint_multiply_matrices(&part, &rows, &columns, NULL, scores));
    EXINT_TRY(exint_reshape(call, scores, &(exint_shape){4, {q.dims[0], q.dims[1], q.dims[2], k.dims[2]}}));
    return exint_compute_with(call, EXINT_FN_MUL, scores, factor, scores);
}

exint_status exint_mask_of(exint_call *call, const exint_view *condition, double hidden, exint_view *mask) {
    exint_view zero, fill;
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 0, &zero));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, hidden, &fill));
    return exint_choose(call, condition, &zero, &fill, mask);
}

static exint_status pad_mask(exint_call *call, int64_t keys, exint_view *mask) {
    exint_shape shape = mask->shape;
    int last = shape.rank - 1;
    if (last < 0 || shape.dims[last] >= keys) return EXINT_OK;
    exint_view padded = {.form = mask->form}, hidden;
    int64_t given = shape.dims[last];
    shape.dims[last] = keys;
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), &padded));
    exint_share_output(call, &padded);
    exint_view start = exint_view_slice(&padded, last, 0, given, 1);
    exint_view rest = exint_view_slice(&padded, last, given, keys - given, 1);
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, -INFINITY, &hidden));
    hidden = exint_view_broadcast(&hidden, &rest.shape);
    EXINT_TRY(exint_copy_into(call, mask, &start));
    *mask = padded;
    return exint_copy_into(call, &hidden, &rest);
}

exint_status exint_mask_scores(exint_call *call, const exint_view *mask, exint_view *scores) {
    exint_view addend = *mask;
    if (mask->form.type == EXINT_BOOL) EXINT_TRY(exint_mask_of(call, mask, -INFINITY, &addend));
    EXINT_TRY(pad_mask(call, scores->shape.dims[3], &addend));
    return exint_compute(call, EXINT_FN_ADD, scores, &addend, scores);
}

exint_status exint_keys_around(exint_call *call, const exint_view *first, int64_t rows, int64_t keys, int64_t left,
                               int64_t right, exint_view *seen) {
    assert(left >= 0 || right >= 0);
    const double far = 0x1p52; /* beyond any place, and exact as int64 */
    exint_view places, ahead, within;
    EXINT_TRY(exint_counting_view(call, 0, rows, &places));
    EXINT_TRY(exint_reshape(call, &places, &(exint_shape){2, {rows, 1}}));
    EXINT_TRY(exint_compute(call, EXINT_FN_ADD, &places, first, &places));
    EXINT_TRY(exint_counting_view(call, 0, keys, &ahead));
    EXINT_TRY(exint_compute(call, EXINT_FN_SUB, &ahead, &places, &ahead));
    EXINT_TRY(
        exint_compute_with(call, EXINT_FN_LESS_OR_EQUAL, &ahead, right < 0 ? far : fmin((double)right, far), seen));
    if (left < 0) return EXINT_OK;
    EXINT_TRY(exint_compute_with(call, EXINT_FN_GREATER_OR_EQUAL, &ahead, -fmin((double)left, far), &within));
    return exint_compute(call, EXINT_FN_AND, seen, &within, seen);
}

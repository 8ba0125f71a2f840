/* What a filter knows of its weights, on which every proof against overflow rests. */
#include "check.h"
#include "ops/gemm/glance.h"

#include "ops/gemm/filter.h"

#include <stdlib.h>

CHECK(weight_surveys, 30) {
    exint_type type = check_one_in(2) ? EXINT_INT8 : EXINT_UINT8;
    size_t outputs = check_size(1, 530), inputs = check_size(0, 530);
    int32_t *zeros = check_buffer(outputs * sizeof *zeros);
    for (size_t o = 0; o < outputs; o++) zeros[o] = (int32_t)check_between(check_lowest(type), check_highest(type));
    bool by_input = t->index % 3 != 0;
    const exint_weights w = {check_filled(type, outputs * inputs, (check_fill)(t->index % CHECK_FILL_COUNT), zeros[0]),
                             type,
                             .groups = 1,
                             .outputs = outputs,
                             .inputs = inputs,
                             .height = 1,
                             .width = 1,
                             .output_stride = by_input ? 1 : (ptrdiff_t)inputs,
                             .input_stride = by_input ? (ptrdiff_t)outputs : 1,
                             .zeros = zeros,
                             .zero_count = t->index % 2 ? outputs : 1};
    exint_filter *filter;
    if (exint_filter_create(t->context, &w, &filter, NULL) != EXINT_OK) abort();
    int32_t most = 0;
    bool fits_bytes = true;
    for (size_t o = 0; o < outputs; o++) {
        int32_t sum = 0, magnitude = 0;
        for (size_t i = 0; i < inputs; i++) {
            size_t at = by_input ? i * outputs + o : o * inputs + i;
            int32_t weight = check_get(type, w.data, at) - zeros[o % w.zero_count];
            sum += weight, magnitude += abs(weight);
            if (abs(weight) > most) most = abs(weight);
            fits_bytes &= weight >= INT8_MIN && weight <= INT8_MAX;
        }
        check_that(filter->sums[o] == sum, "output %zu: the sum is %d, not %d", o, sum, filter->sums[o]);
        check_that(filter->magnitudes[o] == (uint64_t)magnitude, "output %zu: the magnitude is %d", o, magnitude);
    }
    check_that(filter->most_weight == most, "the largest weight is %d, not %d", most, filter->most_weight);
    check_that(filter->fits_bytes == fits_bytes, "fits_bytes should be %d", fits_bytes);
    exint_filter_destroy(filter);
}

/* A glance finds what a survey does, but for the magnitudes. */
CHECK(glances, 60) {
    const size_t inputs = check_one_in(4) ? check_size(1, 600) : 16 * check_size(1, 40), outputs = check_size(1, 50);
    const exint_type type = check_one_in(2) ? EXINT_INT8 : EXINT_UINT8;
    const int32_t zero = (int32_t)check_between(check_lowest(type), check_highest(type));
    const bool goes_along = check_one_in(2);
    const exint_weights w = {.data =
                                 check_filled(type, outputs * inputs, (check_fill)(t->index % CHECK_FILL_COUNT), zero),
                             .type = type,
                             .groups = 1,
                             .outputs = outputs,
                             .inputs = inputs,
                             .height = 1,
                             .width = 1,
                             .output_stride = goes_along ? (ptrdiff_t)inputs : 1,
                             .input_stride = goes_along ? 1 : (ptrdiff_t)outputs,
                             .zeros = &zero,
                             .zero_count = 1};
    exint_filter *want, *got;
    if (exint_filter_create(t->context, &w, &want, NULL) || exint_filter_create_empty(t->context, &w, &got, NULL))
        abort();
    exint_filter_glance(got, w.data, &zero, 1);
    check_equal("sums", EXINT_INT32, want->sums, got->sums, outputs);
    check_equal("shifts", EXINT_INT32, want->shifts, got->shifts, outputs);
    check_that(want->fits_bytes == got->fits_bytes && want->most_weight <= got->most_weight, "the extremes differ");
    for (size_t o = 0; o < outputs; o++) check_that(want->magnitudes[o] <= got->magnitudes[o], "a bound is too low");
    exint_filter_destroy(want);
    exint_filter_destroy(got);
}

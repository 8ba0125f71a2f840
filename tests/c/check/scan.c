/* LogCumSumExp has the portable build's bits, and is close to joining one element after another. */
#include "kernels/scan.h"
#include "check.h"
#include "numerics/hyperbolic.h"

#include <string.h>

CHECK(log_sum_exp, 60) {
    const double specials[] = {-INFINITY, INFINITY, NAN, 0, -1e308, 1e308};
    size_t count = check_size(1, 300), stride = check_size(1, 3), size = (count - 1) * stride + 1;
    double *x = check_buffer(size * sizeof *x), spread = ldexp(1, (int)(t->index % 15) - 24);
    for (size_t i = 0; i < size; i++)
        x[i] = check_one_in(200) ? specials[check_size(0, 5)] : (double)check_between(-1000000, 1000000) * spread;
    double *want = memcpy(check_buffer(size * sizeof *x), x, size * sizeof *x);
    double *got = memcpy(check_buffer(size * sizeof *x), x, size * sizeof *x);
    exint_scan_kernels_for(EXINT_ISA_PORTABLE)->log_sum_exp(count, stride, x, want);
    exint_scan_kernels_for(t->isa)->log_sum_exp(count, stride, x, got);
    double sum = -INFINITY;
    for (size_t i = 0; i < size; i++) {
        check_that(got[i] == want[i] || (isnan(got[i]) && isnan(want[i])), "%zu is %a, not %a", i, got[i], want[i]);
        if (i % stride) continue;
        sum = exint_log_add_exp(sum, x[i]);
        bool is_close = isfinite(sum) && fabs(got[i] - sum) <= 1e-13 * (1 + fabs(sum));
        check_that(is_close || got[i] == sum || (isnan(got[i]) && isnan(sum)), "%zu is %a, not %a", i, got[i], sum);
    }
}

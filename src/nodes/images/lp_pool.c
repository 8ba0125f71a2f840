/* LpPool and GlobalLpPool: the p-th root of each window's sum of |x|^p. */
#include "nodes/kinds.h"
#include "nodes/window.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/reduce.h"

#include <inttypes.h>

static exint_status take_powers(exint_call *call, int64_t *p) {
    exint_view *x = call->in;
    *p = exint_int_attribute(call->node, "p", 2);
    if (*p < 1) return exint_fail(call->error, EXINT_INVALID, "p is %" PRId64 "; expected 1 or more", *p);
    if (*p == 2) return exint_compute(call, EXINT_FN_MUL, x, x, x);
    EXINT_TRY(exint_compute(call, EXINT_FN_ABS, x, NULL, x));
    return *p == 1 ? EXINT_OK : exint_compute_with(call, EXINT_FN_POW, x, (double)*p, x);
}

static exint_status take_roots(exint_call *call, int64_t p) {
    exint_view *y = call->out;
    if (p == 2) return exint_compute(call, EXINT_FN_SQRT, y, NULL, y);
    return p == 1 ? EXINT_OK : exint_compute_with(call, EXINT_FN_POW, y, 1 / (double)p, y);
}

static exint_status prepare_lp_pool(exint_call *call) {
    exint_view *x = call->in, *y = call->out;
    exint_geometry geometry;
    int64_t p;
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    EXINT_TRY(exint_read_geometry(call, &x->shape, NULL, &geometry));
    /* A window overhangs the pads by less than its stride. If that counts as padding too, every average is over the
     * whole kernel, and one factor makes them sums. */
    const exint_window *window = &geometry.window;
    geometry.trailing_pad_depth += geometry.depth.stride - 1;
    geometry.trailing_pad_y += window->y.stride - 1;
    geometry.trailing_pad_x += window->x.stride - 1;
    EXINT_TRY(take_powers(call, &p));
    EXINT_TRY(exint_add_pooling(call, EXINT_STEP_AVERAGE_POOL, &geometry, (exint_pooling){.count_pads = true}, x, y));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, y,
                                 (double)geometry.depth.kernel * (double)(window->y.kernel * window->x.kernel), y));
    return take_roots(call, p);
}

/* In float64, where the powers of a whole image do not overflow so soon. */
static exint_status prepare_global_lp_pool(exint_call *call) {
    exint_view *x = call->in;
    int64_t p;
    if (x->shape.rank < 2)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected a batch of images",
                          exint_shape_text(&x->shape).text);
    EXINT_TRY(exint_convert(call, x, exint_plain(EXINT_FLOAT64)));
    EXINT_TRY(take_powers(call, &p));
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, x, (1U << x->shape.rank) - (1U << 2), call->out));
    return take_roots(call, p);
}

const exint_node_kind exint_lp_pool_kind = {.prepare = prepare_lp_pool};
const exint_node_kind exint_global_lp_pool_kind = {.prepare = prepare_global_lp_pool};

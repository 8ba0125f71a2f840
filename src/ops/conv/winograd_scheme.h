/* How a kernel is brought to one that a Winograd transform takes: a few taps, at a stride of 1.
 *
 * Along each axis, a stride of s parts the taps into s phases, each of which sees every s-th input. A phase with too
 * many taps is cut into pieces. Each piece of each phase is a *part*, and the parts' inputs count as further channels.
 * So 7x7 at a stride of 2 on 3 channels becomes 4x4 on 12. */
#ifndef EXINT_OPS_CONV_WINOGRAD_SCHEME_H
#define EXINT_OPS_CONV_WINOGRAD_SCHEME_H

#include "ops/conv.h"
#include "ops/gemm/filter.h"

enum { EXINT_WINOGRAD_MOST_PARTS = 64, EXINT_WINOGRAD_MOST_TAPS = 5, EXINT_WINOGRAD_MOST_REACH = 7 };

/* F(tile, taps), whose patches have that side. An axis that is not transformed is F(1, 1), with a part for each tap. */
typedef struct {
    size_t tile, taps, side;
    size_t phases, parts;
} exint_winograd_axis;

typedef struct {
    exint_winograd_axis y, x;
    exint_packing packing; /* for one filter, schemes that pack alike are equal */
} exint_winograd_scheme;

/* The kernel's tap that is a part's t-th. It may lie past the kernel's end, and its weight is then 0. */
static inline size_t exint_winograd_tap(const exint_winograd_axis *axis, size_t part, size_t t) {
    return (part / axis->phases * axis->taps + t) * axis->phases + part % axis->phases;
}

static inline size_t exint_winograd_elements(const exint_winograd_scheme *scheme) {
    return scheme->y.side * scheme->x.side;
}
static inline size_t exint_winograd_parts(const exint_winograd_scheme *scheme) {
    return scheme->y.parts * scheme->x.parts;
}

/* Finds the scheme of the problem's algorithm. Returns NULL, or the reason why there is none. */
const char *exint_find_winograd_scheme(const exint_filter *filter, const exint_conv_problem *problem,
                                       exint_winograd_scheme *scheme);

/* For integers: G's element for a point and a tap. */
int32_t exint_winograd_factor(const exint_winograd_axis *axis, size_t point, size_t tap);

/* Whether a transformed input and a transformed weight always add up to an int16. */
bool exint_winograd_has_headroom(const exint_filter *filter, const exint_winograd_scheme *scheme);

#endif

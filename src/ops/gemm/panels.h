/* Weights packed for the kernels of kernels/gemm.h. */
#ifndef EXINT_OPS_GEMM_PANELS_H
#define EXINT_OPS_GEMM_PANELS_H

#include "base/size.h"
#include "kernels/gemm.h"
#include "ops/gemm/filter.h"

/* Each group has whole panels, then perhaps a narrower one, then perhaps one column of ones, which sums the rows. */
typedef struct {
    const exint_gemm_kernel *kernel;
    size_t columns, count; /* in a group; the panel of ones is not counted */
    size_t segments, taps_a_segment;
    size_t segment_bytes; /* of one column, padded */
    size_t column_bytes;
    size_t ones_at, group_bytes;
} exint_panels;

static inline size_t exint_segment_multiple(const exint_gemm_kernel *kernel) {
    return kernel->joins_segments ? 1 : kernel->kr_bytes;
}

exint_panels exint_lay_out_panels(const exint_filter *filter, const exint_gemm_kernel *kernel, size_t taps_a_segment);

static inline size_t exint_panel_at(const exint_panels *p, size_t group, size_t panel) {
    return group * p->group_bytes + panel * p->kernel->nr * p->column_bytes;
}

static inline size_t exint_panel_columns(const exint_panels *p, size_t panel) {
    return exint_min(p->kernel->nr, p->columns - panel * p->kernel->nr);
}

/* Packs one panel; with a group's last, its ones too. */
void exint_pack_panel(const exint_filter *filter, const exint_panels *panels, size_t group, size_t panel, void *packed);

#endif

/* Winograd's matrices, and the weights transformed by them: U = G g G^T. */
#ifndef EXINT_OPS_CONV_WINOGRAD_WEIGHTS_H
#define EXINT_OPS_CONV_WINOGRAD_WEIGHTS_H

#include "kernels/gemm.h"
#include "kernels/winograd.h"
#include "ops/conv/winograd_scheme.h"

typedef struct {
    exint_winograd_form form;
    double weights[EXINT_WINOGRAD_MOST][EXINT_WINOGRAD_MOST_REACH]; /* G */
} exint_winograd_matrices;

/* The float matrices of F(tile, reach), for a tile of 2 or 4 and a reach of 3 to 7. */
void exint_make_winograd_matrices(size_t tile, size_t reach, exint_winograd_matrices *matrices);

/* The same at other finite points, tile + reach - 2 of them. */
void exint_make_winograd_matrices_at(const double *points, size_t tile, size_t reach,
                                     exint_winograd_matrices *matrices);

/* A panel of `columns` outputs from `first` on is one panel of kernels/gemm.h for each element of U. Its columns have
 * `depth` bytes, which is the inputs of all parts, padded to whole lines. */
typedef struct {
    size_t first, columns, width, depth;
    size_t pitch; /* bytes from one element to the next */
    void *to;
} exint_winograd_panel;

void exint_pack_winograd_i16(const exint_filter *filter, const exint_winograd_scheme *scheme,
                             const exint_winograd_panel *panel);

/* The kernel is spread out by the dilations. */
void exint_pack_winograd_f32(const exint_filter *filter, const exint_winograd_matrices *matrices, size_t y_dilation,
                             size_t x_dilation, const exint_winograd_panel *panel);

#endif

#include "ops/conv/winograd_weights.h"

#include <string.h>

enum { MOST = EXINT_WINOGRAD_MOST };

/* The finite points, by the patch's side. Small numbers and their reciprocals keep the rounding errors low. */
static const double points_for_side[MOST + 1][MOST - 1] = {
    [4] = {0, -1, 1},
    [5] = {0, -1, 1, 0.5},
    [6] = {0, -1, 1, 0.5, -2},
    [7] = {0, -1, 1, 0.5, -2, -0.5},
    [8] = {0, -1, 1, 0.5, -0.5, 2, -2},
    [9] = {0, -1, 1, 0.5, -0.5, 2, -2, -0.25},
    [10] = {0, -1, 1, 0.5, -0.5, 2, -2, -0.25, 4},
};

/* The coefficients of the product of x - p over all points but one, constant term first. */
static void multiply_out(const double *points, size_t count, size_t left_out, double *terms) {
    memset(terms, 0, MOST * sizeof *terms);
    terms[0] = 1;
    for (size_t k = 0; k < count; k++) {
        if (k == left_out) continue;
        for (size_t j = MOST - 1; j > 0; j--) terms[j] = terms[j - 1] - points[k] * terms[j];
        terms[0] *= -points[k];
    }
}

void exint_make_winograd_matrices(size_t tile, size_t reach, exint_winograd_matrices *matrices) {
    exint_make_winograd_matrices_at(points_for_side[tile + reach - 1], tile, reach, matrices);
}

/* Toom-Cook: evaluate at the points and at infinity, and interpolate by Lagrange's formula. */
void exint_make_winograd_matrices_at(const double *points, size_t tile, size_t reach,
                                     exint_winograd_matrices *matrices) {
    size_t side = tile + reach - 1, count = side - 1;
    *matrices = (exint_winograd_matrices){.form = {.tile = tile, .side = side}};
    for (size_t i = 0; i < side; i++) {
        double terms[MOST];
        multiply_out(points, count, i, terms);
        for (size_t j = 0; j < side; j++) matrices->form.input[i][j] = (float)terms[j];
    }
    for (size_t i = 0; i < count; i++) {
        double denominator = 1, power = 1;
        for (size_t k = 0; k < count; k++) denominator *= k == i ? 1 : points[i] - points[k];
        for (size_t j = 0; j < tile; j++, power *= points[i]) matrices->form.output[j][i] = (float)power;
        power = 1;
        for (size_t j = 0; j < reach; j++, power *= points[i]) matrices->weights[i][j] = power / denominator;
    }
    matrices->form.output[tile - 1][count] = 1;
    matrices->weights[count][reach - 1] = 1;
}

/* One line of a panel: a pair of inputs for each column. */
typedef int16_t panel_line[2 * EXINT_WIDEST];

typedef int16_t weights_matrix[EXINT_WINOGRAD_LINE][EXINT_WINOGRAD_MOST_TAPS];

static void make_weights_matrix(const exint_winograd_axis *axis, weights_matrix g) {
    for (size_t point = 0; point < axis->side; point++)
        for (size_t tap = 0; tap < axis->taps; tap++) g[point][tap] = (int16_t)exint_winograd_factor(axis, point, tap);
}

static void combine_lines(const int16_t *factors, size_t taps, panel_line *lines, size_t count, int16_t *restrict to) {
    for (size_t i = 0; i < count; i++) to[i] = (int16_t)(factors[0] * lines[0][i]);
    for (size_t t = 1; t < taps; t++)
        for (size_t i = 0; factors[t] && i < count; i++) to[i] = (int16_t)(to[i] + factors[t] * lines[t][i]);
}

/* The taps of one channel of one part, by x and y, into that half of each line's pairs. */
static void read_taps(const exint_filter *filter, const exint_winograd_scheme *s, const exint_winograd_panel *panel,
                      size_t channel, panel_line taps[][EXINT_WINOGRAD_MOST_TAPS]) {
    const exint_weights w = filter->weights;
    size_t part = channel / w.inputs, input = channel % w.inputs;
    for (size_t y = 0; y < s->y.taps; y++)
        for (size_t x = 0; x < s->x.taps; x++) {
            size_t ky = exint_winograd_tap(&s->y, part / s->x.parts, y),
                   kx = exint_winograd_tap(&s->x, part % s->x.parts, x);
            if (part >= exint_winograd_parts(s) || ky >= w.height || kx >= w.width) continue;
            for (size_t c = 0, output = panel->first; c < panel->columns; c++, output++)
                taps[x][y][2 * c + channel % 2] =
                    (int16_t)(exint_weight_code(&w, exint_weight_at(&w, output, ky, kx, input)) -
                              filter->zeros[output]);
        }
}

void exint_pack_winograd_i16(const exint_filter *filter, const exint_winograd_scheme *scheme,
                             const exint_winograd_panel *panel) {
    const exint_winograd_axis down = scheme->y, across = scheme->x;
    assert(down.taps > 0 && across.taps > 0);
    weights_matrix g_down = {0}, g_across = {0};
    make_weights_matrix(&down, g_down);
    make_weights_matrix(&across, g_across);
    size_t line = 2 * panel->width;
    for (size_t pair = 0; pair < panel->depth / 4; pair++) {
        panel_line taps[EXINT_WINOGRAD_MOST_TAPS][EXINT_WINOGRAD_MOST_TAPS], half_done[EXINT_WINOGRAD_MOST_TAPS];
        for (size_t x = 0; x < across.taps; x++) memset(taps[x], 0, down.taps * sizeof(panel_line));
        for (size_t i = 0; i < 2; i++) read_taps(filter, scheme, panel, 2 * pair + i, taps);
        for (size_t y = 0; y < down.side; y++) {
            for (size_t x = 0; x < across.taps; x++) combine_lines(g_down[y], down.taps, taps[x], line, half_done[x]);
            for (size_t x = 0; x < across.side; x++)
                combine_lines(g_across[x], across.taps, half_done, line,
                              (int16_t *)((char *)panel->to + (y * across.side + x) * panel->pitch) + pair * line);
        }
    }
}

void exint_pack_winograd_f32(const exint_filter *filter, const exint_winograd_matrices *matrices, size_t y_dilation,
                             size_t x_dilation, const exint_winograd_panel *panel) {
    const exint_weights *w = &filter->weights;
    size_t side = matrices->form.side;
    float *to = panel->to;
    for (size_t input = 0; input < w->inputs; input++)
        for (size_t y = 0; y < side; y++) {
            double half_done[EXINT_WINOGRAD_MOST_REACH][EXINT_WIDEST] = {0};
            for (size_t tap = 0; tap < filter->taps; tap++) {
                size_t ky = tap / w->width, kx = tap % w->width;
                ptrdiff_t first = exint_weight_at(w, panel->first, ky, kx, input);
                for (size_t c = 0; c < panel->columns; c++)
                    half_done[kx][c] += matrices->weights[y][ky * y_dilation] *
                                        exint_weight_real(w, first + (ptrdiff_t)c * w->output_stride);
            }
            for (size_t x = 0; x < side; x++) {
                double done[EXINT_WIDEST] = {0};
                for (size_t kx = 0; kx < w->width; kx++)
                    for (size_t c = 0; c < panel->width; c++)
                        done[c] += matrices->weights[x][kx * x_dilation] * half_done[kx][c];
                for (size_t c = 0; c < panel->width; c++)
                    to[((y * side + x) * w->inputs + input) * panel->width + c] = (float)done[c];
            }
        }
}

#include "quantizer/panel_algebra.h"

#include "base/size.h"

#include <math.h>
#include <string.h>

enum { MOST_ROWS = 48 };

void exint_add_panel_product(const exint_gemm_kernel *kernel, size_t count, size_t depth, const float *rows,
                             size_t pitch, const float *panel, float *sums) {
    const uint8_t *starts[MOST_ROWS];
    const size_t offset = 0, width = kernel->nr;
    for (size_t first = 0; depth > 0 && first < count; first += MOST_ROWS) {
        size_t taken = exint_min(count - first, MOST_ROWS);
        for (size_t r = 0; r < taken; r++) starts[r] = (const uint8_t *)(rows + (first + r) * pitch);
        kernel->multiply(&(exint_gemm_args){
            .rows =
                {.count = taken, .starts = starts, .segments = 1, .offsets = &offset, .depth = depth * sizeof *rows},
            .panel = panel,
            .columns = width,
            .partial_sums = sums + first * width,
            .out = {.data = sums + first * width, .pitch = width * sizeof *sums}});
    }
}

/* The lines before a chunk are all known, so the whole chunk meets them in one product. */
void exint_substitute(const exint_gemm_kernel *kernel, size_t size, const float *lower, size_t pitch, float *panel,
                      exint_line_fn *fill, const void *job) {
    enum { CHUNK = 24 };
    const size_t width = kernel->nr;
    _Alignas(EXINT_WIDEST) float sums[CHUNK * EXINT_WIDEST];
    for (size_t first = 0; first < size; first += CHUNK) {
        size_t count = exint_min(size - first, CHUNK);
        memset(sums, 0, count * width * sizeof *sums);
        exint_add_panel_product(kernel, count, first, lower + first * pitch, pitch, panel, sums);
        for (size_t r = 0, k = first; r < count; r++, k++) {
            exint_add_panel_product(kernel, 1, r, lower + k * pitch + first, pitch, panel + first * width,
                                    sums + r * width);
            fill(job, k, sums + r * width, panel + k * width);
        }
    }
}

/* Rows of the factor, from `first` on, are the columns of a panel. */
typedef struct {
    float *matrix;
    size_t size, first, width;
    float least;
} factoring;

static void fill_factor(const void *job, size_t k, const float *sums, float *line) {
    const factoring *f = job;
    float *column = f->matrix + f->first * f->size + k, *pivot = f->matrix + k * f->size + k;
    size_t below = k < f->first ? 0 : k - f->first + 1; /* the first lane under the diagonal */
    if (below) *pivot = sqrtf(fmaxf(*pivot - sums[below - 1], f->least));
    memset(line, 0, below * sizeof *line);
    for (size_t i = below; i < f->width; i++) column[i * f->size] = line[i] = (column[i * f->size] - sums[i]) / *pivot;
}

void exint_factor(const exint_gemm_kernel *kernel, size_t size, float *matrix, float least, float *panel) {
    factoring f = {.size = size, .width = kernel->nr, .least = least};
    for (f.matrix = matrix; f.first < size; f.first += f.width)
        exint_substitute(kernel, f.first + f.width, matrix, size, panel, fill_factor, &f);
}

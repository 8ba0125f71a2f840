#include "quantizer/moments.h"

#include "quantizer/panel_algebra.h"

enum { ROWS_AT_ONCE = 128 };

exint_status exint_moments_create(const exint_context *context, exint_arena *arena, size_t channels,
                                  exint_moments **moments, exint_error *error) {
    size_t width = exint_gemm_f32_kernels_for(context->isa)->nr;
    assert((width & (width - 1)) == 0 && width <= EXINT_WIDEST);
    EXINT_TRY(exint_arena_take(arena, 1, sizeof **moments, (void *)moments, error));
    **moments = (exint_moments){.channels = channels, .width = width};
    return exint_arena_take(arena, exint_moments_before(width, exint_round_up(channels, width)), sizeof(float),
                            (void *)&(*moments)->sums, error);
}

/* A panel, and then a span of the rows, transposed. */
size_t exint_moments_scratch_bytes(size_t channels) {
    return (EXINT_WIDEST + exint_min(channels, EXINT_SPAN)) * ROWS_AT_ONCE * sizeof(float);
}

static void add_rows(const exint_gemm_kernel *kernel, exint_moments *m, size_t rows, const float *x, float *panel) {
    float *transposed = panel + (size_t)EXINT_WIDEST * ROWS_AT_ONCE;
    for (size_t first = 0; first < m->channels; first += m->width) {
        size_t columns = exint_min(m->channels - first, m->width), within = first % EXINT_SPAN;
        if (columns < m->width) memset(panel, 0, rows * m->width * sizeof *panel);
        for (size_t r = 0; r < rows; r++)
            memcpy(panel + r * m->width, x + r * m->channels + first, columns * sizeof *x);
        for (size_t c = 0; c < columns; c++)
            for (size_t r = 0; r < rows; r++) transposed[(within + c) * rows + r] = panel[r * m->width + c];
        exint_add_panel_product(kernel, within + columns, rows, transposed, rows, panel,
                                m->sums + exint_moments_before(m->width, first));
    }
}

void exint_moments_add(const exint_context *context, exint_moments *moments, size_t rows, const float *x,
                       void *scratch) {
    for (size_t first = 0; first < rows; first += ROWS_AT_ONCE)
        add_rows(exint_gemm_f32_kernels_for(context->isa), moments, exint_min(rows - first, ROWS_AT_ONCE),
                 x + first * moments->channels, scratch);
    moments->rows += rows;
}

#include "ops/gemm/panels.h"

#include <string.h>

exint_panels exint_lay_out_panels(const exint_filter *filter, const exint_gemm_kernel *kernel, size_t taps_a_segment) {
    const exint_weights *w = &filter->weights;
    exint_panels p = {kernel, w->outputs / w->groups, .segments = filter->taps / taps_a_segment,
                      .taps_a_segment = taps_a_segment};
    p.count = exint_divide_up(p.columns, kernel->nr);
    p.segment_bytes =
        exint_round_up(taps_a_segment * w->inputs * exint_type_size(w->type), exint_segment_multiple(kernel));
    p.column_bytes = exint_round_up(p.segments * p.segment_bytes, kernel->depth_multiple);
    exint_reserve(&p.group_bytes, exint_checked_mul(exint_round_up(p.columns, kernel->lanes), p.column_bytes));
    p.ones_at = exint_reserve(&p.group_bytes, filter->fits_bytes ? 0 : kernel->lanes * p.column_bytes);
    return p;
}

/* Writes `count` bytes, less `shift`, down one column from depth k on. `line` is the distance between steps. */
static inline void scatter_bytes(uint8_t *column, size_t line, size_t step, size_t k, const uint8_t *from,
                                 ptrdiff_t stride, size_t count, uint8_t shift) {
    size_t i = 0;
    if (k % 4 == 0 && step % 4 == 0) {
        const uint32_t tops = 0x80808080U, shifts = shift * 0x01010101U;
        for (; i + 4 <= count; i += 4) {
            const uint8_t *p = from + (ptrdiff_t)i * stride;
            uint32_t word;
            if (stride == 1)
                memcpy(&word, p, 4);
            else
                word = p[0] | (uint32_t)p[stride] << 8 | (uint32_t)p[2 * stride] << 16 | (uint32_t)p[3 * stride] << 24;
            if (shift != 0) word = ((word | tops) - (shifts & ~tops)) ^ ((word ^ ~shifts) & tops); /* no borrows */
            memcpy(column + (k + i) / step * line + (k + i) % step, &word, 4);
        }
    }
    for (; i < count; i++)
        column[(k + i) / step * line + (k + i) % step] = (uint8_t)(from[(ptrdiff_t)i * stride] - shift);
}

static size_t depth_of_tap(const exint_panels *p, size_t tap, size_t tap_bytes) {
    return tap / p->taps_a_segment * p->segment_bytes + tap % p->taps_a_segment * tap_bytes;
}

/* Goes down the panel a stretch at a time, so that the lines that all columns write to stay in the cache. */
static void pack_bytes(const exint_filter *filter, const exint_panels *p, size_t first, size_t columns, size_t width,
                       uint8_t *to) {
    const exint_weights *w = &filter->weights;
    size_t step = p->kernel->kr_bytes, stretch = filter->taps == 1 ? 256 : 64;
    for (size_t input = 0; input < w->inputs; input += stretch)
        for (size_t tap = 0; tap < filter->taps; tap++) {
            size_t k = depth_of_tap(p, tap, w->inputs) + input, count = exint_min(stretch, w->inputs - input);
            const uint8_t *from =
                (const uint8_t *)w->data + exint_weight_at(w, first, tap / w->width, tap % w->width, input);
            for (size_t c = 0; c < columns; c++) {
                const uint8_t *codes = from + (ptrdiff_t)c * w->output_stride;
                uint8_t shift = (uint8_t)filter->shifts[first + c];
                if (step == 1)
                    scatter_bytes(to + c, width, 1, k, codes, w->input_stride, count, shift);
                else if (step == 8)
                    scatter_bytes(to + c * 8, width * 8, 8, k, codes, w->input_stride, count, shift);
                else if (w->input_stride == 1)
                    scatter_bytes(to + c * 4, width * 4, 4, k, codes, 1, count, shift);
                else
                    scatter_bytes(to + c * 4, width * 4, 4, k, codes, w->input_stride, count, shift);
            }
        }
}

static void pack_floats(const exint_filter *filter, size_t first, size_t columns, size_t width, float *to) {
    const exint_weights *w = &filter->weights;
    for (size_t input = 0; input < w->inputs; input++)
        for (size_t tap = 0; tap < filter->taps; tap++) {
            const float *from =
                (const float *)w->data + exint_weight_at(w, first, tap / w->width, tap % w->width, input);
            float *line = to + (tap * w->inputs + input) * width;
            if (w->output_stride == 1)
                memcpy(line, from, columns * sizeof *from);
            else
                for (size_t c = 0; c < columns; c++) line[c] = from[(ptrdiff_t)c * w->output_stride];
        }
}

static void pack_ones(const exint_filter *filter, const exint_panels *p, uint8_t *to) {
    static const uint8_t one = 1;
    size_t step = p->kernel->kr_bytes, lanes = p->kernel->lanes;
    memset(to, 0, lanes * p->column_bytes);
    for (size_t s = 0; s < p->segments; s++)
        scatter_bytes(to, lanes * step, step, s * p->segment_bytes, &one, 0, p->taps_a_segment * filter->weights.inputs,
                      0);
}

void exint_pack_panel(const exint_filter *filter, const exint_panels *panels, size_t group, size_t panel,
                      void *packed) {
    size_t first = group * panels->columns + panel * panels->kernel->nr, columns = exint_panel_columns(panels, panel);
    size_t width = exint_round_up(columns, panels->kernel->lanes);
    uint8_t *to = (uint8_t *)packed + exint_panel_at(panels, group, panel);
    size_t real_bytes = filter->taps * filter->weights.inputs * exint_type_size(filter->weights.type);
    if (columns < width || real_bytes < panels->column_bytes) memset(to, 0, width * panels->column_bytes);
    if (filter->weights.type == EXINT_FLOAT32)
        pack_floats(filter, first, columns, width, (float *)to);
    else
        pack_bytes(filter, panels, first, columns, width, to);
    if (!filter->fits_bytes && panel + 1 == panels->count)
        pack_ones(filter, panels, (uint8_t *)packed + group * panels->group_bytes + panels->ones_at);
}

/* A panel is a stack of lines, and a line has `kr_bytes` of depth for each column in turn. So packing is a transpose if
 * the source is dense along the depth, an interleaving of a few rows if it is dense along the columns, and otherwise
 * goes an element at a time. */
#include "ops/gemm/panels.h"

#include "kernels/along.h"
#include "numerics/half.h"
#include "ops/copy.h"

#include <string.h>

/* Each caller passes a constant `kr`, which these must see. */
#define SPECIALIZED static inline __attribute__((always_inline))

enum { MOST_KR = 8 };

exint_panels exint_lay_out_panels(exint_panels given) {
    exint_panels p = given;
    const exint_gemm_kernel *kernel = p.kernel = exint_gemm_kernel_for(p.isa, p.type);
    assert(kernel->kr_bytes == 1 || kernel->kr_bytes == 4 || kernel->kr_bytes == MOST_KR);
    p.count = exint_divide_up(p.columns, kernel->nr);
    p.segment_pitch = exint_round_up(p.segment_depth, exint_segment_multiple(kernel));
    p.depth = exint_round_up(p.segments * p.segment_pitch, kernel->depth_multiple);
    p.panel_bytes = exint_checked_mul(kernel->nr, p.depth);
    p.matrix_bytes = 0;
    exint_reserve(&p.matrix_bytes, exint_checked_mul(exint_round_up(p.columns, kernel->lanes), p.depth));
    p.ones_at = exint_reserve(&p.matrix_bytes, p.has_ones ? kernel->lanes * p.depth : 0);
    return p;
}

/* Where a rectangle's first column lies in the first line of its panel. */
typedef struct {
    uint8_t *data;
    size_t line_bytes;
} target;

/* Copies `lines` x `columns` elements of `size` bytes to lines that follow each other. */
static void copy_to_lines(target to, size_t lines, size_t columns, size_t size, const void *from, ptrdiff_t line_stride,
                          ptrdiff_t column_stride) {
    exint_copy_tile(&(exint_tile){.data = {(char *)to.data, (char *)from},
                                  .rows = {.size = lines, .strides = {(ptrdiff_t)to.line_bytes, line_stride}},
                                  .columns = {.size = columns, .strides = {(ptrdiff_t)size, column_stride}}},
                    size);
}

static target line_at(target to, size_t kr, size_t depth) {
    return (target){.data = to.data + depth / kr * to.line_bytes, .line_bytes = to.line_bytes};
}

static void widen_to_lines(const exint_panel_source *s, size_t lines, target to) {
    for (size_t line = 0; line < lines; line++) {
        const char *from = (const char *)s->data + (ptrdiff_t)line * s->depth_stride;
        float *floats = (float *)(to.data + line * to.line_bytes);
        for (size_t c = 0; c < s->columns; c++)
            floats[c] = exint_float_at(s->half, from + (ptrdiff_t)c * s->column_stride, 0);
    }
}

static void pack_floats(const exint_panels *p, const exint_panel_source *s, target to) {
    size_t lines = s->depth / sizeof(float);
    to = line_at(to, sizeof(float), s->first_depth);
    if (s->half)
        widen_to_lines(s, lines, to);
    else if (s->depth_stride == sizeof(float) && s->column_stride != sizeof(float))
        exint_along_kernels_for(p->isa)->transpose(s->columns, lines, s->data,
                                                   s->column_stride / (ptrdiff_t)sizeof(float),
                                                   to.line_bytes / sizeof(float), (float *)to.data);
    else
        copy_to_lines(to, lines, s->columns, sizeof(float), s->data, s->depth_stride, s->column_stride);
}

/* Writes `count` bytes, less `shift`, down one column from depth k on. */
SPECIALIZED void scatter_column(size_t kr, uint8_t *column, size_t line_bytes, size_t k, const uint8_t *from,
                                ptrdiff_t stride, size_t count, uint8_t shift) {
    size_t i = 0;
    if (k % 4 == 0 && kr % 4 == 0) {
        const uint32_t tops = 0x80808080U, shifts = shift * 0x01010101U;
        for (; i + 4 <= count; i += 4) {
            const uint8_t *p = from + (ptrdiff_t)i * stride;
            uint32_t word;
            if (stride == 1)
                memcpy(&word, p, 4);
            else
                word = p[0] | (uint32_t)p[stride] << 8 | (uint32_t)p[2 * stride] << 16 | (uint32_t)p[3 * stride] << 24;
            if (shift != 0) word = ((word | tops) - (shifts & ~tops)) ^ ((word ^ ~shifts) & tops); /* no borrows */
            memcpy(column + (k + i) / kr * line_bytes + (k + i) % kr, &word, 4);
        }
    }
    for (; i < count; i++)
        column[(k + i) / kr * line_bytes + (k + i) % kr] = (uint8_t)(from[(ptrdiff_t)i * stride] - shift);
}

/* The columns from `column` on, between two of the source's depths. It goes down the panel a stretch at a time, so
 * that the lines that all columns write to stay in the cache. */
SPECIALIZED void scatter(size_t kr, exint_panel_source s, target to, size_t column, size_t first, size_t end) {
    enum { STRETCH = 256 };
    for (size_t k = first; k < end; k += STRETCH)
        for (size_t c = column, count = exint_min(STRETCH, end - k); c < s.columns; c++) {
            const uint8_t *from =
                (const uint8_t *)s.data + (ptrdiff_t)c * s.column_stride + (ptrdiff_t)k * s.depth_stride;
            uint8_t shift = s.shifts ? (uint8_t)s.shifts[c] : 0;
            if (s.depth_stride == 1)
                scatter_column(kr, to.data + c * kr, to.line_bytes, s.first_depth + k, from, 1, count, shift);
            else
                scatter_column(kr, to.data + c * kr, to.line_bytes, s.first_depth + k, from, s.depth_stride, count,
                               shift);
        }
}

typedef uint8_t sixteen __attribute__((vector_size(16)));

/* Sixteen columns from `column` on, for a source that is dense along the columns. A perfect shuffle of kr rows, done
 * log2(kr) times, interleaves them. */
SPECIALIZED void interleave(size_t kr, exint_panel_source s, target to, size_t column, size_t lines) {
    sixteen shifts = {0};
    for (size_t c = 0; s.shifts && c < sizeof shifts; c++) shifts[c] = (uint8_t)s.shifts[column + c];
    const uint8_t *from = (const uint8_t *)s.data + column;
    for (size_t line = 0; line < lines; line++) {
        sixteen rows[MOST_KR], shuffled[MOST_KR];
#pragma GCC unroll 8
        for (size_t i = 0; i < kr; i++) {
            memcpy(&rows[i], from + (ptrdiff_t)(line * kr + i) * s.depth_stride, sizeof *rows);
            rows[i] -= shifts;
        }
#pragma GCC unroll 3
        for (size_t done = 1; done < kr; done *= 2) {
#pragma GCC unroll 4
            for (size_t i = 0; i < kr / 2; i++) {
                sixteen a = rows[i], b = rows[i + kr / 2];
                shuffled[2 * i] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
                shuffled[2 * i + 1] =
                    __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
            }
            memcpy(rows, shuffled, kr * sizeof *rows);
        }
        memcpy(to.data + line * to.line_bytes + column * kr, rows, kr * sizeof *rows);
    }
}

static bool has_shifts(const exint_panel_source *s) {
    int32_t any = 0;
    for (size_t c = 0; s->shifts && c < s->columns; c++) any |= s->shifts[c];
    return any != 0;
}

/* Whole lines of as many columns as can be go by vectors, and the rest a word or a byte at a time. */
SPECIALIZED void pack_bytes(size_t kr, const exint_panel_source *s, target to) {
    size_t lines = s->first_depth % kr == 0 ? s->depth / kr : 0, done = 0;
    target first_line = line_at(to, kr, s->first_depth);
    if (lines > 0 && s->depth_stride == 1 && !has_shifts(s)) {
        copy_to_lines(first_line, lines, s->columns, kr, s->data, (ptrdiff_t)kr, s->column_stride);
        done = s->columns;
    } else if (s->column_stride == 1) {
        for (; s->columns - done >= sizeof(sixteen); done += sizeof(sixteen))
            interleave(kr, *s, first_line, done, lines);
    }
    size_t vectored = done > 0 ? lines * kr : 0;
    if (done < s->columns) scatter(kr, *s, to, done, 0, vectored);
    scatter(kr, *s, to, 0, vectored, s->depth);
}

/* Zeroes the spare columns beside a rectangle, and the depth below it up to `end`. */
static void clear_padding(const exint_panels *p, const exint_panel_source *s, target to, size_t end) {
    static const uint8_t zeros[EXINT_WIDEST];
    size_t kr = p->kernel->kr_bytes, width = exint_round_up(s->columns, p->kernel->lanes);
    for (size_t k = s->first_depth + s->depth; k < end; k++)
        for (size_t c = 0; c < s->columns; c++) to.data[k / kr * to.line_bytes + c * kr + k % kr] = 0;
    if (width == s->columns) return;
    target spare = line_at(to, kr, s->first_depth);
    spare.data += s->columns * kr;
    copy_to_lines(spare, exint_divide_up(end, kr) - s->first_depth / kr, width - s->columns, kr, zeros, 0,
                  (ptrdiff_t)kr);
}

/* Where a rectangle's depth ends, with the padding that follows it if it ends a segment. */
static size_t padded_end(const exint_panels *p, const exint_panel_source *s) {
    size_t segment = s->first_depth / p->segment_pitch, end = s->first_depth + s->depth;
    assert(segment < p->segments && end <= segment * p->segment_pitch + p->segment_depth);
    if (end < segment * p->segment_pitch + p->segment_depth) return end;
    return segment + 1 == p->segments ? p->depth : (segment + 1) * p->segment_pitch;
}

void exint_pack_panels(const exint_panels *panels, const exint_panel_source *source, void *matrix) {
    const exint_gemm_kernel *kernel = panels->kernel;
    size_t end_column = source->first_column + source->columns, kr = kernel->kr_bytes;
    assert(source->first_column % kernel->lanes == 0 && end_column <= panels->columns);
    assert(end_column % kernel->lanes == 0 || end_column == panels->columns);
    if (source->depth == 0) return;
    size_t end = padded_end(panels, source), all_width = exint_round_up(panels->columns, kernel->lanes);

    exint_panel_source s = *source; /* the part that lies in one panel */
    size_t panel = s.first_column / kernel->nr;
    for (size_t first = panel * kernel->nr; first < end_column; first += kernel->nr, panel++) {
        s.first_column = exint_max(first, source->first_column);
        s.columns = exint_min(first + kernel->nr, end_column) - s.first_column;
        size_t skipped = s.first_column - source->first_column;
        s.data = (const char *)source->data + (ptrdiff_t)skipped * s.column_stride;
        if (s.shifts) s.shifts = source->shifts + skipped;
        target to = {.data = (uint8_t *)matrix + panel * panels->panel_bytes + (s.first_column - first) * kr,
                     .line_bytes = exint_min(kernel->nr, all_width - first) * kr};
        if (panels->type == EXINT_FLOAT32)
            pack_floats(panels, &s, to);
        else if (kr == 1)
            pack_bytes(1, &s, to);
        else if (kr == 4)
            pack_bytes(4, &s, to);
        else
            pack_bytes(MOST_KR, &s, to);
        if (end > s.first_depth + s.depth || s.columns < kernel->nr) clear_padding(panels, &s, to, end);
    }
}

void exint_pack_ones(const exint_panels *panels, void *matrix) {
    static const uint8_t one = 1;
    assert(panels->has_ones);
    exint_panels column = *panels;
    column.columns = 1;
    for (size_t s = 0; s < panels->segments; s++) {
        exint_panel_source ones = {
            .columns = 1, .first_depth = s * panels->segment_pitch, .depth = panels->segment_depth, .data = &one};
        exint_pack_panels(&column, &ones, (char *)matrix + panels->ones_at);
    }
}

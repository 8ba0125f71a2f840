/* Packing blocked weights into panels. */
#include "base/size.h"
#include "ops/blocked.h"
#include "ops/ranges.h"

enum { SQUARE = 8 }; /* nibbles in a word */

static size_t index_of(const exint_field_matrix *m, size_t row, size_t column) {
    return row * m->row_stride + column * m->column_stride;
}

/* What makes signed codes, and so their zero points, unsigned. */
static int32_t lift(const exint_blocked_weights *w) {
    return w->codes.fields.type == EXINT_INT8 ? 1 << (w->bits - 1) : 0;
}

static size_t block_words(const exint_panel_form *form) { return form->block * form->bits / 32; }

exint_blocked exint_lay_out_blocked(const exint_context *context, const exint_blocked_weights *weights) {
    const exint_blocked_weights *w = weights;
    exint_blocked b = {.kernels = exint_blocked_kernels_for(context->isa),
                       .form = {.depth = w->depth,
                                .block = w->block,
                                .blocks = exint_divide_up(w->depth, w->block),
                                .bits = w->bits,
                                .zero = (float)(1 << (w->bits - 1)),
                                .groups = w->groups},
                       .columns = w->columns};
    exint_type type = w->zeros.fields.type;
    if (w->zeros.fields.data) b.form.zero_size = type == EXINT_UINT8 || type == EXINT_INT32 ? 1 : sizeof(float);
    size_t cells = b.form.blocks * b.kernels->width;
    b.panels = exint_divide_up(w->columns, b.kernels->width);
    exint_reserve(&b.form.panel_bytes, cells * b.form.zero_size);
    b.form.blocks_at = exint_reserve(&b.form.panel_bytes, exint_checked_mul(cells, 4 * (1 + block_words(&b.form))));
    return b;
}

typedef struct {
    const exint_blocked *blocked;
    const exint_blocked_weights *weights;
    char *packed;
    atomic_bool *is_finite;
} packing;

static uint32_t word_of_codes(const exint_blocked_weights *w, size_t k, size_t column) {
    const exint_field_matrix *codes = &w->codes;
    size_t count = 32 / w->bits, first = index_of(codes, k, column);
    uint32_t word = 0;
    if (codes->row_stride == 1 && codes->fields.bits == w->bits && !lift(w) && k + count <= w->depth &&
        first * w->bits % 8 == 0) {
        memcpy(&word, (const char *)codes->fields.data + first * w->bits / 8, sizeof word);
        return word;
    }
    for (size_t i = 0; i < count && k + i < w->depth; i++)
        word |= (uint32_t)(exint_packed_at(&codes->fields, first + i * codes->row_stride) + lift(w)) << i * w->bits;
    return word;
}

/* The words of 8 columns at once, where nibbles lie along the rows; else false. Swapping ever smaller corners
 * transposes the square. */
static bool turn_nibbles(const exint_blocked_weights *w, size_t k, size_t column, uint32_t *words) {
    const exint_field_matrix *codes = &w->codes;
    if (w->bits != 4 || codes->fields.bits != 4 || codes->column_stride != 1 || codes->row_stride % 2 != 0 ||
        k + SQUARE > w->depth || column + SQUARE > w->columns)
        return false;
    uint32_t rows[SQUARE], lifts = (uint32_t)lift(w) * 0x11111111;
    for (size_t i = 0; i < SQUARE; i++)
        memcpy(&rows[i], (const char *)codes->fields.data + index_of(codes, k + i, column) / 2, sizeof *rows);
    static const uint32_t corners[] = {0x0000FFFF, 0x00FF00FF, 0x0F0F0F0F};
#pragma GCC unroll 3
    for (size_t round = 0; round < 3; round++)
#pragma GCC unroll 8
        for (size_t i = 0; i < SQUARE; i++) {
            size_t apart = (size_t)SQUARE / 2 >> round;
            if (i & apart) continue;
            uint32_t swapped = (rows[i] >> 4 * apart ^ rows[i + apart]) & corners[round];
            rows[i] ^= swapped << 4 * apart;
            rows[i + apart] ^= swapped;
        }
    for (size_t i = 0; i < SQUARE; i++) words[i] = rows[i] ^ lifts;
    return true;
}

static void pack_line(const exint_blocked_weights *w, size_t k, size_t first, size_t columns, uint32_t *line) {
    size_t c = 0;
    while (c + SQUARE <= columns && turn_nibbles(w, k, first + c, line + c)) c += SQUARE;
    for (; c < columns; c++) line[c] = word_of_codes(w, k, first + c);
}

static void pack_panel(const packing *p, size_t first, size_t columns, char *panel) {
    const exint_blocked_weights *w = p->weights;
    const exint_panel_form *form = &p->blocked->form;
    size_t width = p->blocked->kernels->width, words = block_words(form), codes_a_word = 32 / w->bits;
    uint32_t *lines = (uint32_t *)(panel + form->blocks_at);
    if (columns < width) memset(panel, 0, p->blocked->form.panel_bytes);
    for (size_t block = 0; block < form->blocks; block++, lines += (1 + words) * width) {
        for (size_t i = 0; i < words; i++)
            pack_line(w, block * w->block + i * codes_a_word, first, columns, lines + (1 + i) * width);
        for (size_t c = 0; c < columns; c++) {
            float scale = exint_field_at(&w->scales.fields, index_of(&w->scales, block, first + c)), zero = 0;
            if (form->zero_size) zero = exint_field_at(&w->zeros.fields, index_of(&w->zeros, block, first + c));
            zero += (float)lift(w);
            if (!isfinite(scale) || !isfinite(zero)) *p->is_finite = false;
            if (form->zero_size == 1) ((uint8_t *)panel)[block * width + c] = (uint8_t)zero;
            if (form->zero_size == sizeof zero) ((float *)panel)[block * width + c] = zero;
            lines[c] = exint_bits_of(scale);
        }
    }
}

static void pack_panels(const void *job, size_t first, size_t count) {
    const packing *p = job;
    size_t width = p->blocked->kernels->width;
    for (size_t i = first; i < first + count; i++)
        pack_panel(p, i * width, exint_min(width, p->blocked->columns - i * width),
                   p->packed + i * p->blocked->form.panel_bytes);
}

exint_status exint_pack_blocked(const exint_context *context, const exint_blocked *blocked,
                                const exint_blocked_weights *weights, void *packed, exint_error *error) {
    atomic_bool is_finite = true;
    exint_for_ranges(context, pack_panels,
                     &(packing){.blocked = blocked, .weights = weights, .packed = packed, .is_finite = &is_finite},
                     blocked->panels, blocked->form.panel_bytes);
    return is_finite ? EXINT_OK : exint_fail(error, EXINT_INVALID, "a scale or a zero point is infinite or NaN");
}

#include "kernels/simd.h"
#include "kernels/winograd.h"

enum { MOST = EXINT_WINOGRAD_MOST };

/* One row of a matrix times a line of `side` vectors. */
INLINE vf32 combine(size_t side, const float *row, const vf32 *line) {
    vf32 sum = line[0] * row[0];
    EXINT_UNROLLED (i, side - 1) sum = f32_fma(line[i + 1], f32_splat(row[i + 1]), sum);
    return sum;
}

INLINE void input_patch(size_t side, const exint_winograd_input *t) {
    for (size_t c = 0; c < t->channels; c += LANES) {
        size_t count = vec_left(c, t->channels, LANES);
        vf32 columns[MOST][MOST], line[MOST];
        for (size_t y = 0; y < side; y++) {
            EXINT_UNROLLED (x, side) line[x] = f32_load_part((const float *)t->pixels[y * side + x] + c, count);
            for (size_t x = 0; x < side; x++) columns[x][y] = combine(side, t->form->input[x], line);
        }
        for (size_t x = 0; x < side; x++) {
            EXINT_UNROLLED (y, side) line[y] = columns[x][y];
            for (size_t y = 0; y < side; y++)
                vec_store((char *)t->v + (y * side + x) * t->v_pitch + 4 * c,
                          (vi32)combine(side, t->form->input[y], line));
        }
    }
}

INLINE void output_patch(size_t side, const exint_winograd_output *t, const char *m, exint_winograd_place place) {
    assert(place.height <= t->form->tile && place.width <= t->form->tile);
    for (size_t c = 0; c < t->channels; c += LANES) {
        vf32 rows[4][MOST], line[MOST];
        for (size_t x = 0; x < side; x++) {
            EXINT_UNROLLED (y, side) line[y] = (vf32)vec_load(m + (y * side + x) * t->m_pitch + 4 * c);
            for (size_t y = 0; y < place.height; y++) rows[y][x] = combine(side, t->form->output[y], line);
        }
        for (size_t y = 0; y < place.height; y++)
            for (size_t x = 0; x < place.width; x++)
                vec_store((char *)t->out.data +
                              (place.pixel + y * t->row_pixels + x * t->column_pixels) * t->out.pitch + 4 * c,
                          (vi32)combine(side, t->form->output[x], rows[y]));
    }
}

static void input(const exint_winograd_input *args) {
    assert(args->form->side >= 4 && args->form->side <= MOST);
    const exint_winograd_input t = *args;
    EXINT_UNROLLED (side, MOST + 1)
        if (side >= 4 && side == t.form->side) input_patch(side, &t);
}

static void output(const exint_winograd_output *args) {
    assert(!args->out.fused);
    const exint_winograd_output t = *args;
    EXINT_UNROLLED (side, MOST + 1)
        for (size_t i = 0; side >= 4 && side == t.form->side && i < t.tiles; i++)
            output_patch(side, &t, (const char *)t.m + i * t.m_row, t.places[i]);
}

const exint_winograd_kernel EXINT_KERNELS(winograd_f32) = {.input = input, .output = output};

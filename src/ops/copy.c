#include "ops/copy.h"

#include "kernels/interleave.h"

#include <string.h>

/* Each caller passes a constant `size`, which these must see. */
#define SPECIALIZED static inline __attribute__((always_inline))

typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef uint32_t words4 __attribute__((vector_size(16)));

/* Two moves that may overlap cover any length from `size` to twice that. */
SPECIALIZED void copy_short_rows(const exint_tile *tile, size_t bytes, size_t size) {
    char *to = tile->data[0];
    const char *from = tile->data[1];
    const exint_loop_axis rows = tile->rows;
    for (ptrdiff_t r = 0; r < (ptrdiff_t)rows.size; r++) {
        memcpy(to + r * rows.strides[0], from + r * rows.strides[1], size);
        memcpy(to + r * rows.strides[0] + bytes - size, from + r * rows.strides[1] + bytes - size, size);
    }
}

SPECIALIZED void copy_rows_of(const exint_tile *tile, size_t bytes) {
    char *to = tile->data[0];
    const char *from = tile->data[1];
    const exint_loop_axis rows = tile->rows;
#pragma GCC unroll 4
    for (ptrdiff_t r = 0; r < (ptrdiff_t)rows.size; r++)
        memcpy(to + r * rows.strides[0], from + r * rows.strides[1], bytes);
}

/* Rows of 16 or 32 bytes are a panel of codes, or a part of a Concat. */
static void copy_rows(const exint_tile *tile, size_t bytes) {
    if (bytes == 16)
        copy_rows_of(tile, 16);
    else if (bytes == 32)
        copy_rows_of(tile, 32);
    else if (bytes > 64)
        for (ptrdiff_t r = 0; r < (ptrdiff_t)tile->rows.size; r++)
            memcpy(tile->data[0] + r * tile->rows.strides[0], tile->data[1] + r * tile->rows.strides[1], bytes);
    else if (bytes >= 32)
        copy_short_rows(tile, bytes, 32);
    else if (bytes >= 16)
        copy_short_rows(tile, bytes, 16);
    else if (bytes >= 8)
        copy_short_rows(tile, bytes, 8);
    else if (bytes >= 4)
        copy_short_rows(tile, bytes, 4);
    else if (bytes >= 2)
        copy_short_rows(tile, bytes, 2);
    else
        copy_short_rows(tile, bytes, 1);
}

/* Rows `first_row` on, of columns `first_column` to `end` - 1, one element at a time along the longer side. */
SPECIALIZED void copy_elements(const exint_tile *tile, size_t first_row, size_t first_column, size_t end, size_t size) {
    exint_loop_axis outer = tile->rows, inner = tile->columns;
    if (first_row == outer.size || first_column == end) return;
    char *at[2];
    for (int i = 0; i < 2; i++)
        at[i] = tile->data[i] + (ptrdiff_t)first_row * outer.strides[i] + (ptrdiff_t)first_column * inner.strides[i];
    outer.size -= first_row;
    inner.size = end - first_column;
    if (inner.size < 8 && outer.size > inner.size) {
        exint_loop_axis longer = outer;
        outer = inner;
        inner = longer;
    }
    for (ptrdiff_t o = 0; o < (ptrdiff_t)outer.size; o++)
        for (ptrdiff_t i = 0; i < (ptrdiff_t)inner.size; i++)
            memcpy(at[0] + o * outer.strides[0] + i * inner.strides[0],
                   at[1] + o * outer.strides[1] + i * inner.strides[1], size);
}

SPECIALIZED void fill(char *to, size_t bytes, const void *element, size_t size) {
    uint64_t word = 0;
    memcpy(&word, element, size);
    word *= UINT64_MAX / (UINT64_MAX >> (64 - 8 * size));
    const uint64_t pattern[2] = {word, word};
#pragma GCC unroll 4
    for (size_t i = 0; i < bytes - sizeof pattern; i += sizeof pattern) memcpy(to + i, pattern, sizeof pattern);
    memcpy(to + bytes - sizeof pattern, pattern, sizeof pattern);
}

void exint_fill(void *to, size_t count, const void *element, size_t size) {
    assert(count * size >= 16);
    switch (size) {
    case 1: fill(to, count, element, 1); break;
    case 2: fill(to, count * 2, element, 2); break;
    case 4: fill(to, count * 4, element, 4); break;
    default: fill(to, count * 8, element, 8);
    }
}

SPECIALIZED void zip(bytes16 a, bytes16 b, bytes16 out[2], size_t size) {
    if (size == 1) {
        out[0] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        out[1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else {
        out[0] = (bytes16)__builtin_shufflevector((words4)a, (words4)b, 0, 4, 1, 5);
        out[1] = (bytes16)__builtin_shufflevector((words4)a, (words4)b, 2, 6, 3, 7);
    }
}

/* A perfect shuffle of n vectors of n elements, done log2(n) times, transposes them. n is 4 or 16. The vectors after
 * the first `count` repeat the first. */
SPECIALIZED void transpose_square(char *to, ptrdiff_t to_pitch, const char *from, ptrdiff_t from_pitch, size_t size,
                                  ptrdiff_t count) {
    const ptrdiff_t n = (ptrdiff_t)(16 / size);
    bytes16 v[16], w[16];
#pragma GCC unroll 16
    for (ptrdiff_t i = 0; i < n; i++) memcpy(&v[i], from + (i < count ? i : 0) * from_pitch, sizeof *v);
#pragma GCC unroll 2
    for (ptrdiff_t done = 1; done < n; done *= 4) {
#pragma GCC unroll 8
        for (ptrdiff_t i = 0; i < n / 2; i++) zip(v[i], v[i + n / 2], &w[2 * i], size);
#pragma GCC unroll 8
        for (ptrdiff_t i = 0; i < n / 2; i++) zip(w[i], w[i + n / 2], &v[2 * i], size);
    }
#pragma GCC unroll 16
    for (ptrdiff_t i = 0; i < n; i++) memcpy(to + i * to_pitch, &v[i], sizeof *v);
}

/* From 8 to 15 planes of bytes, to dense pixels. Each store passes into the next pixel, so the last one is left. */
static void interleave_bytes(const exint_tile *tile) {
    const exint_loop_axis rows = tile->rows, columns = tile->columns;
    size_t r = 0;
    for (; rows.size - r > sizeof(bytes16); r += sizeof(bytes16))
        transpose_square(tile->data[0] + r * columns.size, rows.strides[0], tile->data[1] + r, columns.strides[1], 1,
                         (ptrdiff_t)columns.size);
    copy_elements(tile, r, 0, columns.size, 1);
}

/* Every other byte of each row. The last is left, as the byte after it may not exist. */
static void copy_even_bytes(const exint_tile *tile) {
    const exint_loop_axis rows = tile->rows;
    const size_t whole = (tile->columns.size - 1) / sizeof(bytes16) * sizeof(bytes16);
    for (ptrdiff_t r = 0; r < (ptrdiff_t)rows.size; r++) {
        char *to = tile->data[0] + r * rows.strides[0];
        const char *from = tile->data[1] + r * rows.strides[1];
        for (size_t c = 0; c < whole; c += sizeof(bytes16)) {
            bytes16 both[2];
            memcpy(both, from + 2 * c, sizeof both);
            *both =
                __builtin_shufflevector(both[0], both[1], 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            memcpy(to + c, both, sizeof *both);
        }
    }
    copy_elements(tile, 0, whole, tile->columns.size, 1);
}

SPECIALIZED void copy_strided(const exint_tile *tile, size_t size) {
    const exint_loop_axis rows = tile->rows, columns = tile->columns;
    size_t n = 16 / size, whole_rows = 0, whole_columns = 0;
    bool writes_rows = columns.strides[0] == (ptrdiff_t)size && columns.size >= n;
    if (writes_rows && columns.strides[1] == 0) {
        for (ptrdiff_t r = 0; r < (ptrdiff_t)rows.size; r++)
            fill(tile->data[0] + r * rows.strides[0], columns.size * size, tile->data[1] + r * rows.strides[1], size);
        return;
    }
    if (size == 1 && writes_rows && columns.strides[1] == 2 && rows.strides[1] != 1) {
        copy_even_bytes(tile);
        return;
    }
    if (size == 1 && columns.strides[0] == 1 && rows.strides[1] == 1 && columns.size >= n / 2 && columns.size < n &&
        rows.strides[0] == (ptrdiff_t)columns.size) {
        interleave_bytes(tile);
        return;
    }
    if (writes_rows && rows.strides[1] == (ptrdiff_t)size && (size == 1 || size == 4)) {
        whole_rows = rows.size / n * n;
        whole_columns = columns.size / n * n;
    }
    for (ptrdiff_t r = 0; r < (ptrdiff_t)whole_rows; r += (ptrdiff_t)n)
        for (ptrdiff_t c = 0; c < (ptrdiff_t)whole_columns; c += (ptrdiff_t)n)
            transpose_square(tile->data[0] + r * rows.strides[0] + c * (ptrdiff_t)size, rows.strides[0],
                             tile->data[1] + c * columns.strides[1] + r * (ptrdiff_t)size, columns.strides[1], size,
                             (ptrdiff_t)n);
    copy_elements(tile, whole_rows, 0, whole_columns, size);
    copy_elements(tile, 0, whole_columns, columns.size, size);
}

void exint_copy_tile(const exint_tile *tile, size_t element_size) {
    if (tile->columns.strides[0] == (ptrdiff_t)element_size && tile->columns.strides[1] == (ptrdiff_t)element_size) {
        copy_rows(tile, tile->columns.size * element_size);
        return;
    }
    switch (element_size) {
    case 1: copy_strided(tile, 1); break;
    case 2: copy_strided(tile, 2); break;
    case 4: copy_strided(tile, 4); break;
    default: copy_strided(tile, 8);
    }
}

/* Copies a tile between a few planes and dense pixels, if it is one. Its pixels lie along `pixels`. */
static bool interleaves(const exint_interleave_kernels *kernels, const exint_tile *tile, exint_loop_axis pixels,
                        exint_loop_axis planes, ptrdiff_t size) {
    if (planes.size < 2 || planes.size > EXINT_MOST_INTERLEAVED || (size != 1 && size != 4)) return false;
    const exint_interleaver *by = &(size == 1 ? kernels->bytes : kernels->words)[planes.size];
    for (int mixed = 0; mixed < 2; mixed++) {
        if (planes.strides[mixed] != size || pixels.strides[mixed] != (ptrdiff_t)planes.size * size ||
            pixels.strides[!mixed] != size)
            continue;
        (mixed ? by->to_planes : by->to_pixels)(pixels.size, tile->data[0], tile->data[1], planes.strides[!mixed]);
        return true;
    }
    return false;
}

/* Copies a tile of words that is dense along its columns in the target and along its rows in the source, if it is one.
 */
static bool transposes(const exint_interleave_kernels *kernels, const exint_tile *tile) {
    const exint_loop_axis rows = tile->rows, columns = tile->columns;
    if (columns.strides[0] != 4 || rows.strides[1] != 4 || columns.strides[1] == 4 || columns.strides[1] == 0)
        return false;
    size_t whole_rows = rows.size / 4 * 4, whole_columns = columns.size / kernels->lanes * kernels->lanes;
    kernels->transpose_words(whole_rows, whole_columns, tile->data[0], rows.strides[0], tile->data[1],
                             columns.strides[1]);
    copy_elements(tile, whole_rows, 0, whole_columns, 4);
    if (whole_columns == columns.size) return true;
    exint_tile rest = *tile;
    for (size_t i = 0; i < 2; i++) rest.data[i] += (ptrdiff_t)whole_columns * columns.strides[i];
    rest.columns.size -= whole_columns;
    exint_copy_tile(&rest, 4);
    return true;
}

static void run_tile(const exint_tile *tile, const exint_loop *loop, const void *kernels) {
    ptrdiff_t size = (ptrdiff_t)loop->element_sizes[0];
    if (!interleaves(kernels, tile, tile->rows, tile->columns, size) &&
        !interleaves(kernels, tile, tile->columns, tile->rows, size) && !(size == 4 && transposes(kernels, tile)))
        exint_copy_tile(tile, (size_t)size);
}

void exint_copy(const exint_context *context, const exint_loop *loop, void *to, const void *from) {
    enum { TRANSPOSED_COLUMNS = 64, COLUMNS_OF_FEW_ROWS = 512 };
    exint_loop ordered = *loop;
    size_t columns = SIZE_MAX;
    int last = loop->rank - 1;
    /* If the source is dense along another axis than the target, tiles span both, and use each cache line whole. */
    for (int axis = 0; axis < last && loop->axes[last].strides[1] > (ptrdiff_t)loop->element_sizes[1]; axis++) {
        if (loop->axes[axis].strides[1] != (ptrdiff_t)loop->element_sizes[1]) continue;
        ordered.axes[axis] = loop->axes[last - 1];
        ordered.axes[last - 1] = loop->axes[axis];
        if (loop->axes[last].size >= 2 * (size_t)TRANSPOSED_COLUMNS)
            columns = loop->axes[axis].size >= 16 ? TRANSPOSED_COLUMNS : COLUMNS_OF_FEW_ROWS;
        break;
    }
    exint_loop_run(context, &ordered, columns, (char *[]){to, (char *)from}, run_tile,
                   exint_interleave_kernels_for(context->isa));
}

#include "ops/conv/band.h"

#include "ops/gemm/gemm.h"

#include <string.h>

/* Into how many parts of about `most` to cut an axis, when there are `others` such axes to share among the threads. */
static size_t count_parts(size_t total, size_t most, size_t others, size_t threads) {
    enum { PLENTY = 4 }; /* with that many each, one more on some threads matters little */
    size_t parts = exint_divide_up(total, exint_max(most, 1));
    if (others >= PLENTY * threads) return parts;
    return exint_min(exint_round_up(parts, exint_parts_for_balance(others, threads)), total);
}

exint_grid exint_cut_output(const exint_window *window, size_t pixels, size_t granule, size_t threads) {
    size_t images = window->batch, height = window->y.output, width = window->x.output;
    size_t granules = exint_divide_up(width, granule);
    exint_grid g = {.image_parts = images, .y_parts = 1, .x_parts = 1, .granule = granule};
    if (pixels >= height * width && images >= threads) {
        g.image_parts = count_parts(images, pixels / (height * width), 1, threads);
    } else if (2 * pixels > width && images * height >= threads) {
        g.y_parts = count_parts(height, (pixels + width / 2) / width, images, threads);
    } else {
        g.y_parts = height;
        g.x_parts = count_parts(granules, pixels / granule, images * height, threads);
    }
    g.count = g.image_parts * g.y_parts * g.x_parts;
    g.largest = (exint_pixel_block){.images = exint_divide_up(images, g.image_parts),
                                    .height = exint_divide_up(height, g.y_parts),
                                    .width = exint_min(exint_divide_up(granules, g.x_parts) * granule, width)};
    return g;
}

exint_pixel_block exint_block_at(const exint_window *window, const exint_grid *grid, size_t index) {
    exint_interval x = exint_cut_part(window->x.output, grid->granule, grid->x_parts, index % grid->x_parts);
    index /= grid->x_parts;
    exint_interval y = exint_cut_part(window->y.output, 1, grid->y_parts, index % grid->y_parts);
    exint_interval images = exint_cut_part(window->batch, 1, grid->image_parts, index / grid->y_parts);
    return (exint_pixel_block){
        .image = images.first, .images = images.count, .y = y.first, .height = y.count, .x = x.first, .width = x.count};
}

size_t exint_list_windows(const exint_pixel_block *block, const exint_strides *strides, const uint8_t *corner,
                          const uint8_t **starts) {
    const uint8_t **next = starts;
    for (size_t image = 0; image < block->images; image++)
        for (size_t y = 0; y < block->height; y++, next += block->width)
            exint_list_rows(block->width, corner + image * strides->image + y * strides->line,
                            (ptrdiff_t)strides->pixel, next);
    return (size_t)(next - starts);
}

exint_band exint_lay_out_band(const exint_window *window, const exint_pixel_block *largest, size_t pixel_bytes) {
    const exint_axis *y = &window->y, *x = &window->x;
    exint_band b = {.pixel_bytes = pixel_bytes,
                    .line_bytes = exint_checked_mul(exint_axis_span(x, largest->width), pixel_bytes),
                    .lines = exint_axis_span(y, largest->height)};
    if (y->kernel * largest->height < b.lines) { /* a large dilation or stride leaves most lines unread */
        b.lines_a_tap = largest->height;
        b.lines = y->kernel * largest->height;
    }
    b.by_window = 2 * x->kernel * largest->width < exint_axis_span(x, largest->width); /* likewise for columns */
    if (b.by_window) b.line_bytes = exint_checked_mul(x->kernel * largest->width, pixel_bytes);
    b.strides = (exint_strides){.image = exint_checked_mul(b.lines, b.line_bytes),
                                .line = (b.lines_a_tap ? 1 : y->stride) * b.line_bytes,
                                .pixel = (b.by_window ? x->kernel : x->stride) * pixel_bytes,
                                .tap_y = (b.lines_a_tap ? b.lines_a_tap : y->dilation) * b.line_bytes,
                                .tap_x = (b.by_window ? 1 : x->dilation) * pixel_bytes};
    b.bytes = exint_checked_add(exint_checked_mul(largest->images, b.strides.image), EXINT_CACHE_LINE);
    return b;
}

static void pad(const exint_band_source *source, size_t count, size_t pixel, uint8_t *to) {
    if (source->paddings)
        source->kernels->gather(count, pixel, source->paddings, 0, source->flip, to);
    else
        memset(to, source->padding, count * pixel);
}

/* `line` is the input's, or NULL for one in the padding. */
static void fill_columns(const exint_axis *x, const exint_pixel_block *block, const exint_band_source *source,
                         const uint8_t *line, size_t pixel, uint8_t *to) {
    ptrdiff_t left = exint_axis_input(x, block->x, 0);
    size_t columns = exint_axis_span(x, block->width), inside = exint_clamp_size(-left, columns);
    size_t outside = line ? exint_clamp_size((ptrdiff_t)x->input - left, columns) : inside;
    pad(source, inside, pixel, to);
    if (inside < outside)
        source->kernels->gather(outside - inside, pixel, line + (size_t)(left + (ptrdiff_t)inside) * source->pitch,
                                source->pitch, source->flip, to + inside * pixel);
    pad(source, columns - outside, pixel, to + outside * pixel);
}

static void fill_windows(const exint_axis *x, const exint_pixel_block *block, const exint_band_source *source,
                         const uint8_t *line, size_t pixel, uint8_t *to) {
    for (size_t o = block->x; o < block->x + block->width; o++)
        for (size_t k = 0; k < x->kernel; k++, to += pixel) {
            size_t column = (size_t)exint_axis_input(x, o, k);
            if (line && column < x->input)
                source->kernels->gather(1, pixel, line + column * source->pitch, source->pitch, source->flip, to);
            else
                pad(source, 1, pixel, to);
        }
}

void exint_fill_band(const exint_window *window, const exint_band *band, const exint_pixel_block *block,
                     const exint_band_source *source, uint8_t *to) {
    const exint_axis *y = &window->y, *x = &window->x;
    size_t lines = band->lines_a_tap ? band->lines : exint_axis_span(y, block->height);
    for (size_t image = 0; image < block->images; image++)
        for (size_t r = 0; r < lines; r++) {
            ptrdiff_t at = band->lines_a_tap
                               ? exint_axis_input(y, block->y + r % band->lines_a_tap, r / band->lines_a_tap)
                               : exint_axis_input(y, block->y, 0) + (ptrdiff_t)r;
            const uint8_t *line = NULL;
            if ((size_t)at < y->input)
                line = source->data + ((block->image + image) * y->input + (size_t)at) * x->input * source->pitch;
            uint8_t *start = to + image * band->strides.image + r * band->line_bytes;
            if (band->by_window)
                fill_windows(x, block, source, line, band->pixel_bytes, start);
            else
                fill_columns(x, block, source, line, band->pixel_bytes, start);
        }
}

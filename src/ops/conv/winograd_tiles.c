#include "ops/conv/winograd_tiles.h"

#include <string.h>

exint_tile_axis exint_tile_axis_of(const exint_axis *axis, const exint_winograd_axis *scheme, bool is_float) {
    exint_tile_axis t = {.tile = scheme->tile, .side = scheme->side};
    t.spacing = is_float || t.tile == 1 ? 1 : axis->dilation;
    t.step = axis->stride * t.spacing;
    t.span = (t.side - 1) * t.step + exint_winograd_tap(scheme, scheme->parts - 1, 0) * axis->dilation + 1;
    size_t left_over = axis->output % (t.tile * t.spacing);
    t.tiles = axis->output / (t.tile * t.spacing) * t.spacing + exint_min(left_over, t.spacing);
    t.whole = axis->output / (t.tile * t.spacing) * t.spacing + exint_max(left_over + t.spacing, t.tile * t.spacing) -
              t.tile * t.spacing;

    /* The last element feeds only a tile's last output. Floats need it still, as their transform multiplies by zeros.
     */
    t.cut_elements = (1U << (is_float ? t.side : t.side - 1)) - 1;
    t.is_cut_to_half = !is_float && t.tile == 4 && t.side == 6 && t.spacing == 1 && left_over <= 2;
    if (t.is_cut_to_half) t.cut_elements = EXINT_WINOGRAD_HALF_ELEMENTS & (left_over == 2 ? ~0U : t.cut_elements);
    return t;
}

/* In pixels, from the first part's input to another's. */
static size_t part_offset(const exint_axis *axis, const exint_winograd_axis *scheme, size_t part) {
    return exint_winograd_tap(scheme, part, 0) * axis->dilation;
}

static void list_runs(exint_tiles *t) {
    const exint_window *w = &t->window;
    size_t to = 0;
    for (size_t y = 0; y < t->scheme.y.parts; y++)
        for (size_t x = 0; x < t->scheme.x.parts; x++, to += t->pixel_bytes) {
            size_t from =
                (part_offset(&w->y, &t->scheme.y, y) * w->x.input + part_offset(&w->x, &t->scheme.x, x)) * t->pitch;
            bool goes_on = x > 0 && t->run[t->runs - 1].from + t->run[t->runs - 1].bytes == from;
            if (!goes_on) t->run[t->runs].from = from, t->run[t->runs].to = to, t->run[t->runs++].bytes = 0;
            t->run[t->runs - 1].bytes += t->pixel_bytes;
        }
    t->gathered_pitch = exint_round_up(to + EXINT_SHORT_MOVE, EXINT_WIDEST);
}

static bool runs_down(const exint_tiles *t) { return t->y.side > t->x.side; }

void exint_lay_out_tiles(const exint_conv_problem *problem, const exint_winograd_scheme *scheme, size_t channels,
                         exint_tiles *t) {
    const exint_window *w = &problem->window;
    size_t size = exint_type_size(problem->input_type), pixels = w->batch * w->y.input * w->x.input;
    t->window = *w;
    t->scheme = *scheme;
    t->y = exint_tile_axis_of(&w->y, &scheme->y, problem->input_type == EXINT_FLOAT32);
    t->x = exint_tile_axis_of(&w->x, &scheme->x, problem->input_type == EXINT_FLOAT32);
    t->count = w->batch * t->y.tiles * t->x.tiles;
    t->row_pixels = t->y.spacing * w->x.output;
    t->column_pixels = runs_down(t) ? t->row_pixels : t->x.spacing;
    t->pixel_bytes = channels * size;
    t->pitch = w->input_pitch * size;
    t->input_bytes = pixels > 0 ? (pixels - 1) * t->pitch + t->pixel_bytes : 0;
    for (size_t y = 0, e = 0; y < t->y.side; y++)
        for (size_t x = 0; x < t->x.side; x++)
            t->distances[e++] = (y * t->y.step * w->x.input + x * t->x.step) * t->pitch;
    t->runs = t->gathered_pitch = 0;
    if (exint_winograd_parts(scheme) > 1 || (size == 1 && channels < EXINT_SHORT_MOVE)) list_runs(t);
}

static size_t first_output(const exint_tile_axis *axis, size_t index) {
    return axis->spacing == 1 ? index * axis->tile
                              : index / axis->spacing * axis->spacing * axis->tile + index % axis->spacing;
}

static uint8_t count_outputs(const exint_tile_axis *axis, size_t index, size_t first, size_t end) {
    return (uint8_t)(index < axis->whole ? axis->tile : exint_divide_up(end - first, axis->spacing));
}

/* A tile by its number along each axis. */
typedef struct {
    size_t image, down, across;
} tile_index;

static tile_index next_tile(const exint_tiles *t, tile_index at) {
    if (at.across + 1 < t->x.tiles) return (tile_index){at.image, at.down, at.across + 1};
    return at.down + 1 < t->y.tiles ? (tile_index){at.image, at.down + 1, 0} : (tile_index){at.image + 1, 0, 0};
}

static exint_tile_kind kind_of(const exint_tiles *t, tile_index at) {
    bool is_narrow = at.across >= t->x.whole;
    if (at.down >= t->y.whole) return is_narrow ? EXINT_NARROW_AND_SHORT : EXINT_SHORT;
    return is_narrow ? EXINT_NARROW : EXINT_WHOLE;
}

static void place_tile(const exint_tiles *t, tile_index at, exint_tile_corner *corner, exint_winograd_place *place) {
    const exint_window *w = &t->window;
    size_t y = first_output(&t->y, at.down), x = first_output(&t->x, at.across);
    uint8_t height = count_outputs(&t->y, at.down, y, w->y.output),
            width = count_outputs(&t->x, at.across, x, w->x.output);
    *corner = (exint_tile_corner){at.image, y, x};
    *place = (exint_winograd_place){.pixel = (at.image * w->y.output + y) * w->x.output + x,
                                    .height = runs_down(t) ? 1 : height,
                                    .width = runs_down(t) ? height : width,
                                    .halves = {.y = t->y.is_cut_to_half && at.down >= t->y.whole,
                                               .x = t->x.is_cut_to_half && at.across >= t->x.whole}};
}

void exint_sort_tiles(const exint_tiles *t, size_t first, size_t count, exint_tile_block *block) {
    const tile_index start = {first / t->x.tiles / t->y.tiles, first / t->x.tiles % t->y.tiles, first % t->x.tiles};
    size_t counts[EXINT_TILE_KINDS] = {0}, next[EXINT_TILE_KINDS];
    tile_index at = start;
    for (size_t i = 0; i < count; i++, at = next_tile(t, at)) counts[kind_of(t, at)]++;
    block->first_of[0] = 0;
    for (size_t kind = 0; kind < EXINT_TILE_KINDS; kind++) {
        next[kind] = block->first_of[kind];
        block->first_of[kind + 1] = next[kind] + counts[kind];
    }
    at = start;
    for (size_t i = 0; i < count; i++, at = next_tile(t, at)) {
        size_t slot = next[kind_of(t, at)]++;
        place_tile(t, at, &block->corners[slot], &block->places[slot]);
    }
}

/* A patch's corner. In the padding, `top` and `left` wrap, and so are out of range. */
typedef struct {
    size_t top, left;
    size_t offset; /* in bytes */
} patch_corner;

/* Each run is moved for all pixels in turn. A short one takes some more bytes along, which the next run overwrites. */
static void gather_runs(const exint_tiles *t, const uint8_t *patch, uint8_t *gathered) {
    const size_t elements = t->y.side * t->x.side, pitch = t->gathered_pitch;
    for (size_t r = 0; r < t->runs; r++) {
        const uint8_t *from = patch + t->run[r].from;
        uint8_t *to = gathered + t->run[r].to;
        const size_t bytes = t->run[r].bytes;
        if (bytes <= EXINT_SHORT_MOVE)
            for (size_t e = 0; e < elements; e++) memcpy(to + e * pitch, from + t->distances[e], EXINT_SHORT_MOVE);
        else
            for (size_t e = 0; e < elements; e++) memcpy(to + e * pitch, from + t->distances[e], bytes);
    }
}

/* For one part of a patch that may touch the padding. */
static void find_pixels(const exint_tiles *t, patch_corner at, const uint8_t *input, const uint8_t *padding,
                        const uint8_t **pixels) {
    for (size_t y = 0, e = 0; y < t->y.side; y++) {
        size_t end = at.top + y * t->y.step < t->window.y.input ? t->window.x.input : 0;
        for (size_t x = 0; x < t->x.side; x++, e++)
            pixels[e] = at.left + x * t->x.step < end ? input + (at.offset + t->distances[e]) : padding;
    }
}

static void gather_parts(const exint_tiles *t, patch_corner at, const uint8_t *input, const uint8_t *padding,
                         bool moves_are_short, uint8_t *gathered) {
    const exint_window *w = &t->window;
    const size_t elements = t->y.side * t->x.side, pitch = t->gathered_pitch, bytes = t->pixel_bytes;
    const uint8_t *pixels[EXINT_WINOGRAD_MOST * EXINT_WINOGRAD_MOST];
    for (size_t y = 0; y < t->scheme.y.parts; y++)
        for (size_t x = 0; x < t->scheme.x.parts; x++, gathered += bytes) {
            size_t down = part_offset(&w->y, &t->scheme.y, y), across = part_offset(&w->x, &t->scheme.x, x);
            patch_corner part = {at.top + down, at.left + across, at.offset + (down * w->x.input + across) * t->pitch};
            find_pixels(t, part, input, padding, pixels);
            if (moves_are_short)
                for (size_t e = 0; e < elements; e++) memcpy(gathered + e * pitch, pixels[e], EXINT_SHORT_MOVE);
            else
                for (size_t e = 0; e < elements; e++) memcpy(gathered + e * pitch, pixels[e], bytes);
        }
}

void exint_find_patch(const exint_tiles *t, const exint_tile_corner *tile, const uint8_t *input, const uint8_t *padding,
                      uint8_t *gathered, const uint8_t **pixels) {
    const exint_window *w = &t->window;
    const size_t elements = t->y.side * t->x.side, height = w->y.input, width = w->x.input;
    patch_corner at = {.top = tile->y * w->y.stride - w->y.pad, .left = tile->x * w->x.stride - w->x.pad};
    at.offset = ((tile->image * height + at.top) * width + at.left) * t->pitch;
    bool is_inside = at.top < height && height - at.top >= t->y.span && at.left < width && width - at.left >= t->x.span;
    if (t->runs == 0) {
        if (is_inside)
            for (size_t e = 0; e < elements; e++) pixels[e] = input + at.offset + t->distances[e];
        else
            find_pixels(t, at, input, padding, pixels);
        return;
    }
    /* The offset of the patch's last pixel, which wraps if that is before the input. */
    size_t last = at.offset + ((t->y.span - 1) * width + t->x.span - 1) * t->pitch;
    bool may_overrun = last >= t->input_bytes || t->input_bytes - last < EXINT_SHORT_MOVE;
    if (is_inside && !may_overrun)
        gather_runs(t, input + at.offset, gathered);
    else
        gather_parts(t, at, input, padding, !may_overrun && t->pixel_bytes <= EXINT_SHORT_MOVE, gathered);
    for (size_t e = 0; e < elements; e++) pixels[e] = gathered + e * t->gathered_pitch;
}

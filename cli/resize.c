/* Bilinear scaling whose triangle widens as the image shrinks, so that every pixel counts: the filter that Pillow and
 * torchvision use, and so the one that most networks were trained with. */
#include "resize.h"

#include <math.h>
#include <stdlib.h>

static bool is_transposed(const cli_image *image) { return image->orientation >= 5; }

cli_size cli_upright_size(const cli_image *image) {
    return is_transposed(image) ? (cli_size){image->height, image->width} : (cli_size){image->width, image->height};
}

/* Row `y` of the upright image. */
static void read_row(const cli_image *image, size_t y, size_t channels, float *row) {
    static const bool reverses_columns[9] = {[2] = true, [3] = true, [7] = true, [8] = true};
    static const bool reverses_rows[9] = {[3] = true, [4] = true, [6] = true, [7] = true};
    bool has_alpha = image->channels % 2 == 0, has_colour = image->channels >= 3;
    for (size_t x = 0; x < cli_upright_size(image).width; x++, row += channels) {
        size_t column = is_transposed(image) ? y : x, line = is_transposed(image) ? x : y;
        if (reverses_columns[image->orientation]) column = image->width - 1 - column;
        if (reverses_rows[image->orientation]) line = image->height - 1 - line;
        const uint16_t *pixel = image->samples + (line * image->width + column) * image->channels;
        double alpha = has_alpha ? (double)pixel[image->channels - 1] / CLI_WHITE : 1;
        for (size_t c = 0; c < channels; c++) {
            double value = pixel[has_colour ? c : 0];
            if (has_colour && channels == 1) value = 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];
            row[c] = (float)(value / CLI_WHITE * alpha + (1 - alpha));
        }
    }
}

/* One axis: `scale` source pixels to each of the target's, about their common centre. */
typedef struct {
    size_t source, target;
    double scale;
} axis;

/* Target pixel `at`, from source pixels that are `stride` apart. */
static float filter(axis a, size_t at, const float *source, size_t stride) {
    double centre = ((double)at + 0.5 - (double)a.target / 2) * a.scale + (double)a.source / 2;
    double radius = a.scale > 1 ? a.scale : 1, sum = 0, total = 0;
    size_t first = centre > radius ? (size_t)(centre - radius) : 0;
    for (size_t i = first; i < a.source && (double)i + 0.5 < centre + radius; i++) {
        double weight = radius - fabs((double)i + 0.5 - centre);
        if (weight <= 0) continue;
        sum += weight * source[i * stride];
        total += weight;
    }
    return (float)(sum / total);
}

float *cli_resize(const cli_image *image, cli_size size, size_t channels) {
    cli_size own = cli_upright_size(image);
    double scale = fmin((double)own.width / (double)size.width, (double)own.height / (double)size.height);
    axis across = {.source = own.width, .target = size.width, .scale = scale};
    axis down = {.source = own.height, .target = size.height, .scale = scale};

    /* Only the rows that the filter reaches; as many are left out above as below, which keeps the centre. */
    double margin = ((double)own.height - (double)size.height * scale) / 2 - scale - 1;
    size_t skipped = margin > 0 ? (size_t)margin : 0, row_size = size.width * channels;
    down.source -= 2 * skipped;

    float *row = cli_allocate(own.width, channels * sizeof *row);
    float *narrowed = cli_allocate(down.source, row_size * sizeof *narrowed);
    for (size_t y = 0; y < down.source; y++) {
        read_row(image, skipped + y, channels, row);
        for (size_t i = 0; i < row_size; i++)
            narrowed[y * row_size + i] = filter(across, i / channels, row + i % channels, channels);
    }
    float *pixels = cli_allocate(size.height, row_size * sizeof *pixels);
    for (size_t y = 0; y < size.height; y++)
        for (size_t i = 0; i < row_size; i++) pixels[y * row_size + i] = filter(down, y, narrowed + i, row_size);
    free(narrowed);
    free(row);
    return pixels;
}

#include "fit.h"

#include "image.h"
#include "resize.h"
#include "tensors.h"

#include <math.h>
#include <stdlib.h>

static const char *parse_values(const cli_option *option, const char *text, void *field) {
    (void)option;
    cli_channel_values *values = field;
    for (values->count = 1; values->count <= 3; values->count++) {
        char *end;
        double value = values->at[values->count - 1] = strtod(text, &end);
        if (end == text || !isfinite(value)) break;
        if (!*end && values->count != 2) return NULL;
        if (*end != ',') break;
        text = end + 1;
    }
    return "one number, or three between commas";
}

static const char *parse_deviations(const cli_option *option, const char *text, void *field) {
    const char *expected = parse_values(option, text, field);
    if (expected) return expected;
    const cli_channel_values *values = field;
    for (int i = 0; i < values->count; i++)
        if (values->at[i] <= 0) return "numbers above zero";
    return NULL;
}

const cli_option cli_image_options[] = {
    {.name = "normalize",
     .value = "unit|imagenet|signed|raw",
     .help = "an image as floats: 0 to 1 (default), ImageNet's, -1 to 1, or 0 to 255",
     .parse = cli_parse_choice,
     .offset = offsetof(cli_image_settings, normalize)},
    {.name = "mean",
     .value = "R,G,B",
     .help = "subtracted from an image's values of 0 to 1",
     .parse = parse_values,
     .offset = offsetof(cli_image_settings, mean)},
    {.name = "std",
     .value = "R,G,B",
     .help = "which are then divided by this",
     .parse = parse_deviations,
     .offset = offsetof(cli_image_settings, deviation)},
    {0},
};

static const cli_image_settings presets[] = {
    {.mean = {1, {0}}, .deviation = {1, {1}}},
    {.mean = {3, {0.485, 0.456, 0.406}}, .deviation = {3, {0.229, 0.224, 0.225}}},
    {.mean = {1, {0.5}}, .deviation = {1, {0.5}}},
    {.mean = {1, {0}}, .deviation = {1, {1.0 / 255}}},
};

/* Positions among an input's axes; -1 for one that it lacks. */
typedef struct {
    int batch, channel, row;
} layout;

static bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

static bool find_layout(const char *path, const exint_value_info *input, layout *axes) {
    int rank = input->rank;
    if (rank == 3 || rank == 4) {
        int first = rank - 3, last = rank - 1;
        bool is_first = is_channel_count(input->shape[first]);
        *axes = (layout){.batch = first - 1, .channel = is_first ? first : last, .row = is_first ? first + 1 : first};
        if (is_first || is_channel_count(input->shape[last])) return true;
    }
    char *declared = cli_describe(input);
    cli_complain("%s: is an image, but input '%s' is %s; expected 1 or 3 channels before or after the height and width"
                 " (--shape can fix open axes)",
                 path, input->name, declared);
    free(declared);
    return false;
}

/* Every type takes (value - mean) / deviation; for bytes, that is the pixel itself, less 128 if signed. */
static bool choose_scaling(const char *path, const cli_image_settings *given, const exint_value_info *input,
                           int64_t channels, cli_image_settings *chosen) {
    enum { UNIT, RAW = 3 };
    if (cli_is_float(input->type) || input->scale != 0) {
        *chosen = presets[given->normalize];
        if (given->mean.count) chosen->mean = given->mean;
        if (given->deviation.count) chosen->deviation = given->deviation;
        return (chosen->mean.count <= channels && chosen->deviation.count <= channels) ||
               cli_fail("input '%s' has one channel, but the mean or deviation has three", input->name);
    }
    const char *type = exint_type_name(input->type);
    if (input->type != EXINT_UINT8 && input->type != EXINT_INT8)
        return cli_fail("%s: is an image, but input '%s' is %s; expected floats or bytes", path, input->name, type);
    *chosen = presets[RAW];
    if (input->type == EXINT_INT8) chosen->mean.at[0] = 128.0 / 255;
    return ((given->normalize == UNIT || given->normalize == RAW) && !given->mean.count && !given->deviation.count) ||
           cli_fail("input '%s' is %s and takes pixels as they are; leave out --normalize, --mean and --std",
                    input->name, type);
}

static void close_open_axes(const cli_image *image, layout axes, exint_tensor *tensor) {
    cli_size own = cli_upright_size(image);
    double aspect = (double)own.width / (double)own.height;
    int64_t *height = &tensor->shape[axes.row], *width = height + 1;
    if (*height < 0 && *width < 0) *height = (int64_t)own.height;
    if (*height < 0) *height = (int64_t)fmin(fmax(round((double)*width / aspect), 1), INT32_MAX);
    if (*width < 0) *width = (int64_t)fmin(fmax(round((double)*height * aspect), 1), INT32_MAX);
    if (axes.batch >= 0 && tensor->shape[axes.batch] < 0) tensor->shape[axes.batch] = 1;
}

static double for_channel(const cli_channel_values *values, size_t channel) {
    return values->at[values->count == 1 ? 0 : channel];
}

/* Quantizes as the model would have, had --integer-io not left that to its caller. */
static double code_for(const exint_value_info *input, double value) {
    double count = exint_type_size(input->type) == 1 ? 1 << 8 : 1 << 16;
    double low = input->type == EXINT_INT8 || input->type == EXINT_INT16 ? -count / 2 : 0;
    double code = nearbyintf((float)value / input->scale) + (double)input->zero_point;
    return fmin(fmax(code, low), low + count - 1);
}

/* Every image of the batch is this one. */
static void fill(const cli_image *image, layout axes, const cli_image_settings *scaling, const exint_value_info *input,
                 const exint_tensor *tensor) {
    size_t count = cli_element_count(tensor), channels = (size_t)tensor->shape[axes.channel];
    if (count == 0) return;
    cli_size size = {(size_t)tensor->shape[axes.row + 1], (size_t)tensor->shape[axes.row]};
    size_t pixel_count = size.width * size.height;
    float *pixels = cli_resize(image, size, channels);
    bool is_planar = axes.channel < axes.row, is_float = cli_is_float(tensor->type);
    for (size_t i = 0; i < count; i++) {
        size_t channel = (is_planar ? i / pixel_count : i) % channels;
        size_t pixel = (is_planar ? i : i / channels) % pixel_count;
        double value = pixels[pixel * channels + channel] - for_channel(&scaling->mean, channel);
        value /= for_channel(&scaling->deviation, channel);
        if (input->scale != 0) value = code_for(input, value);
        cli_set_element(tensor, i, is_float ? value : nearbyint(value));
    }
    free(pixels);
}

bool cli_fit_image(const char *path, const cli_image_settings *settings, const exint_value_info *input,
                   exint_tensor *tensor) {
    layout axes;
    cli_image_settings scaling;
    cli_image image;
    if (!find_layout(path, input, &axes) ||
        !choose_scaling(path, settings, input, input->shape[axes.channel], &scaling) || !cli_read_image(path, &image))
        return false;
    *tensor = cli_tensor_like(input);
    close_open_axes(&image, axes, tensor);
    bool ok = cli_allocate_tensor(input->name, tensor);
    if (ok) fill(&image, axes, &scaling, input, tensor);
    free(image.samples);
    return ok;
}

/* What the command line reads itself: an image through to a model's input, Exif data, .npz files, labels, and options.
 */
#include "harness.h"

#include "image.h"
#include "job.h"
#include "labels.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

static void fit_image(const char *path, size_t variant) {
    static const exint_value_info inputs[] = {{"x", EXINT_FLOAT32, 4, .shape = {-1, 3, 4, 5}},
                                              {"x", EXINT_UINT8, 3, .shape = {7, 2, 1}},
                                              {"x", EXINT_INT8, 4, .shape = {1, -1, -1, 3}}};
    exint_tensor tensor;
    if (cli_fit_image(path, &(cli_image_settings){0}, &inputs[variant % CLI_COUNT(inputs)], &tensor)) free(tensor.data);
}

static void read_labels(const char *path, size_t classes) {
    cli_labels labels;
    if (cli_read_labels(path, classes, &labels))
        for (size_t i = 0; i < classes; i++) {
            for (const char *text = labels.names.at[i]; *text;)
                FUZZ_EXPECT(cli_next_character(&text) != CLI_NOT_UTF8, labels.names.at[i]);
            cli_show(NULL, labels.names.at[i]);
        }
    cli_free_labels(&labels);
}

static void read_archive(const char *path) {
    cli_npz npz;
    cli_bytes array;
    if (cli_list_npz(path, &npz))
        for (size_t i = 0; i < npz.count; i++)
            if (cli_read_npz_array(path, &npz.arrays[i], &array)) free(array.at);
    cli_free_npz(&npz);
}

static cli_exit do_nothing(cli_words operands) { return operands.count ? CLI_SUCCESS : CLI_BAD_USAGE; }

/* The words are separated by zeros. */
static void parse_options(const uint8_t *data, size_t size) {
    cli_job_settings settings = {0};
    const cli_option_group groups[] = {
        {cli_basic_job_options, &settings}, {cli_job_options, &settings}, {cli_image_options, &settings.image}, {0}};
    char *text = memcpy(cli_allocate(size + 1, 1), data, size), **words = (char **)cli_allocate(size + 2, sizeof text);
    words[0] = "fuzz";
    for (size_t at = 0, count = 1; at < size; at += strlen(text + at) + 1) words[count++] = text + at;
    cli_parse_and_run(&(cli_command){.name = "fuzz",
                                     .summary = "",
                                     .operands = "",
                                     .most_operands = SIZE_MAX,
                                     .groups = groups,
                                     .run = do_nothing},
                      words);
    free((void *)settings.shapes.at);
    free((void *)words);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int orientation = cli_exif_orientation(data, size);
    FUZZ_EXPECT(orientation >= 1 && orientation <= 8, "Exif");
    if (size > 0 && *data == '-')
        parse_options(data, size);
    else if (cli_is_image((cli_bytes){(unsigned char *)data, size}))
        fit_image(fuzz_file(data, size), size);
    else if (size >= 2 && memcmp(data, "PK", 2) == 0)
        read_archive(fuzz_file(data, size));
    else
        read_labels(fuzz_file(data, size), 3);
    return 0;
}

#include "samples.h"

#include "files.h"
#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_NOTES = 5 };

typedef struct {
    cli_words *files;
    size_t skipped;
} search;

/* A folder that is being searched, within those around it: links may lead back to one of them. */
typedef struct folder {
    exint_file_facts facts;
    const struct folder *outer;
} folder;

static bool is_sample_name(const char *name) {
    static const char *const endings[] = {".jpg", ".jpeg", ".jfif", ".png", ".pgm",
                                          ".ppm", ".pnm",  ".npy",  ".npz", ".pb"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < CLI_COUNT(endings); i++)
        if (strcasecmp(dot, endings[i]) == 0) return true;
    return false;
}

static void skip(search *s, const char *path, const char *why) {
    if (s->skipped++ < MOST_NOTES) cli_complain("note: skipping %s, which %s", path, why);
}

/* In any locale. */
static int by_name(const void *a, const void *b) { return strcmp(*(const char *const *)a, *(const char *const *)b); }

static bool search_folder(search *s, const char *path, const folder *self);

static bool add_entry(search *s, const char *path, const char *name, const folder *outer) {
    folder self = {.outer = outer};
    bool exists = exint_system_examine(path, &self.facts);
    if (*name == '.') {
        skip(s, path, "is hidden");
    } else if (exists && self.facts.is_folder) {
        while (outer && !exint_same_file(outer->facts.identity, self.facts.identity)) outer = outer->outer;
        if (!outer) return search_folder(s, path, &self);
        skip(s, path, "leads back to a folder above it");
    } else if (is_sample_name(name)) {
        cli_add_word(s->files, cli_format("%s", path));
    } else {
        skip(s, path, "is no JPEG, PNG, PNM, .npy, .npz or .pb file");
    }
    return true;
}

static bool search_folder(search *s, const char *path, const folder *self) {
    cli_words names = {0};
    bool ok = cli_list_folder(path, &names) || cli_fail("%s: %s", path, strerror(errno));
    if (names.count > 0) qsort((void *)names.at, names.count, sizeof *names.at, by_name);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.at[i];
        char *inner = cli_format("%s%s%s", path, exint_is_separator(path[strlen(path) - 1]) ? "" : "/", name);
        if (ok && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) ok = add_entry(s, inner, name, self);
        free(inner);
        free((void *)name);
    }
    free((void *)names.at);
    return ok;
}

static bool add_path(cli_words *files, const char *path) {
    folder self = {0};
    if (!exint_system_examine(path, &self.facts)) return cli_fail("%s: %s", path, strerror(errno));
    if (!self.facts.is_folder) {
        cli_add_word(files, cli_format("%s", path));
        return true;
    }
    search s = {.files = files};
    size_t before = files->count;
    if (!search_folder(&s, path, &self)) return false;
    if (s.skipped > MOST_NOTES) cli_complain("note: skipping %zu more in %s", s.skipped - MOST_NOTES, path);
    return files->count > before ||
           cli_fail("%s: holds no samples; expected JPEG, PNG, PNM, .npy, .npz or .pb files", path);
}

/* `array` may be NULL. */
static void add_to_series(cli_series *series, const char *path, const cli_npz_array *array) {
    size_t count = series->files.count;
    if ((count & (count - 1)) == 0) { /* full, as the room doubles */
        cli_npz_array *larger = cli_allocate(2 * count, sizeof *larger);
        if (count) memcpy(larger, series->arrays, count * sizeof *larger);
        free(series->arrays);
        series->arrays = larger;
    }
    cli_add_word(&series->files, cli_format("%s", path));
    if (!array) return;
    series->arrays[count] = *array;
    series->arrays[count].name = cli_format("%s", array->name);
}

/* A .npz file is a sample for the inputs that it has arrays for, or only for `input` if the user named that. Failing
 * that, each of its arrays is a sample for `input`, as any other file is; then *is_by_position is set. */
static bool add_file(cli_samples *samples, const exint_model *model, const char *path, size_t input, bool is_named,
                     bool *is_by_position) {
    cli_npz npz;
    bool ok = cli_list_npz(path, &npz), is_matched = false;
    for (size_t i = 0; ok && i < samples->input_count; i++) {
        const cli_npz_array *array = is_named && i != input ? NULL : cli_npz_array_for(&npz, model, i);
        if (array) add_to_series(&samples->series[i], path, array);
        is_matched |= array != NULL;
    }
    if (ok && !is_matched) {
        if (!npz.count) add_to_series(&samples->series[input], path, NULL);
        for (size_t i = 0; i < npz.count; i++) add_to_series(&samples->series[input], path, &npz.arrays[i]);
        *is_by_position = !is_named;
    }
    cli_free_npz(&npz);
    return ok;
}

static void free_files(cli_words *files) {
    for (size_t i = 0; i < files->count; i++) free((void *)files->at[i]);
    free((void *)files->at);
}

static bool add_word(cli_samples *samples, const cli_job *job, const char *word, size_t *position) {
    const cli_input *named = cli_input_named_by(job, word);
    size_t input = named ? (size_t)(named - job->inputs) : *position % samples->input_count;
    cli_words files = {0};
    bool ok = add_path(&files, word + (named ? strlen(named->wanted.name) + 1 : 0)), is_by_position = false;
    for (size_t i = 0; ok && i < files.count; i++)
        ok = add_file(samples, job->model, files.at[i], input, named != NULL, &is_by_position);
    free_files(&files);
    *position += is_by_position;
    return ok;
}

bool cli_list_samples(cli_samples *samples, const cli_job *job, cli_words words, const char *output) {
    size_t inputs = samples->input_count = job->input_count, position = 0;
    samples->series = cli_allocate(inputs, sizeof *samples->series);
    if (!words.count) return true;
    if (!inputs) return cli_fail("the model takes no input, so there can be no samples");
    for (size_t i = 0; i < words.count; i++)
        if (!add_word(samples, job, words.at[i], &position)) return false;
    samples->count = samples->series->files.count;
    for (size_t i = 0; i < inputs; i++) {
        cli_words files = samples->series[i].files;
        if (files.count != samples->count)
            return cli_fail("input '%s' has %zu file(s), but '%s' has %zu; give each input as many, as NAME=PATH",
                            job->inputs->wanted.name, samples->count, job->inputs[i].wanted.name, files.count);
        if (output && !cli_may_replace(output, files)) return false;
    }
    return true;
}

void cli_free_samples(cli_samples *samples) {
    for (size_t input = 0; input < samples->input_count; input++) {
        cli_series *series = &samples->series[input];
        for (size_t i = 0; i < series->files.count; i++) free(series->arrays[i].name);
        free(series->arrays);
        free_files(&series->files);
    }
    free(samples->series);
    *samples = (cli_samples){0};
}

static bool fail_on_sample(const cli_job *job, const exint_error *error) {
    char *paths = cli_format("%s", job->inputs->path);
    for (size_t i = 1; i < job->input_count; i++) {
        char *start = paths;
        paths = cli_format("%s, %s", start, job->inputs[i].path);
        free(start);
    }
    cli_complain("%s: %s", paths, error->message);
    free(paths);
    return false;
}

bool cli_feed_samples(const cli_samples *samples, cli_job *job, const cli_job_settings *settings, const char *stage,
                      cli_sample_taker *take, void *taker) {
    cli_progress progress = {.stage = stage};
    bool ok = true;
    for (size_t sample = 0; ok && sample < samples->count; sample++) {
        exint_error error;
        (void)cli_show_progress(&progress, stage, sample, samples->count);
        cli_drop_inputs(job);
        for (size_t i = 0; i < job->input_count; i++) {
            const cli_series *series = &samples->series[i];
            job->inputs[i].path = series->files.at[sample];
            job->inputs[i].array = series->arrays[sample].name ? &series->arrays[sample] : NULL;
        }
        ok = cli_set_inputs(job, settings, (cli_words){0}, CLI_REFUSE_MISSING) &&
             (take(taker, job->session, &error) == EXINT_OK || fail_on_sample(job, &error));
    }
    cli_end_progress(&progress);
    return ok;
}

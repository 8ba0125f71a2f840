#include "samples.h"

#include "files.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { MOST_NOTES = 5 };

typedef struct {
    cli_words *files;
    size_t skipped;
} search;

/* A folder that is being searched, within those around it: links may lead back to one of them. */
typedef struct folder {
    struct stat identity;
    const struct folder *outer;
} folder;

static bool is_sample_name(const char *name) {
    static const char *const endings[] = {".jpg", ".jpeg", ".jfif", ".png", ".pgm", ".ppm", ".pnm", ".npy", ".pb"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < CLI_COUNT(endings); i++)
        if (strcasecmp(dot, endings[i]) == 0) return true;
    return false;
}

static void skip(search *s, const char *path, const char *why) {
    if (s->skipped++ < MOST_NOTES) cli_complain("note: skipping %s, which %s", path, why);
}

/* In any locale. */
static int by_name(const struct dirent **a, const struct dirent **b) { return strcmp((*a)->d_name, (*b)->d_name); }

static bool search_folder(search *s, const char *path, const folder *self);

static bool add_entry(search *s, const char *path, const char *name, const folder *outer) {
    folder self = {.outer = outer};
    bool exists = stat(path, &self.identity) == 0;
    if (*name == '.') {
        skip(s, path, "is hidden");
    } else if (exists && S_ISDIR(self.identity.st_mode)) {
        while (outer &&
               (outer->identity.st_ino != self.identity.st_ino || outer->identity.st_dev != self.identity.st_dev))
            outer = outer->outer;
        if (!outer) return search_folder(s, path, &self);
        skip(s, path, "leads back to a folder above it");
    } else if (is_sample_name(name)) {
        cli_add_word(s->files, cli_format("%s", path));
    } else {
        skip(s, path, "is no JPEG, PNG, PNM, .npy or .pb file");
    }
    return true;
}

static bool search_folder(search *s, const char *path, const folder *self) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, by_name);
    if (count < 0) return cli_fail("%s: %s", path, strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *inner = cli_format("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", name);
        if (ok && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) ok = add_entry(s, inner, name, self);
        free(inner);
        free(entries[i]);
    }
    free((void *)entries);
    return ok;
}

static bool add_path(cli_words *files, const char *path) {
    folder self = {0};
    if (stat(path, &self.identity) != 0) return cli_fail("%s: %s", path, strerror(errno));
    if (!S_ISDIR(self.identity.st_mode)) {
        cli_add_word(files, cli_format("%s", path));
        return true;
    }
    search s = {.files = files};
    size_t before = files->count;
    if (!search_folder(&s, path, &self)) return false;
    if (s.skipped > MOST_NOTES) cli_complain("note: skipping %zu more in %s", s.skipped - MOST_NOTES, path);
    return files->count > before || cli_fail("%s: holds no samples; expected JPEG, PNG, PNM, .npy or .pb files", path);
}

bool cli_list_samples(cli_samples *samples, const cli_job *job, cli_words words, const char *output) {
    size_t inputs = samples->input_count = job->input_count, unnamed = 0;
    samples->files = cli_allocate(inputs, sizeof *samples->files);
    if (!words.count) return true;
    if (!inputs) return cli_fail("the model takes no input, so there can be no samples");
    for (size_t i = 0; i < words.count; i++) {
        const cli_input *named = cli_input_named_by(job, words.at[i]);
        size_t input = named ? (size_t)(named - job->inputs) : unnamed++ % inputs;
        if (!add_path(&samples->files[input], words.at[i] + (named ? strlen(named->wanted.name) + 1 : 0))) return false;
    }
    samples->count = samples->files->count;
    for (size_t i = 0; i < inputs; i++) {
        if (samples->files[i].count != samples->count)
            return cli_fail("input '%s' has %zu file(s), but '%s' has %zu; give each input as many, as NAME=PATH",
                            job->inputs->wanted.name, samples->count, job->inputs[i].wanted.name,
                            samples->files[i].count);
        if (output && !cli_may_replace(output, samples->files[i])) return false;
    }
    return true;
}

void cli_free_samples(cli_samples *samples) {
    for (cli_words *files = samples->files; samples->input_count > 0; files++, samples->input_count--) {
        for (size_t i = 0; i < files->count; i++) free((void *)files->at[i]);
        free((void *)files->at);
    }
    free(samples->files);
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
        for (size_t i = 0; i < job->input_count; i++) job->inputs[i].path = samples->files[i].at[sample];
        ok = cli_set_inputs(job, settings, (cli_words){0}, CLI_REFUSE_MISSING) &&
             (take(taker, job->session, &error) == EXINT_OK || fail_on_sample(job, &error));
    }
    cli_end_progress(&progress);
    return ok;
}

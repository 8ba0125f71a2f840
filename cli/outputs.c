#include "outputs.h"

#include "files.h"
#include "system.h"
#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool cli_get_outputs(const cli_job *job, cli_outputs *outputs) {
    outputs->count = exint_model_output_count(job->model);
    outputs->at = cli_allocate(outputs->count, sizeof *outputs->at);
    for (size_t i = 0; i < outputs->count; i++) {
        cli_output *output = &outputs->at[i];
        *output = (cli_output){.name = exint_model_output(job->model, i)->name, .tensor.size = sizeof output->tensor};
        exint_error error;
        if (!cli_check(exint_session_output(job->session, i, &output->tensor, &error), &error)) return false;
    }
    return true;
}

void cli_free_outputs(cli_outputs *outputs) {
    for (size_t i = 0; i < outputs->count; i++) free(outputs->at[i].path);
    free(outputs->at);
}

enum { LONGEST_STEM = 160 }; /* with the suffixes, within every file system's 255 bytes */

/* The name as that of a visible file, on any system: what could be a path, an option or a control becomes '_'. */
static void make_stem(const char *name, char stem[LONGEST_STEM + 1]) {
    size_t length = 0;
    for (const char *start = name; *start && length + 4 <= LONGEST_STEM; start = name) {
        int32_t c = cli_next_character(&name);
        bool is_safe = c >= 0xA0 || (c > 0 && c < 0x80 && isalnum(c)) || (length > 0 && (c == '.' || c == '-'));
        if (!is_safe) stem[length++] = '_';
        while (is_safe && start < name) stem[length++] = *start++;
    }
    if (length == 0) stem[length++] = '_';
    stem[length] = '\0';
}

/* Case aside, since some file systems ignore it. */
static bool is_taken(const cli_outputs *outputs, size_t count, const char *path) {
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(outputs->at[i].path, path) == 0) return true;
    return false;
}

static char *choose_path(const char *folder, const cli_outputs *outputs, size_t index) {
    char stem[LONGEST_STEM + 1];
    make_stem(outputs->at[index].name, stem);
    const char *slash = exint_is_separator(folder[strlen(folder) - 1]) ? "" : "/";
    char *path = cli_format("%s%s%s.npy", folder, slash, stem);
    for (size_t suffix = index; is_taken(outputs, index, path); suffix++) {
        free(path);
        path = cli_format("%s%s%s-%zu.npy", folder, slash, stem, suffix);
    }
    return path;
}

bool cli_save_outputs(const cli_job *job, const char *folder, cli_outputs *outputs) {
    for (size_t i = 0; i < outputs->count; i++) {
        outputs->at[i].path = choose_path(folder, outputs, i);
        if (!cli_may_replace(outputs->at[i].path, job->files)) return false;
    }
    bool ok = cli_make_folder(folder);
    size_t written = 0;
    for (; ok && written < outputs->count; written++) {
        char *partial = cli_partial_path(outputs->at[written].path);
        exint_error error;
        ok = cli_check(exint_tensor_save(job->context, partial, &outputs->at[written].tensor, &error), &error);
        free(partial);
    }
    for (size_t i = 0; i < written; i++) {
        const char *path = outputs->at[i].path;
        char *partial = cli_partial_path(path);
        ok = ok && (exint_system_rename(partial, path) || cli_fail("%s: %s", path, strerror(errno)));
        if (!ok) (void)exint_system_remove(partial);
        free(partial);
    }
    return ok;
}

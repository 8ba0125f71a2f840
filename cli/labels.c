/* Label files, as editors and spreadsheets save them. */
#include "labels.h"

#include "files.h"
#include "text.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with(cli_bytes file, const char *mark, size_t count) {
    return file.count >= count && memcmp(file.at, mark, count) == 0;
}

static bool is_utf8(const char *text) {
    while (*text)
        if (cli_next_character(&text) == CLI_NOT_UTF8) return false;
    return true;
}

/* Nothing marks a file as being in this one, so it is a guess: what is left when the others do not fit. */
static const char guessed_encoding[] = "WINDOWS-1252";

static const char *encoding_of(cli_bytes file) {
    if (starts_with(file, "\xFF\xFE", 2)) return "UTF-16LE";
    if (starts_with(file, "\xFE\xFF", 2)) return "UTF-16BE";
    return starts_with(file, "\xEF\xBB\xBF", 3) || is_utf8((const char *)file.at) ? "UTF-8" : guessed_encoding;
}

/* NULL unless the file is text. */
static char *as_utf8(cli_bytes file, const char *encoding) {
    size_t left = file.count, room = 3 * file.count;
    char *text = cli_allocate(room + 1, 1), *from = (char *)file.at, *to = text;
    iconv_t converter = iconv_open("UTF-8", encoding);
    bool opened = (intptr_t)converter != -1;
    bool converted = opened && iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    if (opened) iconv_close(converter);
    if (converted && text + strlen(text) == to) return text;
    free(text);
    return NULL;
}

/* The length of the white space or invisible mark at `text`, or 0. */
static size_t blank_length(const char *text) {
    static const char *const blanks[] = {" ", "\t", "\x1A", "\xC2\xA0",
                                         "\xEF\xBB\xBF"}; /* Ctrl-Z, no-break space, BOM */
    for (size_t i = 0; i < CLI_COUNT(blanks); i++)
        if (strncmp(text, blanks[i], strlen(blanks[i])) == 0) return strlen(blanks[i]);
    return 0;
}

static char *trim(char *line) {
    while (blank_length(line)) line += blank_length(line);
    char *end = line;
    for (char *at = line; *at;)
        if (blank_length(at))
            at += blank_length(at);
        else
            end = ++at;
    *end = '\0';
    return line;
}

static cli_words split_lines(char *text) {
    size_t most = 1;
    for (const char *at = text; *at; at++) most += *at == '\r' || *at == '\n';
    cli_words lines = {(const char **)cli_allocate(most, sizeof *lines.at), 0};
    while (*text) {
        char *end = text + strcspn(text, "\r\n"), *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        lines.at[lines.count++] = trim(text);
        text = next;
    }
    return lines;
}

static bool find_names(const char *path, size_t classes, cli_labels *labels) {
    cli_words *names = &labels->names;
    *names = split_lines(labels->text);
    while (names->count > 0 && !*names->at[names->count - 1]) names->count--;
    if (names->count == classes) return true; /* an empty line is then a class without a name */
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++)
        if (*names->at[i]) names->at[kept++] = names->at[i];
    names->count = kept;
    if (kept == classes) return true;
    const char *hint = kept == classes + 1   ? "; is the first line a heading, or a background class?"
                       : kept + 1 == classes ? "; does the model begin with a background class?"
                                             : "";
    return cli_fail("%s: has %zu labels, but the model has %zu classes%s", path, kept, classes, hint);
}

bool cli_read_labels(const char *path, size_t classes, cli_labels *labels) {
    *labels = (cli_labels){0};
    cli_bytes file;
    if (!cli_read_file(path, &file)) return false;
    const char *encoding = encoding_of(file);
    labels->text = as_utf8(file, encoding);
    free(file.at);
    if (!labels->text) return cli_fail("%s: is not text; expected a label a line, in UTF-8", path);
    if (!find_names(path, classes, labels)) return false;
    if (encoding == guessed_encoding)
        cli_complain(
            "warning: %s: is not UTF-8, so it was read as Windows-1252; if the labels look wrong, save it as UTF-8",
            path);
    return true;
}

void cli_free_labels(cli_labels *labels) {
    free((void *)labels->names.at);
    free(labels->text);
}

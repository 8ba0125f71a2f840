/* Label files, as editors and spreadsheets save them. */
#include "labels.h"

#include "files.h"
#include "labels_json.h"
#include "system.h"
#include "text.h"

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
static const cli_encoding guessed_encoding = CLI_WINDOWS_1252;

static cli_encoding encoding_of(cli_bytes file) {
    if (starts_with(file, "\xFF\xFE", 2)) return CLI_UTF16LE;
    if (starts_with(file, "\xFE\xFF", 2)) return CLI_UTF16BE;
    return starts_with(file, "\xEF\xBB\xBF", 3) || is_utf8((const char *)file.at) ? CLI_UTF8 : guessed_encoding;
}

/* NULL unless the file is text. */
static char *as_utf8(cli_bytes file, cli_encoding encoding) {
    char *text = cli_allocate(3 * file.count + 1, 1);
    ptrdiff_t length = cli_decode_text(encoding, file.at, file.count, text);
    if (length == (ptrdiff_t)strlen(text)) return text;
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

static bool fail_on_count(const char *path, size_t count, size_t classes) {
    const char *hint = count == classes + 1   ? "; is the first line a heading, or a background class?"
                       : count + 1 == classes ? "; does the model begin with a background class?"
                                              : "";
    return cli_fail("%s: has %zu labels, but the model has %zu classes%s", path, count, classes, hint);
}

/* Puts the names in the order of their indexes, if those count from 0 or from 1, each once. Otherwise changes nothing.
 */
static bool order_by_index(const cli_label *given, size_t count, cli_words *names) {
    size_t first = 1, placed = 0;
    for (size_t i = 0; i < count; i++)
        if (given[i].index == 0) first = 0;
    const char **ordered = (const char **)cli_allocate(count, sizeof *ordered);
    for (; placed < count && given[placed].index - first < count && !ordered[given[placed].index - first]; placed++)
        ordered[given[placed].index - first] = given[placed].name;
    if (placed < count) {
        free((void *)ordered);
        return false;
    }
    free((void *)names->at);
    *names = (cli_words){.at = ordered, .count = count};
    return true;
}

static bool find_json_names(const char *path, char *text, size_t classes, cli_words *names) {
    size_t most = 1;
    for (const char *at = text; *at; at++) most += *at == ',';
    cli_label *given = cli_allocate(most, sizeof *given);
    size_t count = cli_read_json_labels(text, given);
    bool is_ordered = order_by_index(given, count, names);
    free(given);
    if (!count) return cli_fail("%s: is JSON, but neither a list of labels nor a map between indexes and labels", path);
    if (count != classes) return fail_on_count(path, count, classes);
    return is_ordered ||
           cli_fail("%s: its indexes skip or repeat a class; expected 0 to %zu, each once", path, classes - 1);
}

/* Whether the line is an index and a name, as in "7 cat", "7: cat", "7,cat" or "7. cat". A Python dict's brace may
 * come first. */
static bool read_indexed_line(const char *line, cli_label *label) {
    line += *line == '{';
    const char *after = line + strspn(line, "0123456789"), *name = after + strspn(after, " \t");
    if (*name && (strchr(":,;=", *name) || (strchr(".)", *name) && name[1] == ' '))) name++;
    *label = (cli_label){.index = strtoull(line, NULL, 10), .name = name + strspn(name, " \t")};
    return after > line && name > after;
}

/* Drops the quotes of a spreadsheet's cell, and those of a Python dict's item with what follows them. */
static char *unquote(char *name) {
    char *last = *name == '"' || *name == '\'' ? strrchr(name + 1, *name) : NULL;
    if (!last || last[1 + strspn(last + 1, ",}")]) return name;
    *last = '\0';
    return name + 1;
}

/* Names may begin with numbers of their own, so these count as indexes only if there is one for each class. Then one
 * line without any, at the top, is a heading. */
static bool take_indexes(cli_words *lines, size_t classes) {
    cli_label *given = cli_allocate(lines->count, sizeof *given);
    size_t count = 0, others = 0;
    for (size_t i = 0; i < lines->count; i++) {
        if (read_indexed_line(lines->at[i], &given[count]))
            count++;
        else if (*lines->at[i])
            others += count ? 2 : 1;
    }
    bool are_indexes = count == classes && others <= 1 && order_by_index(given, count, lines);
    free(given);
    for (size_t i = 0; are_indexes && i < count; i++) lines->at[i] = unquote((char *)lines->at[i]);
    return are_indexes;
}

static bool find_names(const char *path, size_t classes, cli_labels *labels) {
    cli_words *names = &labels->names;
    char *start = labels->text;
    while (blank_length(start)) start += blank_length(start);
    if (cli_is_json(start)) return find_json_names(path, start, classes, names);
    const char *dot = strrchr(path, '.');
    if (dot && strcmp(dot, ".json") == 0 && (*start == '[' || *start == '{'))
        return cli_fail("%s: is not valid JSON", path);
    *names = split_lines(start);
    if (take_indexes(names, classes)) return true;
    while (names->count > 0 && !*names->at[names->count - 1]) names->count--;
    if (names->count == classes) return true; /* an empty line is then a class without a name */
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++)
        if (*names->at[i]) names->at[kept++] = names->at[i];
    names->count = kept;
    return kept == classes || fail_on_count(path, kept, classes);
}

bool cli_read_labels(const char *path, size_t classes, cli_labels *labels) {
    *labels = (cli_labels){0};
    cli_bytes file;
    if (!cli_read_file(path, &file)) return false;
    cli_encoding encoding = encoding_of(file);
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

#include "labels_json.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 32 };
enum { HIGH_SURROGATES = 0xD800, LOW_SURROGATES = 0xDC00, SURROGATES = 0x400 };

static const char escapes[] = "\"\\/bfnrt", escaped[] = "\"\\/\b\f\n\r\t";

static size_t blanks_at(const char *text) { return strspn(text, " \t\r\n"); }

/* The number of a \uXXXX, or 0. */
static uint32_t code_unit(const char *text) {
    if (text[0] != '\\' || text[1] != 'u') return 0;
    char digits[5] = "";
    for (size_t i = 0; i < 4; i++) {
        if (!isxdigit((unsigned char)text[2 + i])) return 0;
        digits[i] = text[2 + i];
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* Reads the escape at `text`. Returns its length, or 0 if it stands for no character that a name can hold. */
static size_t read_escape(const char *text, uint32_t *character) {
    const char *simple = text[1] ? strchr(escapes, text[1]) : NULL;
    *character = simple ? (uint32_t)escaped[simple - escapes] : code_unit(text);
    if (simple) return 2;
    if (!*character || *character - LOW_SURROGATES < SURROGATES) return 0;
    if (*character - HIGH_SURROGATES >= SURROGATES) return 6;
    uint32_t low = code_unit(text + 6) - LOW_SURROGATES;
    *character = 0x10000 + (*character - HIGH_SURROGATES) * SURROGATES + low;
    return low < SURROGATES ? 12 : 0;
}

/* Each of these gives the length of what begins at `text`, or 0 if that is not well formed. */

static size_t string_length(const char *text) {
    if (*text != '"') return 0;
    size_t at = 1;
    for (uint32_t character; text[at] != '"';) {
        size_t step = text[at] == '\\' ? read_escape(text + at, &character) : (unsigned char)text[at] >= ' ';
        if (!step) return 0;
        at += step;
    }
    return at + 1;
}

/* With its colon, and the blanks around that. */
static size_t key_length(const char *text) {
    size_t at = string_length(text);
    if (!at) return 0;
    at += blanks_at(text + at);
    return text[at] == ':' ? at + 1 + blanks_at(text + at + 1) : 0;
}

static size_t value_length(const char *text, int depth) {
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", "-Infinity"}; /* as Python writes */
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strncmp(text, words[i], strlen(words[i])) == 0) return strlen(words[i]);
    if (*text == '-' || isdigit((unsigned char)*text)) return strspn(text, "0123456789+-.eE");
    if (*text != '[' && *text != '{') return string_length(text);
    if (depth == DEEPEST) return 0;
    size_t at = 1 + blanks_at(text + 1);
    for (bool is_first = true; text[at] != (*text == '[' ? ']' : '}'); is_first = false) {
        if (!is_first && text[at] != ',') return 0;
        if (!is_first) at += 1 + blanks_at(text + at + 1);
        size_t key = *text == '{' ? key_length(text + at) : 0;
        size_t value = key || *text == '[' ? value_length(text + at + key, depth + 1) : 0;
        if (!value) return 0;
        at += key + value + blanks_at(text + at + key + value);
    }
    return at + 1;
}

bool cli_is_json(const char *text) {
    text += blanks_at(text);
    size_t length = *text == '[' || *text == '{' ? value_length(text, 0) : 0;
    return length && !text[length + blanks_at(text + length)];
}

/* From here on, the text is well formed. */

static char *put_utf8(char *to, uint32_t character) {
    static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *to++ = (char)(leads[more] | character >> 6 * more);
    while (more--) *to++ = (char)(0x80 | (character >> 6 * more & 0x3F));
    return to;
}

/* In place, since no character is longer than its escape. */
static const char *decode(char *string) {
    char *to = string;
    for (const char *from = string + 1; *from != '"';) {
        uint32_t character;
        if (*from == '\\') {
            from += read_escape(from, &character);
            to = put_utf8(to, character);
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
    return string;
}

/* A walk through an array or object. */
typedef struct {
    char *next, *key, *value;
    bool has_keys;
} walk;

static walk walk_of(char *container) { return (walk){.next = container + 1, .has_keys = *container == '{'}; }

static bool step(walk *w) {
    char *at = w->next + strspn(w->next, ", \t\r\n");
    if (*at == ']' || *at == '}') return false;
    w->key = w->has_keys ? at : NULL;
    w->value = w->has_keys ? at + key_length(at) : at;
    w->next = w->value + value_length(w->value, 0);
    return true;
}

/* The member "id2label" of a model's configuration, or else the whole. */
static char *find_labels(char *whole) {
    static const char key[] = "\"id2label\"";
    for (walk w = walk_of(whole); step(&w);)
        if (w.key && strncmp(w.key, key, strlen(key)) == 0 && *w.value == '{') return w.value;
    return whole;
}

/* A string, or the last of an array, as in ["n01440764", "tench"]. NULL for anything else. */
static const char *read_name(char *value) {
    if (*value == '[')
        for (walk w = walk_of(value); step(&w);) value = w.value;
    return *value == '"' ? decode(value) : NULL;
}

static bool read_index(const char *text, size_t length, size_t *index) {
    *index = strtoull(text, NULL, 10);
    return length && strspn(text, "0123456789") == length;
}

size_t cli_read_json_labels(char *text, cli_label *labels) {
    size_t count = 0;
    for (walk w = walk_of(find_labels(text + blanks_at(text))); step(&w); count++) {
        cli_label *label = &labels[count];
        const char *key = w.key ? decode(w.key) : NULL;
        if (key && read_index(w.value, (size_t)(w.next - w.value), &label->index)) {
            label->name = key;
            continue;
        }
        *label = (cli_label){.index = count, .name = read_name(w.value)};
        if (!label->name || (key && !read_index(key, strlen(key), &label->index))) return 0;
    }
    return count;
}

/* Labels in JSON. */
#ifndef EXINT_CLI_LABELS_JSON_H
#define EXINT_CLI_LABELS_JSON_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t index;
    const char *name;
} cli_label;

/* Whether the text is one JSON array or object. */
bool cli_is_json(const char *text);

/* Reads such a text, whose strings it overwrites with their decoded forms. `labels` has room for one more than the text
 * has commas. Returns their count, or 0 if the text holds something else. */
size_t cli_read_json_labels(char *text, cli_label *labels);

#endif

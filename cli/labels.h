#ifndef EXINT_CLI_LABELS_H
#define EXINT_CLI_LABELS_H

#include "cli.h"

typedef struct {
    cli_words names; /* UTF-8, inside `text` */
    char *text;
} cli_labels;

/* Reads the names of exactly `classes` classes, as JSON or one a line. Free the labels whatever the result. */
bool cli_read_labels(const char *path, size_t classes, cli_labels *labels);
void cli_free_labels(cli_labels *labels);

#endif

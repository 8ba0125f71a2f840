#ifndef EXINT_CLI_FILES_H
#define EXINT_CLI_FILES_H

#include "cli.h"

#include <stdio.h>

/* The bytes are followed by a zero, and are for free(). */
typedef struct {
    unsigned char *at;
    size_t count;
} cli_bytes;

/* The size of a regular file. */
bool cli_file_size(const char *path, size_t *size);

/* Read up to `most` bytes of a regular file. */
bool cli_read_part(const char *path, size_t offset, size_t most, cli_bytes *bytes);
bool cli_read_start(const char *path, size_t most, cli_bytes *bytes);

/* Reads a whole regular file, of at most a gigabyte. */
bool cli_read_file(const char *path, cli_bytes *bytes);

/* Makes a folder, and those above it, unless they exist. */
bool cli_make_folder(const char *path);

/* Whether a file may be put at `path`: neither something other than a file, nor one of the `sources`, is there. */
bool cli_may_replace(const char *path, cli_words sources);

/* Whether the folder that would hold `path` exists and can be written, to be asked before long work. */
bool cli_has_folder(const char *path);

/* A name beside `path` under which to write it, for free(). */
char *cli_partial_path(const char *path);

/* The file appears whole or not at all. */
bool cli_write_file(const char *path, void (*write)(FILE *to, void *content), void *content);

#endif

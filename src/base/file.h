/* Reading files by mapping them, and writing them whole or not at all. Messages leave the path to the caller. */
#ifndef EXINT_BASE_FILE_H
#define EXINT_BASE_FILE_H

#include "base/context.h"
#include "base/system.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *data;
    size_t count;
} exint_bytes;

/* Maps a regular file, read-only. */
exint_status exint_file_map(const char *path, exint_bytes *file, exint_error *error);

/* Maps a copy of a regular file, so that nothing that then happens to the file matters. The copy is a file without a
 * name, whose pages the system can drop as it would the original's; where none can be made, it is in memory. Its
 * progress is the stage "copying". */
exint_status exint_file_map_copy(const exint_context *context, const char *path, exint_bytes *file, exint_error *error);

/* Maps a copy of some bytes, in a file without a name. False if no such file can be made. */
bool exint_file_map_bytes(exint_bytes bytes, exint_bytes *file);

void exint_file_unmap(exint_bytes file);

/* Gives back the memory behind a part of a mapped file. It stays readable: the system fetches it again. */
void exint_file_release_pages(exint_bytes part);

/* Zeros if there is no such file. */
exint_file_identity exint_file_identify(const char *path);

static inline bool exint_file_is(const char *path, exint_file_identity identity) {
    return exint_same_file(exint_file_identify(path), identity);
}

/* Writes the parts to a new file beside `path`, which then takes its place. Its progress is the stage "writing", which
 * is first reported before that file exists. */
exint_status exint_file_write(const exint_context *context, const char *path, const exint_bytes *parts, size_t count,
                              exint_error *error);

typedef struct {
    const char *path;
    const exint_bytes *parts;
    size_t count;
} exint_file_contents;

/* The same for a file and another that it refers to, if `annex` is not NULL. Neither appears before both are whole, and
 * the first appears last. */
exint_status exint_file_write_with(const exint_context *context, const exint_file_contents *file,
                                   const exint_file_contents *annex, exint_error *error);

#endif

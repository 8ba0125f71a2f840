#include "files.h"

#include "system.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool fail_on(const char *path) { return cli_fail("%s: %s", path, strerror(errno)); }

bool cli_file_size(const char *path, size_t *size) {
    exint_file_facts file;
    if (!exint_system_examine(path, &file)) return fail_on(path);
    *size = (size_t)file.bytes;
    return file.is_regular || cli_fail("%s: %s", path, file.is_folder ? "is a folder" : "is not a file");
}

bool cli_read_part(const char *path, size_t offset, size_t most, cli_bytes *bytes) {
    size_t size;
    if (!cli_file_size(path, &size)) return false;
    int file = exint_system_open(path, &(exint_file_facts){0});
    if (file < 0) return fail_on(path);
    if (offset > size) offset = size;
    size = size - offset < most ? size - offset : most;
    *bytes = (cli_bytes){.at = cli_allocate(size + 1, 1)};
    ptrdiff_t count = 1;
    while (bytes->count < size && count > 0) {
        size_t left = size - bytes->count;
        count =
            exint_system_read(file, offset + bytes->count, bytes->at + bytes->count, left < INT_MAX ? left : INT_MAX);
        if (count > 0) bytes->count += (size_t)count;
    }
    bool ok = count >= 0 || fail_on(path);
    (void)exint_system_close(file);
    if (!ok) {
        free(bytes->at);
        bytes->at = NULL;
    }
    return ok;
}

bool cli_read_start(const char *path, size_t most, cli_bytes *bytes) { return cli_read_part(path, 0, most, bytes); }

bool cli_read_file(const char *path, cli_bytes *bytes) {
    enum { LARGEST = 1 << 30 };
    size_t size;
    if (!cli_file_size(path, &size)) return false;
    return size <= LARGEST ? cli_read_start(path, size, bytes) : cli_fail("%s: is larger than a gigabyte", path);
}

/* From the end, since the start of a path on Windows, such as a server's name, need not be a folder. */
bool cli_make_folder(const char *path) {
    exint_file_facts found;
    if (exint_system_examine(path, &found)) return found.is_folder || cli_fail("%s: is not a folder", path);
    size_t length = exint_folder_length(path);
    char *above = cli_format("%.*s", (int)length - (length > 0), path);
    bool ok = !*above || cli_make_folder(above);
    free(above);
    return ok && (!path[length] || cli_create_folder(path) || errno == EEXIST || fail_on(path));
}

bool cli_may_replace(const char *path, cli_words sources) {
    exint_file_facts target, source;
    if (!exint_system_examine(path, &target)) return true;
    if (!target.is_regular) return cli_fail("%s: is in the way, and is not a file", path);
    for (size_t i = 0; i < sources.count; i++)
        if (exint_system_examine(sources.at[i], &source) && exint_same_file(source.identity, target.identity))
            return cli_fail("%s: is one of this command's inputs, and would be overwritten", path);
    return true;
}

bool cli_has_folder(const char *path) {
    char *folder = cli_format("%.*s.", (int)exint_folder_length(path), path);
    bool ok = cli_can_write_in(folder) || fail_on(path);
    free(folder);
    return ok;
}

char *cli_partial_path(const char *path) { return cli_format("%s.%lu.partial", path, exint_process_id()); }

bool cli_write_file(const char *path, void (*write)(FILE *to, void *content), void *content) {
    cli_defer_interrupts();
    char *partial = cli_partial_path(path);
    int descriptor = exint_system_create(partial);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    bool ok = file || fail_on(path);
    if (file) {
        write(file, content);
        bool written = !ferror(file);
        ok = (fclose(file) == 0 && written && exint_system_rename(partial, path)) || fail_on(path);
    }
    if (!ok && descriptor >= 0) (void)exint_system_remove(partial);
    free(partial);
    return ok;
}

#include "files.h"

#include "interrupt.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail_on(const char *path) { return cli_fail("%s: %s", path, strerror(errno)); }

bool cli_file_size(const char *path, size_t *size) {
    struct stat file;
    if (stat(path, &file) != 0) return fail_on(path);
    *size = (size_t)file.st_size;
    return S_ISREG(file.st_mode) || cli_fail("%s: %s", path, S_ISDIR(file.st_mode) ? "is a folder" : "is not a file");
}

bool cli_read_part(const char *path, size_t offset, size_t most, cli_bytes *bytes) {
    size_t size;
    if (!cli_file_size(path, &size)) return false;
    FILE *file = fopen(path, "rb");
    if (!file) return fail_on(path);
    if (offset > size) offset = size;
    size = size - offset < most ? size - offset : most;
    bytes->at = cli_allocate(size + 1, 1);
    bool found = fseeko(file, (off_t)offset, SEEK_SET) == 0;
    bytes->count = found ? fread(bytes->at, 1, size, file) : 0;
    bool ok = (found && !ferror(file)) || fail_on(path);
    (void)fclose(file);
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

bool cli_make_folder(const char *path) {
    char *above = cli_format("%s/", path);
    bool ok = true;
    for (char *slash = strchr(above + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        struct stat found;
        *slash = '\0';
        if (stat(above, &found) == 0)
            ok = S_ISDIR(found.st_mode) || cli_fail("%s: is not a folder", above);
        else
            ok = mkdir(above, 0777) == 0 || errno == EEXIST || fail_on(above);
        *slash = '/';
    }
    free(above);
    return ok;
}

bool cli_may_replace(const char *path, cli_words sources) {
    struct stat target, source;
    if (stat(path, &target) != 0) return true;
    if (!S_ISREG(target.st_mode)) return cli_fail("%s: is in the way, and is not a file", path);
    for (size_t i = 0; i < sources.count; i++)
        if (stat(sources.at[i], &source) == 0 && source.st_dev == target.st_dev && source.st_ino == target.st_ino)
            return cli_fail("%s: is one of this command's inputs, and would be overwritten", path);
    return true;
}

bool cli_has_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    char *folder = cli_format("%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    bool ok = access(folder, W_OK) == 0 || fail_on(path);
    free(folder);
    return ok;
}

char *cli_partial_path(const char *path) { return cli_format("%s.%ld.partial", path, (long)getpid()); }

bool cli_write_file(const char *path, void (*write)(FILE *to, void *content), void *content) {
    cli_defer_interrupts();
    char *partial = cli_partial_path(path);
    FILE *file = fopen(partial, "wx");
    bool ok = file || fail_on(path);
    if (file) {
        write(file, content);
        bool written = !ferror(file);
        ok = (fclose(file) == 0 && written && rename(partial, path) == 0) || fail_on(path);
        if (!ok) (void)unlink(partial);
    }
    free(partial);
    return ok;
}

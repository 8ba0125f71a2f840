#include "base/file.h"

#include "base/clock.h"
#include "base/size.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_AT_ONCE = 4 << 20 }; /* bytes between two reports of progress */

static exint_status fail_to(const char *verb, exint_error *error) {
    return exint_fail(error, EXINT_IO, "cannot %s the file: %s", verb, strerror(errno));
}

/* Tells the address sanitizer, if it is linked, that the rest of a file's last page is not the file's. */
static void guard_end(exint_bytes file, bool on) {
#ifdef EXINT_SANITIZED
    extern __attribute__((weak)) void __asan_poison_memory_region(const volatile void *, size_t);   // NOLINT
    extern __attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *, size_t); // NOLINT
    void (*mark)(const volatile void *, size_t) = on ? __asan_poison_memory_region : __asan_unpoison_memory_region;
    if (mark) mark(file.data + file.count, -file.count % (size_t)sysconf(_SC_PAGESIZE));
#endif
    (void)file, (void)on;
}

/* The caller closes the descriptor, unless it is negative. */
static exint_status open_regular(const char *path, int *descriptor, size_t *count, exint_error *error) {
    struct stat facts;
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a pipe must not wait for a writer */
    if (*descriptor < 0) return fail_to("open", error);
    if (fstat(*descriptor, &facts) != 0) return fail_to("read", error);
    if (S_ISDIR(facts.st_mode)) return exint_fail(error, EXINT_IO, "this is a directory, not a file");
    if (!S_ISREG(facts.st_mode)) return exint_fail(error, EXINT_IO, "this is not a regular file");
    *count = (size_t)facts.st_size;
    return EXINT_OK;
}

static exint_status map_open_file(int descriptor, size_t count, exint_bytes *file, exint_error *error) {
    void *data = mmap(NULL, count, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) return fail_to("map", error);
    *file = (exint_bytes){.data = data, .count = count};
    return EXINT_OK;
}

/* An empty file without a name that may grow to `count` bytes, or -1. /var/tmp, unlike /tmp, is nearly always a disk.
 */
static int create_unnamed(size_t count) {
    struct rlimit largest; /* to write past it is fatal */
    if (getrlimit(RLIMIT_FSIZE, &largest) != 0 || largest.rlim_cur < count) return -1;
    const char *folder = secure_getenv("TMPDIR");
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/.exint-XXXXXX", folder && *folder ? folder : "/var/tmp");
    int descriptor = (size_t)length < sizeof path ? mkostemp(path, O_CLOEXEC) : -1;
    if (descriptor >= 0) (void)unlink(path);
    return descriptor;
}

/* Copies into `memory`, or without that into the open file `target`. */
static exint_status copy(const exint_context *context, int source, size_t count, int target, uint8_t *memory,
                         exint_error *error) {
    for (size_t done = 0; done < count;) {
        EXINT_TRY(exint_report_progress(context, "copying", done, count, error));
        size_t part = exint_min(count - done, MOST_AT_ONCE);
        off_t offset = (off_t)done;
        ssize_t copied = memory ? pread(source, memory + done, part, offset) : sendfile(target, source, &offset, part);
        if (copied < 0 && errno == EINTR) continue;
        if (copied < 0) return fail_to("read", error);
        if (copied == 0) return exint_fail(error, EXINT_IO, "the file was shortened while it was read");
        done += (size_t)copied;
    }
    return EXINT_OK;
}

static exint_status copy_to_disk(const exint_context *context, int source, size_t count, exint_bytes *file,
                                 exint_error *error) {
    int target = create_unnamed(count);
    if (target < 0) return EXINT_IO;
    exint_status status = copy(context, source, count, target, NULL, error);
    if (status == EXINT_OK) status = map_open_file(target, count, file, error);
    (void)close(target);
    return status;
}

/* The memory is shared, as private pages would lose their contents in exint_file_release_pages. */
static exint_status copy_to_memory(const exint_context *context, int source, size_t count, exint_bytes *file,
                                   exint_error *error) {
    void *data = mmap(NULL, count, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return exint_fail(error, EXINT_NO_MEMORY, "out of memory: could not copy %zu bytes", count);
    exint_status status = copy(context, source, count, -1, data, error);
    if (status == EXINT_OK)
        *file = (exint_bytes){.data = data, .count = count};
    else
        (void)munmap(data, count);
    return status;
}

static exint_status map_copy(const exint_context *context, int source, size_t count, exint_bytes *file,
                             exint_error *error) {
    exint_status status = copy_to_disk(context, source, count, file, error);
    return status == EXINT_IO ? copy_to_memory(context, source, count, file, error) : status;
}

/* Maps the file itself, or with a context a copy. */
static exint_status map(const exint_context *context, const char *path, exint_bytes *file, exint_error *error) {
    *file = (exint_bytes){(const uint8_t *)"", 0};
    int descriptor;
    size_t count = 0;
    exint_status status = open_regular(path, &descriptor, &count, error);
    if (status == EXINT_OK && count)
        status =
            context ? map_copy(context, descriptor, count, file, error) : map_open_file(descriptor, count, file, error);
    if (descriptor >= 0) (void)close(descriptor);
    if (file->count) guard_end(*file, true);
    return status;
}

exint_status exint_file_map(const char *path, exint_bytes *file, exint_error *error) {
    return map(NULL, path, file, error);
}

exint_status exint_file_map_copy(const exint_context *context, const char *path, exint_bytes *file,
                                 exint_error *error) {
    return map(context, path, file, error);
}

bool exint_file_map_bytes(exint_bytes bytes, exint_bytes *file) {
    int target = bytes.count ? create_unnamed(bytes.count) : -1;
    if (target < 0) return false;
    size_t done = 0;
    for (ssize_t written = 1; done < bytes.count && written > 0; done += written > 0 ? (size_t)written : 0)
        written = write(target, bytes.data + done, bytes.count - done);
    bool is_mapped = done == bytes.count && map_open_file(target, bytes.count, file, NULL) == EXINT_OK;
    (void)close(target);
    return is_mapped;
}

void exint_file_unmap(exint_bytes file) {
    guard_end(file, false);
    if (file.count) (void)munmap((void *)file.data, file.count);
}

void exint_file_release_pages(exint_bytes part) {
    size_t lead = (uintptr_t)part.data % (size_t)sysconf(_SC_PAGESIZE);
    if (part.count) (void)madvise((void *)(part.data - lead), lead + part.count, MADV_DONTNEED);
}

char *exint_file_read_text(const char *folder, const char *name, char *text, size_t room) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    int descriptor = (size_t)length < sizeof path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t count = descriptor < 0 ? 0 : read(descriptor, text, room - 1);
    text[count < 0 ? 0 : count] = 0;
    if (descriptor >= 0) (void)close(descriptor);
    return text;
}

exint_file_identity exint_file_identify(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 ? (exint_file_identity){facts.st_dev, facts.st_ino} : (exint_file_identity){0};
}

/* A file under a temporary name, beside its place. */
typedef struct {
    char path[PATH_MAX];
    bool exists;
} draft;

typedef struct {
    const exint_context *context;
    size_t done, total;
    exint_error *error;
} writing;

static exint_status write_parts(writing *w, int descriptor, const exint_file_contents *file) {
    for (const exint_bytes *part = file->parts; part < file->parts + file->count; part++)
        for (size_t at = 0; at < part->count;) {
            ssize_t written = write(descriptor, part->data + at, exint_min(part->count - at, MOST_AT_ONCE));
            if (written < 0 && errno == EINTR) continue;
            if (written <= 0) return fail_to("write", w->error);
            at += (size_t)written;
            w->done += (size_t)written;
            EXINT_TRY(exint_report_progress(w->context, "writing", w->done, w->total, w->error));
        }
    return EXINT_OK;
}

static exint_status write_draft(writing *w, const exint_file_contents *file, draft *made) {
    struct stat facts;
    if (stat(file->path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return exint_fail(w->error, EXINT_IO, "something that is not a regular file already has this name");
    const char *slash = strrchr(file->path, '/');
    int length =
        snprintf(made->path, sizeof made->path, "%.*s.exint-%ld-%llu", slash ? (int)(slash + 1 - file->path) : 0,
                 file->path, (long)getpid(), (unsigned long long)exint_now_ns());
    if (length < 0 || (size_t)length >= sizeof made->path)
        return exint_fail(w->error, EXINT_IO, "the path is too long");
    EXINT_TRY(exint_report_progress(w->context, "writing", w->done, w->total, w->error));
    int descriptor = open(made->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) return fail_to("create", w->error);
    made->exists = true;
    exint_status status = write_parts(w, descriptor, file);
    return close(descriptor) != 0 && status == EXINT_OK ? fail_to("write", w->error) : status;
}

static exint_status put_in_place(draft *made, const char *path, exint_error *error) {
    made->exists = rename(made->path, path) != 0;
    return made->exists ? fail_to("create", error) : EXINT_OK;
}

static exint_status write_both(writing *w, const exint_file_contents *file, const exint_file_contents *annex,
                               draft drafts[2]) {
    EXINT_TRY(write_draft(w, file, &drafts[0]));
    if (!annex) return put_in_place(&drafts[0], file->path, w->error);
    exint_status status = write_draft(w, annex, &drafts[1]);
    if (status != EXINT_OK) return exint_fail_in(w->error, status, "%s", annex->path);
    /* An old file must never be left with the new annex. */
    if (access(annex->path, F_OK) == 0 && unlink(file->path) != 0 && errno != ENOENT)
        return fail_to("replace", w->error);
    EXINT_TRY(put_in_place(&drafts[1], annex->path, w->error));
    status = put_in_place(&drafts[0], file->path, w->error);
    if (status != EXINT_OK) (void)unlink(annex->path);
    return status;
}

exint_status exint_file_write_with(const exint_context *context, const exint_file_contents *file,
                                   const exint_file_contents *annex, exint_error *error) {
    writing w = {.context = context, .error = error};
    draft drafts[2] = {0};
    for (size_t i = 0; i < file->count; i++) w.total += file->parts[i].count;
    for (size_t i = 0; annex && i < annex->count; i++) w.total += annex->parts[i].count;
    exint_status status = write_both(&w, file, annex, drafts);
    for (size_t i = 0; i < EXINT_COUNT(drafts); i++)
        if (drafts[i].exists) (void)unlink(drafts[i].path);
    return status;
}

exint_status exint_file_write(const exint_context *context, const char *path, const exint_bytes *parts, size_t count,
                              exint_error *error) {
    return exint_file_write_with(context, &(exint_file_contents){path, parts, count}, NULL, error);
}

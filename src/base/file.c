#include "base/file.h"

#include "base/size.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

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
    if (mark) mark(file.data + file.count, -file.count % 4096 /* no page is smaller */);
#endif
    (void)file, (void)on;
}

/* The caller closes the descriptor, unless it is negative. */
static exint_status open_regular(const char *path, int *descriptor, size_t *count, exint_error *error) {
    exint_file_facts facts;
    *descriptor = exint_system_open(path, &facts);
    if (*descriptor < 0) return fail_to("open", error);
    if (facts.is_folder) return exint_fail(error, EXINT_IO, "this is a directory, not a file");
    if (!facts.is_regular) return exint_fail(error, EXINT_IO, "this is not a regular file");
    *count = (size_t)facts.bytes;
    return EXINT_OK;
}

static exint_status map_open_file(int descriptor, size_t count, exint_bytes *file, exint_error *error) {
    const uint8_t *data = exint_system_map_file(descriptor, count);
    if (!data) return fail_to("map", error);
    *file = (exint_bytes){.data = data, .count = count};
    return EXINT_OK;
}

/* Copies into `memory`, or without that into the open file `target`. */
static exint_status copy(const exint_context *context, int source, size_t count, int target, uint8_t *memory,
                         exint_error *error) {
    for (size_t done = 0; done < count;) {
        EXINT_TRY(exint_report_progress(context, "copying", done, count, error));
        size_t part = exint_min(count - done, MOST_AT_ONCE);
        ptrdiff_t copied = memory ? exint_system_read(source, done, memory + done, part)
                                  : exint_system_copy(source, done, target, part);
        if (copied < 0 && errno == EINTR) continue;
        if (copied < 0) return fail_to("read", error);
        if (copied == 0) return exint_fail(error, EXINT_IO, "the file was shortened while it was read");
        done += (size_t)copied;
    }
    return EXINT_OK;
}

static exint_status copy_to_disk(const exint_context *context, int source, size_t count, exint_bytes *file,
                                 exint_error *error) {
    int target = exint_system_create_unnamed(count);
    if (target < 0) return EXINT_IO;
    exint_status status = copy(context, source, count, target, NULL, error);
    if (status == EXINT_OK) status = map_open_file(target, count, file, error);
    (void)exint_system_close(target);
    return status;
}

static exint_status copy_to_memory(const exint_context *context, int source, size_t count, exint_bytes *file,
                                   exint_error *error) {
    void *data = exint_system_map_memory(count);
    if (!data) return exint_fail(error, EXINT_NO_MEMORY, "out of memory: could not copy %zu bytes", count);
    exint_status status = copy(context, source, count, -1, data, error);
    if (status == EXINT_OK)
        *file = (exint_bytes){.data = data, .count = count};
    else
        exint_system_unmap(data, count);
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
    if (descriptor >= 0) (void)exint_system_close(descriptor);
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
    int target = bytes.count ? exint_system_create_unnamed(bytes.count) : -1;
    if (target < 0) return false;
    size_t done = 0;
    for (ptrdiff_t written = 1; done < bytes.count && written > 0; done += written > 0 ? (size_t)written : 0)
        written = exint_system_write(target, bytes.data + done, bytes.count - done);
    bool is_mapped = done == bytes.count && map_open_file(target, bytes.count, file, NULL) == EXINT_OK;
    (void)exint_system_close(target);
    return is_mapped;
}

void exint_file_unmap(exint_bytes file) {
    guard_end(file, false);
    if (file.count) exint_system_unmap(file.data, file.count);
}

void exint_file_release_pages(exint_bytes part) {
    if (part.count) exint_system_release_pages(part.data, part.count);
}

exint_file_identity exint_file_identify(const char *path) {
    exint_file_facts facts;
    (void)exint_system_examine(path, &facts);
    return facts.identity;
}

/* A file under a temporary name, beside its place. */
typedef struct {
    char path[EXINT_PATH_BYTES];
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
            ptrdiff_t written =
                exint_system_write(descriptor, part->data + at, exint_min(part->count - at, MOST_AT_ONCE));
            if (written < 0 && errno == EINTR) continue;
            if (written <= 0) return fail_to("write", w->error);
            at += (size_t)written;
            w->done += (size_t)written;
            EXINT_TRY(exint_report_progress(w->context, "writing", w->done, w->total, w->error));
        }
    return EXINT_OK;
}

static exint_status write_draft(writing *w, const exint_file_contents *file, draft *made) {
    exint_file_facts facts;
    if (exint_system_examine(file->path, &facts) && !facts.is_regular)
        return exint_fail(w->error, EXINT_IO, "something that is not a regular file already has this name");
    int length = snprintf(made->path, sizeof made->path, "%.*s.exint-%lu-%llu", (int)exint_folder_length(file->path),
                          file->path, exint_process_id(), (unsigned long long)exint_now_ns());
    if (length < 0 || (size_t)length >= sizeof made->path)
        return exint_fail(w->error, EXINT_IO, "the path is too long");
    EXINT_TRY(exint_report_progress(w->context, "writing", w->done, w->total, w->error));
    int descriptor = exint_system_create(made->path);
    if (descriptor < 0) return fail_to("create", w->error);
    made->exists = true;
    exint_status status = write_parts(w, descriptor, file);
    return !exint_system_close(descriptor) && status == EXINT_OK ? fail_to("write", w->error) : status;
}

static exint_status put_in_place(draft *made, const char *path, exint_error *error) {
    made->exists = !exint_system_rename(made->path, path);
    return made->exists ? fail_to("create", error) : EXINT_OK;
}

static exint_status write_both(writing *w, const exint_file_contents *file, const exint_file_contents *annex,
                               draft drafts[2]) {
    EXINT_TRY(write_draft(w, file, &drafts[0]));
    if (!annex) return put_in_place(&drafts[0], file->path, w->error);
    exint_status status = write_draft(w, annex, &drafts[1]);
    if (status != EXINT_OK) return exint_fail_in(w->error, status, "%s", annex->path);
    /* An old file must never be left with the new annex. */
    if (exint_system_examine(annex->path, &(exint_file_facts){0}) && !exint_system_remove(file->path) &&
        errno != ENOENT)
        return fail_to("replace", w->error);
    EXINT_TRY(put_in_place(&drafts[1], annex->path, w->error));
    status = put_in_place(&drafts[0], file->path, w->error);
    if (status != EXINT_OK) (void)exint_system_remove(annex->path);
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
        if (drafts[i].exists) (void)exint_system_remove(drafts[i].path);
    return status;
}

exint_status exint_file_write(const exint_context *context, const char *path, const exint_bytes *parts, size_t count,
                              exint_error *error) {
    return exint_file_write_with(context, &(exint_file_contents){path, parts, count}, NULL, error);
}

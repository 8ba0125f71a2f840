#include "onnx/external.h"

#include "base/limits.h"
#include "base/size.h"
#include "onnx/fields.h"
#include "onnx/wire.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

exint_status exint_external_map_file(exint_external *external, const char *path, exint_mapped_file **file,
                                     exint_error *error) {
    exint_graph *graph = external->graph;
    EXINT_TRY(exint_arena_take(&graph->arena, 1, sizeof **file, (void *)file, error));
    exint_mapped_file *made = *file;
    made->identity = exint_file_identify(path);
    const exint_mapped_file *same = exint_map_find(&external->identities, &made->identity, sizeof made->identity);
    made->is_alias = same != NULL;
    if (same)
        made->bytes = same->bytes;
    else
        EXINT_TRY(external->map_originals ? exint_file_map(path, &made->bytes, error)
                                          : exint_file_map_copy(external->context, path, &made->bytes, error));
    made->next = graph->files;
    graph->files = made;
    graph->source_bytes += made->bytes.count;
    if (same || !made->identity.inode) return EXINT_OK;
    return exint_map_add(&external->identities, &made->identity, sizeof made->identity, made, error);
}

exint_status exint_external_align(exint_external *external, exint_bytes data, const void **copy, exint_error *error) {
    enum { MOST_COPIES = 4096 }; /* each is one of the process's mappings */
    exint_graph *graph = external->graph;
    exint_mapped_file *file;
    *copy = NULL;
    if (external->map_originals || external->aligned_copies == MOST_COPIES) return EXINT_OK;
    EXINT_TRY(exint_arena_take(&graph->arena, 1, sizeof *file, (void *)&file, error));
    if (!exint_file_map_bytes(data, &file->bytes)) return EXINT_OK;
    file->next = graph->aligned_copies;
    graph->aligned_copies = file;
    external->aligned_copies++;
    *copy = file->bytes.data;
    return EXINT_OK;
}

exint_status exint_external_offer(exint_external *external, const exint_part *parts, size_t count, exint_error *error) {
    for (size_t i = 0; i < count; i++) {
        const char *name = parts[i].name;
        if (!name || !parts[i].bytes) return exint_fail(error, EXINT_INVALID, "a part's name or bytes are NULL");
        if (exint_map_find(&external->files, name, strlen(name)))
            return exint_fail(error, EXINT_INVALID, "two parts are named '%.200s'", name);
        exint_mapped_file *file;
        EXINT_TRY(exint_arena_take(external->files.arena, 1, sizeof *file, (void *)&file, error));
        file->bytes = (exint_bytes){parts[i].bytes, parts[i].count};
        external->graph->source_bytes += parts[i].count;
        EXINT_TRY(exint_map_add(&external->files, name, strlen(name), file, error));
    }
    return EXINT_OK;
}

/* On Windows, a colon names a drive, or a stream within a file. */
static bool climbs(const char *location) {
    for (const char *part = location; *part; part += strspn(part, EXINT_PATH_SEPARATORS)) {
        size_t length = strcspn(part, EXINT_PATH_SEPARATORS);
        if ((length == 2 && strncmp(part, "..", 2) == 0) || part[length] == ':') return true;
        part += length;
    }
    return exint_is_separator(location[0]);
}

/* Follows every link in the path of `name`, which is relative to the model's folder. */
static bool resolve(const char *model_path, const char *name, char real[EXINT_PATH_BYTES]) {
    char path[EXINT_PATH_BYTES];
    int length = snprintf(path, sizeof path, "%.*s%s", (int)exint_folder_length(model_path), model_path, name);
    errno = ENAMETOOLONG;
    return length >= 0 && (size_t)length < sizeof path && exint_system_real_path(path, real);
}

/* A Hugging Face cache has a model's files as links from below CACHE/snapshots/ to CACHE/blobs/. */
static bool is_blob(const char *home, const char *real) {
    static const char blobs[] = "/blobs/", snapshots[] = "/snapshots/";
    if (exint_folder_length(real) < strlen(blobs)) return false;
    size_t cache = exint_folder_length(real) - strlen(blobs);
    return strncmp(real + cache, blobs, strlen(blobs)) == 0 && strncmp(home, real, cache) == 0 &&
           strncmp(home + cache, snapshots, strlen(snapshots)) == 0;
}

/* A model must not read a stranger's choice of file, so data lies in or below the model's folder, or in its cache. */
static bool belongs_to_model(const char *model_path, const char *real) {
    char home[EXINT_PATH_BYTES], model[EXINT_PATH_BYTES];
    if (!resolve(model_path, ".", home)) return false;
    size_t length = strlen(home);
    if (strncmp(real, home, length) == 0 && (real[length] == '/' || home[length - 1] == '/')) return true;
    return is_blob(home, real) && exint_system_real_path(model_path, model) && is_blob(home, model);
}

static exint_status open_location(exint_external *external, exint_bytes location, exint_mapped_file **file,
                                  exint_error *error) {
    if (!location.count) return exint_fail(error, EXINT_INVALID, "no file is named");
    *file = exint_map_find(&external->files, location.data, location.count);
    if (*file) return EXINT_OK;
    if (!external->model_path)
        return exint_fail(error, EXINT_INVALID, "a model in memory has no folder; load it by its path");
    if (external->files.count >= EXINT_MAX_FILES)
        return exint_fail(error, EXINT_LIMIT, "the model names more than the limit of %d files", EXINT_MAX_FILES);
    const char *name;
    EXINT_TRY(exint_bytes_string(&external->graph->arena, location, &name, error));
    char real[EXINT_PATH_BYTES];
    if (!climbs(name) && !resolve(external->model_path, name, real))
        return exint_fail(error, EXINT_IO, "cannot open the file: %s", strerror(errno));
    if (climbs(name) || !belongs_to_model(external->model_path, real))
        return exint_fail(error, EXINT_INVALID, "it lies outside the model's folder");
    EXINT_TRY(exint_external_map_file(external, real, file, error));
    (*file)->location = name;
    return exint_map_add(&external->files, location.data, location.count, *file, error);
}

/* SIZE_MAX if the text is no number. */
static size_t decimal(exint_bytes text) {
    size_t number = text.count ? 0 : SIZE_MAX;
    for (size_t i = 0; i < text.count; i++) {
        if (text.data[i] < '0' || text.data[i] > '9') return SIZE_MAX;
        number = exint_checked_add(exint_checked_mul(number, 10), (size_t)(text.data[i] - '0'));
    }
    return number;
}

static exint_status cut_part(exint_bytes file, size_t offset, size_t length, size_t count, exint_bytes *data,
                             exint_error *error) {
    if (offset == SIZE_MAX || length == SIZE_MAX)
        return exint_fail(error, EXINT_INVALID, "its offset or length is not a size");
    if (length != count && length != 0)
        return exint_fail(error, EXINT_INVALID, "its length is %zu bytes, but the shape needs %zu", length, count);
    if (exint_checked_add(offset, count) > file.count)
        return exint_fail(error, EXINT_INVALID,
                          "the file is cut short: it has %zu bytes, and %zu are needed from %zu on", file.count, count,
                          offset);
    *data = (exint_bytes){file.data + offset, count};
    return EXINT_OK;
}

exint_status exint_external_find(exint_external *external, exint_bytes tensor, size_t count, exint_bytes *data,
                                 exint_error *error) {
    exint_bytes location = {NULL, 0};
    size_t offset = 0, length = count;
    for (exint_wire entry = {.rest = tensor}; exint_wire_seek(&entry, TENSOR_EXTERNAL, EXINT_WIRE_BYTES);) {
        EXINT_TRY(exint_wire_check(entry.bytes, error));
        exint_bytes key = exint_wire_bytes(entry.bytes, ENTRY_KEY), value = exint_wire_bytes(entry.bytes, ENTRY_VALUE);
        if (exint_bytes_are(key, "location")) location = value;
        if (exint_bytes_are(key, "offset")) offset = decimal(value);
        if (exint_bytes_are(key, "length")) length = decimal(value);
    }
    exint_mapped_file *file;
    exint_status status = open_location(external, location, &file, error);
    if (status == EXINT_OK) status = cut_part(file->bytes, offset, length, count, data, error);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "external data '%.*s'", EXINT_SHOW(location));
}

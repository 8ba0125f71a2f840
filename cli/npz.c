#include "npz.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#ifdef CLI_HAS_ZLIB
#include <zlib.h>
#endif

/* The fixed sizes of the records, and the offsets of their fields, from the ZIP specification. */
enum { LOCAL_BYTES = 30, LOCAL_NAME_LENGTH = 26, LOCAL_EXTRA_LENGTH = 28 };
enum { ENTRY_BYTES = 46, ENTRY_METHOD = 10, ENTRY_CHECKSUM = 16, ENTRY_STORED_SIZE = 20, ENTRY_SIZE = 24 };
enum { ENTRY_NAME_LENGTH = 28, ENTRY_EXTRA_LENGTH = 30, ENTRY_COMMENT_LENGTH = 32, ENTRY_HEADER = 42 };
enum { END_BYTES = 22, END_DIRECTORY_SIZE = 12, END_DIRECTORY = 16, LONGEST_COMMENT = UINT16_MAX };
enum { END64_BYTES = 56, END64_DIRECTORY_SIZE = 40, END64_DIRECTORY = 48, LOCATOR64_BYTES = 20 };
enum { EXTRA_BYTES = 4, EXTRA_ZIP64 = 1 };
enum { STORED = 0, DEFLATED = 8, BEST_DEFLATE_RATIO = 1032 };

/* Little-endian. */
static size_t number_at(const unsigned char *at, size_t bytes) {
    size_t number = 0;
    while (bytes--) number = number << 8 | at[bytes];
    return number;
}

static bool has_mark(const unsigned char *at, const char *mark) { return memcmp(at, mark, 4) == 0; }

static bool fail_as_damaged(const char *path) {
    return cli_fail("%s: is a damaged archive, or one that is cut short", path);
}

/* The last records of the file tell where the directory is. */
static bool read_directory(const char *path, cli_bytes *directory) {
    enum { BEFORE_END = END64_BYTES + LOCATOR64_BYTES, LONGEST_TAIL = BEFORE_END + END_BYTES + LONGEST_COMMENT };
    size_t size;
    cli_bytes tail;
    if (!cli_file_size(path, &size) ||
        !cli_read_part(path, size > LONGEST_TAIL ? size - LONGEST_TAIL : 0, LONGEST_TAIL, &tail))
        return false;
    const unsigned char *end = NULL;
    for (size_t back = END_BYTES; !end && back <= tail.count; back++)
        if (has_mark(tail.at + tail.count - back, "PK\5\6")) end = tail.at + tail.count - back;
    size_t offset = SIZE_MAX, bytes = 0;
    if (end && end - tail.at >= BEFORE_END && has_mark(end - BEFORE_END, "PK\6\6")) {
        offset = number_at(end - BEFORE_END + END64_DIRECTORY, 8);
        bytes = number_at(end - BEFORE_END + END64_DIRECTORY_SIZE, 8);
    } else if (end) {
        offset = number_at(end + END_DIRECTORY, 4);
        bytes = number_at(end + END_DIRECTORY_SIZE, 4);
    }
    free(tail.at);
    return offset <= size && bytes <= size - offset ? cli_read_part(path, offset, bytes, directory)
                                                    : fail_as_damaged(path);
}

/* A number that does not fit an entry's 32 bits follows in one of its extra fields. */
static void read_wide_numbers(const unsigned char *extra, size_t left, cli_npz_array *array) {
    while (left >= EXTRA_BYTES && number_at(extra + 2, 2) <= left - EXTRA_BYTES) {
        const unsigned char *next = extra + EXTRA_BYTES, *end = next + number_at(extra + 2, 2);
        size_t *const numbers[] = {&array->bytes, &array->stored_bytes, &array->header_at};
        for (size_t i = 0; number_at(extra, 2) == EXTRA_ZIP64 && i < CLI_COUNT(numbers); i++)
            if (*numbers[i] == UINT32_MAX && end - next >= 8) {
                *numbers[i] = number_at(next, 8);
                next += 8;
            }
        left -= (size_t)(end - extra);
        extra = end;
    }
}

static bool list_arrays(cli_bytes directory, cli_npz *npz) {
    static const char ending[] = ".npy";
    enum { ENDING = sizeof ending - 1 };
    npz->arrays = cli_allocate(directory.count / ENTRY_BYTES, sizeof *npz->arrays);
    for (size_t at = 0; at < directory.count;) {
        const unsigned char *entry = directory.at + at;
        if (directory.count - at < ENTRY_BYTES || !has_mark(entry, "PK\1\2")) return false;
        const unsigned char *name = entry + ENTRY_BYTES;
        size_t length = number_at(entry + ENTRY_NAME_LENGTH, 2), extra = number_at(entry + ENTRY_EXTRA_LENGTH, 2);
        at += ENTRY_BYTES + length + extra + number_at(entry + ENTRY_COMMENT_LENGTH, 2);
        if (at > directory.count) return false;
        if (length < ENDING || memcmp(name + length - ENDING, ending, ENDING) != 0) continue;
        cli_npz_array *array = &npz->arrays[npz->count++];
        *array = (cli_npz_array){.name = cli_format("%.*s", (int)length - ENDING, (const char *)name),
                                 .header_at = number_at(entry + ENTRY_HEADER, 4),
                                 .stored_bytes = number_at(entry + ENTRY_STORED_SIZE, 4),
                                 .bytes = number_at(entry + ENTRY_SIZE, 4),
                                 .method = (unsigned)number_at(entry + ENTRY_METHOD, 2),
                                 .checksum = (uint32_t)number_at(entry + ENTRY_CHECKSUM, 4)};
        read_wide_numbers(name + length, extra, array);
    }
    return true;
}

bool cli_list_npz(const char *path, cli_npz *npz) {
    *npz = (cli_npz){0};
    cli_bytes start, directory;
    if (!cli_read_start(path, 4, &start)) return false;
    bool is_archive = start.count == 4 && (has_mark(start.at, "PK\3\4") || has_mark(start.at, "PK\5\6"));
    free(start.at);
    if (!is_archive) return true;
    if (!read_directory(path, &directory)) return false;
    bool ok = list_arrays(directory, npz) || fail_as_damaged(path);
    free(directory.at);
    return ok &&
           (npz->count || cli_fail("%s: is an archive, but holds no .npy arrays; save them with numpy.savez", path));
}

void cli_free_npz(cli_npz *npz) {
    for (size_t i = 0; i < npz->count; i++) free(npz->arrays[i].name);
    free(npz->arrays);
    *npz = (cli_npz){0};
}

static const cli_npz_array *array_named(const cli_npz *npz, const char *name) {
    for (size_t i = 0; i < npz->count; i++)
        if (strcmp(npz->arrays[i].name, name) == 0) return &npz->arrays[i];
    return NULL;
}

const cli_npz_array *cli_npz_array_for(const cli_npz *npz, const exint_model *model, size_t input) {
    const cli_npz_array *found = array_named(npz, exint_model_input(model, input)->name);
    if (found || npz->count != exint_model_input_count(model)) return found;
    char *name = cli_format("arr_%zu", input);
    found = array_named(npz, name);
    free(name);
    return found;
}

#ifdef CLI_HAS_ZLIB
/* Replaces the stored bytes with the array's, and checks those. */
static bool unpack(const char *path, const cli_npz_array *array, cli_bytes *bytes) {
    if (array->method == DEFLATED) {
        if (array->bytes > UINT_MAX || array->stored_bytes > UINT_MAX)
            return cli_fail("%s: array '%s' is compressed and has 4 GiB or more; save it with numpy.savez", path,
                            array->name);
        if (array->bytes / BEST_DEFLATE_RATIO > array->stored_bytes) return fail_as_damaged(path);
        unsigned char *inflated = cli_allocate(array->bytes + 1, 1);
        z_stream stream = {.next_in = bytes->at,
                           .avail_in = (uInt)bytes->count,
                           .next_out = inflated,
                           .avail_out = (uInt)array->bytes};
        bool is_whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
        (void)inflateEnd(&stream);
        free(bytes->at);
        *bytes = (cli_bytes){.at = inflated, .count = stream.total_out};
        if (!is_whole) return fail_as_damaged(path);
    }
    return crc32_z(0, bytes->at, bytes->count) == array->checksum || fail_as_damaged(path);
}
#else
static bool unpack(const char *path, const cli_npz_array *array, const cli_bytes *bytes) {
    (void)bytes;
    return array->method == STORED ||
           cli_fail("%s: is compressed; to read that, install zlib (Debian's zlib1g-dev) and build exint again", path);
}
#endif

bool cli_read_npz_array(const char *path, const cli_npz_array *array, cli_bytes *bytes) {
    if (array->method != STORED && array->method != DEFLATED)
        return cli_fail("%s: is compressed by a method other than deflate; save it with numpy.savez", path);
    cli_bytes header;
    if (!cli_read_part(path, array->header_at, LOCAL_BYTES, &header)) return false;
    bool is_header = header.count == LOCAL_BYTES && has_mark(header.at, "PK\3\4");
    size_t start = array->header_at + LOCAL_BYTES;
    if (is_header) start += number_at(header.at + LOCAL_NAME_LENGTH, 2) + number_at(header.at + LOCAL_EXTRA_LENGTH, 2);
    free(header.at);
    if (!is_header) return fail_as_damaged(path);
    if (!cli_read_part(path, start, array->stored_bytes, bytes)) return false;
    bool ok = (bytes->count == array->stored_bytes || fail_as_damaged(path)) && unpack(path, array, bytes);
    if (!ok) free(bytes->at);
    return ok;
}

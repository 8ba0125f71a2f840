/* The files and mappings of base/system.h, on Windows. Descriptors are the C runtime's. */
#include "base/system/windows.h"

#include "base/size.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* As on POSIX, an open file may be read, written, renamed and removed by others. */
enum { SHARED = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

static int errno_of(DWORD code) {
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH: return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT: return EACCES;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return EBUSY;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return EEXIST;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    case ERROR_INSUFFICIENT_BUFFER:
    case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION: return EILSEQ;
    case ERROR_INVALID_NAME: return EINVAL;
    case ERROR_DIRECTORY: return ENOTDIR;
    default: return EIO;
    }
}

bool exint_windows_fail(void) {
    errno = errno_of(GetLastError());
    return false;
}

/* For the functions that return a path's length, 0, or the room that it would need. */
static bool has_fitted(DWORD length, size_t room) {
    if (length >= room) SetLastError(ERROR_INSUFFICIENT_BUFFER);
    return (length > 0 && length < room) || exint_windows_fail();
}

static const wchar_t long_prefix[] = L"\\\\?\\", long_network_prefix[] = L"\\\\?\\UNC";

static bool starts_with(const wchar_t *text, const wchar_t *start) { return wcsncmp(text, start, wcslen(start)) == 0; }

bool exint_widen_path(const char *path, exint_wide_path wide) {
    exint_wide_path given, full;
    const size_t room = EXINT_PATH_BYTES - EXINT_COUNT(long_network_prefix);
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, EXINT_PATH_BYTES))
        return exint_windows_fail();
    if (!has_fitted(GetFullPathNameW(given, (DWORD)room, full, NULL), room)) return false;
    bool has_prefix = starts_with(full, long_prefix) || starts_with(full, L"\\\\.\\");
    bool is_on_network = !has_prefix && starts_with(full, L"\\\\");
    wcscpy(wide, has_prefix ? L"" : is_on_network ? long_network_prefix : long_prefix);
    wcscat(wide, full + is_on_network);
    return true;
}

/* Folders open too. */
static HANDLE open_path(const char *path, DWORD access, DWORD disposition, DWORD flags) {
    exint_wide_path wide;
    if (!exint_widen_path(path, wide)) return INVALID_HANDLE_VALUE;
    HANDLE file = CreateFileW(wide, access, SHARED, NULL, disposition, flags | FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE) exint_windows_fail();
    return file;
}

static int descriptor_of(HANDLE file) {
    if (file == INVALID_HANDLE_VALUE) return -1;
    int descriptor = _open_osfhandle((intptr_t)file, _O_BINARY | _O_NOINHERIT);
    if (descriptor < 0) CloseHandle(file);
    return descriptor;
}

static HANDLE handle_of(int file) { return (HANDLE)_get_osfhandle(file); }

bool exint_system_real_path(const char *path, char real[EXINT_PATH_BYTES]) {
    exint_wide_path wide;
    HANDLE file = open_path(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, 0);
    if (file == INVALID_HANDLE_VALUE) return false;
    bool is_found = has_fitted(GetFinalPathNameByHandleW(file, wide, EXINT_PATH_BYTES, 0), EXINT_PATH_BYTES);
    CloseHandle(file);
    if (!is_found) return false;
    wchar_t *start = wide + wcslen(long_prefix);
    if (starts_with(start, L"UNC\\")) *(start += 2) = L'\\'; /* which leaves \\server\share */
    if (!WideCharToMultiByte(CP_UTF8, 0, start, -1, real, EXINT_PATH_BYTES, NULL, NULL)) return exint_windows_fail();
    for (char *slash = strchr(real, '\\'); slash; slash = strchr(slash, '\\')) *slash = '/';
    return true;
}

static exint_file_facts facts_of(HANDLE file) {
    BY_HANDLE_FILE_INFORMATION found;
    if (file == INVALID_HANDLE_VALUE || GetFileType(file) != FILE_TYPE_DISK ||
        !GetFileInformationByHandle(file, &found))
        return (exint_file_facts){0};
    bool is_folder = found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    return (exint_file_facts){
        .is_regular = !is_folder,
        .is_folder = is_folder,
        .bytes = (uint64_t)found.nFileSizeHigh << 32 | found.nFileSizeLow,
        .identity = {found.dwVolumeSerialNumber, (uint64_t)found.nFileIndexHigh << 32 | found.nFileIndexLow}};
}

bool exint_system_examine(const char *path, exint_file_facts *facts) {
    HANDLE file = open_path(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, 0);
    *facts = facts_of(file);
    return file != INVALID_HANDLE_VALUE && CloseHandle(file);
}

int exint_system_open(const char *path, exint_file_facts *facts) {
    HANDLE file = open_path(path, GENERIC_READ, OPEN_EXISTING, 0);
    *facts = facts_of(file);
    return descriptor_of(file);
}

int exint_system_create(const char *path) { return descriptor_of(open_path(path, GENERIC_WRITE, CREATE_NEW, 0)); }

/* It has a name until its last mapping is gone, but nobody else can open it. */
int exint_system_create_unnamed(size_t bytes) {
    (void)bytes;
    static atomic_uint made;
    wchar_t folder[MAX_PATH + 1], path[2 * MAX_PATH];
    if (!has_fitted(GetTempPathW(EXINT_COUNT(folder), folder), EXINT_COUNT(folder))) return -1;
    (void)swprintf(path, EXINT_COUNT(path), L"%ls.exint-%lu-%llu-%u", folder, exint_process_id(), exint_now_ns(),
                   made++);
    return descriptor_of(
        CreateFileW(path, GENERIC_READ | GENERIC_WRITE, 0, NULL, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE, NULL));
}

bool exint_system_close(int file) { return _close(file) == 0; }

static DWORD at_most_a_gigabyte(size_t bytes) { return (DWORD)exint_min(bytes, 1 << 30); }

ptrdiff_t exint_system_read(int file, uint64_t offset, void *to, size_t bytes) {
    OVERLAPPED at = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD count;
    if (ReadFile(handle_of(file), to, at_most_a_gigabyte(bytes), &count, &at)) return count;
    return GetLastError() == ERROR_HANDLE_EOF || exint_windows_fail() ? 0 : -1;
}

ptrdiff_t exint_system_write(int file, const void *from, size_t bytes) {
    DWORD count;
    bool is_written = WriteFile(handle_of(file), from, at_most_a_gigabyte(bytes), &count, NULL) || exint_windows_fail();
    return is_written ? (ptrdiff_t)count : -1;
}

ptrdiff_t exint_system_copy(int source, uint64_t offset, int target, size_t bytes) {
    char buffer[64 << 10];
    ptrdiff_t count = exint_system_read(source, offset, buffer, exint_min(bytes, sizeof buffer));
    return count > 0 ? exint_system_write(target, buffer, (size_t)count) : count;
}

bool exint_system_rename(const char *path, const char *new_path) {
    exint_wide_path from, to;
    if (!exint_widen_path(path, from) || !exint_widen_path(new_path, to)) return false;
    return MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING) || exint_windows_fail();
}

bool exint_system_remove(const char *path) {
    exint_wide_path wide;
    return exint_widen_path(path, wide) && (DeleteFileW(wide) || exint_windows_fail());
}

/* A view keeps its mapping, and that its file. */
static void *map(HANDLE file, DWORD protection, DWORD access, uint64_t bytes) {
    HANDLE mapping = CreateFileMappingW(file, NULL, protection, (DWORD)(bytes >> 32), (DWORD)bytes, NULL);
    void *view = mapping ? MapViewOfFile(mapping, access, 0, 0, bytes) : NULL;
    if (!view) exint_windows_fail();
    if (mapping) CloseHandle(mapping);
    return view;
}

void *exint_system_map_file(int file, size_t bytes) {
    return map(handle_of(file), PAGE_READONLY, FILE_MAP_READ, bytes);
}

void *exint_system_map_memory(size_t bytes) { return map(INVALID_HANDLE_VALUE, PAGE_READWRITE, FILE_MAP_WRITE, bytes); }

void exint_system_unmap(const void *start, size_t bytes) {
    (void)bytes;
    UnmapViewOfFile(start);
}

/* To unlock pages that are not locked takes them out of the working set. */
void exint_system_release_pages(const void *start, size_t bytes) { VirtualUnlock((void *)start, bytes); }

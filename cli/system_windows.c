#include "base/system/windows.h"
#include "system.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <wchar.h>

#include <shellapi.h>

static char *narrow(const wchar_t *text) {
    int bytes = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrowed = cli_allocate((size_t)bytes, 1);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, narrowed, bytes, NULL, NULL);
    return narrowed;
}

static UINT earlier_code_page;
static bool has_terminal;

static void restore_console(void) { SetConsoleOutputCP(earlier_code_page); }

/* The arguments of main are in the system's code page, which cannot spell every name. */
char **cli_start(int count, char **arguments) {
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), &count);
    if (!wide) exit(CLI_BAD_INPUT);
    arguments = (char **)cli_allocate((size_t)count + 1, sizeof *arguments);
    for (int i = 1; i < count; i++) arguments[i - 1] = narrow(wide[i]);
    LocalFree((void *)wide);

    earlier_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8)) (void)atexit(restore_console);
    HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    has_terminal = GetConsoleMode(errors, &mode) && SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    return arguments;
}

bool cli_errors_go_to_terminal(void) { return has_terminal; }

static atomic_bool is_deferred;

/* It runs on a thread of its own. When the console closes, the process ends as soon as this returns. */
static BOOL WINAPI defer(DWORD event) {
    if (atomic_exchange(&is_deferred, true)) return FALSE;
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
    return TRUE;
}

void cli_defer_interrupts(void) {
    static bool is_watching;
    if (!is_watching) is_watching = SetConsoleCtrlHandler(defer, TRUE);
}

bool cli_is_interrupted(void) { return is_deferred; }

void cli_obey_interrupt(void) {
    if (is_deferred) exit((int)STATUS_CONTROL_C_EXIT);
}

bool cli_create_folder(const char *path) {
    exint_wide_path wide;
    return exint_widen_path(path, wide) && (CreateDirectoryW(wide, NULL) || exint_windows_fail());
}

/* A folder's attributes do not say who may write in it, so that is found when the file is made. */
bool cli_can_write_in(const char *folder) {
    exint_file_facts facts;
    if (!exint_system_examine(folder, &facts)) return false;
    errno = ENOTDIR;
    return facts.is_folder;
}

bool cli_list_folder(const char *path, cli_words *names) {
    exint_wide_path pattern;
    WIN32_FIND_DATAW entry;
    char *all = cli_format("%s/*", path);
    bool is_widened = exint_widen_path(all, pattern);
    free(all);
    if (!is_widened) return false;
    HANDLE search = FindFirstFileW(pattern, &entry);
    if (search == INVALID_HANDLE_VALUE) return GetLastError() == ERROR_FILE_NOT_FOUND || exint_windows_fail();
    do cli_add_word(names, narrow(entry.cFileName));
    while (FindNextFileW(search, &entry));
    bool is_whole = GetLastError() == ERROR_NO_MORE_FILES || exint_windows_fail();
    FindClose(search);
    return is_whole;
}

ptrdiff_t cli_decode_text(cli_encoding encoding, const unsigned char *from, size_t count, char *to) {
    bool is_wide = encoding == CLI_UTF16LE || encoding == CLI_UTF16BE, is_big = encoding == CLI_UTF16BE;
    if (count == 0) return 0;
    if (count > INT_MAX / 3 || (is_wide && count % 2)) return -1;
    wchar_t *wide = cli_allocate(count, sizeof *wide);
    int length = is_wide ? (int)count / 2
                         : MultiByteToWideChar(encoding == CLI_UTF8 ? CP_UTF8 : 1252, MB_ERR_INVALID_CHARS,
                                               (const char *)from, (int)count, wide, (int)count);
    for (int i = 0; is_wide && i < length; i++) wide[i] = (wchar_t)(from[2 * i + is_big] | from[2 * i + !is_big] << 8);
    length = WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, wide, length, to, 3 * (int)count, NULL, NULL);
    free(wide);
    return length > 0 ? length : -1;
}

#include "system.h"

#include <dirent.h>
#include <errno.h>
#include <iconv.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

char **cli_start(int count, char **arguments) {
    (void)signal(SIGXFSZ, SIG_IGN); /* a limit on the size of files is then an error, as a full disk is */
    return arguments + (count > 0);
}

bool cli_errors_go_to_terminal(void) { return isatty(STDERR_FILENO); }

static volatile sig_atomic_t deferred;

static void defer(int number) { deferred = number; }

/* A signal that the program was told to ignore stays ignored. */
void cli_defer_interrupts(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction once = {.sa_handler = defer, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < CLI_COUNT(numbers) && !deferred; i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            (void)sigaction(numbers[i], &once, NULL);
    }
}

bool cli_is_interrupted(void) { return deferred != 0; }

void cli_obey_interrupt(void) {
    if (!deferred) return;
    (void)signal(deferred, SIG_DFL);
    (void)raise(deferred);
}

bool cli_create_folder(const char *path) { return mkdir(path, 0777) == 0; }

bool cli_can_write_in(const char *folder) { return access(folder, W_OK) == 0; }

bool cli_list_folder(const char *path, cli_words *names) {
    DIR *folder = opendir(path);
    if (!folder) return false;
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) break;
        cli_add_word(names, cli_format("%s", entry->d_name));
    }
    int failure = errno;
    (void)closedir(folder);
    errno = failure;
    return !failure;
}

ptrdiff_t cli_decode_text(cli_encoding encoding, const unsigned char *from, size_t count, char *to) {
    static const char *const names[] = {"UTF-8", "UTF-16LE", "UTF-16BE", "WINDOWS-1252"};
    iconv_t converter = iconv_open("UTF-8", names[encoding]);
    if ((intptr_t)converter == -1) return -1;
    size_t room = 3 * count;
    char *next = (char *)from, *end = to;
    bool is_valid = iconv(converter, &next, &count, &end, &room) != (size_t)-1;
    (void)iconv_close(converter);
    return is_valid ? end - to : -1;
}

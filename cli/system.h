/* What only a program asks of the operating system, beside base/system.h. system_posix.c and system_windows.c implement
 * it. Paths and arguments are in UTF-8 on Windows. A function that fails sets errno, and tells the user nothing. */
#ifndef EXINT_CLI_SYSTEM_H
#define EXINT_CLI_SYSTEM_H

#include "base/system.h"
#include "cli.h"

#include <stdio.h>

/* Readies the console and the signals. Returns the arguments after the program's name, which end with NULL. */
char **cli_start(int count, char **arguments);

bool cli_errors_go_to_terminal(void);

/* Ctrl-C, and the other signals that end a program. They end it at once, until it begins to write a file. From then on
 * they cancel the work, so that the unfinished file is removed, and end the program afterwards. A second is not
 * deferred. */
void cli_defer_interrupts(void);
bool cli_is_interrupted(void);

/* Ends the program if a signal was deferred. */
void cli_obey_interrupt(void);

bool cli_create_folder(const char *path);
bool cli_can_write_in(const char *folder);

/* Adds the names in a folder, in any order and each for free(). */
bool cli_list_folder(const char *path, cli_words *names);

typedef enum { CLI_UTF8, CLI_UTF16LE, CLI_UTF16BE, CLI_WINDOWS_1252 } cli_encoding;

/* Writes text as UTF-8, which needs at most three times the room. Returns its length, or -1 if it is not valid. */
ptrdiff_t cli_decode_text(cli_encoding encoding, const unsigned char *from, size_t count, char *to);

#endif

/* The command line. A command is one file that defines a cli_command, and a row in main.c.
 * A function that returns false or NULL has told the user why. */
#ifndef EXINT_CLI_H
#define EXINT_CLI_H

#include <exint/exint.h>

#include <stdbool.h>
#include <stddef.h>

#define CLI_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CLI_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

typedef enum { CLI_SUCCESS, CLI_BAD_INPUT, CLI_BAD_USAGE } cli_exit;

typedef struct {
    const char **at;
    size_t count;
} cli_words;

/* `words` starts as zeros, and its array is for free(). */
void cli_add_word(cli_words *words, const char *word);

typedef struct {
    const char *name, *summary;
    const char *operands; /* as the usage line shows them */
    size_t fewest_operands, most_operands;
    const struct cli_option_group *groups; /* ends with a zeroed one */
    cli_exit (*run)(cli_words operands);
} cli_command;

extern const cli_command cli_run_command, cli_bench_command, cli_inspect_command, cli_tune_command, cli_info_command;
extern const cli_command cli_lower_command, cli_quantize_command, cli_compare_command;

/* Writes one line to standard error. */
CLI_PRINTF(1) void cli_complain(const char *format, ...);
#define cli_fail(...) (cli_complain(__VA_ARGS__), false)

/* Whether a call to the library succeeded. */
static inline bool cli_check(exint_status status, const exint_error *error) {
    return status == EXINT_OK || cli_fail("%s", error->message);
}

/* From some fixed moment. */
double cli_now_ms(void);

/* Zeroed memory, and a formatted string, for free(). Without memory, the program ends. */
__attribute__((returns_nonnull, malloc)) void *cli_allocate(size_t count, size_t size);
__attribute__((returns_nonnull)) CLI_PRINTF(1) char *cli_format(const char *format, ...);

#endif

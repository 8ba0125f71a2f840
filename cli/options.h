/* Options, described once for both the parser and --help. Commands share them a group at a time. */
#ifndef EXINT_CLI_OPTIONS_H
#define EXINT_CLI_OPTIONS_H

#include "cli.h"

typedef struct cli_option cli_option;

/* Stores `text` in `field`. Returns NULL, or else what it expected. */
typedef const char *cli_parser(const cli_option *option, const char *text, void *field);

struct cli_option {
    const char *name;  /* without the dashes */
    const char *value; /* as --help shows it; NULL for a flag, whose parser still sees any =VALUE */
    const char *help;
    cli_parser *parse;
    size_t offset; /* of the field in the group's settings */
    char letter;   /* a short form, for an option with a value; or 0 */
};

typedef struct cli_option_group {
    const cli_option *options; /* ends with a zeroed one */
    void *settings;
} cli_option_group;

cli_parser cli_parse_flag;   /* bool */
cli_parser cli_parse_text;   /* const char *, not empty */
cli_parser cli_parse_words;  /* cli_words, one for each use of the option */
cli_parser cli_parse_count;  /* int, from 1 */
cli_parser cli_parse_choice; /* int: the position among the option's value, which is written "a|b|c" */

/* --json; its settings are a bool. */
extern const cli_option cli_json_options[];

/* `arguments` begin with the command's name, and end with NULL. */
cli_exit cli_parse_and_run(const cli_command *command, char **arguments);

#endif

#include "options.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const cli_option cli_json_options[] = {{.name = "json", .help = "report as JSON", .parse = cli_parse_flag}, {0}};

const char *cli_parse_flag(const cli_option *option, const char *text, void *field) {
    (void)option;
    *(bool *)field = true;
    return text ? "no value" : NULL;
}

const char *cli_parse_text(const cli_option *option, const char *text, void *field) {
    *(const char **)field = text;
    return *text ? NULL : option->value;
}

void cli_add_word(cli_words *words, const char *word) {
    if ((words->count & (words->count - 1)) == 0) { /* the room doubles at each power of two */
        const char **longer = (const char **)cli_allocate(2 * words->count + 1, sizeof *longer);
        for (size_t i = 0; i < words->count; i++) longer[i] = words->at[i];
        free((void *)words->at);
        words->at = longer;
    }
    words->at[words->count++] = word;
}

const char *cli_parse_words(const cli_option *option, const char *text, void *field) {
    (void)option;
    cli_add_word(field, text);
    return NULL;
}

const char *cli_parse_count(const cli_option *option, const char *text, void *field) {
    (void)option;
    char *end;
    long long count = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || count < 1 || count > INT_MAX) return "a whole number, from 1";
    *(int *)field = (int)count;
    return NULL;
}

const char *cli_parse_choice(const cli_option *option, const char *text, void *field) {
    const char *choice = option->value;
    for (int position = 0; *choice; position++) {
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncmp(text, choice, length) == 0) {
            *(int *)field = position;
            return NULL;
        }
        choice += length + (choice[length] == '|');
    }
    return option->value;
}

static void print_help(const cli_command *command) {
    enum { HELP_COLUMN = 26 };
    printf("usage: exint %s %s%s[options]\n\n%s.\n\n", command->name, command->operands, *command->operands ? " " : "",
           command->summary);
    for (const cli_option_group *group = command->groups; group->options; group++)
        for (const cli_option *option = group->options; option->name; option++) {
            int used = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
            used += printf("--%s %s", option->name, option->value ? option->value : "");
            if (used >= HELP_COLUMN) used = printf("\n") - 1;
            printf("%*s%s\n", HELP_COLUMN - used, "", option->help);
        }
}

enum { MOST_OPTIONS = 32 };

/* What getopt_long returns, besides an option's letter. */
enum { OPERAND = 1, LACKS_VALUE = ':', FIRST_WITHOUT_LETTER = 256 };

/* A command's options as getopt_long takes them, and what each of them sets. */
typedef struct {
    size_t count;
    struct option names[MOST_OPTIONS + 1];
    char letters[2 * MOST_OPTIONS + 3];
    const cli_option *options[MOST_OPTIONS];
    void *fields[MOST_OPTIONS];
} option_table;

static void list_options(const cli_command *command, option_table *table) {
    /* "-" keeps operands in their places among the options, and ":" leaves the messages to us. */
    *table = (option_table){.letters = "-:"};
    char *letters = strchr(table->letters, '\0');
    for (const cli_option_group *group = command->groups; group->options; group++)
        for (const cli_option *option = group->options; option->name; option++) {
            size_t i = table->count++;
            assert(i < MOST_OPTIONS && (option->value || !option->letter));
            table->names[i] = (struct option){.name = option->name,
                                              .has_arg = option->value ? required_argument : optional_argument,
                                              .val = option->letter ? option->letter : FIRST_WITHOUT_LETTER + (int)i};
            table->options[i] = option;
            table->fields[i] = (char *)group->settings + option->offset;
            if (option->letter) *letters++ = option->letter, *letters++ = ':';
        }
}

/* getopt_long takes any unique prefix of a name, but a script that used one would break when an option is added. */
static bool is_abbreviated(const char *word, const cli_option *option) {
    return word[1] == '-' && strcspn(word + 2, "=") != strlen(option->name);
}

/* `words` begin with the option for which getopt_long has just returned `code`. */
static bool take_option(const cli_command *command, const option_table *table, char **words, int code) {
    size_t i = 0;
    while (i < table->count && table->names[i].val != (code == LACKS_VALUE ? optopt : code)) i++;
    if (i == table->count || is_abbreviated(words[0], table->options[i]))
        return cli_fail("%s has no option '%s'; `exint %s --help` lists them", command->name, words[0], command->name);
    const cli_option *option = table->options[i];
    if (code == LACKS_VALUE || (optarg && optarg == words[1] && strncmp(optarg, "--", 2) == 0))
        return cli_fail("--%s needs a value: %s", option->name, option->value);
    const char *expected = option->parse(option, optarg, table->fields[i]);
    return !expected || cli_fail("--%s is '%s'; expected %s", option->name, optarg, expected);
}

static bool parse(const cli_command *command, char **arguments, cli_words *operands) {
    option_table table;
    list_options(command, &table);
    int count = 0;
    while (arguments[count]) count++;
    optind = 0; /* makes getopt_long start afresh */
    for (int at = 1, code; (code = getopt_long(count, arguments, table.letters, table.names, NULL)) != -1;
         at = optind) {
        if (code == OPERAND)
            cli_add_word(operands, optarg);
        else if (!take_option(command, &table, arguments + at, code))
            return false;
    }
    while (optind < count) cli_add_word(operands, arguments[optind++]); /* those after "--" */
    if (operands->count >= command->fewest_operands && operands->count <= command->most_operands) return true;
    return cli_fail("too %s arguments; usage: exint %s %s", operands->count < command->fewest_operands ? "few" : "many",
                    command->name, command->operands);
}

cli_exit cli_parse_and_run(const cli_command *command, char **arguments) {
    for (char **word = arguments + 1; *word && strcmp(*word, "--") != 0; word++)
        if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            print_help(command);
            return CLI_SUCCESS;
        }
    cli_words operands = {0};
    cli_exit status = parse(command, arguments, &operands) ? command->run(operands) : CLI_BAD_USAGE;
    free((void *)operands.at);
    return status;
}

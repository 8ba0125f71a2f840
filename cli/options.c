#include "options.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const cli_option cli_json_options[] = {{"json", .help = "report as JSON", cli_parse_flag}, {0}};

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

/* Whether `word` is -x, -xVALUE, --name or --name=VALUE. */
static bool matches(const cli_option *option, const char *word, const char **attached) {
    if (word[1] != '-') {
        *attached = word[2] ? word + 2 : NULL;
        return word[1] == option->letter;
    }
    size_t length = strcspn(word + 2, "=");
    *attached = word[2 + length] ? word + 3 + length : NULL;
    return strlen(option->name) == length && strncmp(word + 2, option->name, length) == 0;
}

/* Takes the option at *next, and its value. */
static bool take_option(const cli_command *command, char ***next) {
    const char *word = *(*next)++, *text;
    for (const cli_option_group *group = command->groups; group->options; group++)
        for (const cli_option *option = group->options; option->name; option++) {
            if (!matches(option, word, &text)) continue;
            if (option->value && !text) {
                if (!**next || strncmp(**next, "--", 2) == 0)
                    return cli_fail("--%s needs a value: %s", option->name, option->value);
                text = *(*next)++;
            }
            const char *expected = option->parse(option, text, (char *)group->settings + option->offset);
            return !expected || cli_fail("--%s is '%s'; expected %s", option->name, text, expected);
        }
    return cli_fail("%s has no option '%s'; `exint %s --help` lists them", command->name, word, command->name);
}

static bool parse(const cli_command *command, char **next, cli_words *operands) {
    bool options_ended = false;
    while (*next) {
        if (options_ended || (*next)[0] != '-' || !(*next)[1]) {
            cli_add_word(operands, *next++);
        } else if (strcmp(*next, "--") == 0) {
            options_ended = true;
            next++;
        } else if (!take_option(command, &next)) {
            return false;
        }
    }
    if (operands->count >= command->fewest_operands && operands->count <= command->most_operands) return true;
    return cli_fail("too %s arguments; usage: exint %s %s", operands->count < command->fewest_operands ? "few" : "many",
                    command->name, command->operands);
}

cli_exit cli_parse_and_run(const cli_command *command, char **arguments) {
    for (char **word = arguments; *word && strcmp(*word, "--") != 0; word++)
        if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            print_help(command);
            return CLI_SUCCESS;
        }
    cli_words operands = {0};
    cli_exit status = parse(command, arguments, &operands) ? command->run(operands) : CLI_BAD_USAGE;
    free((void *)operands.at);
    return status;
}

#include "cli.h"
#include "options.h"
#include "system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const cli_command *const commands[] = {&cli_run_command,   &cli_bench_command,    &cli_inspect_command,
                                              &cli_lower_command, &cli_quantize_command, &cli_compare_command,
                                              &cli_tune_command,  &cli_info_command};

static void print_help(FILE *to) {
    fputs("usage: exint COMMAND ...\n\nRuns quantized ONNX models, with exact sums.\n\n", to);
    for (size_t i = 0; i < CLI_COUNT(commands); i++)
        fprintf(to, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`exint COMMAND --help` lists a command's options.\n", to);
}

static cli_exit dispatch(char **arguments) {
    const char *name = arguments[0];
    if (!name) {
        print_help(stderr);
        return CLI_BAD_USAGE;
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        print_help(stdout);
        return CLI_SUCCESS;
    }
    if (strcmp(name, "--version") == 0) {
        printf("exint %s\n", exint_version());
        return CLI_SUCCESS;
    }
    for (size_t i = 0; i < CLI_COUNT(commands); i++)
        if (strcmp(name, commands[i]->name) == 0) return cli_parse_and_run(commands[i], arguments);
    cli_complain("no command '%s'; `exint --help` lists them", name);
    return CLI_BAD_USAGE;
}

int main(int count, char **arguments) {
    cli_exit status = dispatch(cli_start(count, arguments));
    cli_obey_interrupt();
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cli_complain("cannot write to standard output: %s", strerror(errno));
        return CLI_BAD_INPUT;
    }
    return (int)status;
}

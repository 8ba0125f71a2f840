#include "text.h"

#include "progress.h"

#include <stdarg.h>
#include <stdlib.h>

static void *or_exit(void *memory) {
    if (memory) return memory;
    fputs("exint: out of memory\n", stderr);
    exit(CLI_BAD_INPUT);
}

void *cli_allocate(size_t count, size_t size) { return or_exit(calloc(count ? count : 1, size ? size : 1)); }

static char *format_list(const char *format, va_list arguments) {
    char *text;
    return or_exit(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *cli_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void cli_complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *message = format_list(format, arguments);
    va_end(arguments);
    cli_wipe_progress();
    fputs("exint: ", stderr);
    cli_show(stderr, message);
    fputc('\n', stderr);
    free(message);
}

int32_t cli_next_character(const char **text) {
    static const int32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80) return bytes[0];
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8) return CLI_NOT_UTF8;
    int more = 1 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    int32_t character = bytes[0] & (0x3F >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return CLI_NOT_UTF8;
        character = character << 6 | (bytes[i] & 0x3F);
    }
    if (character < smallest[more] || character > 0x10FFFF || (character >= 0xD800 && character < 0xE000))
        return CLI_NOT_UTF8;
    *text += more;
    return character;
}

bool cli_is_control(int32_t character) {
    return (character >= 0 && character < 0x20) || (character >= 0x7F && character < 0xA0);
}

size_t cli_show(FILE *to, const char *text) {
    size_t count = 0;
    for (const char *start = text; *start; start = text, count++) {
        int32_t character = cli_next_character(&text);
        if (!to) continue;
        if (character == CLI_NOT_UTF8 || cli_is_control(character))
            fputc('?', to);
        else
            fwrite(start, 1, (size_t)(text - start), to);
    }
    return count;
}

cli_table cli_table_begin(const char *const *headings, size_t columns, size_t most_rows) {
    cli_table table = {.headings = headings,
                       .columns = columns,
                       .cells = (char **)cli_allocate(most_rows + 1, columns * sizeof(char *))};
    for (size_t i = 0; i < columns; i++) cli_table_add(&table, cli_format("%s", headings[i] + (*headings[i] == '>')));
    return table;
}

void cli_table_add(cli_table *table, char *cell) { table->cells[table->cell_count++] = cell; }

void cli_table_end(cli_table *table) {
    enum { GAP = 2, WIDEST = 64 }; /* a wider cell pushes its own row aside, not every row */
    int *widths = cli_allocate(table->columns, sizeof *widths);
    for (size_t i = 0; i < table->cell_count; i++) {
        size_t width = cli_show(NULL, table->cells[i]);
        if (width <= WIDEST && (int)width > widths[i % table->columns]) widths[i % table->columns] = (int)width;
    }
    int owed = 0; /* spaces are written only before more text */
    for (size_t i = 0; i < table->cell_count; i++) {
        size_t column = i % table->columns, width = cli_show(NULL, table->cells[i]);
        int spare = width < (size_t)widths[column] ? widths[column] - (int)width : 0;
        bool to_right = *table->headings[column] == '>';
        if (to_right) owed += spare;
        if (width > 0) {
            printf("%*s", owed, "");
            cli_show(stdout, table->cells[i]);
            owed = 0;
        }
        owed += GAP + (to_right ? 0 : spare);
        if (column + 1 == table->columns) {
            putchar('\n');
            owed = 0;
        }
        free(table->cells[i]);
    }
    free(widths);
    free((void *)table->cells);
}

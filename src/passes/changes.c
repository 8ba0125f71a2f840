#include "passes/changes.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

exint_status exint_changes_add(exint_changes *changes, exint_arena *arena, const char *subject, const char *name,
                               const char *what, const exint_quant *quant, exint_error *error) {
    if (changes->count == changes->capacity) {
        const char **longer;
        size_t capacity = 2 * changes->count + 16;
        EXINT_TRY(exint_arena_take(arena, capacity, sizeof *longer, (void *)&longer, error));
        for (size_t i = 0; i < changes->count; i++) longer[i] = changes->lines[i];
        *changes = (exint_changes){.lines = longer, .count = changes->count, .capacity = capacity};
    }
    exint_error line; /* as a message, so that it is safe to show */
    exint_set_message(&line, "%s '%.200s': %s", subject, name, what);
    if (quant)
        exint_append(line.message, sizeof line.message, " %s with scale %.9g and zero point %" PRId32,
                     exint_type_name(quant->type), quant->scales[0], quant->zeros[0]);
    char *copy;
    size_t bytes = strlen(line.message) + 1;
    EXINT_TRY(exint_arena_take(arena, 1, bytes, (void *)&copy, error));
    changes->lines[changes->count++] = memcpy(copy, line.message, bytes);
    return EXINT_OK;
}

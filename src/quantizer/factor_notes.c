/* A note is one digit, for the axes after the channels; and then four hexadecimal ones for each factor, as a bfloat16.
 */
#include "quantizer/factor_notes.h"

#include "onnx/fields.h"
#include "onnx/wire.h"

#include <math.h>
#include <string.h>

static const char KEY[] = "exint.factors", DIGITS[] = "0123456789abcdef";

exint_status exint_note_factors(exint_arena *arena, const exint_value *value, const exint_factors *factors,
                                exint_tensor_note **notes, exint_error *error) {
    exint_tensor_note *note;
    char *text;
    EXINT_TRY(exint_arena_take(arena, 1, sizeof *note, (void *)&note, error));
    EXINT_TRY(exint_arena_take(arena, factors->count + 1, 4, (void *)&text, error));
    *note = (exint_tensor_note){.value = value, .key = KEY, .text = text, .next = *notes};
    *notes = note;
    *text++ = DIGITS[factors->axes_after];
    for (size_t i = 0; i < factors->count; i++) {
        uint32_t bits;
        memcpy(&bits, &factors->numbers[i], sizeof bits);
        for (int shift = 28; shift >= 16; shift -= 4) *text++ = DIGITS[bits >> shift & 15];
    }
    return EXINT_OK;
}

static int digit_of(uint8_t letter) {
    const char *found = memchr(DIGITS, letter, sizeof DIGITS - 1);
    return found ? (int)(found - DIGITS) : -1;
}

static bool read_numbers(const uint8_t *text, float *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        for (int shift = 28; shift >= 16; shift -= 4, text++) {
            if (digit_of(*text) < 0) return false;
            bits |= (uint32_t)digit_of(*text) << shift;
        }
        memcpy(&numbers[i], &bits, sizeof bits);
        if (!isnormal(numbers[i])) return false;
    }
    return true;
}

static exint_status read_note(exint_bytes name, exint_bytes text, exint_map *map, exint_error *error) {
    int axes_after = text.count % 4 == 1 && text.count > 1 ? digit_of(*text.data) : -1;
    if (axes_after < 0 || axes_after >= EXINT_MAX_RANK || !name.count || exint_map_find(map, name.data, name.count))
        return EXINT_OK;
    exint_factors *factors;
    float *numbers;
    EXINT_TRY(exint_arena_take(map->arena, 1, sizeof *factors, (void *)&factors, error));
    EXINT_TRY(exint_arena_take(map->arena, text.count / 4, sizeof *numbers, (void *)&numbers, error));
    *factors = (exint_factors){numbers, text.count / 4, axes_after};
    if (!read_numbers(text.data + 1, numbers, factors->count)) return EXINT_OK;
    return exint_map_add(map, name.data, name.count, factors, error);
}

exint_status exint_read_factors(exint_bytes file, exint_map *factors, exint_error *error) {
    exint_wire info = {.rest = exint_wire_bytes(file, MODEL_GRAPH)};
    while (exint_wire_seek(&info, GRAPH_VALUE_INFO, EXINT_WIRE_BYTES))
        for (exint_wire entry = {.rest = info.bytes}; exint_wire_seek(&entry, VALUE_METADATA, EXINT_WIRE_BYTES);)
            if (exint_bytes_are(exint_wire_bytes(entry.bytes, ENTRY_KEY), KEY))
                EXINT_TRY(read_note(exint_wire_bytes(info.bytes, VALUE_NAME),
                                    exint_wire_bytes(entry.bytes, ENTRY_VALUE), factors, error));
    return EXINT_OK;
}

exint_status exint_factor_constant(exint_graph *graph, const exint_factors *factors, bool are_inverted,
                                   exint_value **constant, exint_error *error) {
    exint_shape shape = {1 + factors->axes_after, {(int64_t)factors->count, 1, 1, 1, 1, 1, 1, 1}};
    float *data;
    EXINT_TRY(exint_constant_allocate(graph, EXINT_FLOAT32, &shape, constant, &data, error));
    for (size_t i = 0; i < factors->count; i++) data[i] = are_inverted ? 1 / factors->numbers[i] : factors->numbers[i];
    return EXINT_OK;
}

#include "runtime/tuning.h"

#include "base/size.h"
#include "base/text.h"
#include "ops/backend.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

exint_layer_shape exint_shape_of_layer(const exint_weights *weights, const exint_conv_problem *problem) {
    const exint_window *w = &problem->window;
    exint_layer_shape shape = {""};
    exint_append(shape.text, sizeof shape.text, "%s batch=%zu groups=%zu inputs=%zu outputs=%zu",
                 exint_type_name(problem->input_type), w->batch, weights->groups, weights->inputs, weights->outputs);
    for (int i = 0; i < 2; i++) {
        const exint_axis *a = i ? &w->x : &w->y;
        exint_append(shape.text, sizeof shape.text, " %c=%zu,%zu,%zu,%zu,%zu,%zu", i ? 'x' : 'y', a->input, a->output,
                     a->kernel, a->stride, a->dilation, a->pad);
    }
    return shape;
}

exint_status exint_tuning_layer(exint_tuning *tuning, const char *shape, exint_tuned_layer **layer,
                                exint_error *error) {
    size_t length = strlen(shape);
    *layer = exint_map_find(&tuning->by_shape, shape, length);
    if (*layer) return EXINT_OK;
    EXINT_TRY(exint_arena_take(tuning->by_shape.arena, 1, sizeof **layer + length + 1, (void *)layer, error));
    memcpy((*layer)->shape, shape, length + 1);
    *(tuning->last ? &tuning->last->next : &tuning->first) = *layer;
    tuning->last = *layer;
    return exint_map_add(&tuning->by_shape, (*layer)->shape, length, *layer, error);
}

exint_conv_choice exint_choose_tuned(void *user, const exint_step *step, const exint_weights *weights,
                                     const exint_conv_problem *problem) {
    (void)step;
    exint_layer_shape shape = exint_shape_of_layer(weights, problem);
    const exint_tuned_layer *layer =
        exint_map_find(&((const exint_tuning *)user)->by_shape, shape.text, strlen(shape.text));
    return layer ? layer->choice : (exint_conv_choice){EXINT_CONV_AUTO, 0};
}

/* Stored files depend on this function: it must never change. */
static uint64_t hash(uint64_t state, const void *data, size_t count) {
    for (size_t i = 0; i <= count; i += 8) {
        uint64_t word = count - i < 8 ? (uint64_t)(count - i + 1) << 56 : 0;
        if (count - i >= 8)
            memcpy(&word, (const char *)data + i, 8);
        else if (count > i)
            memcpy(&word, (const char *)data + i, count - i);
        state = (state ^ word) * 0x9E3779B97F4A7C15U;
        state ^= state >> 32;
    }
    return state;
}

uint64_t exint_fingerprint(const exint_graph *graph, const exint_part *parts, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += hash(0, parts[i].bytes, parts[i].count);
        if (graph->files) exint_file_release_pages((exint_bytes){parts[i].bytes, parts[i].count});
    }
    return sum;
}

enum { VERSION = 1, LINE_BYTES = 512, HEADER_LINES = 4 };
static const char magic[] = "exint-tuning ";

typedef struct {
    char text[LINE_BYTES];
} line;

static line trimmed(line l) {
    for (size_t end = strlen(l.text); end > 0 && strchr(" \t", l.text[end - 1]); end--) l.text[end - 1] = 0;
    return l;
}

/* What a tuning holds for. */
static line header_line(size_t index, const exint_context *context, uint64_t fingerprint) {
    line l = {""};
    if (index == 0) exint_append(l.text, sizeof l.text, "model %016" PRIx64, fingerprint);
    if (index == 1) exint_append(l.text, sizeof l.text, "processor %s", exint_context_device_name(context));
    if (index == 2)
        exint_append(l.text, sizeof l.text, "kernels %s",
                     context->backend ? context->backend->name : exint_isa_name(context->isa));
    if (index == 3) exint_append(l.text, sizeof l.text, "threads %zu", context->threads);
    return trimmed(l);
}

static line checksum_line(uint64_t checksum) {
    line l = {""};
    exint_append(l.text, sizeof l.text, "checksum %016" PRIx64, checksum);
    return l;
}

typedef struct {
    char *end;
    uint64_t checksum; /* of the lines without their ends, which a copy of the file may have changed */
} writer;

static void put_line(writer *w, line l) {
    size_t length = strlen(l.text);
    w->checksum = hash(w->checksum, l.text, length);
    l.text[length] = '\n';
    w->end = (char *)memcpy(w->end, l.text, length + 1) + length + 1;
}

exint_status exint_tuning_write(const exint_tuning *tuning, exint_context *context, uint64_t fingerprint,
                                const char *path, exint_error *error) {
    char *text;
    EXINT_TRY(
        exint_allocate(&context->heap, tuning->by_shape.count + HEADER_LINES + 2, LINE_BYTES, (void *)&text, error));
    writer w = {text, 0};
    line l;
    (void)snprintf(l.text, sizeof l.text, "%s%d", magic, VERSION);
    put_line(&w, l);
    for (size_t i = 0; i < HEADER_LINES; i++) put_line(&w, header_line(i, context, fingerprint));
    for (const exint_tuned_layer *layer = tuning->first; layer; layer = layer->next) {
        if (layer->choice.algorithm == EXINT_CONV_AUTO) continue;
        (void)snprintf(l.text, sizeof l.text, "layer %s %u %s", exint_conv_algorithm_name(layer->choice.algorithm),
                       layer->choice.blocking, layer->shape);
        put_line(&w, l);
    }
    put_line(&w, checksum_line(w.checksum));
    exint_status status =
        exint_file_write(context, path, &(exint_bytes){(const uint8_t *)text, (size_t)(w.end - text)}, 1, error);
    exint_free(&context->heap, text);
    return status;
}

/* Skips white space around lines, and empty ones. One that is too long, or is no text, comes back as "?". */
static bool take_line(exint_bytes *rest, line *l) {
    size_t start = 0, end;
    while (start < rest->count && rest->data[start] && strchr("\r\n \t", rest->data[start])) start++;
    for (end = start; end < rest->count && rest->data[end] != '\n' && rest->data[end] != '\r';) end++;
    *l = (line){"?"};
    if (end == start) return false;
    if (end - start < sizeof l->text && !memchr(rest->data + start, 0, end - start))
        memcpy(l->text, rest->data + start, end - start);
    *l = trimmed(*l);
    *rest = (exint_bytes){rest->data + end, rest->count - end};
    return true;
}

static exint_bytes after_byte_order_mark(exint_bytes file) {
    return file.count >= 3 && memcmp(file.data, "\xEF\xBB\xBF", 3) == 0 ? (exint_bytes){file.data + 3, file.count - 3}
                                                                        : file;
}

static bool has_magic(exint_bytes file) {
    return file.count >= strlen(magic) && memcmp(file.data, magic, strlen(magic)) == 0;
}

exint_status exint_tuning_may_replace(const char *path, exint_error *error) {
    exint_bytes file;
    if (exint_file_map(path, &file, NULL) != EXINT_OK) return EXINT_OK;
    bool may = file.count == 0 || has_magic(after_byte_order_mark(file));
    exint_file_unmap(file);
    return may ? EXINT_OK : exint_fail(error, EXINT_IO, "%s: a file that is not a tuning already has this name", path);
}

static uint64_t checksum_before_last(exint_bytes file, line *last) {
    uint64_t checksum = 0;
    take_line(&file, last);
    for (line next; take_line(&file, &next); *last = next) checksum = hash(checksum, last->text, strlen(last->text));
    return checksum;
}

uint64_t exint_tuning_checksum(exint_bytes file) {
    line last;
    return checksum_before_last(file, &last);
}

static exint_status check_whole(exint_bytes file, exint_error *error) {
    exint_bytes rest = file;
    line l, expected;
    (void)snprintf(expected.text, sizeof expected.text, "%s%d", magic, VERSION);
    if (!has_magic(file) || !take_line(&rest, &l)) return exint_fail(error, EXINT_INVALID, "it is not a tuning file");
    if (strcmp(l.text, expected.text) != 0)
        return exint_fail(error, EXINT_UNSUPPORTED, "its version is '%s'; exint %s reads version %d",
                          l.text + strlen(magic), EXINT_VERSION, VERSION);
    uint64_t checksum = checksum_before_last(file, &l);
    if (strcmp(l.text, checksum_line(checksum).text) == 0) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "it is damaged or cut short: its checksum does not match; tune again");
}

static exint_status read_layer(exint_tuning *tuning, const line *l, exint_error *error) {
    for (exint_conv_algorithm algorithm = EXINT_CONV_DIRECT; algorithm < EXINT_CONV_ALGORITHM_COUNT; algorithm++)
        for (unsigned blocking = 0; blocking < EXINT_CONV_BLOCKINGS; blocking++) {
            char start[64];
            size_t length =
                (size_t)snprintf(start, sizeof start, "layer %s %u ", exint_conv_algorithm_name(algorithm), blocking);
            if (strncmp(l->text, start, length) != 0) continue;
            exint_tuned_layer *layer;
            EXINT_TRY(exint_tuning_layer(tuning, l->text + length, &layer, error));
            layer->choice = (exint_conv_choice){algorithm, blocking};
            return EXINT_OK;
        }
    return exint_fail(error, EXINT_INVALID, "it has a line that exint does not know: '%s'", l->text);
}

static exint_status read_file(exint_tuning *tuning, const exint_context *context, uint64_t fingerprint,
                              exint_bytes file, exint_error *mismatch, exint_error *error) {
    EXINT_TRY(check_whole(file, error));
    line l;
    take_line(&file, &l);
    for (size_t i = 0; i < HEADER_LINES; i++) {
        line expected = header_line(i, context, fingerprint);
        if (take_line(&file, &l) && strcmp(l.text, expected.text) == 0) continue;
        exint_set_message(mismatch, "it was made for '%s', and this is '%s'", l.text, expected.text);
        return EXINT_OK;
    }
    take_line(&file, &l);
    for (line next; take_line(&file, &next); l = next) EXINT_TRY(read_layer(tuning, &l, error));
    return EXINT_OK;
}

exint_status exint_tuning_read(exint_tuning *tuning, const exint_context *context, uint64_t fingerprint,
                               const char *path, exint_error *mismatch, exint_error *error) {
    exint_bytes file;
    EXINT_TRY(exint_file_map(path, &file, error));
    exint_status status = read_file(tuning, context, fingerprint, after_byte_order_mark(file), mismatch, error);
    exint_file_unmap(file);
    return status;
}

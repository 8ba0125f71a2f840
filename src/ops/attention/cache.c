/* Each sequence's keys and values: where they lie, and how new ones join them. */
#include "kernels/row_quantizer.h"
#include "ops/attention/job.h"

#include <inttypes.h>
#include <string.h>

static size_t row_size(const exint_attention *a, int part) { return part ? a->width : a->depth; }

static exint_head_rows rows_of_operand(const exint_attention_job *job, int operand, size_t entry) {
    const exint_attention_strides *s = &job->a->strides[operand];
    return (exint_head_rows){.data = exint_attention_row(job, operand, sizeof(float), entry, 0, 0),
                             .head_stride = s->head * (ptrdiff_t)sizeof(float),
                             .row_stride = s->row * (ptrdiff_t)sizeof(float)};
}

static char *row_at(const exint_head_rows *rows, size_t head, size_t row) {
    return rows->data ? rows->data + (ptrdiff_t)head * rows->head_stride + (ptrdiff_t)row * rows->row_stride : NULL;
}

static bool appends_in_place(const exint_sequence *s) {
    return s->present[0].data && s->present[0].data == s->past[0].data;
}

/* The new keys are the last of the sequence's; if it has fewer, the rest of them are padding. */
static exint_status apply_length(const exint_attention_job *job, size_t entry, exint_sequence *s, exint_error *error) {
    const exint_attention *a = job->a;
    const void *at = exint_attention_row(job, EXINT_LENGTHS, a->has_wide_lengths ? 8 : 4, entry, 0, 0);
    int64_t given = a->has_wide_lengths ? *(const int64_t *)at : *(const int32_t *)at;
    int64_t less = a->rules.lengths_less_one, most = (int64_t)a->most_keys - less;
    if (given < -less || given > most)
        return exint_fail(error, EXINT_INVALID, "%s of sequence %zu is %" PRId64 "; expected %" PRId64 " to %" PRId64,
                          less ? "seqlens_k" : "the length", entry, given, -less, most);
    s->new_length = exint_min((size_t)(given + less), a->new_keys);
    s->past_length = (size_t)(given + less) - s->new_length;
    return EXINT_OK;
}

exint_status exint_describe_sequences(const exint_attention_job *job, exint_sequence *sequences, exint_error *error) {
    const exint_attention *a = job->a;
    assert(a->most_keys <= a->past_rows + a->new_keys);
    for (size_t entry = 0; entry < a->batch; entry++) {
        exint_sequence *s = &sequences[entry];
        *s = (exint_sequence){.bits = 32, .past_length = a->past_rows, .new_length = a->new_keys};
        for (int part = 0; part < 2; part++) {
            if (a->past_rows) s->past[part] = rows_of_operand(job, EXINT_PAST_KEYS + part, entry);
            s->present[part] = rows_of_operand(job, EXINT_PRESENT_KEYS + part, entry);
        }
        if (exint_attention_has(a, EXINT_LENGTHS)) EXINT_TRY(apply_length(job, entry, s, error));
    }
    return EXINT_OK;
}

/* Padding is at position 0, unless it is given one. */
static int64_t position_of(const exint_attention_job *job, size_t entry, size_t token) {
    const exint_sequence *s = &job->sequences[entry];
    const int64_t *given = exint_attention_row(job, EXINT_POSITIONS, sizeof *given, entry, 0, token);
    if (given && !job->a->rules.counts_positions) return *given;
    if (given) return (int64_t)(*(const uint64_t *)job->data[EXINT_POSITIONS] + token);
    return token < job->a->new_keys && token >= s->new_length ? 0 : exint_token_place(job->a, s, token);
}

exint_status exint_check_sequences(const exint_attention_job *job, exint_error *error) {
    const exint_attention *a = job->a;
    for (size_t entry = 0; entry < a->batch; entry++) {
        const exint_sequence *s = &job->sequences[entry];
        assert(s->new_length <= a->new_keys && (s->bits == 32 || appends_in_place(s)));
        if (exint_sequence_keys(s) > a->most_keys)
            return exint_fail(error, EXINT_LIMIT, "sequence %zu would have %zu keys; there is room for %zu", entry,
                              exint_sequence_keys(s), a->most_keys);
        for (size_t token = 0; a->pairs && token < a->rows; token++) {
            int64_t position = position_of(job, entry, token);
            if (position < 0 || (uint64_t)position >= a->positions)
                return exint_fail(error, EXINT_INVALID,
                                  "sequence %zu has a token at position %" PRId64 ", but the model has %zu positions",
                                  entry, position, a->positions);
        }
    }
    return EXINT_OK;
}

void exint_rotate_token(const exint_attention_job *job, size_t entry, size_t token, const float *x, float *y) {
    const exint_attention *a = job->a;
    size_t position = (size_t)position_of(job, entry, token), turned = 2 * a->pairs;
    job->kernels->rotate(a->pairs, a->rules.interleaves, 0,
                         exint_attention_row(job, EXINT_COSINES, sizeof(float), 0, 0, position),
                         exint_attention_row(job, EXINT_SINES, sizeof(float), 0, 0, position), x, y);
    if (a->depth > turned) memcpy(y + turned, x + turned, (a->depth - turned) * sizeof *y);
}

/* A row that is not finite reads back as NaN. `codes` has room for `size` bytes and one more. */
static void pack_row(exint_isa isa, unsigned bits, size_t size, const float *x, uint8_t *codes, char *row) {
    const exint_row_quantizer_kernels *quantizer = exint_row_quantizer_kernels_for(isa);
    exint_extremes extremes = quantizer->measure(size, x);
    exint_row_header header = {.min = NAN, .step = NAN};
    uint8_t *packed = (uint8_t *)row + sizeof header;
    memset(row, 0, exint_cache_row_bytes(bits, size));
    if (exint_extremes_are_valid(extremes)) {
        float levels = (float)((1U << bits) - 1);
        header = (exint_row_header){extremes.min, (float)(((double)extremes.max - extremes.min) / levels)};
        quantizer->encode(size, x, extremes, levels, bits == 8 ? packed : codes);
        codes[size] = 0;
        for (size_t i = 0; bits == 4 && i < size; i += 2) packed[i / 2] = (uint8_t)(codes[i] | codes[i + 1] << 4);
    }
    memcpy(row, &header, sizeof header);
}

void exint_store_new_rows(const exint_attention_job *job, size_t entry, size_t head, size_t thread) {
    const exint_attention *a = job->a;
    const exint_sequence *s = &job->sequences[entry];
    char *scratch = exint_thread_scratch(job, thread);
    float *rotated = (float *)(scratch + job->queries_at);
    size_t count = appends_in_place(s) ? s->new_length : a->new_keys;
    for (int part = 0; part < 2 && s->present[part].data; part++) {
        size_t size = row_size(a, part), end = s->past_length + count;
        for (size_t token = 0; token < count; token++) {
            const float *x = exint_attention_row(job, EXINT_KEYS + part, sizeof *x, entry, head, token);
            char *row = row_at(&s->present[part], head, s->past_length + token);
            if (part == 0 && a->pairs) {
                exint_rotate_token(job, entry, token, x, rotated);
                x = rotated;
            }
            if (s->bits == 32)
                memcpy(row, x, size * sizeof *x);
            else
                pack_row(job->isa, s->bits, size, x, (uint8_t *)scratch + job->panel_at, row);
        }
        for (size_t row = end; !appends_in_place(s) && row < a->present_rows; row++)
            memset(row_at(&s->present[part], head, row), 0, size * sizeof(float));
    }
}

exint_cached_head exint_find_cached_head(const exint_attention_job *job, size_t entry, size_t head, int part) {
    const exint_sequence *s = &job->sequences[entry];
    const exint_head_rows *past = &s->past[part], *present = &s->present[part];
    const exint_head_rows fresh = present->data ? *present : rows_of_operand(job, EXINT_KEYS + part, entry);
    size_t size = row_size(job->a, part);
    exint_cached_head found = {.runs = {{row_at(past, head, 0), past->row_stride, s->past_length, size, s->bits},
                                        {row_at(&fresh, head, present->data ? s->past_length : 0), fresh.row_stride,
                                         s->new_length, size, 32}}};
    if (appends_in_place(s)) {
        found.runs[0].count += s->new_length;
        found.runs[1].count = 0;
    } else {
        found.copy = row_at(present, head, 0);
        found.copy_pitch = present->row_stride;
    }
    return found;
}

void exint_copy_past(const exint_attention_job *job, exint_cached_head *head, size_t end, exint_lookahead ahead) {
    const exint_cache_rows *past = head->runs;
    const ptrdiff_t dense = (ptrdiff_t)(past->size * sizeof(float));
    end = exint_min(end, past->count);
    while (head->copy && head->copied < end) {
        size_t rows = past->pitch == dense && head->copy_pitch == dense ? end - head->copied : 1;
        const float *from = (const float *)(past->data + (ptrdiff_t)head->copied * past->pitch);
        float *to = (float *)(head->copy + (ptrdiff_t)head->copied * head->copy_pitch);
        if (job->streams)
            job->kernels->stream(rows * past->size, from, to, ahead);
        else
            memcpy(to, from, rows * (size_t)dense);
        head->copied += rows;
    }
}

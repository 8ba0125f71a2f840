/* Threads share out spans: whole groups of one row that begin at a whole byte. A span goes through buffers on the stack
 * a chunk at a time, so that groups of any size, strides, conversion and packing need know nothing of each other. */
#include "ops/rows.h"

#include "base/size.h"
#include "kernels/row_quantizer.h"
#include "ops/backend.h"
#include "ops/ranges.h"

#include <string.h>

enum { CHUNK = 2048, LEAST_SPAN = 4 * CHUNK };

typedef enum { NO_FAULT, BAD_EXTREMES, BAD_CODE, FAULT_KINDS } fault;

typedef struct {
    size_t row, first, end;
} span;

typedef struct rows_job {
    const exint_row_problem *problem;
    exint_isa isa;
    const exint_row_quantizer_kernels *kernels;
    fault (*run)(const struct rows_job *job, span s);
    float levels;
    unsigned stored_bits;
    size_t span_length, spans_a_row;
    atomic_size_t *first_fault; /* row * FAULT_KINDS + fault, so that threads do not change which is reported */
} rows_job;

static bool is_dense_float32(exint_strip strip) { return strip.type == EXINT_FLOAT32 && strip.stride == sizeof(float); }

/* At most a chunk of them: where they lie, or else in the buffer. */
static const char *read_floats(const rows_job *job, exint_strip from, size_t count, float *buffer) {
    if (is_dense_float32(from)) return from.data;
    exint_copy_strip(job->isa, count, from, exint_dense_strip(buffer, EXINT_FLOAT32));
    return (const char *)buffer;
}

static exint_extremes measure_long_group(const rows_job *job, exint_strip from, size_t count) {
    float buffer[CHUNK];
    exint_extremes all = {INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i += CHUNK) {
        size_t n = exint_min(CHUNK, count - i);
        exint_extremes part = job->kernels->measure(n, read_floats(job, exint_strip_from(from, i), n, buffer));
        if (part.min < all.min) all.min = part.min;
        if (part.max > all.max) all.max = part.max;
    }
    return all;
}

static size_t stored_bytes(const rows_job *job, size_t codes) { return exint_divide_up(codes * job->stored_bits, 8); }

static exint_strip stored_codes(const rows_job *job, size_t row, size_t first) {
    return exint_strided_strip(&job->problem->codes, row, stored_bytes(job, first));
}

/* `codes` has room for a chunk. */
static void write_codes(const rows_job *job, size_t row, size_t first, size_t count, uint8_t *codes) {
    uint8_t packed[CHUNK];
    if (job->stored_bits < 8) {
        size_t padded = exint_round_up(count, EXINT_WIDEST);
        memset(codes + count, 0, padded - count);
        job->kernels->pack(padded, codes, job->stored_bits, packed);
        codes = packed;
    }
    exint_copy_strip(job->isa, stored_bytes(job, count), exint_dense_strip(codes, EXINT_UINT8),
                     stored_codes(job, row, first));
}

/* False if a code has more bits than it should. */
static bool read_codes(const rows_job *job, size_t row, size_t first, size_t count, uint8_t *codes) {
    uint8_t packed[CHUNK], *to = job->stored_bits < 8 ? packed : codes;
    size_t bytes = stored_bytes(job, count), padded = exint_round_up(count, EXINT_WIDEST);
    exint_copy_strip(job->isa, bytes, stored_codes(job, row, first), exint_dense_strip(to, EXINT_UINT8));
    memset(to + bytes, 0, exint_min(padded - bytes, EXINT_WIDEST + 8));
    if (job->stored_bits < 8) job->kernels->unpack(padded, packed, job->stored_bits, codes);
    if (job->stored_bits == job->problem->bits) return true;
    uint8_t used[EXINT_WIDEST] = {0}, all = 0;
    for (size_t i = 0; i < padded; i += EXINT_WIDEST)
        for (size_t j = 0; j < EXINT_WIDEST; j++) used[j] |= codes[i + j];
    for (size_t j = 0; j < EXINT_WIDEST; j++) all |= used[j];
    return all >> job->problem->bits == 0;
}

static fault encode_span(const rows_job *job, span s) {
    const exint_row_problem *p = job->problem;
    exint_strip reals = exint_strided_strip(&p->reals, s.row, 0);
    exint_strip mins = exint_strided_strip(&p->min, s.row, 0), maxes = exint_strided_strip(&p->max, s.row, 0);
    float buffer[CHUNK];
    uint8_t codes[CHUNK];
    exint_extremes e = {0};
    size_t group = s.first / p->group_size, left = 0; /* the next group, and what remains of this one */
    for (size_t at = s.first; at < s.end; at += CHUNK) {
        size_t count = exint_min(CHUNK, s.end - at);
        const char *x = read_floats(job, exint_strip_from(reals, at), count, buffer);
        for (size_t i = 0, n; i < count; i += n, left -= n) {
            if (left == 0) {
                left = exint_min(p->group_size, s.end - at - i);
                e = i + left <= count ? job->kernels->measure(left, x + i * sizeof(float))
                                      : measure_long_group(job, exint_strip_from(reals, at + i), left);
                if (!exint_extremes_are_valid(e)) return BAD_EXTREMES;
                memcpy(exint_strip_from(mins, group).data, &e.min, sizeof e.min);
                memcpy(exint_strip_from(maxes, group++).data, &e.max, sizeof e.max);
            }
            n = exint_min(left, count - i);
            job->kernels->encode(n, x + i * sizeof(float), e, job->levels, codes + i);
        }
        write_codes(job, s.row, at, count, codes);
    }
    return NO_FAULT;
}

static fault decode_span(const rows_job *job, span s) {
    const exint_row_problem *p = job->problem;
    exint_strip mins = exint_strided_strip(&p->min, s.row, 0), maxes = exint_strided_strip(&p->max, s.row, 0);
    float buffer[CHUNK];
    uint8_t codes[CHUNK];
    exint_extremes e = {0};
    size_t group = s.first / p->group_size, left = 0;
    for (size_t at = s.first; at < s.end; at += CHUNK) {
        size_t count = exint_min(CHUNK, s.end - at);
        if (!read_codes(job, s.row, at, count, codes)) return BAD_CODE;
        exint_strip reals = exint_strided_strip(&p->reals, s.row, at);
        char *y = is_dense_float32(reals) ? reals.data : (char *)buffer;
        for (size_t i = 0, n; i < count; i += n, left -= n) {
            if (left == 0) {
                left = p->group_size;
                memcpy(&e.min, exint_strip_from(mins, group).data, sizeof e.min);
                memcpy(&e.max, exint_strip_from(maxes, group++).data, sizeof e.max);
                if (!exint_extremes_are_valid(e)) return BAD_EXTREMES;
            }
            n = exint_min(left, count - i);
            job->kernels->decode(n, codes + i, e, job->levels, y + i * sizeof(float));
        }
        if (y != reals.data) exint_copy_strip(job->isa, count, exint_dense_strip(buffer, EXINT_FLOAT32), reals);
    }
    return NO_FAULT;
}

static void run_spans(const void *argument, size_t first, size_t count) {
    const rows_job *job = argument;
    for (size_t i = first; i < first + count; i++) {
        span s = {i / job->spans_a_row, .first = i % job->spans_a_row * job->span_length};
        s.end = exint_min(s.first + job->span_length, job->problem->reals.length);
        fault found = job->run(job, s);
        if (found == NO_FAULT) continue;
        size_t own = s.row * FAULT_KINDS + found, known = atomic_load(job->first_fault);
        while (own < known && !atomic_compare_exchange_weak(job->first_fault, &known, own)) {
        }
        return;
    }
}

static fault run_all(const exint_context *context, const exint_row_problem *p, fault (*run)(const rows_job *, span),
                     size_t *faulty_row) {
    atomic_size_t first_fault = SIZE_MAX;
    size_t length = exint_min(exint_round_up(LEAST_SPAN, 8 * p->group_size), p->reals.length);
    rows_job job = {p,
                    context->isa,
                    exint_row_quantizer_kernels_for(context->isa),
                    run,
                    .levels = (float)((1U << p->bits) - 1),
                    .stored_bits = p->unpacked ? 8 : p->bits,
                    .span_length = length,
                    .spans_a_row = exint_divide_up(p->reals.length, length),
                    .first_fault = &first_fault};
    exint_for_ranges(context, run_spans, &job, p->reals.rows * job.spans_a_row, length * sizeof(float));
    *faulty_row = first_fault / FAULT_KINDS;
    return first_fault == SIZE_MAX ? NO_FAULT : (fault)(first_fault % FAULT_KINDS);
}

static exint_status convert(exint_context *context, const exint_row_problem *p, bool encodes, fault *found, size_t *row,
                            exint_error *error) {
    if (!context->backend) {
        *found = run_all(context, p, encodes ? encode_span : decode_span, row);
        return EXINT_OK;
    }
    uint32_t first;
    EXINT_TRY(context->backend->convert_rows(context, p, encodes, &first, error));
    *found = first == UINT32_MAX ? NO_FAULT : first % 2 ? BAD_CODE : BAD_EXTREMES;
    *row = first / 2;
    return EXINT_OK;
}

exint_status exint_encode_rows(exint_context *context, const exint_row_problem *problem, exint_error *error) {
    size_t row;
    fault found;
    EXINT_TRY(convert(context, problem, true, &found, &row, error));
    if (found == NO_FAULT) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "x has NaN or infinity in row %zu", row);
}

exint_status exint_decode_rows(exint_context *context, const exint_row_problem *problem, exint_error *error) {
    size_t row;
    fault found;
    EXINT_TRY(convert(context, problem, false, &found, &row, error));
    if (found == BAD_EXTREMES)
        return exint_fail(error, EXINT_INVALID, "min and max of row %zu are not finite, or min is the greater", row);
    if (found == BAD_CODE)
        return exint_fail(error, EXINT_INVALID, "codes of row %zu do not fit in bits = %u", row, problem->bits);
    return EXINT_OK;
}

/* Attention, against the definition in docs/arithmetic.md, which knows one query and the keys that it sees. */
#include "ops/attention.h"

#include "check.h"
#include "numerics/exp.h"
#include "numerics/rows.h"
#include "numerics/tanh.h"

#include <string.h>

enum { MOST_KEYS = 260, MOST_SIZE = 80, MOST_BATCH = 3 };

typedef struct {
    exint_attention a;
    void *data[EXINT_ATTENTION_OPERANDS];
    exint_sequence sequences[MOST_BATCH];
    float *cached[2]; /* what the keys and values stand for: [batch, key_heads, most_keys, size] */
} problem;

static size_t size_of(const problem *p, int part) { return part ? p->a.width : p->a.depth; }

static size_t index_of(const problem *p, int operand, size_t entry, size_t head, size_t row) {
    const exint_attention_strides *s = &p->a.strides[operand];
    return entry * (size_t)s->batch + head * (size_t)s->head + row * (size_t)s->row;
}

static float *row_of(const problem *p, int operand, size_t entry, size_t head, size_t row) {
    return (float *)p->data[operand] + index_of(p, operand, entry, head, row);
}

static float *cached_row(const problem *p, int part, size_t entry, size_t head, size_t key) {
    return p->cached[part] + ((entry * p->a.key_heads + head) * p->a.most_keys + key) * size_of(p, part);
}

/* With the heads either outside the rows or within them. */
static void *add_operand(problem *p, int operand, exint_type type, size_t heads, size_t rows, size_t columns) {
    bool by_token = check_one_in(2);
    p->a.given |= 1U << operand;
    p->a.strides[operand] = (exint_attention_strides){.batch = (ptrdiff_t)(heads * rows * columns),
                                                      .head = (ptrdiff_t)(heads == 1 ? 0
                                                                          : by_token ? columns
                                                                                     : rows * columns),
                                                      .row = (ptrdiff_t)(rows == 1  ? 0
                                                                         : by_token ? heads * columns
                                                                                    : columns)};
    size_t count = exint_max(p->a.batch * heads * rows * columns, 1);
    return p->data[operand] = check_filled(type, count, type == EXINT_UINT8 ? CHECK_EXTREMES : CHECK_RANDOM, 0);
}

/* Each row hides a run at either end, and then has zeros, numbers, gaps or nothing but hidden keys. */
static void add_mask(problem *p) {
    size_t heads = check_one_in(3) ? p->a.heads : 1, rows = check_one_in(3) ? 1 : p->a.rows, count = p->a.mask_columns;
    float *mask = add_operand(p, EXINT_MASK, EXINT_FLOAT32, heads, rows, count);
    float hiding = check_one_in(2) ? -INFINITY : -FLT_MAX;
    for (size_t row = 0; row < p->a.batch * heads * rows; row++, mask += count) {
        size_t first = check_size(0, count / 3), end = check_size(count / 2, count), style = check_size(0, 7);
        for (size_t i = 0; i < count; i++)
            if (i < first || i >= end || style == 0 || (style == 1 && check_one_in(4)))
                mask[i] = hiding;
            else if (style > 3)
                mask[i] = 0;
    }
}

static problem random_problem(const check *t) {
    problem p = {.a = {.batch = check_size(1, MOST_BATCH),
                       .key_heads = check_size(1, 2),
                       .rows = t->index % 3 == 0 ? 1 : check_size(1, t->index % 4 ? 7 : 55),
                       .depth = check_one_in(2) ? 16 * check_size(1, 4) : check_size(2, 40),
                       .width = check_one_in(2) ? 16 * check_size(1, 4) : check_size(1, MOST_SIZE),
                       .closes_gaps = check_one_in(2),
                       .rules = {.query_factor = check_one_in(2) ? 1 : check_real(0.5F, 2),
                                 .key_factor = check_one_in(2) ? 1 : check_real(0.5F, 2),
                                 .scoring = {.factor = check_one_in(4) ? 1 : check_real(1, 30),
                                             .divisor = check_one_in(2) ? (float)check_size(2, 4) : 1,
                                             .softcap = check_one_in(5) ? 20 : 0,
                                             .fills_where = check_one_in(2),
                                             .fill = check_one_in(2) ? -200 : -INFINITY,
                                             .zeroes_nan = check_one_in(2)},
                                 .causality = (exint_causality)check_size(0, EXINT_AT_END),
                                 .window = check_one_in(3) ? check_size(1, 70) : 0,
                                 .has_zero_sink = check_one_in(8),
                                 .interleaves = check_one_in(2)}}};
    exint_attention *a = &p.a;
    a->heads = a->key_heads * check_size(1, 4);
    a->new_keys = check_one_in(3) ? check_size(1, 120) : a->rows;
    a->past_rows = check_one_in(4) ? 0 : check_size(1, MOST_KEYS - 120);
    a->most_keys = a->past_rows + a->new_keys;
    a->mask_columns = check_one_in(5) ? check_size(1, a->most_keys) : a->most_keys;
    add_operand(&p, EXINT_QUERIES, EXINT_FLOAT32, a->heads, a->rows, a->depth);
    add_operand(&p, EXINT_ATTENDED, EXINT_FLOAT32, a->heads, a->rows, a->width);
    for (int part = 0; part < 2; part++) {
        add_operand(&p, EXINT_KEYS + part, EXINT_FLOAT32, a->key_heads, a->new_keys, size_of(&p, part));
        p.cached[part] = check_buffer(a->batch * a->key_heads * a->most_keys * size_of(&p, part) * sizeof(float));
        if (check_one_in(6)) *row_of(&p, EXINT_KEYS + part, 0, 0, a->new_keys - 1) = check_one_in(2) ? NAN : INFINITY;
    }
    if (check_one_in(2)) add_mask(&p);
    if (check_one_in(4)) add_operand(&p, EXINT_CONDITION, EXINT_UINT8, 1, a->rows, a->mask_columns);
    if (check_one_in(5)) add_operand(&p, EXINT_SINKS, EXINT_FLOAT32, a->heads, 1, 1);
    return p;
}

static void add_rotation(problem *p) {
    exint_attention *a = &p->a;
    if (a->new_keys != a->rows || a->rules.causality == EXINT_AT_END) return;
    a->pairs = check_one_in(2) ? a->depth / 2 : check_size(1, a->depth / 2);
    a->positions = a->most_keys;
    for (int i = EXINT_COSINES; i <= EXINT_SINES; i++) add_operand(p, i, EXINT_FLOAT32, 1, a->positions, a->pairs);
}

static void rotate(const problem *p, const exint_sequence *s, size_t token, float *x) {
    size_t pairs = p->a.pairs, position = token < s->new_length ? s->past_length + token : 0;
    for (size_t i = 0; i < pairs; i++) {
        float *one = x + (p->a.rules.interleaves ? 2 * i : i), *other = one + (p->a.rules.interleaves ? 1 : pairs);
        float c = row_of(p, EXINT_COSINES, 0, 0, position)[i], sine = row_of(p, EXINT_SINES, 0, 0, position)[i];
        volatile float first = *one * c - *other * sine; /* or GCC 12 fuses the pair's multiply-adds */
        *other = *other * c + *one * sine;
        *one = first;
    }
}

/* The row as a cache of that many bits holds it. x becomes what that stands for. */
static void encode_row(unsigned bits, size_t size, float *x, char *row) {
    if (bits == 32) {
        memcpy(row, x, size * sizeof *x);
        return;
    }
    exint_extremes e = {INFINITY, -INFINITY};
    bool is_finite = true;
    for (size_t i = 0; i < size; i++)
        e.min = fminf(e.min, x[i]), e.max = fmaxf(e.max, x[i]), is_finite &= isfinite(x[i]);
    float levels = (float)((1U << bits) - 1);
    exint_row_header header = {e.min, (float)(((double)e.max - e.min) / levels)};
    if (!is_finite) header = (exint_row_header){NAN, NAN};
    memset(row, 0, exint_cache_row_bytes(bits, size));
    memcpy(row, &header, sizeof header);
    for (size_t i = 0; i < size; i++) {
        uint8_t code = is_finite ? exint_row_code(x[i], e, levels) : 0;
        ((uint8_t *)row)[sizeof header + i * bits / 8] |= (uint8_t)(code << i * bits % 8);
        x[i] = fmaf(code, header.step, header.min);
    }
}

static float *cache_new_row(const problem *p, int part, size_t entry, size_t head, size_t token) {
    const exint_sequence *s = &p->sequences[entry];
    float *row = cached_row(p, part, entry, head, s->past_length + token);
    memcpy(row, row_of(p, EXINT_KEYS + part, entry, head, token), size_of(p, part) * sizeof *row);
    if (part == 0) rotate(p, s, token, row);
    return row;
}

static float dot(size_t count, const float *a, const float *b, float b_factor) {
    float sum = 0;
    for (size_t i = 0; i < count; i++) sum = fmaf(a[i], b[i] * b_factor, sum);
    return sum;
}

/* Scores the keys that the query's place lets it see, lists them, and says which of them the masks hide. */
static size_t score_plainly(const problem *p, size_t entry, size_t head, size_t token, size_t *keys, float *scores,
                            bool *hidden) {
    const exint_attention *a = &p->a;
    const exint_scoring *s = &a->rules.scoring;
    const exint_sequence *sequence = &p->sequences[entry];
    const uint8_t *condition = p->data[EXINT_CONDITION];
    size_t all = sequence->past_length + sequence->new_length, count = 0;
    ptrdiff_t place = (ptrdiff_t)(token + (a->rules.causality == EXINT_AT_END ? all - a->rows : sequence->past_length));
    float query[MOST_SIZE];
    memcpy(query, row_of(p, EXINT_QUERIES, entry, head, token), a->depth * sizeof *query);
    rotate(p, sequence, token, query);
    for (size_t i = 0; i < a->depth; i++) query[i] *= a->rules.query_factor;
    for (size_t key = 0, column = sequence->mask_start; key < all; key++, column++) {
        ptrdiff_t age = place - (ptrdiff_t)key;
        if (a->rules.causality && (age < 0 || (a->rules.window && age >= (ptrdiff_t)a->rules.window))) continue;
        if ((condition || p->data[EXINT_MASK]) && column >= a->mask_columns) continue;
        const float *k = cached_row(p, 0, entry, head / (a->heads / a->key_heads), key);
        float x = dot(a->depth, query, k, a->rules.key_factor) * s->factor / s->divisor;
        if (s->softcap != 0) x = exint_tanh(x / s->softcap) * s->softcap;
        bool fills =
            condition && !!condition[index_of(p, EXINT_CONDITION, entry, head, token) + column] == s->fills_where;
        float added = p->data[EXINT_MASK] ? row_of(p, EXINT_MASK, entry, head, token)[column] : 0;
        hidden[count] = (fills && s->fill <= EXINT_HIDING) || added <= EXINT_HIDING;
        scores[count] = (fills ? s->fill : x) + added;
        keys[count++] = key;
    }
    return count;
}

static void attend_plainly(const problem *p, size_t entry, size_t head, size_t token, float *y) {
    const exint_attention *a = &p->a;
    size_t keys[MOST_KEYS];
    bool hidden[MOST_KEYS], sees_any = false;
    float scores[MOST_KEYS], sums[16] = {0}, sink = a->rules.has_zero_sink ? 0 : -INFINITY;
    if (p->data[EXINT_SINKS]) sink = *row_of(p, EXINT_SINKS, 0, head, 0);
    size_t count = score_plainly(p, entry, head, token, keys, scores, hidden);
    float most = sink;
    for (size_t i = 0; i < count; i++) sees_any |= !hidden[i];
    for (size_t i = 0; i < count; i++) most = sees_any && hidden[i] ? most : fmaxf(most, scores[i]);
    for (size_t i = 0, lane = 0; i < count; i++) {
        bool is_left_out = sees_any && hidden[i];
        scores[i] = is_left_out ? 0 : exint_exp(scores[i] - most);
        if (!is_left_out || !a->closes_gaps) sums[lane++ % 16] += scores[i];
    }
    for (size_t half = 8; half; half /= 2)
        for (size_t i = 0; i < half; i++) sums[i] += sums[i + half];
    float sum = sink == -INFINITY ? sums[0] : sums[0] + exint_exp(sink - most);
    memset(y, 0, a->width * sizeof *y);
    for (size_t i = 0; i < count && !(a->rules.scoring.zeroes_nan && isnan(sum)); i++) {
        const float *v = cached_row(p, 1, entry, head / (a->heads / a->key_heads), keys[i]);
        float weight = scores[i] / sum;
        for (size_t c = 0; weight != 0 && c < a->width; c++) y[c] = fmaf(weight, v[c], y[c]) + 0.0F;
    }
}

static void run_and_compare(check *t, const problem *p, const exint_sequence *sequences) {
    const exint_attention *a = &p->a;
    exint_error error;
    void *scratch = check_buffer(exint_attention_scratch_bytes(t->context, a));
    if (!check_that(exint_attend(t->context, a, p->data, sequences, scratch, &error) == EXINT_OK, "it failed")) return;
    for (size_t i = 0; i < a->batch * a->heads * a->rows; i++) {
        size_t entry = i / a->rows / a->heads, head = i / a->rows % a->heads, token = i % a->rows;
        float want[MOST_SIZE];
        attend_plainly(p, entry, head, token, want);
        check_equal("results", EXINT_FLOAT32, want, row_of(p, EXINT_ATTENDED, entry, head, token), a->width);
    }
}

CHECK(attention, 60) {
    problem p = random_problem(t);
    exint_attention *a = &p.a;
    bool has_present = !check_one_in(3);
    int32_t *lengths = check_one_in(2) ? add_operand(&p, EXINT_LENGTHS, EXINT_INT32, 1, 1, 1) : NULL;
    if (has_present) a->present_rows = a->most_keys + check_size(0, 2);
    if (has_present && check_one_in(2)) add_rotation(&p);
    for (size_t entry = 0; entry < a->batch; entry++) {
        size_t all = lengths ? check_size(0, a->most_keys) : a->most_keys, fresh = exint_min(all, a->new_keys);
        if (lengths) lengths[entry] = (int32_t)all;
        p.sequences[entry] = (exint_sequence){.past_length = all - fresh, .new_length = fresh};
    }
    size_t heads = a->key_heads;
    for (int part = 0; part < 2; part++) {
        size_t size = size_of(&p, part);
        add_operand(&p, EXINT_PAST_KEYS + part, EXINT_FLOAT32, heads, a->past_rows, size);
        if (has_present) add_operand(&p, EXINT_PRESENT_KEYS + part, EXINT_FLOAT32, heads, a->present_rows, size);
        for (size_t i = 0; i < a->batch * heads; i++) {
            for (size_t key = 0; key < p.sequences[i / heads].past_length; key++)
                memcpy(cached_row(&p, part, i / heads, i % heads, key),
                       row_of(&p, EXINT_PAST_KEYS + part, i / heads, i % heads, key), size * sizeof(float));
            for (size_t token = 0; token < a->new_keys; token++) cache_new_row(&p, part, i / heads, i % heads, token);
        }
    }
    run_and_compare(t, &p, NULL);
    static const float zeros[MOST_SIZE];
    for (size_t i = 0; i < 2 * a->batch * heads * a->present_rows; i++) {
        size_t key = i / 2 % a->present_rows, head = i / 2 / a->present_rows % heads;
        size_t entry = i / 2 / a->present_rows / heads;
        int part = (int)(i % 2);
        bool is_used = key < p.sequences[entry].past_length + a->new_keys;
        check_equal("present", EXINT_FLOAT32, is_used ? cached_row(&p, part, entry, head, key) : zeros,
                    row_of(&p, EXINT_PRESENT_KEYS + part, entry, head, key), size_of(&p, part));
    }
}

/* Each cache has just the room that it needs. */
CHECK(attention_in_place, 60) {
    static const unsigned formats[] = {32, 8, 4, 8};
    problem p = random_problem(t);
    const exint_attention *a = &p.a;
    if (check_one_in(2)) add_rotation(&p);
    char *want[MOST_BATCH][2] = {0};
    for (size_t entry = 0; entry < a->batch; entry++) {
        exint_sequence *s = &p.sequences[entry];
        *s = (exint_sequence){.bits = formats[check_size(0, 3)],
                              .past_length = check_size(0, a->past_rows),
                              .new_length = check_one_in(3) ? check_size(1, a->new_keys) : a->new_keys,
                              .mask_start = check_one_in(2) ? 0 : check_size(0, a->mask_columns)};
        size_t keys = s->past_length + s->new_length;
        for (int part = 0; part < 2; part++) {
            size_t size = size_of(&p, part), bytes = exint_cache_row_bytes(s->bits, size);
            char *cache = check_buffer(a->key_heads * keys * bytes);
            want[entry][part] = check_buffer(a->key_heads * keys * bytes);
            s->past[part] = s->present[part] = (exint_head_rows){cache, (ptrdiff_t)(keys * bytes), (ptrdiff_t)bytes};
            for (size_t i = 0; i < a->key_heads * keys; i++) {
                bool is_past = i % keys < s->past_length;
                float *x = is_past ? cached_row(&p, part, entry, i / keys, i % keys)
                                   : cache_new_row(&p, part, entry, i / keys, i % keys - s->past_length);
                for (size_t c = 0; is_past && c < size; c++) x[c] = check_real(-1, 1);
                encode_row(s->bits, size, x, want[entry][part] + i * bytes);
                if (is_past) memcpy(cache + i * bytes, want[entry][part] + i * bytes, bytes);
            }
        }
    }
    run_and_compare(t, &p, p.sequences);
    for (size_t i = 0; i < 2 * a->batch; i++) {
        const exint_head_rows *cache = &p.sequences[i / 2].past[i % 2];
        check_equal("cache", p.sequences[i / 2].bits == 32 ? EXINT_FLOAT32 : EXINT_INT32, want[i / 2][i % 2],
                    cache->data, a->key_heads * (size_t)cache->head_stride / 4);
    }
}

CHECK(streaming_copy, 30) {
    const exint_attention_kernels *kernels = exint_attention_kernels_for(t->isa);
    size_t count = check_size(1, 200);
    float *x = check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0), *y = check_buffer(count * sizeof *y);
    kernels->stream(count, x, y, (exint_lookahead){.first = (uintptr_t)(x + count), .bytes = 4096});
    kernels->settle();
    check_equal("copy", EXINT_FLOAT32, x, y, count);
}

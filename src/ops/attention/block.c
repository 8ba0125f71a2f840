/* One block of lines. Its keys and then its values pass through the first level of cache a piece at a time, and while
 * one piece is multiplied a later one is fetched. So a single token reads the cache once, for all its heads. */
#include "ops/attention/job.h"

#include <string.h>

/* With more lines than this, values that lie apart are worth putting together. */
enum { FEW_LINES = 6 };

typedef struct {
    const exint_attention_job *job;
    size_t entry, lines;
    size_t heads[EXINT_BLOCK_LINES], tokens[EXINT_BLOCK_LINES];
    size_t first, end; /* the keys that any of its lines sees */
    size_t pitch;      /* of the scores, whose column 0 is the first of those */
    float *scores, *queries, *results, *panel;
    exint_cached_head keys, values;
} block;

/* At most `most` rows from row `first` on, which is before `end`. */
static exint_cache_rows piece_of(const exint_cached_head *head, size_t first, size_t end, size_t most) {
    size_t before = first < head->runs[0].count ? 0 : head->runs[0].count;
    exint_cache_rows piece = head->runs[first >= head->runs[0].count];
    piece.data += (ptrdiff_t)(first - before) * piece.pitch;
    piece.count = exint_min(exint_min(piece.count - (first - before), end - first), most);
    return piece;
}

static bool is_dense(const exint_cache_rows *rows) {
    return rows->pitch == (ptrdiff_t)exint_cache_row_bytes(rows->bits, rows->size);
}

/* Cuts the memory after a piece in two, for the two kernels that work on the piece. Blocks of many lines have time
 * enough without this. */
static void look_ahead(const block *b, const exint_cache_rows *piece, exint_lookahead halves[2]) {
    size_t bytes = b->lines <= 2 * FEW_LINES && is_dense(piece) ? piece->count * (size_t)piece->pitch : 0;
    halves[0] = (exint_lookahead){.first = (uintptr_t)piece->data + bytes, .bytes = bytes / 2};
    halves[1] = (exint_lookahead){.first = halves[0].first + bytes / 2, .bytes = bytes / 2};
}

static void gather_queries(const block *b) {
    const exint_attention_job *job = b->job;
    const exint_attention *a = job->a;
    for (size_t line = 0; line < b->lines; line++) {
        const float *x = exint_attention_row(job, EXINT_QUERIES, sizeof *x, b->entry, b->heads[line], b->tokens[line]);
        float *y = b->queries + line * job->depth_pitch;
        if (a->pairs) exint_rotate_token(job, b->entry, b->tokens[line], x, y);
        job->kernels->scale(a->depth, a->pairs ? y : x, a->rules.query_factor, -0.0F, y);
    }
}

static void multiply_keys(block *b) {
    const exint_attention_job *job = b->job;
    exint_small_product product = {.rows = b->lines,
                                   .depth = job->a->depth,
                                   .a = b->queries,
                                   .b = b->panel,
                                   .a_pitch = (ptrdiff_t)job->depth_pitch,
                                   .b_pitch = (ptrdiff_t)job->kernels->panel_keys,
                                   .c_pitch = (ptrdiff_t)b->pitch};
    for (size_t key = b->first; key < b->end; key += product.columns) {
        exint_cache_rows piece = piece_of(&b->keys, key, b->end, job->kernels->panel_keys);
        exint_lookahead ahead[2];
        look_ahead(b, &piece, ahead);
        job->kernels->turn(&piece, job->a->rules.key_factor, b->panel, ahead[0]);
        exint_copy_past(job, &b->keys, key + piece.count, (exint_lookahead){0});
        product.columns = piece.count;
        product.c = b->scores + (key - b->first);
        product.ahead = ahead[1];
        job->kernels->multiply(&product);
    }
}

/* Adds the values from `first` to `end`, by their weights, to the results of some lines. */
static void weigh_values(block *b, size_t line, size_t lines, size_t first, size_t end, bool resumes) {
    const exint_attention_job *job = b->job;
    exint_small_product product = {.rows = lines,
                                   .columns = job->a->width,
                                   .c = b->results + line * job->width_pitch,
                                   .a_pitch = (ptrdiff_t)b->pitch,
                                   .c_pitch = (ptrdiff_t)job->width_pitch,
                                   .resumes = resumes};
    for (size_t key = first; key < end; key += product.depth, product.resumes = true) {
        exint_cache_rows piece = piece_of(&b->values, key, end, job->chunk_values);
        exint_lookahead ahead[2];
        look_ahead(b, &piece, ahead);
        if (piece.bits == 32 && piece.size % job->kernels->lanes == 0 && (lines <= FEW_LINES || is_dense(&piece))) {
            product.b = (const float *)piece.data;
            product.b_pitch = piece.pitch / (ptrdiff_t)sizeof(float);
            product.ahead = (exint_lookahead){.first = ahead[0].first, .bytes = 2 * ahead[0].bytes};
        } else {
            job->kernels->spread(&piece, b->panel, job->width_pitch, ahead[0]);
            product.b = b->panel;
            product.b_pitch = (ptrdiff_t)job->width_pitch;
            product.ahead = ahead[1];
        }
        product.depth = piece.count;
        product.a = b->scores + line * b->pitch + (key - b->first);
        job->kernels->multiply(&product);
        exint_copy_past(job, &b->values, key + piece.count, (exint_lookahead){0});
    }
}

/* A weight of 0 changes no sum unless its value is infinite or NaN. This leaves those values out. */
static void weigh_without_zeros(block *b, size_t line) {
    const float *weights = b->scores + line * b->pitch;
    memset(b->results + line * b->job->width_pitch, 0, b->job->width_pitch * sizeof(float));
    for (size_t first = b->first, end; first < b->end; first = end + 1) {
        for (end = first; end < b->end && weights[end - b->first] != 0;) end++;
        weigh_values(b, line, 1, first, end, true);
    }
}

/* Adding 0 takes the sign from a sum of -0, as a hidden key's term might have. */
static void deliver(block *b) {
    const exint_attention_job *job = b->job;
    for (size_t line = 0; line < b->lines; line++) {
        float *y = exint_attention_row(job, EXINT_ATTENDED, sizeof *y, b->entry, b->heads[line], b->tokens[line]);
        const float *sums = b->results + line * job->width_pitch;
        if (b->first < b->end && job->kernels->scale(job->a->width, sums, 1, 0, y)) continue;
        weigh_without_zeros(b, line);
        job->kernels->scale(job->a->width, sums, 1, 0, y);
    }
}

static void find_weights(block *b) {
    const exint_attention_job *job = b->job;
    exint_score_row rows[EXINT_BLOCK_LINES];
    size_t firsts[EXINT_BLOCK_LINES], counts[EXINT_BLOCK_LINES], seeing = 0;
    for (size_t line = 0; line < b->lines; line++) {
        firsts[line] = exint_find_visible_keys(job, b->entry, b->heads[line], b->tokens[line], &rows[seeing]);
        counts[line] = rows[seeing].count;
        if (!counts[line]) continue;
        b->first = seeing++ ? exint_min(b->first, firsts[line]) : firsts[line];
        b->end = exint_max(b->end, firsts[line] + counts[line]);
    }
    if (!seeing) return;
    b->pitch = exint_score_pitch(b->end - b->first);
    for (size_t line = 0, i = 0; line < b->lines; line++) {
        firsts[line] = counts[line] ? firsts[line] - b->first : 0;
        if (counts[line]) rows[i++].scores = b->scores + line * b->pitch + firsts[line];
    }
    gather_queries(b);
    multiply_keys(b);
    job->kernels->soften(&job->a->rules.scoring, seeing, rows);
    for (size_t line = 0; line < b->lines; line++) {
        float *weights = b->scores + line * b->pitch;
        size_t end = firsts[line] + counts[line], all = b->end - b->first;
        if (firsts[line]) memset(weights, 0, firsts[line] * sizeof *weights);
        if (end < all) memset(weights + end, 0, (all - end) * sizeof *weights);
    }
}

void exint_attend_block(const exint_attention_job *job, size_t entry, size_t key_head, size_t index, size_t thread) {
    char *scratch = exint_thread_scratch(job, thread);
    size_t first = index * job->block_lines;
    block b = {.job = job,
               .entry = entry,
               .lines = exint_min(job->block_lines, job->a->rows * job->group - first),
               .scores = (float *)scratch,
               .queries = (float *)(scratch + job->queries_at),
               .results = (float *)(scratch + job->results_at),
               .panel = (float *)(scratch + job->panel_at),
               .keys = exint_find_cached_head(job, entry, key_head, 0),
               .values = exint_find_cached_head(job, entry, key_head, 1)};
    for (size_t line = 0, token = first / job->group, member = first % job->group; line < b.lines; line++) {
        b.heads[line] = key_head * job->group + member;
        b.tokens[line] = token;
        if (++member == job->group) member = 0, token++;
    }
    if (index > 0) b.keys.copy = b.values.copy = NULL; /* the first block copies the past */
    find_weights(&b);
    weigh_values(&b, 0, b.lines, b.first, b.end, false);
    deliver(&b);
    exint_copy_past(job, &b.keys, SIZE_MAX, (exint_lookahead){0});
    exint_copy_past(job, &b.values, SIZE_MAX, (exint_lookahead){0});
    if (job->streams) job->kernels->settle();
}

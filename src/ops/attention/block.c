/* One block of lines. Its keys and then its values pass through the first level of cache a piece at a time, and while
 * one piece is multiplied a later one is fetched. So a single token reads the cache once, for all its heads. */
#include "ops/attention/job.h"

#include <string.h>

enum {
    FEW_LINES = 6,      /* with more, values that lie apart are worth putting together */
    FETCHING_LINES = 12 /* with more, there is time enough without looking ahead */
};

typedef struct {
    const exint_attention_job *job;
    size_t entry, lines;
    size_t heads[EXINT_BLOCK_LINES], tokens[EXINT_BLOCK_LINES];
    size_t first, end; /* the keys that any of its lines sees */
    size_t pitch;      /* of the scores, whose column 0 is the first of those */
    float *scores, *queries, *results, *panel;
    exint_cached_head keys, values;
    exint_cache_rows next_keys; /* the past of the head that this thread is likely to take next */
    exint_kept_head *kept;      /* NULL, or where pieces stay for the head's other blocks */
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

/* The past is fetched a stretch ahead: during the last stretch of the keys the first of the values, and during their
 * last the first of the next head's keys. */
typedef struct {
    uintptr_t first, following;
    size_t bytes, stretch;
} fetch_plan;

static fetch_plan plan_fetching(const block *b, const exint_cache_rows *past, const exint_cache_rows *following) {
    enum { STRETCH_BYTES = 128 << 10 };
    size_t end = exint_min(b->end, past->count);
    if (b->lines > FETCHING_LINES || b->first >= end || !is_dense(past)) return (fetch_plan){0};
    size_t bytes = (end - b->first) * (size_t)past->pitch, stretches = exint_divide_up(bytes, STRETCH_BYTES);
    return (fetch_plan){.first = (uintptr_t)past->data + b->first * (size_t)past->pitch,
                        .following = (uintptr_t)following->data + b->first * (size_t)following->pitch,
                        .bytes = bytes,
                        .stretch = exint_divide_up(bytes, stretches)};
}

/* For one of the kernels that work on a piece, which share its lookahead equally. */
static exint_lookahead look_ahead(const fetch_plan *plan, const exint_cache_rows *piece, size_t kernel,
                                  size_t kernels) {
    if (!plan->bytes) return (exint_lookahead){0};
    size_t bytes = piece->count * (size_t)piece->pitch / kernels;
    size_t at = (uintptr_t)piece->data - plan->first + kernel * bytes;
    if (at >= plan->bytes) return (exint_lookahead){0};
    size_t within = at % plan->stretch, next = at - within + plan->stretch;
    return (exint_lookahead){.first =
                                 (next < plan->bytes ? plan->first + next : plan->following) + within / EXINT_STREAMS,
                             .bytes = bytes / EXINT_STREAMS,
                             .gap = plan->stretch / EXINT_STREAMS};
}

/* Each line's row of the queries or of the result, and its row in scratch. */
static void find_rows(const block *b, int operand, float *scratch, size_t pitch, float **outer, float **inner) {
    const exint_attention_strides s = b->job->a->strides[operand];
    float *first = exint_attention_row(b->job, operand, sizeof *first, b->entry, 0, 0);
    for (size_t line = 0; line < b->lines; line++) {
        outer[line] = first + (ptrdiff_t)b->heads[line] * s.head + (ptrdiff_t)b->tokens[line] * s.row;
        inner[line] = scratch + line * pitch;
    }
}

static void gather_queries(const block *b) {
    const exint_attention *a = b->job->a;
    float *given[EXINT_BLOCK_LINES], *gathered[EXINT_BLOCK_LINES];
    find_rows(b, EXINT_QUERIES, b->queries, b->job->depth_pitch, given, gathered);
    for (size_t line = 0; a->pairs && line < b->lines; line++)
        exint_rotate_token(b->job, b->entry, b->tokens[line], given[line], gathered[line]);
    b->job->kernels->scale(b->lines, a->depth, (const float *const *)(a->pairs ? gathered : given),
                           a->rules.query_factor, -0.0F, gathered);
}

/* Turns the keys and spreads the values that the block needs, unless an earlier one has. */
static void keep_pieces(block *b) {
    const exint_attention_job *job = b->job;
    exint_kept_head *kept = b->kept;
    size_t all = b->keys.runs[0].count + b->keys.runs[1].count, step = job->kernels->panel_keys;
    if (b->first < kept->first || b->first > kept->end) kept->first = kept->end = b->first;
    for (; kept->end < b->end; kept->end += step) {
        exint_cache_rows keys = piece_of(&b->keys, kept->end, all, step);
        exint_cache_rows values = piece_of(&b->values, kept->end, all, step);
        job->kernels->turn(&keys, job->a->rules.key_factor, kept->keys + kept->end * job->depth_pitch,
                           (exint_lookahead){0});
        job->kernels->spread(&values, kept->values + kept->end * job->width_pitch, job->width_pitch,
                             (exint_lookahead){0});
    }
}

static void multiply_keys(block *b) {
    const exint_attention_job *job = b->job;
    const fetch_plan plan = plan_fetching(b, b->keys.runs, b->values.runs);
    exint_small_product product = {.rows = b->lines,
                                   .depth = job->a->depth,
                                   .a = b->queries,
                                   .a_pitch = (ptrdiff_t)job->depth_pitch,
                                   .b_pitch = (ptrdiff_t)job->kernels->panel_keys,
                                   .c_pitch = (ptrdiff_t)b->pitch};
    size_t kernels = b->keys.copy ? 3 : 2;
    for (size_t key = b->first; key < b->end; key += product.columns) {
        exint_cache_rows piece = piece_of(&b->keys, key, b->end, job->kernels->panel_keys);
        if (!b->kept)
            job->kernels->turn(&piece, job->a->rules.key_factor, b->panel, look_ahead(&plan, &piece, 0, kernels));
        product.b = b->kept ? b->kept->keys + key * job->depth_pitch : b->panel;
        product.columns = piece.count;
        product.c = b->scores + (key - b->first);
        product.ahead = look_ahead(&plan, &piece, 1, kernels);
        job->kernels->multiply(&product);
        if (b->keys.copy) exint_copy_past(job, &b->keys, key + piece.count, look_ahead(&plan, &piece, 2, kernels));
    }
}

static void weigh_piece(const block *b, const fetch_plan *plan, size_t key, const exint_cache_rows *piece,
                        exint_small_product *product) {
    const exint_attention_job *job = b->job;
    size_t copies = b->values.copy != NULL;
    product->ahead = look_ahead(plan, piece, 0, 1 + copies);
    product->b_pitch = (ptrdiff_t)job->width_pitch;
    if (b->kept) {
        product->b = b->kept->values + key * job->width_pitch;
    } else if (piece->bits == 32 && piece->size % job->kernels->lanes == 0 &&
               (product->rows <= FEW_LINES || is_dense(piece))) {
        product->b = (const float *)piece->data;
        product->b_pitch = piece->pitch / (ptrdiff_t)sizeof(float);
    } else {
        job->kernels->spread(piece, b->panel, job->width_pitch, look_ahead(plan, piece, 0, 2 + 2 * copies));
        product->b = b->panel;
        product->ahead = look_ahead(plan, piece, 1, 2 + 2 * copies);
    }
    job->kernels->multiply(product);
}

/* Adds the values from `first` to `end`, by their weights, to the results of some lines. */
static void weigh_values(block *b, size_t line, size_t lines, size_t first, size_t end, bool resumes) {
    const exint_attention_job *job = b->job;
    const fetch_plan plan = plan_fetching(b, b->values.runs, &b->next_keys);
    exint_small_product product = {.rows = lines,
                                   .columns = job->a->width,
                                   .c = b->results + line * job->width_pitch,
                                   .a_pitch = (ptrdiff_t)b->pitch,
                                   .c_pitch = (ptrdiff_t)job->width_pitch,
                                   .resumes = resumes};
    for (size_t key = first; key < end; key += product.depth, product.resumes = true) {
        exint_cache_rows piece = piece_of(&b->values, key, end, job->chunk_values);
        product.depth = piece.count;
        product.a = b->scores + line * b->pitch + (key - b->first);
        weigh_piece(b, &plan, key, &piece, &product);
        if (b->values.copy) exint_copy_past(job, &b->values, key + piece.count, look_ahead(&plan, &piece, 1, 2));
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
    float *y[EXINT_BLOCK_LINES], *results[EXINT_BLOCK_LINES];
    find_rows(b, EXINT_ATTENDED, b->results, job->width_pitch, y, results);
    const float *const *sums = (const float *const *)results;
    if (b->first < b->end && job->kernels->scale(b->lines, job->a->width, sums, 1, 0, y)) return;
    for (size_t line = 0; line < b->lines; line++) weigh_without_zeros(b, line);
    job->kernels->scale(b->lines, job->a->width, sums, 1, 0, y);
}

static void find_weights(block *b) {
    const exint_attention_job *job = b->job;
    exint_score_row rows[EXINT_BLOCK_LINES];
    size_t firsts[EXINT_BLOCK_LINES], counts[EXINT_BLOCK_LINES], seeing = 0;
    for (size_t line = 0; line < b->lines; line++) {
        if (seeing && job->sees_alike) {
            firsts[line] = firsts[0];
            rows[seeing] = rows[0];
        } else {
            firsts[line] = exint_find_visible_keys(job, b->entry, b->heads[line], b->tokens[line], &rows[seeing]);
        }
        counts[line] = rows[seeing].count;
        if (!counts[line]) continue;
        b->first = seeing++ ? exint_min(b->first, firsts[line]) : firsts[line];
        b->end = exint_max(b->end, firsts[line] + counts[line]);
    }
    if (!seeing) return;
    if (b->kept) {
        b->first -= b->first % job->kernels->panel_keys;
        keep_pieces(b);
    }
    b->pitch = exint_score_pitch(b->end - b->first);
    for (size_t line = 0, i = 0; line < b->lines; line++) {
        firsts[line] = counts[line] ? firsts[line] - b->first : 0;
        if (counts[line]) rows[i++].scores = b->scores + line * b->pitch + firsts[line];
    }
    gather_queries(b);
    multiply_keys(b);
    job->kernels->soften(&job->scoring, seeing, rows);
    for (size_t line = 0; line < b->lines; line++) {
        float *weights = b->scores + line * b->pitch;
        size_t end = firsts[line] + counts[line], all = b->end - b->first;
        if (firsts[line]) memset(weights, 0, firsts[line] * sizeof *weights);
        if (end < all) memset(weights + end, 0, (all - end) * sizeof *weights);
    }
}

/* Pieces are kept only of keys that lie in one run, so that all but the last are whole. */
static exint_kept_head *find_kept_head(const block *b, char *scratch, size_t head) {
    const exint_attention_job *job = b->job;
    size_t past = b->keys.runs[0].count, fresh = b->keys.runs[1].count;
    if (job->blocks == 1 || !job->kept_keys || past + fresh > job->kept_keys || (past && fresh)) return NULL;
    exint_kept_head *kept = (exint_kept_head *)(scratch + job->kept_at);
    if (kept->head != head)
        *kept = (exint_kept_head){.head = head,
                                  .keys = (float *)(scratch + job->kept_keys_at),
                                  .values = (float *)(scratch + job->kept_values_at)};
    return kept;
}

void exint_attend_block(const exint_attention_job *job, size_t head, size_t index, size_t thread) {
    char *scratch = exint_thread_scratch(job, thread);
    size_t heads = job->a->key_heads, entry = head / heads, first = index * job->block_lines;
    size_t next = exint_min(head + 1, job->a->batch * heads - 1);
    block b; /* not cleared, as it is large */
    b.job = job;
    b.entry = entry;
    b.lines = exint_min(job->block_lines, job->a->rows * job->group - first);
    b.first = b.end = b.pitch = 0;
    b.scores = (float *)scratch;
    b.queries = (float *)(scratch + job->queries_at);
    b.results = (float *)(scratch + job->results_at);
    b.panel = (float *)(scratch + job->panel_at);
    b.keys = exint_find_cached_head(job, entry, head % heads, 0);
    b.values = exint_find_cached_head(job, entry, head % heads, 1);
    b.next_keys = exint_find_cached_head(job, next / heads, next % heads, 0).runs[0];
    b.kept = find_kept_head(&b, scratch, head);
    for (size_t line = 0, token = first / job->group, member = first % job->group; line < b.lines; line++) {
        b.heads[line] = head % heads * job->group + member;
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

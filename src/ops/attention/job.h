/* What the parts of attention share. The queries that read one head of keys are its *lines*: those of the first token,
 * then of the second, and so on. They go through both products a *block* at a time. */
#ifndef EXINT_OPS_ATTENTION_JOB_H
#define EXINT_OPS_ATTENTION_JOB_H

#include "ops/attention.h"

/* Enough that fetching the keys again for each block costs little. */
enum { EXINT_BLOCK_LINES = 48 };

typedef struct {
    const exint_attention *a;
    const exint_attention_kernels *kernels;
    exint_isa isa;
    size_t group;                    /* query heads for each head of keys */
    size_t depth_pitch, width_pitch; /* of rows in scratch, in floats */
    size_t chunk_values;             /* the rows of values that are multiplied at a time */
    size_t score_floats;             /* that a thread has room for */
    size_t sight_heads, sight_rows;  /* 1 where all see the same; 0 without masks */
    size_t kept_keys;                /* the most that a thread can keep for all blocks of a head */
    exint_scoring scoring;           /* the same as the rules', but perhaps quicker */
    bool sees_alike;                 /* all of a sequence's queries have the same keys, masks and sink */
    bool streams;                    /* the present is too large for the caches to keep */

    /* Offsets in the scratch, which begins with the sequences, and in each thread's part, which begins with scores. */
    size_t sights_at, threads_at, queries_at, results_at, panel_at, kept_at, kept_keys_at, kept_values_at, thread_bytes;

    /* For one run. */
    void *const *data;
    const exint_sequence *sequences;
    char *scratch;
    size_t block_lines, blocks, tasks;
} exint_attention_job;

/* NULL for an operand that is absent. */
static inline void *exint_attention_row(const exint_attention_job *job, int operand, size_t size, size_t entry,
                                        size_t head, size_t row) {
    const exint_attention_strides *s = &job->a->strides[operand];
    if (!exint_attention_has(job->a, operand)) return NULL;
    return (char *)job->data[operand] +
           ((ptrdiff_t)entry * s->batch + (ptrdiff_t)head * s->head + (ptrdiff_t)row * s->row) * (ptrdiff_t)size;
}

static inline char *exint_thread_scratch(const exint_attention_job *job, size_t thread) {
    return job->scratch + job->threads_at + thread * job->thread_bytes;
}

static inline size_t exint_sequence_keys(const exint_sequence *s) { return s->past_length + s->new_length; }

/* Where a token stands among the keys. It is negative if there are more queries than keys to end with. */
static inline ptrdiff_t exint_token_place(const exint_attention *a, const exint_sequence *s, size_t token) {
    if (a->rules.causality == EXINT_AT_END) return (ptrdiff_t)(exint_sequence_keys(s) + token) - (ptrdiff_t)a->rows;
    return (ptrdiff_t)(s->past_length + token);
}

/* Leaves room for a panel that begins at the last key, and is an odd number of cache lines. */
static inline size_t exint_score_pitch(size_t keys) { return exint_round_up(keys + EXINT_WIDEST, 16) | 16; }

/* cache.c. A head's keys or values lie in two runs, of which either may be empty. */
typedef struct {
    exint_cache_rows runs[2];
    char *copy; /* NULL, or where the first run has yet to be copied */
    ptrdiff_t copy_pitch;
    size_t copied;
} exint_cached_head;

exint_status exint_describe_sequences(const exint_attention_job *job, exint_sequence *sequences, exint_error *error);
exint_status exint_check_sequences(const exint_attention_job *job, exint_error *error);
void exint_rotate_token(const exint_attention_job *job, size_t entry, size_t token, const float *x, float *y);
void exint_store_new_rows(const exint_attention_job *job, size_t entry, size_t head, size_t thread);

/* `part` is 0 for the keys and 1 for the values. */
exint_cached_head exint_find_cached_head(const exint_attention_job *job, size_t entry, size_t head, int part);

/* Copies the past up to that row, if it is to be copied. */
void exint_copy_past(const exint_attention_job *job, exint_cached_head *head, size_t end, exint_lookahead ahead);

/* sight.c. The first fills in one of the job's batch * sight_heads * sight_rows sights, for the second to read. */
void exint_survey_masks(const exint_attention_job *job, size_t index);

/* Sets all but the row's scores, and gives its first key. Its count is 0 if the query sees no key. */
size_t exint_find_visible_keys(const exint_attention_job *job, size_t entry, size_t head, size_t token,
                               exint_score_row *row);

/* block.c. A thread's copy of some of a head's keys, turned, and of their values, spread. Heads are counted through the
 * whole batch. */
typedef struct {
    size_t head; /* SIZE_MAX when a run begins */
    size_t first, end;
    float *keys, *values;
} exint_kept_head;

void exint_attend_block(const exint_attention_job *job, size_t head, size_t index, size_t thread);

#endif

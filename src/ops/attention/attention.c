/* Lays out the scratch, and shares out the work: first the new rows and the masks, then the blocks. */
#include "base/tasks.h"
#include "ops/attention/job.h"
#include "ops/gemm/partition.h"
#include "ops/ranges.h"

#include <math.h>

enum {
    WHOLE_BLOCK_KEYS = 8192, /* with more keys than this blocks get shorter, so that the scratch stops growing */
    TILE_LINES = 6,          /* whole tiles on every instruction set */
    KEPT_BYTES = 4 << 20,    /* for each thread; a longer head is turned again for each block */
    CHUNK_BYTES = 16 << 10,  /* half the first level of cache */
    /* A model has tens of layers, so presents of this size do not last in the caches until the next token. */
    STREAMED_BYTES = 512 << 10,
    OWN_TASK_CYCLES = 30000 /* blocks that take this long are shared out one by one, as causal ones differ in size */
};

static bool has_masks(const exint_attention *a) {
    return exint_attention_has(a, EXINT_MASK) || exint_attention_has(a, EXINT_CONDITION);
}

static size_t count_sights(const exint_attention_job *job) {
    return exint_checked_mul(job->a->batch, exint_checked_mul(job->sight_heads, job->sight_rows));
}

static size_t reserve_floats(size_t *total, size_t rows, size_t columns) {
    return exint_reserve(total, exint_checked_mul(exint_checked_mul(rows, columns), sizeof(float)));
}

/* Gives the size of the scratch. */
static size_t lay_out(const exint_context *context, const exint_attention *a, exint_attention_job *job) {
    assert(a->batch > 0 && a->key_heads > 0 && a->heads % a->key_heads == 0);
    assert(a->rows > 0 && a->depth > 0 && a->width > 0);
    *job = (exint_attention_job){.a = a,
                                 .kernels = exint_attention_kernels_for(context->isa),
                                 .isa = context->isa,
                                 .group = a->heads / a->key_heads,
                                 .depth_pitch = exint_round_up(a->depth, EXINT_ATTENTION_GRANULE),
                                 .width_pitch = exint_round_up(a->width, EXINT_ATTENTION_GRANULE)};
    job->chunk_values = exint_max(CHUNK_BYTES / sizeof(float) / job->width_pitch, 16);
    job->streams = a->batch * a->key_heads * a->past_rows * (a->depth + a->width) * sizeof(float) >= STREAMED_BYTES;
    if (has_masks(a)) {
        const exint_attention_strides *mask = &a->strides[EXINT_MASK], *condition = &a->strides[EXINT_CONDITION];
        job->sight_heads = mask->head || condition->head ? a->heads : 1;
        job->sight_rows = mask->row || condition->row || a->rules.causality ? a->rows : 1;
    }
    job->sees_alike = (!a->rules.causality || a->rows == 1) && job->sight_heads <= 1 && job->sight_rows <= 1 &&
                      !exint_attention_has(a, EXINT_SINKS);
    size_t lines = exint_min(a->rows * job->group, EXINT_BLOCK_LINES), total = 0;
    job->score_floats = exint_max(lines * exint_score_pitch(exint_min(a->most_keys, WHOLE_BLOCK_KEYS)),
                                  exint_checked_mul(exint_min(lines, TILE_LINES), exint_score_pitch(a->most_keys)));
    reserve_floats(&job->thread_bytes, 1, job->score_floats);
    job->queries_at = reserve_floats(&job->thread_bytes, lines, job->depth_pitch);
    job->results_at = reserve_floats(&job->thread_bytes, lines, job->width_pitch);
    job->panel_at =
        reserve_floats(&job->thread_bytes, 1,
                       exint_max(job->kernels->panel_keys * job->depth_pitch, job->chunk_values * job->width_pitch));
    if (a->rows * job->group > EXINT_BLOCK_LINES) {
        size_t most = KEPT_BYTES / sizeof(float) / (job->depth_pitch + job->width_pitch);
        job->kept_keys = exint_round_up(exint_min(a->most_keys, most), EXINT_WIDEST);
        job->kept_at = exint_reserve(&job->thread_bytes, sizeof(exint_kept_head));
        job->kept_keys_at = reserve_floats(&job->thread_bytes, job->kept_keys, job->depth_pitch);
        job->kept_values_at = reserve_floats(&job->thread_bytes, job->kept_keys, job->width_pitch);
    }

    exint_reserve(&total, exint_checked_mul(a->batch, sizeof(exint_sequence)));
    job->sights_at = exint_reserve(&total, exint_checked_mul(count_sights(job), sizeof(exint_sight)));
    job->threads_at = exint_reserve(&total, exint_checked_mul(job->thread_bytes, context->threads));
    return total;
}

size_t exint_attention_scratch_bytes(const exint_context *context, const exint_attention *attention) {
    exint_attention_job job;
    return lay_out(context, attention, &job);
}

static void store_task(const void *argument, size_t task, size_t thread) {
    const exint_attention_job *job = argument;
    size_t heads = job->a->key_heads;
    exint_interval share = exint_cut_part(job->a->batch * heads, 1, job->tasks, task);
    for (size_t i = share.first; i < share.first + share.count; i++)
        exint_store_new_rows(job, i / heads, i % heads, thread);
}

static void survey_range(const void *job, size_t first, size_t count) {
    for (size_t i = first; i < first + count; i++) exint_survey_masks(job, i);
}

static void attend_task(const void *argument, size_t task, size_t thread) {
    const exint_attention_job *job = argument;
    exint_interval share = exint_cut_part(job->a->batch * job->a->key_heads * job->blocks, 1, job->tasks, task);
    for (size_t i = share.first; i < share.first + share.count; i++)
        exint_attend_block(job, i / job->blocks, i % job->blocks, thread);
}

/* No bit depends on how the lines are cut. */
static void cut_into_blocks(const exint_context *context, exint_attention_job *job) {
    const exint_attention *a = job->a;
    size_t lines = a->rows * job->group, heads = a->batch * a->key_heads, longest = 0;
    double keys = 0;
    for (size_t entry = 0; entry < a->batch; entry++) {
        longest = exint_max(longest, exint_sequence_keys(&job->sequences[entry]));
        keys += (double)exint_sequence_keys(&job->sequences[entry]);
    }
    /* Fetching a key takes as long as multiplying it with a few lines. */
    double cycles = keys * (double)(a->key_heads * (lines + TILE_LINES)) * (double)(a->depth + a->width) /
                    (double)(2 * job->kernels->lanes);
    size_t worth = exint_task_count(context->threads, cycles, heads * lines);
    size_t most = exint_min(job->score_floats / exint_score_pitch(longest), exint_min(lines, EXINT_BLOCK_LINES));
    assert(most > 0 && heads > 0);
    size_t blocks = exint_divide_up(exint_min(worth, context->threads), heads);
    if (lines > most) blocks = exint_max(blocks, exint_divide_up(lines, most));
    if (lines > most && worth > 1 && heads < worth)
        blocks = exint_round_up(blocks, exint_parts_for_balance(heads, context->threads));
    job->block_lines = exint_divide_up(lines, exint_max(blocks, 1));
    if (job->block_lines > TILE_LINES) job->block_lines = exint_min(exint_round_up(job->block_lines, TILE_LINES), most);
    job->blocks = exint_divide_up(lines, job->block_lines);
    size_t all = heads * job->blocks;
    job->tasks = worth > 1 && cycles >= (double)all * OWN_TASK_CYCLES ? all : exint_min(worth, all);
}

/* Dividing by a power of two is multiplying by its reciprocal. */
static exint_scoring without_division(exint_scoring s) {
    int exponent;
    if (s.factor != 1 || frexpf(s.divisor, &exponent) != 0.5F || !isnormal(1 / s.divisor)) return s;
    s.factor = 1 / s.divisor;
    s.divisor = 1;
    return s;
}

exint_status exint_attend(const exint_context *context, const exint_attention *attention,
                          void *const data[EXINT_ATTENTION_OPERANDS], const exint_sequence *sequences, void *scratch,
                          exint_error *error) {
    const exint_attention *a = attention;
    exint_attention_job job;
    lay_out(context, a, &job);
    job.scoring = without_division(a->rules.scoring);
    job.data = data;
    job.scratch = scratch;
    job.sequences = sequences ? sequences : scratch;
    if (!sequences) EXINT_TRY(exint_describe_sequences(&job, scratch, error));
    EXINT_TRY(exint_check_sequences(&job, error));

    if (sequences || exint_attention_has(a, EXINT_PRESENT_KEYS)) {
        size_t heads = a->batch * a->key_heads, rows = exint_max(a->new_keys + 1, a->present_rows - a->past_rows);
        job.tasks = exint_min(exint_range_count(context, heads, rows * (a->depth + a->width) * sizeof(float)), heads);
        exint_pool_run(context->pool, store_task, &job, job.tasks);
    }
    if (has_masks(a))
        exint_for_ranges(context, survey_range, &job, count_sights(&job), a->mask_columns * sizeof(float));
    cut_into_blocks(context, &job);
    for (size_t thread = 0; job.kept_keys && thread < context->threads; thread++)
        ((exint_kept_head *)(exint_thread_scratch(&job, thread) + job.kept_at))->head = SIZE_MAX;
    exint_pool_run(context->pool, attend_task, &job, job.tasks);
    return EXINT_OK;
}

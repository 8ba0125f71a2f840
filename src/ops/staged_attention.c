/* A task has a part of one matrix's rows. It packs the keys and the values, and takes its rows through both products a
 * block at a time; between those, fewer rows go through all the stages at a time. */
#include "ops/staged_attention.h"

#include "base/tasks.h"
#include "ops/gemm/partition.h"
#include "ops/reduce.h"

enum {
    BLOCK_BYTES = 96 << 10, /* of scores, which share the second level of cache with the keys and values */
    LEAST_BLOCK_ROWS = 24,
    STAGE_ELEMENTS = 2048,
    SCORE_CYCLES = 6
};

static size_t rows_of(const exint_staged_attention *a) { return (size_t)a->scores.dims[a->scores.rank - 2]; }
static size_t keys_of(const exint_staged_attention *a) { return (size_t)a->scores.dims[a->scores.rank - 1]; }

static size_t size_of_scores(const exint_staged_attention *a, size_t index) {
    return index ? a->stages[index - 1].result_size : a->first_size;
}

/* A product's result or left side is kept for the whole block. */
static bool spans_block(const exint_staged_attention *a, size_t index) { return index == 0 || index == a->stage_count; }

exint_status exint_finish_staged_attention(exint_context *context, const exint_product_problem *first,
                                           const exint_product_problem *second, exint_staged_attention *attention,
                                           exint_error *error) {
    exint_staged_attention *a = attention;
    size_t rows = rows_of(a), keys = keys_of(a), matrices = first->count;
    size_t worth = exint_task_count(context->threads, (double)exint_shape_count(&a->scores) * SCORE_CYCLES, SIZE_MAX);
    a->parts = worth > matrices ? exint_parts_for_balance(matrices, context->threads) : 1;
    a->parts = exint_min(a->parts, exint_divide_up(rows, LEAST_BLOCK_ROWS));
    size_t row_bytes = keys * (a->first_size + size_of_scores(a, a->stage_count)), shortest = rows / a->parts;
    size_t blocks = exint_divide_up(shortest, exint_max(BLOCK_BYTES / row_bytes, LEAST_BLOCK_ROWS));
    a->block_rows = exint_divide_up(exint_divide_up(rows, a->parts), blocks);
    a->block_rows = exint_min(a->block_rows, shortest);
    a->stage_rows = exint_min(exint_divide_up(STAGE_ELEMENTS, keys), a->block_rows);
    for (size_t i = 0; i <= a->stage_count; i++)
        a->scores_at[i] = exint_reserve(&a->thread_bytes, (spans_block(a, i) ? a->block_rows : a->stage_rows) * keys *
                                                              size_of_scores(a, i));
    exint_reserve(&a->scratch_bytes, exint_checked_mul(a->thread_bytes, context->threads));
    for (size_t i = 0; i < 2; i++) {
        a->problems[i] = i ? *second : *first;
        a->problems[i].rows = a->block_rows;
        a->problems[i].is_by_hand = true;
        a->problems[i].splits = i == 1; /* a row of weights adds up to 1 */
        EXINT_TRY(exint_product_create(context, &a->problems[i], &a->products[i], error));
        a->products_at[i] = exint_reserve(&a->scratch_bytes, exint_product_scratch_bytes(a->products[i]));
    }
    return EXINT_OK;
}

typedef struct {
    const exint_staged_attention *a;
    exint_context alone; /* for loops that stay on their thread */
    exint_product_io io[2];
    char *const *tensors;
    char *scratch;
} job;

/* Some rows of a block. */
typedef struct {
    char *scratch;
    size_t matrix, block_start, first, count; /* `first` counts from the block's start */
} rows;

static char *scores_of(const exint_staged_attention *a, const rows *r, size_t index) {
    size_t skipped = spans_block(a, index) ? r->first : 0;
    return r->scratch + a->scores_at[index] + skipped * keys_of(a) * size_of_scores(a, index);
}

static char *find_input(const job *j, const rows *r, const exint_stage_input *input) {
    const exint_shape *shape = &j->a->scores;
    if (input->is_scores) return scores_of(j->a, r, input->index);
    char *at = j->tensors[input->index] + (ptrdiff_t)(r->block_start + r->first) * input->strides[shape->rank - 2];
    int axis = shape->rank - 3;
    for (ptrdiff_t rest = (ptrdiff_t)r->matrix; rest > 0; rest /= shape->dims[axis--])
        at += rest % shape->dims[axis] * input->strides[axis];
    return at;
}

static void run_stage(const job *j, const rows *r, size_t index) {
    const exint_stage *stage = &j->a->stages[index];
    size_t keys = keys_of(j->a);
    char *data[EXINT_LOOP_OPERANDS] = {scores_of(j->a, r, index + 1)};
    bool is_dense = true;
    for (size_t i = 0; i < stage->input_count; i++) {
        data[i + 1] = find_input(j, r, &stage->inputs[i]);
        is_dense &= stage->inputs[i].is_scores;
    }
    if (!stage->row) {
        exint_softmax(&j->alone, r->count, keys, (const float *)data[1], (float *)data[0]);
    } else if (is_dense) {
        stage->row(r->count * keys, data[0], (const void *const *)&data[1], stage->params);
    } else {
        exint_loop loop = {.rank = 2, .axes = {{.size = r->count}, {.size = keys}}, .operands = stage->input_count + 1};
        for (size_t i = 0; i < loop.operands; i++) {
            const exint_stage_input *input = i ? &stage->inputs[i - 1] : NULL;
            size_t size = loop.element_sizes[i] = input ? input->size : stage->result_size;
            const ptrdiff_t dense[] = {(ptrdiff_t)(keys * size), (ptrdiff_t)size};
            const ptrdiff_t *strides = input && !input->is_scores ? &input->strides[j->a->scores.rank - 2] : dense;
            for (size_t axis = 0; axis < 2; axis++) loop.axes[axis].strides[i] = strides[axis];
        }
        exint_loop_simplify(&loop);
        exint_for_each(&j->alone, &loop, data, stage->row, stage->params);
    }
}

static void run_block(const job *j, size_t matrix, size_t start, size_t thread) {
    const exint_staged_attention *a = j->a;
    const exint_product_problem *first = &a->problems[0], *second = &a->problems[1];
    rows r = {.scratch = j->scratch + thread * a->thread_bytes, .matrix = matrix, .block_start = start};
    ptrdiff_t queries = j->io[0].offsets[matrix].a + (ptrdiff_t)(start * first->a_pitch);
    ptrdiff_t results = j->io[1].offsets[matrix].c + (ptrdiff_t)(start * second->c_pitch);
    exint_product_multiply(a->products[0], &j->io[0], thread,
                           (const char *)j->io[0].a + queries * (ptrdiff_t)exint_type_size(first->a_type),
                           r.scratch + a->scores_at[0]);
    for (; r.first < a->block_rows; r.first += r.count) {
        r.count = exint_min(a->stage_rows, a->block_rows - r.first);
        for (size_t i = 0; i < a->stage_count; i++) run_stage(j, &r, i);
    }
    exint_product_multiply(a->products[1], &j->io[1], thread, r.scratch + a->scores_at[a->stage_count],
                           (char *)j->io[1].c + results * (ptrdiff_t)exint_type_size(j->io[1].epilogue->output_type));
}

/* All blocks have one size, so the last may repeat a few rows. */
static void run_part(const void *argument, size_t task, size_t thread) {
    const job *j = argument;
    const exint_staged_attention *a = j->a;
    size_t matrix = task / a->parts;
    exint_interval part = exint_cut_part(rows_of(a), 1, a->parts, task % a->parts);
    for (size_t i = 0; i < 2; i++) exint_product_take_right(a->products[i], &j->io[i], matrix, thread);
    for (size_t done = 0; done < part.count; done += a->block_rows)
        run_block(j, matrix, part.first + exint_min(done, part.count - a->block_rows), thread);
}

void exint_attend_in_stages(const exint_context *context, const exint_staged_attention *attention,
                            const exint_product_io io[2], char *const *tensors, void *scratch) {
    job j = {.a = attention,
             .alone = {.threads = 1, .machine = context->machine, .isa = context->isa},
             .io = {io[0], io[1]},
             .tensors = tensors,
             .scratch = scratch};
    for (size_t i = 0; i < 2; i++) j.io[i].scratch = j.scratch + attention->products_at[i];
    exint_pool_run(context->pool, run_part, &j, attention->problems->count * attention->parts);
}

#include "ops/each.h"

#include "base/size.h"
#include "ops/copy.h"

typedef struct {
    exint_row_fn *row;
    const void *params;
} function;

typedef struct {
    _Alignas(EXINT_CACHE_LINE) char bytes[EXINT_CHUNK * sizeof(double)];
    const char *source; /* what the bytes are a copy of: a broadcast operand is often the same chunk again */
    size_t rows, columns;
} staging;

static bool is_dense(const exint_tile *tile, size_t operand, size_t size) {
    return tile->columns.strides[operand] == (ptrdiff_t)size &&
           (tile->rows.size == 1 || tile->rows.strides[operand] == (ptrdiff_t)(tile->columns.size * size));
}

/* Copies an input to its staging area, or the output from its own. */
static void transfer(const exint_tile *chunk, size_t operand, size_t size, staging *stage) {
    size_t strided = operand != 0, dense = !strided;
    exint_tile copy = {.rows.size = chunk->rows.size, .columns.size = chunk->columns.size};
    copy.data[strided] = chunk->data[operand];
    copy.rows.strides[strided] = chunk->rows.strides[operand];
    copy.columns.strides[strided] = chunk->columns.strides[operand];
    copy.data[dense] = stage->bytes;
    copy.rows.strides[dense] = (ptrdiff_t)(chunk->columns.size * size);
    copy.columns.strides[dense] = (ptrdiff_t)size;
    exint_copy_tile(&copy, size);
}

/* Whether the input's chunk is the start of what is staged. */
static bool holds(const staging *stage, const exint_tile *chunk, size_t operand) {
    if (stage->source != chunk->data[operand] || stage->rows < chunk->rows.size) return false;
    return chunk->rows.size == 1 ? stage->columns >= chunk->columns.size : stage->columns == chunk->columns.size;
}

static void run_chunk(const exint_tile *chunk, const exint_loop *loop, const function *f, staging *stages) {
    const void *x[EXINT_LOOP_OPERANDS - 1];
    for (size_t i = 1; i < loop->operands; i++) {
        staging *stage = &stages[i];
        x[i - 1] = chunk->data[i];
        if (is_dense(chunk, i, loop->element_sizes[i])) continue;
        x[i - 1] = stage->bytes;
        if (holds(stage, chunk, i)) continue;
        transfer(chunk, i, loop->element_sizes[i], stage);
        stage->source = chunk->data[i], stage->rows = chunk->rows.size, stage->columns = chunk->columns.size;
    }
    bool direct = is_dense(chunk, 0, loop->element_sizes[0]);
    f->row(chunk->rows.size * chunk->columns.size, direct ? chunk->data[0] : stages[0].bytes, x, f->params);
    if (!direct) transfer(chunk, 0, loop->element_sizes[0], &stages[0]);
}

static void run_tile(const exint_tile *tile, const exint_loop *loop, const void *job) {
    enum { LONG_ROW = 128 }; /* worth a call of its own, if that saves a copy */
    staging stages[EXINT_LOOP_OPERANDS];
    bool dense_rows = tile->columns.size >= LONG_ROW;
    for (size_t i = 0; i < loop->operands; i++) {
        stages[i].source = NULL;
        stages[i].rows = stages[i].columns = 0;
        dense_rows &= tile->columns.strides[i] == (ptrdiff_t)loop->element_sizes[i];
    }
    size_t columns = dense_rows ? tile->columns.size : exint_min(tile->columns.size, EXINT_CHUNK);
    size_t rows = dense_rows ? 1 : EXINT_CHUNK / columns;
    exint_tile chunk = *tile;
    for (size_t r = 0; r < tile->rows.size; r += rows)
        for (size_t c = 0; c < tile->columns.size; c += columns) {
            chunk.rows.size = exint_min(rows, tile->rows.size - r);
            chunk.columns.size = exint_min(columns, tile->columns.size - c);
            for (size_t i = 0; i < loop->operands; i++)
                chunk.data[i] =
                    tile->data[i] + (ptrdiff_t)r * tile->rows.strides[i] + (ptrdiff_t)c * tile->columns.strides[i];
            run_chunk(&chunk, loop, job, stages);
        }
}

void exint_for_each(const exint_context *context, const exint_loop *loop, char *const *data, exint_row_fn *row,
                    const void *params) {
    exint_loop_run(context, loop, SIZE_MAX, data, run_tile, &(function){row, params});
}

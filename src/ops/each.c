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

static void run_chunk(const exint_tile *chunk, const exint_loop *loop, const function *f, staging *stages) {
    const void *x[EXINT_LOOP_OPERANDS - 1];
    for (size_t i = 1; i < loop->operands; i++) {
        staging *stage = &stages[i];
        x[i - 1] = chunk->data[i];
        if (is_dense(chunk, i, loop->element_sizes[i])) continue;
        x[i - 1] = stage->bytes;
        if (stage->source == chunk->data[i] && stage->rows >= chunk->rows.size && stage->columns == chunk->columns.size)
            continue;
        transfer(chunk, i, loop->element_sizes[i], stage);
        stage->source = chunk->data[i], stage->rows = chunk->rows.size, stage->columns = chunk->columns.size;
    }
    bool direct = is_dense(chunk, 0, loop->element_sizes[0]);
    f->row(chunk->rows.size * chunk->columns.size, direct ? chunk->data[0] : stages[0].bytes, x, f->params);
    if (!direct) transfer(chunk, 0, loop->element_sizes[0], &stages[0]);
}

/* For long rows along which each operand is dense or does not change. A short stretch of the latter serves all along.
 */
static void run_long_rows(const exint_tile *tile, const exint_loop *loop, const function *f, staging *stages) {
    enum { STRETCH = 128 };
    const size_t columns = tile->columns.size;
    size_t piece = columns;
    for (size_t i = 1; i < loop->operands; i++)
        if (!tile->columns.strides[i])
            piece =
                exint_min(piece, tile->rows.strides[i] && columns < 4 * (size_t)EXINT_CHUNK ? STRETCH : EXINT_CHUNK);
    for (ptrdiff_t r = 0; r < (ptrdiff_t)tile->rows.size; r++) {
        char *y = tile->data[0] + r * tile->rows.strides[0];
        const void *x[EXINT_LOOP_OPERANDS - 1];
        for (size_t i = 1; i < loop->operands; i++) {
            x[i - 1] = tile->data[i] + r * tile->rows.strides[i];
            if (tile->columns.strides[i]) continue;
            if (!r || tile->rows.strides[i]) exint_fill(stages[i].bytes, piece, x[i - 1], loop->element_sizes[i]);
            x[i - 1] = stages[i].bytes;
        }
        for (size_t c = 0; c < columns; c += piece) {
            f->row(exint_min(piece, columns - c), y + c * loop->element_sizes[0], x, f->params);
            for (size_t i = 1; i < loop->operands && columns - c > piece; i++)
                x[i - 1] = (const char *)x[i - 1] + (ptrdiff_t)piece * tile->columns.strides[i];
        }
    }
}

static void run_tile(const exint_tile *tile, const exint_loop *loop, const void *job) {
    enum { LONG_ROW = 128 }; /* worth a call of its own, if that saves a copy */
    staging stages[EXINT_LOOP_OPERANDS];
    bool has_long_rows = tile->columns.size >= (loop->element_sizes[0] == 8 ? LONG_ROW / 2 : LONG_ROW);
    for (size_t i = 0; i < loop->operands; i++) {
        stages[i].source = NULL;
        stages[i].rows = stages[i].columns = 0;
        has_long_rows &=
            tile->columns.strides[i] == (ptrdiff_t)loop->element_sizes[i] || (i && !tile->columns.strides[i]);
    }
    if (has_long_rows) {
        run_long_rows(tile, loop, job, stages);
        return;
    }
    size_t columns = exint_min(tile->columns.size, EXINT_CHUNK), rows = EXINT_CHUNK / columns;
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

void exint_for_each_in_tile(const exint_tile *tile, const exint_loop *loop, exint_row_fn *row, const void *params) {
    run_tile(tile, loop, &(function){row, params});
}

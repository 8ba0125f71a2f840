#include "ops/loop.h"

#include "base/size.h"
#include "ops/ranges.h"

#include <stdlib.h>

static bool continues(const exint_loop_axis *outer, const exint_loop_axis *inner, size_t operands) {
    for (size_t i = 0; i < operands; i++)
        if (outer->strides[i] != inner->strides[i] * (ptrdiff_t)inner->size) return false;
    return true;
}

void exint_loop_simplify(exint_loop *loop) {
    exint_loop_axis sorted[EXINT_MAX_RANK];
    int count = 0;
    for (int i = 0; i < loop->rank; i++) {
        if (loop->axes[i].size == 1) continue;
        int at = count++;
        for (; at > 0 && llabs(sorted[at - 1].strides[0]) < llabs(loop->axes[i].strides[0]); at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = loop->axes[i];
    }
    loop->rank = 0;
    for (int i = 0; i < count; i++) {
        if (loop->rank && continues(&loop->axes[loop->rank - 1], &sorted[i], loop->operands))
            sorted[i].size *= loop->axes[--loop->rank].size;
        loop->axes[loop->rank++] = sorted[i];
    }
    if (loop->rank == 0) {
        loop->axes[0].size = 1;
        for (size_t i = 0; i < loop->operands; i++) loop->axes[0].strides[i] = (ptrdiff_t)loop->element_sizes[i];
    }
    if (loop->rank >= 2) return;
    loop->axes[1] = loop->axes[0];
    loop->axes[0] = (exint_loop_axis){.size = 1};
    loop->rank = 2;
}

typedef struct {
    const exint_loop *loop;
    size_t extents[EXINT_MAX_RANK], tiles[EXINT_MAX_RANK]; /* of one tile, and how many, along each axis */
    char *const *data;
    exint_tile_fn *run;
    const void *job;
} tiling;

static void run_tiles(const void *job, size_t first, size_t count) {
    const tiling *t = job;
    const exint_loop *loop = t->loop;
    int last = loop->rank - 1;
    for (size_t index = first; index < first + count; index++) {
        exint_tile tile = {.rows = loop->axes[last - 1], .columns = loop->axes[last]};
        for (size_t i = 0; i < loop->operands; i++) tile.data[i] = t->data[i];
        size_t rest = index;
        for (int axis = last; axis >= 0; rest /= t->tiles[axis--]) {
            size_t start = rest % t->tiles[axis] * t->extents[axis];
            for (size_t i = 0; i < loop->operands; i++) tile.data[i] += (ptrdiff_t)start * loop->axes[axis].strides[i];
            size_t size = exint_min(t->extents[axis], loop->axes[axis].size - start);
            if (axis == last) tile.columns.size = size;
            if (axis == last - 1) tile.rows.size = size;
        }
        t->run(&tile, loop, t->job);
    }
}

/* Large tiles spread the cost of finding one, but a loop needs as many as it is worth tasks. */
static size_t tile_elements(const exint_context *context, const exint_loop *loop, size_t element_bytes) {
    enum { FEWEST = 512, MOST = 8192 };
    size_t elements = 1;
    for (int axis = 0; axis < loop->rank; axis++) elements *= loop->axes[axis].size;
    size_t per_task = exint_divide_up(elements, exint_range_count(context, elements, element_bytes));
    return per_task == elements ? MOST : exint_min(exint_round_up(per_task, FEWEST), MOST);
}

/* If the last two axes would make tiny tiles, the nearest axis that is long takes the place of the first of them. */
static exint_loop with_enough_rows(const exint_loop *given) {
    enum { TINY = 128 };
    exint_loop loop = *given;
    int rows = loop.rank - 2, longer = rows;
    for (int axis = rows - 1; axis >= 0 && loop.axes[longer].size * loop.axes[rows + 1].size < TINY; axis--)
        if (loop.axes[axis].size > loop.axes[longer].size) longer = axis;
    for (int axis = longer; axis < rows; axis++) loop.axes[axis] = given->axes[axis + 1];
    loop.axes[rows] = given->axes[longer];
    return loop;
}

void exint_loop_run(const exint_context *context, const exint_loop *loop, size_t columns, char *const *data,
                    exint_tile_fn *run, const void *job) {
    enum { ROW_MULTIPLE = 16 }; /* the side of the squares that a copy transposes */
    const exint_loop ordered = with_enough_rows(loop);
    loop = &ordered;
    tiling t = {.loop = loop, .data = data, .run = run, .job = job};
    int last = loop->rank - 1;
    size_t element_bytes = 0;
    for (size_t i = 0; i < loop->operands; i++) element_bytes += loop->element_sizes[i];
    size_t wanted = tile_elements(context, loop, element_bytes), count = 1, elements = 1;
    for (int axis = last; axis >= 0; axis--) {
        size_t size = loop->axes[axis].size, most = 1;
        if (size == 0) return;
        if (axis == last) most = exint_min(columns, wanted);
        if (axis == last - 1) most = wanted / elements;
        if (most > ROW_MULTIPLE) most -= most % ROW_MULTIPLE;
        elements *= t.extents[axis] = exint_min(size, most);
        count *= t.tiles[axis] = exint_divide_up(size, t.extents[axis]);
    }
    exint_for_ranges(context, run_tiles, &t, count, elements * element_bytes);
}

/* The packer and the partitioner of ops/gemm/. The other checks cover its loops, through their callers. */
#include "check.h"

#include "ops/gemm/gemm.h"

#include <string.h>

/* A right operand whose segments follow each other, with the strides of one of the packer's three ways. */
typedef struct {
    exint_panels panels;
    size_t size, elements; /* of one element, and in one segment of a column */
    const uint8_t *data;
    size_t column_stride, depth_stride;
    int32_t *shifts;
} operand;

static operand random_operand(const check *t) {
    exint_type type = check_one_in(3) ? EXINT_FLOAT32 : EXINT_UINT8;
    operand o = {.size = exint_type_size(type), .elements = check_size(1, check_one_in(4) ? 600 : 40)};
    size_t columns = check_size(1, 150), segments = check_size(1, 3), depth = segments * o.elements;
    o.panels = exint_lay_out_panels((exint_panels){
        .isa = t->isa, .type = type, .columns = columns, .segments = segments, .segment_depth = o.elements * o.size});
    const size_t strides[][2] = {{depth, 1}, {1, columns}, {2 * depth, 2}};
    o.column_stride = strides[t->index % 3][0] * o.size;
    o.depth_stride = strides[t->index % 3][1] * o.size;
    o.data = check_filled(type, 2 * columns * depth, CHECK_RANDOM, 0);
    if (type != EXINT_FLOAT32 && check_one_in(2)) {
        o.shifts = check_buffer(columns * sizeof *o.shifts);
        for (size_t c = 0; c < columns; c++) o.shifts[c] = (int32_t)check_between(-128, 255);
    }
    return o;
}

static const uint8_t *element_at(const operand *o, size_t column, size_t segment, size_t element) {
    return o->data + column * o->column_stride + (segment * o->elements + element) * o->depth_stride;
}

static void pack_plainly(const operand *o, uint8_t *matrix) {
    const exint_panels *p = &o->panels;
    size_t nr = p->kernel->nr, kr = p->kernel->kr_bytes;
    for (size_t c = 0; c < p->columns; c++) {
        size_t width = exint_round_up(exint_panel_columns(p, c / nr), p->kernel->lanes);
        uint8_t *column = matrix + c / nr * p->panel_bytes + c % nr * kr;
        for (size_t s = 0; s < p->segments; s++)
            for (size_t i = 0; i < p->segment_depth; i++) {
                size_t k = s * p->segment_pitch + i;
                int32_t byte = element_at(o, c, s, i / o->size)[i % o->size] - (o->shifts ? o->shifts[c] : 0);
                column[k / kr * width * kr + k % kr] = (uint8_t)byte;
            }
    }
}

/* In rectangles of random sizes, into memory that holds other bytes. */
CHECK(packing, 150) {
    const operand o = random_operand(t);
    const exint_panels *p = &o.panels;
    size_t lanes = p->kernel->lanes, bytes = exint_round_up(p->columns, lanes) * p->depth;
    uint8_t *want = memset(check_buffer(bytes), 0, bytes), *got = check_buffer(bytes);
    pack_plainly(&o, want);
    for (size_t c = 0, columns; c < p->columns; c += columns) {
        columns = exint_min(lanes * check_size(1, 12), p->columns - c);
        for (size_t s = 0; s < p->segments; s++)
            for (size_t e = 0, elements; e < o.elements; e += elements) {
                elements = check_one_in(2) ? o.elements - e : check_size(1, o.elements - e);
                exint_panel_source source = {.first_column = c,
                                             .columns = columns,
                                             .first_depth = s * p->segment_pitch + e * o.size,
                                             .depth = elements * o.size,
                                             .data = element_at(&o, c, s, e),
                                             .column_stride = (ptrdiff_t)o.column_stride,
                                             .depth_stride = (ptrdiff_t)o.depth_stride,
                                             .shifts = o.shifts ? o.shifts + c : NULL};
                exint_pack_panels(p, &source, got);
            }
    }
    check_equal("panels", EXINT_UINT8, want, got, bytes);
}

CHECK(partitions_cover_their_work, 300) {
    (void)t;
    exint_workload work = {.matrices = check_one_in(2) ? 1 : check_size(2, 12),
                           .interleaves_matrices = check_one_in(2),
                           .most_blocks = check_size(1, 100),
                           .panels = check_size(1, 70),
                           .rows_cost = check_real(0, 1),
                           .panels_cost = check_real(0, 1),
                           .prepares_rows = check_one_in(2),
                           .cycles = check_one_in(2) ? 1e9 : check_real(0, 1e5F)};
    work.least_blocks = check_size(1, work.most_blocks);
    work.least_chunks = check_size(0, work.panels);
    exint_partition p = exint_partition_work(check_size(1, 64), &work);
    check_that(p.blocks >= work.least_blocks && p.blocks <= work.most_blocks && p.chunks >= work.least_chunks,
               "%zu blocks and %zu chunks are out of bounds", p.blocks, p.chunks);
    size_t cells = work.matrices * p.blocks * work.panels;
    uint8_t *visits = memset(check_buffer(cells), 0, cells), *once = memset(check_buffer(cells), 1, cells);
    for (size_t index = 0; index < exint_partition_tasks(&p); index++) {
        exint_task task = exint_task_at(&p, index, 0);
        check_that(task.first_panel < task.end_panel, "task %zu is empty", index);
        for (size_t panel = task.first_panel; panel < task.end_panel; panel++)
            visits[(task.matrix * p.blocks + task.block) * work.panels + panel]++;
    }
    check_equal("visits", EXINT_UINT8, once, visits, cells);
}

/* The 1 x 1 layers of a ResNet, in tiles of 8 x 16: the first has many more rows than columns, and the last fewer. */
CHECK(partitions_fill_64_threads, 4) {
    enum { THREADS = 64 };
    size_t rows = 3136 >> 2 * t->index, columns = 64 << t->index;
    exint_workload work = {.matrices = 1,
                           .least_blocks = 1,
                           .most_blocks = exint_divide_up(rows, 8),
                           .panels = columns / 16,
                           .rows_cost = (double)rows,
                           .panels_cost = (double)columns,
                           .prepares_rows = true,
                           .cycles = 1e6};
    exint_partition p = exint_partition_work(THREADS, &work), on_two = exint_partition_work(2, &work);
    size_t tasks = exint_partition_tasks(&p);
    check_that(tasks >= THREADS * 7 / 8 && tasks <= THREADS, "%zu rows make %zu tasks", rows, tasks);
    check_that((rows > columns ? on_two.row_threads : on_two.column_threads) == 2, "the larger operand is not cut");
}

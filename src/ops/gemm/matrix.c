#include "ops/gemm/matrix.h"

#include "kernels/codes.h"
#include "kernels/elementwise.h"

#include <string.h>

/* A microkernel reads a row's padding too, which in the matrix itself could run past its end. */
static bool is_copied(const exint_panels *p, bool is_signed) {
    return is_signed || p->segment_depth != p->segment_pitch;
}

void exint_plan_matrix_source(exint_gemm *gemm, bool is_signed) {
    const exint_panels *p = &gemm->panels;
    assert(p->segments == 1);
    gemm->block_rows = exint_longest_part(gemm->rows, p->kernel->mr, gemm->partition.blocks);
    gemm->source_bytes = is_copied(p, is_signed) ? gemm->block_rows * p->segment_depth + EXINT_CACHE_LINE : 0;
}

static exint_row_block find_rows(const void *self, const exint_task *task, const uint8_t **starts, void *scratch) {
    static const size_t no_offset = 0;
    const exint_left_matrix *m = self;
    const exint_panels *p = &m->gemm->panels;
    exint_interval part = exint_cut_part(m->rows, p->kernel->mr, m->gemm->partition.blocks, task->block);
    ptrdiff_t pitch = m->pitch;
    const uint8_t *first = (const uint8_t *)m->data + (ptrdiff_t)part.first * pitch;
    if (is_copied(p, m->is_signed)) {
        assert(pitch >= 0);
        exint_codes_kernels_for(p->isa)->gather(part.count, p->segment_depth, first, (size_t)pitch,
                                                m->is_signed ? 0x80 : 0, scratch);
        first = scratch, pitch = (ptrdiff_t)p->segment_depth;
    }
    exint_list_rows(part.count, first, pitch, starts);
    return (exint_row_block){
        .first = part.first,
        .rows = {
            .count = part.count, .starts = starts, .segments = 1, .offsets = &no_offset, .depth = p->segment_pitch}};
}

exint_row_source exint_source_of_matrix(const exint_left_matrix *matrix) {
    return (exint_row_source){.find = find_rows, .self = matrix};
}

static void store_floats(const void *self, const exint_gemm_tile *tile) {
    const exint_float_matrix *m = self;
    exint_row_fn *add = m->bias ? exint_elementwise_kernels_for(m->isa)->rows[EXINT_FN_ADD] : NULL;
    for (size_t r = 0; r < tile->rows; r++) {
        const char *sums = (const char *)tile->sums + r * tile->pitch;
        float *to = (float *)((char *)m->data + (tile->first_row + r) * m->pitch) + tile->first_column;
        if (add)
            add(tile->columns, to, (const void *[]){sums, m->bias + tile->first_column}, NULL);
        else
            memcpy(to, sums, tile->columns * sizeof *to);
    }
}

exint_gemm_epilogue exint_epilogue_of_matrix(const exint_float_matrix *matrix) {
    return (exint_gemm_epilogue){.direct = {.data = matrix->bias ? NULL : matrix->data, .pitch = matrix->pitch},
                                 .is_padded = matrix->is_padded,
                                 .apply = store_floats,
                                 .self = matrix};
}

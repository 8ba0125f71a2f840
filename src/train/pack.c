#include "train/pack.h"

#include "ops/copy.h"

#include <string.h>

exint_status exint_packed_create(exint_work *work, exint_type type, bool is_right, size_t count, size_t outer,
                                 size_t depth, exint_packed *packed) {
    exint_panels panels = exint_lay_out_panels((exint_panels){.isa = work->context->isa,
                                                              .type = type,
                                                              .columns = outer,
                                                              .segments = 1,
                                                              .segment_depth = depth * exint_type_size(type)});
    /* An odd number of cache lines spreads a tile's rows over the cache's sets. */
    size_t bytes = panels.depth;
    size_t pitch =
        bytes < 8 * EXINT_CACHE_LINE ? bytes : (exint_divide_up(bytes, EXINT_CACHE_LINE) | 1) * EXINT_CACHE_LINE;
    *packed = (exint_packed){.type = type,
                             .is_right = is_right,
                             .outer = outer,
                             .depth = depth,
                             .depth_bytes = bytes,
                             .row_pitch = pitch,
                             .panels = panels};
    exint_reserve(&packed->matrix_bytes, is_right ? panels.matrix_bytes : exint_checked_mul(outer, pitch));
    return exint_work_take(work, count, packed->matrix_bytes, (void *)&packed->data);
}

void exint_copy_patch(const exint_patch *patch, char *to, ptrdiff_t outer_stride, ptrdiff_t depth_stride) {
    size_t size = exint_type_size(patch->type);
    exint_loop_axis outer = {.size = patch->outer, .strides = {outer_stride, patch->outer_stride}};
    exint_loop_axis depth = {.size = patch->depth, .strides = {depth_stride, patch->depth_stride}};
    bool along_depth = depth_stride == (ptrdiff_t)size && patch->depth > 1; /* a tile's columns are its dense axis */
    exint_copy_tile(&(exint_tile){.data = {to, patch->data},
                                  .rows = along_depth ? outer : depth,
                                  .columns = along_depth ? depth : outer},
                    size);
}

static void pack_rows(const exint_packed *p, const exint_patch *patch, char *matrix) {
    size_t size = exint_type_size(p->type), real_bytes = p->depth * size;
    char *rows = matrix + patch->first_outer * p->row_pitch;
    exint_copy_patch(patch, rows + patch->first_depth * size, (ptrdiff_t)p->row_pitch, (ptrdiff_t)size);
    if (patch->first_depth + patch->depth < p->depth || real_bytes == p->depth_bytes) return;
    for (size_t row = 0; row < patch->outer; row++)
        memset(rows + row * p->row_pitch + real_bytes, EXINT_LEFT_ZERO, p->depth_bytes - real_bytes);
}

void exint_pack_patch(const exint_packed *packed, const exint_patch *patch) {
    assert(patch->type == packed->type);
    size_t size = exint_type_size(packed->type);
    char *matrix = packed->data + patch->matrix * packed->matrix_bytes;
    exint_panel_source source = {.first_column = patch->first_outer,
                                 .columns = patch->outer,
                                 .first_depth = patch->first_depth * size,
                                 .depth = patch->depth * size,
                                 .data = patch->data,
                                 .column_stride = patch->outer_stride,
                                 .depth_stride = patch->depth_stride};
    if (packed->is_right)
        exint_pack_panels(&packed->panels, &source, matrix);
    else
        pack_rows(packed, patch, matrix);
}

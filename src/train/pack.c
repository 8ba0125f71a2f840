#include "train/pack.h"

#include "base/size.h"
#include "ops/copy.h"

#include <string.h>

exint_status exint_packed_create(exint_work *work, exint_type type, bool is_right, size_t count, size_t outer,
                                 size_t depth, exint_packed *packed) {
    exint_isa isa = work->context->isa;
    const exint_gemm_kernel *kernel =
        type == EXINT_INT8 ? exint_gemm_u8_kernels_for(isa) : exint_gemm_f32_kernels_for(isa);
    size_t bytes = exint_round_up(depth * exint_type_size(type), exint_max(kernel->kr_bytes, kernel->depth_multiple));
    /* An odd number of cache lines spreads a tile's rows over the cache's sets. */
    size_t pitch =
        bytes < 8 * EXINT_CACHE_LINE ? bytes : (exint_divide_up(bytes, EXINT_CACHE_LINE) | 1) * EXINT_CACHE_LINE;
    *packed = (exint_packed){kernel, type, is_right, outer, depth, bytes, .row_pitch = pitch};
    exint_reserve(&packed->matrix_bytes, is_right ? exint_checked_mul(exint_round_up(outer, kernel->lanes), bytes)
                                                  : exint_checked_mul(outer, pitch));
    return exint_work_take(work, count, packed->matrix_bytes, (void *)&packed->data);
}

/* Strides go to the target first, and then to the source. */
static void copy(char *to, const char *from, exint_loop_axis a, exint_loop_axis b, size_t size) {
    bool ends_with_b = b.strides[0] == (ptrdiff_t)size && b.size > 1;
    exint_copy_tile(&(exint_tile){{to, (char *)from}, ends_with_b ? a : b, ends_with_b ? b : a}, size);
}

void exint_copy_patch(const exint_patch *patch, char *to, ptrdiff_t outer_stride, ptrdiff_t depth_stride) {
    copy(to, patch->data, (exint_loop_axis){patch->outer, {outer_stride, patch->outer_stride}},
         (exint_loop_axis){patch->depth, {depth_stride, patch->depth_stride}}, exint_type_size(patch->type));
}

static void pack_rows(const exint_packed *p, const exint_patch *patch, size_t bytes, char *matrix) {
    size_t size = exint_type_size(p->type), real_bytes = patch->depth * size;
    char *to = matrix + patch->first_outer * p->row_pitch + patch->first_depth * size;
    exint_copy_patch(patch, to, (ptrdiff_t)p->row_pitch, (ptrdiff_t)size);
    for (size_t row = 0; real_bytes < bytes && row < patch->outer; row++)
        memset(to + row * p->row_pitch + real_bytes, EXINT_LEFT_ZERO, bytes - real_bytes);
}

/* A panel is the transpose of its columns, taken a step at a time. */
static void pack_panels(const exint_packed *p, exint_patch patch, size_t bytes, char *matrix, char *spare) {
    const exint_gemm_kernel *kernel = p->kernel;
    size_t size = exint_type_size(p->type), step = kernel->kr_bytes, outer = exint_round_up(patch.outer, kernel->lanes);
    bool pads = outer > patch.outer || bytes > patch.depth * size;
    if (pads || (step > size && patch.depth_stride != (ptrdiff_t)size)) {
        if (pads) memset(spare, 0, outer * bytes);
        exint_copy_patch(&patch, spare, (ptrdiff_t)bytes, (ptrdiff_t)size);
        patch.data = spare, patch.outer_stride = (ptrdiff_t)bytes, patch.depth_stride = (ptrdiff_t)size;
    }
    for (size_t done = 0, count; done < outer; done += count) {
        size_t column = (patch.first_outer + done) % kernel->nr, first = patch.first_outer + done - column;
        size_t width = exint_min(kernel->nr, exint_round_up(p->outer, kernel->lanes) - first);
        count = exint_min(outer - done, width - column);
        copy(
            matrix + first * p->depth_bytes + patch.first_depth * size * width + column * step,
            patch.data + (ptrdiff_t)done * patch.outer_stride,
            (exint_loop_axis){bytes / step, {(ptrdiff_t)(width * step), patch.depth_stride * (ptrdiff_t)(step / size)}},
            (exint_loop_axis){count, {(ptrdiff_t)step, patch.outer_stride}}, step);
    }
}

void exint_pack_patch(const exint_packed *packed, const exint_patch *patch, char *spare) {
    size_t size = exint_type_size(packed->type);
    bool is_last = patch->first_depth + patch->depth == packed->depth;
    size_t bytes = is_last ? packed->depth_bytes - patch->first_depth * size : patch->depth * size;
    char *matrix = packed->data + patch->matrix * packed->matrix_bytes;
    if (packed->is_right)
        pack_panels(packed, *patch, bytes, matrix, spare);
    else
        pack_rows(packed, patch, bytes, matrix);
}

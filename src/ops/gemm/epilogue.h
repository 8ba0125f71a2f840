/* The epilogue of ops/epilogue.h, packed for one filter and one kind of kernel, and applied to one output. */
#ifndef EXINT_OPS_GEMM_EPILOGUE_H
#define EXINT_OPS_GEMM_EPILOGUE_H

#include "kernels/epilogue.h"
#include "ops/epilogue.h"
#include "ops/gemm/filter.h"
#include "ops/gemm/gemm.h"

/* What a kernel's sums are sums of. */
typedef struct {
    bool are_floats;
    exint_centring centring;
    bool of_packed_bytes; /* weights less the filter's shifts, not less their zero points */
} exint_sums_kind;

static inline exint_sums_kind exint_sums_of_panels(const exint_panels *panels) {
    return (exint_sums_kind){
        .are_floats = panels->type == EXINT_FLOAT32, .centring = panels->kernel->centring, .of_packed_bytes = true};
}

typedef struct {
    const exint_epilogue_kernels *kernels;
    exint_epilogue_params params;
    exint_fused_epilogue fused;  /* the same, for a kernel to apply itself, */
    bool can_fuse;               /* if that is possible */
    exint_float_epilogue floats; /* likewise for float sums, unless its scales are NULL */
    const int32_t *given_bias;   /* for integer weights: the bias as it was given, or zeros */
    uint8_t zero;                /* the input's zero point, for unsigned codes */
    const uint8_t *paddings;     /* by output channel: the code that stands for 0 in its input, as it is stored */
    size_t output_size;
    void *tables; /* exint_packed_epilogue_bytes of memory, the owner's to provide */
} exint_packed_epilogue;

size_t exint_packed_epilogue_bytes(size_t channels);

void exint_pack_epilogue(exint_packed_epilogue *packed, const exint_filter *filter, exint_sums_kind sums,
                         exint_type input_type, const exint_epilogue *epilogue);

/* An output, and all that goes into it beside the sums. Pitches are in bytes. */
typedef struct {
    const exint_packed_epilogue *epilogue;
    char *data;
    size_t pitch;
    const uint8_t *residual; /* may be NULL */
    size_t residual_pitch;
    const float *row_scales; /* may be NULL */
    const exint_tail *tail;  /* may be NULL; unless it narrows, it is left to whoever knows that a part is complete */
} exint_result;

static inline bool exint_result_fuses(const exint_result *r) { return r->epilogue->can_fuse && !r->row_scales; }

static inline bool exint_result_fuses_floats(const exint_result *r) {
    return r->epilogue->floats.scales && !r->row_scales && !exint_tail_narrows(r->tail);
}

/* Where a kernel that applies the epilogue itself puts the tile that starts at that row and column. */
static inline exint_tile_output exint_fused_output(const exint_result *r, size_t row, size_t column) {
    const exint_packed_epilogue *e = r->epilogue;
    size_t offset = column * e->output_size;
    return (exint_tile_output){.fused = e->can_fuse ? &e->fused : NULL,
                               .floats = e->can_fuse ? NULL : &e->floats,
                               .channel = column,
                               .data = r->data + row * r->pitch + offset,
                               .pitch = r->pitch,
                               .residual = r->residual ? r->residual + row * r->residual_pitch + offset : NULL,
                               .residual_pitch = r->residual_pitch};
}

/* Takes a tile of sums in memory to its place in the output. */
void exint_apply_epilogue(const exint_result *result, const exint_gemm_tile *tile);

/* The quicker of those two ways, for gemm.h. It points at `result`. */
exint_gemm_epilogue exint_epilogue_of_result(const exint_result *result);

#endif

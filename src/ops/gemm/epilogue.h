/* An epilogue, worked out for one filter and one kind of kernel, as the kernels take it. */
#ifndef EXINT_OPS_GEMM_EPILOGUE_H
#define EXINT_OPS_GEMM_EPILOGUE_H

#include "kernels/epilogue.h"
#include "kernels/gemm.h"
#include "ops/epilogue.h"
#include "ops/gemm/filter.h"

/* What a kernel's sums are sums of. */
typedef struct {
    bool are_floats;
    exint_centring centring;
    bool of_packed_bytes; /* weights less the filter's shifts, not less their zero points */
} exint_sums_kind;

typedef struct {
    exint_epilogue_params params;
    exint_fused_epilogue fused;
    bool can_fuse;
    uint8_t zero; /* the input's zero point, for unsigned codes */
    size_t output_size;
    void *tables; /* exint_packed_epilogue_bytes of zeroed memory, the owner's to provide */
} exint_packed_epilogue;

size_t exint_packed_epilogue_bytes(size_t channels);

void exint_pack_epilogue(exint_packed_epilogue *stage, const exint_filter *filter, exint_sums_kind sums,
                         exint_type input_type, const exint_epilogue *epilogue);

#endif

#include "nodes/fields.h"

#include "base/limits.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <inttypes.h>

exint_status exint_read_fields(exint_call *call, exint_view *view, unsigned bits, exint_fields *fields) {
    exint_type type = exint_form_type(view->form);
    if (type == EXINT_FLOAT64) return exint_fail_type(call, type);
    if (!exint_is_packed(type)) {
        view->form.quant = NULL;
        EXINT_TRY(exint_convert(call, view, exint_plain(type)));
        EXINT_TRY(exint_arrange(call, view, exint_row_major()));
    }
    *fields = (exint_fields){.data = exint_is_known(view) ? exint_view_data(view) : NULL,
                             .type = exint_unpacked_type(type),
                             .bits = exint_is_packed(type) ? exint_packed_bits(type) : bits};
    return EXINT_OK;
}

exint_status exint_read_blocking(const exint_call *call, int64_t default_block, unsigned *bits, size_t *block) {
    int64_t given_bits = exint_int_attribute(call->node, "bits", 4);
    int64_t size = exint_int_attribute(call->node, "block_size", default_block);
    if (given_bits != 2 && given_bits != 4 && given_bits != 8)
        return exint_fail(call->error, EXINT_UNSUPPORTED, "bits is %" PRId64 "; exint supports 2, 4 and 8", given_bits);
    if (size < 16 || size % 16 != 0 || (uint64_t)size > EXINT_MAX_TENSOR_BYTES)
        return exint_fail(call->error, EXINT_INVALID, "block_size is %" PRId64 "; expected a multiple of 16", size);
    *bits = (unsigned)given_bits;
    *block = (size_t)size;
    return EXINT_OK;
}

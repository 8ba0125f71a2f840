/* One tensor of those that SplitToSequence gives, without the sequence. */
#include "nodes/kinds.h"
#include "nodes/pieces.h"
#include "steps/convert.h"

static exint_status prepare_piece(exint_call *call) {
    exint_cutting cutting;
    const int64_t *given;
    size_t position;
    EXINT_TRY(exint_begin_cutting(call, &cutting));
    EXINT_TRY(exint_make_scalar(call, &call->in[2], "the position"));
    EXINT_TRY(exint_read_array(call, &call->in[2], EXINT_INT64, (void *)&given));
    EXINT_TRY(exint_resolve_position(*given, (size_t)cutting.count, false, &position, call->error));
    cutting.index = (int64_t)position;
    if (!cutting.sizes) cutting.start = cutting.index * cutting.size;
    for (size_t i = 0; cutting.sizes && i < position; i++) cutting.start += cutting.sizes[i];
    *call->out = exint_next_piece(&cutting);
    return EXINT_OK;
}

const exint_node_kind exint_piece_kind = {.prepare = prepare_piece, .takes_stored_forms = true};

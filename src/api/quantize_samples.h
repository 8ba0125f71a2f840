/* What the quantizer and the comparison take from a model and a session. */
#ifndef EXINT_API_QUANTIZE_SAMPLES_H
#define EXINT_API_QUANTIZE_SAMPLES_H

#include "api/session.h"

typedef exint_status exint_sample_taker(void *taker, const exint_constant *inputs, exint_error *error);

/* Calls `take`, in exint's float mode, on dense views of the session's inputs. Refuses NaN, and another model's
 * session. */
exint_status exint_take_sample(const exint_model *model, const exint_session *session, exint_sample_taker *take,
                               void *taker, exint_error *error);

/* The model's file, without any extra outputs. */
static inline exint_onnx_source exint_source_of(const exint_model *model) {
    exint_onnx_source source = model->lowering.source;
    source.extra_output_count = 0;
    return source;
}

#endif

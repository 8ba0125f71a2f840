/* The step that runs a whole recurrent layer. */
#ifndef EXINT_STEPS_RECURRENT_H
#define EXINT_STEPS_RECURRENT_H

#include "ops/recurrent.h"
#include "plan/call.h"

/* Its input slots, in the order of the operators' inputs. All have the axes of ONNX's layout 0, and are row-major
 * but for the first three. */
enum {
    EXINT_RECURRENT_X, /* with a dense last axis; row-major if the weights are bytes */
    EXINT_RECURRENT_W, /* known, as R is */
    EXINT_RECURRENT_R,
    EXINT_RECURRENT_BIAS,
    EXINT_RECURRENT_LENGTHS, /* int64; this and all that follow may be empty */
    EXINT_RECURRENT_HIDDEN,
    EXINT_RECURRENT_CELL,
    EXINT_RECURRENT_PEEPHOLES,
    EXINT_RECURRENT_W_SCALES,
    EXINT_RECURRENT_W_ZEROS, /* known int32, as those of R are */
    EXINT_RECURRENT_R_SCALES,
    EXINT_RECURRENT_R_ZEROS,
    EXINT_RECURRENT_SLOTS
};

/* The params of EXINT_STEP_RECURRENT. */
typedef struct {
    exint_recurrent layer;
    bool owns_filters[EXINT_PROJECTIONS]; /* for weights that do not last as long as the model */
} exint_recurrent_step;

/* `layer` lacks its filters. `out` has new views of Y, with a dense last axis, and of the last states, row-major. */
exint_status exint_add_recurrent(exint_call *call, const exint_recurrent *layer, exint_view *in, exint_view *out);

#endif

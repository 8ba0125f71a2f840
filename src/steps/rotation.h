/* The step of a rotary embedding. */
#ifndef EXINT_STEPS_ROTATION_H
#define EXINT_STEPS_ROTATION_H

#include "ops/rotation.h"
#include "plan/call.h"

/* The views are float32, in the order of ops/rotation.h, and may change. x has up to 4 axes, and the tables broadcast
 * to its rows. The result has x's shape and dense rows; it becomes a new view unless it has a buffer. Of `rotation`,
 * only `pairs` and the flags are read. */
exint_status exint_add_rotation(exint_call *call, exint_rotation rotation, exint_view views[EXINT_ROTATION_OPERANDS]);

#endif

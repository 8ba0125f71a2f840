/* exint: exact, fast quantized neural networks. This header includes the whole public API.
 *
 * Conventions:
 * - A call that can fail returns a status, and describes the failure in its last argument, which may be NULL.
 * - A struct that the caller allocates begins with `size`, to be set to its sizeof. Later releases only append
 *   fields, and zero always means a field's default. A NULL pointer to options means all defaults.
 * - Handles are released in any order: each keeps alive what it was made from. Releasing NULL does nothing. */
#ifndef EXINT_H
#define EXINT_H

#include "context.h"
#include "model.h"
#include "operators.h"
#include "quantize.h"
#include "rows.h"
#include "session.h"
#include "state.h"
#include "status.h"
#include "tensor.h"
#include "train.h"

#endif

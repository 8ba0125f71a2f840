/* Feeds that override initializers. Lowering takes every initializer for a constant, so a run that overrides some needs
 * a variant: the graph that the file gives with those as further inputs. Variants share the model's packed weights. */
#ifndef EXINT_API_OVERRIDES_H
#define EXINT_API_OVERRIDES_H

#include "api/session.h"

/* Sets or unsets one of the model's defaults. Those that are set follow the session's other inputs, in their order. */
exint_status exint_override(exint_session *session, size_t index, const exint_tensor *tensor, exint_error *error);

/* Gives the session the variant for the defaults that it has set, if there are any. */
exint_status exint_choose_variant(exint_session *session, exint_error *error);

void exint_variants_destroy(struct exint_variant *variants);

#endif

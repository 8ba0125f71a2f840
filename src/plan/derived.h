/* A tensor that several nodes need in another order or form is copied or converted only for the first of them. */
#ifndef EXINT_PLAN_DERIVED_H
#define EXINT_PLAN_DERIVED_H

#include "plan/call.h"

/* A view that an earlier call derived from `from`, with that form, and that order unless it is NULL; else NULL. */
const exint_view *exint_recall(const exint_view *from, exint_element_form form, const exint_order *order);

exint_status exint_remember(exint_call *call, const exint_view *from, const exint_view *derived);

#endif

/* The attributes that name a recurrent layer's activations. */
#ifndef EXINT_NODES_GATE_ACTIVATIONS_H
#define EXINT_NODES_GATE_ACTIVATIONS_H

#include "ops/recurrent.h"
#include "plan/call.h"

/* Sets those of each direction, in a layer that has its cell and its count of directions. */
exint_status exint_read_activations(const exint_call *call, exint_recurrent *layer);

#endif

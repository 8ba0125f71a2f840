/* A narrowing tail that kernels/activation.h can do in one pass. */
#ifndef EXINT_OPS_ACTIVATION_H
#define EXINT_OPS_ACTIVATION_H

#include "kernels/activation.h"
#include "ops/tail.h"

struct exint_tail_activation {
    const exint_activation_kernels *kernels;
    exint_activation activation;
    const uint8_t *residual; /* may be NULL */
    size_t residual_pitch;
};

/* False if the tail is not of that kind. */
bool exint_match_activation(exint_isa isa, const exint_tail *tail, exint_tail_activation *found);

#endif

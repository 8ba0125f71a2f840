/* The general contraction and its gradients. Arguments are the caller's to check. */
#ifndef EXINT_TRAIN_DOT_H
#define EXINT_TRAIN_DOT_H

#include "train/operand.h"

/* One product. The output's roles are its batch axes, the left side's outer axes, and as depth the right side's. */
typedef struct {
    const exint_train_product *product;
    exint_side sides[2];
    exint_request requests[2]; /* only their seeds, streams, factors and halves */
    exint_strided output;
    exint_roles output_roles;
    const float *bias;
    bool is_backward;
    bool accumulates; /* onto a dense FLOAT32 output */
} exint_contraction;

/* Frees what it takes. */
exint_status exint_contract(const exint_work *work, const exint_contraction *contraction);

exint_status exint_dot_forward(exint_work *work, const exint_train_config *config, const exint_train_tensors *tensors);
exint_status exint_dot_backward(exint_work *work, const exint_train_config *config, const exint_train_tensors *tensors);

#endif

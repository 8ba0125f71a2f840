/* A contraction whose forward scales go by groups along the sum. Arguments are the caller's to check. */
#ifndef EXINT_TRAIN_GROUPS_H
#define EXINT_TRAIN_GROUPS_H

#include "train/operand.h"

/* These two run on the CPU only, and take no batch axes. */
exint_status exint_grouped_forward(exint_work *work, const exint_train_config *config,
                                   const exint_train_tensors *tensors);
exint_status exint_grouped_backward(exint_work *work, const exint_train_config *config,
                                    const exint_train_tensors *tensors);

#endif

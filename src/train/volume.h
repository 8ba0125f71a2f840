/* Convolution along three spatial axes, and its gradients. Arguments are the caller's to check. */
#ifndef EXINT_TRAIN_VOLUME_H
#define EXINT_TRAIN_VOLUME_H

#include "train/conv.h"

/* `depth` is the first spatial axis, and `planes` has the other two. */
exint_status exint_volume_forward(exint_work *work, const exint_train_product *product, const exint_spread_axis *depth,
                                  const exint_train_geometry *planes, const exint_train_tensors *tensors);
exint_status exint_volume_backward(exint_work *work, const exint_train_config *config, const exint_spread_axis *depth,
                                   const exint_train_geometry *planes, const exint_train_tensors *tensors);

#endif

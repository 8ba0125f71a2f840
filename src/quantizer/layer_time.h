/* How long a layer takes on an average sample. These are estimates, as the file may not depend on the machine. Their
 * unit is a multiply-add of bytes. All need the static scheme's samples. */
#ifndef EXINT_QUANTIZER_LAYER_TIME_H
#define EXINT_QUANTIZER_LAYER_TIME_H

#include "quantizer/quantizer.h"

/* Multiply-adds for each element of a layer's input. */
double exint_reuse_of(const exint_calibrator *c, const exint_node *layer);

double exint_layer_time(const exint_calibrator *c, const exint_site *layer, exint_precision precision);

/* Of all layers at their present precisions; above 0. */
double exint_model_time(const exint_calibrator *c);

#endif

/* What an ONNX file says about itself. */
#ifndef EXINT_ONNX_METADATA_H
#define EXINT_ONNX_METADATA_H

#include "base/arena.h"
#include "base/file.h"

#include <exint/model.h>

/* The key of an entry is this and a node's name, for each product that the quantizer's defaults have left in float. */
#define EXINT_SPARED_KEY "exint.float_product:"

/* A run needs none of it, so a damaged entry is read as far as it goes. The texts are copies in the arena. */
exint_status exint_onnx_read_metadata(exint_arena *arena, exint_bytes file, exint_metadata *metadata,
                                      exint_error *error);

#endif

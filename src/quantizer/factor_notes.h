/* An equalized tensor is no longer its twin in the float model. The file says by what it differs, for a comparison. */
#ifndef EXINT_QUANTIZER_FACTOR_NOTES_H
#define EXINT_QUANTIZER_FACTOR_NOTES_H

#include "base/map.h"
#include "onnx/write.h"

/* It follows the twin's name. */
#define EXINT_EQUALIZED_SUFFIX "_equalized"

/* The twin is the tensor times these. The low 16 bits of each are 0. */
typedef struct {
    const float *numbers;
    size_t count;
    int axes_after; /* the channels' */
} exint_factors;

/* Puts a note before those in the list. */
exint_status exint_note_factors(exint_arena *arena, const exint_value *value, const exint_factors *factors,
                                exint_tensor_note **notes, exint_error *error);

/* Fills a map from tensors' names to their exint_factors. A note that is damaged is passed over. */
exint_status exint_read_factors(exint_bytes file, exint_map *factors, exint_error *error);

/* A constant of the factors, or of their inverses, that broadcasts against the tensor. */
exint_status exint_factor_constant(exint_graph *graph, const exint_factors *factors, bool are_inverted,
                                   exint_value **constant, exint_error *error);

#endif

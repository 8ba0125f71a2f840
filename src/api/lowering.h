/* How a model was lowered, and from what. */
#ifndef EXINT_API_LOWERING_H
#define EXINT_API_LOWERING_H

#include "base/map.h"
#include "onnx/read.h"
#include "passes/passes.h"
#include "runtime/plan.h"

typedef struct {
    bool is_off, integer_io, strict;
    exint_type all_integer;
    exint_onnx_source source; /* lasts as long as the model */
    exint_changes changes;
    exint_map products; /* if the file records any as spared: from each product's name to a bool, whether it is one */
} exint_lowering;

exint_status exint_lowering_check(const exint_model_options *options, exint_error *error);

/* Lowers the graph that has just been read from `source`. */
exint_status exint_model_lower(exint_model *model, const exint_onnx_source *source, const exint_model_options *options,
                               exint_error *error);

/* Lowers another graph of the model's file in the same way. */
exint_status exint_model_lower_again(const exint_model *model, exint_graph *graph, exint_error *error);

/* Fails if the model is strict and the plan has a product in float that the file does not record as spared. */
exint_status exint_model_check_plan(const exint_model *model, exint_plan *plan, exint_error *error);

/* Fails if the path is one of the files that the model was read from. */
exint_status exint_model_protect(const exint_model *model, const char *path, exint_error *error);

#endif

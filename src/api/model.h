/* The inside of a model. Once it is loaded, only the store, the decoders, the variants and the count of references
 * change. */
#ifndef EXINT_API_MODEL_H
#define EXINT_API_MODEL_H

#include "api/lowering.h"
#include "base/lock.h"
#include "base/map.h"
#include "runtime/tuning.h"

struct exint_model {
    exint_build_options build; /* holds the context and the store */
    exint_graph graph;
    const char *path;                    /* for messages; NULL if it is no file */
    exint_map inputs, outputs, defaults; /* name -> exint_port */
    exint_part *parts;
    size_t part_count;
    exint_metadata metadata;
    exint_tuning tuning;
    exint_error warning; /* may be empty */
    exint_lowering lowering;
    struct exint_decoder *decoders; /* see decoder.h */
    struct exint_variant *variants; /* see overrides.c */
    exint_mutex variants_lock;
    uint64_t seed;
    atomic_size_t references;
};

/* Reads and lowers the model's file again, with those of its defaults as inputs. Free the graph whatever the result. */
exint_status exint_model_read_again(const exint_model *model, const size_t *overridden, size_t count,
                                    exint_graph *graph, exint_error *error);

#endif

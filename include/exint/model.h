/* A model is an ONNX file, loaded and lowered to integers. It is safe to share between threads. */
#ifndef EXINT_MODEL_H
#define EXINT_MODEL_H

#include "context.h"
#include "status.h"
#include "tensor.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct exint_model exint_model;

typedef enum {
    EXINT_MATH_EXACT, /* the same bits from every algorithm */
    EXINT_MATH_FAST   /* also allows algorithms that round differently, such as float Winograd */
} exint_math;

typedef struct {
    size_t size;
    exint_math math;
    bool no_lowering;                 /* run each of the file's operators as it is written */
    const char *const *extra_outputs; /* names of inner values, to follow the file's outputs */
    size_t extra_output_count;
    const char *tuning; /* the path of a file from exint_session_tune; see exint_model_warning */
    bool integer_io;    /* inputs and outputs are codes, where the file quantizes them; see exint_value_info */
    bool strict;        /* planning and running fail if a product stays in float, but by exint's quantizer's choice */

    /* UINT8, INT8 or INT16 adds the rewrites that change results, and is the type that float constants get. */
    exint_type all_integer;

    uint64_t seed; /* for the random operators that have no seed of their own; 0: other numbers after every load */

    /* Maps the model's files instead of copying them, which suits a very large model. Nobody may then write to them, or
     * shorten them, while the model lives. */
    bool map_files;
} exint_model_options;

/* Once this has returned, nothing that happens to the model's files matters, unless map_files is set. */
EXINT_API exint_status exint_model_load(exint_context *context, const char *path, const exint_model_options *options,
                                        exint_model **model, exint_error *error);

/* The bytes must outlive the model. For external data, see exint_model_load_parts. */
EXINT_API exint_status exint_model_load_bytes(exint_context *context, const void *bytes, size_t count,
                                              const exint_model_options *options, exint_model **model,
                                              exint_error *error);
EXINT_API void exint_model_release(exint_model *model);

/* One of a model's files, in memory. The first is the ONNX file, whose name is not used. The others hold its external
 * data, and are named as it names them. */
typedef struct {
    const char *name;
    const void *bytes;
    size_t count;
} exint_part;

/* Opens no file of the model's. The bytes must outlive the model; the array and the names need not. */
EXINT_API exint_status exint_model_load_parts(exint_context *context, const exint_part *parts, size_t count,
                                              const exint_model_options *options, exint_model **model,
                                              exint_error *error);

/* What the model was loaded from, which is all that another process needs to load it. NULL past the last. */
EXINT_API const exint_part *exint_model_part(const exint_model *model, size_t index);

/* What was passed over while loading, such as a tuning made for another model or processor. NULL past the last. */
EXINT_API const char *exint_model_warning(const exint_model *model, size_t index);

/* A line for each change that integer_io or all_integer made. NULL past the last. */
EXINT_API const char *exint_model_change(const exint_model *model, size_t index);

typedef struct {
    const char *key, *value;
} exint_metadata_entry;

/* What the file says about itself. A text that it lacks is empty. */
typedef struct {
    const char *producer_name, *domain, *description, *graph_name, *graph_description;
    int64_t version;                     /* INT64_MAX if the file does not say, as in ONNX Runtime */
    const exint_metadata_entry *entries; /* its metadata_props, in order */
    size_t entry_count;
} exint_metadata;

/* It lives as long as the model. */
EXINT_API const exint_metadata *exint_model_metadata(const exint_model *model);

/* Writes the lowered graph as an ONNX file, whole or not at all, and never over a file that the model was read from. */
EXINT_API exint_status exint_model_save(const exint_model *model, const char *path, exint_error *error);

/* An input or output as the file declares it. It lives as long as the model. */
typedef struct {
    const char *name;
    exint_type type;
    int rank;                               /* -1 if the file does not say */
    int64_t shape[EXINT_MAX_RANK];          /* -1 where the size is not fixed */
    const char *axis_names[EXINT_MAX_RANK]; /* the symbol of such an axis, or NULL */

    /* If integer_io has made it codes, q stands for (q - zero_point) * scale. Otherwise both are 0. */
    float scale;
    int32_t zero_point;
} exint_value_info;

EXINT_API size_t exint_model_input_count(const exint_model *model);
EXINT_API size_t exint_model_output_count(const exint_model *model);

/* NULL past the last. */
EXINT_API const exint_value_info *exint_model_input(const exint_model *model, size_t index);
EXINT_API const exint_value_info *exint_model_output(const exint_model *model, size_t index);

/* The file's further inputs, which have an initializer and so need not be set. Each is a constant in runs that do not
 * set it. The first run that sets another choice of them lowers the model again. NULL past the last. */
EXINT_API const exint_value_info *exint_model_overridable(const exint_model *model, size_t index);

#endif

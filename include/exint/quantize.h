/* Quantizing a float model, and finding where a quantized one loses accuracy. Both run on the CPU.
 *
 * Both take samples one at a time, in memory that does not grow with their number. A sample is the inputs that are set
 * on a session of the float model; the session is not run. Use a handle from one thread at a time.
 * An SQNR is the signal's energy over the error's, in decibels; it is infinite where there is no error,
 * and NaN where the float model gave no finite value. */
#ifndef EXINT_QUANTIZE_H
#define EXINT_QUANTIZE_H

#include "model.h"
#include "session.h"
#include "status.h"
#include "tensor.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct exint_quantizer exint_quantizer;

typedef enum {
    EXINT_SCHEME_STATIC,  /* int8 weights; activations have ranges from the samples */
    EXINT_SCHEME_DYNAMIC, /* int8 weights; activations have ranges from each run */
    EXINT_SCHEME_4BIT, /* the weights of Gemm and MatMul have 4 bits, in blocks; each run scales their inputs' blocks */
    EXINT_SCHEME_8BIT, /* the same with 8 bits */
    EXINT_SCHEME_AUTO  /* the fastest of those that reaches min_sqnr, or 20 dB; each gets the options that it takes */
} exint_quantize_scheme;

typedef enum { EXINT_RANGES_MSE, EXINT_RANGES_MINMAX, EXINT_RANGES_PERCENTILE } exint_range_method;

typedef struct {
    size_t size;
    exint_quantize_scheme scheme;
    exint_type activations;    /* static only: UINT8 (the default), INT8 or INT16 */
    exint_range_method ranges; /* static only */
    double percentile;         /* for EXINT_RANGES_PERCENTILE: above 50, up to 100; 0: 99.999 */
    size_t block_size;         /* 4 and 8 bits only: a power of two from 16 to 1024; 0: 32 */
    bool per_tensor;           /* one scale for a layer's int8 weights, not one for each output channel */
    bool no_bias_correction;
    const char *const *exclude; /* nodes to leave in float: their names, or their operators' */
    size_t exclude_count;
    double min_sqnr; /* keeps the most sensitive layers in int16 or float, until each output has this; 0: none */
    bool per_tensor_activations; /* dynamic only: one scale for the whole of an input, not one for each row */
    bool reduce_range;           /* int8 weights have 7 bits, for engines that saturate the sum of two products in 16 */
    bool uniform_bits;           /* static and 4 bits only: sensitive layers get no more bits than the others */
    bool standard_onnx;          /* 4 and 8 bits only: DequantizeLinear and float products, not MatMulNBits */
    bool no_equalization;        /* static only: leaves channels of different size as they are, and so the weights */
} exint_quantize_options;

/* The model is read again from its file or bytes, so the options that it was loaded with do not matter. */
EXINT_API exint_status exint_quantizer_create(exint_model *model, const exint_quantize_options *options,
                                              exint_quantizer **quantizer, exint_error *error);
EXINT_API void exint_quantizer_release(exint_quantizer *quantizer);

/* STATIC, AUTO and min_sqnr need samples. The others use any that they get, for bias correction and the report,
 * and the 4-bit scheme to round its weights. */
EXINT_API exint_status exint_quantizer_add_sample(exint_quantizer *quantizer, const exint_session *session,
                                                  exint_error *error);

/* Writes the quantized model, whole or not at all, and never over a file that the float one was read from.
 * Past 2 GiB the weights go to a second file, whose name is the path with ".data" added.
 * The progress of min_sqnr and of AUTO is the stage "searching". */
EXINT_API exint_status exint_quantizer_save(exint_quantizer *quantizer, const char *path, exint_error *error);

typedef struct {
    size_t samples, measured_samples; /* all, and those of them on which the SQNR was measured */
    size_t layers, quantized_layers;
    uint64_t float_bytes, quantized_bytes; /* of the files */
    uint64_t float_ns, quantized_ns;       /* a run on one sample; 0 without samples */
    double sqnr;                           /* of the worst float output; NaN without samples or such outputs */
    exint_quantize_scheme scheme;          /* of the file; never AUTO */
} exint_quantize_report;

/* A sensitive layer that was kept in INT16 or FLOAT32, for min_sqnr or by default. */
typedef struct {
    const char *name, *op;
    exint_type type;
} exint_kept_layer;

/* These four describe the last save, if that succeeded, and are valid until the next. Otherwise, and past the last,
 * they are NULL. The most sensitive layer is first. */
EXINT_API const exint_quantize_report *exint_quantizer_report(const exint_quantizer *quantizer);
EXINT_API const exint_kept_layer *exint_quantizer_kept_layer(const exint_quantizer *quantizer, size_t index);
EXINT_API const char *exint_quantizer_warning(const exint_quantizer *quantizer, size_t index);
EXINT_API const char *exint_quantizer_note(const exint_quantizer *quantizer, size_t index);

typedef struct exint_comparison exint_comparison;

/* The quantized model may come from any tool. Both are read again, and run in the float one's context. */
EXINT_API exint_status exint_comparison_create(exint_model *float_model, exint_model *quantized_model,
                                               exint_comparison **comparison, exint_error *error);
EXINT_API void exint_comparison_release(exint_comparison *comparison);

EXINT_API exint_status exint_comparison_add_sample(exint_comparison *comparison, const exint_session *session,
                                                   exint_error *error);

typedef struct {
    size_t samples, layers;
    size_t unmatched_tensors; /* quantized ones that the float model lacks; their error counts for the next layer */
    double sqnr;              /* of the worst float output; NaN if there is none */
    double top1_agreement;    /* 0 to 1; NaN unless the first output is rows of scores */
} exint_compare_report;

/* A node with quantized weights or a quantized result, or a model's input that is quantized. */
typedef struct {
    const char *name, *op; /* the operator of an input is "Input" */
    const char *tensor;    /* the float model's name for the result */
    size_t position;       /* among the layers, in the order in which they run */
    double own_sqnr;   /* given the float model's inputs to it: the error of its weights and of its result's codes */
    double total_sqnr; /* within the quantized model: the error so far */
    double clipped;    /* the share of the float result that lies outside the codes' range, 0 to 1 */
    float low, high;   /* that range; NaN unless the result has codes with one fixed scale */
    float min, max;    /* of the float result */
    double spread;     /* its widest channel's largest magnitude over its median channel's; NaN without channels */
} exint_layer_error;

/* These two describe the samples so far, and are valid until the next. They are NULL before the first, and past the
 * last layer. The layer with the worst error of its own is first. */
EXINT_API const exint_compare_report *exint_comparison_report(const exint_comparison *comparison);
EXINT_API const exint_layer_error *exint_comparison_layer(const exint_comparison *comparison, size_t index);

/* Writes one self-contained page, whole or not at all, and never over a file that a model was read from. */
EXINT_API exint_status exint_comparison_save_html(const exint_comparison *comparison, const char *path,
                                                  exint_error *error);

#endif

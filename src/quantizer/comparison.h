/* A quantized model beside its float original. It is cut at each tensor where an error has just entered; cuts.c finds
 * those and their twins in the float model. comparison.c then runs three graphs on each sample: the two models, and the
 * quantized one with each cut's readers fed the twin, so that every layer's error is its own. page.c draws the result.
 */
#ifndef EXINT_QUANTIZER_COMPARISON_H
#define EXINT_QUANTIZER_COMPARISON_H

#include "onnx/read.h"
#include "quantizer/factor_notes.h"
#include "quantizer/histogram.h"
#include "quantizer/noise.h"
#include "quantizer/probe.h"
#include "quantizer/spread.h"

typedef struct {
    const exint_value *value;        /* float32, in the quantized graph */
    const exint_value *named, *twin; /* in the float graph: what the names suggest, and what was found; or NULL */
    bool is_layer;                   /* false if it only repeats the codes of an earlier cut */
    const exint_quant *quant;        /* by which it was rounded, or NULL */
    const exint_factors *factors;    /* by which it was equalized, or NULL */

    bool lacks_factors; /* it is equalized in a branch, where a file does not say how */
    bool is_lost;       /* no twin was found */
    bool is_in_branch;
    size_t slot; /* among those with twins */

    exint_layer_error result; /* its `tensor` is NULL until it has been measured */
    exint_sqnr_sums own, total;
    exint_histogram *histogram;   /* of the twin */
    exint_channel_stats channels; /* likewise */
    uint64_t clipped;
} exint_cut;

/* Starts as zeros but for the context. */
typedef struct {
    exint_context *context;
    exint_graph original, quantized;
    exint_map factors;                  /* of the quantized graph's equalized tensors, by name */
    size_t *input_twins, *output_twins; /* for each of the quantized graph's, the original's index */
    exint_constant *inputs;             /* room for those of the isolated graph */

    exint_cut *cuts; /* in the graph's order; once matched, those with twins, and those whose branch has not run */
    size_t cut_count;
    bool is_matched, has_loops;
    exint_probe of_original, of_quantized, isolated;

    exint_cut **ranked; /* the layers, worst first */
    exint_sqnr_sums *noises;
    uint64_t rows, agreeing_rows;
    exint_compare_report report;
} exint_pairing;

exint_status exint_pairing_open(exint_pairing *p, const exint_onnx_source *original, const exint_onnx_source *quantized,
                                exint_error *error);
exint_status exint_pairing_add(exint_pairing *p, const exint_constant *inputs, exint_error *error);
void exint_pairing_close(exint_pairing *p);

exint_status exint_write_page(const exint_pairing *p, const char *original_name, const char *quantized_name,
                              const char *path, exint_error *error);

/* Lists the cuts, with the twins that names suggest. */
exint_status exint_find_cuts(exint_pairing *p, exint_error *error);

/* Gives the cuts that a sample reaches their twins, if they have none yet, by running both models on it; p->inputs
 * holds it for the quantized one. */
exint_status exint_match_cuts(exint_pairing *p, const exint_constant *inputs, exint_error *error);

#endif

/* Measuring a quantized graph on the kept samples, and finding the layers that cost its outputs most. */
#include "base/size.h"
#include "base/system.h"
#include "quantizer/noise.h"
#include "quantizer/quantizer.h"

enum { RANKING_SAMPLES = 8, LEAST_TIMED_RUNS = 4 };

static exint_status run_kept(const exint_calibrator *c, exint_probe *probe, size_t samples, double *sqnr,
                             uint64_t *fastest_ns, exint_error *error) {
    size_t outputs = c->graph.output_count;
    exint_sqnr_sums *noises;
    EXINT_TRY(exint_arena_take(&probe->graph.arena, outputs, sizeof *noises, (void *)&noises, error));
    for (size_t s = exint_min(samples, c->kept_count); s-- > 0;) {
        EXINT_TRY(exint_probe_run(probe, c->kept[s], error));
        for (size_t i = 0; i < outputs; i++) {
            exint_constant found = exint_probe_output(probe, i);
            exint_sqnr_sums_add(&noises[i], &c->kept[s][c->graph.input_count + i], &found);
        }
    }
    *sqnr = exint_worst_sqnr(noises, outputs);
    for (int run = 0; fastest_ns && run < LEAST_TIMED_RUNS; run++) {
        uint64_t start = exint_now_ns();
        EXINT_TRY(exint_probe_run(probe, c->kept[0], error));
        uint64_t time = exint_now_ns() - start;
        if (run == 0 || time < *fastest_ns) *fastest_ns = time;
    }
    return EXINT_OK;
}

exint_status exint_measure(const exint_calibrator *c, const exint_graph *graph, size_t samples, double *sqnr,
                           uint64_t *fastest_ns, exint_error *error) {
    exint_probe probe = {0};
    exint_status status = exint_probe_open(&probe, c->context, graph, 0, error);
    if (status == EXINT_OK) status = run_kept(c, &probe, samples, sqnr, fastest_ns, error);
    exint_probe_close(&probe);
    return status;
}

exint_status exint_try_precisions(const exint_calibrator *c, size_t samples, double *sqnr, exint_error *error) {
    exint_probe quantized = {0};
    exint_status status = exint_rewrite_graph(c, &quantized, error);
    if (status == EXINT_OK) status = exint_measure(c, &quantized.graph, samples, sqnr, NULL, error);
    exint_probe_close(&quantized);
    return status;
}

static exint_status suffices(const exint_calibrator *c, bool *is_enough, exint_error *error) {
    double sqnr;
    EXINT_TRY(exint_try_precisions(c, SIZE_MAX, &sqnr, error));
    if (isnan(sqnr))
        return exint_fail(error, EXINT_INVALID,
                          "a least SQNR needs finite floats in an output, and the samples give none");
    *is_enough = sqnr >= c->options.min_sqnr;
    return EXINT_OK;
}

typedef struct {
    exint_site *site;
    double sqnr; /* of the model, if this layer alone is quantized */
} ranked_layer;

/* The first `count` stay float. */
static void keep_first(const exint_calibrator *c, const ranked_layer *layers, size_t count) {
    exint_reset_precisions(c);
    exint_spare_long_attention(c);
    for (size_t i = 0; i < count; i++) layers[i].site->precision = EXINT_NO_CODES;
}

/* Each layer is quantized alone. Among the others' noise, its own would be lost. */
static exint_status rank(const exint_calibrator *c, exint_precision usual, ranked_layer *layers, exint_error *error) {
    for (size_t i = 0; i < c->layer_count; i++) {
        EXINT_TRY(exint_report_progress(c->context, "searching", i, c->layer_count, error));
        for (size_t other = 0; other < c->layer_count; other++)
            c->layers[other]->precision = other == i ? usual : EXINT_NO_CODES;
        ranked_layer layer = {.site = c->layers[i]};
        EXINT_TRY(exint_try_precisions(c, RANKING_SAMPLES, &layer.sqnr, error));
        size_t place = i;
        for (; place > 0 && layers[place - 1].sqnr > layer.sqnr; place--) layers[place] = layers[place - 1];
        layers[place] = layer;
    }
    return EXINT_OK;
}

/* By bisection: with none in float the model is not good enough, and with all it is exact. */
static exint_status count_needed(const exint_calibrator *c, const ranked_layer *layers, size_t *count,
                                 exint_error *error) {
    size_t too_few = 0;
    for (*count = c->layer_count; too_few + 1 < *count;) {
        size_t middle = (too_few + *count) / 2;
        bool is_enough;
        keep_first(c, layers, middle);
        EXINT_TRY(suffices(c, &is_enough, error));
        *(is_enough ? count : &too_few) = middle;
    }
    keep_first(c, layers, *count);
    return EXINT_OK;
}

/* Leaves the layer in float unless a cheaper precision is good enough. */
static exint_status cheapen(const exint_calibrator *c, exint_site *layer, exint_precision usual, exint_error *error) {
    bool may_widen = c->options.scheme == EXINT_SCHEME_STATIC && layer->role && layer->role < EXINT_ROLE_TABLE;
    for (int precision = usual; precision <= (may_widen ? EXINT_16_BITS : (int)usual); precision++) {
        bool is_enough;
        layer->precision = (exint_precision)precision;
        EXINT_TRY(suffices(c, &is_enough, error));
        if (is_enough) return EXINT_OK;
    }
    layer->precision = EXINT_NO_CODES;
    return EXINT_OK;
}

exint_status exint_search(exint_calibrator *c, exint_error *error) {
    bool is_enough;
    EXINT_TRY(suffices(c, &is_enough, error));
    if (is_enough) return EXINT_OK;
    exint_precision usual = c->options.activations == EXINT_INT16 ? EXINT_16_BITS : EXINT_8_BITS;
    ranked_layer *layers;
    size_t count;
    EXINT_TRY(exint_arena_take(&c->results, c->layer_count, sizeof *layers, (void *)&layers, error));
    EXINT_TRY(rank(c, usual, layers, error));
    EXINT_TRY(count_needed(c, layers, &count, error));
    for (size_t done = 0; done < count; done++) {
        EXINT_TRY(exint_report_progress(c->context, "searching", done, count, error));
        EXINT_TRY(cheapen(c, layers[count - 1 - done].site, usual, error));
    }
    EXINT_TRY(exint_arena_take(&c->results, count, sizeof *c->kept_layers, (void *)&c->kept_layers, error));
    for (size_t i = 0; i < count; i++) {
        const exint_node *node = exint_node_at(layers[i].site);
        exint_precision precision = layers[i].site->precision;
        if (precision == usual) continue;
        c->kept_layers[c->kept_layer_count++] = (exint_kept_layer){
            .name = node->name, .op = exint_operator_in_file(c, node), .type = precision ? EXINT_INT16 : EXINT_FLOAT32};
    }
    return EXINT_OK;
}

/* What is learnt from each sample: the histograms of the values that get codes, the means of products' inputs, and a
 * few of the samples themselves. One task serves one value, so the sums have the same order on any threads. */
#include "base/size.h"
#include "quantizer/equalize.h"
#include "quantizer/matrices.h"

#include <string.h>

enum { MOST_KEPT_BYTES = 64 << 20 };

static exint_status watch(exint_calibrator *c, const exint_value *value, bool needs_range, exint_error *error) {
    exint_site *site = &c->sites[value->id];
    if (!site->value || !exint_is_float_tensor(value)) return EXINT_OK;
    if (!site->watched) site->watched = exint_probe_watch(&c->observer, value);
    if (!needs_range || site->histogram) return EXINT_OK;
    return exint_arena_take(&c->graph.arena, 1, sizeof *site->histogram, (void *)&site->histogram, error);
}

static exint_status watch_means(exint_calibrator *c, exint_site *site, exint_error *error) {
    const exint_node *node = exint_node_at(site);
    if (site->role != EXINT_ROLE_PRODUCT || !exint_is_plain_product(node)) return EXINT_OK;
    const int64_t *dims = node->inputs[1].value->constant->shape.dims;
    bool has_outputs_first = node->op == EXINT_OP_CONV || exint_int_attribute(node, "transB", 0);
    int64_t groups = exint_int_attribute(node, "group", 1);
    if (groups < 1 || groups > dims[0]) return EXINT_OK; /* planning will refuse it */
    site->channels = (size_t)(dims[has_outputs_first] * groups);
    if (!site->sums)
        EXINT_TRY(exint_arena_take(&c->graph.arena, site->channels, sizeof(double), (void *)&site->sums, error));
    return watch(c, node->inputs->value, false, error);
}

static exint_status watch_channels(exint_calibrator *c, exint_site *site, exint_error *error) {
    EXINT_TRY(watch(c, site->value, false, error));
    if (site->channel_stats || !site->watched || c->options.no_equalization) return EXINT_OK;
    EXINT_TRY(exint_arena_take(&c->graph.arena, 1, sizeof *site->channel_stats, (void *)&site->channel_stats, error));
    for (const exint_operand *use = site->value->uses; use; use = use->next_use)
        site->channel_stats->are_last |= use->node && use->node->op == EXINT_OP_MATMUL;
    return EXINT_OK;
}

static exint_status open_observer(exint_calibrator *c, exint_error *error) {
    for (size_t id = 0; id < c->graph.value_count; id++) c->sites[id].watched = 0;
    exint_reset_precisions(c);
    EXINT_TRY(exint_probe_open(&c->observer, c->context, &c->graph, c->graph.value_count, error));
    for (exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++) {
        const exint_node *node = exint_node_at(site);
        if (exint_has_codes(site)) EXINT_TRY(watch(c, exint_range_site(c, site)->value, true, error));
        if (exint_has_codes(site)) EXINT_TRY(watch_channels(c, site, error));
        if (!node || node->op != EXINT_OP_CONCAT || c->options.scheme != EXINT_SCHEME_STATIC) continue;
        for (size_t i = 0; i < node->input_count; i++) EXINT_TRY(watch(c, node->inputs[i].value, true, error));
    }
    for (size_t i = 0; i < c->layer_count && !c->options.no_bias_correction; i++)
        EXINT_TRY(watch_means(c, c->layers[i], error));
    EXINT_TRY(exint_want_moments(c, error));
    for (const exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++)
        if (site->moments) EXINT_TRY(watch(c, site->value, false, error));
    return EXINT_OK;
}

static double sum_of(const float *values, size_t count) {
    double sums[4] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        sums[0] += values[i], sums[1] += values[i + 1], sums[2] += values[i + 2], sums[3] += values[i + 3];
    for (; i < count; i++) sums[0] += values[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void add_to_sums(exint_site *product, const exint_constant *input) {
    bool is_conv = exint_node_at(product)->op == EXINT_OP_CONV;
    size_t count = exint_shape_count(&input->shape),
           run = is_conv ? exint_shape_span(&input->shape, 2, input->shape.rank) : 1;
    const float *values = input->data, *end = values + count;
    while (values < end)
        for (size_t channel = 0; channel < product->channels; channel++, values += run)
            product->sums[channel] += is_conv ? sum_of(values, run) : *values;
    product->summed_rows += count / product->channels;
}

static void observe(const void *job, size_t id, size_t thread) {
    (void)thread;
    const exint_calibrator *c = job;
    exint_site *site = &c->sites[id];
    site->is_reached |= site->watched && exint_probe_has_output(&c->observer, site->watched);
    if (site->watched) {
        exint_constant tensor = exint_probe_output(&c->observer, site->watched);
        size_t count = exint_shape_count(&tensor.shape);
        site->elements += count;
        if (count && tensor.shape.rank)
            site->longest_row = exint_max(site->longest_row, (size_t)tensor.shape.dims[tensor.shape.rank - 1]);
        if (site->histogram) exint_histogram_add(site->histogram, tensor.data, count);
        if (site->channel_stats) exint_channel_stats_add(site->channel_stats, &tensor);
    }
    if (site->sums) {
        exint_constant input =
            exint_probe_output(&c->observer, c->sites[exint_node_at(site)->inputs->value->id].watched);
        add_to_sums(site, &input);
    }
}

/* Also called for each turn of a loop. */
static exint_status observe_all(void *calibrator, exint_error *error) {
    exint_calibrator *c = calibrator;
    for (const exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++) {
        if (!site->channel_stats) continue;
        exint_constant tensor = exint_probe_output(&c->observer, site->watched);
        EXINT_TRY(exint_channel_stats_expect(site->channel_stats, &tensor.shape, &c->graph.arena, error));
    }
    exint_pool_run(c->context->pool, observe, c, c->graph.value_count);
    exint_add_moments(c);
    return EXINT_OK;
}

static exint_constant sample_part(const exint_calibrator *c, const exint_constant *inputs, size_t index) {
    size_t count = c->graph.input_count;
    return index < count ? inputs[index] : exint_probe_output(&c->observer, index - count);
}

/* Reservoir sampling, with a hash of the sample's number for the draw. */
static exint_status keep(exint_calibrator *c, const exint_constant *inputs, exint_error *error) {
    size_t parts = c->graph.input_count + c->graph.output_count, bytes = 0;
    exint_reserve(&bytes, parts * sizeof(exint_constant));
    size_t offset = bytes;
    for (size_t i = 0; i < parts; i++) {
        exint_constant part = sample_part(c, inputs, i);
        exint_reserve(&bytes, exint_constant_bytes(&part));
    }
    if (!c->kept_count)
        c->kept_limit = exint_min(exint_max(MOST_KEPT_BYTES / exint_max(bytes, 1), 1), EXINT_MOST_KEPT_SAMPLES);
    uint64_t hash = (c->sample_count + 1) * 0x9E3779B97F4A7C15U;
    size_t slot = c->kept_count < c->kept_limit ? c->kept_count : (size_t)((hash >> 32) * (c->sample_count + 1) >> 32);
    if (slot >= c->kept_limit) return EXINT_OK;

    exint_kept_sample sample;
    EXINT_TRY(exint_allocate(&c->context->heap, 1, bytes, (void *)&sample, error));
    for (size_t i = 0; i < parts; i++) {
        sample[i] = sample_part(c, inputs, i);
        size_t size = exint_constant_bytes(&sample[i]);
        char *copy = (char *)sample + exint_reserve(&offset, size);
        sample[i].data = size ? memcpy(copy, sample[i].data, size) : copy;
    }
    exint_free(&c->context->heap, c->kept[slot]);
    c->kept[slot] = sample;
    c->kept_count += slot == c->kept_count;
    return EXINT_OK;
}

exint_status exint_check_finite(const exint_calibrator *c, exint_error *error) {
    for (const exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++)
        if (exint_has_codes(site) && exint_range_site(c, site)->histogram->has_non_finite)
            return exint_fail(error, EXINT_INVALID,
                              "tensor '%s' is infinite or NaN in the float model, so it has no range",
                              exint_range_site(c, site)->value->name);
    return EXINT_OK;
}

exint_status exint_calibrator_add(exint_calibrator *c, const exint_constant *inputs, exint_error *error) {
    exint_take_unreached_back(c);
    exint_status status = c->observer.build.context ? EXINT_OK : open_observer(c, error);
    c->observer.after_turn = observe_all;
    c->observer.user = c;
    if (status == EXINT_OK) status = exint_probe_run(&c->observer, inputs, error);
    if (status != EXINT_OK) {
        exint_probe_close(&c->observer);
        return status;
    }
    EXINT_TRY(keep(c, inputs, error));
    EXINT_TRY(observe_all(c, error));
    c->sample_count++;
    return c->has_rivals ? EXINT_OK : exint_check_finite(c, error);
}

exint_status exint_choose_ranges(exint_calibrator *c, exint_error *error) {
    for (exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++) {
        site->member = NULL;
        if (!site->histogram) continue;
        site->range = exint_histogram_range(site->histogram, &c->options, 1);
        site->extremes = (exint_range){site->histogram->min, site->histogram->max};
    }
    return exint_equalize(c, error);
}

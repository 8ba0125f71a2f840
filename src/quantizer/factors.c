/* Choosing a family's factors, by the error that they would leave in the products that read it.
 *
 * Take a channel that needs the range r, has the deviation d, and meets weights of the size w. With the factor s,
 * rounding the activations costs the sum of (s w)^2, and rounding the weights costs that times the sum of (d / s)^2.
 * Among factors that leave each channel its range, those of least error are s = max(r, k sqrt(d / w)) for some k. With
 * k = 0 all channels fill the codes, which is best before a depthwise layer; a large k gives SmoothQuant's square root.
 * A few k are tried. */
#include "base/size.h"
#include "quantizer/equalize.h"

#include <float.h>
#include <string.h>

static const double WORTHWHILE = 0.8; /* factors must leave no more of the error than this */
static const double LEAST_FACTOR = 0x1p-12, GREATEST_FACTOR = 8;

typedef struct {
    double range, variance, weight; /* r, d^2 and w^2 */
    double least, most;             /* bounds on its factor */
    double factor, best;
} strand;

typedef struct {
    exint_calibrator *c;
    exint_member *first;
    strand *strands;
    size_t strand_count;
    exint_arena arena;
    exint_error *error;
} family;

static bool owns_range(const family *f, const exint_member *member) {
    return exint_range_site(f->c, member->site) == member->site;
}

static double width_of(exint_range range) { return range.high - range.low; }

/* A Clip stays as it is, and so bounds a channel at its factor times the ceiling. That must lie between the channel's
 * extent and the ceiling. */
static void bound_factors(const family *f, const exint_member *member) {
    for (size_t i = 0; i < exint_channels_of(member) && member->ceiling != 0; i++) {
        strand *s = &f->strands[member->strands[i]];
        s->least = fmax(s->least, member->extents[i].high / member->ceiling), s->most = 1;
    }
}

/* No channel goes beyond the range that the options give the whole tensor. Clipping pays less as steps get finer. */
static void clip_extents(const family *f, const exint_member *member) {
    const exint_histogram *histogram = member->site->histogram;
    exint_range *extents = member->extents;
    double whole = (double)histogram->max - histogram->min, fineness = 0;
    for (size_t i = 0; i < exint_channels_of(member) && whole > 0; i++)
        fineness += width_of(extents[i]) / whole * (width_of(extents[i]) / whole) / (double)exint_channels_of(member);
    exint_range limit = exint_histogram_range(histogram, &f->c->options, fineness);
    for (size_t i = 0; i < exint_channels_of(member); i++) extents[i] = exint_range_within(extents[i], limit);
}

/* The width that a channel needs, if that share of all codes is negative. */
static double needed_width(exint_range extent, double negative) {
    return fmax(extent.high / (1 - negative), -extent.low / negative);
}

/* All channels have one zero point. It is put where their steps are least above those that they would have alone. */
static double negative_share(const exint_range *extents, size_t count) {
    double best = 0, least = INFINITY;
    for (int zero = 0; zero < 256; zero += 2) {
        double negative = (zero + 0x1p-10) / 255, loss = 0;
        for (size_t i = 0; i < count; i++) {
            double ratio = width_of(extents[i]) > 0 ? needed_width(extents[i], negative) / width_of(extents[i]) : 0;
            loss += ratio * ratio;
        }
        if (loss < least) least = loss, best = negative;
    }
    return best;
}

/* Members have scales of their own, so a channel's need counts beside the mean of its member's. */
static void add_ranges(const family *f, const exint_member *member) {
    const exint_range *extents = member->extents;
    size_t count = exint_channels_of(member);
    double negative = negative_share(extents, count), mean = 0;
    for (size_t i = 0; i < count; i++) mean += needed_width(extents[i], negative) / (double)count;
    for (size_t i = 0; i < count && mean > 0; i++) {
        strand *s = &f->strands[member->strands[i]];
        s->range = fmax(s->range, needed_width(extents[i], negative) / mean);
    }
}

/* A channel that was nearly constant in the samples may not stay so. */
static double variance_of(const exint_member *member, size_t index) {
    const exint_channel_stats *stats = member->site->channel_stats;
    double mean = stats->channels[index].sum / (double)stats->rows, floor = width_of(member->extents[index]) / 64;
    return fmax(stats->channels[index].sum_of_squares / (double)stats->rows - mean * mean, floor * floor);
}

/* A product that reads the family, with each output channel's weights in units of that channel's deviation. */
typedef struct reader {
    const exint_member *member;
    exint_weight_layout w;
    double *variances, *squares; /* by input channel; the second is the sum over its weights */
    double *per_signal;          /* by output channel: 1 over its variance */
    float *factors;              /* by input channel, for error_of */
    struct reader *next;
} reader;

static exint_status add_reader(family *f, const exint_member *member, const exint_node *product, reader **readers) {
    reader *r;
    size_t count = exint_channels_of(member);
    exint_weight_layout w = exint_layout_of_weights(product);
    size_t outputs = w.groups * w.outputs;
    EXINT_TRY(exint_arena_take(&f->arena, 1, sizeof *r, (void *)&r, f->error));
    *r = (reader){.member = member, .w = w, .next = *readers};
    *readers = r;
    EXINT_TRY(exint_arena_take(&f->arena, 2 * count + outputs, sizeof(double), (void *)&r->variances, f->error));
    EXINT_TRY(exint_arena_take(&f->arena, count, sizeof(float), (void *)&r->factors, f->error));
    r->squares = r->variances + count, r->per_signal = r->squares + count;
    for (size_t i = 0; i < count; i++) r->variances[i] = variance_of(member, i);
    for (size_t o = 0; o < outputs; o++) {
        size_t first = o / w.outputs * w.inputs;
        double signal = 0;
        for (size_t i = 0; i < w.inputs; i++) signal += r->variances[first + i] * exint_window_energy(&w, o, i);
        if (!(signal > DBL_MIN && signal < INFINITY)) continue;
        r->per_signal[o] = 1 / signal / (double)outputs;
        for (size_t i = 0; i < w.inputs; i++) r->squares[first + i] += r->per_signal[o] * exint_window_energy(&w, o, i);
    }
    double total = 0;
    for (size_t i = 0; i < count; i++) total += r->variances[i] / (double)count;
    for (size_t i = 0; i < count && total > 0; i++) {
        strand *s = &f->strands[member->strands[i]];
        s->variance += r->variances[i] / total, s->weight += r->squares[i] * total;
    }
    return EXINT_OK;
}

static exint_range equalized_range(const family *f, const exint_member *member) {
    exint_range range = {0};
    for (size_t i = 0; i < exint_channels_of(member); i++) {
        double factor = f->strands[member->strands[i]].factor;
        range.low = fmin(range.low, member->extents[i].low / factor);
        range.high = fmax(range.high, member->extents[i].high / factor);
    }
    return range;
}

static float largest_weight(const exint_weight_layout *w, size_t output, const float *factors) {
    float largest = 0;
    const float *weights = w->data + output * w->output_stride;
    for (size_t i = 0; i < w->inputs; i++, weights += w->input_stride)
        for (size_t t = 0; t < w->taps; t++) {
            float size = fabsf(weights[t]) * factors[i];
            largest = size > largest ? size : largest;
        }
    return largest;
}

/* Twelve times the mean, over a reader's output channels, of the error's energy over the signal's. */
static double error_of(const family *f, const reader *r, exint_range range) {
    const exint_weight_layout *w = &r->w;
    double step = width_of(range) / (f->c->options.activations == EXINT_INT16 ? INT16_MAX / 2 : UINT8_MAX), error = 0;
    for (size_t group = 0; group < w->groups; group++) {
        double energy = 0; /* of the equalized input */
        for (size_t i = group * w->inputs; i < (group + 1) * w->inputs; i++) {
            double factor = r->factors[i] = (float)f->strands[r->member->strands[i]].factor;
            error += step * factor * step * factor * r->squares[i];
            energy += r->variances[i] / factor / factor * (double)w->taps;
        }
        for (size_t o = group * w->outputs; o < (group + 1) * w->outputs; o++) {
            double weight_step = largest_weight(w, o, r->factors + group * w->inputs) /
                                 (f->c->options.reduce_range ? INT8_MAX / 2 : INT8_MAX);
            error += weight_step * weight_step * energy * r->per_signal[o];
        }
    }
    return error;
}

static double total_error(const family *f, const reader *readers, bool is_equalized) {
    double error = 0;
    for (const reader *r = readers; r; r = r->next) {
        const exint_site *owner = exint_range_site(f->c, r->member->site);
        error += error_of(f, r, is_equalized ? equalized_range(f, owner->member) : owner->range);
    }
    return error;
}

/* Upwards, to the 16 bits in which the file records it. */
static double shortened(double factor) {
    float number = (float)factor;
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    bits = (bits + 0xFFFF) & 0xFFFF0000;
    memcpy(&number, &bits, sizeof bits);
    return number;
}

static double balanced(const strand *s) { return s->weight > 0 ? sqrt(sqrt(s->variance / s->weight)) : 0; }

/* Leaves the best factors in the strands, unless they are not worthwhile. */
static exint_status search_factors(family *f, const reader *readers, bool *is_worthwhile) {
    static const double multiples[] = {0, 0.5, 0.7, 1, 1.4, 2, 4}; /* of the k at which half of the strands feel it */
    strand *end = f->strands + f->strand_count;
    double *ratios, widest = DBL_MIN;
    EXINT_TRY(exint_arena_take(&f->arena, f->strand_count, sizeof *ratios, (void *)&ratios, f->error));
    for (strand *s = f->strands; s < end; s++) widest = fmax(widest, s->range);
    for (strand *s = f->strands; s < end; s++) {
        s->range /= widest;
        if (balanced(s) > 0) ratios[s - f->strands] = s->range / balanced(s);
    }
    double unit = exint_quantile(ratios, f->strand_count, 0.5), least = WORTHWHILE * total_error(f, readers, false);
    for (size_t i = 0; i < EXINT_COUNT(multiples); i++) {
        double slack = 0; /* that all strands have, and that would only narrow the range */
        for (strand *s = f->strands; s < end; s++) {
            s->factor = fmax(fmax(s->range, multiples[i] * unit * balanced(s)), LEAST_FACTOR);
            slack = fmax(slack, s->range / s->factor);
        }
        for (strand *s = f->strands; s < end; s++)
            s->factor = shortened(fmin(fmax(s->factor * slack, s->least), s->most));
        double error = total_error(f, readers, true);
        if (!(error < least)) continue;
        least = error, *is_worthwhile = true;
        for (strand *s = f->strands; s < end; s++) s->best = s->factor;
    }
    for (strand *s = f->strands; s < end; s++) s->factor = s->best;
    return EXINT_OK;
}

static exint_status adopt_factors(const family *f, exint_member *member) {
    exint_site *site = member->site;
    EXINT_TRY(
        exint_arena_take(&f->c->results, exint_channels_of(member), sizeof(float), (void *)&member->factors, f->error));
    site->range = equalized_range(f, member);
    site->extremes = (exint_range){0};
    for (size_t i = 0; i < exint_channels_of(member); i++) {
        double factor = member->factors[i] = (float)f->strands[member->strands[i]].factor;
        site->extremes.low = fmin(site->extremes.low, site->channel_stats->channels[i].min / factor);
        site->extremes.high = fmax(site->extremes.high, site->channel_stats->channels[i].max / factor);
    }
    return EXINT_OK;
}

static exint_status equalize_family(family *f) {
    size_t count = f->strand_count = f->first->strand_count;
    EXINT_TRY(exint_arena_take(&f->arena, count, sizeof *f->strands, (void *)&f->strands, f->error));
    for (size_t i = 0; i < count; i++)
        f->strands[i] = (strand){.least = LEAST_FACTOR, .most = GREATEST_FACTOR, .factor = 1};
    EXINT_TRY(exint_find_extents(f->c, f->first, &f->arena, f->error));
    reader *readers = NULL;
    for (const exint_member *member = f->first; member; member = member->next) {
        bound_factors(f, member);
        for (const exint_operand *use = member->site->value->uses; use; use = use->next_use)
            if (exint_absorbs_factors(f->c, use)) EXINT_TRY(add_reader(f, member, use->node, &readers));
        if (!owns_range(f, member)) continue;
        clip_extents(f, member);
        add_ranges(f, member);
    }
    bool is_worthwhile = false;
    EXINT_TRY(search_factors(f, readers, &is_worthwhile));
    for (exint_member *member = f->first; member && is_worthwhile; member = member->next)
        EXINT_TRY(adopt_factors(f, member));
    return EXINT_OK;
}

exint_status exint_equalize(exint_calibrator *c, exint_error *error) {
    EXINT_TRY(exint_find_families(c, error));
    for (const exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++) {
        exint_member *member = site->member;
        if (!member || member->site != site || member->first != member || member->is_fixed) continue;
        EXINT_TRY(exint_report_progress(c->context, "equalizing", site->value->id, c->graph.value_count, error));
        family f = {.c = c, .first = member, .arena = {.heap = c->results.heap}, .error = error};
        exint_status status = equalize_family(&f);
        exint_arena_free(&f.arena);
        EXINT_TRY(status);
    }
    return EXINT_OK;
}

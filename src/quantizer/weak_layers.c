/* Where 8 bits give a poor answer, a few layers often cause most of the error: their inputs have rare, huge values,
 * which no factor by channel tames. Those layers get int16 or float, as far as that costs little time.
 *
 * Layers' errors nearly add up. So the network is cut into stretches, each is quantized alone, and the worst is halved
 * until it is one layer. That takes a few dozen trials however many layers there are. */
#include "numerics/pow.h"
#include "quantizer/layer_time.h"

static const double GOOD_SQNR = 25;
static const double LEAST_SHARE = 0.1;    /* of the error that is left, for a stretch to be looked into */
static const double MOST_SLOWDOWN = 0.25; /* over the time with 8 bits throughout */
static const double LEAST_RETURN =
    2; /* the share of the error that a layer removes, over that of the time that it adds */
static const double LEAST_GAIN = 1; /* in decibels, for all of it to be worthwhile */
enum { MOST_TRIALS = 48, LEAST_SAMPLES = 2 };

static const double TRIAL_TIME = 6e9; /* for which each trial runs samples; see layer_time.h */

/* In int16, a layer with fewer multiply-adds for each element of its input is no faster than in float. */
static const double LEAST_WIDE_REUSE = 128;

typedef struct {
    size_t start, end; /* in the list of layers */
    double error;      /* of the model, over its signal, if these alone have codes */
} stretch;

typedef struct {
    exint_calibrator *c;
    exint_precision *chosen; /* by layer */
    stretch stretches[MOST_TRIALS];
    size_t stretch_count, trials, samples;
    double settled_error; /* of the layers that are in no stretch any more */
    double time, spare_time;
    exint_error *error;
} hunt;

static double error_at(double sqnr) { return exint_pow(10, (float)(-sqnr / 10)); }

/* With codes of that precision in the stretch, and none elsewhere. */
static exint_status measure(hunt *h, stretch *s, exint_precision precision) {
    const exint_calibrator *c = h->c;
    double sqnr;
    EXINT_TRY(exint_report_progress(c->context, "searching", h->trials++, MOST_TRIALS, h->error));
    for (size_t i = 0; i < c->layer_count; i++)
        c->layers[i]->precision = i >= s->start && i < s->end && h->chosen[i] ? precision : EXINT_NO_CODES;
    EXINT_TRY(exint_try_precisions(c, h->samples, &sqnr, h->error));
    s->error = isnan(sqnr) ? 0 : error_at(sqnr);
    return EXINT_OK;
}

static exint_status halve(hunt *h, stretch *whole) {
    stretch *second = &h->stretches[h->stretch_count++];
    *second = (stretch){.start = (whole->start + whole->end) / 2, .end = whole->end};
    whole->end = second->start;
    EXINT_TRY(measure(h, whole, EXINT_8_BITS));
    return measure(h, second, EXINT_8_BITS);
}

/* int16 does not help a layer whose weights are at fault. */
static exint_status raise_precision(hunt *h, const stretch *s, double share) {
    exint_calibrator *c = h->c;
    const exint_site *layer = c->layers[s->start];
    const exint_node *node = exint_node_at(layer);
    stretch after = *s;
    bool is_wide = exint_constant_input(node, 1) && exint_reuse_of(c, node) >= LEAST_WIDE_REUSE;
    if (is_wide) EXINT_TRY(measure(h, &after, EXINT_16_BITS));
    exint_precision precision = is_wide && after.error < s->error / 4 ? EXINT_16_BITS : EXINT_NO_CODES;
    double time = exint_layer_time(c, layer, precision) - exint_layer_time(c, layer, EXINT_8_BITS);
    if (time > h->spare_time || LEAST_RETURN * time > share * h->time || layer->role > EXINT_ROLE_PRODUCT) {
        h->settled_error += s->error;
        return EXINT_OK;
    }
    h->spare_time -= time;
    h->settled_error += precision ? after.error : 0;
    h->chosen[s->start] = precision;
    c->kept_layers[c->kept_layer_count++] = (exint_kept_layer){
        .name = node->name, .op = exint_operator_in_file(c, node), .type = precision ? EXINT_INT16 : EXINT_FLOAT32};
    return EXINT_OK;
}

static exint_status hunt_down(hunt *h) {
    while (h->stretch_count && h->trials + 2 <= MOST_TRIALS) {
        stretch *worst = h->stretches;
        double total = h->settled_error;
        for (stretch *s = h->stretches; s < h->stretches + h->stretch_count; s++) {
            total += s->error;
            if (s->error > worst->error) worst = s;
        }
        if (h->trials && (total <= error_at(GOOD_SQNR) || worst->error < LEAST_SHARE * total)) break;
        if (worst->end - worst->start > 1) {
            EXINT_TRY(halve(h, worst));
        } else {
            EXINT_TRY(raise_precision(h, worst, worst->error / total));
            *worst = h->stretches[--h->stretch_count];
        }
    }
    return EXINT_OK;
}

static void set_precisions(const exint_calibrator *c, const exint_precision *precisions) {
    for (size_t i = 0; i < c->layer_count; i++) c->layers[i]->precision = precisions[i];
}

exint_status exint_spare_weak_layers(exint_calibrator *c, exint_error *error) {
    if (c->options.scheme != EXINT_SCHEME_STATIC || c->options.activations == EXINT_INT16 || c->options.uniform_bits)
        return EXINT_OK;
    hunt h = {.c = c, .stretches = {{.end = c->layer_count}}, .stretch_count = 1, .error = error};
    exint_precision *usual;
    EXINT_TRY(exint_arena_take(&c->results, 2 * c->layer_count, sizeof *usual, (void *)&usual, error));
    EXINT_TRY(exint_arena_take(&c->results, c->layer_count, sizeof *c->kept_layers, (void *)&c->kept_layers, error));
    h.chosen = usual + c->layer_count;
    h.time = exint_model_time(c);
    double before, after;
    for (size_t i = 0; i < c->layer_count; i++) h.chosen[i] = usual[i] = c->layers[i]->precision;
    h.spare_time = MOST_SLOWDOWN * h.time;
    h.samples = (size_t)fmin(fmax(TRIAL_TIME / h.time, LEAST_SAMPLES), EXINT_MOST_KEPT_SAMPLES);

    EXINT_TRY(exint_try_precisions(c, 4 * h.samples, &before, error));
    if (!(before < GOOD_SQNR) || c->layer_count < 2) return EXINT_OK;
    EXINT_TRY(hunt_down(&h));
    set_precisions(c, h.chosen);
    if (!c->kept_layer_count) return EXINT_OK;
    EXINT_TRY(exint_try_precisions(c, 4 * h.samples, &after, error));
    if (after >= before + LEAST_GAIN) return EXINT_OK;
    set_precisions(c, usual);
    c->kept_layer_count = 0;
    return EXINT_OK;
}

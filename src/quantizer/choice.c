#include "quantizer/choice.h"

#include "base/text.h"

/* A search takes long and makes the model slower, so a scheme must start out so many times as fast to get one. */
static const double WORTH_A_SEARCH = 1.25;

typedef struct {
    exint_quantize_scheme scheme;
    const char *name;
    double cost, sqnr; /* with all layers quantized; the second is NaN if the scheme was not tried, or does not fit */
} trial;

typedef struct {
    exint_calibrator *c, *best;
    double best_cost;
    trial trials[EXINT_PLAIN_SCHEMES];
} contest;

void exint_release_rival(const exint_calibrator *c, exint_calibrator *rival) {
    if (!rival || rival == c) return;
    exint_calibrator_close(rival);
    exint_free(&c->context->heap, rival);
}

static exint_status open_rival(const exint_calibrator *c, exint_quantize_scheme scheme, exint_calibrator **rival,
                               exint_error *error) {
    EXINT_TRY(exint_allocate_zeroed(&c->context->heap, 1, sizeof **rival, (void *)rival, error));
    (*rival)->context = c->context;
    (*rival)->protected_files = c->protected_files;
    (*rival)->options = c->options;
    (*rival)->options.scheme = scheme;
    (*rival)->options.activations = EXINT_NO_TYPE;
    EXINT_TRY(exint_calibrator_open(*rival, &c->source, error));
    for (size_t i = 0; i < c->kept_count; i++) EXINT_TRY(exint_calibrator_add(*rival, c->kept[i], error));
    return EXINT_OK;
}

/* *cost is infinite unless the candidate reaches the target. */
static exint_status assess(exint_calibrator *candidate, trial *t, bool may_search, double *cost, exint_error *error) {
    EXINT_TRY(exint_calibrator_settle(candidate, error));
    if (!may_search) {
        EXINT_TRY(exint_try_precisions(candidate, SIZE_MAX, &t->sqnr, error));
        if (t->sqnr >= candidate->options.min_sqnr) *cost = t->cost;
        return EXINT_OK;
    }
    double costs[EXINT_PLAIN_SCHEMES];
    EXINT_TRY(exint_search(candidate, error));
    EXINT_TRY(exint_estimate_costs(candidate, costs, error));
    *cost = costs[t->scheme];
    return EXINT_OK;
}

/* A scheme that cannot take the model, or a tensor without a range, only loses. */
static exint_status enter(contest *s, trial *t, bool may_search, exint_error *error) {
    exint_calibrator *candidate = s->c;
    double cost = INFINITY;
    exint_status status = t->scheme == EXINT_SCHEME_STATIC ? EXINT_OK : open_rival(s->c, t->scheme, &candidate, error);
    if (status == EXINT_OK) status = assess(candidate, t, may_search, &cost, error);
    exint_release_rival(s->c, cost < s->best_cost ? s->best : candidate);
    if (cost < s->best_cost) s->best = candidate, s->best_cost = cost;
    return status == EXINT_UNSUPPORTED || status == EXINT_INVALID ? EXINT_OK : status;
}

/* Of two that cost the same, the more precise stays first. */
static exint_status rank_by_cost(contest *s, exint_error *error) {
    static const trial all[EXINT_PLAIN_SCHEMES] = {{.scheme = EXINT_SCHEME_STATIC, .name = "static"},
                                                   {.scheme = EXINT_SCHEME_DYNAMIC, .name = "dynamic"},
                                                   {.scheme = EXINT_SCHEME_8BIT, .name = "8bit"},
                                                   {.scheme = EXINT_SCHEME_4BIT, .name = "4bit"}};
    double costs[EXINT_PLAIN_SCHEMES];
    exint_take_unreached_back(s->c);
    exint_reset_precisions(s->c);
    exint_spare_long_attention(s->c);
    EXINT_TRY(exint_estimate_costs(s->c, costs, error));
    for (size_t i = 0; i < EXINT_PLAIN_SCHEMES; i++) {
        size_t place = i;
        double cost = costs[all[i].scheme];
        for (; place > 0 && s->trials[place - 1].cost > cost; place--) s->trials[place] = s->trials[place - 1];
        s->trials[place] = (trial){all[i].scheme, all[i].name, cost, NAN};
    }
    return EXINT_OK;
}

/* The first that reaches the target wins, unless a faster one can be mended. That is tried for the static scheme, whose
 * layers can take int16; and if none has reached it, for the one that came closest. */
static exint_status hold(contest *s, exint_error *error) {
    const trial *closest = NULL;
    EXINT_TRY(rank_by_cost(s, error));
    for (size_t i = 0; i < EXINT_PLAIN_SCHEMES && !s->best; i++) {
        trial *t = &s->trials[i];
        EXINT_TRY(exint_report_progress(s->c->context, "searching", i, EXINT_PLAIN_SCHEMES, error));
        EXINT_TRY(enter(s, t, false, error));
        if (!isnan(t->sqnr) && (!closest || t->sqnr > closest->sqnr)) closest = t;
    }
    for (trial *t = s->trials; t < s->trials + EXINT_PLAIN_SCHEMES; t++)
        if (!isnan(t->sqnr) && (t->scheme == EXINT_SCHEME_STATIC || t == closest) &&
            WORTH_A_SEARCH * t->cost < s->best_cost)
            EXINT_TRY(enter(s, t, true, error));
    return EXINT_OK;
}

static exint_status note_trials(const contest *s, exint_error *error) {
    char list[EXINT_PLAIN_SCHEMES * 32] = "";
    for (const trial *t = s->trials; t < s->trials + EXINT_PLAIN_SCHEMES; t++)
        if (!isnan(t->sqnr)) exint_append(list, sizeof list, "%s%s gave %.1f dB", *list ? ", " : "", t->name, t->sqnr);
    exint_error *text;
    EXINT_TRY(exint_remark_on(s->best, &s->best->notes, &text, error));
    exint_set_message(text, "for %g dB, from the fastest scheme on: %s", s->c->options.min_sqnr, list);
    return EXINT_OK;
}

exint_status exint_choose_and_save(exint_calibrator *c, const char *path, exint_calibrator **chosen,
                                   exint_error *error) {
    contest s = {.c = c, .best_cost = INFINITY};
    *chosen = NULL;
    if (!c->sample_count)
        return exint_fail(error, EXINT_INVALID, "choosing a scheme needs calibration samples, and there are none");
    exint_probe_close(&c->observer);
    exint_status status = hold(&s, error);
    *chosen = s.best;
    EXINT_TRY(status);
    if (!s.best) { /* no scheme fits, and the static one can say why */
        *chosen = c;
        return exint_calibrator_save(c, path, error);
    }
    EXINT_TRY(note_trials(&s, error));
    EXINT_TRY(exint_calibrator_write(s.best, path, error));
    s.best->report.samples = c->sample_count;
    return EXINT_OK;
}

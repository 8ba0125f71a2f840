/* Tuning. Candidates are timed within runs of the whole model, because a layer alone finds its weights in the cache and
 * favours algorithms that need more of it. One trial gives every layer the same candidate, and times each step.
 * The best of many noisy times is likely to be a lucky one, so the winners then have to win again. */
#include "api/session.h"
#include "base/size.h"
#include "base/system.h"

#include <string.h>

enum { ROUNDS = 4, REMATCHES = 6, COMPARISONS = 6, RUNS_A_TRIAL = 3 };

/* A candidate is an algorithm and a blocking; the first is the cost model's choice. The last two are for the rematch.
 */
enum { CANDIDATES = EXINT_CONV_ALGORITHM_COUNT * EXINT_CONV_BLOCKINGS, DEFAULT_AGAIN = CANDIDATES, WINNER_AGAIN };

/* A candidate must beat the cost model by more than the noise. One far behind it is not tried again. */
static const double least_gain = 1.02, hopeless = 1.7;

typedef struct {
    uint64_t least_ns[WINNER_AGAIN + 1]; /* for all steps of this shape together; 0 if not timed */
    bool is_dropped[EXINT_CONV_ALGORITHM_COUNT];
    uint64_t run_ns;
    bool has_run; /* whether any step of this shape took the candidate's algorithm in that run */
} trials;

typedef struct {
    const exint_step *step;
    trials *trials;
} watched_step;

typedef struct {
    exint_session *session;
    exint_arena arena;
    exint_tuning tuning;
    exint_store *store; /* what is packed for candidates, which the model need not keep; NULL until needed */
    size_t candidate;
    exint_map watched;   /* step of the current plan -> watched_step */
    exint_status status; /* of the chooser, which cannot fail */
    exint_error *error;
} tuner;

static exint_conv_choice choice_of(size_t candidate) {
    if (candidate >= CANDIDATES) candidate = 0;
    return (exint_conv_choice){(exint_conv_algorithm)(candidate / EXINT_CONV_BLOCKINGS),
                               candidate % EXINT_CONV_BLOCKINGS};
}

static exint_status watch(tuner *t, const exint_step *step, const char *shape, watched_step **watched) {
    exint_tuned_layer *layer;
    EXINT_TRY(exint_tuning_layer(&t->tuning, shape, &layer, t->error));
    if (!layer->trials) EXINT_TRY(exint_arena_take(&t->arena, 1, sizeof(trials), (void *)&layer->trials, t->error));
    *watched = exint_map_find(&t->watched, (const void *)&step, sizeof(exint_step *));
    if (!*watched) {
        EXINT_TRY(exint_arena_take(&t->arena, 1, sizeof **watched, (void *)watched, t->error));
        (*watched)->step = step;
        EXINT_TRY(
            exint_map_add(&t->watched, (const void *)&(*watched)->step, sizeof(exint_step *), *watched, t->error));
    }
    (*watched)->trials = layer->trials;
    return EXINT_OK;
}

static exint_conv_choice choose_candidate(void *user, const exint_step *step, const exint_weights *weights,
                                          const exint_conv_problem *problem) {
    tuner *t = user;
    watched_step *watched = NULL;
    if (t->status == EXINT_OK) t->status = watch(t, step, exint_shape_of_layer(weights, problem).text, &watched);
    if (t->candidate == WINNER_AGAIN) return exint_choose_tuned(&t->tuning, step, weights, problem);
    exint_conv_choice choice = choice_of(t->candidate);
    return t->status != EXINT_OK || watched->trials->is_dropped[choice.algorithm] ? choice_of(0) : choice;
}

static void give_back_memory(tuner *t) {
    exint_session_give_way(t->session);
    exint_store_destroy(t->store);
    t->store = NULL;
}

static exint_status plan_and_run(tuner *t, bool is_default) {
    exint_session_forget_plans(t->session);
    t->watched = (exint_map){.arena = &t->arena};
    t->status = EXINT_OK;
    if (!is_default && !t->store) EXINT_TRY(exint_store_create(t->session->build.context, &t->store, t->error));
    t->session->build.store = is_default ? t->session->model->build.store : t->store;
    EXINT_TRY(exint_session_run(t->session, t->error));
    return t->status;
}

/* Plans afresh with that chooser, and leaves the caches warm. What earlier candidates left may be all that stands
 * between this one and the memory cap. */
static exint_status start_over(tuner *t, exint_conv_chooser *choose, void *user, bool is_default) {
    t->session->build.choose = choose;
    t->session->build.user = user;
    exint_status status = plan_and_run(t, is_default);
    if (status != EXINT_LIMIT) return status;
    give_back_memory(t);
    return plan_and_run(t, is_default);
}

/* A step has taken another algorithm if the candidate does not apply to it, or if its input's zeros overruled that. */
static void record_run(tuner *t) {
    const exint_plan *plan = t->session->plans[0];
    exint_conv_algorithm algorithm = choice_of(t->candidate).algorithm;
    for (size_t i = 0; i < plan->step_count; i++) {
        const watched_step *watched = exint_map_find(&t->watched, (const void *)&plan->steps[i], sizeof(exint_step *));
        if (!watched) continue;
        watched->trials->run_ns += plan->infos[i].duration_ns;
        watched->trials->has_run |= strcmp(plan->infos[i].algorithm, exint_conv_algorithm_name(algorithm)) == 0;
    }
    for (exint_tuned_layer *layer = t->tuning.first; layer; layer = layer->next) {
        trials *so_far = layer->trials;
        uint64_t *least = &so_far->least_ns[t->candidate];
        so_far->is_dropped[algorithm] |= algorithm != EXINT_CONV_AUTO && !so_far->has_run;
        if (!so_far->is_dropped[algorithm] && (*least == 0 || so_far->run_ns < *least)) *least = so_far->run_ns;
        so_far->run_ns = 0, so_far->has_run = false;
    }
}

static bool is_wanted(const tuner *t, size_t candidate) {
    exint_conv_choice choice = choice_of(candidate);
    if (choice.algorithm == EXINT_CONV_AUTO) return choice.blocking == 0;
    for (const exint_tuned_layer *layer = t->tuning.first; layer; layer = layer->next)
        if (!((const trials *)layer->trials)->is_dropped[choice.algorithm]) return true;
    return false;
}

static exint_status try_candidate(tuner *t, size_t candidate) {
    t->candidate = candidate;
    EXINT_TRY(start_over(t, choose_candidate, t, candidate == 0 || candidate == DEFAULT_AGAIN));
    for (int run = 0; run < RUNS_A_TRIAL; run++) {
        EXINT_TRY(exint_session_run(t->session, t->error));
        record_run(t);
    }
    exint_conv_choice choice = choice_of(candidate);
    for (exint_tuned_layer *layer = t->tuning.first;
         layer && choice.algorithm != EXINT_CONV_AUTO && choice.blocking == 0; layer = layer->next) {
        trials *so_far = layer->trials;
        so_far->is_dropped[choice.algorithm] |=
            (double)so_far->least_ns[candidate] > hopeless * (double)so_far->least_ns[0];
    }
    return EXINT_OK;
}

static void pick_winners(tuner *t, exint_tuning_report *report) {
    for (exint_tuned_layer *layer = t->tuning.first; layer; layer = layer->next) {
        const uint64_t *times = ((const trials *)layer->trials)->least_ns;
        double to_beat = (double)times[0] / least_gain;
        for (size_t candidate = 1; candidate < CANDIDATES; candidate++)
            if (times[candidate] > 0 && (double)times[candidate] < to_beat) {
                to_beat = (double)times[candidate];
                layer->choice = choice_of(candidate);
            }
        report->layers++;
        report->changed_layers += layer->choice.algorithm != EXINT_CONV_AUTO;
    }
}

static void drop_lucky_winners(tuner *t, exint_tuning_report *report) {
    for (exint_tuned_layer *layer = t->tuning.first; layer; layer = layer->next) {
        const uint64_t *times = ((const trials *)layer->trials)->least_ns;
        if (layer->choice.algorithm == EXINT_CONV_AUTO ||
            (double)times[WINNER_AGAIN] * least_gain < (double)times[DEFAULT_AGAIN])
            continue;
        layer->choice = choice_of(0);
        report->changed_layers--;
    }
}

/* Winners that do not fit the memory cap together are all given up. */
static exint_status forgive_limit(exint_status status, exint_tuning_report *report) {
    if (status != EXINT_LIMIT) return status;
    report->changed_layers = 0;
    return EXINT_OK;
}

static exint_status time_model(tuner *t, exint_conv_chooser *choose, uint64_t *least_ns) {
    EXINT_TRY(start_over(t, choose, &t->tuning, !choose));
    for (int run = 0; run < RUNS_A_TRIAL; run++) {
        uint64_t start = exint_now_ns();
        EXINT_TRY(exint_session_run(t->session, t->error));
        uint64_t ns = exint_now_ns() - start;
        if (*least_ns == 0 || ns < *least_ns) *least_ns = ns;
    }
    return EXINT_OK;
}

static exint_status tune(tuner *t, exint_tuning_report *report) {
    const exint_context *context = t->session->build.context;
    const size_t trial_count = ROUNDS * CANDIDATES, rematch_end = trial_count + REMATCHES,
                 total = rematch_end + COMPARISONS;
    bool is_too_large[CANDIDATES] = {0};
    for (size_t i = 0; i < trial_count; i++) {
        EXINT_TRY(exint_report_progress(context, "tuning", i, total, t->error));
        size_t candidate = i % CANDIDATES;
        if (!is_wanted(t, candidate) || is_too_large[candidate]) continue;
        exint_status status = try_candidate(t, candidate);
        is_too_large[candidate] = status == EXINT_LIMIT && candidate > 0;
        if (!is_too_large[candidate]) EXINT_TRY(status);
    }
    pick_winners(t, report);
    for (size_t i = trial_count; i < rematch_end && report->changed_layers > 0; i++) {
        EXINT_TRY(exint_report_progress(context, "tuning", i, total, t->error));
        EXINT_TRY(try_candidate(t, DEFAULT_AGAIN));
        EXINT_TRY(forgive_limit(try_candidate(t, WINNER_AGAIN), report));
    }
    if (report->changed_layers > 0) drop_lucky_winners(t, report);
    for (size_t i = rematch_end; i < total; i++) {
        EXINT_TRY(time_model(t, NULL, &report->untuned_ns));
        if (report->changed_layers > 0)
            EXINT_TRY(forgive_limit(time_model(t, exint_choose_tuned, &report->tuned_ns), report));
        EXINT_TRY(exint_report_progress(context, "tuning", i + 1, total, t->error));
    }
    if (report->changed_layers == 0 ||
        report->tuned_ns >= report->untuned_ns) { /* the gains were noise, or do not add up */
        t->tuning = exint_empty_tuning(&t->arena);
        report->changed_layers = 0;
        report->tuned_ns = report->untuned_ns;
    }
    return EXINT_OK;
}

exint_status exint_session_tune(exint_session *session, const char *path, exint_tuning_report *report,
                                exint_error *error) {
    if (!session || !path) return exint_fail(error, EXINT_INVALID, "the session or the path is NULL");
    exint_tuning_report found;
    EXINT_TRY(exint_read_sized(report, &found, sizeof found, "exint_tuning_report", error));
    EXINT_TRY(exint_tuning_may_replace(path, error));
    found = (exint_tuning_report){.size = found.size};
    exint_context *context = session->build.context;
    tuner t = {session, {.heap = &context->heap}, exint_empty_tuning(&t.arena), .error = error};
    const exint_build_options own_options = session->build;
    bool was_timed = session->timed;
    session->timed = true;
    exint_status status = tune(&t, &found);
    give_back_memory(&t);
    session->build = own_options;
    session->timed = was_timed;
    if (status == EXINT_OK) {
        uint64_t fingerprint =
            exint_fingerprint(&session->model->graph, session->model->parts, session->model->part_count);
        status = exint_tuning_write(&t.tuning, context, fingerprint, path, error);
        if (status != EXINT_OK) exint_add_context(error, "%s", path);
    }
    exint_arena_free(&t.arena);
    if (status == EXINT_OK && report) memcpy(report, &found, exint_min(report->size, sizeof found));
    return status;
}

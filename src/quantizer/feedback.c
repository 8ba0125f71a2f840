#include "quantizer/feedback.h"

#include "quantizer/panel_algebra.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    float energy;
    uint32_t channel;
} ranked_channel;

static int by_energy(const void *left, const void *right) {
    const ranked_channel *a = left, *b = right;
    if (a->energy != b->energy) return a->energy > b->energy ? -1 : 1;
    return (a->channel > b->channel) - (a->channel < b->channel);
}

typedef struct {
    const exint_gemm_kernel *kernel;
    const exint_moments *const *moments;
    size_t count;
    float largest; /* of the energies, by which all moments are divided */
    float damping, floor;
    float *energies;
    ranked_channel *ranking;
    exint_span_feedback *spans;
    float **panels; /* scratch for each span */
} job;

static float moment(const job *j, size_t a, size_t b) {
    float sum = 0;
    for (size_t i = 0; i < j->count; i++) sum += exint_moment(j->moments[i], a, b);
    return sum / j->largest;
}

/* The factor is found with the turns reversed, and padded with an identity. Mirroring it in its other diagonal then
 * makes it lower triangular by turns. */
static void factor_span(const void *argument, size_t span, size_t thread) {
    (void)thread;
    const job *j = argument;
    const exint_span_feedback *s = &j->spans[span];
    const size_t last = s->count - 1, pitch = s->pitch;
    ranked_channel *ranking = j->ranking + span * EXINT_SPAN;
    uint32_t *order = (uint32_t *)s->order;
    float *m = (float *)s->lower;
    qsort(ranking, s->count, sizeof *ranking, by_energy);
    for (size_t k = 0; k <= last; k++) order[k] = ranking[k].channel;
    for (size_t a = 0; a <= last; a++)
        for (size_t b = 0; b < a; b++) m[a * pitch + b] = moment(j, order[last - a], order[last - b]);
    for (size_t a = 0; a < pitch; a++) m[a * pitch + a] = a <= last ? j->energies[order[last - a]] : 1;
    exint_factor(j->kernel, pitch, m, j->floor, j->panels[span]);
    for (size_t a = 0; a <= last; a++)
        for (size_t b = 0; b <= a && a + b < last; b++) {
            float *here = &m[a * pitch + b], *there = &m[(last - b) * pitch + last - a], kept = *here;
            *here = *there, *there = kept;
        }
    for (size_t a = 0; a <= last; a++) {
        float *row = m + a * pitch;
        for (size_t b = 0; b < a; b++) row[b] /= row[a];
        row[a] *= row[a];
    }
}

/* Few rows show correlations that other samples lack, so each energy is raised the more, the fewer they are. The usual
 * share of the mean energy would not do: one huge channel, as transformers have, would drown all the others. */
static void damp(job *j, size_t channels, float doubt) {
    size_t rows = 0;
    for (size_t i = 0; i < j->count; i++) rows += j->moments[i]->rows;
    double total = 0;
    for (size_t k = 0; k < channels; k++) total += j->energies[k] = moment(j, k, k);
    for (size_t k = 0; k < channels; k++) j->ranking[k] = (ranked_channel){j->energies[k], (uint32_t)k};
    qsort(j->ranking, channels, sizeof *j->ranking, by_energy);
    float mean = (float)(total / (double)channels), typical = fmaxf(j->ranking[channels / 2].energy, 1e-6F * mean);
    j->damping = 0.01F + 0.25F * (float)exint_min(channels, EXINT_SPAN) / (float)rows;
    j->floor = j->damping * typical + doubt * mean;
    for (size_t k = 0; k < channels; k++) {
        j->energies[k] += j->damping * j->energies[k] + j->floor;
        j->ranking[k] = (ranked_channel){j->energies[k], (uint32_t)k};
    }
}

/* 0 if the moments tell nothing, or are not finite. */
static float largest_energy(job *j, size_t channels) {
    float largest = 0;
    j->largest = 1;
    for (size_t k = 0; k < channels; k++) {
        float energy = moment(j, k, k);
        if (!(energy < 1e37F)) return 0;
        largest = fmaxf(largest, energy);
    }
    return largest;
}

exint_status exint_find_feedback(const exint_context *context, exint_arena *arena, size_t channels,
                                 const exint_moments *const *moments, size_t count, float doubt,
                                 exint_feedback *feedback, exint_error *error) {
    job j = {.kernel = exint_gemm_f32_kernels_for(context->isa), .moments = moments, .count = count};
    EXINT_TRY(exint_arena_take(arena, channels, sizeof *j.energies, (void *)&j.energies, error));
    *feedback = (exint_feedback){.energies = j.energies};
    j.largest = largest_energy(&j, channels);
    for (size_t k = 0; k < channels; k++) j.energies[k] = 1;
    if (j.largest == 0) return EXINT_OK;

    size_t spans = exint_divide_up(channels, EXINT_SPAN);
    EXINT_TRY(exint_arena_take(arena, channels, sizeof *j.ranking, (void *)&j.ranking, error));
    EXINT_TRY(exint_arena_take(arena, spans, sizeof *j.spans, (void *)&j.spans, error));
    EXINT_TRY(exint_arena_take(arena, spans, sizeof *j.panels, (void *)&j.panels, error));
    for (size_t span = 0; span < spans; span++) {
        exint_span_feedback *s = &j.spans[span];
        s->count = exint_min(channels - span * EXINT_SPAN, EXINT_SPAN);
        s->pitch = exint_round_up(s->count, EXINT_WIDEST); /* which makes large pieces, and so aligned ones */
        EXINT_TRY(exint_arena_take(arena, s->count, sizeof *s->order, (void *)&s->order, error));
        EXINT_TRY(exint_arena_take(arena, s->pitch * s->pitch, sizeof(float), (void *)&s->lower, error));
        EXINT_TRY(exint_arena_take(arena, s->pitch * EXINT_WIDEST, sizeof(float), (void *)&j.panels[span], error));
    }
    damp(&j, channels, doubt);
    exint_pool_run(context->pool, factor_span, &j, spans);
    feedback->spans = j.spans;
    return EXINT_OK;
}

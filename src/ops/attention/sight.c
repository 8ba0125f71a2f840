/* Which keys each query sees. Masks are surveyed once, for all the heads that share them. */
#include "ops/attention/job.h"

#include <math.h>

static exint_sight *sights_of(const exint_attention_job *job) { return (exint_sight *)(job->scratch + job->sights_at); }

/* The keys that a token sees by its place alone. */
static exint_sight in_reach(const exint_attention_job *job, size_t entry, size_t token) {
    const exint_attention *a = job->a;
    const exint_sequence *s = &job->sequences[entry];
    exint_sight reach = {.end = exint_sequence_keys(s), .is_plain = true};
    if (job->sight_heads) reach.end = exint_clamp_size((ptrdiff_t)(a->mask_columns - s->mask_start), reach.end);
    if (!a->rules.causality) return reach;
    ptrdiff_t after = exint_token_place(a, s, token) + 1;
    reach.end = exint_clamp_size(after, reach.end);
    if (a->rules.window) reach.first = exint_clamp_size(after - (ptrdiff_t)a->rules.window, reach.end);
    return reach;
}

static exint_row_masks masks_from(const exint_attention_job *job, size_t entry, size_t head, size_t token, size_t key) {
    const float *mask = exint_attention_row(job, EXINT_MASK, sizeof *mask, entry, head, token);
    const uint8_t *condition = exint_attention_row(job, EXINT_CONDITION, 1, entry, head, token);
    size_t column = job->sequences[entry].mask_start + key;
    return (exint_row_masks){.mask = mask ? mask + column : NULL, .condition = condition ? condition + column : NULL};
}

void exint_survey_masks(const exint_attention_job *job, size_t index) {
    size_t token = index % job->sight_rows, head = index / job->sight_rows % job->sight_heads;
    size_t entry = index / job->sight_rows / job->sight_heads;
    exint_sight reach = in_reach(job, entry, token), *sight = &sights_of(job)[index];
    *sight = job->kernels->look(&job->a->rules.scoring, masks_from(job, entry, head, token, reach.first),
                                reach.end - reach.first);
    sight->first += reach.first;
    sight->end += reach.first;
}

/* Where the masks hide every key, the scores stand as they are: the lowest float then gives equal weights. */
size_t exint_find_visible_keys(const exint_attention_job *job, size_t entry, size_t head, size_t token,
                               exint_score_row *row) {
    const exint_attention *a = job->a;
    const float *sink = exint_attention_row(job, EXINT_SINKS, sizeof *sink, 0, head, 0);
    *row = (exint_score_row){.sink = a->rules.has_zero_sink ? 0 : -INFINITY};
    if (sink) row->sink = *sink;
    exint_sight sight = {0};
    if (job->sight_heads)
        sight = sights_of(job)[(entry * job->sight_heads + (job->sight_heads > 1 ? head : 0)) * job->sight_rows +
                               (job->sight_rows > 1 ? token : 0)];
    row->hides = sight.end > sight.first;
    if (!row->hides) {
        sight = in_reach(job, entry, token);
        sight.is_plain = !job->sight_heads;
    }
    if (!sight.is_plain) row->masks = masks_from(job, entry, head, token, sight.first);
    row->closes_gaps = sight.has_gaps && a->closes_gaps;
    row->count = sight.end - sight.first;
    return sight.first;
}

#include "ops/conv/method.h"

#include "base/limits.h"
#include "base/lock.h"
#include "base/text.h"
#include "ops/conv/sparse.h"
#include "ops/gemm/planes.h"

#include <string.h>

static const struct {
    const char *name;
    const exint_conv_method *method;
} algorithms[EXINT_CONV_ALGORITHM_COUNT] = {
    [EXINT_CONV_AUTO] = {.name = "auto"},
    [EXINT_CONV_DIRECT] = {.name = "direct", .method = &exint_direct_method},
    [EXINT_CONV_SPLIT] = {.name = "split", .method = &exint_direct_method},
    [EXINT_CONV_SPARSE] = {.name = "sparse", .method = &exint_sparse_method},
    [EXINT_CONV_DEPTHWISE] = {.name = "depthwise", .method = &exint_depthwise_method},
    [EXINT_CONV_WINOGRAD2] = {.name = "winograd2", .method = &exint_winograd_method},
    [EXINT_CONV_WINOGRAD4] = {.name = "winograd4", .method = &exint_winograd_method},
    [EXINT_CONV_GROUPED] = {.name = "grouped", .method = &exint_grouped_method},
    [EXINT_CONV_WINOGRAD1D] = {.name = "winograd1d", .method = &exint_winograd_method},
    [EXINT_CONV_FOLDED] = {.name = "folded", .method = &exint_folded_method},
};

const char *exint_conv_algorithm_name(exint_conv_algorithm algorithm) { return algorithms[algorithm].name; }

const char *exint_conv_obstacle(exint_filter *filter, const exint_conv_problem *problem) {
    const exint_conv_method *method = algorithms[problem->choice.algorithm].method;
    return method ? method->obstacle(filter, problem) : NULL;
}

bool exint_conv_may_choose(exint_filter *filter, const exint_conv_problem *problem) {
    bool rounds_differently =
        algorithms[problem->choice.algorithm].method == &exint_winograd_method && problem->input_type == EXINT_FLOAT32;
    return (problem->fast_math || !rounds_differently) && !exint_conv_obstacle(filter, problem);
}

static unsigned bit_of(exint_conv_algorithm algorithm) {
    bool packs_as_direct = algorithm == EXINT_CONV_SPLIT || algorithm == EXINT_CONV_SPARSE;
    return 1U << (packs_as_direct ? EXINT_CONV_DIRECT : algorithm);
}

/* What the cost model wants, and the best of those for which the filter is packed; AUTO if none of them applies. */
typedef struct {
    exint_conv_algorithm best, packed;
    double gain; /* of the first over the second */
} candidates;

static bool is_short_of_memory(const exint_filter *filter) { return filter->spares && filter->spares->are_closed; }

/* With `saves_memory`, integers take Winograd only if the filter is packed for it already. */
static candidates compare_algorithms(exint_filter *filter, exint_conv_problem problem, bool saves_memory) {
    candidates found = {.best = EXINT_CONV_DIRECT, .packed = EXINT_CONV_AUTO};
    double least = INFINITY, least_packed = INFINITY;
    /* Float algorithms round differently, and a result must not depend on what ran before. */
    unsigned packed = problem.input_type == EXINT_FLOAT32 ? 0 : filter->packed_algorithms;
    for (exint_conv_algorithm a = EXINT_CONV_DIRECT; a < EXINT_CONV_ALGORITHM_COUNT; a++) {
        problem.choice.algorithm = a;
        if (a == EXINT_CONV_SPARSE || !exint_conv_may_choose(filter, &problem)) continue;
        bool enlarges = algorithms[a].method == &exint_winograd_method && problem.input_type != EXINT_FLOAT32;
        if (saves_memory && enlarges && !(packed & bit_of(a))) continue;
        double cost = algorithms[a].method->cost(filter, &problem);
        if (cost < least) found.best = a, least = cost;
        if (packed & bit_of(a) && cost < least_packed) found.packed = a, least_packed = cost;
    }
    found.gain = least_packed / least;
    return found;
}

/* A smaller gain is within the cost model's error, and not worth several times the weights' memory. */
static bool pays_to_pack(const exint_filter *filter, const candidates *c) {
    const double least_gain = 1.25;
    const exint_spare_packings *spares = filter->spares;
    return c->gain > least_gain && (!spares || (!spares->are_closed && spares->bytes < EXINT_MAX_SPARE_PACKING_BYTES));
}

static void pack_part(const void *job, size_t part, size_t thread) {
    (void)thread;
    const exint_conv *conv = job;
    conv->method->pack(conv, part, conv->packed);
}

static exint_status add_packing(exint_conv *conv, exint_packed_weights *packing, exint_error *error) {
    EXINT_TRY(exint_allocate(&conv->context->heap, conv->packed_bytes, 1, (void *)&conv->packed, error));
    exint_pool_run(conv->context->pool, pack_part, conv, conv->parts);
    size_t before = exint_filter_spare_bytes(conv->filter);
    conv->has_packed = true;
    packing->data = conv->packed;
    packing->bytes = conv->packed_bytes;
    packing->algorithms = bit_of(conv->problem.choice.algorithm);
    exint_filter_recount(conv->filter, before);
    return EXINT_OK;
}

static exint_status find_packed(exint_conv *conv, exint_error *error) {
    exint_packed_weights *packing = &conv->filter->packed[conv->packing];
    exint_lock(&conv->filter->lock);
    exint_status status = packing->data ? EXINT_OK : add_packing(conv, packing, error);
    conv->packed = packing->data;
    if (conv->packed) packing->users++;
    exint_unlock(&conv->filter->lock);
    return status;
}

static size_t table_bytes(const exint_filter *filter) { return exint_packed_epilogue_bytes(filter->weights.outputs); }

static exint_status create(const exint_conv_method *method, exint_filter *filter, const exint_conv_problem *problem,
                           exint_conv **conv, exint_error *error) {
    exint_conv *made;
    size_t bytes = exint_round_up(sizeof *made, EXINT_CACHE_LINE), plan_at = exint_reserve(&bytes, method->plan_bytes);
    size_t tables_at = exint_reserve(&bytes, problem->has_no_tables ? 0 : table_bytes(filter));
    EXINT_TRY(problem->arena ? exint_arena_take(problem->arena, 1, bytes, (void *)&made, error)
                             : exint_allocate_zeroed(&filter->context->heap, 1, bytes, (void *)&made, error));
    made->context = filter->context;
    made->filter = filter;
    made->problem = *problem;
    made->method = method;
    made->epilogue.tables = (char *)made + tables_at;
    made->plan = (char *)made + plan_at;
    exint_status status = EXINT_OK;
    if (exint_output_pixels(&problem->window) > 0) status = method->plan(made, error);
    if (status == EXINT_OK && made->parts > 0) status = find_packed(made, error);
    if (status == EXINT_OK)
        *conv = made;
    else
        exint_conv_destroy(made);
    return status;
}

static exint_status add_sparse(exint_conv *conv, double dense_cycles, exint_error *error) {
    exint_conv_problem problem = conv->problem;
    problem.choice.algorithm = EXINT_CONV_SPARSE;
    problem.has_no_tables = true;
    EXINT_TRY(create(&exint_sparse_method, conv->filter, &problem, &conv->sparse, error));
    conv->sparse->sums = conv->sums;
    conv->dense_cycles = dense_cycles;
    exint_append(conv->both_names, sizeof conv->both_names, "%s or sparse",
                 algorithms[conv->problem.choice.algorithm].name);
    conv->has_packed |= conv->sparse->has_packed;
    conv->scratch_bytes = exint_max(conv->scratch_bytes, conv->sparse->scratch_bytes);
    return EXINT_OK;
}

/* For sums that fit. Even by name, `sparse` stands beside another algorithm, for inputs that it cannot take. */
static exint_status create_named(exint_filter *filter, exint_conv_problem problem, exint_conv **conv,
                                 exint_error *error) {
    if (problem.choice.algorithm != EXINT_CONV_SPARSE)
        return create(algorithms[problem.choice.algorithm].method, filter, &problem, conv, error);
    problem.choice.algorithm = EXINT_CONV_SPLIT;
    if (exint_conv_obstacle(filter, &problem)) problem.choice.algorithm = EXINT_CONV_DIRECT;
    exint_conv *made;
    EXINT_TRY(create(&exint_direct_method, filter, &problem, &made, error));
    exint_status status = add_sparse(made, INFINITY, error);
    if (status == EXINT_OK)
        *conv = made;
    else
        exint_conv_destroy(made);
    return status;
}

exint_status exint_conv_create_plane(const exint_conv *whole, const exint_conv_problem *problem, exint_conv **conv,
                                     exint_error *error) {
    exint_conv_problem own = *problem;
    own.has_no_tables = false;
    own.arena = NULL; /* tables are aligned to a cache line */
    return create_named(whole->filter, own, conv, error);
}

static exint_status create_with(exint_conv_algorithm algorithm, exint_filter *filter, exint_conv_problem *problem,
                                exint_conv **conv, exint_error *error) {
    problem->choice.algorithm = algorithm;
    if (exint_needs_planes(filter, problem->input_type))
        return create(&exint_planes_method, filter, problem, conv, error);
    return create_named(filter, *problem, conv, error);
}

static exint_status create_cheapest(exint_filter *filter, exint_conv_problem *problem, exint_conv **conv,
                                    exint_error *error) {
    candidates c = compare_algorithms(filter, *problem, is_short_of_memory(filter));
    if (c.packed == EXINT_CONV_AUTO) {
        exint_status status = create_with(c.best, filter, problem, conv, error);
        if (status != EXINT_LIMIT) return status;
        exint_conv_algorithm smaller = compare_algorithms(filter, *problem, true).best;
        return smaller == c.best ? status : create_with(smaller, filter, problem, conv, error);
    }
    if (pays_to_pack(filter, &c)) {
        exint_status status = create_with(c.best, filter, problem, conv, error);
        if (status != EXINT_LIMIT) return status;
    }
    return create_with(c.packed, filter, problem, conv, error);
}

/* Lets each run skip zeros, if that might gain and the direct algorithm's panels are there or may be added.
 * `favoured` is AUTO, or what a tuning has chosen. */
static exint_status offer_sparse(exint_conv *conv, exint_conv_algorithm favoured, exint_error *error) {
    const double least_cycles = 40000; /* in a smaller layer, deciding would take more than a hundredth of the time */
    const double favour = 1.4; /* more than the cost model errs by, and less than another kind of input may change */
    exint_filter *filter = conv->filter;
    const exint_conv_problem *problem = &conv->problem;
    if (problem->lacks_zeros || !conv->packed || exint_sparse_method.obstacle(filter, problem)) return EXINT_OK;
    double dense_cycles = conv->method->cost(filter, problem);
    if (dense_cycles < least_cycles) return EXINT_OK;
    if (favoured != EXINT_CONV_AUTO) dense_cycles *= favoured == EXINT_CONV_SPARSE ? favour : 1 / favour;
    candidates c = {.gain = dense_cycles / exint_sparse_method.cost(filter, problem)};
    bool is_packed = filter->packed_algorithms & bit_of(EXINT_CONV_SPARSE);
    if (is_packed ? c.gain <= 1 : !pays_to_pack(filter, &c)) return EXINT_OK;
    exint_status status = add_sparse(conv, dense_cycles, error);
    return status == EXINT_LIMIT ? EXINT_OK : status;
}

exint_status exint_conv_create(exint_filter *filter, const exint_conv_problem *problem, exint_conv **conv,
                               exint_error *error) {
    exint_conv_problem chosen = *problem;
    if (filter->weights.inputs == 0)
        chosen.window = exint_window_of_rows(exint_output_pixels(&problem->window), 0, problem->window.output_pitch);
    exint_conv_algorithm named = problem->choice.algorithm;
    const char *obstacle = exint_conv_obstacle(filter, problem);
    if (obstacle)
        return exint_fail(error, EXINT_INVALID, "algorithm '%s' does not apply: %s", algorithms[named].name, obstacle);
    if (named != EXINT_CONV_AUTO && !problem->is_tuned) return create_with(named, filter, &chosen, conv, error);

    exint_conv *made;
    EXINT_TRY(named == EXINT_CONV_AUTO || named == EXINT_CONV_SPARSE
                  ? create_cheapest(filter, &chosen, &made, error)
                  : create_with(named, filter, &chosen, &made, error));
    exint_status status = offer_sparse(made, named, error);
    if (status == EXINT_OK)
        *conv = made;
    else
        exint_conv_destroy(made);
    return status;
}

// NOLINTNEXTLINE(misc-no-recursion): one level deep
void exint_conv_destroy(exint_conv *conv) {
    if (!conv) return;
    exint_conv_destroy(conv->sparse);
    if (conv->method->destroy) conv->method->destroy(conv);
    if (conv->packed) conv->filter->packed[conv->packing].users--;
    exint_free(&conv->context->heap, conv->own_tables);
    exint_free(&conv->context->heap, conv->owned);
    if (!conv->problem.arena) exint_free(&conv->context->heap, conv);
}

exint_conv_choice exint_conv_chosen(const exint_conv *conv) {
    return (conv->sparse && isinf(conv->dense_cycles) ? conv->sparse : conv)->problem.choice;
}

const char *exint_conv_describe(const exint_conv *conv) {
    bool samples = conv->sparse && isfinite(conv->dense_cycles);
    return samples ? conv->both_names : algorithms[exint_conv_chosen(conv).algorithm].name;
}

/* The one of a convolution's algorithms that took the last run, and so is likely to take the next. */
static const exint_conv *last_to_run(const exint_conv *conv) {
    return conv->sparse && atomic_load_explicit(&conv->sparse->has_served, memory_order_relaxed) ? conv->sparse : conv;
}

exint_conv_algorithm exint_conv_last_algorithm(const exint_conv *conv) {
    return last_to_run(conv)->problem.choice.algorithm;
}

bool exint_conv_has_packed(const exint_conv *conv) { return conv->has_packed; }

size_t exint_conv_scratch_bytes(const exint_conv *conv) { return conv->scratch_bytes; }

size_t exint_conv_table_bytes(const exint_conv *conv) { return table_bytes(conv->filter); }

static void pack_epilogue(const exint_conv *conv, const exint_epilogue *epilogue, exint_packed_epilogue *packed) {
    exint_pack_epilogue(packed, conv->filter, conv->sums, conv->problem.input_type, epilogue);
}

/* Once conv->epilogue has it. */
static void adopt_epilogue(exint_conv *conv, const exint_epilogue *epilogue) {
    conv->has_residual = epilogue->has_residual;
    if (conv->method->set_epilogue) conv->method->set_epilogue(conv, epilogue);
}

void exint_conv_set_epilogue_in(exint_conv *conv, const exint_epilogue *epilogue, void *tables) {
    if (exint_output_pixels(&conv->problem.window) == 0) return;
    conv->epilogue.tables = tables;
    pack_epilogue(conv, epilogue, &conv->epilogue);
    adopt_epilogue(conv, epilogue);
}

void exint_conv_set_epilogue(exint_conv *conv, const exint_epilogue *epilogue) {
    assert(!conv->problem.has_no_tables);
    exint_conv_set_epilogue_in(conv, epilogue, conv->epilogue.tables);
}

typedef struct exint_shared_epilogue {
    exint_epilogue given;
    exint_sums_kind sums;
    exint_type input_type;
    exint_packed_epilogue packed;
    _Alignas(EXINT_CACHE_LINE) char tables[];
} shared_epilogue;

static bool serves(const shared_epilogue *shared, const exint_conv *conv, const exint_epilogue *epilogue) {
    const exint_sums_kind a = shared->sums, b = conv->sums;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): if only padding differs, there is one copy too many */
    return memcmp(&shared->given, epilogue, sizeof *epilogue) == 0 && shared->input_type == conv->problem.input_type &&
           a.are_floats == b.are_floats && a.centring == b.centring && a.of_packed_bytes == b.of_packed_bytes;
}

/* Leaves *found NULL if the filter has no room for another. The caller holds its lock. */
static exint_status find_shared(const exint_conv *conv, const exint_epilogue *epilogue, shared_epilogue **found,
                                exint_error *error) {
    shared_epilogue **slot = conv->filter->epilogues, **end = slot + EXINT_SHARED_EPILOGUES;
    while (slot < end && *slot && !serves(*slot, conv, epilogue)) slot++;
    if (slot == end) return EXINT_OK;
    if (!*slot) {
        EXINT_TRY(exint_allocate_zeroed(&conv->context->heap, 1, sizeof **slot + table_bytes(conv->filter),
                                        (void *)slot, error));
        shared_epilogue *made = *slot;
        memcpy(&made->given, epilogue, sizeof *epilogue);
        made->sums = conv->sums;
        made->input_type = conv->problem.input_type;
        made->packed.tables = made->tables;
        pack_epilogue(conv, epilogue, &made->packed);
    }
    *found = *slot;
    return EXINT_OK;
}

exint_status exint_conv_fix_epilogue(exint_conv *conv, const exint_epilogue *epilogue, bool lasts, exint_error *error) {
    shared_epilogue *shared = NULL;
    if (lasts && exint_output_pixels(&conv->problem.window) > 0) {
        exint_lock(&conv->filter->lock);
        exint_status status = find_shared(conv, epilogue, &shared, error);
        exint_unlock(&conv->filter->lock);
        EXINT_TRY(status);
    }
    if (shared) {
        conv->epilogue = shared->packed;
        adopt_epilogue(conv, epilogue);
        return EXINT_OK;
    }
    EXINT_TRY(exint_allocate_zeroed(&conv->context->heap, 1, table_bytes(conv->filter), &conv->own_tables, error));
    exint_conv_set_epilogue_in(conv, epilogue, conv->own_tables);
    return EXINT_OK;
}

static exint_next_weights weights_of(const exint_conv *next) {
    if (next) next = last_to_run(next);
    if (!next || next->first_bytes == 0) return (exint_next_weights){0};
    return (exint_next_weights){.all = {.start = next->packed, .bytes = next->packed_bytes},
                                .first_bytes = next->first_bytes,
                                .column_threads = next->column_threads};
}

void exint_conv_run(const exint_conv *conv, const exint_conv_io *io) {
    if (exint_output_pixels(&conv->problem.window) == 0) return;
    assert(conv->epilogue.kernels && (io->residual || !conv->has_residual));
    const exint_conv *runner = conv;
    const bool narrows = exint_tail_narrows(io->tail);
    size_t size = conv->epilogue.output_size, stored_size = narrows ? io->tail->loop.element_sizes[0] : size;
    size_t share = exint_max(io->scratch_bytes, conv->scratch_bytes) / conv->context->threads;
    if (conv->sparse) {
        bool skips = exint_should_skip_zeros(conv, io->input);
        atomic_store_explicit(&conv->sparse->has_served, skips, memory_order_relaxed);
        if (skips) runner = conv->sparse;
    }
    runner->method->run(
        &(exint_conv_job){.conv = runner,
                          .input = io->input,
                          .result = {.epilogue = &conv->epilogue,
                                     .data = io->output,
                                     .pitch = conv->problem.window.output_pitch * stored_size,
                                     .residual = conv->has_residual ? io->residual : NULL,
                                     .residual_pitch = io->residual_pitch * size,
                                     .row_scales = io->row_scales,
                                     .tail = runner->method->applies_tails || narrows ? io->tail : NULL},
                          .next = weights_of(io->next),
                          .scratch = io->scratch,
                          .scratch_pitch = share / EXINT_CACHE_LINE * EXINT_CACHE_LINE});
    if (io->tail && !runner->method->applies_tails) exint_apply_whole_tail(conv->context, io->tail);
}

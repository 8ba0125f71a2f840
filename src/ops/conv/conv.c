#include "ops/conv/method.h"

#include "base/lock.h"
#include "ops/gemm/planes.h"

static const struct {
    const char *name;
    const exint_conv_method *method;
} algorithms[EXINT_CONV_ALGORITHM_COUNT] = {
    [EXINT_CONV_AUTO] = {.name = "auto"},
    [EXINT_CONV_DIRECT] = {.name = "direct", .method = &exint_direct_method},
    [EXINT_CONV_SPLIT] = {.name = "split", .method = &exint_direct_method},
    [EXINT_CONV_DEPTHWISE] = {.name = "depthwise", .method = &exint_depthwise_method},
    [EXINT_CONV_WINOGRAD2] = {.name = "winograd2", .method = &exint_winograd_method},
    [EXINT_CONV_WINOGRAD4] = {.name = "winograd4", .method = &exint_winograd_method},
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

static exint_conv_algorithm cheapest_algorithm(exint_filter *filter, exint_conv_problem problem) {
    exint_conv_algorithm best = EXINT_CONV_DIRECT;
    double least = INFINITY;
    for (exint_conv_algorithm a = EXINT_CONV_DIRECT; a < EXINT_CONV_ALGORITHM_COUNT; a++) {
        problem.choice.algorithm = a;
        if (!exint_conv_may_choose(filter, &problem)) continue;
        double cost = algorithms[a].method->cost(filter, &problem);
        if (cost < least) best = a, least = cost;
    }
    return best;
}

static void pack_part(const void *job, size_t part, size_t thread) {
    (void)thread;
    const exint_conv *conv = job;
    conv->method->pack(conv, part, conv->packed);
}

static exint_status find_packed(exint_conv *conv, exint_error *error) {
    exint_filter *filter = conv->filter;
    exint_status status = EXINT_OK;
    exint_lock(&filter->lock);
    conv->packed = filter->packed[conv->packing];
    if (!conv->packed) {
        status = exint_allocate(&conv->context->heap, conv->packed_bytes, 1, (void *)&conv->packed, error);
        if (status == EXINT_OK) exint_pool_run(conv->context->pool, pack_part, conv, conv->parts);
        filter->packed[conv->packing] = conv->packed;
    }
    exint_unlock(&filter->lock);
    return status;
}

static exint_status create(const exint_conv_method *method, exint_filter *filter, const exint_conv_problem *problem,
                           exint_conv **conv, exint_error *error) {
    exint_conv *made;
    size_t bytes = exint_round_up(sizeof *made, EXINT_CACHE_LINE), plan_at = exint_reserve(&bytes, method->plan_bytes);
    size_t tables_at = exint_reserve(&bytes, exint_packed_epilogue_bytes(filter->weights.outputs));
    EXINT_TRY(exint_allocate_zeroed(&filter->context->heap, 1, bytes, (void *)&made, error));
    *made = (exint_conv){.context = filter->context,
                         .filter = filter,
                         .problem = *problem,
                         .method = method,
                         .epilogue.tables = (char *)made + tables_at,
                         .plan = (char *)made + plan_at};
    exint_status status = EXINT_OK;
    if (exint_output_pixels(&problem->window) > 0) status = method->plan(made, error);
    if (status == EXINT_OK && made->parts > 0) status = find_packed(made, error);
    if (status == EXINT_OK)
        *conv = made;
    else
        exint_conv_destroy(made);
    return status;
}

exint_status exint_conv_create_plane(const exint_conv *whole, const exint_conv_problem *problem, exint_conv **conv,
                                     exint_error *error) {
    return create(algorithms[problem->choice.algorithm].method, whole->filter, problem, conv, error);
}

exint_status exint_conv_create(exint_filter *filter, const exint_conv_problem *problem, exint_conv **conv,
                               exint_error *error) {
    exint_conv_problem chosen = *problem;
    if (filter->weights.inputs == 0)
        chosen.window = exint_window_of_rows(exint_output_pixels(&problem->window), 0, problem->window.output_pitch);
    exint_conv_algorithm *algorithm = &chosen.choice.algorithm;
    const char *obstacle = exint_conv_obstacle(filter, problem);
    if (obstacle)
        return exint_fail(error, EXINT_INVALID, "algorithm '%s' does not apply: %s", algorithms[*algorithm].name,
                          obstacle);
    if (*algorithm == EXINT_CONV_AUTO) *algorithm = cheapest_algorithm(filter, chosen);
    const exint_conv_method *method =
        exint_needs_planes(filter, problem->input_type) ? &exint_planes_method : algorithms[*algorithm].method;
    return create(method, filter, &chosen, conv, error);
}

void exint_conv_destroy(exint_conv *conv) {
    if (!conv) return;
    if (conv->method->destroy) conv->method->destroy(conv);
    exint_free(&conv->context->heap, conv->owned);
    exint_free(&conv->context->heap, conv);
}

exint_conv_choice exint_conv_chosen(const exint_conv *conv) { return conv->problem.choice; }

size_t exint_conv_scratch_bytes(const exint_conv *conv) { return conv->scratch_bytes; }

void exint_conv_set_epilogue(exint_conv *conv, const exint_epilogue *epilogue) {
    if (exint_output_pixels(&conv->problem.window) == 0) return;
    conv->has_residual = epilogue->has_residual;
    exint_pack_epilogue(&conv->epilogue, conv->filter, conv->sums, conv->problem.input_type, epilogue);
    if (conv->method->set_epilogue) conv->method->set_epilogue(conv, epilogue);
}

static exint_next_weights weights_of(const exint_conv *next) {
    if (!next || next->first_bytes == 0) return (exint_next_weights){0};
    return (exint_next_weights){.all = {.start = next->packed, .bytes = next->packed_bytes},
                                .first_bytes = next->first_bytes,
                                .column_threads = next->column_threads};
}

void exint_conv_run(const exint_conv *conv, const exint_conv_io *io) {
    if (exint_output_pixels(&conv->problem.window) == 0) return;
    assert(conv->epilogue.kernels && (io->residual || !conv->has_residual));
    size_t size = conv->epilogue.output_size;
    size_t share = exint_max(io->scratch_bytes, conv->scratch_bytes) / conv->context->threads;
    conv->method->run(&(exint_conv_job){.conv = conv,
                                        .input = io->input,
                                        .result = {.epilogue = &conv->epilogue,
                                                   .data = io->output,
                                                   .pitch = conv->problem.window.output_pitch * size,
                                                   .residual = conv->has_residual ? io->residual : NULL,
                                                   .residual_pitch = io->residual_pitch * size,
                                                   .row_scales = io->row_scales},
                                        .next = weights_of(io->next),
                                        .scratch = io->scratch,
                                        .scratch_pitch = share / EXINT_CACHE_LINE * EXINT_CACHE_LINE});
}

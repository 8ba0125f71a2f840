#include "ops/conv/method.h"

#include "base/lock.h"

static const struct {
    const char *name;
    const exint_conv_method *method;
} algorithms[EXINT_CONV_ALGORITHM_COUNT] = {
    [EXINT_CONV_AUTO] = {"auto", NULL},
    [EXINT_CONV_DIRECT] = {"direct", &exint_direct_method},
    [EXINT_CONV_SPLIT] = {"split", &exint_direct_method},
    [EXINT_CONV_DEPTHWISE] = {"depthwise", &exint_depthwise_method},
    [EXINT_CONV_WINOGRAD2] = {"winograd2", &exint_winograd_method},
    [EXINT_CONV_WINOGRAD4] = {"winograd4", &exint_winograd_method},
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

static void run_tasks(const exint_conv *conv, exint_task_fn *run, const void *job, size_t count) {
    if (conv->threads > 1)
        exint_pool_run(conv->context->pool, run, job, count);
    else
        for (size_t task = 0; task < count; task++) run(job, task, 0);
}

static void pack_part(const void *job, size_t part, size_t thread) {
    (void)thread;
    const exint_conv *conv = job;
    conv->method->pack(conv, part, conv->packed);
}

void exint_conv_repack(const exint_conv *conv) {
    if (conv->method->repack)
        conv->method->repack(conv);
    else
        run_tasks(conv, pack_part, conv, conv->parts);
}

static exint_status find_packed(exint_conv *conv, exint_error *error) {
    exint_filter *filter = conv->filter;
    exint_status status = EXINT_OK;
    exint_lock(&filter->lock);
    conv->packed = filter->packed[conv->packing];
    if (!conv->packed) {
        status = exint_allocate(&conv->context->heap, conv->packed_bytes, 1, (void *)&conv->packed, error);
        if (status == EXINT_OK && filter->weights.data) exint_conv_repack(conv);
        filter->packed[conv->packing] = conv->packed;
    }
    exint_unlock(&filter->lock);
    return status;
}

static exint_status create(const exint_conv_method *method, size_t threads, exint_filter *filter,
                           const exint_conv_problem *problem, exint_conv **conv, exint_error *error) {
    exint_conv *made;
    size_t bytes = exint_round_up(sizeof *made, EXINT_CACHE_LINE), plan_at = exint_reserve(&bytes, method->plan_bytes);
    size_t tables_at = exint_reserve(&bytes, exint_packed_epilogue_bytes(filter->weights.outputs));
    EXINT_TRY(exint_allocate_zeroed(&filter->context->heap, 1, bytes, (void *)&made, error));
    *made = (exint_conv){filter->context,
                         filter,
                         *problem,
                         method,
                         threads,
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
    return create(algorithms[problem->choice.algorithm].method, whole->threads, whole->filter, problem, conv, error);
}

exint_status exint_conv_create_on(size_t threads, exint_filter *filter, const exint_conv_problem *problem,
                                  exint_conv **conv, exint_error *error) {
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
        exint_needs_planes(filter, problem) ? &exint_planes_method : algorithms[*algorithm].method;
    return create(method, threads, filter, &chosen, conv, error);
}

exint_status exint_conv_create(exint_filter *filter, const exint_conv_problem *problem, exint_conv **conv,
                               exint_error *error) {
    return exint_conv_create_on(filter->context->threads, filter, problem, conv, error);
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

void exint_conv_run(const exint_conv *conv, const exint_conv_io *io) {
    exint_conv_io used = *io;
    if (!conv->has_residual) used.residual = NULL;
    if (exint_output_pixels(&conv->problem.window) > 0) conv->method->run(conv, &used);
}

void exint_conv_run_tasks(const exint_conv *conv, const exint_conv_io *io, exint_task_fn *run, size_t count) {
    exint_conv_job job = {conv, io, conv->epilogue.can_fuse && !io->row_scales ? &conv->epilogue.fused : NULL};
    run_tasks(conv, run, &job, count);
}

exint_region exint_next_weights(const exint_conv_job *job, size_t thread) {
    const exint_conv *next = job->io->next;
    if (!next || !next->packed) return (exint_region){0};
    size_t offset = next->parts_columns ? exint_part_start(next->packed_bytes, job->conv->threads, thread) : 0;
    return (exint_region){(const char *)next->packed + offset,
                          exint_min(next->first_bytes, next->packed_bytes - offset)};
}

void exint_conv_apply_epilogue(const exint_conv_job *job, size_t pixel, exint_epilogue_tile tile) {
    const exint_conv *conv = job->conv;
    const exint_conv_io *io = job->io;
    size_t size = conv->epilogue.output_size;
    tile.output_pitch = conv->problem.window.output_pitch * size;
    tile.output = (char *)io->output + pixel * tile.output_pitch + tile.channel * size;
    tile.residual_pitch = io->residual_pitch * size;
    if (io->residual) tile.residual = (const char *)io->residual + pixel * tile.residual_pitch + tile.channel * size;
    if (io->row_scales) tile.row_scales = io->row_scales + pixel;
    exint_epilogue_kernels_for(conv->context->isa)->apply(&conv->epilogue.params, &tile);
}

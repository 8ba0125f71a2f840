/* A convolution whose sums might not fit 32 bits is one on bytes for each plane of its input: see gemm/planes.h. */
#include "ops/gemm/planes.h"

#include "ops/conv/method.h"

typedef struct {
    exint_planes planes;
    exint_conv *convs[EXINT_MOST_PLANES];
} planes_plan;

static exint_status plan_planes(exint_conv *conv, exint_error *error) {
    planes_plan *plan = conv->plan;
    const exint_weights *weights = &conv->filter->weights;
    const exint_window *w = &conv->problem.window;
    plan->planes = (exint_planes){.input_type = conv->problem.input_type,
                                  .input_rows = w->batch * w->y.input * w->x.input,
                                  .input_columns = weights->groups * weights->inputs,
                                  .input_pitch = w->input_pitch,
                                  .rows = exint_output_pixels(w),
                                  .columns = weights->outputs};
    EXINT_TRY(exint_lay_out_planes(conv->filter, &plan->planes, error));

    exint_conv_problem on_plane = conv->problem;
    on_plane.input_type = EXINT_UINT8;
    on_plane.window.input_pitch = plan->planes.input_columns;
    on_plane.window.output_pitch = plan->planes.columns;
    for (size_t i = 0; i < plan->planes.count; i++)
        EXINT_TRY(exint_conv_create_plane(conv, &on_plane, &plan->convs[i], error));
    conv->scratch_bytes = exint_checked_add(plan->planes.scratch_bytes, plan->convs[0]->scratch_bytes);
    conv->has_packed = plan->convs[0]->has_packed;
    conv->sums.are_floats = true;
    return EXINT_OK;
}

static void set_epilogue(exint_conv *conv, const exint_epilogue *epilogue) {
    planes_plan *plan = conv->plan;
    for (size_t i = 0; i < plan->planes.count; i++) {
        exint_epilogue sums_only = exint_plane_epilogue(&plan->planes, i, epilogue->input_zero);
        exint_conv_set_epilogue(plan->convs[i], &sums_only);
    }
}

static void run(const exint_conv_job *job) {
    const planes_plan *plan = job->conv->plan;
    const exint_planes *planes = &plan->planes;
    exint_pool *pool = job->conv->context->pool;
    exint_cut_planes(pool, planes, job->input, job->scratch);
    for (size_t i = 0; i < planes->count; i++)
        exint_conv_run(plan->convs[i], &(exint_conv_io){.input = exint_plane_codes(planes, job->scratch, i),
                                                        .output = exint_plane_sums(planes, job->scratch, i),
                                                        .scratch = job->scratch + planes->scratch_bytes});
    exint_add_planes(pool, planes, job->scratch, &job->result);
}

static void destroy(exint_conv *conv) {
    planes_plan *plan = conv->plan;
    for (size_t i = 0; i < plan->planes.count; i++) exint_conv_destroy(plan->convs[i]);
}

const exint_conv_method exint_planes_method = {.plan_bytes = sizeof(planes_plan),
                                               .plan = plan_planes,
                                               .run = run,
                                               .set_epilogue = set_epilogue,
                                               .destroy = destroy};

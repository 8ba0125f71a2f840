#include "gpu/choice.h"

#include "gpu/conv.h"

/* Costs are in the time that one processor takes for one step of a small tile on tensor cores. They come from data
 * sheets, not from measurements. */
enum { BYTES_IN_A_STEP = 3000, LAUNCH = 16, FILL_AND_FINISH = 4, FLOAT32_STEP = 6 };

static bool is_winograd(exint_conv_algorithm a) { return a == EXINT_CONV_WINOGRAD2 || a == EXINT_CONV_WINOGRAD4; }

const char *exint_gpu_conv_obstacle(exint_filter *filter, const exint_conv_problem *problem) {
    const exint_weights *w = &filter->weights;
    exint_conv_algorithm algorithm = problem->choice.algorithm;
    if (algorithm == EXINT_CONV_SPLIT) return "it is for CPUs only";
    if (algorithm == EXINT_CONV_DEPTHWISE)
        return w->inputs == 1 && w->outputs == w->groups ? NULL : "it needs one input and one output in each group";
    if (!is_winograd(algorithm)) return NULL;
    return w->type == EXINT_FLOAT32 ? exint_conv_obstacle(filter, problem) : "on the GPU it needs floats";
}

bool exint_gpu_conv_may_choose(exint_filter *filter, const exint_conv_problem *problem) {
    return (problem->fast_math || !is_winograd(problem->choice.algorithm)) && !exint_gpu_conv_obstacle(filter, problem);
}

static exint_gpu_layout layout_for(const exint_filter *filter, const exint_conv_problem *problem,
                                   exint_conv_algorithm algorithm) {
    const exint_window *w = &problem->window;
    bool is_float = filter->weights.type == EXINT_FLOAT32;
    bool sums_fit = exint_type_size(problem->input_type) == 1 && filter->most_magnitude <= INT32_MAX / UINT8_MAX;
    if (algorithm == EXINT_CONV_DEPTHWISE || filter->weights.inputs == 0 || !(is_float || sums_fit))
        return (exint_gpu_layout){EXINT_GPU_PLAIN, .type = is_float ? EXINT_FLOAT32 : EXINT_INT16};
    if (!is_float) return (exint_gpu_layout){EXINT_GPU_PRODUCT, .type = EXINT_INT8};
    bool halves =
        problem->fast_math || (problem->input_type == EXINT_FLOAT16 && problem->choice.algorithm != EXINT_CONV_AUTO);
    if (!is_winograd(algorithm))
        return (exint_gpu_layout){EXINT_GPU_PRODUCT, .type = halves ? EXINT_FLOAT16 : EXINT_FLOAT32};
    size_t tile = algorithm == EXINT_CONV_WINOGRAD2 ? 2 : 4, reach = exint_axis_reach(&w->y);
    exint_type type = halves && reach == 3 ? EXINT_FLOAT16 : EXINT_FLOAT32; /* larger ones would err beyond 2e-3 */
    return (exint_gpu_layout){EXINT_GPU_WINOGRAD, type, tile, reach, w->y.dilation, w->x.dilation};
}

/* Larger tiles fetch less for each product, but there may be too few of them to fill the device. */
static double cost_of_tiles(exint_cuda_tile tile, size_t groups, size_t pixels, size_t outputs, size_t steps) {
    static const struct {
        uint8_t pixels, outputs;
        float step;
    } tiles[] = {[EXINT_CUDA_SMALL] = {64, 64, 1}, [EXINT_CUDA_TALL] = {128, 64, 1.6F}, {128, 128, 2.4F}};
    size_t blocks =
        groups * exint_divide_up(pixels, tiles[tile].pixels) * exint_divide_up(outputs, tiles[tile].outputs);
    size_t waves = exint_divide_up(blocks, (size_t)exint_gpu_processors());
    return (double)(waves * (steps + FILL_AND_FINISH)) * tiles[tile].step;
}

exint_cuda_tile exint_gpu_quickest_tile(size_t groups, size_t pixels, size_t outputs, size_t steps) {
    exint_cuda_tile best = EXINT_CUDA_SMALL;
    for (exint_cuda_tile tile = EXINT_CUDA_TALL; tile <= EXINT_CUDA_LARGE; tile++)
        if (cost_of_tiles(tile, groups, pixels, outputs, steps) < cost_of_tiles(best, groups, pixels, outputs, steps))
            best = tile;
    return best;
}

static double cost_of(const exint_filter *filter, const exint_window *w, const exint_gpu_recipe *recipe) {
    const exint_weights *weights = &filter->weights;
    const exint_gpu_layout *layout = &recipe->layout;
    size_t processors = (size_t)exint_gpu_processors(), pixels = w->batch * w->y.output * w->x.output;
    size_t groups = weights->groups, outputs = weights->outputs / groups;
    double transforms = 0;
    if (layout->method == EXINT_GPU_WINOGRAD) {
        pixels = exint_gpu_winograd_tiles(w, layout->tile);
        groups = (layout->tile + layout->reach - 1) * (layout->tile + layout->reach - 1);
        size_t bytes = weights->inputs * exint_type_size(layout->type) + outputs * sizeof(float);
        transforms = 2 * (LAUNCH + (double)(pixels * groups * bytes) / BYTES_IN_A_STEP / (double)processors);
    }
    size_t steps = exint_gpu_steps(weights, layout) * (layout->type == EXINT_FLOAT32 ? FLOAT32_STEP : 1);
    return transforms + cost_of_tiles(recipe->tile, groups, pixels, outputs, steps);
}

exint_gpu_recipe exint_gpu_choose(exint_filter *filter, const exint_conv_problem *problem) {
    exint_conv_problem trial = *problem;
    exint_conv_choice asked = problem->choice;
    exint_gpu_recipe best = {0};
    double least = INFINITY;
    for (exint_conv_algorithm a = EXINT_CONV_DIRECT; a < EXINT_CONV_ALGORITHM_COUNT; a++) {
        trial.choice.algorithm = a;
        if (asked.algorithm == EXINT_CONV_AUTO ? !exint_gpu_conv_may_choose(filter, &trial) : asked.algorithm != a)
            continue;
        exint_gpu_recipe recipe = {trial.choice, layout_for(filter, problem, a), EXINT_CUDA_SMALL};
        if (a == EXINT_CONV_DEPTHWISE) return recipe;
        for (; recipe.tile <= (recipe.layout.type == EXINT_FLOAT32 ? EXINT_CUDA_SMALL : EXINT_CUDA_LARGE);
             recipe.tile++) {
            if (asked.blocking && asked.blocking != recipe.tile + 1 && recipe.layout.type != EXINT_FLOAT32) continue;
            double cost = cost_of(filter, &problem->window, &recipe);
            if (cost < least) best = recipe, least = cost;
        }
    }
    return best;
}

#include "gpu/choice.h"

#include "gpu/conv.h"

/* Costs are in the time that one processor takes for one step of a small tile on tensor cores. They come from data
 * sheets, not from measurements. */
enum { BYTES_IN_A_STEP = 3000, LAUNCH = 16, FILL_AND_FINISH = 4, FLOAT32_STEP = 6, JOIN_SLICES = 8, READ_A_SLICE = 2 };

static bool is_winograd(exint_conv_algorithm a) { return a == EXINT_CONV_WINOGRAD2 || a == EXINT_CONV_WINOGRAD4; }

const char *exint_gpu_conv_obstacle(exint_filter *filter, const exint_conv_problem *problem) {
    const exint_weights *w = &filter->weights;
    exint_conv_algorithm algorithm = problem->choice.algorithm;
    if (algorithm == EXINT_CONV_DEPTHWISE)
        return w->inputs == 1 && w->outputs == w->groups ? NULL : "it needs one input and one output in each group";
    if (algorithm == EXINT_CONV_AUTO || algorithm == EXINT_CONV_DIRECT) return NULL;
    if (!is_winograd(algorithm)) return "it is for CPUs only";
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

exint_gpu_product_size exint_gpu_size_of_product(const exint_weights *weights, const exint_window *window,
                                                 const exint_gpu_layout *layout) {
    exint_gpu_product_size size = {.groups = weights->groups,
                                   .pixels = window->batch * window->y.output * window->x.output,
                                   .outputs = weights->outputs / weights->groups,
                                   .steps = exint_gpu_steps(weights, layout)};
    if (layout->method == EXINT_GPU_WINOGRAD) {
        size.pixels = exint_gpu_winograd_tiles(window, layout->tile);
        size.groups = (layout->tile + layout->reach - 1) * (layout->tile + layout->reach - 1);
    }
    return size;
}

bool exint_gpu_has_tiling(exint_cuda_tiling tiling, exint_type type) {
    const exint_cuda_tile *tile = &exint_cuda_tiles[tiling.tile];
    if (type == EXINT_FLOAT32) return tiling.tile == 0 && tiling.slices == 1;
    return tiling.slices == 1 || (type == EXINT_INT8 && EXINT_CUDA_MAY_SLICE(*tile));
}

size_t exint_gpu_tile_count(exint_gpu_product_size size, unsigned tile) {
    return size.groups * exint_divide_up(size.pixels, (size_t)exint_cuda_tiles[tile].pixels) *
           exint_divide_up(size.outputs, (size_t)exint_cuda_tiles[tile].outputs);
}

/* Larger tiles fetch less for each product, but there may be too few of them to fill the device. The last slice of a
 * tile to end reads all their sums, after three trips to the L2 cache. */
static double cost_of_tiling(exint_gpu_product_size size, exint_cuda_tiling tiling) {
    static const double step_costs[EXINT_CUDA_TILE_COUNT] = {1, 1.6, 2.4};
    size_t blocks = exint_gpu_tile_count(size, tiling.tile) * tiling.slices;
    size_t waves = exint_divide_up(blocks, (size_t)exint_gpu_processors());
    size_t steps = exint_divide_up(size.steps, tiling.slices) + FILL_AND_FINISH;
    if (tiling.slices > 1) steps += JOIN_SLICES + READ_A_SLICE * tiling.slices;
    return (double)(waves * steps) * step_costs[tiling.tile];
}

typedef struct {
    exint_cuda_tiling tiling;
    double cost;
} estimate;

/* A blocking above 0 names the tile, except for FLOAT32, which has only one. */
static estimate quickest_tiling(exint_gpu_product_size size, exint_type type, unsigned most_slices, unsigned blocking) {
    estimate best = {.cost = INFINITY};
    for (unsigned tile = 0; tile < EXINT_CUDA_TILE_COUNT; tile++) {
        if (blocking && blocking != tile + 1 && type != EXINT_FLOAT32) continue;
        bool is_few = exint_gpu_tile_count(size, tile) <= EXINT_GPU_MOST_SLICED_TILES;
        for (exint_cuda_tiling t = {.tile = tile, .slices = 1}; t.slices <= (is_few ? most_slices : 1); t.slices++)
            if (exint_gpu_has_tiling(t, type) && cost_of_tiling(size, t) < best.cost)
                best = (estimate){.tiling = t, .cost = cost_of_tiling(size, t)};
    }
    return best;
}

exint_cuda_tiling exint_gpu_quickest_whole_tiling(exint_gpu_product_size size) {
    return quickest_tiling(size, EXINT_INT8, 1, 0).tiling;
}

static double cost_of_transforms(const exint_weights *weights, exint_gpu_product_size size, exint_type type) {
    size_t bytes = size.pixels * size.groups * (weights->inputs * exint_type_size(type) + size.outputs * sizeof(float));
    return 2 * (LAUNCH + (double)bytes / BYTES_IN_A_STEP / (double)exint_gpu_processors());
}

exint_gpu_recipe exint_gpu_choose(exint_filter *filter, const exint_conv_problem *problem) {
    enum { MOST_SLICES = 8 };
    exint_conv_problem trial = *problem;
    exint_conv_choice asked = problem->choice;
    exint_gpu_recipe best = {0};
    double least = INFINITY;
    for (exint_conv_algorithm a = EXINT_CONV_DIRECT; a < EXINT_CONV_ALGORITHM_COUNT; a++) {
        trial.choice.algorithm = a;
        if (asked.algorithm == EXINT_CONV_AUTO ? !exint_gpu_conv_may_choose(filter, &trial) : asked.algorithm != a)
            continue;
        exint_gpu_layout layout = layout_for(filter, problem, a);
        if (layout.method == EXINT_GPU_PLAIN) {
            best = (exint_gpu_recipe){.choice = trial.choice, .layout = layout, .tiling = {.slices = 1}};
            least = 0;
            continue;
        }
        exint_gpu_product_size size = exint_gpu_size_of_product(&filter->weights, &problem->window, &layout);
        estimate e = quickest_tiling(size, layout.type, MOST_SLICES, asked.blocking);
        if (layout.type == EXINT_FLOAT32) e.cost *= FLOAT32_STEP;
        if (is_winograd(a)) e.cost += cost_of_transforms(&filter->weights, size, layout.type);
        if (e.cost >= least) continue;
        best = (exint_gpu_recipe){.choice = trial.choice, .layout = layout, .tiling = e.tiling};
        least = e.cost;
    }
    return best;
}

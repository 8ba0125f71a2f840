/* How the work of sparse.c is cut, what it costs, and whether an input should take it. */
#include "ops/conv/sparse.h"
#include "ops/conv/sparse_plan.h"

#include <math.h>
#include <string.h>

/* The codes that are sampled or searched at a time: a constant, so that compilers vectorize those loops. */
enum { PIECE = 64 };

/* How many of an axis's outputs times its taps are not in the padding. */
static double taps_inside(const exint_axis *axis) {
    double count = 0;
    for (size_t k = 0; k < axis->kernel; k++) {
        double first = (double)exint_axis_input(axis, 0, k), stride = (double)axis->stride;
        double end = fmin(ceil(((double)axis->input - first) / stride), (double)axis->output);
        count += fmax(end - fmax(ceil(-first / stride), 0), 0);
    }
    return count;
}

/* Unpacking a slab costs as much as a few rows do, so blocks are large. But their lists should stay in the cache. */
static size_t block_pixels(const exint_filter *filter, const exint_conv_problem *problem) {
    enum { LEAST = 56, MOST = 256, LIST_BYTES_A_CODE = 2 }; /* fitted, as in gemm/blocking.h */
    const exint_window *w = &problem->window;
    size_t inputs_an_output = exint_min(w->y.kernel, w->y.stride) * exint_min(w->x.kernel, w->x.stride);
    size_t fitting =
        filter->context->machine.l2_bytes * 7 / 8 / LIST_BYTES_A_CODE / filter->weights.inputs / inputs_an_output;
    return exint_max(exint_min(fitting, MOST), LEAST);
}

/* What lists are like. */
typedef struct {
    double share; /* of the channels that they have */
    double mean;  /* of the first pixel's codes in those */
} density;

/* As in the last stage of a ResNet. */
static const density hoped_for = {.share = 0.15, .mean = 16};

typedef struct {
    double a_list, a_visit, a_strip; /* to make one list, to multiply it, and to unpack all slabs of a strip */
} cycles;

static cycles cycles_at(const exint_filter *filter, const exint_sparse_plan *plan, density d) {
    const double to_begin_list = 30, to_shed = 30, usable_sum = 0.85; /* fitted */
    const exint_sparse_kernels *k = plan->kernels;
    double depth = (double)filter->weights.inputs / (double)plan->parts;
    double fullness = d.mean * (double)k->run_codes / (double)k->most_sum;
    double runs = d.share * depth / (double)k->run_codes * fmax(fullness / usable_sum, 1) + 0.5;
    double overflowing = k->least_codes < k->run_codes ? fmin(fmax(fullness - 0.55, 0), 1) : 0;
    double a_run = k->to_multiply * (k->needs_two_shufflers && strncmp(exint_cpu_name(), "AMD", 3) != 0 ? 2 : 1);
    return (cycles){.a_list = to_begin_list + depth * k->to_list + runs * overflowing * to_shed,
                    .a_visit = k->to_visit + runs * a_run,
                    .a_strip = (double)(filter->taps * filter->weights.inputs) * k->to_unpack};
}

static double cost_at(const exint_filter *filter, const exint_conv_problem *problem, const exint_sparse_plan *plan,
                      density d) {
    const double caution = 1.12; /* it suffers more than dense kernels do from another thread on its core */
    cycles c = cycles_at(filter, plan, d);
    double products =
        caution * (double)plan->strips * (plan->visits * c.a_visit + (double)plan->grid.count * c.a_strip);
    return plan->lists * c.a_list + exint_cycles_with_fetching(filter->context, products,
                                                               (double)plan->panels.matrix_bytes, problem->model_bytes);
}

/* Threads that part the strips each list the same pixels, and those that part the pixels each unpack the same slabs.
 * That counts half as much again, as they also fetch the same weights, and their pixels may have unequal zeros. */
static exint_sparse_plan cut_into_tasks(const exint_filter *filter, const exint_conv_problem *problem, size_t pixels) {
    exint_sparse_plan plan = {.kernels = exint_sparse_kernels_for(filter->context->isa),
                              .panels = exint_lay_out_filter(filter, 1),
                              .window = exint_flatten_pointwise(problem->window),
                              .parts = exint_divide_up(filter->weights.inputs, EXINT_SLAB_DEPTH)};
    const exint_window *w = &plan.window;
    const size_t team = plan.kernels->team;
    plan.strips = exint_divide_up(filter->weights.outputs, plan.kernels->columns);
    plan.teams = w->x;
    plan.teams.stride *= team, plan.teams.output = exint_divide_up(w->x.output, team);
    plan.visits = (double)(w->batch * plan.parts) * taps_inside(&w->y) * taps_inside(&w->x) *
                  (double)plan.teams.output / (double)exint_max(w->x.output, 1);

    const size_t outputs = exint_output_pixels(w);
    const exint_pixel_block all = {.images = w->batch, .height = w->y.output, .width = w->x.output};
    const cycles c = cycles_at(filter, &plan, hoped_for);
    exint_workload work = {
        .matrices = 1,
        .least_blocks = exint_divide_up(outputs, pixels),
        .most_blocks = w->y.output > 1 ? exint_max(w->batch * w->y.output, exint_divide_up(outputs, pixels)) : outputs,
        .panels = plan.strips,
        .rows_cost = (double)exint_lists_of(&plan, &all) * (double)plan.parts * c.a_list,
        .panels_cost = 1.5 * (double)plan.strips * c.a_strip,
        .prepares_rows = true,
        .cycles = (double)plan.strips * plan.visits * c.a_visit};
    if (work.least_blocks >= filter->context->threads) work.panels_cost = 0; /* each block unpacks them anyway */
    plan.partition = exint_partition_work(filter->context->threads, &work);
    plan.grid = exint_cut_output(w, pixels, team, plan.partition.row_threads);
    plan.partition.blocks = plan.grid.count;
    plan.lists = (double)exint_lists_of(&plan, &plan.grid.largest) *
                 (double)(plan.grid.count * plan.partition.chunks * plan.parts);
    return plan;
}

double exint_sparse_cost(const exint_filter *filter, const exint_conv_problem *problem) {
    if (filter->weights.inputs < PIECE) return INFINITY; /* such lists are too short to pay */
    exint_sparse_plan plan = cut_into_tasks(filter, problem, block_pixels(filter, problem));
    return cost_at(filter, problem, &plan, hoped_for);
}

exint_sparse_plan exint_cut_sparse(const exint_conv *conv) {
    return cut_into_tasks(conv->filter, &conv->problem,
                          exint_vary_block(conv, block_pixels(conv->filter, &conv->problem)));
}

/* Pieces of pixels, at places that the golden ratio spreads over lines, columns and channels alike. Their number keeps
 * the sample to a few thousandths of the layer's time. */
static density sample(const exint_conv *conv, const uint8_t *input) {
    enum { LEAST_PIECES = 4, MOST_PIECES = 64, CYCLES_A_PIECE = 8000 };
    const exint_window *w = &conv->problem.window;
    const size_t pixels = w->batch * w->y.input * w->x.input, starts = conv->filter->weights.inputs / PIECE;
    const size_t pieces = (size_t)fmax(fmin(conv->dense_cycles / CYCLES_A_PIECE, MOST_PIECES), LEAST_PIECES);
    const uint8_t zero = exint_zero_byte(&conv->problem, &conv->epilogue);
    const size_t to_partner = (((const exint_sparse_plan *)conv->sparse->plan)->kernels->team - 1) * w->x.stride;
    unsigned listed = 0, sum = 0;
    for (size_t i = 0; i < pieces && pixels > 0; i++) {
        size_t pixel = (size_t)((uint32_t)(i * 0x9E3779B9U + 0x80000000U) * 0x1p-32 * (double)pixels);
        const uint8_t *codes = input + pixel * w->input_pitch + i % starts * PIECE;
        const uint8_t *partners = codes + (pixel + to_partner < pixels ? to_partner * w->input_pitch : 0);
        uint8_t count = 0;
        uint16_t total = 0;
        for (size_t c = 0; c < PIECE; c++)
            count += (codes[c] != zero) | (partners[c] != zero), total += (uint8_t)(codes[c] - zero);
        listed += count, sum += total;
    }
    return (density){.share = listed / (double)(pieces * PIECE), .mean = sum / fmax(listed, 1)};
}

static inline uint8_t lowest_code(const uint8_t *bytes, size_t count, uint8_t flip) {
    uint8_t lowest = UINT8_MAX;
    for (size_t i = 0; i < count; i++) {
        uint8_t code = bytes[i] ^ flip;
        lowest = code < lowest ? code : lowest;
    }
    return lowest;
}

/* Listed codes have no sign. After a ReLU none is below the zero point, but only the data can say so. */
static bool has_negatives(const exint_conv *conv, const uint8_t *input) {
    const exint_window *w = &conv->problem.window;
    const uint8_t zero = conv->epilogue.zero, flip = zero ^ exint_zero_byte(&conv->problem, &conv->epilogue);
    const size_t channels = conv->filter->weights.inputs;
    const size_t whole = channels / PIECE * PIECE;
    for (size_t p = 0; zero > 0 && p < w->batch * w->y.input * w->x.input; p++) {
        const uint8_t *pixel = input + p * w->input_pitch;
        for (size_t c = 0; c < whole; c += PIECE)
            if (lowest_code(pixel + c, PIECE, flip) < zero) return true;
        if (lowest_code(pixel + whole, channels - whole, flip) < zero) return true;
    }
    return false;
}

bool exint_should_skip_zeros(const exint_conv *conv, const void *input) {
    const exint_conv *sparse = conv->sparse;
    if (isfinite(conv->dense_cycles) &&
        cost_at(conv->filter, &conv->problem, sparse->plan, sample(conv, input)) >= conv->dense_cycles)
        return false;
    return !has_negatives(conv, input);
}

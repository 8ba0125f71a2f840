/* Calibrating and rounding an operand of training's. Its arithmetic is that of numerics/training.h.
 *
 * A thread has a square of 4 x 4 elements. It reads and writes each matrix along the axis that is dense there, so a
 * transposition happens in its registers. */
#include "cuda/elements.cuh"

namespace exint {
namespace {

constexpr unsigned SIDE = 4;
constexpr unsigned ROUNDS = 8; /* squares that a thread measures */
constexpr unsigned RUN = 8;    /* squares along the depth whose bytes fill a sector of memory */

template <class T> using square = T[SIDE][SIDE]; /* [outer][depth] */

/* Where a square lies, and how much of it is inside the operand. */
struct place {
    unsigned batch, shard, outer, depth, rows, columns;

    EXINT_DEVICE place(const exint_cuda_encoding &e, unsigned matrix, unsigned down, unsigned along)
        : batch(matrix / (unsigned)e.shards), shard(matrix % (unsigned)e.shards), outer(down * SIDE),
          depth(along * SIDE), rows(batch < e.batch ? inside(outer, e.outer) : 0), columns(inside(depth, e.depth)) {}

    EXINT_DEVICE static unsigned inside(unsigned first, size_t size) {
        return first < size ? at_most(SIDE, (unsigned)size - first) : 0;
    }

    EXINT_DEVICE size_t first_step(const exint_cuda_encoding &e) const {
        return (batch * e.shards + shard) * e.outer + outer;
    }
};

EXINT_NUMERIC bool lies_across(const exint_cuda_matrices &m) { return m.depth != 1; }
EXINT_NUMERIC unsigned squares(size_t size) { return (unsigned)divide_up<size_t>(size, SIDE); }

template <class Action> EXINT_DEVICE void for_each_element(Action action) {
    EXINT_UNROLL
    for (unsigned i = 0; i < SIDE * SIDE; i++) action(i / SIDE, i % SIDE);
}

/* One of the square's four runs of adjacent elements. */
EXINT_DEVICE span line_of(const exint_cuda_matrices &m, place p, unsigned line) {
    ptrdiff_t corner = p.batch * m.batch + p.shard * m.shard + p.outer * m.outer + p.depth * m.depth;
    if (lies_across(m)) return {corner + line * m.depth, line < p.columns ? p.rows : 0, 1};
    return {corner + line * m.outer, line < p.rows ? p.columns : 0, 1};
}

/* Values outside the operand are 0. */
EXINT_DEVICE void load_values(const exint_cuda_encoding &e, place p, square<float> &x) {
    const exint_cuda_matrices &m = e.source;
    square<uint32_t> lines;
    float factors[SIDE];
    EXINT_UNROLL
    for (unsigned i = 0; i < SIDE; i++) {
        load_span(m.data, m.type, line_of(m, p, i), lines[i]);
        bool has_factor = e.factors && p.rows > 0 && i < p.columns;
        factors[i] = has_factor ? load(e.factors + (p.batch * e.shards + p.shard) * e.depth + p.depth + i) : 1;
    }
    for_each_element([&](unsigned r, unsigned c) {
        uint32_t bits = lies_across(m) ? lines[c][r] : lines[r][c];
        float value = m.type == EXINT_INT8 ? (float)code_of(m.type, bits) : real_of(m.type, bits);
        x[r][c] = r < p.rows && c < p.columns ? (value + (e.has_halves ? 0.5F : -0.0F)) * factors[c] : 0;
    });
}

/* A byte is its code less any half. */
EXINT_DEVICE void store_codes(const exint_cuda_matrices &m, place p, const square<float> &codes) {
    if (!m.data) return;
    square<uint32_t> lines;
    for_each_element([&](unsigned line, unsigned i) {
        float code = lies_across(m) ? codes[i][line] : codes[line][i];
        lines[line][i] = m.type == EXINT_INT8 ? (uint32_t)(int32_t)floorf(code) : exint_bits_of(code);
    });
    EXINT_UNROLL
    for (unsigned i = 0; i < SIDE; i++) store_span(m.data, m.type, line_of(m, p, i), lines[i]);
}

/* How many adjacent threads share rows while they are measured. */
EXINT_NUMERIC unsigned team_size(const exint_cuda_encoding &e) {
    unsigned size = 1;
    while (!lies_across(e.source) && size < WARP && size < squares(e.depth)) size *= 2;
    return size;
}

EXINT_NUMERIC unsigned slices(const exint_cuda_encoding &e) {
    return divide_up(squares(e.depth), team_size(e) * ROUNDS);
}

__global__ void __launch_bounds__(THREADS) measure_kernel(EXINT_ARGUMENT exint_cuda_encoding e) {
    unsigned item = this_item(), team = team_size(e), member = peel(item, team);
    unsigned down = peel(item, squares(e.outer)), first = peel(item, slices(e)) * ROUNDS * team + member;
    uint32_t largest[SIDE] = {};
    EXINT_KEEP_ROLLED
    for (unsigned along = first; along < at_most(first + ROUNDS * team, squares(e.depth)); along += team) {
        square<float> x;
        load_values(e, place(e, item, down, along), x);
        for_each_element(
            [&](unsigned r, unsigned c) { largest[r] = at_least(largest[r], exint_magnitude_bits(x[r][c])); });
    }
    const place p(e, item, down, 0);
    EXINT_UNROLL
    for (unsigned r = 0; r < SIDE; r++) {
        for (unsigned mask = team / 2; mask > 0; mask /= 2)
            largest[r] = at_least(largest[r], exint_bits_of(shuffle_xor(exint_float_of(largest[r]), (int)mask)));
        if (member == 0 && r < p.rows) atomic_max(e.largest + p.first_step(e) + r, largest[r]);
    }
}

/* An operand without depth still has steps to write. */
EXINT_NUMERIC unsigned written_squares(const exint_cuda_encoding &e) {
    return squares(e.packed.data ? e.packed_depth : e.depth + (e.depth == 0));
}

/* How many adjacent threads lie along the depth. */
EXINT_NUMERIC unsigned run_length(const exint_cuda_encoding &e) {
    return lies_across(e.source) ? RUN : written_squares(e);
}

EXINT_NUMERIC unsigned runs(const exint_cuda_encoding &e) { return divide_up(written_squares(e), run_length(e)); }

/* Turns a row of the square into codes, and gives their step. */
EXINT_DEVICE float round_row(const exint_cuda_encoding &e, place p, unsigned r, float (&x)[SIDE]) {
    size_t index = p.first_step(e) + r;
    if (e.is_coded) return load(e.steps + index);
    float scale = exint_scale_for(&e.scheme, load(e.largest + index)), step = 1 / scale;
    if (p.depth == 0) store(e.steps + index, step);
    auto counter = (uint32_t)(((p.batch * e.outer + p.outer + r) * e.shards + p.shard) * e.depth + p.depth);
    EXINT_UNROLL
    for (unsigned c = 0; c < SIDE; c++)
        if (e.scheme.target != 0 && c < p.columns)
            x[c] = exint_whole_code(&e.scheme, x[c], scale, counter + c) + exint_code_fraction(&e.scheme);
    return step;
}

__global__ void __launch_bounds__(THREADS) round_kernel(EXINT_ARGUMENT exint_cuda_encoding e) {
    unsigned item = this_item(), along = peel(item, run_length(e)), down = peel(item, squares(e.outer));
    along += peel(item, runs(e)) * run_length(e);
    place p(e, item, down, along);
    if (p.rows == 0) return;
    square<float> x;
    float steps[SIDE];
    load_values(e, p, x);
    EXINT_UNROLL
    for (unsigned r = 0; r < SIDE; r++) steps[r] = r < p.rows ? round_row(e, p, r, x[r]) : 1;
    store_codes(e.codes, p, x);
    if (e.dequantizes) for_each_element([&](unsigned r, unsigned c) { x[r][c] *= c < p.columns ? steps[r] : 1; });
    store_codes(e.reals, p, x);
    p.columns = place::inside(p.depth, e.packed_depth);
    store_codes(e.packed, p, x);
}

} // namespace

exint_cuda_result encode(const exint_cuda_encoding *encoding, void *stream) {
    const exint_cuda_encoding &e = *encoding;
    size_t matrices = e.batch * e.shards, bands = matrices * divide_up<size_t>(e.outer, SIDE);
    if (bands == 0) return cudaSuccess;
    if (matrices * e.outer * (e.depth + (e.depth == 0)) > EXINT_CUDA_MOST_ITEMS) return EXINT_CUDA_TOO_LARGE;
    if (!e.is_coded)
        if (exint_cuda_result failure = launch_items(measure_kernel, bands * slices(e) * team_size(e), &e, stream))
            return failure;
    return launch_items(round_kernel, bands * runs(e) * run_length(e), &e, stream);
}

} // namespace exint

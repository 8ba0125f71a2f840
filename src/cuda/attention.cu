/* Attention in float32, in the CPU's order. A block has eight rows of one matrix, whose scores stay in shared memory.
 */
#include "cuda/elements.cuh"
#include "cuda/lanes.cuh"

namespace exint {
namespace {

constexpr unsigned ROWS = THREADS / LANES;
constexpr unsigned BATCH = 8; /* loads that a thread has under way at once */

/* In shared memory, queries are [depth][row] and scores [key][row], so that four rows are one access. */
using four = pack<float, 4>;
static_assert(EXINT_CUDA_MOST_DEPTH_AND_KEYS * ROWS * sizeof(float) <= 48 << 10);

/* This block's matrix of a stack, from its first row on if that is given. */
template <class T> struct matrix {
    T *data;
    ptrdiff_t pitch, step;

    EXINT_DEVICE matrix(const exint_cuda_attention &a, const exint_cuda_stack &stack, unsigned index, unsigned row = 0)
        : pitch(stack.strides[a.batch_rank]), step(stack.strides[a.batch_rank + 1]) {
        ptrdiff_t first = row * pitch;
        EXINT_KEEP_ROLLED
        for (int axis = a.batch_rank - 1; axis >= 0; axis--)
            first += peel(index, (unsigned)a.batch[axis]) * stack.strides[axis];
        data = stack.data ? (T *)stack.data + first : nullptr;
    }

    EXINT_DEVICE T *at(unsigned row, unsigned column) const { return data + row * pitch + column * step; }
};

/* Products of 4 * N rows in shared memory with one column of `right`, added in the order of its `depth` rows. */
template <int N>
EXINT_DEVICE void multiply(const float *left, const matrix<float> &right, unsigned depth, unsigned column,
                           four (&sums)[N]) {
    for (unsigned first = 0; first < depth; first += BATCH) {
        float factors[BATCH];
        EXINT_UNROLL
        for (unsigned j = 0; j < BATCH; j++) factors[j] = first + j < depth ? load(right.at(first + j, column)) : 0;
        EXINT_UNROLL
        for (unsigned j = 0; j < BATCH; j++) {
            if (first + j >= depth) break;
            EXINT_UNROLL
            for (int n = 0; n < N; n++) {
                const four rows = load((const four *)(left + (first + j) * ROWS) + n);
                EXINT_UNROLL
                for (int i = 0; i < 4; i++) sums[n].at[i] = fmaf(rows.at[i], factors[j], sums[n].at[i]);
            }
        }
    }
}

/* A thread has a key at a time. */
EXINT_DEVICE void score(const exint_cuda_attention &a, unsigned index, unsigned first_row, unsigned rows,
                        const float *queries, float *scores) {
    const matrix<float> k(a, a.k, index), mask(a, a.mask, index, first_row);
    const matrix<uint8_t> condition(a, a.condition, index, first_row);
    for (unsigned key = threadIdx.x; key < a.keys; key += THREADS) {
        four sums[ROWS / 4] = {};
        multiply(queries, k, (unsigned)a.depth, key, sums);
        EXINT_UNROLL
        for (unsigned row = 0; row < ROWS; row++) {
            float &x = sums[row / 4].at[row % 4];
            if (row >= rows) break;
            x *= a.factor;
            if (a.divisor != 1) x /= a.divisor;
            if (condition.data && (load(condition.at(row, key)) != 0) == a.fills_where) x = a.fill;
            if (mask.data) x += load(mask.at(row, key));
        }
        EXINT_UNROLL
        for (unsigned n = 0; n < ROWS / 4; n++) store((four *)(scores + key * ROWS) + n, sums[n]);
    }
}

/* Each 16 threads are the lanes of one row. */
EXINT_DEVICE void soften(unsigned keys, float *scores) {
    unsigned first = threadIdx.x % LANES * ROWS + threadIdx.x / LANES, end = keys * ROWS;
    float most = NEUTRAL<EXINT_FN_MAX>, sum = NEUTRAL<EXINT_FN_ADD>;
    for (unsigned i = first; i < end; i += THREADS) most = exint_larger(most, load(scores + i));
    most = fold_lanes<EXINT_FN_MAX>(most);
    for (unsigned i = first; i < end; i += THREADS) {
        float e = exint_exp(load(scores + i) - most);
        store(scores + i, e);
        sum += e;
    }
    sum = fold_lanes<EXINT_FN_ADD>(sum);
    for (unsigned i = first; i < end; i += THREADS) store(scores + i, load(scores + i) / sum);
}

/* A thread has four rows of a column at a time. */
EXINT_DEVICE void weigh_values(const exint_cuda_attention &a, unsigned index, unsigned first_row, unsigned rows,
                               const float *scores) {
    constexpr unsigned COLUMNS = THREADS / (ROWS / 4);
    const matrix<float> v(a, a.v, index), y(a, a.y, index, first_row);
    unsigned top = threadIdx.x / COLUMNS * 4;
    for (unsigned column = threadIdx.x % COLUMNS; top < rows && column < a.width; column += COLUMNS) {
        four sums[1] = {};
        multiply(scores + top, v, (unsigned)a.keys, column, sums);
        EXINT_UNROLL
        for (unsigned i = 0; i < 4; i++)
            if (top + i < rows) store(y.at(top + i, column), sums[0].at[i]);
    }
}

__global__ void __launch_bounds__(THREADS) attention_kernel(EXINT_ARGUMENT exint_cuda_attention a) {
    unsigned index = blockIdx.x, first_row = peel(index, divide_up((unsigned)a.rows, ROWS)) * ROWS;
    unsigned rows = at_most(ROWS, (unsigned)a.rows - first_row);
    float *queries = (float *)shared_memory(), *scores = queries + a.depth * ROWS;
    const matrix<float> q(a, a.q, index, first_row);
    for (unsigned i = threadIdx.x; i < a.depth * ROWS; i += THREADS)
        store(queries + i, i % ROWS < rows ? load(q.at(i % ROWS, i / ROWS)) : 0);
    block_barrier();
    score(a, index, first_row, rows, queries, scores);
    block_barrier();
    soften((unsigned)a.keys, scores);
    block_barrier();
    weigh_values(a, index, first_row, rows, scores);
}

} // namespace

exint_cuda_result attend(const exint_cuda_attention *a, void *stream) {
    size_t matrices = 1;
    for (int axis = 0; axis < a->batch_rank; axis++) matrices *= a->batch[axis];
    if (matrices * a->rows * a->width > EXINT_CUDA_MOST_ITEMS) return EXINT_CUDA_TOO_LARGE;
    return launch_blocks(attention_kernel, matrices * divide_up<size_t>(a->rows, ROWS),
                         (a->depth + a->keys) * ROWS * sizeof(float), a, stream);
}

} // namespace exint

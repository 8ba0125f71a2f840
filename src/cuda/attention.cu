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

/* Products of 4 * N rows in shared memory with one column of `right`, added in the order of its `depth` rows. A
 * weight of 0 adds nothing, whatever its value. */
template <bool WEIGHS, int N>
EXINT_DEVICE void multiply(const float *left, const matrix<float> &right, float right_factor, unsigned depth,
                           unsigned column, four (&sums)[N]) {
    for (unsigned first = 0; first < depth; first += BATCH) {
        float factors[BATCH];
        EXINT_UNROLL
        for (unsigned j = 0; j < BATCH; j++)
            factors[j] = first + j < depth ? load(right.at(first + j, column)) * right_factor : 0;
        EXINT_UNROLL
        for (unsigned j = 0; j < BATCH; j++) {
            if (first + j >= depth) break;
            EXINT_UNROLL
            for (int n = 0; n < N; n++) {
                const four rows = load((const four *)(left + (first + j) * ROWS) + n);
                EXINT_UNROLL
                for (int i = 0; i < 4; i++)
                    if (!WEIGHS || rows.at[i] != 0) sums[n].at[i] = fmaf(rows.at[i], factors[j], sums[n].at[i]);
            }
        }
    }
}

/* A thread has a key at a time. */
EXINT_DEVICE void multiply_keys(const exint_cuda_attention &a, unsigned index, const float *queries, float *scores) {
    const matrix<float> k(a, a.k, index);
    for (unsigned key = threadIdx.x; key < a.keys; key += THREADS) {
        four sums[ROWS / 4] = {};
        multiply<false>(queries, k, a.key_factor, (unsigned)a.depth, key, sums);
        EXINT_UNROLL
        for (unsigned n = 0; n < ROWS / 4; n++) store((four *)(scores + key * ROWS) + n, sums[n]);
    }
}

/* What the masks say of one row. */
struct masks {
    const exint_cuda_attention &a;
    const float *mask;
    const uint8_t *condition;

    EXINT_DEVICE bool fills(unsigned key) const { return condition && (load(condition + key) != 0) == a.fills_where; }
    EXINT_DEVICE float added(unsigned key) const { return mask ? load(mask + key) : 0; }
    EXINT_DEVICE bool hides(unsigned key) const { return (fills(key) && a.fill <= a.hiding) || added(key) <= a.hiding; }
};

/* Each 16 threads are the lanes of one row. Rows past the matrix's end repeat its last. */
EXINT_DEVICE void soften(const exint_cuda_attention &a, unsigned index, unsigned first_row, float *scores) {
    unsigned lane = threadIdx.x % LANES, row = at_most(first_row + threadIdx.x / LANES, (unsigned)a.rows - 1);
    unsigned reach = at_most((unsigned)a.first_reach + row, (unsigned)a.keys);
    const masks m = {a, matrix<float>(a, a.mask, index, row).data, matrix<uint8_t>(a, a.condition, index, row).data};
    scores += threadIdx.x / LANES;
    float sees = 0, most = NEUTRAL<EXINT_FN_MAX>, sum = NEUTRAL<EXINT_FN_ADD>;
    for (unsigned key = lane; key < reach && sees == 0; key += LANES) sees = !m.hides(key);
    sees = fold_lanes<EXINT_FN_MAX>(sees);
    for (unsigned key = lane; key < reach; key += LANES) {
        float x = load(scores + key * ROWS) * a.factor;
        if (a.divisor != 1) x /= a.divisor;
        x = sees != 0 && m.hides(key) ? NEUTRAL<EXINT_FN_MAX> : (m.fills(key) ? a.fill : x) + m.added(key);
        store(scores + key * ROWS, x);
        most = exint_larger(most, x);
    }
    most = fold_lanes<EXINT_FN_MAX>(most);
    for (unsigned key = lane; key < reach; key += LANES) {
        float e = exint_exp(load(scores + key * ROWS) - most);
        store(scores + key * ROWS, e);
        sum += e;
    }
    sum = fold_lanes<EXINT_FN_ADD>(sum);
    if (a.zeroes_nan && sum != sum) reach = 0;
    for (unsigned key = lane; key < a.keys; key += LANES)
        store(scores + key * ROWS, key < reach ? load(scores + key * ROWS) / sum : 0.0F);
}

/* A thread has four rows of a column at a time. */
EXINT_DEVICE void weigh_values(const exint_cuda_attention &a, unsigned index, unsigned first_row, unsigned rows,
                               const float *scores) {
    constexpr unsigned COLUMNS = THREADS / (ROWS / 4);
    const matrix<float> v(a, a.v, index), y(a, a.y, index, first_row);
    unsigned top = threadIdx.x / COLUMNS * 4;
    for (unsigned column = threadIdx.x % COLUMNS; top < rows && column < a.width; column += COLUMNS) {
        four sums[1] = {};
        multiply<true>(scores + top, v, 1, (unsigned)a.keys, column, sums);
        EXINT_UNROLL
        for (unsigned i = 0; i < 4; i++)
            if (top + i < rows) store(y.at(top + i, column), sums[0].at[i] + 0.0F);
    }
}

__global__ void __launch_bounds__(THREADS) attention_kernel(EXINT_ARGUMENT exint_cuda_attention a) {
    unsigned index = blockIdx.x, first_row = peel(index, divide_up((unsigned)a.rows, ROWS)) * ROWS;
    unsigned rows = at_most(ROWS, (unsigned)a.rows - first_row);
    float *queries = (float *)shared_memory(), *scores = queries + a.depth * ROWS;
    const matrix<float> q(a, a.q, index, first_row);
    for (unsigned i = threadIdx.x; i < a.depth * ROWS; i += THREADS)
        store(queries + i, i % ROWS < rows ? load(q.at(i % ROWS, i / ROWS)) * a.query_factor : 0);
    block_barrier();
    multiply_keys(a, index, queries, scores);
    block_barrier();
    soften(a, index, first_row, scores);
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

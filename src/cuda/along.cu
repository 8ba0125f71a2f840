/* Softmax, normalization and reductions along rows of floats. */
#include "cuda/lanes.cuh"

namespace exint {
namespace {

constexpr unsigned BATCH = 8; /* loads that a thread has under way at once */

/* The SIZE threads that have one row: either one for each lane, or a whole block. A block's threads all make terms,
 * and pass them to the lanes through shared memory. */
template <unsigned SIZE> struct team {
    static constexpr size_t SHARED_BYTES = SIZE == LANES ? 0 : SIZE * BATCH * sizeof(float);

    unsigned row, member;
    unsigned columns; /* 0 beyond the last row, where threads must still take part in shuffles */
    const float *x;

    EXINT_DEVICE explicit team(const exint_cuda_along &along)
        : row(blockIdx.x * (THREADS / SIZE) + threadIdx.x / SIZE), member(threadIdx.x % SIZE),
          columns(row < along.rows ? (unsigned)along.columns : 0), x(along.x + (size_t)row * columns) {}

    EXINT_DEVICE bool leads() const { return member == 0 && columns > 0; }

    /* Joins term(x[i]), for i from `begin` to `end`, to this thread's lane. `begin` is a multiple of LANES. */
    template <exint_function FUNCTION, class Term>
    EXINT_DEVICE float lane_of(unsigned begin, unsigned end, Term term) const {
        float lane = NEUTRAL<FUNCTION>;
        for (unsigned first = begin; first < end; first += SIZE * BATCH) {
            float terms[BATCH];
            read(first, end, terms);
            EXINT_UNROLL
            for (unsigned j = 0; j < BATCH; j++)
                terms[j] = first + j * SIZE + member < end ? term(terms[j]) : NEUTRAL<FUNCTION>;
            if constexpr (SIZE == LANES) {
                EXINT_UNROLL
                for (unsigned j = 0; j < BATCH; j++) lane = combine<FUNCTION>(lane, terms[j]);
            } else {
                auto *passed = (float *)shared_memory();
                EXINT_UNROLL
                for (unsigned j = 0; j < BATCH; j++) store(passed + j * SIZE + member, terms[j]);
                block_barrier();
                /* Each 16 threads do the same, which saves passing the result back. */
                EXINT_UNROLL
                for (unsigned i = 0; i < SIZE * BATCH; i += LANES)
                    lane = combine<FUNCTION>(lane, load(passed + i + member % LANES));
                block_barrier();
            }
        }
        return lane;
    }

    /* The whole row's terms as one. Every member gets the result, but only the first the right sign of an extreme 0. */
    template <exint_function FUNCTION, class Term> EXINT_DEVICE float fold(Term term) const {
        return fold_lanes<FUNCTION>(lane_of<FUNCTION>(0, columns, term));
    }

    /* y[i] = result(x[i], i), where y is this row of a matrix like x's. */
    template <class Result> EXINT_DEVICE void write(float *matrix, Result result) const {
        for (unsigned first = 0; first < columns; first += SIZE * BATCH) {
            float values[BATCH];
            read(first, columns, values);
            EXINT_UNROLL
            for (unsigned j = 0, i = first + member; j < BATCH; j++, i += SIZE)
                if (i < columns) values[j] = result(values[j], i);
            EXINT_UNROLL
            for (unsigned j = 0, i = first + member; j < BATCH; j++, i += SIZE)
                if (i < columns) store(matrix + (size_t)row * columns + i, values[j]);
        }
    }

  private:
    EXINT_DEVICE void read(unsigned first, unsigned end, float (&values)[BATCH]) const {
        EXINT_UNROLL
        for (unsigned j = 0, i = first + member; j < BATCH; j++, i += SIZE) values[j] = i < end ? load(x + i) : 0;
    }
};

struct itself {
    EXINT_DEVICE float operator()(float x) const { return x; }
};

template <unsigned SIZE> __global__ void __launch_bounds__(THREADS) softmax_kernel(EXINT_ARGUMENT exint_cuda_along s) {
    const team<SIZE> row(s);
    float most = row.template fold<EXINT_FN_MAX>(itself());
    float sum = row.template fold<EXINT_FN_ADD>([&](float x) { return exint_exp(x - most); });
    row.write(s.y, [&](float x, unsigned) { return exint_exp(x - most) / sum; });
}

template <unsigned SIZE>
__global__ void __launch_bounds__(THREADS) normalize_kernel(EXINT_ARGUMENT exint_cuda_normalization n) {
    const team<SIZE> row(n.along);
    float count = (float)row.columns, mean = n.centres ? row.template fold<EXINT_FN_ADD>(itself()) / count : 0;
    float squares = row.template fold<EXINT_FN_ADD>([&](float x) { return (x - mean) * (x - mean); });
    float deviation = sqrtf(squares / count + n.epsilon), inverse = 1 / deviation;
    row.write(n.along.y, [&](float x, unsigned i) {
        float y = n.by_reciprocal ? (x - mean) * inverse : (x - mean) / deviation;
        if (n.scales) y *= load(n.scales + i);
        return n.offsets ? y + load(n.offsets + i) : y;
    });
    if (n.means && row.leads()) store(n.means + row.row, mean);
    if (n.inverse_deviations && row.leads()) store(n.inverse_deviations + row.row, inverse);
}

/* As in ops/reduce.c, a range of more than this is halved. The recursion is unrolled, as there is no stack. */
constexpr unsigned MOST_IN_TURN = 64 * LANES, MOST_HALVINGS = 10;
static_assert(MOST_IN_TURN << MOST_HALVINGS == EXINT_CUDA_MOST_REDUCED);

template <exint_function FUNCTION, unsigned HALVINGS>
EXINT_DEVICE float lane_by_halves(const team<LANES> &row, unsigned begin, unsigned end) {
    if constexpr (HALVINGS == 0) {
        return row.lane_of<FUNCTION>(begin, end, itself());
    } else {
        unsigned count = end - begin, stop = count > MOST_IN_TURN ? begin + divide_up(count / 2, LANES) * LANES : end;
        float lane = NEUTRAL<FUNCTION>;
        EXINT_KEEP_ROLLED
        for (; begin < end; begin = stop, stop = end)
            lane = combine<FUNCTION>(lane, lane_by_halves<FUNCTION, HALVINGS - 1>(row, begin, stop));
        return lane;
    }
}

/* Without the second bound, the compiler would spill to fit more blocks. */
template <exint_function FUNCTION>
__global__ void __launch_bounds__(THREADS, 8) reduce_kernel(EXINT_ARGUMENT exint_cuda_along r) {
    const team<LANES> row(r);
    float result = fold_lanes<FUNCTION>(lane_by_halves<FUNCTION, MOST_HALVINGS>(row, 0, row.columns));
    if (row.leads()) store(r.y + row.row, result);
}

template <unsigned SIZE, class Argument>
exint_cuda_result launch_teams(void (*kernel)(Argument), const exint_cuda_along &along, const Argument *argument,
                               void *stream) {
    if (along.rows * along.columns > EXINT_CUDA_MOST_ITEMS) return EXINT_CUDA_TOO_LARGE;
    return launch_blocks(kernel, divide_up<size_t>(along.rows, THREADS / SIZE), team<SIZE>::SHARED_BYTES, argument,
                         stream);
}

/* Sixteen threads do least work in all, but are slow to get through a long row if there are few rows to overlap. */
bool wants_whole_blocks(const exint_cuda_along &along) {
    return along.columns > 2 * LANES * BATCH && along.rows < 2048;
}

} // namespace

exint_cuda_result softmax(const exint_cuda_along *along, void *stream) {
    return wants_whole_blocks(*along) ? launch_teams<THREADS>(softmax_kernel<THREADS>, *along, along, stream)
                                      : launch_teams<LANES>(softmax_kernel<LANES>, *along, along, stream);
}

exint_cuda_result normalize(const exint_cuda_normalization *n, void *stream) {
    return wants_whole_blocks(n->along) ? launch_teams<THREADS>(normalize_kernel<THREADS>, n->along, n, stream)
                                        : launch_teams<LANES>(normalize_kernel<LANES>, n->along, n, stream);
}

exint_cuda_result reduce(const exint_cuda_reduction *r, void *stream) {
    auto kernel = r->function == EXINT_FN_ADD   ? reduce_kernel<EXINT_FN_ADD>
                  : r->function == EXINT_FN_MUL ? reduce_kernel<EXINT_FN_MUL>
                  : r->function == EXINT_FN_MIN ? reduce_kernel<EXINT_FN_MIN>
                                                : reduce_kernel<EXINT_FN_MAX>;
    return launch_teams<LANES>(kernel, r->along, &r->along, stream);
}

} // namespace exint

/* Functions of single elements, between views of any strides: so also transposition, broadcasting and Concat. */
#include "cuda/views.cuh"

#include <type_traits>
#include <utility>

namespace exint {
namespace {

struct map_launch {
    exint_cuda_map map;
    partition<3> pieces;

    map_launch(const exint_cuda_map &m, unsigned rows, unsigned columns)
        : map(m), pieces(m.rank, m.shape, {&m.y, &m.a, &m.b}, rows, columns) {}
};

enum { Y, A, B };

/* The part of a piece's first row that lies in one view. */
EXINT_DEVICE span row_of(const exint_cuda_map &m, const piece<3> &p, int view) {
    return {p.first[view], p.columns, (view == Y ? m.y : view == A ? m.a : m.b).strides[m.rank - 1]};
}

template <int N> EXINT_DEVICE void convert(const exint_cuda_map &m, uint32_t (&bits)[N]) {
    float reals[N];
    to_reals(m.a, bits, reals);
    from_reals(m.y, reals, bits);
}

/* A thread has four elements along the last axis. */
template <exint_cuda_function FUNCTION>
__global__ void __launch_bounds__(THREADS) map_kernel(EXINT_ARGUMENT map_launch launch) {
    const exint_cuda_map &m = launch.map;
    if (this_item() >= launch.pieces.count) return;
    const piece<3> p = launch.pieces[this_item()];
    uint32_t bits[4];
    if constexpr (FUNCTION == EXINT_CUDA_FILL)
        bits[0] = bits[1] = bits[2] = bits[3] = exint_bits_of(m.constant);
    else
        load_span(m.a.data, m.a.type, row_of(m, p, A), bits);
    if constexpr (FUNCTION == EXINT_CUDA_CONVERT) convert(m, bits);
    if constexpr (FUNCTION == EXINT_CUDA_ADD || FUNCTION == EXINT_CUDA_MASK) {
        uint32_t others[4];
        float a[4], b[4];
        load_span(m.b.data, m.b.type, row_of(m, p, B), others);
        to_reals(m.a, bits, a);
        to_reals(m.b, others, b);
        EXINT_UNROLL
        for (int i = 0; i < 4; i++)
            a[i] = FUNCTION == EXINT_CUDA_ADD ? a[i] + b[i] : a[i] * (fabsf(b[i]) > m.constant ? 0.0F : 1.0F);
        from_reals(m.y, a, bits);
    }
    store_span(m.y.data, m.y.type, row_of(m, p, Y), bits);
}

/* A thread has N bytes along the last axis. */
template <int N> __global__ void __launch_bounds__(THREADS) look_up_kernel(EXINT_ARGUMENT map_launch launch) {
    const exint_cuda_map &m = launch.map;
    /* Constant memory would serve a warp's lanes one by one. */
    using chunk = pack<uint32_t, 4>;
    if (threadIdx.x < sizeof m.table / sizeof(chunk)) {
        chunk entries;
        memcpy(&entries, __builtin_assume_aligned(m.table + threadIdx.x * sizeof(chunk), sizeof(chunk)), sizeof(chunk));
        store((chunk *)shared_memory() + threadIdx.x, entries);
    }
    block_barrier();
    if (this_item() >= launch.pieces.count) return;
    const piece<3> p = launch.pieces[this_item()];
    uint32_t codes[N];
    load_as<uint8_t>(m.a.data, row_of(m, p, A), codes);
    EXINT_UNROLL
    for (int i = 0; i < N; i++) codes[i] = load((const uint8_t *)shared_memory() + codes[i]);
    store_as<uint8_t>(m.y.data, row_of(m, p, Y), codes);
}

template <int N> __global__ void __launch_bounds__(THREADS) add_codes_kernel(EXINT_ARGUMENT map_launch launch) {
    const exint_cuda_map &m = launch.map;
    if (this_item() >= launch.pieces.count) return;
    const piece<3> p = launch.pieces[this_item()];
    uint32_t a[N], b[N];
    load_as<uint8_t>(m.a.data, row_of(m, p, A), a);
    load_as<uint8_t>(m.b.data, row_of(m, p, B), b);
    EXINT_UNROLL
    for (int i = 0; i < N; i++) a[i] = (uint32_t)exint_add_codes((int32_t)a[i], (int32_t)b[i], &m.add);
    store_as<uint8_t>(m.y.data, row_of(m, p, Y), a);
}

/* The next two kernels copy or convert an `a` that is dense down the rows into a `y` that is dense along them. */

/* For the few planes of a photo. A thread has four pixels, which it reads as one access in each plane. */
template <class From, class To, int PLANES>
__global__ void __launch_bounds__(THREADS) interleave_kernel(EXINT_ARGUMENT map_launch launch) {
    const exint_cuda_map &m = launch.map;
    if (this_item() >= launch.pieces.count) return;
    const piece<3> p = launch.pieces[this_item()];
    pack<From, 4> planes[PLANES];
    EXINT_UNROLL
    for (int c = 0; c < PLANES; c++)
        planes[c] = load((const pack<From, 4> *)((const From *)m.a.data + p.first[A] + c * m.a.strides[m.rank - 1]));
    EXINT_UNROLL
    for (int part = 0; part < PLANES; part++) {
        pack<To, 4> pixels;
        EXINT_UNROLL
        for (int i = 0; i < 4; i++) {
            From x = planes[(4 * part + i) % PLANES].at[(4 * part + i) / PLANES];
            if constexpr (std::is_same_v<From, To>)
                pixels.at[i] = x;
            else
                pixels.at[i] = (To)exint_quantize(x, m.y.scale, m.y.codes);
        }
        store((pack<To, 4> *)((To *)m.y.data + p.first[Y]) + part, pixels);
    }
}

constexpr unsigned SQUARE_PITCH = WARP + 1; /* which spreads a column over all banks */

/* A block turns a square of 32 by 32 in shared memory, so that a warp both reads and writes adjacent elements. */
__global__ void __launch_bounds__(THREADS) transpose_kernel(EXINT_ARGUMENT map_launch launch) {
    constexpr unsigned WARPS = THREADS / WARP, SHARE = WARP / WARPS;
    const exint_cuda_map &m = launch.map;
    const piece<3> p = launch.pieces[blockIdx.x];
    unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    /* A warp has every fourth line of the square, and a lane one element of each. */
    auto lines = [&](ptrdiff_t first, unsigned length, unsigned count, ptrdiff_t pitch) {
        return span{first + lane + warp * pitch, lane < length ? (count + WARPS - 1 - warp) / WARPS : 0, WARPS * pitch};
    };
    auto *square = (uint32_t *)shared_memory();
    uint32_t bits[SHARE];
    load_span(m.a.data, m.a.type, lines(p.first[A], p.rows, p.columns, m.a.strides[m.rank - 1]), bits);
    if (m.function == EXINT_CUDA_CONVERT) convert(m, bits);
    EXINT_UNROLL
    for (unsigned i = 0; i < SHARE; i++) store(square + lane * SQUARE_PITCH + warp + i * WARPS, bits[i]);
    block_barrier();
    EXINT_UNROLL
    for (unsigned i = 0; i < SHARE; i++) bits[i] = load(square + (warp + i * WARPS) * SQUARE_PITCH + lane);
    store_span(m.y.data, m.y.type, lines(p.first[Y], p.columns, p.rows, m.y.strides[m.rank - 2]), bits);
}

using kernel = void (*)(map_launch);

exint_cuda_result launch_pieces(kernel run, const exint_cuda_map &m, unsigned rows, unsigned columns, void *stream) {
    const map_launch launch(m, rows, columns);
    if (launch.pieces.is_too_large()) return EXINT_CUDA_TOO_LARGE;
    if (run == transpose_kernel)
        return launch_blocks(run, launch.pieces.count, WARP * SQUARE_PITCH * sizeof(uint32_t), &launch, stream);
    size_t shared_bytes = m.function == EXINT_CUDA_LOOK_UP ? sizeof m.table : 0;
    return launch_blocks(run, divide_up<size_t>(launch.pieces.count, THREADS), shared_bytes, &launch, stream);
}

/* Whether a view is dense along an axis, where it falls into aligned groups of that many elements. */
bool has_groups(const exint_cuda_map &m, const exint_cuda_view &view, int axis, unsigned group) {
    bool has = view.strides[axis] == 1 && m.shape[axis] % group == 0 &&
               (uintptr_t)view.data % (group * size_of(view.type)) == 0;
    for (int i = 0; i < m.rank; i++) has &= i == axis || view.strides[i] % (ptrdiff_t)group == 0;
    return has;
}

bool rows_have_groups(const exint_cuda_map &m, unsigned group) {
    int last = m.rank - 1;
    return has_groups(m, m.y, last, group) && has_groups(m, m.a, last, group) &&
           (!m.b.data || has_groups(m, m.b, last, group));
}

/* Has a copy move words in place of narrower elements, if it can. */
void copy_words(exint_cuda_map &m) {
    unsigned group = sizeof(uint32_t) / size_of(m.y.type);
    if (!rows_have_groups(m, group)) return;
    m.y.type = m.a.type = EXINT_UINT32;
    m.shape[m.rank - 1] /= group;
    for (int i = 0; i < m.rank - 1; i++) m.y.strides[i] /= (ptrdiff_t)group, m.a.strides[i] /= (ptrdiff_t)group;
}

/* If y is dense along the last axis and `a` along another, makes that other the last but one. */
bool arrange_transposition(exint_cuda_map &m) {
    int last = m.rank - 1;
    if (m.y.strides[last] != 1 || m.a.strides[last] == 1) return false;
    for (int axis = 0; axis < last; axis++) {
        if (m.a.strides[axis] != 1) continue;
        std::swap(m.shape[axis], m.shape[last - 1]);
        std::swap(m.y.strides[axis], m.y.strides[last - 1]);
        std::swap(m.a.strides[axis], m.a.strides[last - 1]);
        return true;
    }
    return false;
}

template <int PLANES> kernel interleaver_for_types(const exint_cuda_map &m) {
    if (m.function == EXINT_CUDA_CONVERT)
        return m.a.type == EXINT_FLOAT32 && size_of(m.y.type) == 1 ? interleave_kernel<float, uint8_t, PLANES>
                                                                   : nullptr;
    if (size_of(m.y.type) == 1) return interleave_kernel<uint8_t, uint8_t, PLANES>;
    return size_of(m.y.type) == 4 ? interleave_kernel<uint32_t, uint32_t, PLANES> : nullptr;
}

/* For a transposition; NULL if there is none that fits. */
kernel interleaver(const exint_cuda_map &m) {
    int rows = m.rank - 2;
    size_t planes = m.shape[rows + 1];
    bool fits = has_groups(m, m.a, rows, 4) && m.y.strides[rows] == (ptrdiff_t)planes &&
                (uintptr_t)m.y.data % (4 * size_of(m.y.type)) == 0;
    for (int i = 0; i < rows; i++) fits &= m.y.strides[i] % 4 == 0;
    if (!fits) return nullptr;
    return planes == 3 ? interleaver_for_types<3>(m) : planes == 4 ? interleaver_for_types<4>(m) : nullptr;
}

exint_cuda_result copy_or_convert(exint_cuda_map m, void *stream) {
    constexpr size_t LEAST_SIDE = 8; /* of a transposition that fills enough of its squares */
    if (arrange_transposition(m)) {
        size_t rows = m.shape[m.rank - 2], columns = m.shape[m.rank - 1];
        if (kernel run = interleaver(m)) return launch_pieces(run, m, 4, (unsigned)columns, stream);
        if (rows >= LEAST_SIDE && columns >= LEAST_SIDE) return launch_pieces(transpose_kernel, m, WARP, WARP, stream);
    }
    if (m.function == EXINT_CUDA_CONVERT) return launch_pieces(map_kernel<EXINT_CUDA_CONVERT>, m, 1, 4, stream);
    copy_words(m);
    return launch_pieces(map_kernel<EXINT_CUDA_COPY>, m, 1, 4, stream);
}

exint_cuda_result map_bytes(const exint_cuda_map &m, kernel wide, kernel narrow, void *stream) {
    return rows_have_groups(m, 16) ? launch_pieces(wide, m, 1, 16, stream) : launch_pieces(narrow, m, 1, 4, stream);
}

} // namespace

exint_cuda_result map(const exint_cuda_map *m, void *stream) {
    switch (m->function) {
    case EXINT_CUDA_FILL: return launch_pieces(map_kernel<EXINT_CUDA_FILL>, *m, 1, 4, stream);
    case EXINT_CUDA_LOOK_UP: return map_bytes(*m, look_up_kernel<16>, look_up_kernel<4>, stream);
    case EXINT_CUDA_ADD_CODES: return map_bytes(*m, add_codes_kernel<16>, add_codes_kernel<4>, stream);
    case EXINT_CUDA_ADD: return launch_pieces(map_kernel<EXINT_CUDA_ADD>, *m, 1, 4, stream);
    case EXINT_CUDA_MASK: return launch_pieces(map_kernel<EXINT_CUDA_MASK>, *m, 1, 4, stream);
    default: return copy_or_convert(*m, stream);
    }
}

} // namespace exint

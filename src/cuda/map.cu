/* Functions of single elements, between views of any strides: so also transposition, broadcasting and Concat.
 * A thread has four elements along the last axis. */
#include "cuda/elements.cuh"

namespace exint {
namespace {

EXINT_DEVICE float read(const exint_cuda_view &view, uint32_t bits) {
    if (is_real(view.type)) return real_of(view.type, bits);
    return exint_dequantize(code_of(view.type, bits), view.scale, view.codes.zero);
}

EXINT_DEVICE uint32_t write(const exint_cuda_view &view, float real) {
    return is_real(view.type) ? bits_of(view.type, real) : (uint32_t)exint_quantize(real, view.scale, view.codes);
}

EXINT_DEVICE uint32_t apply(const exint_cuda_map &m, uint32_t a, uint32_t b) {
    switch (m.function) {
    case EXINT_CUDA_COPY: return a;
    case EXINT_CUDA_FILL: return exint_bits_of(m.constant);
    case EXINT_CUDA_LOOK_UP: return load(shared_memory() + a) & UINT8_MAX;
    case EXINT_CUDA_ADD_CODES: return (uint32_t)exint_add_codes(code_of(m.a.type, a), code_of(m.b.type, b), &m.add);
    case EXINT_CUDA_CONVERT: return write(m.y, read(m.a, a));
    default: break;
    }
    float left = read(m.a, a), right = read(m.b, b);
    if (m.function == EXINT_CUDA_ADD) return write(m.y, left + right);
    if (m.function == EXINT_CUDA_MASK) return write(m.y, left * (fabsf(right) > m.constant ? 0 : 1));
    if (m.function == EXINT_CUDA_SUBTRACT) return write(m.y, left - right);
    return write(m.y, m.function == EXINT_CUDA_MULTIPLY ? left * right : left / right);
}

__global__ void __launch_bounds__(THREADS) map_kernel(EXINT_ARGUMENT exint_cuda_map m) {
    if (m.function == EXINT_CUDA_LOOK_UP) { /* constant memory would serve a warp's lanes one by one */
        for (unsigned i = threadIdx.x; i < sizeof m.table; i += THREADS) store(shared_memory() + i, (char)m.table[i]);
        block_barrier();
    }
    int last = m.rank - 1;
    unsigned item = this_item(), length = (unsigned)m.shape[last], first = peel(item, divide_up(length, 4U)) * 4;
    auto along_last = [&](const exint_cuda_view &view) {
        return span{first * view.strides[last], at_most(4, length - first), view.strides[last]};
    };
    span a = along_last(m.a), b = along_last(m.b), y = along_last(m.y);
    for (int axis = last - 1; axis >= 0; axis--) {
        unsigned index = peel(item, (unsigned)m.shape[axis]);
        a.first += index * m.a.strides[axis];
        b.first += index * m.b.strides[axis];
        y.first += index * m.y.strides[axis];
    }
    if (item > 0) return;
    uint32_t bits[4] = {}, others[4] = {};
    if (m.a.data) load_span(m.a.data, m.a.type, a, bits);
    if (m.b.data) load_span(m.b.data, m.b.type, b, others);
    EXINT_UNROLL
    for (int i = 0; i < 4; i++) bits[i] = apply(m, bits[i], others[i]);
    store_span(m.y.data, m.y.type, y, bits);
}

} // namespace

exint_cuda_result map(const exint_cuda_map *m, void *stream) {
    size_t rows = 1, length = m->shape[m->rank - 1];
    for (int axis = 0; axis < m->rank - 1; axis++) rows *= m->shape[axis];
    if (rows * length > EXINT_CUDA_MOST_ITEMS) return EXINT_CUDA_TOO_LARGE;
    return launch_blocks(map_kernel, divide_up<size_t>(rows * divide_up<size_t>(length, 4), THREADS), sizeof m->table,
                         m, stream);
}

} // namespace exint

/* Formulas on floats. A thread has four elements along the last axis, and interprets the terms. Its places are in
 * shared memory, as registers cannot be indexed; no other thread touches them. */
#include "cuda/views.cuh"
#include "numerics/float_functions.h"

namespace exint {
namespace {

constexpr int PLACES = EXINT_CUDA_INPUTS + EXINT_CUDA_SLOTS;
using four = pack<float, 4>;

struct formula_launch {
    exint_cuda_formula formula;
    partition<1 + EXINT_CUDA_INPUTS> pieces;
};

EXINT_DEVICE four *place(int index) { return (four *)shared_memory() + index * THREADS + threadIdx.x; }

EXINT_DEVICE four value_of(const exint_cuda_operand &operand) {
    if (operand.place != EXINT_CUDA_CONSTANT) return load(place(operand.place));
    return {{operand.constant, operand.constant, operand.constant, operand.constant}};
}

__global__ void __launch_bounds__(THREADS) formula_kernel(EXINT_ARGUMENT formula_launch launch) {
    const exint_cuda_formula &f = launch.formula;
    if (this_item() >= launch.pieces.count) return;
    const auto p = launch.pieces[this_item()];
    int last = f.rank - 1;
    uint32_t bits[EXINT_CUDA_INPUTS][4] = {};
    four y = {};
    /* All loads are under way before the first is needed. */
    EXINT_UNROLL
    for (int i = 0; i < EXINT_CUDA_INPUTS; i++)
        if (f.x[i].data)
            load_span(f.x[i].data, f.x[i].type, {p.first[1 + i], p.columns, f.x[i].strides[last]}, bits[i]);
    EXINT_UNROLL
    for (int i = 0; i < EXINT_CUDA_INPUTS; i++) {
        if (!f.x[i].data) continue;
        to_reals(f.x[i], bits[i], y.at);
        store(place(i), y);
    }
    EXINT_KEEP_ROLLED
    for (unsigned t = 0; t < f.term_count; t++) {
        const exint_cuda_term &term = f.terms[t];
        const four a = value_of(term.operands[0]), b = value_of(term.operands[1]), c = value_of(term.operands[2]);
        EXINT_UNROLL
        for (int i = 0; i < 4; i++)
            y.at[i] = exint_round_to(term.precision, exint_function_of(term.function, a.at[i], b.at[i], c.at[i]));
        store(place(term.result), y);
    }
    from_reals(f.y, y.at, bits[0]);
    store_span(f.y.data, f.y.type, {p.first[0], p.columns, f.y.strides[last]}, bits[0]);
}

} // namespace

exint_cuda_result evaluate(const exint_cuda_formula *f, void *stream) {
    const formula_launch launch = {*f, {f->rank, f->shape, {&f->y, &f->x[0], &f->x[1], &f->x[2]}, 1, 4}};
    if (launch.pieces.is_too_large()) return EXINT_CUDA_TOO_LARGE;
    return launch_blocks(formula_kernel, divide_up<size_t>(launch.pieces.count, THREADS),
                         PLACES * THREADS * sizeof(four), &launch, stream);
}

} // namespace exint

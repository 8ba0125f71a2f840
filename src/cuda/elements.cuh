/* Elements of a type that is known only at run time. They travel as their bits, a few at a time. */
#ifndef EXINT_CUDA_ELEMENTS_CUH
#define EXINT_CUDA_ELEMENTS_CUH

#include "cuda/launch.cuh"
#include "numerics/half.h"

namespace exint {

/* Moves to and from memory in one access. */
template <class T, int N> struct alignas(sizeof(T) * N) pack {
    T at[N];
};

EXINT_NUMERIC unsigned size_of(exint_type type) {
    if (type == EXINT_UINT8 || type == EXINT_INT8 || type == EXINT_BOOL) return 1;
    return type == EXINT_FLOAT32 || type == EXINT_INT32 || type == EXINT_UINT32 ? 4 : 2;
}

EXINT_NUMERIC bool is_real(exint_type type) {
    return type == EXINT_FLOAT32 || type == EXINT_FLOAT16 || type == EXINT_BFLOAT16;
}

EXINT_DEVICE int32_t code_of(exint_type type, uint32_t bits) {
    uint32_t sign = type == EXINT_INT8 ? 0x80 : type == EXINT_INT16 ? 0x8000 : 0;
    return (int32_t)((bits ^ sign) - sign);
}

EXINT_DEVICE float real_of(exint_type type, uint32_t bits) {
    if (type == EXINT_BFLOAT16) return exint_widen_bfloat16((uint16_t)bits);
    return type == EXINT_FLOAT16 ? widen_half((uint16_t)bits) : exint_float_of(bits);
}

EXINT_DEVICE uint32_t bits_of(exint_type type, float real) {
    if (type == EXINT_BFLOAT16) return exint_narrow_bfloat16(real);
    return type == EXINT_FLOAT16 ? narrow_half(real) : exint_bits_of(real);
}

/* `count` elements, `stride` apart, from index `first` of an array. */
struct span {
    ptrdiff_t first;
    unsigned count;
    ptrdiff_t stride;
};

EXINT_DEVICE unsigned at_most(unsigned most, unsigned count) { return count < most ? count : most; }
EXINT_DEVICE unsigned at_least(unsigned least, unsigned count) { return count > least ? count : least; }

template <class T, int N> EXINT_DEVICE bool is_one_access(const T *first, span s) {
    return s.count == N && s.stride == 1 && (uintptr_t)first % sizeof(pack<T, N>) == 0;
}

template <class T, int N> EXINT_DEVICE void load_as(const void *array, span s, uint32_t (&bits)[N]) {
    const T *first = (const T *)array + s.first;
    if (is_one_access<T, N>(first, s)) {
        pack<T, N> all = load((const pack<T, N> *)first);
        EXINT_UNROLL
        for (int i = 0; i < N; i++) bits[i] = all.at[i];
    } else {
        EXINT_UNROLL
        for (unsigned i = 0; i < N; i++) bits[i] = i < s.count ? load(first + i * s.stride) : 0;
    }
}

template <class T, int N> EXINT_DEVICE void store_as(void *array, span s, const uint32_t (&bits)[N]) {
    T *first = (T *)array + s.first;
    if (is_one_access<T, N>(first, s)) {
        pack<T, N> all;
        EXINT_UNROLL
        for (int i = 0; i < N; i++) all.at[i] = (T)bits[i];
        store((pack<T, N> *)first, all);
    } else {
        EXINT_UNROLL
        for (unsigned i = 0; i < N; i++)
            if (i < s.count) store(first + i * s.stride, (T)bits[i]);
    }
}

/* Bits past the span's count are zero. */
template <int N> EXINT_DEVICE void load_span(const void *array, exint_type type, span s, uint32_t (&bits)[N]) {
    switch (size_of(type)) {
    case 1: return load_as<uint8_t>(array, s, bits);
    case 2: return load_as<uint16_t>(array, s, bits);
    default: return load_as<uint32_t>(array, s, bits);
    }
}

template <int N> EXINT_DEVICE void store_span(void *array, exint_type type, span s, const uint32_t (&bits)[N]) {
    switch (size_of(type)) {
    case 1: return store_as<uint8_t>(array, s, bits);
    case 2: return store_as<uint16_t>(array, s, bits);
    default: return store_as<uint32_t>(array, s, bits);
    }
}

EXINT_DEVICE uint32_t load_element(const void *array, exint_type type, size_t index) {
    uint32_t bits[1];
    load_span(array, type, {(ptrdiff_t)index, 1, 1}, bits);
    return bits[0];
}

/* The window of one output pixel. Coordinates before the image wrap around, so one comparison finds all padding. */
struct window {
    unsigned image, top, left;

    window() = default;
    EXINT_DEVICE window(const exint_cuda_image &in, unsigned pixel) {
        left = peel(pixel, in.x.output) * in.x.stride - in.x.pad;
        top = peel(pixel, in.y.output) * in.y.stride - in.y.pad;
        image = pixel;
    }

    /* The index of a tap's first channel, or -1 in the padding. */
    EXINT_DEVICE ptrdiff_t find(const exint_cuda_image &in, unsigned ky, unsigned kx) const {
        unsigned y = top + ky * in.y.dilation, x = left + kx * in.x.dilation;
        if (y >= in.y.input || x >= in.x.input) return -1;
        return (ptrdiff_t)(((image * in.y.input + y) * in.x.input + x) * in.pitch);
    }
};

} // namespace exint

#endif

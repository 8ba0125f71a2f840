/* Everything that kernels ask of the hardware. The tests replace this one header, and the CUDA runtime, with a model
 * that runs on the host; so kernels reach memory through load and store alone. */
#ifndef EXINT_CUDA_PRIMITIVES_CUH
#define EXINT_CUDA_PRIMITIVES_CUH

#include <cuda_runtime.h>
#include <stdint.h>

#ifdef __CUDA_ARCH__
#define EXINT_ARCHITECTURE (__CUDA_ARCH__ / 10)
#else
#define EXINT_ARCHITECTURE 0
#endif

#if EXINT_ARCHITECTURE >= 80
#define EXINT_ASM_80 asm volatile
#else
#define EXINT_ASM_80(...) __trap()
#endif

#define EXINT_DEVICE __device__ __forceinline__
#define EXINT_UNROLL _Pragma("unroll")
#define EXINT_UNROLL_TWICE _Pragma("unroll 2")
#define EXINT_KEEP_ROLLED _Pragma("unroll 1")

namespace exint {

EXINT_DEVICE constexpr int architecture() { return EXINT_ARCHITECTURE; }

template <class T> EXINT_DEVICE T load(const T *from) { return *from; }
template <class T> EXINT_DEVICE void store(T *to, const T &value) { *to = value; }
EXINT_DEVICE void atomic_min(uint32_t *to, uint32_t value) { atomicMin(to, value); }
EXINT_DEVICE void atomic_max(uint32_t *to, uint32_t value) { atomicMax(to, value); }

/* Adds 1 to a counter, modulo `count`, and gives its old value. Whoever counts later sees what this block wrote before
 * its last barrier, if it reads that by load_from_others. */
EXINT_DEVICE uint32_t count_arrival(uint32_t *counter, uint32_t count) {
    uint32_t earlier;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(earlier)
                 : "l"(__cvta_generic_to_global(counter)), "r"(count - 1)
                 : "memory");
    return earlier;
}

/* 16 bytes, past the processor's own cache. */
EXINT_DEVICE void load_from_others(uint32_t (&words)[4], const void *from) {
    const uint4 all = __ldcg((const uint4 *)from);
    words[0] = all.x, words[1] = all.y, words[2] = all.z, words[3] = all.w;
}

/* Accesses to global memory under a predicate, where the compiler would branch. A load that is left out gives zeros. */
EXINT_DEVICE void load_if(bool wanted, uint32_t (&words)[2], const void *from) {
    words[0] = words[1] = 0;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.v2.u32 {%0, %1}, [%3];}"
                 : "+r"(words[0]), "+r"(words[1])
                 : "r"((uint32_t)wanted), "l"(__cvta_generic_to_global(from)));
}

EXINT_DEVICE void store_if(bool wanted, void *to, const uint32_t (&words)[2]) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.u32 [%1], {%2, %3};}" ::"r"((uint32_t)wanted),
                 "l"(__cvta_generic_to_global(to)), "r"(words[0]), "r"(words[1]));
}

EXINT_DEVICE void store_if(bool wanted, void *to, const uint32_t (&words)[4]) {
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.u32 [%1], {%2, %3, %4, %5};}" ::"r"((uint32_t)wanted),
        "l"(__cvta_generic_to_global(to)), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
}

/* Byte i of the result is the byte of a (0 to 3) or b (4 to 7) that hexadecimal digit i of `picks` names. */
EXINT_DEVICE uint32_t pick_bytes(uint32_t a, uint32_t b, uint32_t picks) { return __byte_perm(a, b, picks); }

EXINT_DEVICE uint32_t multiply_high(uint32_t a, uint32_t b) { return __umulhi(a, b); }

EXINT_DEVICE char *shared_memory() {
    extern __shared__ __align__(128) char bytes[];
    return bytes;
}

EXINT_DEVICE void block_barrier() { __syncthreads(); }
EXINT_DEVICE void warp_barrier() { __syncwarp(); }
EXINT_DEVICE float shuffle_xor(float value, int mask) { return __shfl_xor_sync(~0U, value, mask); }

EXINT_DEVICE uint32_t shared_address(const void *pointer) { return (uint32_t)__cvta_generic_to_shared(pointer); }

/* From sm_80 on: 16 bytes from global to shared memory, which have landed once their group has been waited for. Unless
 * they are `present`, they are zeros, and `from` may be any address. */
EXINT_DEVICE void copy_async(void *to, const void *from, bool present = true) {
    EXINT_ASM_80("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(present ? 16 : 0) : "memory");
}

EXINT_DEVICE void commit_copies() { EXINT_ASM_80("cp.async.commit_group;" :: : "memory"); }

template <int LEFT> EXINT_DEVICE void wait_for_copies() {
    EXINT_ASM_80("cp.async.wait_group %0;" ::"n"(LEFT) : "memory");
}

/* Four matrices of 8 rows of 16 bytes. Lane 8 m + r names row r of matrix m; lane 4 r + w gets word w of each row r. */
EXINT_DEVICE void load_matrices(uint32_t (&words)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* The products add to c. Integer sums wrap, and their b is always signed. The two wider shapes need sm_80. */
#define EXINT_MMA_16X8X32(a_type)                                                                                      \
    EXINT_ASM_80("mma.sync.aligned.m16n8k32.row.col.s32." a_type ".s8.s32 "                                            \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+r"(c[0]),                       \
                 "+r"(c[1]), "+r"(c[2]), "+r"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

template <bool SIGNED>
EXINT_DEVICE void mma_16x8x32(int32_t (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    if constexpr (SIGNED)
        EXINT_MMA_16X8X32("s8");
    else
        EXINT_MMA_16X8X32("u8");
}

#define EXINT_MMA_8X8X16(a_type)                                                                                       \
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." a_type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"              \
                 : "+r"(c0), "+r"(c1)                                                                                  \
                 : "r"(a), "r"(b))

template <bool SIGNED> EXINT_DEVICE void mma_8x8x16(int32_t &c0, int32_t &c1, uint32_t a, uint32_t b) {
    if constexpr (SIGNED)
        EXINT_MMA_8X8X16("s8");
    else
        EXINT_MMA_8X8X16("u8");
}

EXINT_DEVICE void mma_16x8x16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    EXINT_ASM_80("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+f"(c[0]),
                 "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

EXINT_DEVICE void mma_16x8x8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a0), "r"(a1), "r"(b));
}

/* The greater of each pair of unsigned 16-bit halves. */
EXINT_DEVICE uint32_t max_of_halves(uint32_t a, uint32_t b) { return __vmaxu2(a, b); }

EXINT_DEVICE float widen_half(uint16_t half) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
    return x;
}

EXINT_DEVICE uint16_t narrow_half(float x) {
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
}

} // namespace exint

#endif

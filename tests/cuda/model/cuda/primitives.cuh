/* Stands in for src/cuda/primitives.cuh, which has the contracts. */
#ifndef EXINT_MODEL_PRIMITIVES_CUH
#define EXINT_MODEL_PRIMITIVES_CUH

#include "cuda_runtime.h"
#include "model.h"
#include "numerics/half.h"

#define EXINT_DEVICE inline
#define EXINT_UNROLL
#define EXINT_UNROLL_TWICE
#define EXINT_KEEP_ROLLED

namespace model {

/* The host's view of global or shared memory, for one aligned access. */
char *access(const void *address, size_t count, size_t alignment);

void wait_for_copies(size_t left);

/* A product of `rows` x 8 sums, over `depth` elements of `size` bytes. */
struct product {
    int rows, depth, size;
    bool is_signed;
    const uint32_t *a, *b;
    void *c;
};

void multiply(product operands, int oldest_architecture);

} // namespace model

namespace exint {

inline int architecture() { return model::settings().architecture; }

template <class T> T load(const T *from) {
    T value;
    memcpy(&value, model::access(from, sizeof(T), alignof(T)), sizeof(T));
    return value;
}

template <class T> void store(T *to, const T &value) {
    memcpy(model::access(to, sizeof(T), alignof(T)), &value, sizeof(T));
}

inline void atomic_min(uint32_t *to, uint32_t value) { store(to, value < load(to) ? value : load(to)); }
inline void atomic_max(uint32_t *to, uint32_t value) { store(to, value > load(to) ? value : load(to)); }

inline uint32_t count_arrival(uint32_t *counter, uint32_t count) {
    uint32_t earlier = load(counter);
    store(counter, earlier >= count - 1 ? 0 : earlier + 1);
    return earlier;
}

template <int N> void load_if(bool wanted, uint32_t (&words)[N], const void *from) {
    memset(words, 0, sizeof words);
    if (wanted) memcpy(words, model::access(from, sizeof words, sizeof words), sizeof words);
}

template <int N> void store_if(bool wanted, void *to, const uint32_t (&words)[N]) {
    if (wanted) memcpy(model::access(to, sizeof words, sizeof words), words, sizeof words);
}

inline void load_from_others(uint32_t (&words)[4], const void *from) { load_if(true, words, from); }

inline uint32_t pick_bytes(uint32_t a, uint32_t b, uint32_t picks) {
    uint32_t result = 0;
    for (int i = 0; i < 4; i++)
        result |= (uint32_t)(((uint64_t)b << 32 | a) >> 8 * (picks >> 4 * i & 7) & 0xFF) << 8 * i;
    return result;
}

inline uint32_t multiply_high(uint32_t a, uint32_t b) { return (uint32_t)((uint64_t)a * b >> 32); }

char *shared_memory();
void block_barrier();
void warp_barrier();
float shuffle_xor(float value, int mask);

void copy_async(void *to, const void *from, bool present = true);
void commit_copies();
template <int LEFT> void wait_for_copies() { model::wait_for_copies(LEFT); }

void load_matrices(uint32_t (&words)[4], const void *row);

template <bool SIGNED> void mma_16x8x32(int32_t (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    const uint32_t b[] = {b0, b1};
    model::multiply({16, 32, 1, SIGNED, a, b, c}, 80);
}

template <bool SIGNED> void mma_8x8x16(int32_t &c0, int32_t &c1, uint32_t a, uint32_t b) {
    int32_t c[] = {c0, c1};
    model::multiply({8, 16, 1, SIGNED, &a, &b, c}, 75);
    c0 = c[0], c1 = c[1];
}

inline void mma_16x8x16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    const uint32_t b[] = {b0, b1};
    model::multiply({16, 16, 2, true, a, b, c}, 80);
}

inline void mma_16x8x8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    const uint32_t a[] = {a0, a1};
    model::multiply({16, 8, 2, true, a, &b, c}, 75);
}

inline uint32_t max_of_halves(uint32_t a, uint32_t b) {
    return ((a > b ? a : b) & 0xFFFF0000) | (((uint16_t)a > (uint16_t)b ? a : b) & 0xFFFF);
}

inline float widen_half(uint16_t half) { return exint_widen_float16(half); }
inline uint16_t narrow_half(float x) { return exint_narrow_float16(x); }

} // namespace exint

#endif

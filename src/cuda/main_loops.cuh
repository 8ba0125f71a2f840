/* The product's main loops: while one stage of shared memory is multiplied, the others fill. */
#ifndef EXINT_CUDA_MAIN_LOOPS_CUH
#define EXINT_CUDA_MAIN_LOOPS_CUH

#include "cuda/loaders.cuh"

namespace exint {

/* 16 pixels by 8 outputs by two chunks. a[0] and a[1] are the first chunk of pixels 0-7 and 8-15; b0 is the first. */
template <exint_type TYPE>
EXINT_DEVICE void multiply_fragment(sum_for<TYPE> (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    constexpr bool SIGNED = TYPE == EXINT_INT8;
    if constexpr (TYPE == EXINT_FLOAT16) {
        if (architecture() >= 80) return mma_16x8x16(c, a, b0, b1);
        mma_16x8x8(c, a[0], a[1], b0);
        mma_16x8x8(c, a[2], a[3], b1);
    } else {
        if (architecture() >= 80) return mma_16x8x32<SIGNED>(c, a, b0, b1);
        mma_8x8x16<SIGNED>(c[0], c[1], a[0], b0);
        mma_8x8x16<SIGNED>(c[2], c[3], a[1], b0);
        mma_8x8x16<SIGNED>(c[0], c[1], a[2], b1);
        mma_8x8x16<SIGNED>(c[2], c[3], a[3], b1);
    }
}

/* A warp's operands for mma.sync, from the first (0) or second (1) half of a stage's lines. */
template <class Tile> struct half_stage {
    uint32_t a[Tile::DOWN][4], b[Tile::ACROSS / 2][4];

    EXINT_DEVICE void read(unsigned stage, int half) {
        const unsigned pixel = Tile::fragment_pixel(0) + lane() % 16;
        const unsigned column = Tile::PIXELS + Tile::warp_output() + lane() / 16 * 8 + lane() % 8;
        const char *pixels = shared_memory() + stage + chunk_at(pixel, 2 * half + lane() / 16);
        const char *weights = shared_memory() + stage + chunk_at(column, 2 * half + lane() / 8 % 2);
        EXINT_UNROLL
        for (int i = 0; i < Tile::DOWN; i++) load_matrices(a[i], pixels + i * 16 * STEP);
        EXINT_UNROLL
        for (int j = 0; j < Tile::ACROSS / 2; j++) load_matrices(b[j], weights + j * 16 * STEP);
    }

    template <exint_type TYPE> EXINT_DEVICE void multiply(fragments<sum_for<TYPE>, Tile> &sums) const {
        for_each_fragment<Tile>([&](int i, int j) {
            multiply_fragment<TYPE>(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
        });
    }
};

/* Each sum takes its products one by one, in order, as on the CPU. */
template <class Tile> EXINT_DEVICE void multiply_floats(fragments<float, Tile> &sums, unsigned stage) {
    auto read = [&](unsigned line, int index) {
        return load((const pack<float, 4> *)(shared_memory() + stage + chunk_at(line, index)));
    };
    const unsigned column = Tile::PIXELS + Tile::warp_output() + lane() % 4 * 2;
    EXINT_KEEP_ROLLED
    for (int index = 0; index < CHUNKS; index++) {
        pack<float, 4> a[2 * Tile::DOWN];
        EXINT_UNROLL
        for (int i = 0; i < 2 * Tile::DOWN; i++)
            a[i] = read(Tile::fragment_pixel(i / 2) + i % 2 * 8 + lane() / 4, index);
        EXINT_UNROLL
        for (int j = 0; j < 2 * Tile::ACROSS; j++) {
            const pack<float, 4> b = read(column + j / 2 * 8 + j % 2, index);
            EXINT_UNROLL
            for (int i = 0; i < 2 * Tile::DOWN; i++) {
                float &sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
                EXINT_UNROLL
                for (int k = 0; k < 4; k++) sum = fmaf(a[i].at[k], b.at[k], sum);
            }
        }
    }
}

/* For FLOAT32, and for sm_75, whose registers hold the next stage and so have no room for two halves. */
template <exint_type TYPE, class Tile, class Loader, class Action>
EXINT_DEVICE void loop_by_stages(Loader &loader, unsigned steps, fragments<sum_for<TYPE>, Tile> &sums,
                                 Action after_step) {
    const unsigned ahead = Tile::stages(architecture()) - 1;
    loader.start(ahead);
    EXINT_KEEP_ROLLED
    for (unsigned step = 0, full = 0, spent = ahead * Tile::STAGE_BYTES; step < steps; step++) {
        if (architecture() >= 80) wait_for_copies<Tile::STAGES - 2>();
        block_barrier();
        loader.fetch(step + ahead, spent);
        if constexpr (TYPE == EXINT_FLOAT32) {
            multiply_floats<Tile>(sums, full);
        } else {
            warp_barrier(); /* lanes part ways while fetching, and ldmatrix needs them together */
            EXINT_UNROLL
            for (int half = 0; half < 2; half++) {
                half_stage<Tile> operands;
                operands.read(full, half);
                operands.template multiply<TYPE>(sums);
            }
        }
        loader.deliver(step + ahead, spent);
        after_step();
        spent = full, full = next_stage<Tile>(full);
    }
}

/* For mma.sync from sm_80 on. One half is read while the other is multiplied, so the barrier falls in the middle of a
 * stage, and the tensor cores have work on both sides of it. The last half that is read is of no use. */
template <exint_type TYPE, class Tile, class Loader, class Action>
EXINT_DEVICE void loop_by_halves(Loader &loader, unsigned steps, fragments<sum_for<TYPE>, Tile> &sums,
                                 Action after_step) {
    constexpr unsigned AHEAD = Tile::STAGES - 1;
    half_stage<Tile> first, second;
    loader.start(AHEAD);
    wait_for_copies<AHEAD - 1>();
    block_barrier();
    first.read(0, 0);
    EXINT_KEEP_ROLLED
    for (unsigned step = 0, full = 0, spent = AHEAD * Tile::STAGE_BYTES; step < steps; step++) {
        second.read(full, 1);
        loader.fetch(step + AHEAD, spent);
        first.template multiply<TYPE>(sums);
        wait_for_copies<AHEAD - 1>();
        block_barrier();
        spent = full, full = next_stage<Tile>(full);
        first.read(full, 0);
        second.template multiply<TYPE>(sums);
        after_step();
    }
}

} // namespace exint

#endif

/* tdpbusd, on 2 x 2 tiles of 16 x 16 sums. Sixteen lines of a panel are a tile of weights as they lie, so VNNI reads
 * the same panels, and blocks too small to repay the tiles go to its kernel. */
#include "base/system.h"
#include "kernels/fused_epilogue_simd.h"
#include "kernels/gemm_gather.h"

#include <stdatomic.h>

enum { TILE_ROWS = 16, TILE_BYTES = 64, MR = 2 * TILE_ROWS, NR = 2 * LANES };

/* In assembly, because GCC 12's intrinsics do not tell it which memory they read. */
#define TILE_ZERO(t) __asm__ volatile("tilezero %%tmm" #t::)
#define TILE_LOAD(t, from, pitch) __asm__ volatile("tileloadd (%0,%1), %%tmm" #t::"r"(from), "r"(pitch) : "memory")
#define TILE_STORE(t, to, pitch) __asm__ volatile("tilestored %%tmm" #t ", (%0,%1)" ::"r"(to), "r"(pitch) : "memory")
#define TILE_MULTIPLY(sums, rows, weights) __asm__ volatile("tdpbusd %%tmm" #weights ", %%tmm" #rows ", %%tmm" #sums::)

typedef struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_shapes;

static atomic_bool has_used_tiles; /* the process has */

/* The shapes belong to the thread, and another library may have changed them. Reading them is far quicker than
 * loading them. */
static void claim_tiles(void) {
    static const tile_shapes whole = {
        .palette = 1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    tile_shapes current;
    __asm__ volatile("sttilecfg %0" : "=m"(current));
    if (_mm512_cmpneq_epi32_mask((native)vec_load(&current), (native)vec_load(&whole)))
        __asm__ volatile("ldtilecfg %0" ::"m"(whole));
    if (!atomic_load_explicit(&has_used_tiles, memory_order_relaxed)) atomic_store(&has_used_tiles, true);
}

/* Tiles in use cost 8 KB at every context switch, and keep the core from sleeping deeply. */
static void release_tiles(void) {
    if (atomic_load_explicit(&has_used_tiles, memory_order_relaxed)) __asm__ volatile("tilerelease");
}

static size_t count_of(size_t total, size_t each) { return (total + each - 1) / each; }

/* Compares cycles for a panel, from Intel's published figures: 16 for a tdpbusd against a half for a vpdpbusd. Sums in
 * tiles must also pass through memory, and the first of them come late. */
static bool tiles_pay(const exint_gemm_rows *rows) {
    enum { DEPTH_TILE_CYCLES = 2 * 16, THROUGH_MEMORY_CYCLES = 96, LATENCY_CYCLES = 200 };
    size_t depth = depth_of(rows),
           tile_cycles = count_of(depth, TILE_BYTES) * DEPTH_TILE_CYCLES + THROUGH_MEMORY_CYCLES;
    return count_of(rows->count, TILE_ROWS) * tile_cycles + LATENCY_CYCLES < rows->count * (depth / 4);
}

/* The system is asked for tiles only now, when they are about to be used. If it refuses, VNNI does all the work. */
static bool takes_tiles(const exint_gemm_rows *rows) { return tiles_pay(rows) && exint_system_request_tiles(); }

/* An odd number of cache lines spreads a tile's rows over the cache's sets. Whatever lies past a row's end meets
 * weights of 0, and the sums of rows past the last are dropped, so neither is cleared. */
static size_t pitch_for(size_t depth) { return (count_of(depth, TILE_BYTES) | 1) * TILE_BYTES; }

static size_t prepared_bytes(size_t rows, size_t depth) {
    return count_of(rows, TILE_ROWS) * TILE_ROWS * pitch_for(depth) + VEC_BYTES;
}

INLINE void put_codes(void *prepared, size_t depth, size_t row, size_t k, vu8 codes) {
    vec_store((uint8_t *)prepared + row * pitch_for(depth) + k, (vi32)codes);
}

static void prepare(const exint_gemm_rows *rows, uint8_t zero, bool split, void *prepared) {
    (void)zero, (void)split;
    if (takes_tiles(rows)) gather_rows(rows, put_codes, prepared);
}

/* Tiles 0 to 3 are sums, 4 and 5 rows, and 6 and 7 weights. */
INLINE void multiply_tiles(bool is_tall, size_t nv, const uint8_t *a, size_t pitch, const uint8_t *b) {
    TILE_LOAD(4, a, pitch);
    TILE_LOAD(6, b, nv * VEC_BYTES);
    TILE_MULTIPLY(0, 4, 6);
    if (nv == 2) TILE_LOAD(7, b + VEC_BYTES, nv * VEC_BYTES);
    if (nv == 2) TILE_MULTIPLY(1, 4, 7);
    if (!is_tall) return;
    TILE_LOAD(5, a + TILE_ROWS * pitch, pitch);
    TILE_MULTIPLY(2, 5, 6);
    if (nv == 2) TILE_MULTIPLY(3, 5, 7);
}

INLINE void clear_sums(bool is_tall, size_t nv) {
    TILE_ZERO(0);
    if (nv == 2) TILE_ZERO(1);
    if (is_tall) TILE_ZERO(2);
    if (is_tall && nv == 2) TILE_ZERO(3);
}

INLINE void store_tiles(bool is_tall, size_t nv, vi32 *to) {
    TILE_STORE(0, to, nv * VEC_BYTES);
    if (nv == 2) TILE_STORE(1, to + 1, nv * VEC_BYTES);
    if (is_tall) TILE_STORE(2, to + TILE_ROWS * nv, nv * VEC_BYTES);
    if (is_tall && nv == 2) TILE_STORE(3, to + TILE_ROWS * nv + 1, nv * VEC_BYTES);
}

/* Writes rows from `row` on, four at a time, until `until` is reached or passed. Rows from `end` on are not there yet.
 * Returns the next row to write. */
INLINE size_t write_rows(size_t nv, const strip *s, const exint_tile_output *out, const vi32 *waiting, size_t row,
                         size_t until, size_t end) {
    enum { TOGETHER = 4 };
    for (; row < until && row < end; row += TOGETHER) {
        vi32 sums[TOGETHER * 2];
        EXINT_UNROLLED (i, TOGETHER * nv) sums[i] = i32_add_wrapping(waiting[row % MR * nv + i], s->bias[i % nv]);
        write_tile(s, TOGETHER, nv, sums, end - row, out, row * out->pitch, row * out->residual_pitch);
    }
    return row;
}

/* The vector units would idle while the tiles multiply. So sums wait in memory, and go through the epilogue a few rows
 * at each turn of the next rows' product. */
INLINE void multiply_panel(size_t nv, const exint_gemm_args *g) {
    const exint_tile_output out = g->out;
    const size_t rows = g->rows.count, turns = count_of(depth_of(&g->rows), TILE_BYTES);
    const size_t pitch = pitch_for(depth_of(&g->rows)), rows_a_turn = count_of(MR, turns);
    const size_t fetches_a_turn = count_of(g->ahead_bytes, TILE_BYTES * turns * count_of(rows, MR));
    const char *ahead = g->ahead;
    strip s;
    strip_init(&s, out.fused, out.channel, nv, g->columns);
    strip_take_bias(&s, out.bias, nv);
    vi32 waiting[MR * 2];
    size_t written = 0;
    for (size_t row = 0; row < rows; row += MR) {
        const uint8_t *a = (const uint8_t *)g->prepared + row * pitch, *b = g->panel;
        bool is_tall = rows - row > TILE_ROWS;
        clear_sums(is_tall, nv);
        for (size_t turn = 0, due = written; turn < turns; turn++, a += TILE_BYTES, b += TILE_ROWS * nv * VEC_BYTES) {
            multiply_tiles(is_tall, nv, a, pitch, b);
            for (size_t i = 0; i < fetches_a_turn; i++, ahead += TILE_BYTES) __builtin_prefetch(ahead, 0, 2);
            written = write_rows(nv, &s, &out, waiting, written, due += rows_a_turn, row);
        }
        store_tiles(is_tall, nv, waiting);
    }
    write_rows(nv, &s, &out, waiting, written, rows, rows);
}

static void multiply(const exint_gemm_args *g) {
    exint_assert_gemm_args(g, NR, LANES, 4);
    assert(g->prepared && !g->partial_sums);
    if (!takes_tiles(&g->rows)) {
        exint_gemm_u8_kernels_for(EXINT_ISA_AVX512VNNI)->multiply(g);
        return;
    }
    claim_tiles();
    if (g->columns > LANES)
        multiply_panel(2, g);
    else
        multiply_panel(1, g);
}

/* The speed is half of the peak, which loads from the second-level cache cannot feed. */
const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {.mr = MR,
                                                  .nr = NR,
                                                  .lanes = LANES,
                                                  .kr_bytes = 4,
                                                  .depth_multiple = TILE_BYTES,
                                                  .speed = 512,
                                                  .multiply = multiply,
                                                  .prepare = prepare,
                                                  .prepared_bytes = prepared_bytes,
                                                  .release = release_tiles};

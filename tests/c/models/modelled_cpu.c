/* Turns check_kernels into check_modelled. The linker puts these in the place of the functions that they wrap, and the
 * program then sees a CPU with just the instruction sets that the models can add to the real one. */
#include "base/cpu.h"
#include "check/cases.h"
#include "instructions.h"
#include "kernels/gemm.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

bool __real_exint_isa_available(exint_isa isa);
int __real_pthread_sigmask(int how, const sigset_t *set, sigset_t *old);

/* Real AMX raises no SIGILL, so the model never runs there, and check_kernels covers it. */
bool __wrap_exint_isa_available(exint_isa isa) {
    if (isa == EXINT_ISA_AMX && __real_exint_isa_available(isa)) return false;
    if (isa == EXINT_ISA_AVXVNNI) return __real_exint_isa_available(EXINT_ISA_AVX2);
    return (isa == EXINT_ISA_AVX512VNNI || isa == EXINT_ISA_AMX) && __real_exint_isa_available(EXINT_ISA_AVX512);
}

exint_status __wrap_exint_isa_choose(const char *cap, exint_isa *isa, exint_error *error) {
    for (*isa = 0; cap && *isa < EXINT_ISA_COUNT; ++*isa)
        if (strcmp(cap, exint_isa_name(*isa)) == 0) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "a modelled instruction set must be named");
}

static bool refuses_tiles;
static atomic_size_t requests_for_tiles;

bool __wrap_exint_system_request_tiles(void) {
    requests_for_tiles++;
    return !refuses_tiles;
}

/* The pool's workers block all signals. */
int __wrap_pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    sigset_t others = *set;
    (void)sigdelset(&others, SIGILL);
    return __real_pthread_sigmask(how, &others, old);
}

static __attribute__((constructor)) void start_models(void) { model_amx(); }

/* The AMX kernel leaves small blocks to VNNI, so the other checks would pass even if it never used a tile.
 * Nor may a small block ask for tiles, or a large one use them when they are refused. */
CHECK(tiles_take_large_blocks, 3) {
    enum { ROWS = 32, DEPTH = 256, COLUMNS = 32, TILE_PRODUCTS = ROWS * DEPTH * COLUMNS / (16 * 64 * 16) };
    if (t->isa != EXINT_ISA_AMX) return;
    const exint_gemm_kernel *kernel = exint_gemm_u8_kernels_for(t->isa);
    const uint8_t *starts[ROWS], *row = check_buffer(DEPTH);
    for (size_t r = 0; r < ROWS; r++) starts[r] = row;
    size_t rows = t->index == 1 ? 1 : ROWS, offset = 0, before = modelled_tile_products(), asked = requests_for_tiles;
    refuses_tiles = t->index == 2;
    void *prepared = check_buffer(kernel->prepared_bytes(rows, DEPTH));
    exint_gemm_args args = {.rows = {rows, starts, 1, &offset, DEPTH},
                            .prepared = prepared,
                            .panel = check_buffer(DEPTH * COLUMNS),
                            .columns = COLUMNS,
                            .out = {.data = check_buffer(rows * COLUMNS * 4), .pitch = COLUMNS * 4}};
    kernel->prepare(&args.rows, 0, false, prepared);
    kernel->multiply(&args);
    kernel->release();
    size_t made = modelled_tile_products() - before;
    check_that(made == (t->index == 0 ? TILE_PRODUCTS : 0), "%zu rows took %zu tile products", rows, made);
    check_that((requests_for_tiles > asked) == (rows == ROWS), "%zu rows asked for tiles, or failed to", rows);
    refuses_tiles = false;
}

/* The 3 x 3 layers of a ResNet. AMX has no int16, so Winograd would leave it idle. */
CHECK(amx_prefers_direct, 4) {
    if (t->isa != EXINT_ISA_AMX) return;
    size_t side = 56 >> t->index, channels = 64 << t->index;
    exint_axis axis = {.input = side, .output = side, .kernel = 3, .stride = 1, .dilation = 1, .pad = 1};
    conv_case c = {{.groups = 1, .outputs = channels, .inputs = channels},
                   .problem = {{.batch = 1, .y = axis, .x = axis}, .input_type = EXINT_UINT8}};
    fill_conv_case(&c, CHECK_RANDOM, CHECK_NEAR_ZERO);
    exint_filter *filter;
    exint_conv *conv;
    if (exint_filter_create(t->context, &c.weights, &filter, NULL) != EXINT_OK ||
        exint_conv_create(filter, &c.problem, &conv, NULL) != EXINT_OK)
        abort();
    exint_conv_algorithm chosen = exint_conv_chosen(conv).algorithm;
    check_that(chosen == EXINT_CONV_DIRECT, "%s was chosen", exint_conv_algorithm_name(chosen));
    exint_conv_destroy(conv);
    exint_filter_destroy(filter);
}

/* How the product is cut among blocks: the tiles that are compiled, for the kernels and for the code that chooses. */
#ifndef EXINT_CUDA_TILING_H
#define EXINT_CUDA_TILING_H

#ifdef __cplusplus
#define EXINT_CUDA_CONSTEXPR constexpr
#else
#define EXINT_CUDA_CONSTEXPR const
#endif

/* The product reads chunks of 16 bytes. Each output's weights are padded to whole steps. */
enum { EXINT_CUDA_CHUNK = 16, EXINT_CUDA_STEP = 64 };

/* Padding is read from so many bytes, and not from one chunk, for which all processors would queue. */
enum { EXINT_CUDA_PADDING = 1024 };

typedef struct {
    int pixels, outputs;
    int stages; /* in shared memory, each of one step: as many as fit the 48 KB that a block has on every device */
} exint_cuda_tile;

/* The first is the only one for FLOAT32. */
static EXINT_CUDA_CONSTEXPR exint_cuda_tile exint_cuda_tiles[] = {{.pixels = 64, .outputs = 64, .stages = 6},
                                                                  {.pixels = 128, .outputs = 64, .stages = 4},
                                                                  {.pixels = 128, .outputs = 128, .stages = 3}};

enum { EXINT_CUDA_TILE_COUNT = sizeof exint_cuda_tiles / sizeof exint_cuda_tiles[0] };

/* Where tiles are too few to fill the device, each one's integer sums can be cut along their depth into slices, a block
 * for each. That is compiled for the smallest tile. */
#define EXINT_CUDA_MAY_SLICE(tile) ((tile).pixels * (tile).outputs <= 64 * 64)

typedef struct {
    unsigned tile;   /* an index into exint_cuda_tiles */
    unsigned slices; /* at least 1 */
} exint_cuda_tiling;

#endif

/* All that libexint_cuda exports: one table of C functions. It is to the GPU what src/kernels is to the CPU: a call
 * queues one kernel on a stream, and packing and planning are the caller's. Pointers are the device's unless said
 * otherwise, and are aligned for their type. */
#ifndef EXINT_CUDA_INTERFACE_H
#define EXINT_CUDA_INTERFACE_H

#include "cuda/tiling.h"
#include "numerics/epilogue.h"
#include "numerics/functions.h"
#include "numerics/training.h"

#include <exint/tensor.h>

#include <stdbool.h>

/* Grows with every change to this file. The two libraries must agree on it, and on EXINT_VERSION. */
enum { EXINT_CUDA_INTERFACE = 6 };

/* 0, a cudaError_t, or one of the negative codes below. */
typedef int exint_cuda_result;
enum { EXINT_CUDA_NO_MEMORY = 2, EXINT_CUDA_TOO_LARGE = -1, EXINT_CUDA_ELSEWHERE = -2 };

/* Kernels count pixels and elements in 32 bits. */
enum { EXINT_CUDA_MOST_ITEMS = INT32_MAX };

typedef struct {
    char name[256];
    int architecture; /* 75 for sm_75 */
    int processors;
    size_t memory;
} exint_cuda_device;

/* As exint_axis. */
typedef struct {
    unsigned input, output, kernel, stride, dilation, pad;
} exint_cuda_axis;

/* NHWC images under a sliding window. */
typedef struct {
    const void *data;
    exint_type type;
    size_t pitch; /* elements from one pixel to the next */
    unsigned batch;
    exint_cuda_axis y, x;
    unsigned groups, channels; /* in one group */
    int32_t zero;              /* fills the padding */
} exint_cuda_image;

/* The epilogue's constants for one output channel. */
typedef struct __attribute__((aligned(16))) {
    int32_t correction, weight_zero; /* the true sum is sum + correction - weight_zero * window sum, modulo 2^32 */
    int32_t bias;
    float scale, offset;
    int32_t low, high;
} exint_cuda_channel;

/* Where sums go, and by what epilogue; ops/epilogue.h explains the fields. 16-bit floats are rounded at the end. */
typedef struct {
    void *data;
    exint_type type;
    size_t pitch;
    unsigned groups, channels;       /* in one group */
    const exint_cuda_channel *table; /* NULL: the sums as they are, INT32 or FLOAT32 */
    const int32_t *window_sums;      /* NULL, or [pixel][group] */
    const float *row_scales;
    exint_act act;
    float post_scale;
    exint_round_mode rounding;
    exint_codes codes;
    bool is_ordinary; /* each channel has the bounds of `codes` and finite constants, and sum + bias fits int32 */
    float low, high;
    const void *residual; /* may be NULL */
    size_t residual_pitch;
    exint_add_params add;
    float add_low, add_high;
} exint_cuda_output;

typedef struct {
    exint_cuda_image input;
    exint_cuda_output output;
    const void *weights;

    /* For the product. */
    unsigned steps;
    exint_cuda_tiling tiling;
    const void *padding; /* EXINT_CUDA_PADDING bytes of the input's zero point; NULL if that is 0 */
    void *partial_sums;  /* with several slices: scratch of 4 bytes for each sum of each block */
    uint32_t *arrivals;  /* with several slices: a counter for each tile, which is 0 before and after */
} exint_cuda_conv;

/* Copies each window's rows into [image][input row][output column][group][width], converted to `type`. A row is
 * [tap][channel], with zeros after it. `width` is whole chunks. */
typedef struct {
    exint_cuda_image input;
    void *output;
    exint_type type;
    unsigned width;
} exint_cuda_unrolling;

enum { EXINT_CUDA_MOST_SIDE = 10 };

/* One of Winograd's transforms, between an image and [tile][side x side][width] elements of `type`. */
typedef struct {
    exint_cuda_image input;   /* the transform back uses its geometry alone */
    exint_cuda_output output; /* for the transform back */
    void *tiles;
    exint_type type;
    unsigned tile, side, width;
    float matrix[EXINT_CUDA_MOST_SIDE][EXINT_CUDA_MOST_SIDE]; /* B^T or A^T, among zeros */
} exint_cuda_transform;

/* As exint_pooling, for one group. */
typedef struct {
    exint_cuda_image input;
    void *output;
    size_t output_pitch;
    bool is_max, count_pads;
    unsigned trailing_pad_y, trailing_pad_x;
    float ratio;
    exint_codes codes;
} exint_cuda_pooling;

typedef enum {
    EXINT_CUDA_COPY,      /* y = a */
    EXINT_CUDA_FILL,      /* y = the constant, which is 0 unless y is FLOAT32 */
    EXINT_CUDA_LOOK_UP,   /* y = table[a], for bytes */
    EXINT_CUDA_ADD_CODES, /* y = exint_add_codes(a, b, &add), for UINT8 */

    /* In float32: operands that are codes are dequantized first, and a result that is one is quantized. */
    EXINT_CUDA_CONVERT,
    EXINT_CUDA_ADD,
    EXINT_CUDA_MASK /* y = a * (|b| > constant ? 0 : 1) */
} exint_cuda_function;

/* Elements of 4 bytes at most. */
typedef struct {
    void *data;
    exint_type type;
    float scale;
    exint_codes codes;
    ptrdiff_t strides[EXINT_MAX_RANK]; /* in elements */
} exint_cuda_view;

/* A function of each element. The rank is at least 1; an operand has no data unless the function reads it. */
typedef struct {
    exint_cuda_function function;
    int rank;
    size_t shape[EXINT_MAX_RANK];
    exint_cuda_view y, a, b;
    float constant;
    exint_add_params add;
    uint8_t table[256] __attribute__((aligned(16)));
} exint_cuda_map;

/* A formula's places are its inputs, and then the slots for its partial results. */
enum { EXINT_CUDA_INPUTS = 3, EXINT_CUDA_SLOTS = 3, EXINT_CUDA_TERMS = 12, EXINT_CUDA_CONSTANT = -1 };

typedef struct {
    int place; /* or EXINT_CUDA_CONSTANT */
    float constant;
} exint_cuda_operand;

/* exint_function_of three operands. */
typedef struct {
    exint_function function;
    exint_cuda_operand operands[3];
    exint_type precision; /* as exint_round_to takes it */
    int result;           /* a place; the last term's result is the formula's */
} exint_cuda_term;

/* Functions of floats, applied in turn to each element. Views are as for EXINT_CUDA_CONVERT. */
typedef struct {
    int rank;
    size_t shape[EXINT_MAX_RANK];
    exint_cuda_view y, x[EXINT_CUDA_INPUTS]; /* an input that is absent has no data */
    unsigned term_count;
    exint_cuda_term terms[EXINT_CUDA_TERMS];
} exint_cuda_formula;

/* Dense matrices of float32 that are worked on row by row. A row has one element at least. */
typedef struct {
    const float *x;
    float *y; /* may be x, if it has x's shape */
    size_t rows, columns;
} exint_cuda_along;

/* As exint_normalization. */
typedef struct {
    exint_cuda_along along;
    bool centres, by_reciprocal;
    float epsilon;
    const float *scales, *offsets;
    float *means, *inverse_deviations;
} exint_cuda_normalization;

enum { EXINT_CUDA_MOST_REDUCED = 1 << 20 };

/* As exint_reduction, by ADD, MUL, MIN or MAX, of EXINT_CUDA_MOST_REDUCED columns at most. y has one column. */
typedef struct {
    exint_cuda_along along;
    exint_function function;
} exint_cuda_reduction;

/* As exint_resampling. Without weights, x has y's type, which may be any; with them, x is float32. */
typedef struct {
    size_t outer, inputs, outputs, inner, element_size;
    const void *x;
    exint_cuda_view y; /* dense, so its strides are not read */
    unsigned taps;
    const size_t *places;
    const float *weights;
} exint_cuda_resampling;

enum { EXINT_CUDA_MOST_PARTS = 1024 };

/* As exint_quantize_dynamically. */
typedef struct {
    size_t count;
    const float *x;
    uint8_t *y, *zero;
    float *scale;
    float *scratch; /* two for each of EXINT_CUDA_MOST_PARTS, aligned as a pair */
} exint_cuda_dynamic_quantizing;

/* The offset is added after the product with the scale has been rounded, as the file's Add follows its Mul. */
typedef struct {
    int32_t bias;
    float scale, offset;
} exint_cuda_dynamic_channel;

/* The epilogue of a product of bytes whose input's zero point and scale are known only on the device. It works in
 * place, on the INT32 sums that a zero point of 0 gave, and leaves INT32, or FLOAT32 if there is an input scale. */
typedef struct {
    exint_cuda_image input; /* its geometry, and a zero point to which `zero` is added */
    const void *zero;       /* NULL, or one code */
    exint_type zero_type;
    const float *scale; /* may be NULL */
    uint32_t *sums;
    size_t pitch;
    unsigned channels;
    const uint32_t *tap_sums; /* [y][x][channel]: of the weights less their zero points, modulo 2^32 */
    const exint_cuda_dynamic_channel *table;
    exint_act act;
    float post_scale, low, high;
} exint_cuda_dynamic_epilogue;

/* A stack of matrices for attention. */
typedef struct {
    void *data;                        /* NULL for a mask or a condition that is absent */
    ptrdiff_t strides[EXINT_MAX_RANK]; /* in elements: the batch's, then the matrix's two */
} exint_cuda_stack;

/* A block keeps its queries and their scores in shared memory, which limits `depth + keys`. */
enum { EXINT_CUDA_MOST_DEPTH_AND_KEYS = 1536 };

/* As exint_attention, but k is depth x keys. `hiding` is EXINT_HIDING. */
typedef struct {
    int batch_rank;
    size_t batch[EXINT_MAX_RANK], rows, depth, keys, width;
    exint_cuda_stack q, k, v, mask, condition, y;
    size_t first_reach; /* the keys that the first query sees; each later one sees one more, if there is one */
    float query_factor, key_factor, factor, divisor, fill, hiding;
    bool fills_where, zeroes_nan;
} exint_cuda_attention;

/* The row quantizer of exint/rows.h. Pitches are in elements. */
typedef struct {
    void *reals;
    exint_type type;
    uint8_t *codes;
    float *min, *max;
    size_t reals_pitch, codes_pitch, min_pitch, max_pitch;
    unsigned rows, length, group_size, bits, stored_bits;
    uint32_t *first_fault; /* lowered to 2 * row where extremes are not valid, and to 2 * row + 1 where a code is not */
} exint_cuda_rows;

/* A stack of matrices, with strides in elements: `outer` or `depth` is 1. One that is absent has no data. */
typedef struct {
    void *data;
    exint_type type;
    ptrdiff_t batch, shard, outer, depth;
} exint_cuda_matrices;

/* As exint_encoding, in train/encode.h. */
typedef struct {
    size_t batch, shards, outer, depth; /* the last is that of one shard */
    exint_cuda_matrices source;
    const float *factors;
    bool has_halves, is_coded, dequantizes;
    exint_scheme scheme;
    float *steps;
    uint32_t *largest; /* unless it is coded: scratch for each step, which starts as 0 */
    exint_cuda_matrices codes, reals, packed;
    size_t packed_depth; /* with the zeros that follow the codes */
} exint_cuda_encoding;

/* A product of INT8 or FLOAT32 codes, finished as in train/multiply.h. Of `conv.output`, only the data, type, groups
 * and channels count. */
typedef struct {
    exint_cuda_conv conv;
    unsigned stretch; /* after so many steps, sums join a total and start again; bytes have totals of 64 bits */

    /* Without tensor cores: this needs no whole chunks, and alone takes halves. It sums `depth` of the channels. */
    bool is_plain, left_has_halves, right_has_halves;
    unsigned depth;

    exint_type accumulator;
    bool columns_first, accumulates;
    const float *row_steps, *column_steps, *bias;           /* the last may be NULL */
    size_t row_steps_pitch, column_steps_pitch, bias_pitch; /* from one group's to the next */
    ptrdiff_t group_stride, row_stride, column_stride;      /* of the output, in elements */
} exint_cuda_contraction;

/* All work is on the first device, whichever is current on the calling thread. A stream is a cudaStream_t. */
typedef struct {
    unsigned interface;
    const char *version;
    const char *(*explain)(exint_cuda_result result);
    exint_cuda_result (*describe)(exint_cuda_device *device);

    /* Memory is aligned to 256 bytes. Releasing it waits for all queued work. */
    exint_cuda_result (*allocate)(size_t bytes, void **memory);
    void (*release)(void *memory);
    exint_cuda_result (*locate)(const void *memory); /* EXINT_CUDA_ELSEWHERE unless it is the first device's */
    /* Either side may be the host's. A source in pageable memory has been read on return. */
    exint_cuda_result (*copy)(void *to, const void *from, size_t bytes, void *stream);

    exint_cuda_result (*stream_create)(void **stream);
    void (*stream_destroy)(void *stream);
    exint_cuda_result (*stream_wait)(void *stream);
    exint_cuda_result (*device_wait)(void);

    /* Memory for the work that is queued on the stream between these two calls. Neither waits. */
    exint_cuda_result (*borrow)(size_t bytes, void **memory, void *stream);
    void (*give_back)(void *memory, void *stream);

    /* Memory of the host's, which a copy reads or writes only when its stream gets to it. */
    exint_cuda_result (*allocate_pinned)(size_t bytes, void **memory);
    void (*release_pinned)(void *memory);
    bool (*is_pinned)(const void *address);

    /* An event, made if *event is NULL, marks the work queued so far; `follow` has a stream wait for that. */
    exint_cuda_result (*mark)(void **event, void *stream);
    exint_cuda_result (*follow)(void *event, void *stream);
    exint_cuda_result (*event_wait)(void *event);
    void (*event_destroy)(void *event);

    /* Kernels queued between these two, which one thread calls, do not run but become a graph. */
    exint_cuda_result (*graph_begin)(void *stream);
    exint_cuda_result (*graph_end)(void *stream, void **graph);
    exint_cuda_result (*graph_run)(void *graph, void *stream);
    void (*graph_destroy)(void *graph);

    /* Implicit GEMM: UINT8, INT8 or FLOAT16 on tensor cores, or FLOAT32 in the CPU's order. The input's address, pitch
     * and channels are whole chunks. Weights are INT8 or the input's type, [output][y][x][channel], and each output's
     * are padded with zeros to `steps`. */
    exint_cuda_result (*product)(const exint_cuda_conv *conv, void *stream);
    /* Any convolution, without tensor cores, and with sums that cannot wrap. Weights are [y][x][channel][output]:
     * FLOAT32, or INT16 less their zero points. */
    exint_cuda_result (*plain)(const exint_cuda_conv *conv, void *stream);
    exint_cuda_result (*unroll)(const exint_cuda_unrolling *unrolling, void *stream);
    exint_cuda_result (*transform_input)(const exint_cuda_transform *transform, void *stream);
    exint_cuda_result (*transform_output)(const exint_cuda_transform *transform, void *stream);
    exint_cuda_result (*pool)(const exint_cuda_pooling *pooling, void *stream);
    exint_cuda_result (*map)(const exint_cuda_map *map, void *stream);
    exint_cuda_result (*evaluate)(const exint_cuda_formula *formula, void *stream);
    exint_cuda_result (*softmax)(const exint_cuda_along *along, void *stream);
    exint_cuda_result (*normalize)(const exint_cuda_normalization *normalization, void *stream);
    exint_cuda_result (*reduce)(const exint_cuda_reduction *reduction, void *stream);
    exint_cuda_result (*resample)(const exint_cuda_resampling *resampling, void *stream);
    exint_cuda_result (*quantize_dynamically)(const exint_cuda_dynamic_quantizing *quantizing, void *stream);
    exint_cuda_result (*finish_dynamic)(const exint_cuda_dynamic_epilogue *epilogue, void *stream);
    exint_cuda_result (*attend)(const exint_cuda_attention *attention, void *stream);
    exint_cuda_result (*encode_rows)(const exint_cuda_rows *rows, void *stream);
    exint_cuda_result (*decode_rows)(const exint_cuda_rows *rows, void *stream);
    exint_cuda_result (*encode)(const exint_cuda_encoding *encoding, void *stream);
    exint_cuda_result (*contract)(const exint_cuda_contraction *contraction, void *stream);
} exint_cuda_table;

EXINT_API const exint_cuda_table exint_cuda;

#endif

/* Quantized training: contractions and convolutions that quantize their float operands on each call, with gradients.
 * docs/training.md has the arithmetic. Results have the same bits on every processor and at every thread count.
 *
 * Tensors may have any strides and alignment. One that a call writes may not overlap any other of that call.
 *
 * On a context for CUDA, all of a call's tensors are the device's, aligned for their type and of fewer than 2^31
 * elements. The call queues its work on `stream`, and returns without waiting for it. */
#ifndef EXINT_TRAIN_H
#define EXINT_TRAIN_H

#include "context.h"
#include "status.h"
#include "tensor.h"

/* Noise that makes rounding stochastic: uniform on [-0.5, 0.5), or (k + 0.5) / 65536 - 0.5 for 16 random bits k. */
typedef enum { EXINT_NOISE_NONE, EXINT_NOISE_UNIFORM, EXINT_NOISE_16_BITS } exint_noise;

typedef enum { EXINT_CALIBRATION_ABS_MAX, EXINT_CALIBRATION_CONSTANT } exint_calibration;

typedef enum { EXINT_UNSET, EXINT_NO, EXINT_YES } exint_maybe;

/* How one operand is quantized. Start from exint_train_format_make or a preset. */
typedef struct {
    int bits; /* 1 to 22; 0 leaves the operand in float */
    bool preserve_zero, preserve_max_val, clip, round, clip_gradient, po2_scale, use_fake_quant;
    bool has_shared_axes; /* not in a contraction, whose scales are shared along the contracted axes */
    uint32_t shared_axes; /* bit i stands for axis i */
    exint_noise noise;
    exint_calibration calibration;
    float bound; /* of a constant calibration */

    /* For the right operand of a backward product, if the forward product quantizes it: whether to take its codes. */
    exint_maybe use_fwd_quant;
} exint_train_format;

typedef struct {
    exint_train_format lhs, rhs;
    /* Codes of 8 bits or fewer are summed exactly, and all else in float32. INT32 insists on the former. FLOAT16 and
     * BFLOAT16 round the finished sum. EXINT_NO_TYPE and FLOAT32 ask for neither. */
    exint_type accumulator;
    int shards; /* 0, or into how many blocks with scales of their own a backward product cuts its sum */
} exint_train_product;

/* The forward product, and those that give the gradients of its left and right operands. In both of these the left
 * operand is the output's gradient. */
typedef struct {
    size_t size;
    exint_train_product fwd, dlhs, drhs;

    /* 0, or how many neighbours along a forward contraction's sum share a scale: a power of two from 16 to 1024. The
     * product is then MatMulNBits, with accuracy_level 4 if its left operand is quantized. It runs on the CPU, and has
     * no batch axes. Only the right operand's codes can be stored, with steps as [group][column]; a backward call reads
     * values. Convolutions have no groups of this kind. */
    int group_size;
} exint_train_config;

EXINT_API exint_train_format exint_train_format_make(int bits);
EXINT_API exint_train_product exint_train_product_make(int lhs_bits, int rhs_bits);

/* The presets. Set config->size first. */
EXINT_API exint_status exint_train_config_make(int lhs_bits, int rhs_bits, int bwd_bits, exint_train_config *config,
                                               exint_error *error);
EXINT_API exint_status exint_train_fully_quantized(int fwd_bits, int bwd_bits, exint_train_config *config,
                                                   exint_error *error);
EXINT_API exint_status exint_train_config_v3(int fwd_bits, int dlhs_bits, int drhs_bits, exint_train_config *config,
                                             exint_error *error);

/* These name the fields that contradict each other. Every function below makes the same checks. */
EXINT_API exint_status exint_train_format_check(const exint_train_format *format, exint_error *error);
EXINT_API exint_status exint_train_product_check(const exint_train_product *product, exint_error *error);
EXINT_API exint_status exint_train_config_check(const exint_train_config *config, exint_error *error);

/* INT8 for 8 bits or fewer with `clip` and `round`, else FLOAT32. Without `preserve_zero`, an int8 code c stands for
 * c + 0.5. */
EXINT_API exint_type exint_train_codes_type(const exint_train_format *format);

/* A forward call given `values` alone quantizes them. Given `codes` and `steps` too, it writes those. Given only these
 * two, it uses them as they are. A backward call reads `codes` and `steps` where use_fwd_quant says so, and `values`
 * otherwise, or for `clip_gradient`. */
typedef struct {
    const exint_tensor *values; /* float32, float16 or bfloat16 */
    const exint_tensor *codes;  /* of the same shape */
    /* float32 in any shape, one for each scale: along the batch axes and then the other axes that do not share it. */
    const exint_tensor *steps;
    const exint_tensor *gradient; /* NULL, or where a backward call writes it */
} exint_train_operand;

typedef struct {
    size_t size;
    exint_train_operand lhs, rhs;
    const exint_tensor *output; /* a forward call writes it; a backward call reads its gradient here */
    const exint_tensor *bias;   /* NULL, or one axis with a float for each column or channel, added in a forward call */
    const uint64_t *seed;       /* in the host's memory; needed only for noise */
    void *stream;               /* on CUDA, a cudaStream_t; NULL: the default one */
} exint_train_call;

/* Quantizes call->lhs alone; by default all axes share one scale. call->output, if given, receives code * step. */
EXINT_API exint_status exint_train_quantize(exint_context *context, const exint_train_format *format,
                                            const exint_train_call *call, exint_error *error);

/* The output's axes are the batch axes, then the left operand's others, and then the right operand's. */
typedef struct {
    size_t size;
    int contracting_count, lhs_contracting[EXINT_MAX_RANK], rhs_contracting[EXINT_MAX_RANK];
    int batch_count, lhs_batch[EXINT_MAX_RANK], rhs_batch[EXINT_MAX_RANK];
} exint_train_axes;

EXINT_API exint_status exint_train_dot(exint_context *context, const exint_train_config *config,
                                       const exint_train_axes *axes, const exint_train_call *call, exint_error *error);
EXINT_API exint_status exint_train_dot_gradients(exint_context *context, const exint_train_config *config,
                                                 const exint_train_axes *axes, const exint_train_call *call,
                                                 exint_error *error);

/* A cross-correlation of lhs[N, H, W, C] with rhs[Y, X, C / groups, K], into output[N, Ho, Wo, K]. By default each
 * image has a scale, and each output channel. Volumes have one more axis each: lhs[N, D, H, W, C], rhs[Z, Y, X, ...].
 */
typedef struct {
    size_t size;
    int stride[2], lhs_dilation[2], rhs_dilation[2]; /* down, across; 0: 1 */
    int padding[4];                                  /* top, left, bottom, right; a negative one crops */
    int groups;                                      /* 0: 1 */

    /* The same along a volume's depth. The wider type keeps these clear of the padding that ends older structs. */
    int64_t depth_stride, depth_lhs_dilation, depth_rhs_dilation;
    int depth_padding[2];
} exint_train_window;

EXINT_API exint_status exint_train_conv(exint_context *context, const exint_train_product *product,
                                        const exint_train_window *window, const exint_train_call *call,
                                        exint_error *error);

/* Gradients pass straight through the rounding: they are those of a float convolution of code * step. */
EXINT_API exint_status exint_train_conv_gradients(exint_context *context, const exint_train_product *product,
                                                  const exint_train_window *window, const exint_train_call *call,
                                                  exint_error *error);

/* The gradients of a convolution by config->fwd, from the products dlhs and drhs. The first has a scale for each image
 * and each input channel, and the second one for each output channel and each input channel. Their shards and
 * accumulators have no effect. One that quantizes neither operand is as in exint_train_conv_gradients. */
EXINT_API exint_status exint_train_conv_quantized_gradients(exint_context *context, const exint_train_config *config,
                                                            const exint_train_window *window,
                                                            const exint_train_call *call, exint_error *error);

#endif

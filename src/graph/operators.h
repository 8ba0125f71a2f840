/* What each operator takes and gives. The table itself is operators.def. */
#ifndef EXINT_GRAPH_OPERATORS_H
#define EXINT_GRAPH_OPERATORS_H

#include "base/status.h"

#include <stdbool.h>

typedef enum {
#define OP(id, ...) EXINT_OP_##id,
#include "graph/operators.def"
#undef OP
    EXINT_OP_COUNT
} exint_op;

/* Passes move a quant with one scale past a node that MOVES or SELECTS, so its kind must take integers as well. */
typedef enum {
    EXINT_TRAIT_MOVES = 1,           /* each output element is an element of input 0, picked by its place */
    EXINT_TRAIT_SELECTS = 2,         /* ... picked by its size, as in MaxPool, so any rising function commutes */
    EXINT_TRAIT_ELEMENTWISE = 4,     /* a function of the inputs' elements at one place, after broadcasting */
    EXINT_TRAIT_PRODUCT = 8,         /* a convolution or a matrix product */
    EXINT_TRAIT_PACKED = 16,         /* its kind reads 2-bit and 4-bit constants as the file packs them */
    EXINT_TRAIT_MICROSOFT = 32,      /* also goes by this name in the domain com.microsoft */
    EXINT_TRAIT_MICROSOFT_ONLY = 64, /* exists only there */
    EXINT_TRAIT_INTERNAL = 128,      /* made by passes; no file may name it */
    EXINT_TRAIT_RANDOM = 256,        /* its results differ in each run, so no pass may fold or merge it */
    EXINT_TRAIT_ALONE = 512          /* it has no kind: the runtime carries it out between two stages */
} exint_trait;

/* A pass may give ConvInteger and MatMulInteger these further inputs, and with them a float32 output. With the
 * attribute "target" there is no input scale: input 0 is float32, and is quantized as numerics/training.h has it. With
 * "by_row" the input scale is QuantizeRows's, and has an element for each row or image. */
enum { EXINT_INPUT_SCALE = 4, EXINT_WEIGHT_SCALES, EXINT_FLOAT_BIAS };

/* Sizes gives a list of int64. Its attribute "parts" has three numbers for each piece of that: the input whose shape it
 * is cut from, and the start and end as Shape takes them. These two stand for other kinds of piece. */
#define EXINT_SIZES_NUMBER (-1)    /* for the input: the piece is the number in the place of the start */
#define EXINT_SIZES_AXIS INT64_MIN /* for the end: the start is one axis, which must exist */

typedef struct {
    const char *name;

    /* A letter for each input. Those after '?' may be absent, and a final '+' repeats the last.
     *   T any type, N a number, F a float: all such inputs of a node have the same type
     *   * any type   f a float   i int32 or int64   b bool   8 int8 or uint8   q a type of codes
     *   S a sequence of T   A a tensor or a sequence */
    const char *inputs;

    /* A letter for each output, with '?' and '+' as above.
     *   T the type that the inputs share   b bool   l int64   w int32   s float32   u uint8
     *   C attribute `to`   V the type of attribute `value`   Q, D as QuantizeLinear and DequantizeLinear have it
     *   Y attribute `dtype`, or else as T, or else float32   W `dtype`, or else int32   O `output_datatype`, or float32
     *   I for output i, the type of input i + 1   A that of input 0   S a sequence of Y */
    const char *outputs;

    /* "name:kind", separated by spaces, for each attribute that a file may give. The kinds:
     *   i an int   I ints   f a float   F floats   s a string   S strings   t a tensor   g a graph */
    const char *attributes;
    unsigned traits;
} exint_operator;

const exint_operator *exint_operator_of(exint_op op);

static inline bool exint_op_is(exint_op op, unsigned traits) { return exint_operator_of(op)->traits & traits; }

#define EXINT_WINDOW_ATTRIBUTES "auto_pad:s dilations:I kernel_shape:I pads:I strides:I "
#define EXINT_ROI_ALIGN_ATTRIBUTES                                                                                     \
    "coordinate_transformation_mode:s mode:s output_height:i output_width:i sampling_ratio:i spatial_scale:f"
#define EXINT_RESIZE_ATTRIBUTES                                                                                        \
    "antialias:i axes:I coordinate_transformation_mode:s cubic_coeff_a:f exclude_outside:i extrapolation_value:f "     \
    "keep_aspect_ratio_policy:s mode:s nearest_mode:s"

#endif

/* Reading and writing at places that a tensor of int64 lists. Tensors are dense and row-major, unless said. An index
 * counts from the end if it is negative; the first that is out of range is a failure, which leaves the output
 * undefined. */
#ifndef EXINT_OPS_INDEXING_H
#define EXINT_OPS_INDEXING_H

#include "base/context.h"
#include "base/shape.h"
#include "ops/elements.h"
#include "ops/fields.h"

/* The operands that these operators read, which are also the input slots of their steps. */
enum {
    EXINT_INDEXED_DATA,
    EXINT_INDEXED_INDICES,
    EXINT_INDEXED_UPDATES,
    EXINT_INDEXED_SCALES,
    EXINT_INDEXED_ZEROS,
    EXINT_INDEXED_SLOTS
};

/* From data[outer][size][inner] to y[outer][count][inner]. */
typedef struct {
    size_t outer, size, inner;
    size_t count;        /* of indices */
    size_t element_size; /* of y */
} exint_gathering;

exint_status exint_gather(const exint_context *context, const exint_gathering *gathering, const void *data,
                          const int64_t *indices, void *y, exint_error *error);

/* The same from codes with a scale for each block along one axis, of which only what is taken is dequantized. */
typedef struct {
    exint_gathering gathering;
    struct {
        size_t size, inner;
    } quantized; /* the axis of the blocks, and the elements after it */
    size_t block, blocks;
    size_t scales_a_row, zeros_a_row; /* along the last axis, where packed zero points fill whole bytes */
    exint_fields codes, scales, zeros;
    int32_t zero; /* if `zeros` has no data */
} exint_block_gathering;

exint_status exint_gather_blocks(const exint_context *context, const exint_block_gathering *gathering,
                                 const int64_t *indices, float *y, exint_error *error);

/* Each entry of the indices names a slice of the data: an element, or all of the last axes. Some of the slice's
 * coordinates are listed in the entry. The others are those of the entry itself. */
typedef struct {
    exint_shape data, entries;
    int first_listed, listed, rank;    /* in axes of the data; the first `rank` have coordinates */
    ptrdiff_t strides[EXINT_MAX_RANK]; /* of those, in elements; a gather takes any, but its slices are dense */
    size_t element_size;
    exint_joiner joiner; /* how a scatter merges an update with what is there; with no function, it overwrites */
} exint_addressing;

/* y holds the entries' slices, one after another. */
exint_status exint_gather_places(const exint_context *context, const exint_addressing *addressing, const void *data,
                                 const int64_t *indices, void *y, exint_error *error);

/* y is the data, and may be the same memory, with an update at each entry's slice. It runs on one thread, in the order
 * of the entries, so that a place which is listed twice has one result. */
exint_status exint_scatter_places(const exint_addressing *addressing, const void *data, const int64_t *indices,
                                  const void *updates, void *y, exint_error *error);

size_t exint_count_non_zero(size_t count, const uint8_t *x);

/* coordinates[axis][i] is where the i-th of the `found` bytes that are not 0 lies. */
void exint_list_non_zero(const exint_shape *shape, const uint8_t *x, size_t found, int64_t *coordinates);

#endif

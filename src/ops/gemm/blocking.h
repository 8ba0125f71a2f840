/* The cost model of a matrix product, and the sizes of its blocks. They change how fast a result comes, never its bits.
 * Constants that are called fitted were set by hand, against timings of real layers on AMD EPYC. */
#ifndef EXINT_OPS_GEMM_BLOCKING_H
#define EXINT_OPS_GEMM_BLOCKING_H

#include "base/context.h"
#include "ops/gemm/gemm.h"

/* One core's cycles for that many rows against one matrix, once all is in the cache. */
double exint_gemm_cycles(const exint_panels *panels, size_t rows, bool splits);

/* The cycles of all threads together, for arithmetic on that many bytes of packed weights. `model_bytes` is 0, or all
 * the weights that are used before these are used again. */
double exint_cycles_with_fetching(const exint_context *context, double cycles, double bytes, size_t model_bytes);

/* The whole depth, unless the panels are of floats and one of them would crowd the rows out of the cache. */
size_t exint_block_depth(const exint_machine *machine, const exint_panels *panels, size_t rows);

/* For a product whose depth has been cut. `rows_overlap` says that they are windows on an image. */
size_t exint_block_rows(const exint_machine *machine, const exint_gemm *gemm, bool rows_overlap);

/* The work of one matrix, whose blocks should have about `block_rows` and may begin at any whole tile. */
exint_workload exint_gemm_workload(const exint_gemm *gemm, size_t block_rows);

#endif

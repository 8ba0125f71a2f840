/* Every limit that exint sets on its input, with its reason. Each can be overridden when compiling.
 * The limit on rank, EXINT_MAX_RANK, is part of the public tensor type. */
#ifndef EXINT_BASE_LIMITS_H
#define EXINT_BASE_LIMITS_H

/* Threads in a pool. Each has a cache line of state. */
#ifndef EXINT_MAX_THREADS
#define EXINT_MAX_THREADS 256
#endif

/* Bytes in one tensor, and so in one allocation. Sums and products of a few such sizes stay far from overflow. */
#ifndef EXINT_MAX_TENSOR_BYTES
#define EXINT_MAX_TENSOR_BYTES (1ULL << 36)
#endif

/* A window's size, stride, dilation or padding along one axis: 20 seconds of sound at 48 kHz. The product of any three
 * fits an int64_t. */
#ifndef EXINT_MAX_WINDOW
#define EXINT_MAX_WINDOW 1000000
#endif

/* Taps of a window, along all its axes together. Kernels count them in 32 bits. */
#ifndef EXINT_MAX_TAPS
#define EXINT_MAX_TAPS (1U << 30)
#endif

/* The product of a ConvTranspose's strides, which is the number of convolutions that it becomes. */
#ifndef EXINT_MAX_PHASES
#define EXINT_MAX_PHASES 4096
#endif

/* Nodes in a file, with those of its branches. The largest real models have about 100,000. */
#ifndef EXINT_MAX_NODES
#define EXINT_MAX_NODES 1000000
#endif

/* Files of external data. Each is mapped, and Linux allows a process 65,530 mappings by default. */
#ifndef EXINT_MAX_FILES
#define EXINT_MAX_FILES 32768
#endif

/* Branches, loops and calls of functions inside one another. Reading each level takes a few KB of stack. */
#ifndef EXINT_MAX_NESTING
#define EXINT_MAX_NESTING 24
#endif

/* Plans that a session keeps, one for each set of input shapes; and those that a stage keeps for the next, and a loop
 * for its body. The one unused for longest makes room. */
#ifndef EXINT_MAX_PLANS
#define EXINT_MAX_PLANS 8
#endif

/* Bytes that those plans hold, apart from the one in use. Most of a plan is small, but its constants grow with its
 * shapes. The spare plans of one plan's later stages may hold as much again. */
#ifndef EXINT_MAX_PLAN_BYTES
#define EXINT_MAX_PLAN_BYTES (128U << 20)
#endif

/* Bytes of a model's weights in a second packing, which other shapes of input have called for. Beyond them, new shapes
 * make do with the packings that there are. */
#ifndef EXINT_MAX_SPARE_PACKING_BYTES
#define EXINT_MAX_SPARE_PACKING_BYTES (128U << 20)
#endif

/* Ways in which the states of one model may pair its inputs and outputs. The model keeps a few graphs for each. */
#ifndef EXINT_MAX_PAIRINGS
#define EXINT_MAX_PAIRINGS 16
#endif

/* Different choices of a model's initializers that feeds override. The model keeps a lowered graph for each. */
#ifndef EXINT_MAX_VARIANTS
#define EXINT_MAX_VARIANTS 64
#endif

/* Bytes by which folding one node may grow a model, beyond widening its types. A larger result is left to the plan. */
#ifndef EXINT_MAX_FOLD_GROWTH
#define EXINT_MAX_FOLD_GROWTH (1U << 20)
#endif

/* Bytes that all folded nodes together may give, plus so many for each byte of the model's files. A few dozen nodes
 * that each double a constant would otherwise fill any memory. The ratio lets 4-bit weights become float several times.
 */
#ifndef EXINT_MAX_FOLD_BYTES
#define EXINT_MAX_FOLD_BYTES (256U << 20)
#endif
#ifndef EXINT_MAX_FOLD_RATIO
#define EXINT_MAX_FOLD_RATIO 64
#endif

#endif

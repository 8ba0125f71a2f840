/* The sizes of the machine that work is cut to fit. They may change how fast a result comes, never its bits. */
#ifndef EXINT_BASE_MACHINE_H
#define EXINT_BASE_MACHINE_H

#include "base/status.h"

#include <stddef.h>

/* No field is zero. A hardware thread counts as a core. */
typedef struct {
    size_t cores;              /* that the process may run on */
    size_t l1_bytes, l2_bytes; /* of data cache for one core: its part, where several share a cache */
    size_t l3_bytes;           /* of the whole last level, which other cores and other programs fill too */
    size_t vector_pipes;       /* that add the widest vectors of integers; at most two of them multiply */
} exint_machine;

/* This machine, with the fields that $EXINT_MACHINE overrides. That variable is for tests and experiments, and takes
 * any of them: "cores=64,l1=32K,l2=1M,l3=8M,pipes=4". */
exint_status exint_machine_detect(exint_machine *machine, exint_error *error);

#endif

/* What the processor can do. */
#ifndef EXINT_BASE_CPU_H
#define EXINT_BASE_CPU_H

#include "base/status.h"

#include <stdbool.h>

/* Within an architecture, a later one is preferred to an earlier one. */
typedef enum {
    EXINT_ISA_PORTABLE,
    EXINT_ISA_AVX2,
    EXINT_ISA_AVXVNNI,
    EXINT_ISA_AVX512,
    EXINT_ISA_AVX512VNNI,
    EXINT_ISA_AMX,
    EXINT_ISA_NEON,
    EXINT_ISA_DOTPROD,
    EXINT_ISA_I8MM,
    EXINT_ISA_COUNT
} exint_isa;

const char *exint_isa_name(exint_isa isa);

/* Whether the CPU, the operating system and this build all support it. */
bool exint_isa_available(exint_isa isa);

/* The best available instruction set up to the one named. A NULL cap means $EXINT_ISA, if that is set. */
exint_status exint_isa_choose(const char *cap, exint_isa *isa, exint_error *error);

#endif

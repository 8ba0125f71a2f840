/* How kernels are found. Each subject has a header with the contracts of its kernels and a struct `exint_X_kernels` of
 * them, and a template that fills in that struct once for each instruction set (see cmake/kernels.cmake).
 * Kernels neither allocate nor start threads, and touch nothing outside the extents that their contracts give.
 * They assert those contracts, which debug and sanitizer builds check. */
#ifndef EXINT_KERNELS_TABLE_H
#define EXINT_KERNELS_TABLE_H

#include "base/cpu.h"

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes in the widest vector, which is also the most columns in a tile. */
enum { EXINT_WIDEST = 64 };

/* In a template: the name of its struct for the instruction set being compiled. */
#define EXINT_KERNELS(subject) EXINT_KERNELS_OF(subject, EXINT_THIS_ISA)
#define EXINT_KERNELS_OF(subject, isa) EXINT_KERNELS_NAMED(subject, isa)
#define EXINT_KERNELS_NAMED(subject, isa) exint_##subject##_##isa

/* Which build of a template serves each instruction set. Those in vector/ depend on the width alone, and those in dot/
 * on how integers are multiplied; Arm's extensions add nothing for int16. MATRIX is DOT with a build for AMX. */
// clang-format off
#if defined(__x86_64__) && !defined(EXINT_ONLY_PORTABLE)
#define EXINT_VECTOR_BUILDS(X, s) \
    X(s, AVX2, avx2) X(s, AVXVNNI, avx2) X(s, AVX512, avx512) X(s, AVX512VNNI, avx512) X(s, AMX, avx512)
#define EXINT_AVX_BUILDS(X, s) \
    X(s, AVX2, avx2) X(s, AVXVNNI, avxvnni) X(s, AVX512, avx512) X(s, AVX512VNNI, avx512vnni)
#define EXINT_DOT_BUILDS(X, s) EXINT_AVX_BUILDS(X, s) X(s, AMX, avx512vnni)
#define EXINT_DOT_I16_BUILDS EXINT_DOT_BUILDS
#define EXINT_MATRIX_BUILDS(X, s) EXINT_AVX_BUILDS(X, s) X(s, AMX, amx)
#elif defined(__aarch64__) && !defined(EXINT_ONLY_PORTABLE)
#define EXINT_VECTOR_BUILDS(X, s) X(s, NEON, neon) X(s, DOTPROD, neon) X(s, I8MM, neon)
#define EXINT_DOT_BUILDS(X, s) X(s, NEON, neon) X(s, DOTPROD, dotprod) X(s, I8MM, i8mm)
#define EXINT_DOT_I16_BUILDS EXINT_VECTOR_BUILDS
#define EXINT_MATRIX_BUILDS EXINT_DOT_BUILDS
#else
#define EXINT_VECTOR_BUILDS(X, s)
#define EXINT_DOT_BUILDS(X, s)
#define EXINT_DOT_I16_BUILDS(X, s)
#define EXINT_MATRIX_BUILDS(X, s)
#endif

/* In a subject's header: declares exint_X_kernels_for(isa), given one of the lists above or a list of its own. */
#define EXINT_DECLARE_KERNELS(subject, BUILDS) \
    static inline const exint_##subject##_kernels *exint_##subject##_kernels_for(exint_isa isa) { \
        extern const exint_##subject##_kernels exint_##subject##_portable; \
        BUILDS(EXINT_RETURN_BUILD, subject) \
        return (void)isa, &exint_##subject##_portable; \
    }
#define EXINT_RETURN_BUILD(subject, ISA, build) \
    if (isa == EXINT_ISA_##ISA) { \
        extern const exint_##subject##_kernels exint_##subject##_##build; \
        return &exint_##subject##_##build; \
    }
// clang-format on

#endif

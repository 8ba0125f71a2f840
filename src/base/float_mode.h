/* exint computes with rounding to nearest, denormals kept and traps off, whatever its caller has set.
 * Every public function that does float arithmetic, and every worker, brackets its work with these two. */
#ifndef EXINT_BASE_FLOAT_MODE_H
#define EXINT_BASE_FLOAT_MODE_H

#if defined(_WIN32)
/* MinGW's functions for rounding use the x87 unit, which has a mode of its own. */
typedef struct {
    unsigned vector;
    unsigned short x87;
} exint_float_mode;

static inline void exint_float_mode_restore(exint_float_mode mode) {
    __asm__ volatile("ldmxcsr %0\n\tfnclex\n\tfldcw %1" ::"m"(mode.vector), "m"(mode.x87) : "memory");
}

static inline exint_float_mode exint_float_mode_enter(void) {
    exint_float_mode saved;
    __asm__ volatile("stmxcsr %0\n\tfnstcw %1" : "=m"(saved.vector), "=m"(saved.x87));
    exint_float_mode_restore((exint_float_mode){0x1F80, 0x37F});
    return saved;
}
#elif defined(__x86_64__)
typedef unsigned exint_float_mode;

static inline void exint_float_mode_restore(exint_float_mode mode) {
    __asm__ volatile("ldmxcsr %0" ::"m"(mode) : "memory");
}

static inline exint_float_mode exint_float_mode_enter(void) {
    exint_float_mode saved;
    __asm__ volatile("stmxcsr %0" : "=m"(saved));
    exint_float_mode_restore(0x1F80);
    return saved;
}
#elif defined(__aarch64__)
typedef unsigned long exint_float_mode;

static inline void exint_float_mode_restore(exint_float_mode mode) {
    __asm__ volatile("msr fpcr, %0" ::"r"(mode) : "memory");
}

static inline exint_float_mode exint_float_mode_enter(void) {
    exint_float_mode saved;
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved));
    if (saved != 0) exint_float_mode_restore(0);
    return saved;
}
#else
#include <fenv.h>

typedef fenv_t exint_float_mode;

static inline void exint_float_mode_restore(exint_float_mode mode) { (void)fesetenv(&mode); }

static inline exint_float_mode exint_float_mode_enter(void) {
    exint_float_mode saved;
    (void)fegetenv(&saved);
    (void)fesetenv(FE_DFL_ENV);
    return saved;
}
#endif

#endif

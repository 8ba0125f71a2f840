/* An allocator that counts, and fails when told to. */
#ifndef EXINT_TESTS_LEDGER_H
#define EXINT_TESTS_LEDGER_H

#include "base/system.h"

#include <exint/context.h>

#include <stdatomic.h>
#include <stdlib.h>

typedef struct {
    atomic_size_t calls, live_bytes;
    size_t failing_call; /* counted from 1; 0: none */
    bool keeps_failing;
} ledger;

static inline bool ledger_has_failed(ledger *l) { return l->failing_call && l->calls >= l->failing_call; }

static inline void *ledger_allocate(void *user, size_t bytes) {
    ledger *l = user;
    if (++l->calls == l->failing_call || (l->keeps_failing && ledger_has_failed(l))) return NULL;
    void *memory = exint_system_allocate(bytes);
    if (!memory) return NULL;
    l->live_bytes += bytes;
    return memory;
}

static inline void ledger_release(void *user, void *memory, size_t bytes) {
    ((ledger *)user)->live_bytes -= bytes;
    exint_system_free(memory);
}

static inline exint_allocator ledger_allocator(ledger *l) {
    return (exint_allocator){ledger_allocate, ledger_release, l};
}

#endif

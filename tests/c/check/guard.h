/* Pages that fault when they are touched, until they are opened. */
#ifndef EXINT_TESTS_GUARD_H
#define EXINT_TESTS_GUARD_H

#include <stdbool.h>
#include <stddef.h>

#ifdef _WIN32
#include "base/system/windows.h"

static inline size_t page_bytes(void) { return 4096; }
static inline void *reserve_pages(size_t bytes) { return VirtualAlloc(NULL, bytes, MEM_RESERVE, PAGE_NOACCESS); }
static inline bool open_pages(void *at, size_t bytes) { return VirtualAlloc(at, bytes, MEM_COMMIT, PAGE_READWRITE); }
static inline void free_pages(void *at, size_t bytes) { (void)bytes, VirtualFree(at, 0, MEM_RELEASE); }
#else
#include <sys/mman.h>
#include <unistd.h>

static inline size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static inline void *reserve_pages(size_t bytes) {
    void *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

static inline bool open_pages(void *at, size_t bytes) { return mprotect(at, bytes, PROT_READ | PROT_WRITE) == 0; }
static inline void free_pages(void *at, size_t bytes) { (void)munmap(at, bytes); }
#endif

#endif

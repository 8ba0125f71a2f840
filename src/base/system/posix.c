/* The part of base/system.h that Linux and macOS have in common. */
#include "base/system.h"

#include "base/size.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

_Static_assert(PATH_MAX <= EXINT_PATH_BYTES, "realpath writes up to PATH_MAX");

bool exint_system_real_path(const char *path, char real[EXINT_PATH_BYTES]) { return realpath(path, real) != NULL; }

static exint_file_facts facts_of(const struct stat *file) {
    return (exint_file_facts){.is_regular = S_ISREG(file->st_mode),
                              .is_folder = S_ISDIR(file->st_mode),
                              .bytes = (uint64_t)file->st_size,
                              .identity = {(uint64_t)file->st_dev, file->st_ino}};
}

bool exint_system_examine(const char *path, exint_file_facts *facts) {
    struct stat found;
    bool exists = stat(path, &found) == 0;
    *facts = exists ? facts_of(&found) : (exint_file_facts){0};
    return exists;
}

int exint_system_open(const char *path, exint_file_facts *facts) {
    struct stat found;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    *facts = file >= 0 && fstat(file, &found) == 0 ? facts_of(&found) : (exint_file_facts){0};
    return file;
}

int exint_system_create(const char *path) { return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666); }

/* /var/tmp, unlike /tmp, is nearly always a disk. */
int exint_system_create_unnamed(size_t bytes) {
    struct rlimit largest; /* to write past it is fatal */
    if (getrlimit(RLIMIT_FSIZE, &largest) != 0 || largest.rlim_cur < bytes) return -1;
    const char *folder = exint_system_trusted_variable("TMPDIR");
    char path[EXINT_PATH_BYTES];
    int length = snprintf(path, sizeof path, "%s/.exint-XXXXXX", folder ? folder : "/var/tmp");
    int file = (size_t)length < sizeof path ? mkostemp(path, O_CLOEXEC) : -1;
    if (file >= 0) (void)unlink(path);
    return file;
}

bool exint_system_close(int file) { return close(file) == 0; }

ptrdiff_t exint_system_read(int file, uint64_t offset, void *to, size_t bytes) {
    return pread(file, to, bytes, (off_t)offset);
}

ptrdiff_t exint_system_write(int file, const void *from, size_t bytes) { return write(file, from, bytes); }

bool exint_system_rename(const char *path, const char *new_path) { return rename(path, new_path) == 0; }

bool exint_system_remove(const char *path) { return unlink(path) == 0; }

static void *or_null(void *mapping) { return mapping == MAP_FAILED ? NULL : mapping; }

void *exint_system_map_file(int file, size_t bytes) {
    return or_null(mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0));
}

/* Shared, as private pages would lose their contents when they are released. */
void *exint_system_map_memory(size_t bytes) {
    return or_null(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

void exint_system_unmap(const void *start, size_t bytes) { (void)munmap((void *)start, bytes); }

void exint_system_release_pages(const void *start, size_t bytes) {
    size_t lead = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    (void)madvise((char *)start - lead, lead + bytes, MADV_DONTNEED);
}

/* Weights and activations are streamed through in every run. With small pages, each 4 KB costs a TLB miss and stops the
 * hardware prefetcher. */
void *exint_system_allocate(size_t bytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, bytes >= EXINT_HUGE_PAGE ? EXINT_HUGE_PAGE : EXINT_CACHE_LINE, bytes) != 0) return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= EXINT_HUGE_PAGE) (void)madvise(memory, bytes / EXINT_HUGE_PAGE * EXINT_HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return memory;
}

void exint_system_free(void *memory) { free(memory); }

void exint_mutex_destroy(exint_mutex *mutex) { (void)pthread_mutex_destroy(mutex); }
void exint_mutex_lock(exint_mutex *mutex) { (void)pthread_mutex_lock(mutex); }
void exint_mutex_unlock(exint_mutex *mutex) { (void)pthread_mutex_unlock(mutex); }

void exint_condition_destroy(exint_condition *condition) { (void)pthread_cond_destroy(condition); }
void exint_condition_wait(exint_condition *condition, exint_mutex *mutex) { (void)pthread_cond_wait(condition, mutex); }
void exint_condition_signal(exint_condition *condition) { (void)pthread_cond_signal(condition); }

void exint_call_once(exint_once *once, void (*function)(void)) { (void)pthread_once(once, function); }

static void *run_thread(void *argument) {
    const exint_thread *thread = argument;
    thread->main(thread->argument);
    return NULL;
}

bool exint_thread_start(exint_thread *thread) {
    sigset_t all, callers;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &callers);
    int failure = pthread_create(&thread->handle, NULL, run_thread, thread);
    (void)pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (failure) errno = failure;
    return !failure;
}

void exint_thread_join(exint_thread *thread) { (void)pthread_join(thread->handle, NULL); }
void exint_thread_yield(void) { (void)sched_yield(); }
void exint_thread_nap(void) { (void)nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL); }

unsigned long exint_process_id(void) { return (unsigned long)getpid(); }

void exint_system_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)pthread_atfork(before, in_parent, in_child);
}

uint64_t exint_now_ns(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

void *exint_library_open(const char *path, char *why, size_t room) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) (void)snprintf(why, room, "%s", dlerror());
    return library;
}

void *exint_library_find(void *library, const char *symbol) { return dlsym(library, symbol); }
void exint_library_close(void *library) { (void)dlclose(library); }

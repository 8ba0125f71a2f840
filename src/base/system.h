/* All that exint asks of the operating system. The files of system/ implement it, and no other file of the library
 * includes a system's headers. Paths are in UTF-8 on Windows. A function that fails sets errno. */
#ifndef EXINT_BASE_SYSTEM_H
#define EXINT_BASE_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef _WIN32
#include <pthread.h>
#endif

/* Paths. */

enum { EXINT_PATH_BYTES = 4096 };

/* What may end the name of a folder or of a drive. */
#ifdef _WIN32
#define EXINT_PATH_SEPARATORS "/\\:"
#else
#define EXINT_PATH_SEPARATORS "/"
#endif

static inline bool exint_is_separator(char c) {
    for (const char *separator = EXINT_PATH_SEPARATORS; *separator; separator++)
        if (c == *separator) return true;
    return false;
}

/* The length of a path up to its last separator, with that. */
static inline size_t exint_folder_length(const char *path) {
    size_t length = 0;
    for (size_t i = 0; path[i]; i++)
        if (exint_is_separator(path[i])) length = i + 1;
    return length;
}

/* Follows every link. The result is absolute, and has '/' between its parts. */
bool exint_system_real_path(const char *path, char real[EXINT_PATH_BYTES]);

/* Files. */

/* What all the names of one file have in common. */
typedef struct {
    uint64_t device, inode;
} exint_file_identity;

static inline bool exint_same_file(exint_file_identity a, exint_file_identity b) {
    return a.inode && a.inode == b.inode && a.device == b.device;
}

typedef struct {
    bool is_regular, is_folder;
    uint64_t bytes;
    exint_file_identity identity;
} exint_file_facts;

bool exint_system_examine(const char *path, exint_file_facts *facts);

/* These three return a descriptor, or -1. The first is for reading, and never waits, as for a pipe's writer. The second
 * refuses a name that is taken. The third makes a file that may grow to `bytes` and is gone after its last use. */
int exint_system_open(const char *path, exint_file_facts *facts);
int exint_system_create(const char *path);
int exint_system_create_unnamed(size_t bytes);
bool exint_system_close(int file);

/* These three return how many bytes they moved, or -1. A read leaves the file's position anywhere. */
ptrdiff_t exint_system_read(int file, uint64_t offset, void *to, size_t bytes);
ptrdiff_t exint_system_write(int file, const void *from, size_t bytes);
ptrdiff_t exint_system_copy(int source, uint64_t offset, int target, size_t bytes);

/* A file that has the new name is replaced. */
bool exint_system_rename(const char *path, const char *new_path);
bool exint_system_remove(const char *path);

/* Memory. Failure is NULL. */

/* The start of a file, to read; or zeros, to write, that exint_system_release_pages does not wipe. */
void *exint_system_map_file(int file, size_t bytes);
void *exint_system_map_memory(size_t bytes);
void exint_system_unmap(const void *start, size_t bytes);

/* Gives back the memory behind a part of a mapping. It stays readable: the system fetches it again. */
void exint_system_release_pages(const void *start, size_t bytes);

/* A block is aligned to a cache line. One of EXINT_HUGE_PAGE or more is in huge pages, where that takes no privilege.
 */
enum { EXINT_HUGE_PAGE = 2 << 20 };
void *exint_system_allocate(size_t bytes);
void exint_system_free(void *memory);

/* Threads. */

#ifdef _WIN32
typedef struct {
    void *state;
} exint_mutex, exint_condition, exint_once, exint_system_thread;
// clang-format off
#define EXINT_NEW_MUTEX {NULL}
#define EXINT_NEW_CONDITION {NULL}
#define EXINT_NEW_ONCE {NULL}
// clang-format on
#else
typedef pthread_mutex_t exint_mutex;
typedef pthread_cond_t exint_condition;
typedef pthread_once_t exint_once;
typedef pthread_t exint_system_thread;
#define EXINT_NEW_MUTEX PTHREAD_MUTEX_INITIALIZER
#define EXINT_NEW_CONDITION PTHREAD_COND_INITIALIZER
#define EXINT_NEW_ONCE PTHREAD_ONCE_INIT
#endif

static inline void exint_mutex_init(exint_mutex *mutex) { *mutex = (exint_mutex)EXINT_NEW_MUTEX; }
void exint_mutex_destroy(exint_mutex *mutex);
void exint_mutex_lock(exint_mutex *mutex);
void exint_mutex_unlock(exint_mutex *mutex);

void exint_condition_destroy(exint_condition *condition);
void exint_condition_wait(exint_condition *condition, exint_mutex *mutex);
void exint_condition_signal(exint_condition *condition);

void exint_call_once(exint_once *once, void (*function)(void));

typedef struct {
    void (*main)(void *argument);
    void *argument;
    exint_system_thread handle;
} exint_thread;

/* The struct must last until the thread is joined. The thread takes no signals: they are the host program's business.
 */
bool exint_thread_start(exint_thread *thread);
void exint_thread_join(exint_thread *thread);

void exint_thread_yield(void);
void exint_thread_nap(void); /* for a millisecond at most, as the system's clock allows */

/* The core that the calling thread is on, or -1 where it need not be known; and a move to any core but that one. */
int exint_thread_core(void);
void exint_thread_leave_core(int core);

/* The process. */

unsigned long exint_process_id(void);

/* Does nothing where there is no fork. */
void exint_system_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* From some fixed moment. */
uint64_t exint_now_ns(void);

/* An environment variable that names a file. NULL if it is empty, or the process has more rights than its user. */
const char *exint_system_trusted_variable(const char *name);

/* A shared library, or NULL with the reason in `why`. */
void *exint_library_open(const char *path, char *why, size_t room);
void *exint_library_find(void *library, const char *symbol);
void exint_library_close(void *library);

/* The processor. A hardware thread counts as a core. */

/* Those that the calling thread may run on; and as many of them as are worth a thread, which leaves out those past a
 * quota of CPU time, and Apple's efficiency cores. */
size_t exint_system_cores(void);
size_t exint_system_useful_cores(void);

/* As exint_machine has them. What the system does not say is left as it is. */
typedef struct {
    size_t l1_bytes, l2_bytes, l3_bytes;
} exint_caches;

void exint_system_read_caches(exint_caches *caches);

#if defined(__aarch64__)
/* What a program cannot ask an Arm processor itself. The answer is the same on each of its cores. */
typedef struct {
    bool has_dotprod, has_i8mm;
    char name[48];
} exint_arm_facts;

exint_arm_facts exint_system_describe_arm(void);
#elif defined(__x86_64__)
/* Whether a process can get the use of AMX's tiles, and the request for it. The first request decides. */
bool exint_system_offers_tiles(void);
bool exint_system_request_tiles(void);
#endif

#endif

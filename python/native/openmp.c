/* A context that works on another library's OpenMP threads, where its own would fight those for the cores. */
#include "native.h"

#include <stdatomic.h>

/* GOMP_parallel, which LLVM's and Intel's runtimes also have. 0 threads are the usual team. */
typedef void start_team(void (*run)(void *), void *data, unsigned threads, unsigned flags);

typedef struct {
    void (*work)(void *job, size_t i);
    void *job;
    size_t count;
    atomic_size_t next;
} loop;

static void take_turns(void *argument) {
    loop *l = argument;
    for (size_t i; (i = atomic_fetch_add(&l->next, 1)) < l->count;) l->work(l->job, i);
}

static void run_on_team(void *start, void (*work)(void *job, size_t i), void *job, size_t count) {
    loop l = {work, job, count, 0};
    ((start_team *)start)(take_turns, &l, 0, 0);
}

static PyObject *create_openmp_context(PyObject *module, PyObject *arguments) {
    exint_context_options options = {.size = sizeof options, .parallel_for = run_on_team};
    unsigned long long start;
    if (!PyArg_ParseTuple(arguments, "iK", &options.threads, &start)) return NULL;
    options.user = (void *)(uintptr_t)start;
    return native_create_context(module, &options);
}

PyMethodDef native_openmp_functions[] = {
    {"create_openmp_context", create_openmp_context, METH_VARARGS, NULL},
    {0},
};

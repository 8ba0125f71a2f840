/* A buffer is the memory behind a plan's tensors. No element of a buffer is written twice in a run. */
#ifndef EXINT_PLAN_BUFFER_H
#define EXINT_PLAN_BUFFER_H

#include "graph/graph.h"

typedef enum {
    EXINT_BUFFER_NEW,     /* no step writes it yet */
    EXINT_BUFFER_PLANNED, /* written in each run, somewhere in the plan's memory */
    EXINT_BUFFER_INPUT,   /* the caller's, at another place in each run */
    EXINT_BUFFER_KNOWN,   /* its contents are there while planning */
    EXINT_BUFFER_LASTING  /* ... and for as long as the model lives */
} exint_buffer_kind;

/* A known buffer of no more bytes, such as a shape, lies in its builder's arena, and is never collected. */
enum { EXINT_SMALL_BUFFER_BYTES = EXINT_MAX_RANK * sizeof(int64_t) };

typedef struct exint_buffer {
    char *data;
    size_t bytes;
    exint_buffer_kind kind;
    bool owned;                      /* the builder frees the data */
    bool mapped;                     /* the data is part of a mapped file */
    bool borrowed;                   /* the data is the caller's, who may change it after a run */
    bool held;                       /* a run needs its data, so exint_builder_collect leaves it */
    bool outlives_run;               /* it is an output of the graph, or a deferred node reads it */
    size_t uses_left;                /* by nodes that are not prepared yet */
    const exint_node *node;          /* the node in whose call it was made */
    struct exint_step *writer;       /* if one step writes all of it */
    struct exint_derived *derived;   /* copies in other orders and forms; see derived.h */
    const struct exint_cases *cases; /* if its contents are a function of a tensor of bytes; see nodes/tabulate.h */
    struct exint_parcel *parcel;     /* what holds its memory in this run, if that outlasts the plan's steps */
    struct exint_buffer *next, *next_owned;

    /* For fusing: how many inputs of steps read a planned buffer, as of the last exint_builder_sweep. */
    size_t readers;

    /* For laying out memory. */
    bool placed;
    size_t last_step, offset;

    /* Among the steps of a base (runtime/base.h), counting from 1; 0 for none. */
    size_t first_read_by, last_written_by;

    /* For plans that run on a device. */
    char *device_data;
    unsigned copies; /* flags of runtime/device.c: which of host and device have the contents */
} exint_buffer;

#endif

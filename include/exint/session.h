/* A session is one caller's plans and scratch memory for a model. Use it from one thread at a time.
 *
 * Set the inputs, run, read the outputs. The first run on new input shapes makes a plan; a repeated run
 * allocates nothing, unless shapes or weights depend on the inputs' values. An output may be the next run's input.
 *
 * If the model's context is for CUDA, each tensor that is set may be the host's or the device's, where it must be
 * aligned for its type. A run reads and writes the device's tensors in the order of the session's stream, as a kernel
 * would: after the work that was queued there before the call, and before any that is queued after it. It is done with
 * the host's tensors when it returns. So a run whose steps and outputs are all the device's may only queue its work. */
#ifndef EXINT_SESSION_H
#define EXINT_SESSION_H

#include "model.h"
#include "status.h"
#include "tensor.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct exint_session exint_session;

EXINT_API exint_status exint_session_create(exint_model *model, exint_session **session, exint_error *error);
EXINT_API void exint_session_release(exint_session *session);

/* Checks the tensor against the model's input of that name. Its data is read by each later run, never written.
 * `data` may be NULL if the session is only to be planned. A NULL tensor unsets the input. */
EXINT_API exint_status exint_session_set_input(exint_session *session, const char *name, const exint_tensor *tensor,
                                               exint_error *error);

/* Has later runs write that output into the caller's tensor, whose type and shape must be the result's.
 * A NULL tensor gives the output back to the session. */
EXINT_API exint_status exint_session_set_output(exint_session *session, const char *name, const exint_tensor *tensor,
                                                exint_error *error);

/* Gives memory to an output whose shape the caller does not know ahead. `tensor` has the result's type and shape. Set
 * its `data` and `device`, and `strides` if need be, or change nothing to leave the output to the session. Returning
 * false fails the run. It is called on the run's thread, and must not use the session. */
typedef bool exint_output_allocator(void *user, size_t index, exint_tensor *tensor);

/* Has each later run call `allocate` once for each output that is not set. Where it can, a run does so before its first
 * step, and the steps write straight into that memory. NULL ends that. */
EXINT_API void exint_session_set_output_allocator(exint_session *session, exint_output_allocator *allocate, void *user);

/* The cudaStream_t of later runs that have a tensor on the device or an output allocator; at first NULL, the default
 * stream. Other runs have a stream of the session's own. Runs follow one another whatever their streams. */
EXINT_API void exint_session_set_stream(exint_session *session, void *stream);

/* Makes the plan for the inputs' shapes ahead of the first run, so that its steps can be listed. */
EXINT_API exint_status exint_session_plan(exint_session *session, exint_error *error);

EXINT_API exint_status exint_session_run(exint_session *session, exint_error *error);

/* Waits until the device has done the last run. */
EXINT_API exint_status exint_session_wait(exint_session *session, exint_error *error);

/* A dense view of an output of the last run, valid until the next plan or run. If the caller set that output, the
 * view may be of the caller's own tensor; if that is on the device, the view is that tensor, with its strides. Set
 * tensor->size first. */
EXINT_API exint_status exint_session_output(const exint_session *session, size_t index, exint_tensor *tensor,
                                            exint_error *error);

/* One step of a plan. It is valid until the next plan or run. */
typedef struct {
    const char *op;           /* "Conv", "Add", "Copy", ... */
    const char *name;         /* of its main node in the file */
    const char *algorithm;    /* "direct", "winograd4", ...; may be empty */
    const char *inputs;       /* types and shapes, as "uint8[1,64,56,56], int8[64,64,3,3]" */
    const char *outputs;      /* likewise */
    const char *const *fused; /* names of the other nodes of the file that it stands for */
    size_t fused_count;
    bool is_product;       /* a Conv, Gemm, MatMul or their kin */
    bool is_integer;       /* it works on integer codes */
    const char *why_float; /* why a step stayed in float; else NULL */
    uint64_t multiply_adds;
    uint64_t start_ns, duration_ns; /* within the last run, if that was timed */
    exint_device device;            /* where it runs */
} exint_step_info;

/* Steps are described when they are first asked for. 0 if there is no plan, or no memory to describe it. */
EXINT_API size_t exint_session_step_count(const exint_session *session);

/* NULL past the last. */
EXINT_API const exint_step_info *exint_session_step(exint_session *session, size_t index);

/* Whether later runs time their steps. */
EXINT_API void exint_session_time_steps(exint_session *session, bool on);

typedef struct {
    size_t size;
    size_t layers, changed_layers; /* shapes of layer, and those that have a faster way than the default */
    uint64_t untuned_ns, tuned_ns; /* the fastest run of the whole model */
} exint_tuning_report;

/* Times the ways to run each product with constant weights, in a few hundred runs on the inputs that are set, and
 * writes the fastest to a file for exint_model_options.tuning. Its progress is the stage "tuning". A way that would
 * pass the memory cap is left out. `report` may be NULL. */
EXINT_API exint_status exint_session_tune(exint_session *session, const char *path, exint_tuning_report *report,
                                          exint_error *error);

#endif

/* exint._native: the public C API as plain functions, on Python's stable ABI. The classes are in python/exint.
 * A subject is one file that ends in a table of functions, which module.c lists. */
#ifndef EXINT_NATIVE_H
#define EXINT_NATIVE_H

#include <Python.h>

#include <exint/exint.h>

extern PyMethodDef native_context_functions[], native_model_functions[], native_session_functions[];
extern PyMethodDef native_operator_functions[], native_rows_functions[], native_dlpack_functions[];
extern PyMethodDef native_train_functions[], native_openmp_functions[], native_quantize_functions[];
extern PyMethodDef native_tensor_functions[], native_state_functions[];

/* The module's state: what it calls in the Python package. */
typedef struct {
    PyObject *make_error; /* (status, message) -> exception */
    PyObject *make_array; /* (type, shape[, buffer]) -> uninitialized dense array */
    PyObject *lease_type;
} native_state;

/* Raises the exception for a failed call, unless one (Ctrl-C) is what cancelled it. Returns NULL. */
PyObject *native_raise(PyObject *module, exint_status status, const exint_error *error);

/* Names come from files, so bytes that are not UTF-8 are escaped, and come back unchanged. NULL gives None. */
PyObject *native_text(const char *text);

/* The C strings of a tuple of bytes, in an array for PyMem_Free. */
const char **native_strings(PyObject *tuple, size_t *count);

/* A tuple of the sizes of its axes. */
PyObject *native_shape(const exint_tensor *tensor);

/* Appends `item`, taking over its reference. On failure, or if `item` is NULL, *list is released and cleared. */
void native_append(PyObject **list, PyObject *item);

/* Handles travel as capsules. A kind's address tells its capsules from the others'. */
typedef struct {
    const char *name;
    void (*release)(void *handle);
} native_kind;

/* Takes over `handle`, even on failure, and keeps `owner` (or NULL) alive until it has been released. */
PyObject *native_wrap(const native_kind *kind, void *handle, PyObject *owner);

PyObject *native_create_context(PyObject *module, const exint_context_options *options);

/* Converters for PyArg_ParseTuple's "O&". */
int native_to_context(PyObject *capsule, void *context);
int native_to_model(PyObject *capsule, void *model);
int native_to_tensor(PyObject *place, void *result); /* from an exint._values.Place to an exint_tensor */
int native_unwrap(const native_kind *kind, PyObject *capsule, void **handle);

typedef exint_status native_session_work(void *job, exint_session *session, exint_error *error);

/* Calls `work`, without the GIL, while a list of (name, typed array) are the session's inputs. Returns None. */
PyObject *native_with_feed(PyObject *module, PyObject *capsule, PyObject *feed, native_session_work *work, void *job);

/* The same for work that runs the session. Returns new arrays of the outputs whose indexes are in the list `wanted`. */
PyObject *native_run(PyObject *module, PyObject *capsule, PyObject *feed, PyObject *wanted, native_session_work *work,
                     void *job);

/* An array's memory, borrowed until native_release_view. It must not be moved, and a zeroed one is released. */
typedef struct {
    exint_tensor tensor;
    int64_t strides[EXINT_MAX_RANK];
    Py_buffer buffer;
} native_view;

/* `typed` is what exint._arrays.typed returns. False, with an exception set, on failure. */
bool native_borrow_view(PyObject *typed, bool writable, native_view *view);
void native_release_view(native_view *view);

/* The same for a DLPack capsule of a tensor on the CPU or on CUDA, which the caller keeps alive. */
bool native_view_dlpack(PyObject *capsule, native_view *view);

/* A new array of the type and shape of `like`, borrowed into `view`. */
PyObject *native_new_array(PyObject *module, const exint_tensor *like, native_view *view);

/* Memory for a session's results, which comes back when their arrays are gone. Closing takes NULL too. */
typedef struct native_recycler native_recycler;
typedef struct native_block native_block;
native_recycler *native_recycler_create(void);
void native_recycler_close(native_recycler *recycler);
PyObject *native_create_lease_type(void);

/* The blocks of one run. It may start as zeros, and is ended whether or not it was begun. */
typedef struct {
    native_recycler *recycler;
    native_block *spare;
    struct {
        bool is_wanted;
        native_block *block;
    } *outputs;
    size_t count, bytes;
} native_harvest;

/* `wanted` is a list of the outputs' indexes. */
bool native_harvest_begin(native_harvest *harvest, native_recycler *recycler, PyObject *wanted);
exint_output_allocator native_harvest_allocate; /* its `user` is the harvest; it needs no GIL */

/* Gives an output's block to a new array. NULL, with no exception, if the harvest has none for it. */
PyObject *native_harvest_array(PyObject *module, native_harvest *harvest, size_t index, const exint_tensor *like);
void native_harvest_end(native_harvest *harvest);

#endif

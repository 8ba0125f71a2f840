#include "native.h"

static void release_state(void *state) { exint_state_release(state); }

static const native_kind state_kind = {"state", release_state};

static int to_state(PyObject *capsule, void *state) { return native_unwrap(&state_kind, capsule, state); }

/* `names` is a tuple of bytes: each past, and then its present. */
static PyObject *create_state(PyObject *module, PyObject *arguments) {
    PyObject *capsule, *names;
    exint_model *model;
    Py_ssize_t max_length;
    exint_state_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "OO!ni", &capsule, &PyTuple_Type, &names, &max_length, &options.cache_bits) ||
        !native_to_model(capsule, (void *)&model))
        return NULL;
    size_t count;
    const char **strings = native_strings(names, &count);
    if (!strings) return NULL;
    exint_state_pair *pairs = PyMem_Calloc(count / 2 + 1, sizeof *pairs);
    for (size_t i = 0; pairs && i < count / 2; i++) pairs[i] = (exint_state_pair){strings[2 * i], strings[2 * i + 1]};
    PyMem_Free((void *)strings);
    if (!pairs) return PyErr_NoMemory();
    options.pairs = pairs;
    options.pair_count = count / 2;
    options.max_length = (size_t)max_length;
    exint_state *state;
    exint_error error;
    exint_status status = exint_state_create(model, &options, &state, &error);
    PyMem_Free(pairs);
    return status == EXINT_OK ? native_wrap(&state_kind, state, capsule) : native_raise(module, status, &error);
}

/* The copy keeps the model's capsule alive, as that has the model's bytes. */
static PyObject *fork_state(PyObject *module, PyObject *arguments) {
    exint_state *state, *copy;
    PyObject *model;
    if (!PyArg_ParseTuple(arguments, "O&O", to_state, &state, &model)) return NULL;
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = exint_state_fork(state, &copy, &error);
    PyEval_RestoreThread(thread);
    return status == EXINT_OK ? native_wrap(&state_kind, copy, model) : native_raise(module, status, &error);
}

static PyObject *truncate_state(PyObject *module, PyObject *arguments) {
    exint_state *state;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "O&n", to_state, &state, &length)) return NULL;
    exint_error error;
    exint_status status = exint_state_truncate(state, (size_t)length, &error);
    return status == EXINT_OK ? Py_NewRef(Py_None) : native_raise(module, status, &error);
}

static PyObject *state_length(PyObject *module, PyObject *capsule) {
    (void)module;
    exint_state *state;
    return to_state(capsule, (void *)&state) ? PyLong_FromSize_t(exint_state_length(state)) : NULL;
}

static PyObject *state_keeps(PyObject *module, PyObject *arguments) {
    (void)module;
    exint_state *state;
    Py_ssize_t output;
    if (!PyArg_ParseTuple(arguments, "O&n", to_state, &state, &output)) return NULL;
    return PyBool_FromLong(exint_state_keeps(state, (size_t)output));
}

typedef struct {
    exint_state **states;
    size_t count;
    exint_advance_options options;
} batch;

static exint_status advance_batch(void *job, exint_session *session, exint_error *error) {
    const batch *b = job;
    return exint_session_advance(session, b->states, b->count, &b->options, error);
}

static PyObject *advance(PyObject *module, PyObject *arguments) {
    PyObject *session, *states, *feed, *wanted;
    int last_only;
    if (!PyArg_ParseTuple(arguments, "OO!O!O!p", &session, &PyTuple_Type, &states, &PyList_Type, &feed, &PyList_Type,
                          &wanted, &last_only))
        return NULL;
    batch b = {.count = (size_t)PyTuple_Size(states), .options = {.size = sizeof b.options, .last_only = last_only}};
    b.states = (exint_state **)PyMem_Calloc(b.count + 1, sizeof(exint_state *));
    if (!b.states) return PyErr_NoMemory();
    size_t found = 0;
    while (found < b.count && to_state(PyTuple_GetItem(states, (Py_ssize_t)found), (void *)&b.states[found])) found++;
    PyObject *outputs = found == b.count ? native_run(module, session, feed, wanted, advance_batch, &b) : NULL;
    PyMem_Free((void *)b.states);
    return outputs;
}

PyMethodDef native_state_functions[] = {
    {"create_state", create_state, METH_VARARGS, NULL},
    {"fork_state", fork_state, METH_VARARGS, NULL},
    {"truncate_state", truncate_state, METH_VARARGS, NULL},
    {"state_length", state_length, METH_O, NULL},
    {"state_keeps", state_keeps, METH_VARARGS, NULL},
    {"advance", advance, METH_VARARGS, NULL},
    {0},
};

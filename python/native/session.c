/* A session serves one thread at a time; InferenceSession sees to that. */
#include "native.h"

#include <string.h>

typedef struct {
    exint_session *session;
    native_recycler *recycler; /* NULL: results are copied into ordinary arrays */
} caller;

static void release_caller(void *handle) {
    caller *c = handle;
    exint_session_release(c->session);
    native_recycler_close(c->recycler);
    PyMem_Free(c);
}

static const native_kind session_kind = {"session", release_caller};

static int to_caller(PyObject *capsule, void *result) { return native_unwrap(&session_kind, capsule, result); }

static int to_session(PyObject *capsule, void *session) {
    caller *c;
    if (!to_caller(capsule, (void *)&c)) return 0;
    *(exint_session **)session = c->session;
    return 1;
}

static PyObject *create_session(PyObject *module, PyObject *arguments) {
    PyObject *capsule;
    exint_model *model;
    int recycles = 0;
    if (!PyArg_ParseTuple(arguments, "O|p", &capsule, &recycles) || !native_to_model(capsule, (void *)&model))
        return NULL;
    caller *made = PyMem_Calloc(1, sizeof *made);
    if (!made) return PyErr_NoMemory();
    if (recycles) made->recycler = native_recycler_create();
    exint_error error;
    exint_status status = exint_session_create(model, &made->session, &error);
    if (status == EXINT_OK) return native_wrap(&session_kind, made, capsule);
    release_caller(made);
    return native_raise(module, status, &error);
}

/* The arrays that a session has as its inputs, or outputs, during one call. */
typedef struct {
    exint_status (*set)(exint_session *, const char *, const exint_tensor *, exint_error *);
    Py_ssize_t count;
    struct {
        const char *name;
        native_view view;
    } *at;
} loan;

/* `arrays` is a list of (name, typed array). End the loan whatever the result. */
static bool lend(PyObject *module, exint_session *session, PyObject *arrays, loan *l) {
    l->at = PyMem_Calloc((size_t)PyList_Size(arrays) + 1, sizeof *l->at);
    if (!l->at) return PyErr_NoMemory() != NULL;
    while (l->count < PyList_Size(arrays)) {
        const char **name = &l->at[l->count].name;
        native_view *view = &l->at[l->count].view;
        PyObject *typed;
        if (!PyArg_ParseTuple(PyList_GetItem(arrays, l->count), "yO", name, &typed)) return false;
        if (!native_borrow_view(typed, l->set == exint_session_set_output, view)) return false;
        l->count++;
        exint_error error;
        exint_status status = l->set(session, *name, &view->tensor, &error);
        if (status != EXINT_OK) return native_raise(module, status, &error) != NULL;
    }
    return true;
}

static void end_loan(exint_session *session, loan *l) {
    for (Py_ssize_t i = 0; i < l->count; i++) {
        (void)l->set(session, l->at[i].name, NULL, NULL);
        native_release_view(&l->at[i].view);
    }
    PyMem_Free(l->at);
}

static bool without_gil(PyObject *module, native_session_work *work, void *job, exint_session *session) {
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = work(job, session, &error);
    PyEval_RestoreThread(thread);
    return status == EXINT_OK || native_raise(module, status, &error);
}

static exint_status plan_only(void *job, exint_session *session, exint_error *error) {
    (void)job;
    return exint_session_plan(session, error);
}

static exint_status run_once(void *job, exint_session *session, exint_error *error) {
    (void)job;
    return exint_session_run(session, error);
}

static exint_status wait_only(void *job, exint_session *session, exint_error *error) {
    (void)job;
    return exint_session_wait(session, error);
}

static PyObject *take_output(PyObject *module, const exint_session *session, native_harvest *harvest, PyObject *index) {
    size_t at = PyLong_AsSize_t(index);
    if (PyErr_Occurred()) return NULL;
    exint_tensor output = {.size = sizeof output};
    exint_error error;
    exint_status status = exint_session_output(session, at, &output, &error);
    if (status != EXINT_OK) return native_raise(module, status, &error);
    PyObject *filled = native_harvest_array(module, harvest, at, &output);
    if (filled || PyErr_Occurred()) return filled;
    native_view copy;
    PyObject *array = native_new_array(module, &output, &copy);
    if (!array) return NULL;
    if (copy.buffer.len > 0) memcpy(copy.tensor.data, output.data, (size_t)copy.buffer.len);
    native_release_view(&copy);
    return array;
}

/* Calls allocate(index, type, shape), which returns None, or a dense typed array that it keeps alive. */
static bool allocate_output(void *allocate, size_t index, exint_tensor *tensor) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *typed =
        PyObject_CallFunction(allocate, "niN", (Py_ssize_t)index, (int)tensor->type, native_shape(tensor));
    native_view view;
    bool is_given = typed && typed != Py_None && native_borrow_view(typed, true, &view);
    if (is_given) {
        tensor->data = view.tensor.data;
        tensor->device = view.tensor.device;
        native_release_view(&view);
    }
    bool succeeded = is_given || typed == Py_None;
    Py_XDECREF(typed);
    PyGILState_Release(gil);
    return succeeded;
}

PyObject *native_run(PyObject *module, PyObject *capsule, PyObject *feed, PyObject *wanted, native_session_work *work,
                     void *job) {
    caller *c;
    if (!to_caller(capsule, (void *)&c)) return NULL;
    native_harvest harvest = {0};
    bool recycles = c->recycler && PyList_Size(wanted) > 0;
    if (recycles && !native_harvest_begin(&harvest, c->recycler, wanted)) return NULL;
    if (recycles) exint_session_set_output_allocator(c->session, native_harvest_allocate, &harvest);
    loan inputs = {.set = exint_session_set_input};
    bool ran = lend(module, c->session, feed, &inputs) && without_gil(module, work, job, c->session);
    exint_session_set_output_allocator(c->session, NULL, NULL);
    PyObject *arrays = ran ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; arrays && i < PyList_Size(wanted); i++)
        native_append(&arrays, take_output(module, c->session, &harvest, PyList_GetItem(wanted, i)));
    native_harvest_end(&harvest);
    end_loan(c->session, &inputs);
    return arrays;
}

/* Fills the arrays of `targets` and those that `allocate` gives, and returns the outputs whose indexes are `wanted`. */
static PyObject *run(PyObject *module, PyObject *arguments) {
    exint_session *session;
    PyObject *capsule, *feed, *targets, *wanted, *allocate = Py_None;
    unsigned long long stream = 0;
    if (!PyArg_ParseTuple(arguments, "OO!O!O!|KO", &capsule, &PyList_Type, &feed, &PyList_Type, &targets, &PyList_Type,
                          &wanted, &stream, &allocate) ||
        !to_session(capsule, (void *)&session))
        return NULL;
    exint_session_set_stream(session, (void *)(uintptr_t)stream);
    exint_session_set_output_allocator(session, allocate == Py_None ? NULL : allocate_output, allocate);
    loan outputs = {.set = exint_session_set_output};
    PyObject *arrays =
        lend(module, session, targets, &outputs) ? native_run(module, capsule, feed, wanted, run_once, NULL) : NULL;
    exint_session_set_output_allocator(session, NULL, NULL);
    exint_session_set_stream(session, NULL);
    end_loan(session, &outputs);
    return arrays;
}

static PyObject *wait_for_run(PyObject *module, PyObject *capsule) {
    exint_session *session;
    if (!to_session(capsule, (void *)&session) || !without_gil(module, wait_only, NULL, session)) return NULL;
    return Py_NewRef(Py_None);
}

/* The fields of exint.Step, in order. */
static PyObject *describe_step(const exint_step_info *step) {
    PyObject *fused = PyList_New(0);
    for (size_t i = 0; fused && i < step->fused_count; i++) native_append(&fused, native_text(step->fused[i]));
    return Py_BuildValue("sNsssNNNNKKKs", step->op, native_text(step->name), step->algorithm, step->inputs,
                         step->outputs, fused, PyBool_FromLong(step->is_product), PyBool_FromLong(step->is_integer),
                         native_text(step->why_float), (unsigned long long)step->multiply_adds,
                         (unsigned long long)step->start_ns, (unsigned long long)step->duration_ns,
                         step->device == EXINT_DEVICE_CUDA ? "cuda" : "cpu");
}

static PyObject *list_steps(PyObject *module, PyObject *arguments) {
    exint_session *session;
    loan inputs = {.set = exint_session_set_input};
    PyObject *feed;
    int timed;
    if (!PyArg_ParseTuple(arguments, "O&O!p", to_session, &session, &PyList_Type, &feed, &timed)) return NULL;
    exint_session_time_steps(session, timed);
    bool planned =
        lend(module, session, feed, &inputs) && without_gil(module, timed ? run_once : plan_only, NULL, session);
    PyObject *steps = planned ? PyList_New(0) : NULL;
    for (size_t i = 0; steps && i < exint_session_step_count(session); i++)
        native_append(&steps, describe_step(exint_session_step(session, i)));
    exint_session_time_steps(session, false);
    end_loan(session, &inputs);
    return steps;
}

PyObject *native_with_feed(PyObject *module, PyObject *capsule, PyObject *feed, native_session_work *work, void *job) {
    exint_session *session;
    if (!to_session(capsule, (void *)&session)) return NULL;
    loan inputs = {.set = exint_session_set_input};
    bool worked = lend(module, session, feed, &inputs) && without_gil(module, work, job, session);
    end_loan(session, &inputs);
    return worked ? Py_NewRef(Py_None) : NULL;
}

static exint_status tune_into(void *path, exint_session *session, exint_error *error) {
    return exint_session_tune(session, path, NULL, error);
}

static PyObject *tune(PyObject *module, PyObject *arguments) {
    PyObject *session, *feed;
    char *path;
    if (!PyArg_ParseTuple(arguments, "OO!y", &session, &PyList_Type, &feed, &path)) return NULL;
    return native_with_feed(module, session, feed, tune_into, path);
}

PyMethodDef native_session_functions[] = {
    {"create_session", create_session, METH_VARARGS, NULL},
    {"run", run, METH_VARARGS, NULL},
    {"wait_for_run", wait_for_run, METH_O, NULL},
    {"list_steps", list_steps, METH_VARARGS, NULL},
    {"tune", tune, METH_VARARGS, NULL},
    {0},
};

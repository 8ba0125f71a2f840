/* A session serves one thread at a time; InferenceSession sees to that. */
#include "native.h"

#include <string.h>

static void release_session(void *session) { exint_session_release(session); }

static const native_kind session_kind = {"session", release_session};

static int to_session(PyObject *capsule, void *session) { return native_unwrap(&session_kind, capsule, session); }

static PyObject *create_session(PyObject *module, PyObject *capsule) {
    exint_model *model;
    if (!native_to_model(capsule, (void *)&model)) return NULL;
    exint_session *session;
    exint_error error;
    exint_status status = exint_session_create(model, &session, &error);
    return status == EXINT_OK ? native_wrap(&session_kind, session, capsule) : native_raise(module, status, &error);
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

static bool without_gil(PyObject *module, exint_status (*work)(exint_session *, exint_error *),
                        exint_session *session) {
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = work(session, &error);
    PyEval_RestoreThread(thread);
    return status == EXINT_OK || native_raise(module, status, &error);
}

static PyObject *copy_output(PyObject *module, const exint_session *session, PyObject *index) {
    size_t at = PyLong_AsSize_t(index);
    if (PyErr_Occurred()) return NULL;
    exint_tensor output = {.size = sizeof output};
    exint_error error;
    exint_status status = exint_session_output(session, at, &output, &error);
    if (status != EXINT_OK) return native_raise(module, status, &error);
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

/* Fills the arrays of `targets` and those that `allocate` gives, and returns copies of the outputs whose indexes are
 * `wanted`. */
static PyObject *run(PyObject *module, PyObject *arguments) {
    exint_session *session;
    PyObject *feed, *targets, *wanted, *allocate = Py_None;
    unsigned long long stream = 0;
    if (!PyArg_ParseTuple(arguments, "O&O!O!O!|KO", to_session, &session, &PyList_Type, &feed, &PyList_Type, &targets,
                          &PyList_Type, &wanted, &stream, &allocate))
        return NULL;
    exint_session_set_stream(session, (void *)(uintptr_t)stream);
    exint_session_set_output_allocator(session, allocate == Py_None ? NULL : allocate_output, allocate);
    loan inputs = {.set = exint_session_set_input}, outputs = {.set = exint_session_set_output};
    bool ran = lend(module, session, feed, &inputs) && lend(module, session, targets, &outputs) &&
               without_gil(module, exint_session_run, session);
    exint_session_set_output_allocator(session, NULL, NULL);
    exint_session_set_stream(session, NULL);
    PyObject *copies = ran ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; copies && i < PyList_Size(wanted); i++)
        native_append(&copies, copy_output(module, session, PyList_GetItem(wanted, i)));
    end_loan(session, &outputs);
    end_loan(session, &inputs);
    return copies;
}

static PyObject *wait_for_run(PyObject *module, PyObject *capsule) {
    exint_session *session;
    if (!to_session(capsule, (void *)&session) || !without_gil(module, exint_session_wait, session)) return NULL;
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
    bool planned = lend(module, session, feed, &inputs) &&
                   without_gil(module, timed ? exint_session_run : exint_session_plan, session);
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
    PyObject *result = NULL;
    if (lend(module, session, feed, &inputs)) {
        exint_error error;
        PyThreadState *thread = PyEval_SaveThread();
        exint_status status = work(job, session, &error);
        PyEval_RestoreThread(thread);
        result = status == EXINT_OK ? Py_NewRef(Py_None) : native_raise(module, status, &error);
    }
    end_loan(session, &inputs);
    return result;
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
    {"create_session", create_session, METH_O, NULL},
    {"run", run, METH_VARARGS, NULL},
    {"wait_for_run", wait_for_run, METH_O, NULL},
    {"list_steps", list_steps, METH_VARARGS, NULL},
    {"tune", tune, METH_VARARGS, NULL},
    {0},
};

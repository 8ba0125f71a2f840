#include "native.h"

#include "base/system.h"

#include <string.h>

static void release_context(void *context) { exint_context_release(context); }

static const native_kind context_kind = {"context", release_context};

int native_to_context(PyObject *capsule, void *context) { return native_unwrap(&context_kind, capsule, context); }

/* The RunOptions of this thread's call, or NULL. */
static _Thread_local PyObject *watched;

static bool is_terminated(void) {
    PyObject *flag = watched ? PyObject_GetAttrString(watched, "terminate") : NULL;
    bool is_set = watched && (!flag || PyObject_IsTrue(flag) != 0); /* an exception ends the call too */
    Py_XDECREF(flag);
    return is_set;
}

/* The function that is told of the progress of this thread's call, or NULL. */
static _Thread_local PyObject *reporter;

/* Given an object, a function and its arguments, calls that with the object in *slot. */
static PyObject *call_with(PyObject **slot, PyObject *given) {
    PyObject *object, *function, *arguments, *outer = *slot;
    if (!PyArg_ParseTuple(given, "OOO!", &object, &function, &PyTuple_Type, &arguments)) return NULL;
    *slot = object == Py_None ? NULL : object;
    PyObject *result = PyObject_CallObject(function, arguments);
    *slot = outer;
    return result;
}

/* During the call, the `terminate` of the options cancels the library's work. */
static PyObject *call_watching(PyObject *module, PyObject *given) {
    (void)module;
    return call_with(&watched, given);
}

static PyObject *call_reporting(PyObject *module, PyObject *given) {
    (void)module;
    return call_with(&reporter, given);
}

/* The stages of a single run come and go many times within the others. */
static bool is_part_of_run(const char *stage) {
    return !strcmp(stage, "running") || !strcmp(stage, "planning") || !strcmp(stage, "lowering") ||
           !strcmp(stage, "packing weights");
}

/* An exception ends the call. What the function itself asks of exint is not reported. */
static bool report(const char *stage, size_t done, size_t total) {
    PyObject *function = reporter;
    PyGILState_STATE gil = PyGILState_Ensure();
    reporter = NULL;
    PyObject *result = PyObject_CallFunction(function, "snn", stage, (Py_ssize_t)done, (Py_ssize_t)total);
    reporter = function;
    bool go_on = result;
    Py_XDECREF(result);
    PyGILState_Release(gil);
    return go_on;
}

/* Lets Ctrl-C and `terminate` cancel long work. Taking the GIL may mean a wait, so a thread looks only ten times a
 * second. */
static bool check_signals(void *user, const char *stage, size_t done, size_t total) {
    (void)user;
    if (reporter && !is_part_of_run(stage) && !report(stage, done, total)) return false;
    static _Thread_local uint64_t checked_tenth;
    uint64_t tenth = exint_now_ns() / 100000000;
    if (tenth == checked_tenth) return true;
    checked_tenth = tenth;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool go_on = PyErr_CheckSignals() == 0 && !is_terminated();
    PyGILState_Release(gil);
    return go_on;
}

PyObject *native_create_context(PyObject *module, const exint_context_options *options) {
    exint_context *context;
    exint_error error;
    exint_status status = exint_context_create(options, &context, &error);
    return status == EXINT_OK ? native_wrap(&context_kind, context, NULL) : native_raise(module, status, &error);
}

static PyObject *create_context(PyObject *module, PyObject *arguments) {
    exint_context_options options = {.size = sizeof options, .progress = check_signals};
    int device;
    Py_ssize_t memory_limit;
    if (!PyArg_ParseTuple(arguments, "iin", &options.threads, &device, &memory_limit)) return NULL;
    options.memory_limit = (size_t)memory_limit;
    options.device = (exint_device)device;
    return native_create_context(module, &options);
}

static PyObject *describe_context(PyObject *module, PyObject *capsule) {
    (void)module;
    exint_context *context;
    if (!native_to_context(capsule, (void *)&context)) return NULL;
    return Py_BuildValue("is", exint_context_threads(context), exint_context_isa(context));
}

static PyObject *available_isas(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && exint_available_isa(i); i++) native_append(&names, native_text(exint_available_isa(i)));
    return names;
}

static PyObject *cpu_name(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return native_text(exint_cpu_name());
}

PyMethodDef native_context_functions[] = {
    {"create_context", create_context, METH_VARARGS, NULL},
    {"describe_context", describe_context, METH_O, NULL},
    {"call_watching", call_watching, METH_VARARGS, NULL},
    {"call_reporting", call_reporting, METH_VARARGS, NULL},
    {"available_isas", available_isas, METH_NOARGS, NULL},
    {"cpu_name", cpu_name, METH_NOARGS, NULL},
    {0},
};

#include "native.h"

#include <string.h>

static PyMethodDef *const subjects[] = {native_context_functions,  native_model_functions,  native_session_functions,
                                        native_operator_functions, native_rows_functions,   native_dlpack_functions,
                                        native_train_functions,    native_openmp_functions, native_quantize_functions,
                                        native_tensor_functions,   native_state_functions};

PyObject *native_text(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape") : Py_NewRef(Py_None);
}

void native_append(PyObject **list, PyObject *item) {
    if (*list && (!item || PyList_Append(*list, item) < 0)) Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *native_shape(const exint_tensor *tensor) {
    PyObject *sizes = PyList_New(0);
    for (int axis = 0; sizes && axis < tensor->rank; axis++)
        native_append(&sizes, PyLong_FromLongLong(tensor->shape[axis]));
    PyObject *shape = sizes ? PyList_AsTuple(sizes) : NULL;
    Py_XDECREF(sizes);
    return shape;
}

PyObject *native_raise(PyObject *module, exint_status status, const exint_error *error) {
    if (PyErr_Occurred()) return NULL;
    const native_state *state = PyModule_GetState(module);
    PyObject *exception = PyObject_CallFunction(state->make_error, "iN", (int)status, native_text(error->message));
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

static PyObject *import_from(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return found;
}

static int fill_module(PyObject *module) {
    native_state *state = PyModule_GetState(module);
    state->make_error = import_from("exint.errors", "_from_status");
    state->make_array = state->make_error ? import_from("exint._arrays", "empty") : NULL;
    state->lease_type = state->make_array ? native_create_lease_type() : NULL;
    if (!state->lease_type) return -1;
    for (size_t i = 0; i < sizeof subjects / sizeof subjects[0]; i++)
        if (PyModule_AddFunctions(module, subjects[i]) < 0) return -1;
    return PyModule_AddStringConstant(module, "version", exint_version());
}

static void free_module(void *module) {
    native_state *state = PyModule_GetState(module);
    Py_CLEAR(state->make_error);
    Py_CLEAR(state->make_array);
    Py_CLEAR(state->lease_type);
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)fill_module}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "exint._native", .m_size = sizeof(native_state),
                                     .m_slots = slots, .m_free = free_module};
    return PyModuleDef_Init(&definition);
}

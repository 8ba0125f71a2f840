/* Tensors in memory that the library allocates, on either device. */
#include "native.h"

typedef struct {
    exint_context *context;
    exint_tensor tensor;
} allocation;

static void release_allocation(void *handle) {
    allocation *a = handle;
    exint_tensor_free(a->context, &a->tensor);
    PyMem_Free(a);
}

static const native_kind allocation_kind = {"tensor's memory", release_allocation};

/* Returns the memory's address, and a handle that keeps it. */
static PyObject *allocate_tensor(PyObject *module, PyObject *arguments) {
    PyObject *context;
    allocation made;
    if (!PyArg_ParseTuple(arguments, "OO&", &context, native_to_tensor, &made.tensor) ||
        !native_to_context(context, (void *)&made.context))
        return NULL;
    exint_error error;
    exint_status status = exint_tensor_allocate(made.context, &made.tensor, &error);
    if (status != EXINT_OK) return native_raise(module, status, &error);
    allocation *kept = PyMem_Malloc(sizeof *kept);
    if (!kept) {
        exint_tensor_free(made.context, &made.tensor);
        return PyErr_NoMemory();
    }
    *kept = made;
    return Py_BuildValue("NN", PyLong_FromVoidPtr(made.tensor.data), native_wrap(&allocation_kind, kept, context));
}

static PyObject *copy_tensor(PyObject *module, PyObject *arguments) {
    exint_context *context;
    exint_tensor from, to;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", native_to_context, &context, native_to_tensor, &from, native_to_tensor,
                          &to))
        return NULL;
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = exint_tensor_copy(context, &from, &to, &error);
    PyEval_RestoreThread(thread);
    return status == EXINT_OK ? Py_NewRef(Py_None) : native_raise(module, status, &error);
}

static PyObject *wait_for_device(PyObject *module, PyObject *capsule) {
    exint_context *context;
    if (!native_to_context(capsule, (void *)&context)) return NULL;
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = exint_context_wait(context, &error);
    PyEval_RestoreThread(thread);
    return status == EXINT_OK ? Py_NewRef(Py_None) : native_raise(module, status, &error);
}

int native_to_tensor(PyObject *place, void *result) {
    unsigned long long address;
    int device, type;
    PyObject *shape;
    if (!PyArg_ParseTuple(place, "KiiO!", &address, &device, &type, &PyTuple_Type, &shape)) return 0;
    if (PyTuple_Size(shape) > EXINT_MAX_RANK) return PyErr_SetString(PyExc_ValueError, "too many axes"), 0;
    exint_tensor *tensor = result;
    *tensor = (exint_tensor){.size = sizeof *tensor,
                             .data = (void *)(uintptr_t)address,
                             .type = (exint_type)type,
                             .device = (exint_device)device,
                             .rank = (int)PyTuple_Size(shape)};
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
        if (PyErr_Occurred()) return 0;
    }
    return 1;
}

PyMethodDef native_tensor_functions[] = {
    {"allocate_tensor", allocate_tensor, METH_VARARGS, NULL},
    {"copy_tensor", copy_tensor, METH_VARARGS, NULL},
    {"wait_for_device", wait_for_device, METH_O, NULL},
    {0},
};

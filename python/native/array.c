/* Arrays in and out, through the buffer protocol. */
#include "native.h"

bool native_borrow_view(PyObject *typed, bool writable, native_view *view) {
    PyObject *array;
    int type;
    if (!PyArg_ParseTuple(typed, "Oi", &array, &type)) return false;
    if (PyCapsule_CheckExact(array)) return native_view_dlpack(array, view);
    Py_buffer *buffer = &view->buffer;
    if (PyObject_GetBuffer(array, buffer, writable ? PyBUF_STRIDED : PyBUF_STRIDED_RO) < 0) return false;
    if (buffer->ndim > EXINT_MAX_RANK || (size_t)buffer->itemsize != exint_type_size((exint_type)type)) {
        PyBuffer_Release(buffer);
        PyErr_SetString(PyExc_TypeError, "expected the result of exint._arrays.typed");
        return false;
    }
    view->tensor = (exint_tensor){.size = sizeof view->tensor,
                                  .data = buffer->buf,
                                  .type = (exint_type)type,
                                  .rank = buffer->ndim,
                                  .strides = PyBuffer_IsContiguous(buffer, 'C') ? NULL : view->strides};
    for (int axis = 0; axis < buffer->ndim; axis++) {
        view->tensor.shape[axis] = buffer->shape[axis];
        if (view->tensor.strides) view->strides[axis] = buffer->strides[axis];
    }
    return true;
}

void native_release_view(native_view *view) { PyBuffer_Release(&view->buffer); }

PyObject *native_new_array(PyObject *module, const exint_tensor *like, native_view *view) {
    const native_state *state = PyModule_GetState(module);
    PyObject *array = PyObject_CallFunction(state->make_array, "iN", (int)like->type, native_shape(like));
    if (!array) return NULL;
    if (PyObject_GetBuffer(array, &view->buffer, PyBUF_CONTIG) < 0) {
        Py_DECREF(array);
        return NULL;
    }
    view->tensor = *like;
    view->tensor.data = view->buffer.buf;
    view->tensor.strides = NULL;
    return array;
}

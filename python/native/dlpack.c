/* Tensors through DLPack. A capsule is only looked at, never consumed, so its own destructor lets the tensor go. */
#include "native.h"

enum { DLPACK_CPU = 1 };

/* DLTensor, with which a capsule named "dltensor" begins. */
typedef struct {
    char *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t kind, bits;
    uint16_t lanes;
    const int64_t *shape, *strides; /* in elements; no strides means dense */
    uint64_t byte_offset;
} dlpack_tensor;

static exint_type type_of(const dlpack_tensor *t) {
    static const struct {
        uint8_t kind; /* DLDataTypeCode */
        exint_type type;
    } types[] = {{0, EXINT_INT8},    {0, EXINT_INT16},   {0, EXINT_INT32},   {0, EXINT_INT64},    {1, EXINT_UINT8},
                 {2, EXINT_FLOAT16}, {2, EXINT_FLOAT32}, {2, EXINT_FLOAT64}, {4, EXINT_BFLOAT16}, {6, EXINT_BOOL}};
    for (size_t i = 0; t->lanes == 1 && i < sizeof types / sizeof types[0]; i++)
        if (types[i].kind == t->kind && 8 * exint_type_size(types[i].type) == t->bits) return types[i].type;
    return EXINT_NO_TYPE;
}

bool native_view_dlpack(PyObject *capsule, native_view *view) {
    const dlpack_tensor *t = PyCapsule_GetPointer(capsule, "dltensor");
    if (!t) return false;
    if (t->rank < 0 || t->rank > EXINT_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "it has %d axes; exint takes at most %d", t->rank, EXINT_MAX_RANK);
        return false;
    }
    *view = (native_view){.tensor = {.size = sizeof view->tensor,
                                     .data = t->data ? t->data + t->byte_offset : NULL,
                                     .type = type_of(t),
                                     .device = t->device_type == DLPACK_CPU ? EXINT_DEVICE_CPU : EXINT_DEVICE_CUDA,
                                     .rank = t->rank,
                                     .strides = t->strides ? view->strides : NULL}};
    for (int axis = 0; axis < t->rank; axis++) {
        view->tensor.shape[axis] = t->shape[axis];
        if (t->strides) view->strides[axis] = t->strides[axis] * (t->bits / 8);
    }
    return true;
}

static PyObject *describe_dlpack(PyObject *module, PyObject *capsule) {
    (void)module;
    native_view view;
    if (!native_view_dlpack(capsule, &view)) return NULL;
    PyObject *shape = PyList_New(0);
    for (int axis = 0; shape && axis < view.tensor.rank; axis++)
        native_append(&shape, PyLong_FromLongLong(view.tensor.shape[axis]));
    return Py_BuildValue("iN", (int)view.tensor.type, shape);
}

PyMethodDef native_dlpack_functions[] = {
    {"describe_dlpack", describe_dlpack, METH_O, NULL},
    {0},
};

/* Tensors through DLPack. Another library's capsule is only looked at, never consumed, so its own destructor lets the
 * tensor go. */
#include "native.h"

#include <stdlib.h>

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_PINNED = 3 };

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

/* DLManagedTensor, and then what one of ours points to. */
typedef struct lent_tensor {
    dlpack_tensor tensor;
    void *owner;
    void (*deleter)(struct lent_tensor *self);
    int64_t shape[EXINT_MAX_RANK], strides[EXINT_MAX_RANK];
} lent_tensor;

static const struct {
    uint8_t kind; /* DLDataTypeCode */
    exint_type type;
} types[] = {{0, EXINT_INT8},    {0, EXINT_INT16},    {0, EXINT_INT32},  {0, EXINT_INT64},   {1, EXINT_UINT8},
             {1, EXINT_UINT16},  {1, EXINT_UINT32},   {1, EXINT_UINT64}, {2, EXINT_FLOAT16}, {2, EXINT_FLOAT32},
             {2, EXINT_FLOAT64}, {4, EXINT_BFLOAT16}, {6, EXINT_BOOL}};

static exint_type type_of(const dlpack_tensor *t) {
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
    bool on_host = t->device_type == DLPACK_CPU || t->device_type == DLPACK_PINNED;
    *view = (native_view){.tensor = {.size = sizeof view->tensor,
                                     .data = t->data ? t->data + t->byte_offset : NULL,
                                     .type = type_of(t),
                                     .device = on_host ? EXINT_DEVICE_CPU : EXINT_DEVICE_CUDA,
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
    return Py_BuildValue("iN", (int)view.tensor.type, native_shape(&view.tensor));
}

/* Its address, its exint_device, and whether it is dense. */
static PyObject *locate_dlpack(PyObject *module, PyObject *capsule) {
    (void)module;
    native_view view;
    if (!native_view_dlpack(capsule, &view)) return NULL;
    const exint_tensor *t = &view.tensor;
    bool is_dense = true;
    uint64_t bytes = exint_type_size(t->type);
    for (int axis = t->rank - 1; axis >= 0; bytes *= (uint64_t)t->shape[axis--])
        is_dense &= !t->strides || t->shape[axis] == 1 || (uint64_t)t->strides[axis] == bytes;
    return Py_BuildValue("NiN", PyLong_FromVoidPtr(t->data), (int)t->device, PyBool_FromLong(is_dense || bytes == 0));
}

/* A consumer may call this on any thread, and even after Python has ended. */
static void end_loan(lent_tensor *lent) {
    if (Py_IsInitialized()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF((PyObject *)lent->owner);
        PyGILState_Release(gil);
    }
    free(lent);
}

/* A consumer renames the capsule, and then ends the loan itself. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor")) end_loan(PyCapsule_GetPointer(capsule, "dltensor"));
}

/* A capsule for a dense tensor, which keeps the memory's owner alive. */
static PyObject *make_dlpack(PyObject *module, PyObject *arguments) {
    (void)module;
    exint_tensor t;
    PyObject *owner;
    if (!PyArg_ParseTuple(arguments, "O&O", native_to_tensor, &t, &owner)) return NULL;
    lent_tensor *lent = malloc(sizeof *lent);
    if (!lent) return PyErr_NoMemory();
    *lent = (lent_tensor){.tensor = {.data = t.data,
                                     .device_type = t.device == EXINT_DEVICE_CPU ? DLPACK_CPU : DLPACK_CUDA,
                                     .rank = t.rank,
                                     .bits = (uint8_t)(8 * exint_type_size(t.type)),
                                     .lanes = 1,
                                     .shape = lent->shape,
                                     .strides = lent->strides},
                          .owner = Py_NewRef(owner),
                          .deleter = end_loan};
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++)
        if (types[i].type == t.type) lent->tensor.kind = types[i].kind;
    uint64_t count = 1;
    for (int axis = t.rank - 1; axis >= 0; count *= (uint64_t)t.shape[axis--]) {
        lent->shape[axis] = t.shape[axis];
        lent->strides[axis] = (int64_t)count;
    }
    PyObject *capsule = PyCapsule_New(lent, "dltensor", destroy_capsule);
    if (!capsule) end_loan(lent);
    return capsule;
}

PyMethodDef native_dlpack_functions[] = {
    {"describe_dlpack", describe_dlpack, METH_O, NULL},
    {"locate_dlpack", locate_dlpack, METH_O, NULL},
    {"make_dlpack", make_dlpack, METH_VARARGS, NULL},
    {0},
};

/* Memory for the arrays that a session returns. When the caller lets go of one, its block waits for the next run, which
 * so writes to pages that are already there: in a decoder, faulting them in would cost more than filling them.
 *
 * The GIL guards a recycler. A run takes all its spare blocks along, and so needs no lock while it is without that. */
#include "native.h"

#include "base/system.h"

enum {
    FEWEST_BYTES = 16 << 10, /* a smaller output is copied into an ordinary array */
    MOST_SPARE_BYTES = 1 << 30,
    HEADER = 64
};

struct native_block {
    size_t capacity; /* of the data, which follows the header */
    native_block *next;
};

struct native_recycler {
    size_t references;
    size_t room; /* for further spare blocks: together they are no larger than those of the last run */
    native_block *spare;
};

/* The base of a returned array. */
typedef struct {
    PyObject head;
    native_recycler *recycler;
    native_block *block;
} lease;

static void free_blocks(native_block *block) {
    while (block) {
        native_block *next = block->next;
        exint_system_free(block);
        block = next;
    }
}

native_recycler *native_recycler_create(void) {
    native_recycler *recycler = PyMem_Malloc(sizeof *recycler);
    if (recycler) *recycler = (native_recycler){.references = 1};
    return recycler;
}

static void let_go(native_recycler *recycler) {
    if (--recycler->references == 0) PyMem_Free(recycler);
}

void native_recycler_close(native_recycler *recycler) {
    if (!recycler) return;
    free_blocks(recycler->spare);
    *recycler = (native_recycler){.references = recycler->references};
    let_go(recycler);
}

static void recycle(native_recycler *recycler, native_block *block) {
    if (block->capacity > recycler->room) {
        exint_system_free(block);
        return;
    }
    recycler->room -= block->capacity;
    block->next = recycler->spare;
    recycler->spare = block;
}

/* One that grows gets room for that, in whole huge pages. Any other is exact, as the caller may keep many. */
static native_block *new_block(size_t bytes, bool grows) {
    size_t total = HEADER + bytes + (grows ? bytes / 8 : 0);
    if (grows && total >= EXINT_HUGE_PAGE / 2)
        total = (total + EXINT_HUGE_PAGE - 1) / EXINT_HUGE_PAGE * EXINT_HUGE_PAGE;
    native_block *block = exint_system_allocate(total);
    if (!block) return NULL;
    block->capacity = total - HEADER;
    return block;
}

/* The smallest spare block that fits, unless most of it would be wasted. One that has just been outgrown is the sign
 * of a cache. */
static native_block *take_block(native_block **spare, size_t bytes) {
    native_block **best = NULL;
    bool grows = false;
    for (native_block **link = spare; *link; link = &(*link)->next) {
        size_t capacity = (*link)->capacity;
        if (capacity >= bytes && (!best || capacity < (*best)->capacity)) best = link;
        grows |= capacity < bytes && capacity >= bytes - bytes / 8;
    }
    if (!best || (*best)->capacity / 3 > bytes) return new_block(bytes, grows);
    native_block *block = *best;
    *best = block->next;
    return block;
}

bool native_harvest_begin(native_harvest *harvest, native_recycler *recycler, PyObject *wanted) {
    *harvest = (native_harvest){.recycler = recycler};
    for (Py_ssize_t i = 0; i < PyList_Size(wanted); i++) {
        size_t index = PyLong_AsSize_t(PyList_GetItem(wanted, i));
        if (PyErr_Occurred()) return false;
        if (index >= harvest->count) harvest->count = index + 1;
    }
    harvest->outputs = PyMem_Calloc(harvest->count + 1, sizeof *harvest->outputs);
    if (!harvest->outputs) return PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; i < PyList_Size(wanted); i++)
        harvest->outputs[PyLong_AsSize_t(PyList_GetItem(wanted, i))].is_wanted = true;
    harvest->spare = recycler->spare;
    recycler->spare = NULL;
    return true;
}

bool native_harvest_allocate(void *user, size_t index, exint_tensor *tensor) {
    native_harvest *harvest = user;
    size_t bytes = exint_type_size(tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)tensor->shape[axis];
    if (index >= harvest->count || !harvest->outputs[index].is_wanted || bytes < FEWEST_BYTES) return true;
    native_block **block = &harvest->outputs[index].block;
    if (*block) { /* from a run that was tried before, under a memory cap */
        harvest->bytes -= (*block)->capacity;
        exint_system_free(*block);
    }
    *block = take_block(&harvest->spare, bytes);
    if (!*block) return false;
    harvest->bytes += (*block)->capacity;
    tensor->data = (char *)*block + HEADER;
    return true;
}

PyObject *native_harvest_array(PyObject *module, native_harvest *harvest, size_t index, const exint_tensor *like) {
    if (index >= harvest->count || !harvest->outputs[index].block) return NULL;
    const native_state *state = PyModule_GetState(module);
    lease *base = PyObject_New(lease, (PyTypeObject *)state->lease_type);
    if (!base) return NULL;
    base->recycler = harvest->recycler;
    base->recycler->references++;
    base->block = harvest->outputs[index].block;
    harvest->outputs[index].block = NULL;
    return PyObject_CallFunction(state->make_array, "iNN", (int)like->type, native_shape(like), base);
}

void native_harvest_end(native_harvest *harvest) {
    if (!harvest->outputs) return;
    free_blocks(harvest->spare);
    free_blocks(harvest->recycler->spare);
    harvest->recycler->spare = NULL;
    harvest->recycler->room = harvest->bytes < MOST_SPARE_BYTES ? harvest->bytes : MOST_SPARE_BYTES;
    for (size_t i = 0; i < harvest->count; i++) exint_system_free(harvest->outputs[i].block);
    PyMem_Free(harvest->outputs);
}

static int view_lease(PyObject *self, Py_buffer *buffer, int flags) {
    native_block *block = ((lease *)self)->block;
    return PyBuffer_FillInfo(buffer, self, (char *)block + HEADER, (Py_ssize_t)block->capacity, 0, flags);
}

static void end_lease(PyObject *self) {
    const lease *ended = (lease *)self;
    PyObject *type = (PyObject *)Py_TYPE(self);
    recycle(ended->recycler, ended->block);
    let_go(ended->recycler);
    PyObject_Free(self);
    Py_DECREF(type);
}

PyObject *native_create_lease_type(void) {
    static PyType_Slot slots[] = {{Py_bf_getbuffer, (void *)view_lease}, {Py_tp_dealloc, (void *)end_lease}, {0}};
    static PyType_Spec spec = {"exint._native.Lease", sizeof(lease), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return PyType_FromSpec(&spec);
}

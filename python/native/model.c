#include "native.h"

static void release_model(void *model) { exint_model_release(model); }

static const native_kind model_kind = {"model", release_model};

int native_to_model(PyObject *capsule, void *model) { return native_unwrap(&model_kind, capsule, model); }

const char **native_strings(PyObject *tuple, size_t *count) {
    *count = (size_t)PyTuple_Size(tuple);
    const char **strings = (const char **)PyMem_Calloc(*count + 1, sizeof *strings);
    if (!strings) PyErr_NoMemory();
    for (size_t i = 0; strings && i < *count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(tuple, (Py_ssize_t)i), "y", &strings[i])) {
            PyMem_Free((void *)strings);
            return NULL;
        }
    return strings;
}

/* As native_strings, for a tuple of names and contents. */
static exint_part *c_parts(PyObject *tuple, size_t *count) {
    *count = (size_t)PyTuple_Size(tuple);
    exint_part *parts = PyMem_Calloc(*count + 1, sizeof *parts);
    if (!parts) PyErr_NoMemory();
    for (size_t i = 0; parts && i < *count; i++) {
        Py_ssize_t bytes;
        if (!PyArg_Parse(PyTuple_GetItem(tuple, (Py_ssize_t)i), "(yy#)", &parts[i].name, &parts[i].bytes, &bytes)) {
            PyMem_Free(parts);
            return NULL;
        }
        parts[i].count = (size_t)bytes;
    }
    return parts;
}

static PyObject *load_model(PyObject *module, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"context",       "path",   "parts",      "math",        "lowering",
                            "extra_outputs", "tuning", "integer_io", "all_integer", "strict",
                            "map_files",     "seed",   NULL};
    exint_context *context;
    PyObject *source, *extra_outputs;
    const char *path, *tuning;
    int math, lowering, integer_io, all_integer, strict, map_files;
    unsigned long long seed = 0; /* older pickles have none */
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O&yO!ipO!ypipp|K", names, native_to_context, &context, &path,
                                     &PyTuple_Type, &source, &math, &lowering, &PyTuple_Type, &extra_outputs, &tuning,
                                     &integer_io, &all_integer, &strict, &map_files, &seed))
        return NULL;
    exint_model_options options = {.size = sizeof options, .math = (exint_math)math, .no_lowering = !lowering};
    options.integer_io = integer_io;
    options.all_integer = (exint_type)all_integer;
    options.strict = strict;
    options.seed = seed;
    options.map_files = map_files;
    options.tuning = *tuning ? tuning : NULL;
    options.extra_outputs = native_strings(extra_outputs, &options.extra_output_count);
    size_t count;
    exint_part *parts = options.extra_outputs ? c_parts(source, &count) : NULL;
    if (!parts) {
        PyMem_Free((void *)options.extra_outputs);
        return NULL;
    }

    exint_model *model;
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = *path ? exint_model_load(context, path, &options, &model, &error)
                                : exint_model_load_parts(context, parts, count, &options, &model, &error);
    PyEval_RestoreThread(thread);
    PyMem_Free((void *)options.extra_outputs);
    PyMem_Free(parts);
    return status == EXINT_OK ? native_wrap(&model_kind, model, source) : native_raise(module, status, &error);
}

/* Each axis is its size, its symbol or None. */
static PyObject *declared_shape(const exint_value_info *value) {
    PyObject *shape = PyList_New(0);
    for (int axis = 0; shape && axis < value->rank; axis++)
        native_append(&shape, value->shape[axis] >= 0 ? PyLong_FromLongLong(value->shape[axis])
                                                      : native_text(value->axis_names[axis]));
    return shape;
}

static PyObject *list_values(const exint_model *model, const exint_value_info *(*at)(const exint_model *, size_t)) {
    PyObject *values = PyList_New(0);
    for (size_t i = 0; values && at(model, i); i++) {
        const exint_value_info *value = at(model, i);
        native_append(&values, Py_BuildValue("NiNfi", native_text(value->name), (int)value->type, declared_shape(value),
                                             value->scale, (int)value->zero_point));
    }
    return values;
}

static PyObject *describe_model(PyObject *module, PyObject *capsule) {
    (void)module;
    exint_model *model;
    if (!native_to_model(capsule, (void *)&model)) return NULL;
    PyObject *inputs = list_values(model, exint_model_input);
    return inputs ? Py_BuildValue("NN", inputs, list_values(model, exint_model_output)) : NULL;
}

static PyObject *list_overridable(PyObject *module, PyObject *capsule) {
    (void)module;
    exint_model *model;
    return native_to_model(capsule, (void *)&model) ? list_values(model, exint_model_overridable) : NULL;
}

/* The fields of exint.ModelMetadata, in order, but with the entries as a list of pairs. */
static PyObject *describe_metadata(PyObject *module, PyObject *capsule) {
    (void)module;
    exint_model *model;
    if (!native_to_model(capsule, (void *)&model)) return NULL;
    const exint_metadata *metadata = exint_model_metadata(model);
    PyObject *entries = PyList_New(0);
    for (size_t i = 0; entries && i < metadata->entry_count; i++)
        native_append(&entries, Py_BuildValue("NN", native_text(metadata->entries[i].key),
                                              native_text(metadata->entries[i].value)));
    return Py_BuildValue("NNNNNLN", native_text(metadata->producer_name), native_text(metadata->domain),
                         native_text(metadata->description), native_text(metadata->graph_name),
                         native_text(metadata->graph_description), (long long)metadata->version, entries);
}

static PyObject *list_lines(PyObject *capsule, const char *(*at)(const exint_model *, size_t)) {
    exint_model *model;
    if (!native_to_model(capsule, (void *)&model)) return NULL;
    PyObject *lines = PyList_New(0);
    for (size_t i = 0; lines && at(model, i); i++) native_append(&lines, native_text(at(model, i)));
    return lines;
}

static PyObject *list_warnings(PyObject *module, PyObject *capsule) {
    (void)module;
    return list_lines(capsule, exint_model_warning);
}

static PyObject *list_changes(PyObject *module, PyObject *capsule) {
    (void)module;
    return list_lines(capsule, exint_model_change);
}

static PyObject *list_parts(PyObject *module, PyObject *capsule) {
    (void)module;
    exint_model *model;
    if (!native_to_model(capsule, (void *)&model)) return NULL;
    PyObject *parts = PyList_New(0);
    for (size_t i = 0; parts && exint_model_part(model, i); i++) {
        const exint_part *part = exint_model_part(model, i);
        native_append(&parts, Py_BuildValue("yy#", part->name, part->bytes, (Py_ssize_t)part->count));
    }
    return parts;
}

static PyObject *save_model(PyObject *module, PyObject *arguments) {
    exint_model *model;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O&y", native_to_model, &model, &path)) return NULL;
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = exint_model_save(model, path, &error);
    PyEval_RestoreThread(thread);
    return status == EXINT_OK ? Py_BuildValue("") : native_raise(module, status, &error);
}

PyMethodDef native_model_functions[] = {
    {"load_model", (PyCFunction)(void (*)(void))load_model, METH_VARARGS | METH_KEYWORDS, NULL},
    {"describe_model", describe_model, METH_O, NULL},
    {"describe_metadata", describe_metadata, METH_O, NULL},
    {"list_changes", list_changes, METH_O, NULL},
    {"list_overridable", list_overridable, METH_O, NULL},
    {"list_parts", list_parts, METH_O, NULL},
    {"save_model", save_model, METH_VARARGS, NULL},
    {"list_warnings", list_warnings, METH_O, NULL},
    {0},
};

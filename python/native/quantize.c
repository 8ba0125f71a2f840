/* A quantizer or a comparison serves one call of exint.quantize or exint.compare, and so one thread. */
#include "native.h"

static void release_quantizer(void *quantizer) { exint_quantizer_release(quantizer); }
static void release_comparison(void *comparison) { exint_comparison_release(comparison); }

static const native_kind quantizer_kind = {"quantizer", release_quantizer};
static const native_kind comparison_kind = {"comparison", release_comparison};

static int to_quantizer(PyObject *capsule, void *quantizer) {
    return native_unwrap(&quantizer_kind, capsule, quantizer);
}
static int to_comparison(PyObject *capsule, void *comparison) {
    return native_unwrap(&comparison_kind, capsule, comparison);
}

static PyObject *create_quantizer(PyObject *module, PyObject *arguments) {
    exint_model *model;
    PyObject *exclude;
    exint_quantize_options options = {.size = sizeof options};
    int scheme, activations, ranges, block_size, per_tensor, corrects_bias, per_tensor_activations, reduce_range;
    int uniform_bits, standard_onnx, equalizes;
    if (!PyArg_ParseTuple(arguments, "O&iiidippO!dppppp", native_to_model, &model, &scheme, &activations, &ranges,
                          &options.percentile, &block_size, &per_tensor, &corrects_bias, &PyTuple_Type, &exclude,
                          &options.min_sqnr, &per_tensor_activations, &reduce_range, &uniform_bits, &standard_onnx,
                          &equalizes))
        return NULL;
    options.scheme = (exint_quantize_scheme)scheme;
    options.activations = (exint_type)activations;
    options.ranges = (exint_range_method)ranges;
    options.block_size = (size_t)block_size;
    options.per_tensor = per_tensor;
    options.per_tensor_activations = per_tensor_activations;
    options.no_equalization = !equalizes;
    options.reduce_range = reduce_range;
    options.uniform_bits = uniform_bits;
    options.standard_onnx = standard_onnx;
    options.no_bias_correction = !corrects_bias;
    options.exclude = native_strings(exclude, &options.exclude_count);
    if (!options.exclude) return NULL;
    exint_quantizer *quantizer;
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = exint_quantizer_create(model, &options, &quantizer, &error);
    PyEval_RestoreThread(thread);
    PyMem_Free((void *)options.exclude);
    return status == EXINT_OK ? native_wrap(&quantizer_kind, quantizer, arguments)
                              : native_raise(module, status, &error);
}

static exint_status calibrate_on(void *quantizer, exint_session *session, exint_error *error) {
    return exint_quantizer_add_sample(quantizer, session, error);
}

static exint_status compare_on(void *comparison, exint_session *session, exint_error *error) {
    return exint_comparison_add_sample(comparison, session, error);
}

static PyObject *add_sample(PyObject *module, PyObject *arguments, const native_kind *kind, native_session_work *work) {
    PyObject *capsule, *session, *feed;
    void *handle;
    if (!PyArg_ParseTuple(arguments, "OOO!", &capsule, &session, &PyList_Type, &feed) ||
        !native_unwrap(kind, capsule, &handle))
        return NULL;
    return native_with_feed(module, session, feed, work, handle);
}

static PyObject *add_to_quantizer(PyObject *module, PyObject *arguments) {
    return add_sample(module, arguments, &quantizer_kind, calibrate_on);
}

static PyObject *add_to_comparison(PyObject *module, PyObject *arguments) {
    return add_sample(module, arguments, &comparison_kind, compare_on);
}

static PyObject *save_quantized(PyObject *module, PyObject *arguments) {
    exint_quantizer *quantizer;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O&y", to_quantizer, &quantizer, &path)) return NULL;
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = exint_quantizer_save(quantizer, path, &error);
    PyEval_RestoreThread(thread);
    if (status != EXINT_OK) return native_raise(module, status, &error);

    PyObject *kept = PyList_New(0), *warnings = PyList_New(0), *notes = PyList_New(0);
    const exint_kept_layer *layer;
    for (size_t i = 0; (layer = exint_quantizer_kept_layer(quantizer, i)); i++)
        native_append(&kept, Py_BuildValue("Nss", native_text(layer->name), layer->op, exint_type_name(layer->type)));
    for (size_t i = 0; warnings && exint_quantizer_warning(quantizer, i); i++)
        native_append(&warnings, native_text(exint_quantizer_warning(quantizer, i)));
    for (size_t i = 0; notes && exint_quantizer_note(quantizer, i); i++)
        native_append(&notes, native_text(exint_quantizer_note(quantizer, i)));
    const exint_quantize_report *r = exint_quantizer_report(quantizer);
    return Py_BuildValue("(nnnnKKKKd)NNNi", (Py_ssize_t)r->samples, (Py_ssize_t)r->measured_samples,
                         (Py_ssize_t)r->layers, (Py_ssize_t)r->quantized_layers, (unsigned long long)r->float_bytes,
                         (unsigned long long)r->quantized_bytes, (unsigned long long)r->float_ns,
                         (unsigned long long)r->quantized_ns, r->sqnr, kept, warnings, notes, (int)r->scheme);
}

static PyObject *create_comparison(PyObject *module, PyObject *arguments) {
    exint_model *original, *quantized;
    if (!PyArg_ParseTuple(arguments, "O&O&", native_to_model, &original, native_to_model, &quantized)) return NULL;
    exint_comparison *comparison;
    exint_error error;
    PyThreadState *thread = PyEval_SaveThread();
    exint_status status = exint_comparison_create(original, quantized, &comparison, &error);
    PyEval_RestoreThread(thread);
    return status == EXINT_OK ? native_wrap(&comparison_kind, comparison, arguments)
                              : native_raise(module, status, &error);
}

/* Writes the page, unless its path is empty. Returns None before the first sample. */
static PyObject *finish_comparison(PyObject *module, PyObject *arguments) {
    exint_comparison *comparison;
    const char *html;
    if (!PyArg_ParseTuple(arguments, "O&y", to_comparison, &comparison, &html)) return NULL;
    const exint_compare_report *r = exint_comparison_report(comparison);
    if (!r) return Py_NewRef(Py_None);
    exint_error error;
    exint_status status = *html ? exint_comparison_save_html(comparison, html, &error) : EXINT_OK;
    if (status != EXINT_OK) return native_raise(module, status, &error);
    PyObject *layers = PyList_New(0);
    const exint_layer_error *l;
    for (size_t i = 0; (l = exint_comparison_layer(comparison, i)); i++)
        native_append(&layers, Py_BuildValue("NsNndddffffd", native_text(l->name), l->op, native_text(l->tensor),
                                             (Py_ssize_t)l->position, l->own_sqnr, l->total_sqnr, l->clipped, l->low,
                                             l->high, l->min, l->max, l->spread));
    return Py_BuildValue("(nddn)N", (Py_ssize_t)r->samples, r->sqnr, r->top1_agreement,
                         (Py_ssize_t)r->unmatched_tensors, layers);
}

PyMethodDef native_quantize_functions[] = {
    {"create_quantizer", create_quantizer, METH_VARARGS, NULL},
    {"add_to_quantizer", add_to_quantizer, METH_VARARGS, NULL},
    {"save_quantized", save_quantized, METH_VARARGS, NULL},
    {"create_comparison", create_comparison, METH_VARARGS, NULL},
    {"add_to_comparison", add_to_comparison, METH_VARARGS, NULL},
    {"finish_comparison", finish_comparison, METH_VARARGS, NULL},
    {0},
};

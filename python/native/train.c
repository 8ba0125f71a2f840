/* Training. A format, product or configuration travels as a flat list of numbers, in the order of `move_format`. */
#include "native.h"

enum { FORMAT_NUMBERS = 14, PRODUCT_NUMBERS = 2 * FORMAT_NUMBERS + 2, CONFIG_NUMBERS = 3 * PRODUCT_NUMBERS + 1 };

typedef struct {
    double numbers[CONFIG_NUMBERS];
    size_t next;
    bool fills_numbers; /* else the fields are filled */
} flat;

#define MOVE(f, field, type)                                                                                           \
    ((f)->fills_numbers ? (void)((f)->numbers[(f)->next++] = (field))                                                  \
                        : (void)((field) = (type)(f)->numbers[(f)->next++]))

static void move_format(flat *f, exint_train_format *t) {
    bool *flags[] = {&t->preserve_zero, &t->preserve_max_val, &t->clip,           &t->round,
                     &t->clip_gradient, &t->po2_scale,        &t->use_fake_quant, &t->has_shared_axes};
    MOVE(f, t->bits, int);
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++) MOVE(f, *flags[i], bool);
    MOVE(f, t->shared_axes, uint32_t);
    MOVE(f, t->noise, exint_noise);
    MOVE(f, t->calibration, exint_calibration);
    MOVE(f, t->bound, float);
    MOVE(f, t->use_fwd_quant, exint_maybe);
}

/* A format or a product by itself takes the first place in the configuration. */
static void move_config(flat *f, exint_train_config *config) {
    exint_train_product *products[] = {&config->fwd, &config->dlhs, &config->drhs};
    for (size_t i = 0; i < 3; i++) {
        move_format(f, &products[i]->lhs);
        move_format(f, &products[i]->rhs);
        MOVE(f, products[i]->accumulator, exint_type);
        MOVE(f, products[i]->shards, int);
    }
    MOVE(f, config->group_size, int);
}

typedef struct {
    exint_train_config config;
    size_t count;
} settings;

static bool read_numbers(PyObject *sequence, size_t most, double *numbers, size_t *count) {
    Py_ssize_t size = PyList_Size(sequence);
    if (size > (Py_ssize_t)most) PyErr_SetString(PyExc_ValueError, "too many numbers");
    for (*count = 0; !PyErr_Occurred() && *count < (size_t)size; ++*count)
        numbers[*count] = PyFloat_AsDouble(PyList_GetItem(sequence, (Py_ssize_t)*count));
    return !PyErr_Occurred();
}

static int to_settings(PyObject *sequence, void *result) {
    settings *s = result;
    flat f = {0};
    *s = (settings){.config.size = sizeof s->config};
    if (!read_numbers(sequence, CONFIG_NUMBERS, f.numbers, &s->count)) return 0;
    move_config(&f, &s->config);
    return 1;
}

static PyObject *train_preset(PyObject *module, PyObject *arguments) {
    int which, bits[3];
    if (!PyArg_ParseTuple(arguments, "iiii", &which, &bits[0], &bits[1], &bits[2])) return NULL;
    exint_train_config config = {.size = sizeof config};
    exint_error error;
    exint_status status = which == 0   ? exint_train_config_make(bits[0], bits[1], bits[2], &config, &error)
                          : which == 1 ? exint_train_fully_quantized(bits[0], bits[1], &config, &error)
                                       : exint_train_config_v3(bits[0], bits[1], bits[2], &config, &error);
    if (status != EXINT_OK) return native_raise(module, status, &error);
    flat f = {.fills_numbers = true};
    move_config(&f, &config);
    PyObject *numbers = PyList_New(0);
    for (size_t i = 0; i < CONFIG_NUMBERS; i++) native_append(&numbers, PyFloat_FromDouble(f.numbers[i]));
    return numbers;
}

static PyObject *train_check(PyObject *module, PyObject *sequence) {
    settings s;
    if (!to_settings(sequence, &s)) return NULL;
    exint_error error;
    exint_status status = s.count == FORMAT_NUMBERS    ? exint_train_format_check(&s.config.fwd.lhs, &error)
                          : s.count == PRODUCT_NUMBERS ? exint_train_product_check(&s.config.fwd, &error)
                                                       : exint_train_config_check(&s.config, &error);
    return status == EXINT_OK ? Py_NewRef(Py_None) : native_raise(module, status, &error);
}

static PyObject *train_codes_type(PyObject *module, PyObject *sequence) {
    (void)module;
    settings s;
    return to_settings(sequence, &s) ? PyLong_FromLong(exint_train_codes_type(&s.config.fwd.lhs)) : NULL;
}

enum { MOST_GEOMETRY = 2 + 4 * EXINT_MAX_RANK };

/* The counts of contracting and batch axes, and then the left side's of each kind before the right side's. */
static exint_train_axes axes_from(const double *n) {
    exint_train_axes a = {sizeof a, .contracting_count = (int)n[0], .batch_count = (int)n[1]};
    int *lists[] = {a.lhs_contracting, a.rhs_contracting, a.lhs_batch, a.rhs_batch};
    const double *next = n + 2;
    for (size_t list = 0; list < 4; list++)
        for (int i = 0; i < (int)n[list / 2] && i < EXINT_MAX_RANK; i++) lists[list][i] = (int)*next++;
    return a;
}

/* The struct's fields, in order. */
static exint_train_window window_from(const double *n) {
    exint_train_window w = {sizeof w, .groups = (int)n[10]};
    int *pairs[] = {w.stride, w.lhs_dilation, w.rhs_dilation, w.padding, w.padding + 2};
    for (size_t i = 0; i < 10; i++) pairs[i / 2][i % 2] = (int)n[i];
    w.depth_stride = (int64_t)n[11], w.depth_lhs_dilation = (int64_t)n[12], w.depth_rhs_dilation = (int64_t)n[13];
    w.depth_padding[0] = (int)n[14], w.depth_padding[1] = (int)n[15];
    return w;
}

typedef enum { QUANTIZE, DOT, DOT_GRADIENTS, CONV, CONV_GRADIENTS } function;

static exint_status run_function(function which, exint_context *context, const settings *s, const double *geometry,
                                 const exint_train_call *call, exint_error *error) {
    const exint_train_config *config = &s->config;
    if (which == QUANTIZE) return exint_train_quantize(context, &config->fwd.lhs, call, error);
    if (which == DOT || which == DOT_GRADIENTS) {
        exint_train_axes axes = axes_from(geometry);
        return (which == DOT ? exint_train_dot : exint_train_dot_gradients)(context, config, &axes, call, error);
    }
    exint_train_window window = window_from(geometry);
    if (which == CONV_GRADIENTS && s->count == CONFIG_NUMBERS)
        return exint_train_conv_quantized_gradients(context, config, &window, call, error);
    return (which == CONV ? exint_train_conv : exint_train_conv_gradients)(context, &config->fwd, &window, call, error);
}

/* Each side's values, codes, steps and gradient; then these. */
enum { SIDE_TENSORS = 4, OUTPUT = 2 * SIDE_TENSORS, BIAS, TENSORS };

static bool is_written(function which, PyObject *const *typed, size_t i) {
    if (which == DOT_GRADIENTS || which == CONV_GRADIENTS) return i < OUTPUT && i % SIDE_TENSORS == 3;
    return i == OUTPUT || (i < OUTPUT && i % SIDE_TENSORS != 0 && typed[i - i % SIDE_TENSORS] != Py_None);
}

static PyObject *train(PyObject *module, PyObject *arguments) {
    exint_context *context;
    int which;
    settings s;
    PyObject *numbers, *t[TENSORS], *given_seed;
    unsigned long long stream;
    if (!PyArg_ParseTuple(arguments, "O&iO&O(OOOO)(OOOO)OOOK", native_to_context, &context, &which, to_settings, &s,
                          &numbers, &t[0], &t[1], &t[2], &t[3], &t[4], &t[5], &t[6], &t[7], &t[OUTPUT], &t[BIAS],
                          &given_seed, &stream))
        return NULL;
    uint64_t seed = given_seed == Py_None ? 0 : PyLong_AsUnsignedLongLongMask(given_seed);
    double geometry[MOST_GEOMETRY] = {0};
    size_t count;
    bool ready = read_numbers(numbers, MOST_GEOMETRY, geometry, &count);
    native_view views[TENSORS] = {0};
    const exint_tensor *v[TENSORS] = {0};
    for (size_t i = 0; ready && i < TENSORS; i++) {
        if (t[i] == Py_None) continue;
        ready = native_borrow_view(t[i], is_written((function)which, t, i), &views[i]);
        v[i] = &views[i].tensor;
    }
    exint_status status = EXINT_OK;
    exint_error error;
    if (ready) {
        exint_train_call call = {sizeof call,
                                 {v[0], v[1], v[2], v[3]},
                                 {v[4], v[5], v[6], v[7]},
                                 v[OUTPUT],
                                 v[BIAS],
                                 given_seed == Py_None ? NULL : &seed,
                                 (void *)(uintptr_t)stream};
        PyThreadState *thread = PyEval_SaveThread();
        status = run_function((function)which, context, &s, geometry, &call, &error);
        PyEval_RestoreThread(thread);
    }
    for (size_t i = 0; i < TENSORS; i++) native_release_view(&views[i]);
    if (!ready) return NULL;
    return status == EXINT_OK ? Py_NewRef(Py_None) : native_raise(module, status, &error);
}

PyMethodDef native_train_functions[] = {
    {"train_preset", train_preset, METH_VARARGS, NULL},
    {"train_check", train_check, METH_O, NULL},
    {"train_codes_type", train_codes_type, METH_O, NULL},
    {"train", train, METH_VARARGS, NULL},
    {0},
};

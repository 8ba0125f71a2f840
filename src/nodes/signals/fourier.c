/* DFT and STFT, and the windows that go with them. */
#include "ops/fourier.h"

#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <inttypes.h>

/* Leaves *number as it is if the input is absent. */
static exint_status read_integer(exint_call *call, size_t index, const char *name, int64_t *number) {
    exint_view *view = exint_given(call, index);
    const int64_t *given;
    if (!view) return EXINT_OK;
    EXINT_TRY(exint_make_scalar(call, view, name));
    EXINT_TRY(exint_read_array(call, view, EXINT_INT64, (void *)&given));
    *number = *given;
    return EXINT_OK;
}

static exint_status read_length(exint_call *call, size_t index, const char *name, int64_t *length) {
    EXINT_TRY(read_integer(call, index, name, length));
    if (*length < 1)
        return exint_fail(call->error, EXINT_INVALID, "%s is %" PRId64 "; expected 1 or more", name, *length);
    return exint_shape_check(&(exint_shape){1, {*length}}, call->error);
}

static exint_status run_transform(const exint_step *step, const exint_run *run) {
    exint_transform(run->context, step->params, exint_slot_data(step, EXINT_FOURIER_TABLE),
                    exint_slot_data(step, EXINT_FOURIER_WINDOW), exint_slot_data(step, EXINT_FOURIER_SIGNALS),
                    exint_view_data(step->out), run->scratch);
    return EXINT_OK;
}

/* The signals of a row-major tensor whose last axis has the parts of each number. */
static exint_signals signals_along(const exint_shape *shape, int axis) {
    size_t parts = (size_t)shape->dims[shape->rank - 1];
    return (exint_signals){.count = (size_t)shape->dims[axis],
                           .outer = exint_shape_span(shape, axis, shape->rank),
                           .inner = parts,
                           .sample = exint_shape_span(shape, axis + 1, shape->rank),
                           .is_complex = parts == 2};
}

/* The output has been made, and `f` knows where the signals of the row-major input 0 are. `window` may be NULL. */
static exint_status add_transform(exint_call *call, exint_fourier f, int64_t length, const exint_view *window) {
    static const exint_step_class class = {.operation = EXINT_STEP_FOURIER, .run = run_transform};
    if (!exint_view_count(call->out)) return EXINT_OK;
    exint_view in[EXINT_FOURIER_SLOTS] = {[EXINT_FOURIER_SIGNALS] = *call->in};
    exint_view *table = &in[EXINT_FOURIER_TABLE];
    f.fft = exint_fft_of((size_t)length);
    f.is_float64 = call->in->form.type == EXINT_FLOAT64;
    EXINT_TRY(exint_arrange(call, &in[EXINT_FOURIER_SIGNALS], exint_row_major()));
    EXINT_TRY(exint_known_view(call, EXINT_FLOAT64, &(exint_shape){2, {(int64_t)f.fft.table_count, 2}}, NULL, table));
    exint_fft_fill_table(&f.fft, exint_view_data(table));
    if (window) {
        in[EXINT_FOURIER_WINDOW] = *window;
        EXINT_TRY(exint_convert(call, &in[EXINT_FOURIER_WINDOW], exint_plain(EXINT_FLOAT64)));
        EXINT_TRY(exint_arrange(call, &in[EXINT_FOURIER_WINDOW], exint_row_major()));
    }
    exint_step step = {.class = &class,
                       .params = &f,
                       .in = in,
                       .out = call->out,
                       .in_count = EXINT_FOURIER_SLOTS,
                       .out_count = 1,
                       .scratch_bytes = exint_fourier_scratch_bytes(call->builder->options.context, &f)};
    return exint_add_step(call, &step, sizeof f);
}

/* Half a spectrum is the whole only of a real signal, so it is made from 1 part, and inverted from 2. */
static exint_status check_parts(const exint_call *call, const exint_shape *shape, bool is_one_sided, bool is_inverse) {
    int64_t parts = shape->rank < 2 ? 0 : shape->dims[shape->rank - 1];
    if (parts != 1 && parts != 2)
        return exint_fail(call->error, EXINT_INVALID,
                          "its input has shape %s; expected signals, with a last axis of 1 or 2",
                          exint_shape_text(shape).text);
    if (!is_one_sided || parts == 1 + is_inverse) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "with onesided, its input must be %s",
                      is_inverse ? "complex" : "real");
}

static exint_status prepare_dft(exint_call *call) {
    const exint_shape x = call->in->shape;
    bool is_inverse = exint_int_attribute(call->node, "inverse", 0);
    bool is_one_sided = exint_int_attribute(call->node, "onesided", 0), gives_reals = is_inverse && is_one_sided;
    int64_t given_axis = -2;
    int axis, last = x.rank - 1;
    EXINT_TRY(check_parts(call, &x, is_one_sided, is_inverse));
    EXINT_TRY(read_integer(call, 2, "axis", &given_axis));
    EXINT_TRY(exint_axis_resolve(given_axis, x.rank, &axis, call->error));
    if (axis == last)
        return exint_fail(call->error, EXINT_INVALID, "the last axis has the parts of a number, not a signal");
    int64_t length = gives_reals ? 2 * (x.dims[axis] - 1) : x.dims[axis];
    EXINT_TRY(read_length(call, 1, "dft_length", &length));

    exint_shape y = x;
    y.dims[axis] = is_one_sided && !is_inverse ? length / 2 + 1 : length;
    y.dims[last] = gives_reals ? 1 : 2;
    EXINT_TRY(exint_new_view(call, &y, exint_row_major(), call->out));
    exint_fourier f = {.outer = exint_shape_span(&x, 0, axis),
                       .inner = exint_shape_span(&x, axis + 1, last),
                       .x = signals_along(&x, axis),
                       .y = signals_along(&y, axis),
                       .is_inverse = is_inverse};
    return add_transform(call, f, length, NULL);
}

static exint_status prepare_stft(exint_call *call) {
    exint_shape x = call->in->shape;
    const exint_view *window = exint_given(call, 2);
    bool is_one_sided = exint_int_attribute(call->node, "onesided", 1);
    if (x.rank == 2) x.dims[x.rank++] = 1; /* as PyTorch's exporter writes real signals */
    if (x.rank != 3)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected [batch, samples, 1 or 2]",
                          exint_shape_text(&x).text);
    EXINT_TRY(check_parts(call, &x, is_one_sided, false));
    int64_t hop = 0, length = window ? (int64_t)exint_view_count(window) : x.dims[1];
    EXINT_TRY(read_length(call, 1, "frame_step", &hop));
    EXINT_TRY(read_length(call, 3, "frame_length", &length));
    if (window && !exint_shape_equal(&window->shape, &(exint_shape){1, {length}}))
        return exint_fail(call->error, EXINT_INVALID, "window has shape %s; expected [%" PRId64 "]",
                          exint_shape_text(&window->shape).text, length);
    if (length > x.dims[1])
        return exint_fail(call->error, EXINT_INVALID, "a frame has %" PRId64 " samples, but the signal only %" PRId64,
                          length, x.dims[1]);

    exint_shape y = {4, {x.dims[0], (x.dims[1] - length) / hop + 1, is_one_sided ? length / 2 + 1 : length, 2}};
    EXINT_TRY(exint_new_view(call, &y, exint_row_major(), call->out));
    exint_fourier f = {
        .outer = (size_t)y.dims[0], .inner = (size_t)y.dims[1], .x = signals_along(&x, 1), .y = signals_along(&y, 2)};
    f.x.count = (size_t)length;
    f.x.inner = (size_t)hop * f.x.sample;
    f.y.inner = f.y.outer;
    f.y.outer *= f.inner;
    return add_transform(call, f, length, window);
}

/* A window is level - first * cos(a) + second * cos(2 a), where a makes one turn. */
typedef struct {
    double level, first, second;
} cosine_terms;

static cosine_terms terms_of(const exint_node *node) {
    switch (node->op) {
    case EXINT_OP_HANN_WINDOW: return (cosine_terms){.level = 0.5, .first = 0.5};
    case EXINT_OP_BLACKMAN_WINDOW: return (cosine_terms){.level = 0.42, .first = 0.5, .second = 0.08};
    case EXINT_OP_HAMMING_WINDOW_17: return (cosine_terms){.level = 25.0 / 46, .first = 21.0 / 46};
    default:
        return (cosine_terms){.level = exint_float_attribute(node, "alpha", 0.54F),
                              .first = exint_float_attribute(node, "beta", 0.46F)};
    }
}

static exint_status prepare_window(exint_call *call) {
    const cosine_terms terms = terms_of(call->node);
    int64_t size = 0;
    EXINT_TRY(read_length(call, 0, "size", &size));
    size_t period = (size_t)size - !exint_int_attribute(call->node, "periodic", 1);
    EXINT_TRY(exint_known_view(call, EXINT_FLOAT64, &(exint_shape){1, {size}}, NULL, call->out));
    double *y = exint_view_data(call->out);
    for (size_t i = 0; i < (size_t)size; i++) {
        double cosine = period ? exint_root_of_unity(i, period).real : -1; /* one sample is the window's peak */
        y[i] = terms.level - terms.first * cosine + terms.second * (2 * cosine * cosine - 1);
    }
    return EXINT_OK;
}

const exint_node_kind exint_dft_kind = {.prepare = prepare_dft};
const exint_node_kind exint_stft_kind = {.prepare = prepare_stft};
const exint_node_kind exint_cosine_window_kind = {.prepare = prepare_window};

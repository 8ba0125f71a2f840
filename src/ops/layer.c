#include "ops/layer.h"

#include "base/lock.h"
#include "base/size.h"
#include "ops/backend.h"

#include <string.h>

enum { KEPT_PLANS = 8 };

typedef struct {
    exint_conv *conv;
    exint_window window;
    exint_type input_type;
} plan;

/* What one call has to itself. A layer has as many as have ever been in use at once. */
typedef struct workspace {
    struct workspace *next;
    plan plans[KEPT_PLANS]; /* the most recently used first */
    char *memory;
    size_t bytes;
} workspace;

struct exint_layer {
    exint_context *context;
    void *weights; /* our copy: another shape may need them packed in another form */
    exint_filter *filter;
    exint_conv_problem typical;
    exint_mutex lock;
    workspace *idle;
    exint_device_layer *on_device; /* NULL on the CPU */
};

/* A filter takes any strides, in whole elements. */
static bool suits_filter(const exint_strided *w) {
    uintptr_t addresses = (uintptr_t)w->data;
    for (int axis = 0; axis < w->rank; axis++) addresses |= (uintptr_t)w->strides[axis];
    return w->length > 0 && w->type == exint_working_type(w->type) && addresses % exint_type_size(w->type) == 0;
}

static exint_status create_filter(exint_layer *layer, const exint_layer_spec *spec, exint_error *error) {
    exint_context *context = layer->context;
    exint_strided w = spec->weights;
    exint_type type = exint_working_type(w.type);
    size_t size = exint_type_size(type), bytes = 0;
    bool copies = !spec->borrows_weights || w.on_device || !suits_filter(&w);
    exint_reserve(&bytes, copies ? w.rows * w.length * size : 0);
    size_t zeros_at = exint_reserve(&bytes, spec->zeros.length * sizeof(int32_t));
    EXINT_TRY(exint_allocate(&context->heap, bytes, 1, (void *)&layer->weights, error));
    if (copies) {
        w = exint_strided_dense(&w, type, layer->weights);
        if (spec->weights.on_device)
            EXINT_TRY(context->backend->fetch(context, &spec->weights, "weights", &w, error));
        else
            exint_copy_strided(context, &spec->weights, &w);
    }
    int32_t *zeros = (int32_t *)((char *)layer->weights + zeros_at);
    if (spec->zeros.rank > 0)
        exint_copy_strip(context->isa, spec->zeros.length, exint_strided_strip(&spec->zeros, 0, 0),
                         exint_dense_strip(zeros, EXINT_INT32));
    exint_weights weights = {.data = w.data,
                             .type = type,
                             .groups = spec->groups,
                             .outputs = w.shape[0],
                             .inputs = w.length,
                             .height = spec->y.kernel,
                             .width = spec->x.kernel,
                             .output_stride = w.strides[0] / (ptrdiff_t)size,
                             .input_stride = w.strides[w.rank - 1] / (ptrdiff_t)size,
                             .y_stride = w.rank == 4 ? w.strides[1] / (ptrdiff_t)size : 0,
                             .x_stride = w.rank == 4 ? w.strides[2] / (ptrdiff_t)size : 0,
                             .zeros = zeros,
                             .zero_count = spec->zeros.length};
    return exint_filter_create(context, &weights, &layer->filter, error);
}

/* Where the algorithm cannot depend on the shape, planning one output packs the weights, or says why it cannot. */
static exint_status pack_ahead(exint_layer *layer, const exint_layer_spec *spec, exint_error *error) {
    exint_window window = {1, spec->y, spec->x, spec->groups * spec->weights.length, spec->weights.shape[0]};
    window.y.input = exint_axis_reach(&window.y);
    window.x.input = exint_axis_reach(&window.x);
    window.y.output = window.x.output = 1;
    bool is_float = exint_working_type(spec->weights.type) == EXINT_FLOAT32;
    layer->typical = (exint_conv_problem){window, is_float ? EXINT_FLOAT32 : EXINT_UINT8,
                                          .choice.algorithm = spec->algorithm, .runs_once = spec->borrows_weights};
    const exint_backend *backend = layer->context->backend;
    if (backend) return backend->layer_create(layer->filter, &layer->typical, &layer->on_device, error);
    if (spec->borrows_weights || (spec->algorithm == EXINT_CONV_AUTO && spec->y.kernel * spec->x.kernel > 1))
        return EXINT_OK;
    exint_conv *conv;
    EXINT_TRY(exint_conv_create(layer->filter, &layer->typical, &conv, error));
    exint_conv_destroy(conv);
    return EXINT_OK;
}

exint_status exint_layer_create(exint_context *context, const exint_layer_spec *spec, exint_layer **layer,
                                exint_error *error) {
    exint_layer *made;
    EXINT_TRY(exint_allocate_zeroed(&context->heap, 1, sizeof *made, (void *)&made, error));
    made->context = context;
    exint_mutex_init(&made->lock);
    exint_status status = create_filter(made, spec, error);
    if (status == EXINT_OK) status = pack_ahead(made, spec, error);
    if (status == EXINT_OK)
        *layer = made;
    else
        exint_layer_destroy(made);
    return status;
}

void exint_layer_destroy(exint_layer *layer) {
    if (!layer) return;
    exint_heap *heap = &layer->context->heap;
    for (workspace *w = layer->idle, *next; w; w = next) {
        next = w->next;
        for (size_t i = 0; i < KEPT_PLANS; i++) exint_conv_destroy(w->plans[i].conv);
        exint_free(heap, w->memory);
        exint_free(heap, w);
    }
    if (layer->on_device) layer->context->backend->layer_destroy(layer->on_device);
    exint_filter_destroy(layer->filter);
    exint_mutex_destroy(&layer->lock);
    exint_free(heap, layer->weights);
    exint_free(heap, layer);
}

bool exint_layer_can_use(const exint_layer *layer, exint_conv_algorithm algorithm) {
    exint_conv_problem problem = layer->typical;
    problem.choice.algorithm = algorithm;
    if (layer->on_device) return layer->context->backend->layer_supports(layer->filter, &problem);
    return !exint_conv_obstacle(layer->filter, &problem);
}

/* Brings the plan to the front. */
static exint_status find_plan(const exint_layer *layer, workspace *w, const exint_window *window, exint_type input_type,
                              exint_error *error) {
    size_t at = 0;
    while (at < KEPT_PLANS &&
           (w->plans[at].input_type != input_type || memcmp(&w->plans[at].window, window, sizeof *window) != 0))
        at++;
    plan found = {NULL, *window, input_type};
    if (at < KEPT_PLANS) {
        found.conv = w->plans[at].conv;
    } else {
        exint_conv_problem problem = {*window, input_type, .choice = layer->typical.choice,
                                      .runs_once = layer->typical.runs_once};
        EXINT_TRY(exint_conv_create(layer->filter, &problem, &found.conv, error));
        exint_conv_destroy(w->plans[--at].conv);
    }
    memmove(w->plans + 1, w->plans, at * sizeof found);
    w->plans[0] = found;
    return EXINT_OK;
}

static exint_status make_room(exint_heap *heap, workspace *w, size_t bytes, exint_error *error) {
    if (w->memory && bytes <= w->bytes) return EXINT_OK;
    exint_free(heap, w->memory);
    w->bytes = bytes;
    return exint_allocate(heap, bytes, 1, (void *)&w->memory, error);
}

/* One of a call's tensors as the convolution gets it: where it lies, or as a dense copy in the workspace. */
typedef struct {
    const exint_strided *given;
    bool is_copied;
    size_t pitch, offset;
    void *data;
} staged;

enum { INPUT, RESIDUAL, ROW_SCALES, SCALES, BIAS, OUTPUT, STAGED_COUNT };

/* Whether all of a tensor's rows are one and the same plain row. */
static bool repeats_a_row(const exint_strided *o) {
    exint_strided row = {o->data, o->type, 1, {o->length}, .strides = {o->strides[o->rank - 1]}};
    exint_strided_complete(&row);
    return o->is_even && o->row_stride == 0 && exint_strided_is_plain(&row);
}

static void lay_out(staged *s, bool may_repeat, size_t *bytes) {
    const exint_strided *o = s->given;
    if (o->rank == 0) return;
    size_t size = exint_type_size(exint_working_type(o->type));
    s->is_copied |=
        o->type != exint_working_type(o->type) || !(exint_strided_is_plain(o) || (may_repeat && repeats_a_row(o)));
    s->pitch = s->is_copied ? o->length : (size_t)o->row_stride / size;
    s->data = o->data;
    if (s->is_copied) s->offset = exint_reserve(bytes, o->rows * o->length * size);
}

static exint_strided copy_of(const staged *s) {
    return exint_strided_dense(s->given, exint_working_type(s->given->type), s->data);
}

/* Scales and bias are read before any output is written, and a residual element just before its own. */
bool exint_output_spoils_inputs(const exint_layer_call *call) {
    const exint_strided *out = &call->output, *residual = &call->residual;
    bool in_place = residual->data == out->data && residual->row_stride == out->row_stride;
    return exint_strided_overlap(out, &call->input) || exint_strided_overlap(out, &call->row_scales) ||
           (!in_place && exint_strided_overlap(out, residual));
}

static exint_status run_in(const exint_layer *layer, workspace *w, const exint_layer_call *call, exint_error *error) {
    staged s[STAGED_COUNT] = {[INPUT] = {.given = &call->input},
                              [RESIDUAL] = {.given = &call->residual},
                              [ROW_SCALES] = {.given = &call->row_scales},
                              [SCALES] = {.given = &call->scales},
                              [BIAS] = {.given = &call->bias},
                              [OUTPUT] = {.given = &call->output, .is_copied = exint_output_spoils_inputs(call)}};
    size_t bytes = 0;
    for (size_t i = 0; i < STAGED_COUNT; i++) lay_out(&s[i], i == RESIDUAL, &bytes);

    exint_window window = call->window;
    window.input_pitch = s[INPUT].pitch;
    window.output_pitch = s[OUTPUT].pitch;
    EXINT_TRY(find_plan(layer, w, &window, exint_working_type(call->input.type), error));
    exint_conv *conv = w->plans[0].conv;
    size_t scratch_at = exint_reserve(&bytes, exint_conv_scratch_bytes(conv));
    EXINT_TRY(make_room(&layer->context->heap, w, bytes, error));
    for (size_t i = 0; i < STAGED_COUNT; i++) {
        if (!s[i].is_copied) continue;
        s[i].data = w->memory + s[i].offset;
        exint_strided copy = copy_of(&s[i]);
        if (i != OUTPUT) exint_copy_strided(layer->context, s[i].given, &copy);
    }

    exint_epilogue epilogue = call->epilogue;
    epilogue.scales = s[SCALES].data;
    epilogue.bias = call->bias.type == EXINT_INT32 ? s[BIAS].data : NULL;
    epilogue.offsets = call->bias.type == EXINT_FLOAT32 ? s[BIAS].data : NULL;
    exint_conv_set_epilogue(conv, &epilogue);
    exint_conv_run(conv, &(exint_conv_io){s[INPUT].data, s[OUTPUT].data, s[RESIDUAL].data, s[RESIDUAL].pitch,
                                          .row_scales = s[ROW_SCALES].data, .scratch = w->memory + scratch_at});
    if (s[OUTPUT].is_copied) {
        exint_strided result = copy_of(&s[OUTPUT]);
        exint_copy_strided(layer->context, &result, &call->output);
    }
    return EXINT_OK;
}

exint_status exint_layer_run(exint_layer *layer, const exint_layer_call *call, exint_error *error) {
    if (call->output.rows == 0) return EXINT_OK;
    if (layer->on_device) return layer->context->backend->layer_run(layer->on_device, call, error);
    exint_lock(&layer->lock);
    workspace *w = layer->idle;
    if (w) layer->idle = w->next;
    exint_unlock(&layer->lock);
    if (!w) EXINT_TRY(exint_allocate_zeroed(&layer->context->heap, 1, sizeof *w, (void *)&w, error));

    exint_status status = run_in(layer, w, call, error);

    exint_lock(&layer->lock);
    w->next = layer->idle;
    layer->idle = w;
    exint_unlock(&layer->lock);
    return status;
}

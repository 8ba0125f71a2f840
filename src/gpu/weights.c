#include "gpu/weights.h"

#include "base/lock.h"

#include "gpu/device.h"
#include "numerics/half.h"

typedef struct exint_gpu_form {
    struct exint_gpu_form *next;
    exint_gpu_layout layout;
    void *memory;
} form;

size_t exint_gpu_steps(const exint_weights *weights, const exint_gpu_layout *layout) {
    size_t count = layout->method == EXINT_GPU_WINOGRAD
                       ? weights->inputs
                       : weights->height * exint_gpu_padded(weights->width * weights->inputs, layout->type);
    return exint_divide_up(count * exint_type_size(layout->type), EXINT_CUDA_STEP);
}

static void put(void *packed, exint_type type, size_t at, float weight) {
    switch (type) {
    case EXINT_INT8: ((int8_t *)packed)[at] = (int8_t)weight; break;
    case EXINT_INT16: ((int16_t *)packed)[at] = (int16_t)weight; break;
    case EXINT_FLOAT16: ((uint16_t *)packed)[at] = exint_narrow_float16(weight); break;
    default: ((float *)packed)[at] = weight; break;
    }
}

/* `depth` is the elements in one output of a product. */
static void pack_taps(const exint_filter *filter, const exint_gpu_layout *layout, size_t outputs, size_t depth,
                      void *packed) {
    const exint_weights *w = &filter->weights;
    bool is_plain = layout->method == EXINT_GPU_PLAIN;
    size_t row = is_plain ? w->width * w->inputs : exint_gpu_padded(w->width * w->inputs, layout->type);
    const int32_t *zeros = is_plain ? filter->zeros : filter->shifts;
    for (size_t o = 0; o < outputs; o++)
        for (size_t y = 0; y < w->height; y++)
            for (size_t x = 0; x < w->width; x++)
                for (size_t i = 0; i < w->inputs; i++) {
                    ptrdiff_t from = exint_weight_at(w, o, y, x, i);
                    size_t k = y * row + x * w->inputs + i;
                    float weight = o >= w->outputs            ? 1
                                   : w->type == EXINT_FLOAT32 ? exint_weight_real(w, from)
                                                              : (float)(exint_weight_code(w, from) - zeros[o]);
                    put(packed, layout->type, is_plain ? k * outputs + o : o * depth + k, weight);
                }
}

void exint_gpu_winograd_matrices(const exint_gpu_layout *layout, exint_winograd_matrices *matrices) {
    /* In float16, F(4, 3) errs by a third less at these points than at the CPU's. */
    static const double points[] = {0, -0.75, 0.75, -1.5, 1.5};
    if (layout->tile == 4 && layout->reach == 3)
        exint_make_winograd_matrices_at(points, 4, 3, matrices);
    else
        exint_make_winograd_matrices(layout->tile, layout->reach, matrices);
}

/* U = G g G^T. */
static void pack_winograd(const exint_weights *w, const exint_gpu_layout *layout, size_t depth, void *packed) {
    exint_winograd_matrices matrices;
    exint_gpu_winograd_matrices(layout, &matrices);
    size_t side = matrices.form.side;
    for (size_t pair = 0; pair < w->outputs * w->inputs; pair++)
        for (size_t y = 0, o = pair / w->inputs, i = pair % w->inputs; y < side; y++) {
            double half_done[EXINT_WINOGRAD_MOST_REACH] = {0};
            for (size_t ky = 0; ky < w->height; ky++)
                for (size_t kx = 0; kx < w->width; kx++)
                    half_done[kx] += matrices.weights[y][ky * layout->y_dilation] *
                                     exint_weight_real(w, exint_weight_at(w, o, ky, kx, i));
            for (size_t x = 0; x < side; x++) {
                double done = 0;
                for (size_t kx = 0; kx < w->width; kx++)
                    done += matrices.weights[x][kx * layout->x_dilation] * half_done[kx];
                put(packed, layout->type, ((y * side + x) * w->outputs + o) * depth + i, (float)done);
            }
        }
}

static exint_status pack(const exint_filter *filter, form *to, exint_error *error) {
    const exint_weights *w = &filter->weights;
    const exint_gpu_layout *layout = &to->layout;
    size_t size = exint_type_size(layout->type), side = layout->tile + layout->reach - 1, outputs = w->outputs;
    size_t depth = exint_gpu_steps(w, layout) * EXINT_CUDA_STEP / size;
    if (layout->method == EXINT_GPU_PLAIN) depth = filter->taps * w->inputs;
    if (layout->method == EXINT_GPU_PRODUCT && !filter->fits_bytes) outputs += w->groups;
    if (layout->method == EXINT_GPU_WINOGRAD) outputs *= side * side;
    void *packed;
    EXINT_TRY(exint_allocate_zeroed(&filter->context->heap, outputs, depth * size, (void *)&packed, error));
    if (layout->method == EXINT_GPU_WINOGRAD)
        pack_winograd(w, layout, depth, packed);
    else
        pack_taps(filter, layout, outputs, depth, packed);
    exint_status status = exint_gpu_upload(packed, outputs * depth * size, (void *)&to->memory, error);
    exint_free(&filter->context->heap, packed);
    return status;
}

static bool same_layout(const exint_gpu_layout *a, const exint_gpu_layout *b) {
    /* For one filter, the reach implies the dilations. */
    return a->method == b->method && a->type == b->type && a->tile == b->tile && a->reach == b->reach;
}

static exint_status find_form(exint_filter *filter, const exint_gpu_layout *layout, const void **weights,
                              exint_error *error) {
    form *found = filter->device_forms;
    while (found && !same_layout(&found->layout, layout)) found = found->next;
    if (!found) {
        EXINT_TRY(exint_allocate(&filter->context->heap, 1, sizeof *found, (void *)&found, error));
        *found = (form){filter->device_forms, *layout, NULL};
        filter->device_forms = found;
        filter->free_device_forms = exint_gpu_forms_free;
    }
    if (!found->memory) EXINT_TRY(pack(filter, found, error));
    *weights = found->memory;
    return EXINT_OK;
}

exint_status exint_gpu_weights(exint_filter *filter, const exint_gpu_layout *layout, const void **weights,
                               exint_error *error) {
    exint_lock(&filter->lock);
    exint_status status = find_form(filter, layout, weights, error);
    exint_unlock(&filter->lock);
    return status;
}

void exint_gpu_forms_free(exint_filter *filter) {
    while (filter->device_forms) {
        form *first = filter->device_forms;
        filter->device_forms = first->next;
        exint_gpu_free(first->memory);
        exint_free(&filter->context->heap, first);
    }
}

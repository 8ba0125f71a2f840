#include "runtime/offload.h"

#include "gpu/conv.h"
#include "gpu/pooling.h"
#include "steps/each.h"
#include "steps/product.h"

#include <string.h>

typedef struct exint_offloaded {
    enum { MAP, MAX_POOL, AVERAGE_POOL, PRODUCT } kind;
    exint_cuda_map map; /* without its data */
    exint_gpu_conv *conv;
} offloaded;

static exint_status attach(exint_step *step, exint_builder *builder, const offloaded *draft, exint_error *error) {
    EXINT_TRY(exint_arena_take(&builder->arena, 1, sizeof *draft, (void *)&step->offloaded, error));
    *step->offloaded = *draft;
    return EXINT_OK;
}

/* `draft` lacks only its shape, types and strides. */
static exint_status attach_map(exint_step *step, exint_builder *builder, const exint_loop *loop, offloaded *draft,
                               exint_error *error) {
    exint_cuda_map *map = &draft->map;
    exint_cuda_view *views[] = {&map->y, &map->a, &map->b};
    if (exint_view_count(step->out) > EXINT_CUDA_MOST_ITEMS) return exint_gpu_status(EXINT_CUDA_TOO_LARGE, error);
    map->rank = loop->rank;
    for (size_t i = 0; i <= step->in_count; i++) {
        views[i]->type = (i ? &step->in[i - 1] : step->out)->form.type;
        for (int axis = 0; axis < loop->rank; axis++) {
            map->shape[axis] = loop->axes[axis].size;
            views[i]->strides[axis] = loop->axes[axis].strides[i] / (ptrdiff_t)loop->element_sizes[i];
        }
    }
    return attach(step, builder, draft, error);
}

static exint_cuda_view coded(const exint_coding *coding) {
    return (exint_cuda_view){.scale = coding->scale, .codes = coding->codes};
}

/* Whether it is one of the four operations on floats. */
static bool find_arithmetic(exint_function function, exint_cuda_function *found) {
    switch (function) {
    case EXINT_FN_ADD: *found = EXINT_CUDA_ADD; return true;
    case EXINT_FN_SUB: *found = EXINT_CUDA_SUBTRACT; return true;
    case EXINT_FN_MUL: *found = EXINT_CUDA_MULTIPLY; return true;
    case EXINT_FN_DIV: *found = EXINT_CUDA_DIVIDE; return true;
    default: return false;
    }
}

static exint_cuda_map conversion(const exint_coding *coding) {
    return (exint_cuda_map){.function = EXINT_CUDA_CONVERT, .y = coded(coding), .a = coded(coding)};
}

static bool describe_each(const exint_step *step, const exint_each *each, exint_cuda_map *map) {
    switch (each->operation) {
    case EXINT_EACH_QUANTIZE:
    case EXINT_EACH_DEQUANTIZE: *map = conversion(&each->coding); return true;
    case EXINT_EACH_LOOK_UP:
    case EXINT_EACH_FLIP:
        map->function = EXINT_CUDA_LOOK_UP;
        memcpy(map->table, each->table->table, sizeof map->table);
        return true;
    case EXINT_EACH_ADD_CODES:
        *map = (exint_cuda_map){.function = EXINT_CUDA_ADD_CODES, .add = each->add.add};
        return true;
    case EXINT_EACH_CODED_FUNCTION:
        *map = (exint_cuda_map){.y = coded(&each->coded.y), .a = coded(&each->coded.a), .b = coded(&each->coded.b)};
        return find_arithmetic(each->function, &map->function);
    case EXINT_EACH_FUNCTION:
        return step->in->form.type == EXINT_FLOAT32 && find_arithmetic(each->function, &map->function);
    default: return false;
    }
}

static exint_status offload_copy(exint_step *step, exint_builder *builder, exint_error *error) {
    if (exint_type_size(step->out->form.type) > 4) return EXINT_OK;
    return attach_map(step, builder, step->params, &(offloaded){.map.function = EXINT_CUDA_COPY}, error);
}

static exint_status offload_each(exint_step *step, exint_builder *builder, exint_error *error) {
    const exint_each_step *params = step->params;
    offloaded draft = {.kind = MAP};
    if (!describe_each(step, &params->each, &draft.map)) return EXINT_OK;
    return attach_map(step, builder, &params->loop, &draft, error);
}

static exint_status offload_quantize_planes(exint_step *step, exint_builder *builder, exint_error *error) {
    exint_loop loop = exint_loop_over(step->out, step->in, 1);
    return attach_map(step, builder, &loop, &(offloaded){.kind = MAP, .map = conversion(step->params)}, error);
}

/* A choice of algorithm that does not apply is dropped. */
static exint_status offload_product(exint_step *step, exint_builder *builder, exint_error *error) {
    if (!exint_has_fixed_epilogue(step)) return EXINT_OK;
    const exint_product_step *params = step->params;
    exint_filter *filter;
    EXINT_TRY(exint_ready_product(step, builder, &filter, error));
    EXINT_TRY(attach(step, builder, &(offloaded){.kind = PRODUCT}, error));
    offloaded *o = step->offloaded;
    exint_conv_problem problem = params->problem;
    if (!exint_gpu_conv_may_choose(filter, &problem)) problem.choice = (exint_conv_choice){EXINT_CONV_AUTO, 0};
    EXINT_TRY(exint_gpu_conv_create(filter, &problem, &o->conv, error));
    const exint_buffer *weights = step->in[EXINT_PRODUCT_WEIGHTS].buffer;
    if (weights->mapped) exint_file_release_pages((exint_bytes){(const uint8_t *)weights->data, weights->bytes});
    EXINT_TRY(exint_gpu_conv_set_epilogue(o->conv, &params->epilogue, NULL, error));
    step->algorithm = exint_conv_algorithm_name(exint_gpu_conv_chosen(o->conv).algorithm);
    /* Buffers are aligned, so the view's offset says whether its data will be. */
    step->scratch_bytes = exint_gpu_conv_scratch_bytes(o->conv, (uintptr_t)step->in->offset);
    return exint_gpu_call(stream_wait, error, NULL);
}

exint_status exint_offload_step(exint_step *step, exint_builder *builder, exint_error *error) {
    switch (step->class->operation) {
    case EXINT_STEP_COPY: return offload_copy(step, builder, error);
    case EXINT_STEP_EACH: return offload_each(step, builder, error);
    case EXINT_STEP_QUANTIZE_PLANES: return offload_quantize_planes(step, builder, error);
    case EXINT_STEP_PRODUCT: return offload_product(step, builder, error);
    case EXINT_STEP_MAX_POOL: return attach(step, builder, &(offloaded){.kind = MAX_POOL}, error);
    case EXINT_STEP_AVERAGE_POOL: return attach(step, builder, &(offloaded){.kind = AVERAGE_POOL}, error);
    default: return EXINT_OK;
    }
}

bool exint_offloaded_reads(const exint_step *step, size_t input) {
    return step->offloaded->kind != PRODUCT || input != EXINT_PRODUCT_WEIGHTS;
}

static void *gpu_data(const exint_view *view) { return view->buffer->device_data + view->offset; }

exint_status exint_offloaded_run(const exint_step *step, void *scratch, void *stream, exint_error *error) {
    const offloaded *o = step->offloaded;
    if (o->kind == PRODUCT) {
        exint_conv_io io = {.input = gpu_data(step->in), .output = gpu_data(step->out), .scratch = scratch};
        if (exint_slot(step, EXINT_PRODUCT_RESIDUAL))
            io.residual = gpu_data(&step->in[EXINT_PRODUCT_RESIDUAL]),
            io.residual_pitch = exint_gpu_conv_outputs(o->conv);
        return exint_gpu_conv_run(o->conv, &io, stream, error);
    }
    if (o->kind != MAP)
        return exint_gpu_pool(step->params, o->kind == MAX_POOL, gpu_data(step->in), gpu_data(step->out), stream,
                              error);
    exint_cuda_map map = o->map;
    map.y.data = gpu_data(step->out);
    map.a.data = gpu_data(step->in);
    if (step->in_count == 2) map.b.data = gpu_data(&step->in[1]);
    return exint_gpu_call(map, error, &map, stream);
}

void exint_offloaded_destroy(exint_step *step) { exint_gpu_conv_destroy(step->offloaded->conv); }

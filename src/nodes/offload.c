#include "nodes/offload.h"

#include "base/size.h"
#include "gpu/conv.h"
#include "gpu/pooling.h"
#include "ops/code_rows.h"
#include "ops/functions.h"

#include <string.h>

typedef struct exint_offloaded {
    enum { MAP, MAX_POOL, AVERAGE_POOL, PRODUCT } kind;
    exint_cuda_map map; /* without its data */
    exint_gpu_conv *conv;
} offloaded;

static exint_status attach(exint_step *step, exint_builder *builder, const offloaded *draft, exint_error *error) {
    EXINT_TRY(exint_arena_take(&builder->arena, 1, sizeof *draft, (void *)&step->gpu, error));
    *step->gpu = *draft;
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

exint_status exint_offload_copy(exint_step *step, exint_builder *builder, exint_error *error) {
    if (exint_type_size(step->out->form.type) > 4) return EXINT_OK;
    return attach_map(step, builder, step->params, &(offloaded){.map.function = EXINT_CUDA_COPY}, error);
}

exint_status exint_offload_quantize(exint_step *step, exint_builder *builder, exint_error *error) {
    exint_loop loop = exint_loop_over(step->out, step->in, 1);
    return exint_offload_row(step, builder, &loop, exint_quantize_row, step->params, error);
}

/* Whether the row is one of the four operations on floats. */
static bool find_arithmetic(const exint_context *context, exint_row_fn *row, exint_cuda_function *function) {
    static const exint_function in_order[] = {EXINT_FN_ADD, EXINT_FN_SUB, EXINT_FN_MUL, EXINT_FN_DIV};
    for (size_t i = 0; i < EXINT_COUNT(in_order); i++) {
        *function = (exint_cuda_function)(EXINT_CUDA_ADD + i);
        if (row == exint_function_row(context, in_order[i], EXINT_FLOAT32)) return true;
    }
    return false;
}

static bool describe_row(const exint_context *context, exint_row_fn *row, const void *params, exint_cuda_map *map) {
    if (row == exint_quantize_row || row == exint_dequantize_row) {
        *map = (exint_cuda_map){EXINT_CUDA_CONVERT, .y = coded(params), .a = coded(params)};
    } else if (row == exint_look_up_row || row == exint_flip_row) {
        map->function = EXINT_CUDA_LOOK_UP;
        memcpy(map->table, ((const exint_table_params *)params)->table, sizeof map->table);
    } else if (row == exint_add_codes_row) {
        *map = (exint_cuda_map){EXINT_CUDA_ADD_CODES, .add = ((const exint_add_row_params *)params)->add};
    } else if (row == exint_coded_function_row) {
        const exint_coded_function *f = params;
        *map = (exint_cuda_map){.y = coded(&f->y), .a = coded(&f->a), .b = coded(&f->b)};
        return find_arithmetic(context, f->function, &map->function);
    } else {
        return find_arithmetic(context, row, &map->function);
    }
    return true;
}

exint_status exint_offload_row(exint_step *step, exint_builder *builder, const exint_loop *loop, exint_row_fn *row,
                               const void *params, exint_error *error) {
    offloaded draft = {.kind = MAP};
    if (!describe_row(builder->options.context, row, params, &draft.map)) return EXINT_OK;
    return attach_map(step, builder, loop, &draft, error);
}

exint_status exint_offload_max_pool(exint_step *step, exint_builder *builder, exint_error *error) {
    return attach(step, builder, &(offloaded){.kind = MAX_POOL}, error);
}

exint_status exint_offload_average_pool(exint_step *step, exint_builder *builder, exint_error *error) {
    return attach(step, builder, &(offloaded){.kind = AVERAGE_POOL}, error);
}

exint_status exint_offload_product(exint_step *step, exint_builder *builder, exint_filter *filter,
                                   exint_conv_problem problem, const exint_epilogue *epilogue, exint_error *error) {
    EXINT_TRY(attach(step, builder, &(offloaded){.kind = PRODUCT}, error));
    offloaded *o = step->gpu;
    if (!exint_gpu_conv_may_choose(filter, &problem)) problem.choice = (exint_conv_choice){EXINT_CONV_AUTO, 0};
    EXINT_TRY(exint_gpu_conv_create(filter, &problem, &o->conv, error));
    const exint_buffer *weights = step->in[1].buffer;
    if (weights->mapped) exint_file_release_pages((exint_bytes){(const uint8_t *)weights->data, weights->bytes});
    EXINT_TRY(exint_gpu_conv_set_epilogue(o->conv, epilogue, NULL, error));
    step->algorithm = exint_conv_algorithm_name(exint_gpu_conv_chosen(o->conv).algorithm);
    /* Buffers are aligned, so the view's offset says whether its data will be. */
    step->scratch_bytes = exint_gpu_conv_scratch_bytes(o->conv, (uintptr_t)step->in->offset);
    return exint_gpu_call(stream_wait, error, NULL);
}

bool exint_offloaded_reads(const exint_step *step, size_t input) { return step->gpu->kind != PRODUCT || input != 1; }

static void *gpu_data(const exint_view *view) { return view->buffer->gpu_data + view->offset; }

exint_status exint_offloaded_run(const exint_step *step, void *scratch, void *stream, exint_error *error) {
    const offloaded *o = step->gpu;
    if (o->kind == PRODUCT) {
        exint_conv_io io = {.input = gpu_data(step->in), .output = gpu_data(step->out), .scratch = scratch};
        if (step->in_count == 3)
            io.residual = gpu_data(&step->in[2]), io.residual_pitch = exint_gpu_conv_outputs(o->conv);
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

void exint_offloaded_destroy(exint_step *step) { exint_gpu_conv_destroy(step->gpu->conv); }

#include "gpu/each_step.h"

#include "gpu/map.h"
#include "gpu/steps.h"
#include "numerics/float_functions.h"
#include "steps/each.h"

#include <assert.h>
#include <string.h>

_Static_assert((int)EXINT_DEVICE_FORMULA_INPUTS == (int)EXINT_CUDA_INPUTS &&
                   (int)EXINT_FORMULA_TEMPORARIES <= (int)EXINT_CUDA_SLOTS &&
                   (int)EXINT_DEVICE_FORMULA_TERMS <= (int)EXINT_CUDA_TERMS,
               "the device must have room for any formula");

static bool is_float_for_kernels(exint_type type) { return type == EXINT_FLOAT32 || exint_is_half(type); }

bool exint_gpu_supports_each(const exint_step *step) {
    const exint_each *each = &((const exint_each_step *)step->params)->each;
    switch (each->operation) {
    case EXINT_EACH_FUNCTION: return step->in->form.type == EXINT_FLOAT32 && exint_has_float_form(each->function);
    case EXINT_EACH_CODED_FUNCTION: return exint_has_float_form(each->function);
    case EXINT_EACH_FORMULA:
        for (size_t i = 0; i < each->formula->count; i++)
            if (!exint_has_float_form(each->formula->terms[i].function)) return false;
        return true;
    case EXINT_EACH_CAST:
        return is_float_for_kernels(each->cast.to) &&
               (is_float_for_kernels(each->cast.from) || exint_is_code(each->cast.from));
    case EXINT_EACH_QUANTIZE:
    case EXINT_EACH_DEQUANTIZE:
    case EXINT_EACH_LOOK_UP:
    case EXINT_EACH_FLIP:
    case EXINT_EACH_ADD_CODES: return true;
    default: return false;
    }
}

/* Gives views, of the output and then of the inputs, their data, types and strides. */
static void place_views(const exint_step *step, const exint_loop *loop, size_t *shape, exint_cuda_view *const *views) {
    for (size_t i = 0; i < loop->operands; i++) {
        const exint_view *own = i == 0 ? step->out : &step->in[i - 1];
        views[i]->data = exint_device_data(own);
        views[i]->type = own->form.type;
    }
    exint_gpu_follow_loop(loop, shape, views);
}

static exint_status run_map(const exint_step *step, const exint_loop *loop, exint_cuda_map map, void *stream,
                            exint_error *error) {
    map.rank = loop->rank;
    place_views(step, loop, map.shape, (exint_cuda_view *[]){&map.y, &map.a, &map.b});
    return exint_gpu_call(map, error, &map, stream);
}

static exint_cuda_view coded(const exint_coding *coding) {
    return (exint_cuda_view){.scale = coding->scale, .codes = coding->codes};
}

/* The side that is float ignores the coding. */
static exint_cuda_map conversion(const exint_coding *coding) {
    return (exint_cuda_map){.function = EXINT_CUDA_CONVERT, .y = coded(coding), .a = coded(coding)};
}

static exint_cuda_map map_of(const exint_each *each) {
    switch (each->operation) {
    case EXINT_EACH_QUANTIZE:
    case EXINT_EACH_DEQUANTIZE: return conversion(&each->coding);
    case EXINT_EACH_CAST: return conversion(&(exint_coding){.scale = 1});
    case EXINT_EACH_ADD_CODES: return (exint_cuda_map){.function = EXINT_CUDA_ADD_CODES, .add = each->add.add};
    default: {
        assert(each->operation == EXINT_EACH_LOOK_UP || each->operation == EXINT_EACH_FLIP);
        exint_cuda_map map = {.function = EXINT_CUDA_LOOK_UP};
        memcpy(map.table, each->table->table, sizeof map.table);
        return map;
    }
    }
}

static exint_cuda_operand constant(float number) {
    return (exint_cuda_operand){.place = EXINT_CUDA_CONSTANT, .constant = number};
}

/* A device has fewer inputs, and leaves the last term's result in its first temporary. */
static int place_of(int8_t place) {
    if (place == EXINT_FORMULA_OUTPUT) return EXINT_CUDA_INPUTS;
    return place < EXINT_FORMULA_INPUTS ? place : place - EXINT_FORMULA_INPUTS + EXINT_CUDA_INPUTS;
}

/* The coefficients follow a single operand, as exint_function_of has them. */
static exint_cuda_term term_of(const exint_term *term) {
    exint_cuda_term result = {.function = term->function,
                              .operands = {[1] = constant(term->coefficients.alpha), constant(term->coefficients.beta)},
                              .precision = term->coefficients.precision,
                              .result = place_of(term->place)};
    for (size_t i = 0; i < term->count; i++) {
        const exint_term_operand *operand = &term->operands[i];
        result.operands[i] = operand->place == EXINT_NO_PLACE ? constant(operand->number)
                                                              : (exint_cuda_operand){.place = place_of(operand->place)};
    }
    return result;
}

static exint_cuda_formula formula_of(const exint_each *each, size_t inputs) {
    exint_cuda_formula result = {0};
    if (each->operation == EXINT_EACH_FORMULA) {
        for (size_t i = 0; i < each->formula->count; i++)
            result.terms[result.term_count++] = term_of(&each->formula->terms[i]);
        return result;
    }
    exint_term only = {.function = each->function, .count = inputs, .place = EXINT_FORMULA_OUTPUT};
    for (size_t i = 0; i < inputs; i++) only.operands[i].place = (int8_t)i;
    if (each->operation == EXINT_EACH_FUNCTION) {
        only.coefficients = each->coefficients;
    } else {
        result.y = coded(&each->coded.y);
        result.x[0] = coded(&each->coded.a);
        result.x[1] = coded(&each->coded.b);
    }
    result.terms[result.term_count++] = term_of(&only);
    return result;
}

exint_status exint_gpu_run_each(const exint_step *step, void *stream, exint_error *error) {
    const exint_each_step *p = step->params;
    exint_each_operation operation = p->each.operation;
    if (operation != EXINT_EACH_FUNCTION && operation != EXINT_EACH_CODED_FUNCTION && operation != EXINT_EACH_FORMULA)
        return run_map(step, &p->loop, map_of(&p->each), stream, error);
    exint_cuda_formula formula = formula_of(&p->each, step->in_count);
    formula.rank = p->loop.rank;
    place_views(step, &p->loop, formula.shape,
                (exint_cuda_view *[]){&formula.y, &formula.x[0], &formula.x[1], &formula.x[2]});
    return exint_gpu_call(evaluate, error, &formula, stream);
}

exint_status exint_gpu_run_copy(const exint_step *step, void *stream, exint_error *error) {
    return run_map(step, step->params, (exint_cuda_map){.function = EXINT_CUDA_COPY}, stream, error);
}

exint_status exint_gpu_run_quantize_planes(const exint_step *step, void *stream, exint_error *error) {
    exint_loop loop = exint_loop_over(step->out, step->in, 1);
    return run_map(step, &loop, conversion(step->params), stream, error);
}

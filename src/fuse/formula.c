/* A run of elementwise steps on large float32 tensors, such as a GELU that is spelt out, becomes one step that goes
 * through memory once. Exact: the same functions are applied to the same numbers.
 *
 * A step takes in the writer of an input that only it reads. A result with several readers is therefore taken in once
 * those have become one step. */
#include "fuse/fusion.h"
#include "fuse/writers.h"
#include "steps/each.h"

#include <string.h>

/* The formula that would replace two steps. */
typedef struct {
    exint_formula formula;
    const exint_view *inputs[EXINT_FORMULA_INPUTS];
    bool fits; /* within the limits of ops/formula.h */
} merging;

/* The step that wrote an input as it is read here, unless its result has to be stored anyway. */
static exint_step *absorbable_writer(const exint_step *step, const exint_view *input) {
    exint_step *writer = input->buffer->writer;
    if (!exint_is_each_of_floats(writer) || input->buffer->outlives_run ||
        !exint_shape_equal(&input->shape, &step->out->shape) || !exint_is_same_view(input, writer->out))
        return NULL;
    return exint_readings_like(step, input) == input->buffer->readers ? writer : NULL;
}

static exint_term_operand operand_for(merging *m, const exint_view *view) {
    exint_term_operand operand = {.place = EXINT_NO_PLACE, .term = EXINT_NO_TERM};
    if (exint_is_known(view) && exint_view_count(view) == 1) {
        operand.number = *(const float *)exint_view_data(view);
        return operand;
    }
    for (operand.place = 0; (size_t)operand.place < m->formula.inputs; operand.place++)
        if (exint_is_same_view(m->inputs[operand.place], view)) return operand;
    m->fits &= m->formula.inputs < EXINT_FORMULA_INPUTS;
    if (m->fits) m->inputs[m->formula.inputs++] = view;
    return operand;
}

/* Appends a step's work. Where it reads `written`, it gets the result of the terms so far. */
static void add_terms(merging *m, const exint_step *step, const exint_buffer *written) {
    const exint_each_step *params = step->params;
    const int8_t earlier = (int8_t)m->formula.count;
    exint_term single = {.function = params->each.function,
                         .coefficients = params->each.coefficients,
                         .row = params->row,
                         .count = step->in_count};
    exint_term_operand given[EXINT_FORMULA_INPUTS] = {0};
    for (size_t i = 0; i < step->in_count; i++) {
        single.operands[i] = (exint_term_operand){.place = (int8_t)i, .term = EXINT_NO_TERM};
        given[i] = step->in[i].buffer == written ? (exint_term_operand){.term = (int8_t)(earlier - 1)}
                                                 : operand_for(m, &step->in[i]);
    }
    const exint_formula *own = params->each.operation == EXINT_EACH_FORMULA ? params->each.formula : NULL;
    size_t count = own ? own->count : 1;
    m->fits &= m->formula.count + count <= EXINT_FORMULA_TERMS;
    for (size_t t = 0; m->fits && t < count; t++) {
        exint_term *term = &m->formula.terms[m->formula.count++];
        *term = own ? own->terms[t] : single;
        for (exint_term_operand *operand = term->operands; operand < term->operands + term->count; operand++)
            if (operand->term != EXINT_NO_TERM)
                operand->term = (int8_t)(operand->term + earlier);
            else if (operand->place != EXINT_NO_PLACE)
                *operand = given[operand->place];
    }
}

static bool merge(const exint_builder *builder, const exint_step *writer, const exint_step *step, merging *m) {
    m->formula.kernels = exint_formula_kernels_for(builder->options.context->isa);
    m->formula.inputs = m->formula.count = 0;
    m->fits = true;
    add_terms(m, writer, NULL);
    add_terms(m, step, writer->out->buffer);
    return m->fits && exint_complete_formula(&m->formula);
}

static void count_readings(const exint_step *step, ptrdiff_t change) {
    for (size_t i = 0; i < step->in_count; i++) step->in[i].buffer->readers += (size_t)change;
}

/* A formula has room for all its inputs, so the next merging can use its memory again. */
typedef struct {
    exint_formula formula;
    exint_view inputs[EXINT_FORMULA_INPUTS];
} merged;

static merged *memory_of(const exint_step *step) {
    const exint_each *each = exint_step_applies(step, EXINT_EACH_FORMULA);
    return each ? (merged *)each->formula : NULL;
}

static exint_status absorb(exint_builder *builder, exint_step *writer, exint_step *step, const merging *m,
                           exint_error *error) {
    merged *kept = memory_of(step) ? memory_of(step) : memory_of(writer);
    if (!kept) EXINT_TRY(exint_arena_take(&builder->arena, 1, sizeof *kept, (void *)&kept, error));
    EXINT_TRY(exint_join_nodes(builder, step, writer, error));
    count_readings(writer, -1);
    count_readings(step, -1);
    exint_view inputs[EXINT_FORMULA_INPUTS];
    for (size_t i = 0; i < m->formula.inputs; i++) inputs[i] = *m->inputs[i];
    kept->formula = m->formula;
    step->in_count = m->formula.inputs;
    step->in = memcpy(kept->inputs, inputs, step->in_count * sizeof *inputs);
    count_readings(step, 1);
    exint_set_each(step, builder->options.context,
                   &(exint_each){.operation = EXINT_EACH_FORMULA, .formula = &kept->formula});
    exint_builder_drop(builder, writer);
    return EXINT_OK;
}

exint_status exint_fuse_formula(exint_builder *builder, exint_step *step, exint_error *error) {
    if (!exint_is_worth_a_formula(step)) return EXINT_OK;
    for (size_t i = 0; i < step->in_count;) {
        exint_step *writer = absorbable_writer(step, &step->in[i++]);
        merging m;
        if (!writer || !merge(builder, writer, step, &m)) continue;
        EXINT_TRY(absorb(builder, writer, step, &m, error));
        i = 0;
    }
    return EXINT_OK;
}

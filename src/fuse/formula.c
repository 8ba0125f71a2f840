/* A run of elementwise steps on large float32 tensors, such as a GELU that is spelt out, becomes one step that goes
 * through memory once. On the CPU it takes in the DQs before it and the Q after it too. Exact: the same functions are
 * applied to the same numbers.
 *
 * A step takes in the writer of an input that only it reads. A result with several readers is therefore taken in once
 * those have become one step. But a DQ costs less than reading its result, so each reader does that for itself. */
#include "fuse/fusion.h"
#include "fuse/step_terms.h"
#include "fuse/writers.h"

#include <string.h>

/* The formula that would replace a step, and perhaps the writer of one of its inputs. */
typedef struct {
    exint_formula formula;
    const exint_view *inputs[EXINT_FORMULA_INPUTS];
    bool is_for_device;
    bool fits; /* within the limits of ops/formula.h */
} merging;

static bool reads_alone(const exint_step *step, const exint_view *input) {
    return exint_readings_like(step, input) == input->buffer->readers;
}

/* The step that wrote an input's floats as they are read here, unless they have to be stored anyway. */
static exint_step *absorbable_writer(const exint_step *step, const exint_view *input) {
    exint_step *writer = input->buffer->writer;
    if (!exint_step_is(writer, EXINT_STEP_EACH) || input->form.type != EXINT_FLOAT32 || input->buffer->outlives_run ||
        !exint_shape_equal(&input->shape, &step->out->shape) || !exint_is_same_view(input, writer->out))
        return NULL;
    return reads_alone(step, input) || exint_step_dequantizes(writer) ? writer : NULL;
}

static exint_term_operand operand_for(merging *m, const exint_view *view) {
    exint_term_operand operand = {.place = EXINT_NO_PLACE, .term = EXINT_NO_TERM};
    if (exint_is_known(view) && exint_view_count(view) == 1 && view->form.type == EXINT_FLOAT32) {
        operand.number = *(const float *)exint_view_data(view);
        return operand;
    }
    for (operand.place = 0; (size_t)operand.place < m->formula.inputs; operand.place++)
        if (exint_is_same_view(m->inputs[operand.place], view)) return operand;
    m->fits &= m->formula.inputs < (m->is_for_device ? EXINT_DEVICE_FORMULA_INPUTS : (size_t)EXINT_FORMULA_INPUTS);
    if (m->fits) m->inputs[m->formula.inputs++] = view;
    return operand;
}

/* Appends a step's work. Where it reads `written`, which may be NULL, it gets the result of the terms so far. */
static void add_terms(merging *m, const exint_step *step, const exint_view *written) {
    exint_term own[EXINT_FORMULA_TERMS];
    const size_t earlier = m->formula.count, count = exint_spell_step(step, own);
    m->fits &=
        count && earlier + count <= (m->is_for_device ? EXINT_DEVICE_FORMULA_TERMS : (size_t)EXINT_FORMULA_TERMS);
    for (size_t t = 0; m->fits && t < count; t++) {
        exint_term *term = &m->formula.terms[m->formula.count++];
        *term = own[t];
        m->fits &= !m->is_for_device || term->kind == EXINT_TERM_FUNCTION;
        for (exint_term_operand *operand = term->operands; operand < term->operands + term->count; operand++)
            if (operand->term != EXINT_NO_TERM)
                operand->term = (int8_t)(operand->term + (int)earlier);
            else if (operand->place == EXINT_NO_PLACE)
                continue;
            else if (written && exint_is_same_view(&step->in[operand->place], written))
                *operand = (exint_term_operand){.term = (int8_t)(earlier - 1)};
            else
                *operand = operand_for(m, &step->in[operand->place]);
    }
}

/* `writer` may be NULL. */
static bool merge(const exint_builder *builder, const exint_step *writer, const exint_step *step, merging *m) {
    m->formula.kernels = exint_formula_kernels_for(builder->options.context->isa);
    m->formula.inputs = m->formula.count = 0;
    m->is_for_device = builder->options.queue;
    m->fits = true;
    if (writer) add_terms(m, writer, NULL);
    add_terms(m, step, writer ? writer->out : NULL);
    if (m->fits) exint_gather_swishes(builder->options.context, &m->formula);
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

/* A formula is shown by the name of its last node, but not by that of a mere conversion. */
static exint_status inherit_nodes(exint_builder *builder, exint_step *writer, exint_step *step, exint_error *error) {
    if (step->op && !writer->op) {
        const exint_node *converting = step->node;
        step->node = writer->node;
        step->op = NULL;
        writer->node = converting;
    }
    if (!step->why_float) step->why_float = writer->why_float;
    return writer->op && writer->node->op != EXINT_OP_CONVERT ? EXINT_OK
                                                              : exint_join_nodes(builder, step, writer, error);
}

/* `kept` is NULL, or the memory of a formula that is no longer needed. */
static exint_status become(exint_builder *builder, exint_step *step, const merging *m, merged *kept,
                           exint_error *error) {
    if (!kept) EXINT_TRY(exint_arena_take_raw(&builder->arena, sizeof *kept, (void *)&kept, error));
    count_readings(step, -1);
    exint_view inputs[EXINT_FORMULA_INPUTS];
    for (size_t i = 0; i < m->formula.inputs; i++) inputs[i] = *m->inputs[i];
    kept->formula = m->formula;
    step->in_count = m->formula.inputs;
    step->in = memcpy(kept->inputs, inputs, step->in_count * sizeof *inputs);
    count_readings(step, 1);
    exint_set_each(step, builder->options.context,
                   &(exint_each){.operation = EXINT_EACH_FORMULA, .formula = &kept->formula});
    return EXINT_OK;
}

static exint_status absorb(exint_builder *builder, exint_step *writer, exint_step *step, const merging *m,
                           exint_error *error) {
    if (!reads_alone(step, writer->out)) return become(builder, step, m, memory_of(step), error);
    EXINT_TRY(inherit_nodes(builder, writer, step, error));
    count_readings(writer, -1);
    exint_builder_drop(builder, writer);
    return become(builder, step, m, memory_of(step) ? memory_of(step) : memory_of(writer), error);
}

/* Whether it is quicker as a formula even if it takes in no other step. A Q then suits ops/activation.h. */
static bool gains_alone(const exint_step *step) {
    return exint_step_applies(step, EXINT_EACH_CODED_FUNCTION) ||
           (exint_step_applies(step, EXINT_EACH_QUANTIZE_BY) &&
            exint_step_is(step->in->buffer->writer, EXINT_STEP_PRODUCT));
}

exint_status exint_fuse_formula(exint_builder *builder, exint_step *step, exint_error *error) {
    if (!exint_is_worth_fusing(step)) return EXINT_OK;
    merging m;
    if (gains_alone(step) && merge(builder, NULL, step, &m)) EXINT_TRY(become(builder, step, &m, NULL, error));
    for (size_t i = 0; i < step->in_count;) {
        exint_step *writer = absorbable_writer(step, &step->in[i++]);
        if (!writer || !merge(builder, writer, step, &m)) continue;
        EXINT_TRY(absorb(builder, writer, step, &m, error));
        i = 0;
    }
    return EXINT_OK;
}

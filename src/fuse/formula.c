/* A run of elementwise steps on large float32 tensors, such as a GELU that is spelt out, becomes one step that goes
 * through memory once. Exact: the same rows run on the same numbers, a chunk at a time.
 *
 * A step copies the terms of those that wrote its inputs. They are left alone, and go if nothing else reads them. */
#include "fuse/fusion.h"
#include "steps/each.h"

#include <string.h>

/* The formula that would replace a step. */
typedef struct {
    const exint_step *step;
    exint_formula formula;
    exint_view inputs[EXINT_FORMULA_INPUTS];
    exint_node_link *joined;
    bool fits; /* within the limits of ops/formula.h */
    exint_arena *arena;
    exint_error *error;
} merging;

static bool is_on_floats(const exint_step *step) {
    bool is_function = exint_step_applies(step, EXINT_EACH_FUNCTION) || exint_step_applies(step, EXINT_EACH_FORMULA);
    if (!is_function || step->out->form.type != EXINT_FLOAT32) return false;
    for (size_t i = 0; i < step->in_count; i++)
        if (step->in[i].form.type != EXINT_FLOAT32) return false;
    return true;
}

/* The step that wrote an input as it is read here, unless its result has to be stored anyway. */
static const exint_step *absorbable_writer(const exint_step *step, const exint_view *input) {
    const exint_step *writer = input->buffer->writer;
    if (!is_on_floats(writer) || input->offset != writer->out->offset || !exint_same_layout(input, writer->out) ||
        !exint_shape_equal(&input->shape, &step->out->shape))
        return NULL;
    size_t readings = input->buffer->earlier_readers;
    for (size_t i = 0; i < step->in_count; i++) readings += step->in[i].buffer == input->buffer;
    if (readings > 1) return NULL;
    const exint_node *node = writer->node;
    return node == step->node || (node && node->output_count == 1 && node->outputs->value->use_count == 1) ? writer
                                                                                                           : NULL;
}

static exint_status add_input(merging *m, const exint_view *view, exint_term_operand *operand) {
    *operand = (exint_term_operand){0};
    if (exint_is_known(view) && exint_view_count(view) == 1) {
        float *copies;
        EXINT_TRY(exint_arena_take(m->arena, EXINT_CHUNK, sizeof *copies, (void *)&copies, m->error));
        for (size_t i = 0; i < EXINT_CHUNK; i++) copies[i] = *(const float *)exint_view_data(view);
        operand->constant = copies;
        return EXINT_OK;
    }
    for (const exint_view *known = m->inputs; operand->place < m->formula.inputs; known++, operand->place++)
        if (known->buffer == view->buffer && known->offset == view->offset && exint_same_layout(known, view))
            return EXINT_OK;
    m->fits &= m->formula.inputs < EXINT_FORMULA_INPUTS;
    if (m->fits) m->inputs[m->formula.inputs++] = *view;
    return EXINT_OK;
}

/* Appends a step's work on those operands, which leaves its result in `temporary` and uses no lower one. */
static void add_terms(merging *m, const exint_step *step, const exint_term_operand *operands, size_t temporary) {
    const exint_each_step *params = step->params;
    bool is_formula = params->each.operation == EXINT_EACH_FORMULA;
    const exint_term single = {.function = params->each.function,
                               .coefficients = params->each.coefficients,
                               .row = params->row,
                               .count = step->in_count,
                               .operands = {{.place = 0}, {.place = 1}, {.place = 2}}};
    const exint_term *terms = is_formula ? params->each.formula->terms : &single;
    size_t count = is_formula ? params->each.formula->count : 1;
    for (size_t t = 0; t < count; t++) {
        exint_term term = terms[t];
        term.temporary += temporary;
        for (exint_term_operand *operand = term.operands; operand < term.operands + term.count; operand++)
            if (operand->place >= EXINT_FORMULA_INPUTS)
                operand->place += temporary;
            else if (!operand->constant)
                *operand = operands[operand->place];
        m->fits &= m->formula.count < EXINT_FORMULA_TERMS && term.temporary < EXINT_FORMULA_TEMPORARIES;
        if (m->fits) m->formula.terms[m->formula.count++] = term;
    }
}

static exint_status note(merging *m, const exint_node *node) {
    if (node == m->step->node || (m->joined && m->joined->node == node)) return EXINT_OK;
    exint_node_link *link;
    EXINT_TRY(exint_arena_take(m->arena, 1, sizeof *link, (void *)&link, m->error));
    *link = (exint_node_link){.node = node, .next = m->joined};
    m->joined = link;
    return EXINT_OK;
}

static exint_status absorb(merging *m, const exint_step *writer, size_t temporary) {
    exint_term_operand operands[EXINT_FORMULA_INPUTS] = {0};
    for (size_t i = 0; i < writer->in_count; i++) EXINT_TRY(add_input(m, &writer->in[i], &operands[i]));
    add_terms(m, writer, operands, temporary);
    for (const exint_node_link *link = writer->joined; link; link = link->next) EXINT_TRY(note(m, link->node));
    return note(m, writer->node);
}

exint_status exint_fuse_formula(exint_builder *builder, exint_step *step, exint_error *error) {
    enum { LEAST_ELEMENTS = 16 << 10 }; /* fewer stay in the cache anyway */
    if (!is_on_floats(step) || exint_view_count(step->out) < LEAST_ELEMENTS) return EXINT_OK;
    const exint_step *writers[EXINT_FORMULA_INPUTS] = {0};
    bool has_writers = false;
    for (size_t i = 0; i < step->in_count; i++) {
        writers[i] = absorbable_writer(step, &step->in[i]);
        has_writers |= writers[i] != NULL;
    }
    if (!has_writers) return EXINT_OK;

    merging m = {.step = step, .fits = true, .arena = &builder->arena, .error = error};
    exint_term_operand operands[EXINT_FORMULA_INPUTS] = {0};
    for (size_t i = 0, temporaries = 0; i < step->in_count; i++) {
        operands[i].place = EXINT_FORMULA_INPUTS + temporaries;
        EXINT_TRY(writers[i] ? absorb(&m, writers[i], temporaries++) : add_input(&m, &step->in[i], &operands[i]));
    }
    add_terms(&m, step, operands, 0);
    if (!m.fits) return EXINT_OK;

    exint_formula *formula;
    EXINT_TRY(exint_arena_take(m.arena, 1, sizeof *formula, (void *)&formula, error));
    *formula = m.formula;
    EXINT_TRY(exint_arena_take(m.arena, formula->inputs, sizeof *step->in, (void *)&step->in, error));
    memcpy(step->in, m.inputs, formula->inputs * sizeof *step->in);
    step->in_count = formula->inputs;
    step->joined = m.joined;
    exint_set_each(step, builder->options.context, &(exint_each){.operation = EXINT_EACH_FORMULA, .formula = formula});
    return EXINT_OK;
}

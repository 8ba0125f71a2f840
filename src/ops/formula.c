#include "ops/formula.h"

#include "base/size.h"

#include <string.h>

/* Puts the result of the term before first, where that changes nothing but the payload of a NaN. */
static void commute(exint_term *term, int before) {
    bool commutes = term->function == EXINT_FN_ADD || term->function == EXINT_FN_MUL;
    exint_term_operand *operands = term->operands, first = operands[0];
    if (!commutes || (first.place != EXINT_NO_PLACE && (before < 0 || operands[1].term != before))) return;
    operands[0] = operands[1];
    operands[1] = first;
}

static void find_chains(exint_formula *f, int *last_readers) {
    for (int t = 0; t < (int)f->count; t++) {
        exint_term *term = &f->terms[t];
        commute(term, t - 1);
        term->continues = t > 0 && term->operands->term == t - 1 && exint_can_chain(term) && exint_can_chain(term - 1);
        term->is_stored = t + 1 == (int)f->count;
        for (size_t i = 0; i < term->count; i++) {
            int source = (int)term->operands[i].term;
            if (source == EXINT_NO_TERM) continue;
            last_readers[source] = t;
            f->terms[source].is_stored |= i > 0 || !term->continues;
        }
    }
}

bool exint_complete_formula(exint_formula *formula) {
    int last_readers[EXINT_FORMULA_TERMS] = {0}, held_until[EXINT_FORMULA_TEMPORARIES] = {0};
    find_chains(formula, last_readers);
    memset(formula->sizes, sizeof(float), sizeof formula->sizes);
    for (int t = 0; t < (int)formula->count; t++) {
        exint_term *term = &formula->terms[t];
        for (exint_term_operand *operand = term->operands; operand < term->operands + term->count; operand++)
            if (operand->term != EXINT_NO_TERM) operand->place = formula->terms[operand->term].place;
        int vacant = 0;
        while (vacant < EXINT_FORMULA_TEMPORARIES && held_until[vacant] > t) vacant++;
        if (vacant == EXINT_FORMULA_TEMPORARIES) return false;
        held_until[vacant] = last_readers[t];
        term->place = (int8_t)(t + 1 == (int)formula->count ? EXINT_FORMULA_OUTPUT : EXINT_FORMULA_INPUTS + vacant);
        if (term->kind == EXINT_TERM_DEQUANTIZE) formula->sizes[term->operands->place] = 1;
        if (term->kind == EXINT_TERM_QUANTIZE) formula->sizes[EXINT_FORMULA_OUTPUT] = 1;
    }
    return true;
}

static void apply_row(size_t count, const exint_term *term, void *const *places) {
    float copies[EXINT_TERM_OPERANDS][EXINT_CHUNK];
    const void *operands[EXINT_TERM_OPERANDS];
    for (size_t i = 0; i < term->count; i++) {
        const exint_term_operand operand = term->operands[i];
        operands[i] = operand.place == EXINT_NO_PLACE ? copies[i] : places[operand.place];
        for (size_t j = 0; operand.place == EXINT_NO_PLACE && j < count; j++) copies[i][j] = operand.number;
    }
    term->row(count, places[term->place], operands, &term->coefficients);
}

void exint_formula_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_formula *formula = params;
    const exint_term *end = formula->terms + formula->count;
    _Alignas(EXINT_CACHE_LINE) float temporaries[EXINT_FORMULA_TEMPORARIES][EXINT_CHUNK];
    void *places[EXINT_FORMULA_OUTPUT + 1] = {0};
    for (size_t i = 0; i < EXINT_FORMULA_TEMPORARIES; i++) places[EXINT_FORMULA_INPUTS + i] = temporaries[i];
    for (size_t done = 0; done < count; done += EXINT_CHUNK) {
        size_t some = exint_min(EXINT_CHUNK, count - done);
        for (size_t i = 0; i < formula->inputs; i++) places[i] = (char *)x[i] + done * formula->sizes[i];
        places[EXINT_FORMULA_OUTPUT] = (char *)y + done * formula->sizes[EXINT_FORMULA_OUTPUT];
        for (const exint_term *term = formula->terms, *next; term < end; term = next) {
            for (next = term; next < end && exint_can_chain(next);) next++;
            if (next > term)
                formula->kernels->chain(some, term, (size_t)(next - term), places);
            else
                apply_row(some, next++, places);
        }
    }
}

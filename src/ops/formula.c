#include "ops/formula.h"

#include "base/size.h"

void exint_formula_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_formula *formula = params;
    _Alignas(EXINT_CACHE_LINE) float temporaries[EXINT_FORMULA_TEMPORARIES][EXINT_CHUNK];
    const float *places[EXINT_FORMULA_INPUTS + EXINT_FORMULA_TEMPORARIES] = {0};
    for (size_t i = 0; i < EXINT_FORMULA_TEMPORARIES; i++) places[EXINT_FORMULA_INPUTS + i] = temporaries[i];
    for (size_t done = 0; done < count; done += EXINT_CHUNK) {
        for (size_t i = 0; i < formula->inputs; i++) places[i] = (const float *)x[i] + done;
        for (size_t t = 0; t < formula->count; t++) {
            const exint_term *term = &formula->terms[t];
            const void *operands[EXINT_FORMULA_INPUTS];
            for (size_t i = 0; i < term->count; i++)
                operands[i] = term->operands[i].constant ? term->operands[i].constant : places[term->operands[i].place];
            float *result = t + 1 == formula->count ? (float *)y + done : temporaries[term->temporary];
            term->row(exint_min(EXINT_CHUNK, count - done), result, operands, &term->coefficients);
        }
    }
}

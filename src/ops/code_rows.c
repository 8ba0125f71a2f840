#include "ops/code_rows.h"

#include "base/size.h"

void exint_quantize_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_coding *p = params;
    p->kernels->quantize(count, x[0], p->scale, p->codes, exint_type_size(p->type), y);
}

void exint_dequantize_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_coding *p = params;
    p->kernels->dequantize(count, p->type, x[0], p->scale, p->codes.zero, y);
}

void exint_look_up_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_table_params *p = params;
    p->kernels->look_up(count, x[0], p->table, y);
}

void exint_flip_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_table_params *p = params;
    p->kernels->gather(1, count, x[0], count, p->table[0], y);
}

void exint_add_codes_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_add_row_params *p = params;
    p->kernels->add(count, x[0], x[1], &p->add, y);
}

void exint_coded_function_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_coded_function *p = params;
    _Alignas(EXINT_CACHE_LINE) float a[EXINT_CHUNK], b[EXINT_CHUNK];
    const void *reals[] = {a, b};
    for (size_t i = 0; i < count; i += EXINT_CHUNK) {
        size_t n = exint_min(EXINT_CHUNK, count - i);
        const void *codes[] = {(const char *)x[0] + i * exint_type_size(p->a.type),
                               (const char *)x[1] + i * exint_type_size(p->b.type)};
        exint_dequantize_row(n, a, &codes[0], &p->a);
        if (p->b.type == EXINT_FLOAT32)
            reals[1] = codes[1];
        else
            exint_dequantize_row(n, b, &codes[1], &p->b);
        p->function(n, a, reals, NULL);
        exint_quantize_row(n, (char *)y + i * exint_type_size(p->y.type), reals, &p->y);
    }
}

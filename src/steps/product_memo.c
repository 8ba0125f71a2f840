/* What a product has for each output channel depends on no shape, so the model keeps it for all its plans. */
#include "steps/product_terms.h"

#include <string.h>

typedef struct {
    exint_epilogue epilogue;
    const int32_t *weight_zeros;
    size_t weight_zero_count;
    char arrays[];
} memo;

enum { ELEMENT_BYTES = 4 }; /* in each of the arrays */

/* A kind may make a quant of its own, which goes with the plan. */
static bool quant_lasts(const exint_node *node, const exint_quant *quant) {
    bool lasts = !quant || quant == node->outputs->quant;
    for (size_t i = 0; !lasts && i < node->input_count; i++) lasts = quant == node->inputs[i].quant;
    return lasts;
}

/* Whether its address, form and count of elements tell its contents for good. */
static bool list_lasts(const exint_node *node, const exint_view *view) {
    return !view || (view->buffer->kind == EXINT_BUFFER_LASTING && quant_lasts(node, view->form.quant) &&
                     exint_view_is_packed(view, exint_row_major()));
}

static uint64_t address_of(const exint_view *view) { return view ? (uintptr_t)exint_view_data(view) : 0; }

static uint64_t storage_of(exint_element_form form) { return (uint64_t)form.type << 1 | form.shifted; }

static uint64_t extent_of(const exint_view *view) {
    return view ? (uint64_t)exint_view_count(view) << 8 | storage_of(view->form) : 0;
}

static uint64_t bits_of(float a, float b) {
    const float pair[] = {a, b};
    uint64_t bits;
    memcpy(&bits, pair, sizeof bits);
    return bits;
}

/* Copies an array, unless it is NULL, to *next. */
static const void *keep_array(char **next, const void *array, size_t count) {
    if (!array) return NULL;
    const void *copy = memcpy(*next, array, count * ELEMENT_BYTES);
    *next += count * ELEMENT_BYTES;
    return copy;
}

static size_t bound_count(const exint_product_terms *terms) {
    return terms->epilogue.lows ? terms->y.form.quant->bound_count : 0;
}

static size_t memo_bytes(const exint_product_terms *terms) {
    const exint_epilogue *e = &terms->epilogue;
    size_t by_channel = (size_t)(e->bias != NULL) + (e->scales != NULL) + (e->offsets != NULL);
    return sizeof(memo) +
           ELEMENT_BYTES * (by_channel * terms->channels + 2 * bound_count(terms) + terms->weight_zero_count);
}

static exint_status write_memo(const void *job, void *memory, exint_error *error) {
    (void)error;
    const exint_product_terms *terms = job;
    memo *made = memory;
    exint_epilogue *e = memcpy(&made->epilogue, &terms->epilogue, sizeof *e);
    char *next = made->arrays;
    e->bias = keep_array(&next, e->bias, terms->channels);
    e->scales = keep_array(&next, e->scales, terms->channels);
    e->offsets = keep_array(&next, e->offsets, terms->channels);
    e->lows = keep_array(&next, e->lows, bound_count(terms));
    e->highs = keep_array(&next, e->highs, bound_count(terms));
    made->weight_zeros = keep_array(&next, terms->weight_zeros, terms->weight_zero_count);
    made->weight_zero_count = terms->weight_zero_count;
    return EXINT_OK;
}

exint_status exint_set_channels_once(exint_call *call, exint_product_terms *terms, exint_channel_setter *set,
                                     const exint_view *zeros, const exint_view *scales) {
    exint_store *store = call->builder->options.store;
    const exint_node *node = call->node;
    const exint_element_form x = terms->x.form, w = terms->w.form, y = terms->y.form;
    terms->lasts = store && terms->w.buffer->kind == EXINT_BUFFER_LASTING && quant_lasts(node, x.quant) &&
                   quant_lasts(node, w.quant) && quant_lasts(node, y.quant) && list_lasts(node, terms->bias) &&
                   list_lasts(node, zeros) && list_lasts(node, scales);
    if (!terms->lasts) return set(call, terms);

    const uint64_t key[] = {(uintptr_t)set,
                            (uintptr_t)x.quant,
                            (uintptr_t)w.quant,
                            (uintptr_t)y.quant,
                            terms->bias ? (uintptr_t)terms->bias->form.quant : 0,
                            storage_of(w) << 8 | storage_of(y),
                            terms->channels,
                            terms->outputs_per_input,
                            bits_of(terms->alpha, terms->beta),
                            address_of(terms->bias),
                            extent_of(terms->bias),
                            address_of(zeros),
                            extent_of(zeros),
                            address_of(scales),
                            extent_of(scales)};
    const char *found = exint_store_recall(store, key, sizeof key);
    if (!found) {
        EXINT_TRY(set(call, terms));
        EXINT_TRY(
            exint_store_packed(store, key, sizeof key, memo_bytes(terms), write_memo, terms, &found, call->error));
    }
    const memo *kept = (const memo *)found;
    memcpy(&terms->epilogue, &kept->epilogue, sizeof terms->epilogue);
    terms->weight_zeros = kept->weight_zeros;
    terms->weight_zero_count = kept->weight_zero_count;
    return EXINT_OK;
}

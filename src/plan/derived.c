#include "plan/derived.h"

struct exint_derived {
    exint_view from, to;
    struct exint_derived *next;
};

static bool same_form(exint_element_form a, exint_element_form b) {
    return a.type == b.type && a.shifted == b.shifted && exint_quant_equal(a.quant, b.quant);
}

const exint_view *exint_recall(const exint_view *from, exint_element_form form, const exint_order *order) {
    enum { MOST_RECENT = 8 }; /* keeps planning linear, however many slices a buffer has */
    const struct exint_derived *at = from->buffer->derived;
    for (int i = 0; at && i < MOST_RECENT; i++, at = at->next)
        if (at->from.offset == from->offset && exint_same_layout(&at->from, from) &&
            same_form(at->from.form, from->form) && same_form(at->to.form, form) &&
            (!order || exint_view_is_packed(&at->to, *order)))
            return &at->to;
    return NULL;
}

exint_status exint_remember(exint_call *call, const exint_view *from, const exint_view *derived) {
    if (exint_is_known(derived)) return EXINT_OK; /* its memory may soon be freed */
    struct exint_derived *entry;
    EXINT_TRY(exint_take(call, 1, sizeof *entry, (void *)&entry));
    *entry = (struct exint_derived){.from = *from, .to = *derived, .next = from->buffer->derived};
    from->buffer->derived = entry;
    return EXINT_OK;
}

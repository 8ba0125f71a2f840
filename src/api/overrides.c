#include "api/overrides.h"

#include "base/lock.h"

#include <string.h>

typedef struct exint_variant {
    exint_graph graph;
    struct exint_variant *next;
    size_t count, overridden[];
} variant;

static exint_binding *bindings_of(const exint_session *session) {
    return session->inputs + session->model->graph.input_count;
}

static void insert(exint_session *session, size_t at, size_t index) {
    exint_binding *bindings = bindings_of(session);
    for (size_t i = session->overridden_count++; i > at; i--) {
        bindings[i] = bindings[i - 1];
        session->overridden[i] = session->overridden[i - 1];
    }
    bindings[at] = (exint_binding){0};
    session->overridden[at] = index;
}

static void withdraw(exint_session *session, size_t at) {
    exint_binding *bindings = bindings_of(session);
    exint_free(&session->build.context->heap, bindings[at].staging.data);
    for (session->overridden_count--; at < session->overridden_count; at++) {
        bindings[at] = bindings[at + 1];
        session->overridden[at] = session->overridden[at + 1];
    }
}

exint_status exint_override(exint_session *session, size_t index, const exint_tensor *tensor, exint_error *error) {
    size_t at = 0;
    while (at < session->overridden_count && session->overridden[at] < index) at++;
    if (at == session->overridden_count || session->overridden[at] != index) insert(session, at, index);
    const exint_value_info *info = &session->model->graph.defaults[index].info;
    exint_status status = exint_bind_to(session, info, true, tensor, &bindings_of(session)[at], error);
    if (!tensor) withdraw(session, at); /* one that was refused stays, so that no run takes the default in its place */
    return status;
}

static void destroy(variant *v) {
    exint_heap *heap = v->graph.arena.heap;
    exint_graph_free(&v->graph);
    exint_free(heap, v);
}

void exint_variants_destroy(variant *variants) {
    for (variant *next; variants; variants = next) {
        next = variants->next;
        destroy(variants);
    }
}

static exint_status create(const exint_session *session, variant **result, exint_error *error) {
    exint_heap *heap = &session->build.context->heap;
    size_t count = session->overridden_count, bytes = count * sizeof *session->overridden;
    variant *made;
    EXINT_TRY(exint_allocate_zeroed(heap, 1, sizeof *made + bytes, (void *)&made, error));
    made->graph.arena.heap = heap;
    made->count = count;
    memcpy(made->overridden, session->overridden, bytes);
    exint_status status = exint_model_read_again(session->model, made->overridden, count, &made->graph, error);
    if (status == EXINT_OK)
        *result = made;
    else
        destroy(made);
    return status;
}

/* The session's variant, or else `spare`, which the model then keeps. NULL if there is neither, or no room for it. */
static variant *find_or_keep(const exint_session *session, variant *spare, bool *is_full) {
    exint_model *model = session->model;
    size_t count = session->overridden_count, kept = 0;
    exint_lock(&model->variants_lock);
    variant **at = &model->variants;
    for (; *at; at = &(*at)->next, kept++)
        if ((*at)->count == count && memcmp((*at)->overridden, session->overridden, count * sizeof(size_t)) == 0) break;
    *is_full = !*at && kept >= EXINT_MAX_VARIANTS;
    if (!*at && !*is_full) *at = spare;
    variant *found = *at;
    exint_unlock(&model->variants_lock);
    return found;
}

exint_status exint_choose_variant(exint_session *session, exint_error *error) {
    if (!session->overridden_count) return EXINT_OK;
    const exint_model *model = session->model;
    if (session->graph != &model->graph || model->lowering.integer_io)
        return exint_fail(error, EXINT_UNSUPPORTED, "input '%s': an initializer cannot be overridden %s",
                          model->graph.defaults[*session->overridden].info.name,
                          model->lowering.integer_io ? "with integer_io" : "in a run with states");
    bool is_full;
    variant *found = find_or_keep(session, NULL, &is_full), *made;
    if (!found && !is_full) { /* outside the lock, as lowering calls the caller's progress function */
        EXINT_TRY(create(session, &made, error));
        found = find_or_keep(session, made, &is_full);
        if (found != made) destroy(made);
    }
    if (!found)
        return exint_fail(error, EXINT_LIMIT, "feeds have overridden %d different choices of initializers, the limit",
                          EXINT_MAX_VARIANTS);
    session->graph = &found->graph;
    return EXINT_OK;
}

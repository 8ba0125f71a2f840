/* An Einsum of a tensor and weights, as a product between two changes of layout. */
#include "quantizer/forms.h"

#include <string.h>

/* A letter for each axis. */
typedef struct {
    char labels[EXINT_MAX_RANK + 1];
    bool has_dots; /* before them */
} term;

static bool has(const term *t, char label) { return strchr(t->labels, label); }
static int rank_of(const term *t) { return (int)strlen(t->labels); }

/* Reads up to `end`, and skips that. A label must not come twice. */
static bool read_term(const char **text, const char *end, term *t) {
    *text += strspn(*text, " ");
    *t = (term){.has_dots = strncmp(*text, "...", 3) == 0};
    for (*text += t->has_dots ? 3 : 0; **text == ' ' || ((**text | ' ') >= 'a' && (**text | ' ') <= 'z'); ++*text) {
        if (**text == ' ') continue;
        if (has(t, **text) || rank_of(t) == EXINT_MAX_RANK) return false;
        t->labels[rank_of(t)] = **text;
    }
    if (*end ? strncmp(*text, end, strlen(end)) != 0 : **text) return false;
    *text += strlen(end);
    return true;
}

/* Those labels of `t` that each of two other terms has, or lacks. */
static term chosen_from(const term *t, const term *a, bool in_a, const term *b, bool in_b) {
    term chosen = {0};
    for (const char *label = t->labels; *label; label++)
        if (has(a, *label) == in_a && has(b, *label) == in_b) chosen.labels[rank_of(&chosen)] = *label;
    return chosen;
}

/* Empty if they have too many labels. */
static term joined(const term *a, const term *b, const term *c) {
    term all = {0};
    if (rank_of(a) + rank_of(b) + rank_of(c) > EXINT_MAX_RANK) return all;
    for (const term *const *part = (const term *[]){a, b, c, NULL}; *part; part++)
        memcpy(all.labels + rank_of(&all), (*part)->labels, (size_t)rank_of(*part));
    return all;
}

static bool same(const term *a, const term *b) { return strcmp(a->labels, b->labels) == 0; }

static exint_value *reordered(exint_sketch *s, exint_value *tensor, const term *from, const term *to) {
    int64_t perm[EXINT_MAX_RANK];
    if (same(from, to)) return tensor;
    for (int i = 0; i < rank_of(to); i++) perm[i] = strchr(from->labels, to->labels[i]) - from->labels;
    return EXINT_SKETCH(s, TRANSPOSE, EXINT_WITH(EXINT_INTS("perm", (size_t)rank_of(to), perm)), tensor);
}

/* Both operands begin with `stacked` axes. Then the tensor has its own and the `summed` ones, and the weights those and
 * their own. */
static exint_value *contract(exint_sketch *s, exint_value *x, exint_value *weights, int stacked, int summed,
                             bool keeps_stacks) {
    if (s->status != EXINT_OK) return NULL;
    const exint_shape *shape = &weights->constant->shape;
    int64_t depth = (int64_t)exint_shape_span(shape, stacked, stacked + summed);
    exint_value *rows = exint_sketch_reshape(s, x, exint_sketch_sizes(s, x, 0, stacked),
                                             exint_sketch_list(s, (int64_t[]){-1, depth}, 2), NULL);
    exint_value *matrices = exint_sketch_reshape(s, weights, exint_sketch_list(s, shape->dims, stacked),
                                                 exint_sketch_list(s, (int64_t[]){depth, -1}, 2), NULL);
    exint_value *y = exint_sketch_product(s, rows, matrices, keeps_stacks),
                *lead = exint_sketch_sizes(s, x, 0, -summed);
    return exint_sketch_reshape(
        s, y, lead, exint_sketch_list(s, shape->dims + stacked + summed, shape->rank - stacked - summed), NULL);
}

exint_status exint_make_einsum_plain(exint_sketch *s, bool keeps_stacks) {
    const exint_node *node = s->node;
    const char *text = exint_string_attribute(node, "equation", "");
    term operands[2], y;
    if (node->input_count != 2 || !read_term(&text, ",", &operands[0]) || !read_term(&text, "->", &operands[1]) ||
        !read_term(&text, "", &y))
        return EXINT_OK;
    size_t side = !node->inputs->value->constant;
    exint_value *weights = node->inputs[side].value, *tensor = node->inputs[!side].value;
    const term *w = &operands[side], *x = &operands[!side];
    if (!weights->constant || tensor->constant || weights->constant->shape.rank != rank_of(w) ||
        !exint_shape_count(&weights->constant->shape))
        return EXINT_OK;

    term stacked = chosen_from(x, w, true, &y, true), summed = chosen_from(x, w, true, &y, false);
    term rows = chosen_from(x, w, false, &y, true), columns = chosen_from(w, x, false, &y, true);
    term left = joined(&stacked, &rows, &summed), right = joined(&stacked, &summed, &columns);
    term result = joined(&stacked, &rows, &columns);
    if (!rank_of(&summed) || rank_of(&left) != rank_of(x) || rank_of(&right) != rank_of(w) ||
        rank_of(&result) != rank_of(&y) || rank_of(&stacked) > EXINT_MAX_RANK - 2 || x->has_dots != y.has_dots)
        return EXINT_OK;
    if (x->has_dots && (rank_of(&stacked) || !same(x, &left) || !same(&y, &result))) return EXINT_OK;
    tensor = reordered(s, tensor, x, &left);
    tensor = contract(s, tensor, reordered(s, weights, w, &right), rank_of(&stacked), rank_of(&summed), keeps_stacks);
    tensor = reordered(s, tensor, &result, &y);
    return exint_sketch_finish(s, &tensor);
}

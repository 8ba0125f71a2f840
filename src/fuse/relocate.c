/* A buffer that is copied whole into a Concat is moved there, on the CPU: the steps that write and read it use that
 * part of the Concat instead. An earlier Concat moves like any other buffer, so those that grow, as DenseNet's do, all
 * end up as views of the last. Exact: only addresses change. */
#include "fuse/fusion.h"
#include "fuse/writers.h"
#include "ops/pooling.h"
#include "steps/product.h"

/* The buffer is seen as rows, which are further apart in the Concat. All are in bytes. */
typedef struct {
    exint_buffer *from, *to;
    ptrdiff_t width, pitch, shift;
} relocation;

static ptrdiff_t size_of(const exint_view *view) { return (ptrdiff_t)exint_type_size(view->form.type); }
static size_t bytes_of(const exint_view *view) { return exint_view_count(view) * exint_type_size(view->form.type); }

/* False if an axis runs from one row into the next. */
static bool move_view(const relocation *r, exint_view *view) {
    const ptrdiff_t size = size_of(view), column = view->offset % r->width;
    ptrdiff_t reach[2] = {column, column + size};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        ptrdiff_t stride = view->strides[axis] * size;
        if (stride % r->width == 0)
            view->strides[axis] = stride / r->width * r->pitch / size;
        else
            reach[stride > 0] += stride * (view->shape.dims[axis] - 1);
    }
    view->offset = view->offset / r->width * r->pitch + column + r->shift;
    view->buffer = r->to;
    return reach[0] >= 0 && reach[1] <= r->width;
}

static bool is_concat_copy(const exint_step *step) {
    return exint_step_is(step, EXINT_STEP_COPY) && step->node && step->node->op == EXINT_OP_CONCAT;
}

/* The one that would leave this copy nothing to do, if the Concat's other copies fill in the rest of the buffer. */
static bool find_relocation(const exint_step *copy, relocation *r) {
    enum { NARROW = 16 }; /* other readers would lose more on such rows than is saved */
    const exint_loop *loop = copy->params;
    const exint_loop_axis rows = loop->axes[0], columns = loop->axes[1];
    *r = (relocation){.from = copy->in->buffer, .to = copy->out->buffer, .shift = copy->out->offset - copy->in->offset};
    r->width = rows.size > 1 ? rows.strides[1] : (ptrdiff_t)r->from->bytes;
    r->pitch = rows.size > 1 ? rows.strides[0] : r->width;
    if (r->from->kind != EXINT_BUFFER_PLANNED || r->from->outlives_run || r->to->outlives_run || r->from == r->to ||
        loop->rank != 2 || columns.strides[0] != size_of(copy->out) || columns.strides[1] != size_of(copy->in) ||
        r->width <= 0 || (r->width < NARROW && r->from->readers > 1))
        return false;
    size_t covered = 0;
    for (const exint_step *step = copy; step && step->node == copy->node; step = step->next) {
        exint_view moved = *step->in;
        if (is_concat_copy(step) && moved.buffer == r->from && move_view(r, &moved) &&
            exint_is_same_view(&moved, step->out))
            covered += bytes_of(&moved);
    }
    return covered == r->from->bytes;
}

/* Where a step keeps the elements from pixel to pixel of an operand; NULL if it does not. */
static size_t *pitch_of(exint_step *step, const exint_view *view) {
    exint_window *window = NULL;
    if (exint_step_is(step, EXINT_STEP_MAX_POOL) || exint_step_is(step, EXINT_STEP_AVERAGE_POOL))
        window = &((exint_pooling *)step->params)->window;
    if (exint_step_is(step, EXINT_STEP_PRODUCT)) {
        exint_product_step *p = step->params;
        if (view == &step->in[EXINT_PRODUCT_RESIDUAL]) return &p->residual_pitch;
        if (!p->trained) window = &p->problem.window;
    }
    if (window && view == step->out) return &window->output_pitch;
    return window && view == step->in ? &window->input_pitch : NULL;
}

/* The same in bytes, for the input of a product's tail. */
static ptrdiff_t *tail_pitch_of(exint_step *step, size_t slot) {
    if (!exint_step_is(step, EXINT_STEP_PRODUCT) || slot < EXINT_PRODUCT_TAIL || slot >= step->in_count) return NULL;
    exint_loop_axis *axes = ((exint_product_step *)step->params)->tail->loop.axes;
    const size_t operand = slot - EXINT_PRODUCT_TAIL + 1;
    return axes[1].strides[operand] == size_of(&step->in[slot]) ? &axes[0].strides[operand] : NULL;
}

static exint_view *operand_at(const exint_step *step, size_t index) {
    return index < step->in_count ? &step->in[index] : &step->out[index - step->in_count];
}

static bool can_follow(const relocation *r, exint_step *step, size_t index) {
    const exint_view *view = operand_at(step, index);
    exint_view moved = *view;
    if (!move_view(r, &moved)) return false;
    if (r->pitch == r->width || exint_step_is(step, EXINT_STEP_EACH) || exint_step_is(step, EXINT_STEP_COPY))
        return true;
    const size_t *pitch = pitch_of(step, view);
    const ptrdiff_t *tail_pitch = tail_pitch_of(step, index);
    return pitch ? (ptrdiff_t)*pitch * size_of(view) == r->width : tail_pitch && *tail_pitch == r->width;
}

/* The buffer's life: from its first writer to its last reader. */
typedef struct {
    exint_step *first, *last;
    size_t written, readers, length;
} life;

static bool add_to_life(const relocation *r, exint_step *step, life *l) {
    enum { LONGEST = 4096 }; /* keeps planning linear */
    if (!step || ++l->length > LONGEST) return false;
    for (size_t i = 0; i < step->in_count + step->out_count; i++) {
        if (operand_at(step, i)->buffer != r->from) continue;
        if (!can_follow(r, step, i)) return false;
        if (i < step->in_count)
            l->readers++;
        else
            l->written += bytes_of(operand_at(step, i));
    }
    return true;
}

/* False if one of its steps cannot follow the buffer. */
static bool find_life(const relocation *r, exint_step *copy, life *l) {
    *l = (life){.first = copy, .last = copy->previous};
    while (l->written < r->from->bytes) {
        l->first = l->first->previous;
        if (!add_to_life(r, l->first, l)) return false;
    }
    while (l->readers < r->from->readers) {
        l->last = l->last->next;
        if (!add_to_life(r, l->last, l)) return false;
    }
    return true;
}

static void follow(const exint_context *context, const relocation *r, exint_step *step) {
    bool has_moved = false;
    for (size_t i = 0; i < step->in_count + step->out_count; i++) {
        exint_view *view = operand_at(step, i);
        if (view->buffer != r->from) continue;
        has_moved = move_view(r, view);
        if (r->pitch == r->width) continue;
        if (pitch_of(step, view)) *pitch_of(step, view) = (size_t)(r->pitch / size_of(view));
        if (tail_pitch_of(step, i)) *tail_pitch_of(step, i) = r->pitch;
    }
    if (has_moved && exint_step_is(step, EXINT_STEP_COPY))
        *(exint_loop *)step->params = exint_loop_over(step->out, step->in, 1);
    if (has_moved && exint_step_is(step, EXINT_STEP_EACH))
        exint_set_each(step, context, &((exint_each_step *)step->params)->each);
}

exint_status exint_fuse_relocate(exint_builder *builder, exint_step *step, exint_error *error) {
    (void)error;
    relocation r;
    life l;
    if (builder->options.queue || !is_concat_copy(step)) return EXINT_OK;
    if (step->out->buffer->bytes >= EXINT_LEAST_FUSED_ELEMENTS * (size_t)size_of(step->out) &&
        find_relocation(step, &r) && find_life(&r, step, &l)) {
        for (exint_step *at = l.first; at != l.last->next; at = at->next) follow(builder->options.context, &r, at);
        r.to->readers += r.from->readers;
    }
    if (!exint_is_same_view(step->in, step->out)) return EXINT_OK;
    step->in->buffer->readers--;
    exint_builder_drop(builder, step);
    return EXINT_OK;
}

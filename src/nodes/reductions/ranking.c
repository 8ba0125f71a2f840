/* TopK and NonMaxSuppression, which take elements from the best down. Of equal ones, the earlier is better. */
#include "nodes/kinds.h"
#include "ops/functions.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    uint64_t key;
    size_t index;
} candidate;

/* Keys are ordered as the numbers are, with NaN the largest. `type` is a wide one. */
static uint64_t key_of(exint_type type, const void *data, size_t index) {
    const uint64_t sign = 1ULL << 63;
    if (!exint_is_float(type)) return ((const uint64_t *)data)[index] ^ (type == EXINT_INT64 ? sign : 0);
    double number = type == EXINT_FLOAT32 ? ((const float *)data)[index] : ((const double *)data)[index];
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    if (isnan(number)) return UINT64_MAX;
    return number < 0 ? ~bits : bits | sign;
}

static bool is_better(candidate a, candidate b) { return a.key != b.key ? a.key > b.key : a.index < b.index; }

static void sift_down(candidate *heap, size_t count, size_t at) {
    candidate moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_better(heap[child + 1], heap[child]);
        if (!is_better(heap[child], moving)) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void make_heap(candidate *heap, size_t count) {
    for (size_t i = count / 2; i > 0; i--) sift_down(heap, count, i - 1);
}

static size_t take_best(candidate *heap, size_t *count) {
    size_t best = heap->index;
    *heap = heap[--*count];
    sift_down(heap, *count, 0);
    return best;
}

typedef struct {
    size_t columns, k;
    uint64_t flip; /* reverses the order of keys, or not */
} selection;

static exint_status run_top_k(const exint_step *step, const exint_run *run) {
    const selection *s = step->params;
    exint_type type = step->in->form.type;
    size_t size = exint_type_size(type), rows = exint_view_count(step->in) / s->columns;
    const char *x = exint_view_data(step->in);
    char *values = exint_view_data(&step->out[0]);
    int64_t *indices = exint_view_data(&step->out[1]);
    candidate *heap = run->scratch;
    for (size_t r = 0; r < rows; r++, x += s->columns * size) {
        size_t left = s->columns;
        for (size_t i = 0; i < left; i++) heap[i] = (candidate){key_of(type, x, i) ^ s->flip, i};
        make_heap(heap, left);
        for (size_t i = 0; i < s->k; i++, values += size) {
            size_t best = take_best(heap, &left);
            memcpy(values, x + best * size, size);
            *indices++ = (int64_t)best;
        }
    }
    return EXINT_OK;
}

static exint_status prepare_top_k(exint_call *call) {
    static const exint_step_class class = {.run = run_top_k};
    exint_view *x = call->in;
    exint_shape shape = x->shape;
    const int64_t *k;
    int axis;
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", -1), shape.rank, &axis, call->error));
    EXINT_TRY(exint_make_scalar(call, &call->in[1], "k"));
    EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_INT64, (void *)&k));
    if (*k < 0 || *k > shape.dims[axis])
        return exint_fail(call->error, EXINT_INVALID, "k is %" PRId64 "; expected 0 to %" PRId64, *k, shape.dims[axis]);
    selection s = {(size_t)shape.dims[axis], (size_t)*k,
                   exint_int_attribute(call->node, "largest", 1) ? 0 : UINT64_MAX};
    exint_order order = exint_order_with_last(shape.rank, axis);
    shape.dims[axis] = *k;
    call->out->form = exint_plain(exint_wide_type(x->form.type));
    EXINT_TRY(exint_arrange(call, x, order));
    EXINT_TRY(exint_convert(call, x, call->out->form));
    for (int i = 0; i < 2; i++) EXINT_TRY(exint_new_view(call, &shape, order, &call->out[i]));
    exint_step step = {.class = &class,
                       .params = &s,
                       .in = x,
                       .out = call->out,
                       .in_count = 1,
                       .out_count = 2,
                       .scratch_bytes = s.columns * sizeof(candidate)};
    return exint_add_step(call, &step, sizeof s);
}

typedef struct {
    const float *boxes; /* of one image */
    size_t count, most;
    float overlap, least_score;
    bool has_least_score, is_centred;
    candidate *heap;
} suppression;

static bool overlaps(const suppression *s, size_t a, size_t b) {
    float areas[] = {1, 1}, shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low[2], high[2];
        for (int i = 0; i < 2; i++) {
            const float *box = s->boxes + 4 * (i ? b : a) + axis;
            low[i] = s->is_centred ? box[0] - box[2] / 2 : fminf(box[0], box[2]);
            high[i] = s->is_centred ? box[0] + box[2] / 2 : fmaxf(box[0], box[2]);
            areas[i] *= high[i] - low[i];
        }
        float length = (high[0] < high[1] ? high[0] : high[1]) - (low[0] > low[1] ? low[0] : low[1]);
        if (!(length > 0)) return false;
        shared *= length;
    }
    return shared / (areas[0] + areas[1] - shared) > s->overlap;
}

/* Sets the last entry of a row for each box that is kept for one class, and returns their number. */
static size_t suppress(const suppression *s, const float *scores, int64_t (*rows)[3]) {
    size_t left = 0, kept = 0;
    for (size_t i = 0; i < s->count; i++)
        if (!s->has_least_score || scores[i] > s->least_score)
            s->heap[left++] = (candidate){key_of(EXINT_FLOAT32, scores, i), i};
    make_heap(s->heap, left);
    while (left && kept < s->most) {
        size_t box = take_best(s->heap, &left), rival = 0;
        while (rival < kept && !overlaps(s, box, (size_t)rows[rival][2])) rival++;
        if (rival == kept) rows[kept++][2] = (int64_t)box;
    }
    return kept;
}

static exint_status read_limits(exint_call *call, suppression *s) {
    static const char *const names[] = {"max_output_boxes_per_class", "iou_threshold", "score_threshold"};
    double limits[3] = {0};
    for (size_t i = 0; i < 3; i++) {
        const double *given;
        if (!exint_given(call, i + 2)) continue;
        EXINT_TRY(exint_make_scalar(call, &call->in[i + 2], names[i]));
        EXINT_TRY(exint_read_array(call, &call->in[i + 2], EXINT_FLOAT64, (void *)&given));
        limits[i] = *given;
    }
    int64_t centred = exint_int_attribute(call->node, "center_point_box", 0);
    if (!(limits[1] >= 0 && limits[1] <= 1) || (centred != 0 && centred != 1))
        return exint_fail(call->error, EXINT_INVALID, "iou_threshold and center_point_box must be from 0 to 1");
    s->most = (size_t)fmax(0, fmin(limits[0], (double)s->count));
    s->overlap = (float)limits[1], s->least_score = (float)limits[2];
    s->has_least_score = exint_given(call, 4), s->is_centred = centred;
    return EXINT_OK;
}

static exint_status prepare_suppression(exint_call *call) {
    const exint_shape shape = call->in[1].shape;
    if (shape.rank != 3 || !exint_shape_equal(&call->in->shape, &(exint_shape){3, {shape.dims[0], shape.dims[2], 4}}))
        return exint_fail(call->error, EXINT_INVALID, "boxes of shape %s do not fit scores of shape %s",
                          exint_shape_text(&call->in->shape).text, exint_shape_text(&shape).text);
    suppression s = {.count = (size_t)shape.dims[2]};
    const float *scores;
    EXINT_TRY(read_limits(call, &s));
    EXINT_TRY(exint_read_array(call, &call->in[0], EXINT_FLOAT32, (void *)&s.boxes));
    EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_FLOAT32, (void *)&scores));
    EXINT_TRY(exint_take(call, s.count, sizeof *s.heap, (void *)&s.heap));
    exint_shape most = {2, {shape.dims[0] * shape.dims[1] * (int64_t)s.most, 3}};
    EXINT_TRY(exint_known_view(call, EXINT_INT64, &most, NULL, call->out));
    int64_t (*rows)[3] = exint_view_data(call->out), found = 0;
    for (int64_t image = 0; s.most && image < shape.dims[0]; image++, s.boxes += 4 * s.count)
        for (int64_t class = 0; class < shape.dims[1]; class++, scores += s.count)
            for (size_t kept = suppress(&s, scores, rows + found); kept; kept--, found++)
                rows[found][0] = image, rows[found][1] = class;
    *call->out = exint_view_slice(call->out, 0, 0, found, 1);
    return EXINT_OK;
}

const exint_node_kind exint_top_k_kind = {.prepare = prepare_top_k};
const exint_node_kind exint_suppression_kind = {.prepare = prepare_suppression};

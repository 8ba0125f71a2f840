/* A line is a run of elements that lie together in the source: along the depth, or across it. Lines along it have one
 * scale each, so a task calibrates its own and then encodes them from the cache. Lines across it need a scan of the
 * whole depth first. */
#include "train/encode.h"

#include "base/size.h"
#include "kernels/codes.h"
#include "kernels/float16.h"
#include "kernels/training.h"

enum { PATCH_ELEMENTS = 1 << 14, LEAST_OUTER = 16, MOST_OUTER = 256, LONGEST_LINE = PATCH_ELEMENTS / LEAST_OUTER };

typedef struct {
    _Alignas(EXINT_CACHE_LINE) float patch[PATCH_ELEMENTS], line[LONGEST_LINE];
    float scales[MOST_OUTER];
    uint32_t largest[MOST_OUTER];
} thread_scratch;

typedef struct {
    const exint_encoding *e;
    exint_isa isa;
    const exint_training_kernels *kernels;
    bool across;
    size_t outer, depth; /* of a shard */
    size_t patch_outer, patch_depth, strips, slices, slice_depth;
    thread_scratch *scratch;
    _Atomic uint32_t *largest; /* across: one for each step */
} encode_job;

static size_t step_count(const exint_encoding *e) {
    return e->source.sizes[EXINT_BATCH] * e->shards * e->source.sizes[EXINT_OUTER];
}

/* The part of one matrix that a task covers. */
static exint_patch part_of_task(const encode_job *job, size_t task) {
    size_t strip = task % job->strips, slice = task / job->strips % job->slices;
    exint_patch part = {task / job->strips / job->slices, strip * job->patch_outer,
                        .first_depth = slice * job->slice_depth};
    part.outer = exint_min(job->patch_outer, job->outer - part.first_outer);
    part.depth = exint_min(job->slice_depth, job->depth - part.first_depth);
    return part;
}

/* An element of the whole operand. */
typedef struct {
    size_t batch, outer, depth;
} place;

static place corner_of(const encode_job *job, const exint_patch *patch) {
    size_t shards = job->e->shards;
    return (place){patch->matrix / shards, patch->first_outer,
                   patch->matrix % shards * job->depth + patch->first_depth};
}

static char *element_at(const exint_matrices *m, place at) { return exint_element(m, at.batch, at.outer, at.depth); }

/* A line's values as floats: where they lie, or else in `buffer`. */
static const void *load_line(const encode_job *job, place at, size_t count, float *buffer) {
    static const float one = 1;
    const exint_encoding *e = job->e;
    exint_type type = e->source.type;
    const void *x = element_at(&e->source, at);
    if (type == EXINT_INT8)
        exint_codes_kernels_for(job->isa)->dequantize(count, type, x, 1, 0, buffer);
    else if (type != EXINT_FLOAT32)
        exint_float16_kernels_for(job->isa)->widen(count, type, x, buffer);
    if (type != EXINT_FLOAT32) x = buffer;
    if (!e->factors && !e->has_halves) return x;
    exint_factors factors = {&one, false};
    if (e->factors)
        factors = (exint_factors){e->factors + at.batch * e->source.sizes[EXINT_DEPTH] + at.depth, !job->across};
    job->kernels->scale(count, x, e->has_halves ? 0.5F : -0.0F, factors, buffer);
    return buffer;
}

static uint32_t largest_along(const encode_job *job, place at, thread_scratch *s) {
    uint32_t largest = 0;
    for (size_t left = job->depth, count; left > 0; left -= count, at.depth += count) {
        count = exint_min(left, LONGEST_LINE);
        uint32_t found = job->kernels->largest(count, load_line(job, at, count, s->line));
        if (found > largest) largest = found;
    }
    return largest;
}

static void scan_across(const void *argument, size_t task, size_t thread) {
    const encode_job *job = argument;
    thread_scratch *s = &job->scratch[thread];
    exint_patch part = part_of_task(job, task);
    memset(s->largest, 0, sizeof s->largest);
    place at = corner_of(job, &part);
    for (size_t end = at.depth + part.depth; at.depth < end; at.depth++)
        job->kernels->raise(part.outer, load_line(job, at, part.outer, s->line), s->largest);
    _Atomic uint32_t *shared = job->largest + part.matrix * job->outer + part.first_outer;
    for (size_t i = 0; i < part.outer; i++)
        for (uint32_t seen = atomic_load_explicit(&shared[i], memory_order_relaxed); seen < s->largest[i];)
            if (atomic_compare_exchange_weak(&shared[i], &seen, s->largest[i])) break;
}

/* Fills the patch, line by line, with codes of its type. */
static void fill_patch(const encode_job *job, exint_patch *patch, thread_scratch *s) {
    const exint_encoding *e = job->e;
    size_t size = exint_type_size(patch->type), whole_depth = e->source.sizes[EXINT_DEPTH];
    size_t lines = job->across ? patch->depth : patch->outer, count = job->across ? patch->outer : patch->depth;
    patch->data = (char *)s->patch;
    patch->outer_stride = (ptrdiff_t)(job->across ? size : count * size);
    patch->depth_stride = (ptrdiff_t)(job->across ? count * size : size);
    place at = corner_of(job, patch);
    for (size_t i = 0; i < lines; i++, *(job->across ? &at.depth : &at.outer) += 1) {
        void *to = patch->data + i * count * size;
        if (e->is_coded || e->scheme.target == 0) {
            const void *from = patch->type == EXINT_INT8 ? element_at(&e->source, at) : load_line(job, at, count, to);
            if (from != to) memcpy(to, from, count * size);
            continue;
        }
        exint_line line = {count,
                           load_line(job, at, count, s->line),
                           {s->scales + (job->across ? 0 : i), job->across},
                           (uint32_t)((at.batch * job->outer + at.outer) * whole_depth + at.depth),
                           job->across ? (uint32_t)whole_depth : 1};
        if (patch->type == EXINT_INT8)
            job->kernels->encode_bytes(&e->scheme, &line, to);
        else
            job->kernels->encode_floats(&e->scheme, &line, to);
    }
}

static void flip_bytes(const encode_job *job, const exint_patch *patch, uint8_t mask) {
    uint8_t *bytes = (uint8_t *)patch->data;
    if (mask) exint_codes_kernels_for(job->isa)->gather(1, patch->outer * patch->depth, bytes, 0, mask, bytes);
}

static void dequantize_patch(const encode_job *job, const exint_patch *patch) {
    const float *steps = job->e->steps + patch->matrix * job->outer + patch->first_outer;
    size_t lines = job->across ? patch->depth : patch->outer, count = job->across ? patch->outer : patch->depth;
    for (size_t i = 0; i < lines; i++) {
        float *line = (float *)patch->data + i * count;
        job->kernels->scale(count, line, -0.0F, (exint_factors){steps + (job->across ? 0 : i), job->across}, line);
    }
}

static void store_patch(const encode_job *job, const exint_patch *patch, const exint_matrices *to) {
    if (to->type == patch->type)
        exint_copy_patch(patch, element_at(to, corner_of(job, patch)), to->strides[EXINT_OUTER],
                         to->strides[EXINT_DEPTH]);
}

static void encode_patch(const encode_job *job, exint_patch patch, exint_type type, thread_scratch *s) {
    const exint_encoding *e = job->e;
    const exint_packed *packed = e->packed && e->packed->type == type ? e->packed : NULL;
    if (!packed && e->codes.type != type && e->reals.type != type) return;
    patch.type = type;
    fill_patch(job, &patch, s);
    if (type == EXINT_INT8) flip_bytes(job, &patch, e->flip);
    store_patch(job, &patch, &e->codes);
    if (type == EXINT_INT8 && packed) flip_bytes(job, &patch, e->flip ^ (packed->is_right ? 0 : EXINT_LEFT_ZERO));
    if (type == EXINT_FLOAT32 && e->dequantizes) dequantize_patch(job, &patch);
    store_patch(job, &patch, &e->reals);
    if (packed) exint_pack_patch(packed, &patch);
}

static void encode_part(const void *argument, size_t task, size_t thread) {
    const encode_job *job = argument;
    const exint_encoding *e = job->e;
    thread_scratch *s = &job->scratch[thread];
    exint_patch patch = part_of_task(job, task);
    size_t first_step = patch.matrix * job->outer + patch.first_outer;
    place at = corner_of(job, &patch);
    for (size_t i = 0; !e->is_coded && i < patch.outer; i++, at.outer++) {
        uint32_t largest = job->across ? atomic_load_explicit(&job->largest[first_step + i], memory_order_relaxed)
                                       : largest_along(job, at, s);
        s->scales[i] = exint_scale_for(&e->scheme, largest);
        if (!job->across) e->steps[first_step + i] = 1 / s->scales[i];
    }
    for (size_t end = patch.first_depth + patch.depth; patch.first_depth < end; patch.first_depth += job->patch_depth) {
        patch.depth = exint_min(job->patch_depth, end - patch.first_depth);
        encode_patch(job, patch, EXINT_INT8, s);
        encode_patch(job, patch, EXINT_FLOAT32, s);
    }
}

size_t exint_encode_scratch_bytes(const exint_context *context, const exint_encoding *encoding) {
    size_t shared =
        exint_lies_across(&encoding->source) ? exint_checked_mul(step_count(encoding), sizeof(uint32_t)) : 0;
    return exint_checked_add(context->threads * sizeof(thread_scratch), shared);
}

void exint_encode(const exint_context *context, const exint_encoding *encoding, void *scratch) {
    enum { SLICE_PATCHES = 4 };
    const exint_matrices *source = &encoding->source;
    encode_job job = {encoding,
                      context->isa,
                      exint_training_kernels_for(context->isa),
                      exint_lies_across(source),
                      source->sizes[EXINT_OUTER],
                      source->sizes[EXINT_DEPTH] / encoding->shards,
                      .scratch = scratch};
    job.largest = (_Atomic uint32_t *)(job.scratch + context->threads);
    job.patch_depth = job.across ? PATCH_ELEMENTS / MOST_OUTER
                                 : exint_min(exint_round_up(exint_max(job.depth, 1), EXINT_WIDEST), LONGEST_LINE);
    job.patch_outer = PATCH_ELEMENTS / job.patch_depth / LEAST_OUTER * LEAST_OUTER;
    /* A line as long as an image is a task of its own, and so still in the cache once it is calibrated. */
    if (!job.across && !encoding->packed && job.depth >= PATCH_ELEMENTS) job.patch_outer = 1;
    job.slice_depth = job.across ? SLICE_PATCHES * job.patch_depth : exint_max(job.depth, 1);
    job.strips = exint_divide_up(job.outer, job.patch_outer);
    job.slices = exint_divide_up(exint_max(job.depth, 1), job.slice_depth);
    size_t tasks = source->sizes[EXINT_BATCH] * encoding->shards * job.strips * job.slices;
    if (job.across && !encoding->is_coded) {
        size_t count = step_count(encoding);
        for (size_t i = 0; i < count; i++) atomic_init(&job.largest[i], 0);
        exint_pool_run(context->pool, scan_across, &job, tasks);
        for (size_t i = 0; i < count; i++) encoding->steps[i] = 1 / exint_scale_for(&encoding->scheme, job.largest[i]);
    }
    exint_pool_run(context->pool, encode_part, &job, tasks);
}

/* Gives each buffer a place in the plan's memory, for as long as steps use it. The lowest gap that fits is taken, so
 * that a run keeps coming back to the same few cache lines. */
#include "base/size.h"
#include "runtime/base.h"

#include <string.h>

typedef struct {
    size_t start, end;
} span;

/* Beyond so many gaps the smallest is given up, which keeps the time linear. Real models have a few dozen. */
enum { MOST_GAPS = 256 };

typedef struct {
    span gaps[MOST_GAPS + 1]; /* in order, none touching; the last has no end */
    size_t count, peak;
} free_space;

static size_t padded_bytes(const exint_buffer *buffer) { return exint_round_up(buffer->bytes, EXINT_CACHE_LINE); }

static void remove_gap(free_space *space, size_t index) {
    memmove(&space->gaps[index], &space->gaps[index + 1], (--space->count - index) * sizeof(span));
}

static size_t occupy(free_space *space, size_t bytes) {
    size_t index = 0;
    while (index + 1 < space->count && space->gaps[index].end - space->gaps[index].start < bytes) index++;
    span *gap = &space->gaps[index];
    size_t start = gap->start;
    gap->start = exint_checked_add(start, bytes);
    space->peak = exint_max(space->peak, gap->start);
    if (gap->start == gap->end && index + 1 < space->count) remove_gap(space, index);
    return start;
}

static size_t smallest_gap(const free_space *space) {
    const span *smallest = space->gaps;
    for (const span *gap = smallest; gap + 1 < space->gaps + space->count; gap++)
        if (gap->end - gap->start < smallest->end - smallest->start) smallest = gap;
    return (size_t)(smallest - space->gaps);
}

static void vacate(free_space *space, span freed) {
    size_t index = space->count - 1;
    while (index > 0 && space->gaps[index - 1].start > freed.start) index--;
    if (index > 0 && space->gaps[index - 1].end == freed.start) {
        freed.start = space->gaps[--index].start;
        remove_gap(space, index);
    }
    if (space->gaps[index].start == freed.end) {
        space->gaps[index].start = freed.start;
        return;
    }
    memmove(&space->gaps[index + 1], &space->gaps[index], (space->count++ - index) * sizeof(span));
    space->gaps[index] = freed;
    if (space->count > MOST_GAPS) remove_gap(space, smallest_gap(space));
}

/* An input's buffer that ends with this step, and that its first output may overwrite. */
static exint_buffer *reusable_input(const exint_step *step, size_t index) {
    const exint_view *out = step->out;
    if (!step->in_place || out->buffer->writer != step) return NULL;
    for (size_t i = 0; i < step->in_count; i++) {
        exint_buffer *buffer = step->in[i].buffer;
        bool fits = buffer && buffer->placed && buffer->last_step == index && buffer->bytes == out->buffer->bytes;
        for (size_t j = 0; j < step->in_count; j++)
            if (step->in[j].buffer == buffer) fits &= (step->in_place >> j & 1) && step->in[j].offset == out->offset;
        if (fits) return buffer;
    }
    return NULL;
}

static void place_step(free_space *space, const exint_step *step, size_t index) {
    for (size_t i = 0; i < step->out_count; i++) {
        exint_buffer *buffer = step->out[i].buffer, *reused = i == 0 ? reusable_input(step, index) : NULL;
        if (buffer->placed || buffer->kind != EXINT_BUFFER_PLANNED) continue;
        buffer->offset = reused ? reused->offset : occupy(space, padded_bytes(buffer));
        buffer->placed = true;
        if (reused) reused->placed = false;
    }
    for (size_t i = 0; i < step->in_count + step->out_count; i++) {
        exint_buffer *buffer = (i < step->in_count ? &step->in[i] : &step->out[i - step->in_count])->buffer;
        if (!buffer || !buffer->placed || buffer->last_step != index) continue;
        vacate(space, (span){buffer->offset, buffer->offset + padded_bytes(buffer)});
        buffer->placed = false;
    }
}

void exint_plan_lay_out(exint_plan *plan) {
    size_t scratch_bytes = 0;
    for (size_t index = 0; index < plan->step_count; index++) {
        const exint_step *step = plan->steps[index];
        for (size_t i = 0; i < step->in_count + step->out_count; i++) {
            exint_buffer *buffer = (i < step->in_count ? &step->in[i] : &step->out[i - step->in_count])->buffer;
            if (buffer) buffer->last_step = buffer->outlives_run ? SIZE_MAX : index;
        }
        scratch_bytes = exint_max(scratch_bytes, step->scratch_bytes);
    }
    size_t start = plan->memory_bytes;
    free_space space; /* most of its gaps are never used */
    space.gaps[0] = (span){.start = start, .end = SIZE_MAX};
    space.count = 1;
    space.peak = start;
    for (size_t index = 0; index < plan->step_count; index++) place_step(&space, plan->steps[index], index);
    plan->memory_bytes = space.peak;
    plan->scratch_offset = exint_reserve(&plan->memory_bytes, scratch_bytes);
}

static void bind(exint_plan *plan, char *memory) {
    if (plan->memory == memory) return;
    plan->memory = memory;
    for (exint_buffer *buffer = plan->builder.buffers; buffer; buffer = buffer->next)
        if (buffer->kind == EXINT_BUFFER_PLANNED) buffer->data = memory + buffer->offset;
}

void exint_plan_bind(exint_plan *plan, char *memory) {
    if (plan->base) bind(plan->base->plan, memory);
    bind(plan, memory);
}

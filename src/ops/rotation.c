#include "ops/rotation.h"

#include "kernels/attention.h"
#include "ops/ranges.h"

#include <string.h>

typedef struct {
    const exint_attention_kernels *kernels;
    const exint_rotation *rotation;
    float *const *data;
} rotation_job;

/* A line is the rows along the last of the three axes. */
static void rotate_lines(const void *argument, size_t first, size_t count) {
    const rotation_job *job = argument;
    const exint_rotation *r = job->rotation;
    size_t turned = 2 * r->pairs;
    for (size_t line = first; line < first + count; line++) {
        ptrdiff_t outer = (ptrdiff_t)(line / r->sizes[1]), inner = (ptrdiff_t)(line % r->sizes[1]);
        for (ptrdiff_t row = 0; row < (ptrdiff_t)r->sizes[2]; row++) {
            float *at[EXINT_ROTATION_OPERANDS];
            for (int i = 0; i < EXINT_ROTATION_OPERANDS; i++)
                at[i] = job->data[i] + (outer * r->strides[i][0] + inner * r->strides[i][1] + row * r->strides[i][2]);
            job->kernels->rotate(r->pairs, r->interleaves, r->has_wide_tables ? r->pairs : 0,
                                 at[EXINT_ROTATION_COSINES], at[EXINT_ROTATION_SINES], at[EXINT_UNROTATED],
                                 at[EXINT_ROTATED]);
            if (turned < r->columns)
                memcpy(at[EXINT_ROTATED] + turned, at[EXINT_UNROTATED] + turned, (r->columns - turned) * sizeof(float));
        }
    }
}

void exint_rotate(const exint_context *context, const exint_rotation *rotation,
                  float *const data[EXINT_ROTATION_OPERANDS]) {
    const exint_rotation *r = rotation;
    rotation_job job = {.kernels = exint_attention_kernels_for(context->isa), .rotation = r, .data = data};
    exint_for_ranges(context, rotate_lines, &job, r->sizes[0] * r->sizes[1],
                     2 * r->sizes[2] * r->columns * sizeof(float));
}

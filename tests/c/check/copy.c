/* Copies between orders of three axes, and of every other element. */
#include "ops/copy.h"
#include "check.h"

#include <string.h>

CHECK(copying, 400) {
    size_t size = (size_t)1 << check_size(0, 3), count = 1, order[] = {0, 1, 2};
    exint_loop loop = {.rank = 3, .operands = 2, .element_sizes = {size, size}};
    size_t long_axis = check_size(0, 2), swapped = check_size(0, 2);
    for (size_t axis = 0; axis < 3; axis++)
        count *= loop.axes[axis].size = check_size(1, axis == long_axis ? 200
                                                      : check_one_in(4) ? 40
                                                      : check_one_in(3) ? 15
                                                                        : 4);
    for (size_t operand = 0; operand < 2; operand++) {
        for (size_t i = 0, stride = size; i < 3; stride *= loop.axes[order[i++]].size)
            loop.axes[order[i]].strides[operand] = (ptrdiff_t)stride;
        size_t other = check_size(0, 2), axis = order[other];
        order[other] = order[swapped], order[swapped] = axis;
    }
    const size_t step = check_size(1, 2);
    for (size_t axis = 0; axis < 3; axis++) loop.axes[axis].strides[1] *= (ptrdiff_t)step;
    const char *from = check_filled(EXINT_UINT8, ((count - 1) * step + 1) * size, CHECK_RANDOM, 0);
    char *want = check_buffer(count * size), *got = check_buffer(count * size);
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t at[2] = {0};
        for (size_t axis = 0, rest = i; axis < 3; rest /= loop.axes[axis++].size)
            for (size_t operand = 0; operand < 2; operand++)
                at[operand] += (ptrdiff_t)(rest % loop.axes[axis].size) * loop.axes[axis].strides[operand];
        memcpy(want + at[0], from + at[1], size);
    }
    exint_loop_simplify(&loop);
    exint_copy(t->context, &loop, got, from);
    check_equal("bytes", EXINT_UINT8, want, got, count * size);
}

/* The forward pass rounds the weights and hands them to ops/blocked.h, which also serves MatMulNBits: so the two cannot
 * differ. */
#include "train/groups.h"

#include "base/size.h"
#include "ops/blocked.h"
#include "train/dot.h"

static exint_matrices part_of_depth(exint_matrices m, size_t first, size_t count) {
    if (m.type) m.data = exint_element(&m, 0, 0, first);
    m.sizes[EXINT_DEPTH] = count;
    return m;
}

/* Groups are the encoder's shards, but the last may be shorter. Takes the memory for e->steps, [group][outer]. */
static exint_status encode_groups(exint_work *work, size_t group_size, exint_encoding *e) {
    const size_t depth = e->source.sizes[EXINT_DEPTH], outer = e->source.sizes[EXINT_OUTER];
    EXINT_TRY(exint_work_take(work, exint_divide_up(depth, group_size), outer * sizeof(float), (void *)&e->steps));
    for (size_t first = 0, count; first < depth; first += count) {
        exint_encoding part = *e;
        part.shards = exint_max((depth - first) / group_size, 1);
        count = exint_min(part.shards * group_size, depth - first);
        part.source = part_of_depth(e->source, first, count);
        part.codes = part_of_depth(e->codes, first, count);
        part.reals = part_of_depth(e->reals, first, count);
        part.steps += first / group_size * outer;
        void *scratch;
        EXINT_TRY(exint_work_take(work, exint_encode_scratch_bytes(work->context, &part), 1, (void *)&scratch));
        exint_encode(work->context, &part, scratch);
    }
    return EXINT_OK;
}

/* The tensor with its outer axes before its contracted ones, or after them. */
static exint_strided in_order(const exint_strided *tensor, const exint_roles *roles, bool across) {
    exint_strided turned = *tensor;
    for (int g = 0, axis = 0; g < 2; g++) {
        const exint_axes *group = &roles->groups[g == across ? EXINT_OUTER : EXINT_DEPTH];
        for (int i = 0; i < group->count; i++, axis++)
            turned.shape[axis] = tensor->shape[group->axes[i]], turned.strides[axis] = tensor->strides[group->axes[i]];
    }
    exint_strided_complete(&turned);
    return turned;
}

/* A dense matrix that lies as `like` does. */
static exint_matrices dense_like(const exint_matrices *like, exint_type type, char *data) {
    const size_t size = exint_type_size(type), outer = like->sizes[EXINT_OUTER], depth = like->sizes[EXINT_DEPTH];
    const bool across = exint_lies_across(like);
    return (exint_matrices){
        .data = data,
        .type = type,
        .sizes = {1, outer, depth},
        .strides = {0, (ptrdiff_t)(across ? size : depth * size), (ptrdiff_t)(across ? outer * size : size)}};
}

/* Sets e->codes, which are dense and the call's own, and e->steps. Reads the side's if it has no values, and else
 * writes any that it has. */
static exint_status round_weights(exint_work *work, size_t group_size, const exint_side *side, exint_encoding *e) {
    const exint_strided *given = exint_shape_of_side(side);
    EXINT_TRY(exint_read_matrices(work, given, &side->roles, &e->source));
    const bool across = exint_lies_across(&e->source);
    exint_strided codes = in_order(given, &side->roles, across);
    EXINT_TRY(exint_work_tensor(work, &codes, EXINT_INT8, &codes));
    e->codes = dense_like(&e->source, EXINT_INT8, codes.data);
    if (side->codes.rank == 0) return encode_groups(work, group_size, e);

    const exint_strided stored = in_order(&side->codes, &side->roles, across);
    if (side->values.rank == 0) {
        EXINT_TRY(exint_work_copy(work, &stored, &codes));
        return exint_dense_floats(work, &side->steps, &e->steps);
    }
    EXINT_TRY(encode_groups(work, group_size, e));
    EXINT_TRY(exint_work_copy(work, &codes, &stored));
    const exint_strided steps = exint_strided_dense(&side->steps, EXINT_FLOAT32, e->steps);
    return exint_work_copy(work, &steps, &side->steps);
}

/* Turns signed bytes into unsigned fields of `bits`, in place, which the packer copies a word at a time. */
static void narrow_codes(uint8_t *codes, size_t count, unsigned bits) {
    const unsigned each = 8 / bits, zero = 1U << (bits - 1), mask = 2 * zero - 1;
    size_t i = 0;
    for (uint64_t word; bits == 4 && count - i >= sizeof word; i += sizeof word) {
        memcpy(&word, codes + i, sizeof word);
        word = (word & 0x0F0F0F0F0F0F0F0F) ^ 0x0808080808080808;
        word = (word | word >> 4) & 0x00FF00FF00FF00FF;
        word = (word | word >> 8) & 0x0000FFFF0000FFFF;
        memcpy(codes + i / 2, &(uint32_t){(uint32_t)(word | word >> 16)}, sizeof(uint32_t));
    }
    for (; i < count; i += each) {
        unsigned byte = 0;
        for (unsigned j = 0; j < each && i + j < count; j++) byte |= ((codes[i + j] + zero) & mask) << j * bits;
        codes[i / each] = (uint8_t)byte;
    }
}

static exint_status pack_weights(exint_work *work, const exint_train_config *config, const exint_train_tensors *t,
                                 exint_blocked *blocked) {
    const exint_train_format *format = &config->fwd.rhs;
    exint_encoding e = {.scheme = exint_scheme_of(format, t->seed, EXINT_FORWARD_STREAMS + 1)};
    EXINT_TRY(round_weights(work, (size_t)config->group_size, &t->sides[1], &e));
    const unsigned bits = format->bits <= 2 ? 2 : format->bits <= 4 ? 4 : 8;
    const size_t depth = e.codes.sizes[EXINT_DEPTH], columns = e.codes.sizes[EXINT_OUTER];
    const float zero_of_halves = (float)(1 << (bits - 1)) - 0.5F;
    narrow_codes((uint8_t *)e.codes.data, depth * columns, bits);
    const exint_blocked_weights weights = {
        .depth = depth,
        .columns = columns,
        .block = (size_t)config->group_size,
        .bits = bits,
        .codes = {{e.codes.data, EXINT_UINT8, bits},
                  (size_t)e.codes.strides[EXINT_DEPTH],
                  (size_t)e.codes.strides[EXINT_OUTER]},
        .scales = {{.data = e.steps, .type = EXINT_FLOAT32}, columns, 1},
        .zeros = {.fields = {.data = e.scheme.has_halves ? &zero_of_halves : NULL, .type = EXINT_FLOAT32}}};
    *blocked = exint_lay_out_blocked(work->context, &weights);
    char *panels;
    EXINT_TRY(exint_work_take(work, blocked->panels, blocked->form.panel_bytes, (void *)&panels));
    blocked->packed = panels;
    if (exint_pack_blocked(work->context, blocked, &weights, panels, work->error) == EXINT_OK) return EXINT_OK;
    return exint_fail(work->error, EXINT_INVALID, "rhs has NaN or infinity, which weights in groups cannot hold");
}

static exint_status multiply(exint_work *work, const exint_train_config *config, const exint_train_tensors *t,
                             exint_blocked_io io) {
    exint_blocked blocked;
    EXINT_TRY(pack_weights(work, config, t, &blocked));
    const exint_strided rows = in_order(&t->sides[0].values, &t->sides[0].roles, false);
    float *x;
    EXINT_TRY(exint_dense_floats(work, &rows, &x));
    io.x = x;
    if (io.is_quantized) {
        uint8_t *codes;
        EXINT_TRY(exint_work_take(work, io.rows, exint_quantized_row_bytes(&blocked.form), (void *)&codes));
        exint_quantize_blocks(work->context, &blocked, io.rows, x, io.pitch, codes);
        io.x = codes;
    }
    EXINT_TRY(exint_work_take(work, exint_plan_blocked(work->context, &blocked, &io), 1, (void *)&io.scratch));
    exint_multiply_blocked(work->context, &blocked, &io);
    return EXINT_OK;
}

exint_status exint_grouped_forward(exint_work *work, const exint_train_config *config,
                                   const exint_train_tensors *tensors) {
    const exint_side *lhs = &tensors->sides[0], *rhs = lhs + 1;
    const size_t columns = exint_axes_size(exint_shape_of_side(rhs), &rhs->roles.groups[EXINT_OUTER]);
    exint_strided y;
    float *bias;
    EXINT_TRY(exint_work_tensor(work, &tensors->output, EXINT_FLOAT32, &y));
    EXINT_TRY(exint_dense_floats(work, &tensors->bias, &bias));
    const exint_blocked_io io = {.rows = exint_axes_size(&lhs->values, &lhs->roles.groups[EXINT_OUTER]),
                                 .is_quantized = config->fwd.lhs.bits != 0,
                                 .pitch = exint_axes_size(&lhs->values, &lhs->roles.groups[EXINT_DEPTH]),
                                 .bias = bias,
                                 .y = (float *)y.data};
    if (io.pitch > 0 && columns > 0) EXINT_TRY(multiply(work, config, tensors, io));
    for (size_t i = 0; io.pitch == 0 && i < io.rows * columns; i++) io.y[i] = bias ? bias[i % columns] : 0;
    return exint_work_copy(work, &y, &tensors->output);
}

/* Replaces the side's values by code * step. */
static exint_status round_values(exint_work *work, size_t group_size, exint_scheme scheme, exint_side *side) {
    exint_encoding e = {.scheme = scheme, .dequantizes = true};
    EXINT_TRY(exint_read_matrices(work, &side->values, &side->roles, &e.source));
    EXINT_TRY(exint_work_tensor(work, &side->values, EXINT_FLOAT32, &side->values));
    EXINT_TRY(exint_write_matrices(work, &side->values, &side->roles, EXINT_FLOAT32, &e.reals));
    EXINT_TRY(encode_groups(work, group_size, &e));
    return exint_write_back(work, &e.reals);
}

/* Steps that vary along both axes cannot move into the output's gradient, so use_fwd_quant takes code * step. */
exint_status exint_grouped_backward(exint_work *work, const exint_train_config *config,
                                    const exint_train_tensors *tensors) {
    exint_train_config plain = *config;
    exint_train_tensors rounded = *tensors;
    for (unsigned i = 0; i < 2; i++) {
        exint_train_format *saved = i ? &plain.dlhs.rhs : &plain.drhs.rhs;
        if (saved->use_fwd_quant != EXINT_YES || tensors->sides[1 - i].gradient.rank == 0) continue;
        saved->use_fwd_quant = EXINT_NO;
        exint_scheme scheme =
            exint_scheme_of(i ? &config->fwd.rhs : &config->fwd.lhs, tensors->seed, EXINT_FORWARD_STREAMS + i);
        EXINT_TRY(round_values(work, (size_t)config->group_size, scheme, &rounded.sides[i]));
    }
    return exint_dot_backward(work, &plain, &rounded);
}

#include "train/operand.h"

#include "base/size.h"
#include "train/backend.h"

exint_status exint_dense_floats(exint_work *work, const exint_strided *tensor, float **floats) {
    exint_strided dense = {0};
    if (tensor->rank > 0) {
        EXINT_TRY(exint_work_tensor(work, tensor, EXINT_FLOAT32, &dense));
        EXINT_TRY(exint_work_copy(work, tensor, &dense));
    }
    *floats = (float *)dense.data;
    return EXINT_OK;
}

static exint_status encode(exint_work *work, const exint_side *side, const exint_request *request, exint_encoding *e) {
    const exint_roles *roles = &side->roles;
    EXINT_TRY(exint_read_matrices(work, exint_shape_of_side(side), roles, &e->source));
    if (!e->is_coded) EXINT_TRY(exint_write_matrices(work, &side->codes, roles, side->codes.type, &e->codes));
    EXINT_TRY(exint_write_matrices(work, &request->reals, roles, EXINT_FLOAT32, &e->reals));
    if (exint_backend_of(work)) {
        EXINT_TRY(exint_backend_of(work)->encode(work, e));
    } else {
        void *scratch;
        EXINT_TRY(exint_work_take(work, exint_encode_scratch_bytes(work->context, e), 1, (void *)&scratch));
        exint_encode(work->context, e, scratch);
    }
    EXINT_TRY(exint_write_back(work, &e->codes));
    return exint_write_back(work, &e->reals);
}

exint_status exint_quantize_side(exint_work *work, const exint_side *side, const exint_request *request,
                                 float **steps) {
    exint_encoding e = {.has_halves = request->has_halves,
                        .factors = request->factors,
                        .scheme = exint_scheme_of(request->format, request->seed, request->stream),
                        .shards = exint_max(request->shards, 1),
                        .is_coded = side->values.rank == 0,
                        .packed = request->packed,
                        .dequantizes = request->dequantizes};
    const exint_strided *shape = exint_shape_of_side(side);
    size_t count = exint_axes_size(shape, &side->roles.groups[EXINT_BATCH]) *
                   exint_axes_size(shape, &side->roles.groups[EXINT_OUTER]);
    if (e.is_coded) {
        e.has_halves = e.scheme.has_halves && side->codes.type == EXINT_INT8;
        EXINT_TRY(exint_dense_floats(work, &side->steps, &e.steps));
    } else {
        EXINT_TRY(exint_work_take(work, exint_checked_mul(count, e.shards), sizeof(float), (void *)&e.steps));
    }
    *steps = e.steps;
    if (e.is_coded && !e.packed && request->reals.rank == 0) return EXINT_OK;
    exint_work passing = exint_part_of(work);
    EXINT_TRY(exint_work_free(&passing, encode(&passing, side, request, &e)));
    if (e.is_coded || side->steps.rank == 0) return EXINT_OK;
    exint_strided dense = exint_strided_dense(&side->steps, EXINT_FLOAT32, e.steps);
    return exint_work_copy(work, &dense, &side->steps);
}

exint_status exint_clip_gradient(exint_work *work, const exint_side *side, const exint_train_format *format) {
    if (!format->clip_gradient || format->bits == 0 || side->gradient.rank < 1) return EXINT_OK;
    exint_train_format only_scales = *format;
    only_scales.clip = only_scales.round = false;
    only_scales.noise = EXINT_NOISE_NONE;
    exint_side scaled = {side->values, .roles = side->roles};
    float *steps, *gradient, limit = exint_clip_limit(format);
    EXINT_TRY(exint_work_tensor(work, &side->values, EXINT_FLOAT32, &scaled.codes));
    EXINT_TRY(exint_quantize_side(work, &scaled, &(exint_request){.format = &only_scales}, &steps));
    if (exint_backend_of(work)) return exint_backend_of(work)->mask(work, &side->gradient, &scaled.codes, limit);
    EXINT_TRY(exint_dense_floats(work, &side->gradient, &gradient));
    const float *y = (const float *)scaled.codes.data;
    for (size_t i = 0; i < scaled.codes.rows * scaled.codes.length; i++)
        gradient[i] *= fabsf(y[i]) > limit ? 0 : 1; /* a NaN stays */
    exint_strided dense = exint_strided_dense(&side->gradient, EXINT_FLOAT32, gradient);
    return exint_work_copy(work, &dense, &side->gradient);
}

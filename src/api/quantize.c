#include "api/quantize_samples.h"
#include "base/float_mode.h"
#include "quantizer/choice.h"

struct exint_quantizer {
    exint_model *model;
    exint_calibrator calibration;
    exint_calibrator *chosen; /* by the last save: `calibration`, or one of another scheme */
    bool is_saved;
};

/* At this SQNR, the error is a tenth of the signal. */
static const double USUAL_TARGET = 20;

static bool may_be(const exint_quantize_options *options, exint_quantize_scheme scheme) {
    return options->scheme == scheme || options->scheme == EXINT_SCHEME_AUTO;
}

static exint_status check_ranges(exint_quantize_options *options, exint_error *error) {
    exint_type type = options->activations;
    if (type != EXINT_NO_TYPE && !exint_is_byte(type) && type != EXINT_INT16)
        return exint_fail(error, EXINT_INVALID, "activations is type %d; expected uint8, int8 or int16", (int)type);
    if ((unsigned)options->ranges > EXINT_RANGES_PERCENTILE)
        return exint_fail(error, EXINT_INVALID, "ranges is %d, which is no method", (int)options->ranges);
    if (!may_be(options, EXINT_SCHEME_STATIC) && (type || options->ranges))
        return exint_fail(error, EXINT_INVALID, "activations and ranges are for the static scheme only");
    if (options->percentile != 0 && options->ranges != EXINT_RANGES_PERCENTILE)
        return exint_fail(error, EXINT_INVALID, "a percentile is given, but ranges are chosen in another way");
    if (options->percentile == 0) options->percentile = 99.999;
    if (options->percentile > 50 && options->percentile <= 100) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "the percentile is %g; expected above 50, up to 100", options->percentile);
}

/* Also fills in the defaults. */
static exint_status check_options(exint_quantize_options *options, exint_error *error) {
    if ((unsigned)options->scheme > EXINT_SCHEME_AUTO)
        return exint_fail(error, EXINT_INVALID, "scheme is %d; expected static, dynamic, 4-bit, 8-bit or auto",
                          (int)options->scheme);
    bool may_have_blocks = may_be(options, EXINT_SCHEME_4BIT) || may_be(options, EXINT_SCHEME_8BIT);
    if (options->block_size && !may_have_blocks)
        return exint_fail(error, EXINT_INVALID, "a block size is for the 4-bit and 8-bit schemes only");
    if (options->standard_onnx && !may_have_blocks)
        return exint_fail(error, EXINT_INVALID, "standard ONNX is an option of the 4-bit and 8-bit schemes only");
    if (options->uniform_bits && !may_be(options, EXINT_SCHEME_4BIT) && !may_be(options, EXINT_SCHEME_STATIC))
        return exint_fail(error, EXINT_INVALID, "uniform bits are an option of the static and 4-bit schemes only");
    if (options->no_equalization && !may_be(options, EXINT_SCHEME_STATIC))
        return exint_fail(error, EXINT_INVALID, "equalization is an option of the static scheme only");
    if (options->per_tensor_activations && !may_be(options, EXINT_SCHEME_DYNAMIC))
        return exint_fail(error, EXINT_INVALID, "per-tensor activations are an option of the dynamic scheme only");
    size_t block = options->block_size = options->block_size ? options->block_size : 32;
    if (block < 16 || block > 1024 || (block & (block - 1)))
        return exint_fail(error, EXINT_INVALID, "the block size is %zu; expected a power of two from 16 to 1024",
                          block);
    if (!(options->min_sqnr >= 0) || isinf(options->min_sqnr))
        return exint_fail(error, EXINT_INVALID, "the least SQNR is %g; expected decibels above 0", options->min_sqnr);
    if (options->scheme == EXINT_SCHEME_AUTO && options->min_sqnr == 0) options->min_sqnr = USUAL_TARGET;
    for (size_t i = 0; i < options->exclude_count; i++)
        if (!options->exclude || !options->exclude[i])
            return exint_fail(error, EXINT_INVALID, "the name of excluded node %zu is NULL", i);
    return check_ranges(options, error);
}

exint_status exint_quantizer_create(exint_model *model, const exint_quantize_options *options,
                                    exint_quantizer **quantizer, exint_error *error) {
    if (!quantizer) return exint_fail(error, EXINT_INVALID, "quantizer is NULL");
    *quantizer = NULL;
    if (!model) return exint_fail(error, EXINT_INVALID, "model is NULL");
    exint_quantize_options given;
    EXINT_TRY(exint_read_sized(options, &given, sizeof given, "exint_quantize_options", error));
    EXINT_TRY(check_options(&given, error));
    exint_context *context = model->build.context;
    exint_quantizer *made;
    EXINT_TRY(exint_allocate_zeroed(&context->heap, 1, sizeof *made, (void *)&made, error));
    atomic_fetch_add(&model->references, 1);
    made->model = model;
    made->calibration.context = context;
    made->calibration.protected_files = model->graph.files;
    made->calibration.has_rivals = given.scheme == EXINT_SCHEME_AUTO;
    made->calibration.options = given;
    if (made->calibration.has_rivals) made->calibration.options.scheme = EXINT_SCHEME_STATIC;
    exint_onnx_source source = exint_source_of(model);
    exint_float_mode mode = exint_float_mode_enter();
    exint_status status = exint_calibrator_open(&made->calibration, &source, error);
    exint_float_mode_restore(mode);
    if (status == EXINT_OK) {
        *quantizer = made;
        return EXINT_OK;
    }
    exint_quantizer_release(made);
    return model->path ? exint_fail_in(error, status, "%s", model->path) : status;
}

void exint_quantizer_release(exint_quantizer *quantizer) {
    if (!quantizer) return;
    exint_model *model = quantizer->model;
    exint_release_rival(&quantizer->calibration, quantizer->chosen);
    exint_calibrator_close(&quantizer->calibration);
    exint_free(&model->build.context->heap, quantizer);
    exint_model_release(model);
}

static exint_status take(void *calibration, const exint_constant *inputs, exint_error *error) {
    return exint_calibrator_add(calibration, inputs, error);
}

exint_status exint_quantizer_add_sample(exint_quantizer *quantizer, const exint_session *session, exint_error *error) {
    if (!quantizer) return exint_fail(error, EXINT_INVALID, "quantizer is NULL");
    return exint_take_sample(quantizer->model, session, take, &quantizer->calibration, error);
}

exint_status exint_quantizer_save(exint_quantizer *quantizer, const char *path, exint_error *error) {
    if (!quantizer || !path) return exint_fail(error, EXINT_INVALID, "the quantizer or the path is NULL");
    quantizer->is_saved = false;
    if (exint_model_protect(quantizer->model, path, error) != EXINT_OK)
        return exint_fail_in(error, EXINT_INVALID, "%s", path);
    exint_float_mode mode = exint_float_mode_enter();
    exint_calibrator *c = &quantizer->calibration;
    exint_release_rival(c, quantizer->chosen);
    quantizer->chosen = c;
    exint_status status = c->has_rivals ? exint_choose_and_save(c, path, &quantizer->chosen, error)
                                        : exint_calibrator_save(c, path, error);
    exint_float_mode_restore(mode);
    quantizer->is_saved = status == EXINT_OK;
    return status;
}

const exint_quantize_report *exint_quantizer_report(const exint_quantizer *quantizer) {
    return quantizer && quantizer->is_saved ? &quantizer->chosen->report : NULL;
}

const exint_kept_layer *exint_quantizer_kept_layer(const exint_quantizer *quantizer, size_t index) {
    if (!exint_quantizer_report(quantizer) || index >= quantizer->chosen->kept_layer_count) return NULL;
    return &quantizer->chosen->kept_layers[index];
}

static const char *remark_at(const exint_remark *remark, size_t index) {
    for (; remark && index > 0; index--) remark = remark->next;
    return remark ? remark->text.message : NULL;
}

const char *exint_quantizer_warning(const exint_quantizer *quantizer, size_t index) {
    return exint_quantizer_report(quantizer) ? remark_at(quantizer->chosen->warnings, index) : NULL;
}

const char *exint_quantizer_note(const exint_quantizer *quantizer, size_t index) {
    return exint_quantizer_report(quantizer) ? remark_at(quantizer->chosen->notes, index) : NULL;
}

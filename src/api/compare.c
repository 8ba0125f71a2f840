#include "api/quantize_samples.h"
#include "base/float_mode.h"
#include "quantizer/comparison.h"

#include <string.h>

struct exint_comparison {
    exint_model *original, *quantized;
    exint_pairing pairing;
};

exint_status exint_comparison_create(exint_model *float_model, exint_model *quantized_model,
                                     exint_comparison **comparison, exint_error *error) {
    if (!comparison) return exint_fail(error, EXINT_INVALID, "comparison is NULL");
    *comparison = NULL;
    if (!float_model || !quantized_model) return exint_fail(error, EXINT_INVALID, "a model is NULL");
    exint_context *context = float_model->build.context;
    exint_comparison *made;
    EXINT_TRY(exint_allocate_zeroed(&context->heap, 1, sizeof *made, (void *)&made, error));
    atomic_fetch_add(&float_model->references, 1);
    atomic_fetch_add(&quantized_model->references, 1);
    *made = (exint_comparison){float_model, quantized_model, {.context = context}};
    exint_onnx_source original = exint_source_of(float_model), quantized = exint_source_of(quantized_model);
    exint_float_mode mode = exint_float_mode_enter();
    exint_status status = exint_pairing_open(&made->pairing, &original, &quantized, error);
    exint_float_mode_restore(mode);
    if (status == EXINT_OK)
        *comparison = made;
    else
        exint_comparison_release(made);
    return status;
}

void exint_comparison_release(exint_comparison *comparison) {
    if (!comparison) return;
    exint_model *original = comparison->original;
    exint_pairing_close(&comparison->pairing);
    exint_model_release(comparison->quantized);
    exint_free(&original->build.context->heap, comparison);
    exint_model_release(original);
}

static exint_status take(void *pairing, const exint_constant *inputs, exint_error *error) {
    return exint_pairing_add(pairing, inputs, error);
}

exint_status exint_comparison_add_sample(exint_comparison *comparison, const exint_session *session,
                                         exint_error *error) {
    if (!comparison) return exint_fail(error, EXINT_INVALID, "comparison is NULL");
    return exint_take_sample(comparison->original, session, take, &comparison->pairing, error);
}

const exint_compare_report *exint_comparison_report(const exint_comparison *comparison) {
    return comparison && comparison->pairing.report.samples ? &comparison->pairing.report : NULL;
}

const exint_layer_error *exint_comparison_layer(const exint_comparison *comparison, size_t index) {
    return comparison && index < comparison->pairing.report.layers ? &comparison->pairing.ranked[index]->result : NULL;
}

/* A page is passed around, so it does not show the folders. */
static const char *name_of(const exint_model *model, const char *otherwise) {
    return model->path ? model->path + exint_folder_length(model->path) : otherwise;
}

static exint_status save_html(const exint_comparison *c, const char *path, exint_error *error) {
    EXINT_TRY(exint_model_protect(c->original, path, error));
    EXINT_TRY(exint_model_protect(c->quantized, path, error));
    return exint_write_page(&c->pairing, name_of(c->original, "the float model"),
                            name_of(c->quantized, "The quantized model"), path, error);
}

exint_status exint_comparison_save_html(const exint_comparison *comparison, const char *path, exint_error *error) {
    if (!comparison || !path) return exint_fail(error, EXINT_INVALID, "the comparison or the path is NULL");
    if (!exint_comparison_report(comparison))
        return exint_fail(error, EXINT_INVALID, "there is nothing to show before the first sample");
    exint_float_mode mode = exint_float_mode_enter();
    exint_status status = save_html(comparison, path, error);
    exint_float_mode_restore(mode);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "%s", path);
}

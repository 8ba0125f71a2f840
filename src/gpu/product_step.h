/* The step that multiplies by known weights. */
#ifndef EXINT_GPU_PRODUCT_STEP_H
#define EXINT_GPU_PRODUCT_STEP_H

#include "gpu/conv.h"
#include "gpu/dynamic.h"
#include "steps/product.h"

typedef struct {
    exint_gpu_conv *conv;
    exint_cuda_dynamic_epilogue dynamic; /* if the input's zero point or scale comes with each run */
} exint_gpu_product;

bool exint_gpu_supports_product(const exint_step *step);

/* `product` starts as zeros, and is to be destroyed even if this fails. */
exint_status exint_gpu_prepare_product(exint_step *step, exint_builder *builder, exint_gpu_product *product,
                                       exint_error *error);
void exint_gpu_product_destroy(const exint_gpu_product *product);

exint_status exint_gpu_run_product(const exint_step *step, const exint_gpu_product *product, void *scratch,
                                   void *stream, exint_error *error);

#endif

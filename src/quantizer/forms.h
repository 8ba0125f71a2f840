/* Bringing products to a plain form: float32 rows times a constant matrix. The schemes then need to know no other.
 * No such rewrite depends on the ranks of computed tensors, which a graph does not have. */
#ifndef EXINT_QUANTIZER_FORMS_H
#define EXINT_QUANTIZER_FORMS_H

#include "quantizer/quantizer.h"
#include "quantizer/sketch.h"

/* halves.c: if the graph has products of float16 or bfloat16, it computes in float32 throughout from now on. Its inputs
 * and outputs keep their types. */
exint_status exint_widen_graph(exint_pass *pass);

/* hidden_weights.c: makes weights constants of the nodes that read them, where a loop carries them or a gate passes
 * them on; and a stack from which they are picked, a table. The graph must have no Identity. */
exint_status exint_expose_weights(exint_pass *pass);

/* global_means.c: a ReduceMean over an image's spatial axes becomes a GlobalAveragePool. */
exint_status exint_respell_global_means(exint_calibrator *c, exint_pass *pass);

/* Rewrites the node, if it is a product of another form and has a plain one. The static scheme takes more as it is:
 * stacked weights, any Gemm whose weights come second, and products without weights. */
exint_status exint_make_plain(exint_pass *pass, exint_node *node, bool is_static);

/* As MatMul(x, weights), where the second is a constant with elements. */
exint_value *exint_sketch_product(exint_sketch *s, exint_value *x, exint_value *weights, bool keeps_stacks);

/* einsum_form.c, attention_form.c */
exint_status exint_make_einsum_plain(exint_sketch *s, bool keeps_stacks);
exint_status exint_make_attention_plain(exint_sketch *s);

#endif

/* A ScaledAttention that was read from GroupQueryAttention, as that operator again. */
#include "base/size.h"
#include "onnx/fields.h"
#include "onnx/group_query_attention.h"
#include "onnx/writer.h"

static void put_renamed(exint_writer *writer, exint_message *fields, const exint_node *node, const char *own,
                        const char *name) {
    const exint_attribute *found = exint_attribute_find(node, own);
    if (!found || (found->kind == 'i' && !*found->ints)) return;
    exint_attribute renamed = *found;
    renamed.name = name;
    exint_put_attribute(writer, fields, &renamed);
}

bool exint_is_group_query_attention(const exint_node *node) {
    return node->op == EXINT_OP_SCALED_ATTENTION && exint_int_attribute(node, "lengths_less_one", 0);
}

void exint_write_group_query_attention(exint_writer *writer, const exint_node *node, const char *const *slots,
                                       const char *const *outputs) {
    static const char *const names[][2] = {{"num_heads", "num_heads"},      {"kv_num_heads", "kv_num_heads"},
                                           {"window", "local_window_size"}, {"interleaved", "rotary_interleaved"},
                                           {"smooth", "smooth_softmax"},    {"factor", "scale"},
                                           {"softcap", "softcap"}};
    const char *inputs[EXINT_GROUP_QUERY_INPUTS];
    exint_draft draft = {.op = "GroupQueryAttention",
                         .inputs = inputs,
                         .outputs = outputs,
                         .input_count = EXINT_GROUP_QUERY_INPUTS,
                         .output_count = node->output_count,
                         .name = node->name};
    for (size_t i = 0; i < EXINT_GROUP_QUERY_INPUTS; i++) inputs[i] = slots[exint_group_query_slot(i)];
    for (size_t i = 0; i < EXINT_COUNT(names); i++) put_renamed(writer, &draft.fields, node, names[i][0], names[i][1]);
    if (exint_input(node, EXINT_COSINES)) exint_put_int_attribute(writer, &draft.fields, "do_rotary", 1);
    if (exint_int_attribute(node, "causal", 0) == EXINT_SEES_ALL)
        exint_put_int_attribute(writer, &draft.fields, "causal", 0);
    exint_put_text(writer->encoder, &draft.fields, NODE_DOMAIN, "com.microsoft");
    writer->uses_microsoft = true;
    exint_write_draft(writer, draft);
}

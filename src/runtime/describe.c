/* What people are told about a plan's steps. */
#include "base/text.h"
#include "runtime/plan.h"

#include <string.h>

static exint_status describe_views(exint_arena *arena, const exint_view *views, size_t count, const char **result,
                                   exint_error *error) {
    char text[1024] = "", *copy;
    for (size_t i = 0; i < count; i++) {
        if (!views[i].buffer) continue;
        exint_element_form form = views[i].form;
        exint_append(text, sizeof text, "%s%s%s", i ? ", " : "",
                     exint_type_name(form.quant ? form.quant->type : exint_form_type(form)),
                     exint_shape_text(&views[i].shape).text);
    }
    EXINT_TRY(exint_arena_take(arena, 1, strlen(text) + 1, (void *)&copy, error));
    *result = memcpy(copy, text, strlen(text) + 1);
    return EXINT_OK;
}

/* The parts of one node of the file all have its name, and mostly follow one another. */
static void list_fused(const exint_node *node, exint_step_info *info, const char **names) {
    for (const char *last = info->name; node; last = node->name, node = node->next_fused) {
        if (node->name == last || node->name == info->name) continue;
        if (names) names[info->fused_count] = node->name;
        info->fused_count++;
    }
}

static exint_status describe_fused(exint_arena *arena, const exint_step *step, exint_step_info *info,
                                   exint_error *error) {
    const char **names = NULL;
    for (int pass = 0; pass < 2; pass++) {
        if (pass) EXINT_TRY(exint_arena_take(arena, info->fused_count, sizeof *names, (void *)&names, error));
        info->fused_count = 0;
        list_fused(step->node, info, names);
        for (const exint_node_link *link = step->joined; link; link = link->next) list_fused(link->node, info, names);
    }
    info->fused = names;
    return EXINT_OK;
}

static exint_status describe_step(exint_arena *arena, exint_device device, const exint_step *step,
                                  exint_step_info *info, exint_error *error) {
    bool is_integer = step->quantizes_input || (step->in_count && !exint_is_float(step->in->form.type));
    *info = (exint_step_info){.op = step->op ? step->op : exint_operator_of(step->node->op)->name,
                              .name = step->node ? step->node->name : "",
                              .algorithm = step->algorithm ? step->algorithm : "",
                              .is_product = step->is_product,
                              .is_integer = is_integer,
                              .why_float = is_integer ? NULL : step->why_float,
                              .multiply_adds = step->multiply_adds,
                              .device = step->offloaded ? device : EXINT_DEVICE_CPU};
    EXINT_TRY(describe_views(arena, step->in, step->in_count, &info->inputs, error));
    EXINT_TRY(describe_views(arena, step->out, step->out_count, &info->outputs, error));
    /* The steps that only bring a node's operands into shape do not stand for its fused nodes. */
    bool is_main = step->node && (!step->op || step->node->op == EXINT_OP_CONVERT);
    return is_main ? describe_fused(arena, step, info, error) : EXINT_OK;
}

static exint_status describe(exint_plan *plan, exint_error *error) {
    exint_arena *arena = &plan->builder.arena;
    exint_device device = plan->builder.options.context->device;
    exint_step_info *infos;
    EXINT_TRY(exint_arena_take(arena, plan->info_count, sizeof *infos, (void *)&infos, error));
    exint_step_info *info = infos;
    for (size_t i = 0; i < plan->step_count; i++)
        EXINT_TRY(describe_step(arena, device, plan->steps[i], info++, error));
    for (const exint_node_link *link = plan->deferred; link; link = link->next) {
        const exint_node *node = link->node;
        exint_step waiting = {
            .node = node, .algorithm = "deferred", .is_product = exint_op_is(node->op, EXINT_TRAIT_PRODUCT)};
        EXINT_TRY(describe_step(arena, device, &waiting, info, error));
        /* Until it has run, the types of its first two operands are all that there is to go by. */
        info->is_integer = true;
        for (size_t i = 0; i < 2; i++)
            if (exint_input(node, i) && exint_is_float(node->inputs[i].value->type)) info->is_integer = false;
        if (info->is_product && !info->is_integer) info->why_float = "an input is not quantized";
        info++;
    }
    plan->infos = infos;
    return EXINT_OK;
}

exint_status exint_plan_describe(exint_plan *plan, exint_error *error) {
    for (; plan; plan = plan->late)
        if (!plan->infos) EXINT_TRY(describe(plan, error));
    return EXINT_OK;
}

/* What people are told about a plan's steps. */
#include "base/size.h"
#include "base/text.h"
#include "runtime/stages.h"
#include "steps/each.h"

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
    /* These two may have taken in the DQ before them. */
    if (exint_step_is(step, EXINT_STEP_NORMALIZE) || (step->why_float && exint_step_applies(step, EXINT_EACH_FORMULA)))
        is_integer = false;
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

exint_status exint_plan_describe_steps(exint_plan *plan, exint_error *error) {
    if (plan->infos) return EXINT_OK;
    exint_arena *arena = &plan->builder.arena;
    exint_step_info *infos;
    EXINT_TRY(exint_arena_take(arena, plan->step_count, sizeof *infos, (void *)&infos, error));
    for (size_t i = 0; i < plan->step_count; i++)
        EXINT_TRY(describe_step(arena, plan->builder.options.context->device, plan->steps[i], &infos[i], error));
    plan->infos = infos;
    return EXINT_OK;
}

static exint_status add_line(exint_stages *stages, const exint_step_info *info, exint_error *error) {
    if (stages->listed == stages->listing_capacity) {
        exint_step_info *lines;
        size_t capacity = exint_max(2 * stages->listed, 16);
        EXINT_TRY(exint_arena_take(&stages->listing_arena, capacity, sizeof *lines, (void *)&lines, error));
        if (stages->listed) memcpy(lines, stages->listing, stages->listed * sizeof *lines);
        stages->listing = lines;
        stages->listing_capacity = capacity;
    }
    stages->listing[stages->listed++] = *info;
    return EXINT_OK;
}

/* `ran` is NULL for a node that has not run. The types of its first two operands are then all that there is to go by.
 */
static exint_status list_node(exint_stages *stages, const exint_node *node, const exint_lone_node *ran,
                              exint_error *error) {
    const exint_step step = {.node = node,
                             .algorithm = ran ? "alone" : "deferred",
                             .is_product = exint_op_is(node->op, EXINT_TRAIT_PRODUCT)};
    exint_step_info info;
    if (node->op == EXINT_OP_TURN) return EXINT_OK;
    EXINT_TRY(describe_step(&stages->listing_arena, EXINT_DEVICE_CPU, &step, &info, error));
    info.is_integer = true;
    for (size_t i = 0; i < 2; i++)
        if (exint_input(node, i) && exint_is_float(node->inputs[i].value->type)) info.is_integer = false;
    if (info.is_product && !info.is_integer) info.why_float = "an input is not quantized";
    if (ran && info.is_product) {
        info.is_integer = !ran->multiplied_floats;
        info.why_float = ran->multiplied_floats ? ran->why_float : NULL;
        info.multiply_adds = ran->multiply_adds;
    }
    if (ran) info.start_ns = ran->start_ns, info.duration_ns = ran->duration_ns;
    return add_line(stages, &info, error);
}

static exint_status list_waiting(exint_stages *stages, const exint_node_link *nodes, exint_error *error) {
    for (; nodes; nodes = nodes->next) EXINT_TRY(list_node(stages, nodes->node, NULL, error));
    return EXINT_OK;
}

static exint_status list_own_steps(exint_stages *stages, exint_plan *plan, exint_error *error) {
    EXINT_TRY(exint_plan_describe_steps(plan, error));
    for (size_t i = 0; i < plan->step_count; i++) EXINT_TRY(add_line(stages, &plan->infos[i], error));
    return EXINT_OK;
}

/* A Loop is followed by the steps of its last turn. Each has its time in all turns, and the Loop has the rest. */
static exint_status list_run(exint_stages *stages, exint_plan *plan, exint_error *error) {
    for (; plan; plan = plan->deferred ? plan->late : NULL) {
        EXINT_TRY(list_own_steps(stages, plan, error));
        for (const exint_lone_node *lone = plan->lone; lone; lone = lone->next) {
            size_t place = stages->listed;
            EXINT_TRY(list_node(stages, lone->node, lone, error));
            if (lone->ran_body) EXINT_TRY(list_run(stages, lone->plans, error));
            uint64_t *rest = &stages->listing[place].duration_ns;
            while (++place < stages->listed) *rest -= exint_min(*rest, stages->listing[place].duration_ns);
        }
    }
    return EXINT_OK;
}

static exint_status list_ahead(exint_stages *stages, exint_plan *plan, exint_error *error) {
    EXINT_TRY(list_own_steps(stages, plan, error));
    for (const exint_lone_node *lone = plan->lone; lone; lone = lone->next) {
        EXINT_TRY(list_waiting(stages, lone->body, error));
        EXINT_TRY(list_node(stages, lone->node, NULL, error));
    }
    return list_waiting(stages, plan->waiting, error);
}

exint_status exint_plan_describe(exint_plan *plan, exint_error *error) {
    exint_stages *stages = plan->stages;
    if (!stages) return exint_plan_describe_steps(plan, error);
    if (stages->is_listed) return EXINT_OK;
    exint_arena_free(&stages->listing_arena);
    stages->listed = stages->listing_capacity = 0;
    EXINT_TRY((stages->last ? list_run : list_ahead)(stages, plan, error));
    stages->is_listed = true;
    return EXINT_OK;
}

size_t exint_plan_info_count(const exint_plan *plan) { return plan->stages ? plan->stages->listed : plan->step_count; }

const exint_step_info *exint_plan_info(const exint_plan *plan, size_t index) {
    return &(plan->stages ? plan->stages->listing : plan->infos)[index];
}

/* How much work and memory a new shape takes. */
#include "plan/store.h"
#include "runtime/plan.h"
#include "support/expect.h"
#include "support/ledger.h"

#include <string.h>

enum { LAYERS = 20, WIDTH = 512, LONGEST = 30 };

static struct {
    ledger ledger;
    size_t nodes_prepared;
    exint_build_options build;
    exint_graph graph;
    exint_plan *plans[EXINT_MAX_PLANS];
} t;

static bool count_nodes(void *user, const char *stage, size_t done, size_t total) {
    (void)user, (void)done, (void)total;
    t.nodes_prepared += strcmp(stage, "planning") == 0;
    return true;
}

static exint_value *add_node(exint_op op, exint_value *const *inputs, size_t count) {
    exint_node *node;
    exint_value *result;
    EXPECT_OK(exint_node_create(&t.graph, op, "", count, 1, NULL, &node, &error));
    EXPECT_OK(exint_value_create(&t.graph, "", EXINT_FLOAT32, &result, &error));
    for (size_t i = 0; i < count; i++) exint_operand_set(&node->inputs[i], inputs[i], NULL);
    exint_output_set(node, 0, result, NULL);
    return result;
}

static exint_value *filled(exint_shape shape, float number) {
    exint_value *value;
    float *data;
    EXPECT_OK(exint_constant_allocate(&t.graph, EXINT_FLOAT32, &shape, &value, (void *)&data, &error));
    for (size_t i = 0; i < exint_shape_count(&shape); i++) data[i] = number;
    return value;
}

/* Each layer takes the mean of x and adds 1. Halfway, the sum of the past is added. */
static void set_up(void) {
    static exint_port ports[3];
    static exint_allocator allocator;
    allocator = ledger_allocator(&t.ledger);
    exint_context_options options = {sizeof options, .threads = 1, .allocator = &allocator, .progress = count_nodes};
    EXPECT_OK(exint_context_create(&options, &t.build.context, &error));
    EXPECT_OK(exint_store_create(t.build.context, &t.build.store, &error));
    t.graph = (exint_graph){.arena.heap = &t.build.context->heap,
                            .inputs = ports,
                            .outputs = ports + 2,
                            .input_count = 2,
                            .output_count = 1};
    for (size_t i = 0; i < 2; i++)
        EXPECT_OK(exint_value_create(&t.graph, "", EXINT_FLOAT32, &ports[i].operand.value, &error));
    exint_value *x = ports[0].operand.value, *weights = filled((exint_shape){2, {WIDTH, WIDTH}}, 1.0F / WIDTH);
    exint_value *bias = filled((exint_shape){1, {WIDTH}}, 1);
    for (int layer = 0; layer < LAYERS; layer++) {
        x = add_node(EXINT_OP_GEMM, (exint_value *[]){x, weights, bias}, 3);
        if (layer != LAYERS / 2) continue;
        exint_value *sum = add_node(EXINT_OP_REDUCE_SUM, &ports[1].operand.value, 1);
        x = add_node(EXINT_OP_ADD, (exint_value *[]){x, sum}, 2);
    }
    ports[2].info.name = "y";
    exint_operand_set(&ports[2].operand, x, NULL);
}

static void forget_plans(void) {
    for (size_t i = 0; i < EXINT_MAX_PLANS; i++) {
        exint_plan_destroy(t.plans[i]);
        t.plans[i] = NULL;
    }
}

/* As a session does it. */
static exint_status plan(int64_t rows, int64_t past) {
    exint_plan *made;
    exint_plan_destroy(t.plans[EXINT_MAX_PLANS - 1]);
    t.plans[EXINT_MAX_PLANS - 1] = NULL;
    t.nodes_prepared = 0;
    const exint_shape shapes[] = {{2, {rows, WIDTH}}, {1, {past}}};
    EXINT_TRY(exint_plan_create_after(t.plans, &t.graph, &t.build, shapes, NULL, &made, NULL));
    for (size_t i = EXINT_MAX_PLANS - 1; i > 0; i--) t.plans[i] = t.plans[i - 1];
    t.plans[0] = made;
    return EXINT_OK;
}

static float run_on_ones(exint_plan *chosen) {
    static float ones[WIDTH];
    for (size_t i = 0; i < WIDTH; i++) ones[i] = 1;
    exint_growing_buffer memory = {0};
    EXPECT_OK(exint_grow(t.graph.arena.heap, &memory, chosen->memory_bytes, &error));
    exint_plan_bind(chosen, memory.data);
    chosen->inputs[0].buffer->data = chosen->inputs[1].buffer->data = (char *)ones;
    EXPECT_OK(exint_plan_run(chosen, &memory, false, &error));
    float y = *(const float *)exint_view_data(exint_plan_output(chosen, 0));
    exint_free(t.graph.arena.heap, memory.data);
    return y;
}

static void test_a_growing_past_has_only_its_readers_prepared(void) {
    for (int64_t past = 1; past <= LONGEST; past++) {
        EXPECT(plan(1, past) == EXINT_OK && run_on_ones(t.plans[0]) == (float)(1 + LAYERS + past));
        EXPECT(past <= 3 || t.nodes_prepared == 1);
    }
    EXPECT(run_on_ones(t.plans[3]) == 1 + LAYERS + LONGEST - 3);
    EXPECT(plan(5, 0) == EXINT_OK && t.nodes_prepared == t.graph.node_count); /* another prompt */
    EXPECT(plan(1, 5) == EXINT_OK && t.nodes_prepared == 1);
    forget_plans();
}

/* Its epilogue alone would take 42 bytes for each channel. */
static void test_a_plan_holds_nothing_by_channel(void) {
    EXPECT(plan(2, 2) == EXINT_OK);
    size_t before = t.ledger.live_bytes;
    EXPECT(plan(3, 3) == EXINT_OK && t.ledger.live_bytes - before < (size_t)LAYERS * WIDTH * 16);
    forget_plans();
}

static void test_any_allocation_may_fail(void) {
    size_t settled = t.ledger.live_bytes;
    for (size_t turn = 1; turn == 1 || ledger_has_failed(&t.ledger); turn++) {
        t.ledger.failing_call = 0;
        EXPECT(plan(1, 1) == EXINT_OK && plan(1, 2) == EXINT_OK);
        t.ledger.failing_call = t.ledger.calls + turn;
        exint_status status = plan(1, 3);
        EXPECT(status == (ledger_has_failed(&t.ledger) ? EXINT_NO_MEMORY : EXINT_OK));
        forget_plans();
        EXPECT(t.ledger.live_bytes == settled);
    }
}

int main(void) {
    set_up();
    test_a_growing_past_has_only_its_readers_prepared();
    test_a_plan_holds_nothing_by_channel();
    test_any_allocation_may_fail();
    exint_store_destroy(t.build.store);
    exint_graph_free(&t.graph);
    exint_context_release(t.build.context);
    EXPECT(t.ledger.live_bytes == 0);
    return 0;
}

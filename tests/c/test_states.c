/* What only a caller in C meets. tests/python/test_states.py checks the results. */
#include "support/expect.h"
#include "support/ledger.h"

enum { WORDS = 50 };

static ledger memory;
static exint_model *model;
static exint_session *session;
static int64_t tokens[] = {1, 2, 3};

static void set_row(const char *name, int64_t *numbers, int64_t count) {
    exint_tensor row = {sizeof row, numbers, EXINT_INT64, .rank = 2, .shape = {1, count}};
    EXPECT_OK(exint_session_set_input(session, name, &row, &error));
}

static void test_missing_arguments(exint_state *state) {
    exint_state *none = NULL, *made = state;
    const exint_state_pair unnamed = {"past_runs", NULL};
    const exint_state_options options = {sizeof options, &unnamed, .pair_count = 1};
    EXPECT_FAILURE(exint_state_create(NULL, NULL, &made, &error), EXINT_INVALID, "model is NULL");
    EXPECT(made == NULL);
    EXPECT_FAILURE(exint_state_create(model, NULL, NULL, &error), EXINT_INVALID, "state is NULL");
    EXPECT_FAILURE(exint_state_create(model, &options, &made, &error), EXINT_INVALID, "pair 0 is NULL");
    EXPECT_FAILURE(exint_state_fork(NULL, &made, &error), EXINT_INVALID, "state is NULL");
    EXPECT_FAILURE(exint_state_fork(state, NULL, &error), EXINT_INVALID, "copy is NULL");
    EXPECT_FAILURE(exint_state_truncate(NULL, 0, &error), EXINT_INVALID, "state is NULL");
    EXPECT_FAILURE(exint_session_advance(NULL, &state, 1, NULL, &error), EXINT_INVALID, "session is NULL");
    EXPECT_FAILURE(exint_session_advance(session, NULL, 1, NULL, &error), EXINT_INVALID, "no states");
    EXPECT_FAILURE(exint_session_advance(session, &none, 1, NULL, &error), EXINT_INVALID, "state is NULL");
    EXPECT(exint_state_length(NULL) == 0 && !exint_state_keeps(NULL, 1));
    EXPECT(!exint_state_keeps(state, 0) && exint_state_keeps(state, 1));
    exint_state_release(NULL);
}

static void test_the_callers_tensors_stay_as_they_were_set(exint_state *state) {
    int64_t ones[] = {1, 1, 1};
    float logits[3 * WORDS] = {0};
    exint_tensor target = {sizeof target, logits, EXINT_FLOAT32, .rank = 3, .shape = {1, 3, WORDS}};
    set_row("input_ids", tokens, 3);
    set_row("attention_mask", ones, 3);
    EXPECT_OK(exint_session_set_output(session, "present.0.key", &target, &error));
    EXPECT_FAILURE(exint_session_advance(session, &state, 1, NULL, &error), EXINT_INVALID, "goes into the state");
    EXPECT_OK(exint_session_set_output(session, "present.0.key", NULL, &error));
    EXPECT_OK(exint_session_set_output(session, "logits", &target, &error));
    EXPECT_OK(exint_session_advance(session, &state, 1, NULL, &error));
    EXPECT(exint_state_length(state) == 3 && logits[3 * WORDS - 1] != 0);
    EXPECT_FAILURE(exint_session_advance(session, &state, 1, NULL, &error), EXINT_INVALID, "shows 3 position(s)");
    EXPECT_FAILURE(exint_session_run(session, &error), EXINT_INVALID, "'past_key_values.0.key' is missing");
    EXPECT_OK(exint_session_set_input(session, "attention_mask", NULL, &error));
    EXPECT_OK(exint_session_set_output(session, "logits", NULL, &error));
}

static void test_most_tokens_allocate_nothing(exint_state *state) {
    set_row("input_ids", tokens, 1);
    EXPECT_OK(exint_session_advance(session, &state, 1, NULL, &error));
    size_t calls = memory.calls;
    for (int i = 0; i < 50; i++) EXPECT_OK(exint_session_advance(session, &state, 1, NULL, &error));
    EXPECT(memory.calls == calls);
}

int main(void) {
    exint_allocator allocator = ledger_allocator(&memory);
    exint_context *context;
    exint_state *state, *fork;
    EXPECT_OK(exint_context_create(&(exint_context_options){sizeof(exint_context_options), 2, .allocator = &allocator},
                                   &context, &error));
    EXPECT_OK(exint_model_load(context, "tests/python/stored/decoder.onnx", NULL, &model, &error));
    EXPECT_OK(exint_session_create(model, &session, &error));
    EXPECT_OK(exint_state_create(model, NULL, &state, &error));
    test_missing_arguments(state);
    test_the_callers_tensors_stay_as_they_were_set(state);
    test_most_tokens_allocate_nothing(state);

    exint_context_release(context);
    exint_model_release(model);
    exint_session_release(session);
    EXPECT_OK(exint_state_fork(state, &fork, &error));
    exint_state_release(state);
    EXPECT(exint_state_length(fork) == 54);
    exint_state_release(fork);
    EXPECT(memory.live_bytes == 0);
    return 0;
}

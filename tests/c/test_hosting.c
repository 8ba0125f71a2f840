/* Living inside another program: its threads, its forks and its memory. */
#include "base/machine.h"
#include "support/expect.h"
#include "support/ledger.h"

#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

enum { MOST_IMAGES = 24 };
static float pixels[MOST_IMAGES * 8 * 8];

static exint_model *load(exint_context_options options) {
    exint_context *context;
    exint_model *model;
    options.size = sizeof options;
    EXPECT_OK(exint_context_create(&options, &context, &error));
    EXPECT_OK(exint_model_load(context, "examples/digits/model.onnx", NULL, &model, &error));
    exint_context_release(context);
    return model;
}

/* A number that depends on all the scores. */
static double score(exint_session *session, int64_t images) {
    exint_tensor tensor = {sizeof tensor, pixels, EXINT_FLOAT32, .rank = 4, .shape = {images, 1, 8, 8}};
    EXPECT_OK(exint_session_set_input(session, "image", &tensor, &error));
    EXPECT_OK(exint_session_run(session, &error));
    EXPECT_OK(exint_session_output(session, 0, &tensor, &error));
    double sum = 0;
    for (int i = 0; i < images * 10; i++) sum += (double)i * ((const float *)tensor.data)[i];
    return sum;
}

static double score_once(exint_model *model, int64_t images) {
    exint_session *session;
    EXPECT_OK(exint_session_create(model, &session, &error));
    double sum = score(session, images);
    exint_session_release(session);
    return sum;
}

static double right_scores[MOST_IMAGES + 1];

static void *score_each_size(void *model) {
    exint_session *session;
    EXPECT_OK(exint_session_create(model, &session, &error));
    for (int images = 1; images <= MOST_IMAGES; images++) EXPECT(score(session, images) == right_scores[images]);
    exint_session_release(session);
    return NULL;
}

/* They meet in the pool, and in the model's store as they pack its weights. */
static void test_threads_plan_and_run_at_once(void) {
    exint_model *model = load((exint_context_options){.threads = 3});
    pthread_t threads[6];
    for (int i = 0; i < 6; i++) EXPECT(pthread_create(&threads[i], NULL, score_each_size, model) == 0);
    for (int i = 0; i < 6; i++) EXPECT(pthread_join(threads[i], NULL) == 0);
    exint_model_release(model);
}

static void test_memory_is_flat_as_shapes_change(void) {
    ledger l = {0};
    exint_allocator allocator = ledger_allocator(&l);
    exint_model *model = load((exint_context_options){.allocator = &allocator});
    exint_session *session;
    EXPECT_OK(exint_session_create(model, &session, &error));
    size_t settled = 0;
    for (int round = 0; round < 6; round++) {
        for (int images = 1; images <= MOST_IMAGES; images++) score(session, images);
        EXPECT(round == 0 || l.live_bytes == settled);
        settled = l.live_bytes;
    }
    exint_session_release(session);
    exint_model_release(model);
}

/* Windows has no fork, and a sanitizer's own locks do not survive one. */
#if !defined(_WIN32) && !defined(EXINT_SANITIZED)
#define CAN_FORK
#include <sys/wait.h>

static struct {
    ledger ledger;
    size_t slow_call;
    atomic_bool is_there;
} stall;

static void *allocate_with_stall(void *user, size_t bytes) {
    if (stall.ledger.calls + 1 == stall.slow_call) {
        stall.is_there = true;
        usleep(10000);
    }
    return ledger_allocate(user, bytes);
}

static void *score_then_give_up(void *model) {
    score_once(model, MOST_IMAGES);
    stall.is_there = true;
    return NULL;
}

/* Another thread is stalled in each of its allocations in turn, and some of those come while it holds a lock. */
static void test_a_child_can_use_a_model_that_another_thread_was_using(void) {
    exint_allocator allocator = {allocate_with_stall, ledger_release, &stall.ledger};
    for (size_t turn = 1; turn == 1 || stall.ledger.calls >= stall.slow_call; turn++) {
        stall.slow_call = 0;
        exint_model *model = load((exint_context_options){.threads = 2, .allocator = &allocator});
        stall.slow_call = stall.ledger.calls + turn;
        stall.is_there = false;
        pthread_t thread;
        EXPECT(pthread_create(&thread, NULL, score_then_give_up, model) == 0);
        while (!stall.is_there) usleep(100);
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            bool is_right = score_once(model, MOST_IMAGES) == right_scores[MOST_IMAGES];
            exint_model_release(model);
            _exit(!is_right);
        }
        int status;
        EXPECT(waitpid(child, &status, 0) == child && status == 0 && pthread_join(thread, NULL) == 0);
        exint_model_release(model);
    }
}
#endif

static void override_machine(const char *list) {
    static char setting[64];
    snprintf(setting, sizeof setting, "EXINT_MACHINE=%s", list);
    EXPECT(putenv(setting) == 0);
}

static void test_overriding_the_machine(void) {
    exint_machine real, changed;
    override_machine("");
    EXPECT_OK(exint_machine_detect(&real, &error));
    EXPECT(real.cores && real.l1_bytes && real.l2_bytes && real.l3_bytes);
    override_machine("l3=3M,cores=7,l1=5K");
    EXPECT_OK(exint_machine_detect(&changed, &error));
    EXPECT(changed.cores == 7 && changed.l1_bytes == 5 << 10 && changed.l3_bytes == 3 << 20);
    EXPECT(changed.l2_bytes == real.l2_bytes);
    static const char *const wrong[] = {"l4=1", "l1", "l1=", "l1=0", "l1=-1", "l1=1G", "l1=2048M", "l1=1l2=1", ","};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        override_machine(wrong[i]);
        EXPECT(exint_machine_detect(&changed, &error) == EXINT_INVALID && strstr(error.message, "EXINT_MACHINE"));
    }
    override_machine("");
}

int main(void) {
    for (int i = 0; i < MOST_IMAGES * 8 * 8; i++) pixels[i] = (float)(i * i % 17) / 16;
    exint_model *model = load((exint_context_options){.threads = 1});
    for (int images = 1; images <= MOST_IMAGES; images++) right_scores[images] = score_once(model, images);
    exint_model_release(model);
    test_threads_plan_and_run_at_once();
    test_memory_is_flat_as_shapes_change();
    test_overriding_the_machine();
#ifdef CAN_FORK
    test_a_child_can_use_a_model_that_another_thread_was_using();
#endif
    return 0;
}

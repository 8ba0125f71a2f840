/* Living inside another program: its forks, its quotas and its memory. */
#include "base/machine.h"
#include "base/processors.h"
#include "support/expect.h"
#include "support/ledger.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/wait.h>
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

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void write_file(const char *root, const char *folder, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s", root, folder, name);
    for (char *slash = strchr(path + strlen(root) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        (void)mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    EXPECT(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void test_quotas(void) {
    static const struct {
        size_t processors;
        const char *groups, *files[6];
    } cases[] = {
        // clang-format off
        {SIZE_MAX, "", {0}},
        {SIZE_MAX, "0::/\n", {"cpu.max", "max 100000\n"}},
        {2, "0::/\n", {"cpu.max", "200000 100000\n"}},
        {2, "0::/\n", {"cpu.max", "150000 100000\n"}},
        {1, "0::/\n", {"cpu.max", "1000 100000\n"}},
        {3, "0::/pods/a:b\n", {"pods/a:b/cpu.max", "150000 50000\n", "pods/cpu.max", "800000 100000\n"}},
        {4, "0::/pods/a\n", {"pods/a/cpu.max", "max 100000\n", "pods/cpu.max", "400000 100000\n"}},
        {SIZE_MAX, "0::/mine\n", {"other/cpu.max", "100000 100000\n"}},
        {SIZE_MAX, "0::/\n", {"cpu.max", "100000 0\n"}},
        {5, "5:cpuset:/a\n4:cpu,cpuacct:/a\n0::/\n",
         {"cpu,cpuacct/a/cpu.cfs_quota_us", "500000\n", "cpu,cpuacct/a/cpu.cfs_period_us", "100000\n"}},
        {6, "4:cpuacct,cpu:/docker/1f\n", {"cpu/cpu.cfs_quota_us", "600000\n", "cpu/cpu.cfs_period_us", "100000\n"}},
        {SIZE_MAX, "4:cpu:/\n", {"cpu/cpu.cfs_quota_us", "-1\n", "cpu/cpu.cfs_period_us", "100000\n"}},
        {SIZE_MAX, "4:cpuset:/\nnonsense\n", {"cpu/cpu.cfs_quota_us", "1\n", "cpu/cpu.cfs_period_us", "1\n"}},
        // clang-format on
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char root[] = "/tmp/exint-XXXXXX";
        EXPECT(mkdtemp(root) && exint_processor_quota(root) == SIZE_MAX);
        write_file(root, "proc/self", "cgroup", cases[i].groups);
        for (const char *const *file = cases[i].files; *file; file += 2)
            write_file(root, "sys/fs/cgroup", file[0], file[1]);
        snprintf(error.message, sizeof error.message, "case %zu", i);
        EXPECT(exint_processor_quota(root) == cases[i].processors);
        EXPECT(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    }
}

static void test_caches(void) {
    static const char *const names[] = {"level", "type", "size", "shared_cpu_map"};
    static const char *const caches[][5] = {{"1\n", "Data\n", "48K\n", "00000001,00000001\n", "index0"},
                                            {"1\n", "Instruction\n", "32K\n", "00000001,00000001\n", "index1"},
                                            {"2\n", "Unified\n", "2048K\n", "f\n", "index2"},
                                            {"3\n", "Unified\n", "", "ff\n", "index3"}};
    char root[] = "/tmp/exint-XXXXXX";
    EXPECT(mkdtemp(root));
    exint_machine machine = {.l1_bytes = 1, .l2_bytes = 2, .l3_bytes = 3};
    exint_machine_read_caches(root, &machine);
    EXPECT(machine.l1_bytes == 1 && machine.l2_bytes == 2 && machine.l3_bytes == 3);
    for (int cache = 0; cache < 4; cache++)
        for (int i = 0; i < 4; i++) write_file(root, caches[cache][4], names[i], caches[cache][i]);
    exint_machine_read_caches(root, &machine);
    EXPECT(machine.l1_bytes == 24 << 10 && machine.l2_bytes == 512 << 10 && machine.l3_bytes == 2 << 20);
    write_file(root, "index3", "size", "30M\n");
    exint_machine_read_caches(root, &machine);
    EXPECT(machine.l3_bytes == 30 << 20);
    EXPECT(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void test_overriding_the_machine(void) {
    exint_machine real, changed;
    EXPECT(unsetenv("EXINT_MACHINE") == 0);
    EXPECT_OK(exint_machine_detect(&real, &error));
    EXPECT(real.cores && real.l1_bytes && real.l2_bytes && real.l3_bytes);
    EXPECT(setenv("EXINT_MACHINE", "l3=3M,cores=7,l1=5K", 1) == 0);
    EXPECT_OK(exint_machine_detect(&changed, &error));
    EXPECT(changed.cores == 7 && changed.l1_bytes == 5 << 10 && changed.l3_bytes == 3 << 20);
    EXPECT(changed.l2_bytes == real.l2_bytes);
    static const char *const wrong[] = {"l4=1", "l1", "l1=", "l1=0", "l1=-1", "l1=1G", "l1=2048M", "l1=1l2=1", ","};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        EXPECT(setenv("EXINT_MACHINE", wrong[i], 1) == 0);
        EXPECT(exint_machine_detect(&changed, &error) == EXINT_INVALID && strstr(error.message, "EXINT_MACHINE"));
    }
    EXPECT(unsetenv("EXINT_MACHINE") == 0);
}

int main(void) {
    for (int i = 0; i < MOST_IMAGES * 8 * 8; i++) pixels[i] = (float)(i * i % 17) / 16;
    exint_model *model = load((exint_context_options){.threads = 1});
    for (int images = 1; images <= MOST_IMAGES; images++) right_scores[images] = score_once(model, images);
    exint_model_release(model);
    test_threads_plan_and_run_at_once();
    test_memory_is_flat_as_shapes_change();
    test_quotas();
    test_caches();
    test_overriding_the_machine();
#ifdef EXINT_SANITIZED
    (void)
        test_a_child_can_use_a_model_that_another_thread_was_using; /* a sanitizer's own locks do not survive a fork */
#else
    test_a_child_can_use_a_model_that_another_thread_was_using();
#endif
    return 0;
}

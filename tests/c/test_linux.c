/* What Linux says of the processors, in made-up folders. */
#include "base/system/linux.h"
#include "support/expect.h"

#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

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
        EXPECT(mkdtemp(root) && exint_linux_quota(root) == SIZE_MAX);
        write_file(root, "proc/self", "cgroup", cases[i].groups);
        for (const char *const *file = cases[i].files; *file; file += 2)
            write_file(root, "sys/fs/cgroup", file[0], file[1]);
        snprintf(error.message, sizeof error.message, "case %zu", i);
        EXPECT(exint_linux_quota(root) == cases[i].processors);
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
    exint_caches machine = {.l1_bytes = 1, .l2_bytes = 2, .l3_bytes = 3};
    exint_linux_read_caches(root, &machine);
    EXPECT(machine.l1_bytes == 1 && machine.l2_bytes == 2 && machine.l3_bytes == 3);
    for (int cache = 0; cache < 4; cache++)
        for (int i = 0; i < 4; i++) write_file(root, caches[cache][4], names[i], caches[cache][i]);
    exint_linux_read_caches(root, &machine);
    EXPECT(machine.l1_bytes == 24 << 10 && machine.l2_bytes == 512 << 10 && machine.l3_bytes == 2 << 20);
    write_file(root, "index3", "size", "30M\n");
    exint_linux_read_caches(root, &machine);
    EXPECT(machine.l3_bytes == 30 << 20);
    EXPECT(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

/* A big.LITTLE chip's name must not depend on the core that asks, or a tuning file would hold only now and then. */
static void test_the_strongest_core_names_the_chip(void) {
    static const char *const cores[][3] = {{"cpu0", "0x00000000412fd050\n", "414\n"},
                                           {"cpu1", "0x00000000414fd0b0\n", "1024\n"},
                                           {"cpu2", "0x00000000412fd050\n", "414\n"}};
    char root[] = "/tmp/exint-XXXXXX";
    EXPECT(mkdtemp(root) && exint_linux_strongest_core(root, 4) == 0);
    for (int i = 0; i < 3; i++) write_file(root, cores[i][0], "regs/identification/midr_el1", cores[i][1]);
    EXPECT(exint_linux_strongest_core(root, 4) == 0x412FD050);
    for (int i = 0; i < 3; i++) write_file(root, cores[i][0], "cpu_capacity", cores[i][2]);
    EXPECT(exint_linux_strongest_core(root, 4) == 0x414FD0B0);
    EXPECT(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

int main(void) {
    test_quotas();
    test_caches();
    test_the_strongest_core_names_the_chip();
    return 0;
}

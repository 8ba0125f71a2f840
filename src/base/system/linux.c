/* The part of base/system.h that is Linux's own. */
#include "base/system/linux.h"

#include "base/size.h"

#include <ctype.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

ptrdiff_t exint_system_copy(int source, uint64_t offset, int target, size_t bytes) {
    return sendfile(target, source, &(off_t){(off_t)offset}, bytes);
}

int exint_thread_core(void) { return sched_getcpu(); }

/* Linux likes to wake a thread on its waker's core, and can take many milliseconds to part two that share one. */
void exint_thread_leave_core(int core) {
    cpu_set_t allowed;
    if (core < 0 || core != sched_getcpu() || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0) (void)sched_setaffinity(0, sizeof allowed, &allowed);
}

const char *exint_system_trusted_variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

/* Fills `text` with the start of a small file, and returns it. A file that cannot be read is empty. */
static char *read_text(const char *folder, const char *name, char *text, size_t room) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = (size_t)length < sizeof path ? exint_system_open(path, &(exint_file_facts){0}) : -1;
    ssize_t count = file < 0 ? 0 : read(file, text, room - 1);
    text[count < 0 ? 0 : count] = 0;
    if (file >= 0) (void)close(file);
    return text;
}

size_t exint_system_cores(void) {
    cpu_set_t allowed;
    long count =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return count < 1 ? 1 : (size_t)count;
}

/* Version 2 has both numbers in one file. No quota is written "max" there, and -1 in version 1. */
static size_t quota_of(const char *group, bool is_version_2) {
    char text[64], *rest;
    long long quota =
        strtoll(read_text(group, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text), &rest, 10);
    if (quota <= 0) return SIZE_MAX;
    long long period =
        strtoll(is_version_2 ? rest : read_text(group, "cpu.cfs_period_us", text, sizeof text), NULL, 10);
    return period > 0 ? exint_divide_up((size_t)quota, (size_t)period) : SIZE_MAX;
}

/* A group's ancestors limit it too. A container may have its own group mounted as the top, under none of these names.
 */
static size_t quota_along(const char *root, const char *controllers, const char *path) {
    char group[PATH_MAX];
    int length = snprintf(group, sizeof group, "%s/sys/fs/cgroup/%s%s", root, controllers, path);
    size_t least = SIZE_MAX;
    if ((size_t)length >= sizeof group) return least;
    for (char *top = group + length - strlen(path), *end = group + length; end; end = strrchr(top, '/')) {
        *end = 0;
        least = exint_min(least, quota_of(group, !*controllers));
    }
    return least;
}

static bool lists_cpu(const char *controllers) {
    for (const char *at = controllers; *at; at += strcspn(at, ","), at += *at == ',')
        if (strcspn(at, ",") == 3 && strncmp(at, "cpu", 3) == 0) return true;
    return false;
}

/* Each line is number:controllers:path, and version 2 lists no controllers. */
size_t exint_linux_quota(const char *root) {
    char text[2 * PATH_MAX], *rest = read_text(root, "proc/self/cgroup", text, sizeof text);
    size_t least = SIZE_MAX;
    while (rest) {
        char *path = strsep(&rest, "\n");
        (void)strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (path && !*controllers) least = exint_min(least, quota_along(root, "", path));
        if (path && lists_cpu(controllers)) /* mounted under either name */
            least = exint_min(least, exint_min(quota_along(root, controllers, path), quota_along(root, "cpu", path)));
    }
    return least;
}

size_t exint_system_useful_cores(void) { return exint_min(exint_system_cores(), exint_linux_quota("")); }

/* The bits that are set in a mask such as "00000000,00ff00ff". */
static size_t count_cores(const char *mask) {
    size_t count = 0;
    for (char *end; isxdigit((unsigned char)*mask); mask = end + (*end == ','))
        count += (size_t)__builtin_popcountl(strtoul(mask, &end, 16));
    return count;
}

void exint_linux_read_caches(const char *folder, exint_caches *caches) {
    for (int index = 0;; index++) {
        char cache[PATH_MAX], text[1024], *unit;
        (void)snprintf(cache, sizeof cache, "%s/index%d", folder, index);
        size_t level = strtoul(read_text(cache, "level", text, sizeof text), NULL, 10);
        if (level == 0) return;
        size_t bytes = (uint32_t)strtoul(read_text(cache, "size", text, sizeof text), &unit, 10);
        bytes <<= *unit == 'K' ? 10 : *unit == 'M' ? 20 : 0;
        if (bytes == 0 || strcmp(read_text(cache, "type", text, sizeof text), "Instruction\n") == 0) continue;
        size_t sharers = exint_max(count_cores(read_text(cache, "shared_cpu_map", text, sizeof text)), 1);
        if (level == 1) caches->l1_bytes = exint_divide_up(bytes, sharers);
        if (level == 2) caches->l2_bytes = exint_divide_up(bytes, sharers);
        if (level == 2 || level == 3) caches->l3_bytes = bytes; /* Linux lists the levels in order */
    }
}

/* Cores may be of several kinds. The first that the process may use stands for all, so that each run plans alike. */
void exint_system_read_caches(exint_caches *caches) {
    size_t core = 0;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        while (core + 1 < CPU_SETSIZE && !CPU_ISSET(core, &allowed)) core++;
    char folder[64];
    (void)snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%zu/cache", core);
    exint_linux_read_caches(folder, caches);
}

/* A core that is offline has no register to read. */
uint64_t exint_linux_strongest_core(const char *folder, size_t cores) {
    uint64_t strongest = 0, most_capacity = 0;
    for (size_t i = 0; i < cores; i++) {
        char core[PATH_MAX], text[64];
        (void)snprintf(core, sizeof core, "%s/cpu%zu", folder, i);
        uint64_t id = strtoull(read_text(core, "regs/identification/midr_el1", text, sizeof text), NULL, 16);
        uint64_t capacity = strtoull(read_text(core, "cpu_capacity", text, sizeof text), NULL, 10);
        if (id && (!strongest || capacity > most_capacity)) strongest = id, most_capacity = capacity;
    }
    return strongest;
}

#if defined(__aarch64__)
/* Linux reports the features that all cores have. The register itself is read only where its files are hidden. */
exint_arm_facts exint_system_describe_arm(void) {
    enum { DOTPROD = 1 << 20, I8MM = 1 << 13, ID_REGISTERS = 1 << 11 };
    exint_arm_facts facts = {.has_dotprod = getauxval(AT_HWCAP) & DOTPROD, .has_i8mm = getauxval(AT_HWCAP2) & I8MM};
    uint64_t id = exint_linux_strongest_core("/sys/devices/system/cpu", (size_t)labs(sysconf(_SC_NPROCESSORS_CONF)));
    if (!id && getauxval(AT_HWCAP) & ID_REGISTERS) __asm__("mrs %0, midr_el1" : "=r"(id));
    (void)snprintf(facts.name, sizeof facts.name, "Arm, implementer 0x%02x, part 0x%03x", (unsigned)(id >> 24 & 0xFF),
                   (unsigned)(id >> 4 & 0xFFF));
    return facts;
}
#elif defined(__x86_64__)
/* Linux saves the 8 KB of tile registers only for processes that have asked. Each signal's frame then grows by as much.
 */
enum { GET_SUPPORTED = 0x1021, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };

bool exint_system_offers_tiles(void) {
    uint64_t supported = 0;
    return syscall(SYS_arch_prctl, GET_SUPPORTED, &supported) == 0 && supported >> TILE_DATA & 1;
}

static bool has_tiles;
static void request_tiles(void) { has_tiles = syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0; }

bool exint_system_request_tiles(void) {
    static exint_once once = EXINT_NEW_ONCE;
    exint_call_once(&once, request_tiles);
    return has_tiles;
}
#endif

#include "base/processors.h"

#include "base/file.h"
#include "base/limits.h"
#include "base/size.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t exint_processor_count(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
    return count < 1 ? 1 : (size_t)count;
}

/* Version 2 has both numbers in one file. No quota is written "max" there, and -1 in version 1. */
static size_t quota_of(const char *group, bool is_version_2) {
    char text[64], *rest;
    long long quota = strtoll(
        exint_file_read_text(group, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text), &rest, 10);
    if (quota <= 0) return SIZE_MAX;
    long long period =
        strtoll(is_version_2 ? rest : exint_file_read_text(group, "cpu.cfs_period_us", text, sizeof text), NULL, 10);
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
size_t exint_processor_quota(const char *root) {
    char text[2 * PATH_MAX], *rest = exint_file_read_text(root, "proc/self/cgroup", text, sizeof text);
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

size_t exint_default_threads(void) {
    return exint_min(exint_min(exint_processor_count(), exint_processor_quota("")), EXINT_MAX_THREADS);
}

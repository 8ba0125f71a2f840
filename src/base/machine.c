#include "base/machine.h"

#include "base/file.h"
#include "base/processors.h"
#include "base/size.h"

#include <exint/context.h>

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A number, or one with K or M after it. Returns 0 for anything else, and for a size that no cache has. */
static size_t parse_size(const char *text, char **end) {
    enum { LARGEST = INT32_MAX };
    unsigned long long number = strtoull(text, end, 10);
    size_t unit = **end == 'K' ? 1 << 10 : **end == 'M' ? 1 << 20 : 1;
    if (unit > 1) ++*end;
    return isdigit((unsigned char)*text) && number <= LARGEST / unit ? (size_t)number * unit : 0;
}

/* The bits that are set in a mask such as "00000000,00ff00ff". */
static size_t count_cores(const char *mask) {
    size_t count = 0;
    for (char *end; isxdigit((unsigned char)*mask); mask = end + (*end == ','))
        count += (size_t)__builtin_popcountl(strtoul(mask, &end, 16));
    return count;
}

void exint_machine_read_caches(const char *folder, exint_machine *machine) {
    for (int index = 0;; index++) {
        char cache[PATH_MAX], text[1024], *end;
        (void)snprintf(cache, sizeof cache, "%s/index%d", folder, index);
        size_t level = parse_size(exint_file_read_text(cache, "level", text, sizeof text), &end);
        if (level == 0) return;
        size_t bytes = parse_size(exint_file_read_text(cache, "size", text, sizeof text), &end);
        if (bytes == 0 || strcmp(exint_file_read_text(cache, "type", text, sizeof text), "Instruction\n") == 0)
            continue;
        size_t sharers = exint_max(count_cores(exint_file_read_text(cache, "shared_cpu_map", text, sizeof text)), 1);
        if (level == 1) machine->l1_bytes = exint_divide_up(bytes, sharers);
        if (level == 2) machine->l2_bytes = exint_divide_up(bytes, sharers);
        if (level == 2 || level == 3) machine->l3_bytes = bytes; /* Linux lists the levels in order */
    }
}

/* Where the system does not say, sizes that most processors of the last ten years reach. */
static exint_machine detected = {.l1_bytes = 32 << 10, .l2_bytes = 512 << 10, .l3_bytes = 8 << 20};

/* Cores may be of several kinds. The first that the process may use stands for all, so that each run plans alike. */
static void detect_caches(void) {
#ifdef __linux__
    size_t core = 0;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        while (core + 1 < CPU_SETSIZE && !CPU_ISSET(core, &allowed)) core++;
    char folder[64];
    (void)snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%zu/cache", core);
    exint_machine_read_caches(folder, &detected);
#endif
}

static bool apply_overrides(const char *list, exint_machine *machine) {
    const struct {
        const char *prefix;
        size_t *field;
    } fields[] = {{"cores=", &machine->cores},
                  {"l1=", &machine->l1_bytes},
                  {"l2=", &machine->l2_bytes},
                  {"l3=", &machine->l3_bytes},
                  {"pipes=", &machine->vector_pipes}};
    for (char *end; *list; list = end + (*end == ',')) {
        size_t i = 0;
        while (strncmp(list, fields[i].prefix, strlen(fields[i].prefix)) != 0)
            if (++i == EXINT_COUNT(fields)) return false;
        *fields[i].field = parse_size(list + strlen(fields[i].prefix), &end);
        if (*fields[i].field == 0 || (*end && *end != ',')) return false;
    }
    return true;
}

exint_status exint_machine_detect(exint_machine *machine, exint_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, detect_caches);
    *machine = detected;
    machine->cores = exint_processor_count();
    machine->vector_pipes = strstr(exint_cpu_name(), "AMD") ? 4 : 2;
    const char *overrides = getenv("EXINT_MACHINE");
    if (!overrides || apply_overrides(overrides, machine)) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID,
                      "EXINT_MACHINE is '%s'; expected sizes from 1 to 2047M in a list like cores=8,l1=32K,l2=1M,l3=8M",
                      overrides);
}

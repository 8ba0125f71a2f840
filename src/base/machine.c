#include "base/machine.h"

#include "base/size.h"
#include "base/system.h"

#include <exint/context.h>

#include <ctype.h>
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

/* Where the system does not say, sizes that most processors of the last ten years reach. */
static exint_caches detected = {.l1_bytes = 32 << 10, .l2_bytes = 512 << 10, .l3_bytes = 8 << 20};

static void detect_caches(void) { exint_system_read_caches(&detected); }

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
    static exint_once once = EXINT_NEW_ONCE;
    exint_call_once(&once, detect_caches);
    *machine =
        (exint_machine){.l1_bytes = detected.l1_bytes, .l2_bytes = detected.l2_bytes, .l3_bytes = detected.l3_bytes};
    machine->cores = exint_system_cores();
    machine->vector_pipes = strstr(exint_cpu_name(), "AMD") ? 4 : 2;
    const char *overrides = getenv("EXINT_MACHINE");
    if (!overrides || apply_overrides(overrides, machine)) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID,
                      "EXINT_MACHINE is '%s'; expected sizes from 1 to 2047M in a list like cores=8,l1=32K,l2=1M,l3=8M",
                      overrides);
}

/* The part of base/system.h that is macOS's own. */
#include "base/system.h"

#include "base/size.h"

#include <stdlib.h>
#include <sys/sysctl.h>
#include <unistd.h>

ptrdiff_t exint_system_copy(int source, uint64_t offset, int target, size_t bytes) {
    char buffer[32 << 10];
    ptrdiff_t count = exint_system_read(source, offset, buffer, exint_min(bytes, sizeof buffer));
    return count > 0 ? exint_system_write(target, buffer, (size_t)count) : count;
}

int exint_thread_core(void) { return -1; }
void exint_thread_leave_core(int core) { (void)core; }

const char *exint_system_trusted_variable(const char *name) {
    const char *value = issetugid() ? NULL : getenv(name);
    return value && *value ? value : NULL;
}

/* A setting of 32 or 64 bits, or `otherwise` if it is missing or 0. Apple's processors are little-endian. */
static size_t read_number(const char *name, size_t otherwise) {
    uint64_t number = 0;
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) == 0 && number ? (size_t)number : otherwise;
}

size_t exint_system_cores(void) { return read_number("hw.logicalcpu", 1); }

/* Level 0 is the performance cores. A step lasts as long as its slowest thread. */
size_t exint_system_useful_cores(void) { return read_number("hw.perflevel0.logicalcpu", exint_system_cores()); }

/* A cluster of cores shares the second level, which is also the last that macOS reports. */
void exint_system_read_caches(exint_caches *caches) {
    size_t shared = read_number("hw.perflevel0.l2cachesize", 0);
    caches->l1_bytes = read_number("hw.perflevel0.l1dcachesize", caches->l1_bytes);
    if (shared == 0) return;
    caches->l2_bytes = exint_divide_up(shared, read_number("hw.perflevel0.cpusperl2", 1));
    caches->l3_bytes = read_number("hw.perflevel0.l3cachesize", shared);
}

#if defined(__aarch64__)
exint_arm_facts exint_system_describe_arm(void) {
    exint_arm_facts facts = {.has_dotprod = read_number("hw.optional.arm.FEAT_DotProd", 0),
                             .has_i8mm = read_number("hw.optional.arm.FEAT_I8MM", 0)};
    size_t room = sizeof facts.name - 1;
    (void)sysctlbyname("machdep.cpu.brand_string", facts.name, &room, NULL, 0);
    return facts;
}
#elif defined(__x86_64__)
bool exint_system_offers_tiles(void) { return false; }
bool exint_system_request_tiles(void) { return false; }
#endif

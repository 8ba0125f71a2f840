/* What Linux says of the processors in its files. Tests give these functions other folders. */
#ifndef EXINT_BASE_SYSTEM_LINUX_H
#define EXINT_BASE_SYSTEM_LINUX_H

#include "base/system.h"

/* The tightest quota of the process's control groups, of version 1 or 2, in processors and rounded up; SIZE_MAX if
 * there is none. `root` is the folder that holds proc and sys, without a last slash. */
size_t exint_linux_quota(const char *root);

/* From a folder such as /sys/devices/system/cpu/cpu0/cache. */
void exint_linux_read_caches(const char *folder, exint_caches *caches);

/* The MIDR register of the strongest of that many Arm cores, from a folder such as /sys/devices/system/cpu; or 0. */
uint64_t exint_linux_strongest_core(const char *folder, size_t cores);

#endif

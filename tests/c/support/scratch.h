/* A new, empty folder for a test's files. */
#ifndef EXINT_TESTS_SCRATCH_H
#define EXINT_TESTS_SCRATCH_H

#include "base/system.h"
#include "support/expect.h"

#include <sys/stat.h>
#include <unistd.h>

typedef char scratch_path[512];

static inline void make_scratch_folder(scratch_path folder) {
#ifdef _WIN32
    snprintf(folder, sizeof(scratch_path), "%s/exint-%lu-%llu", getenv("TEMP"), exint_process_id(), exint_now_ns());
    EXPECT(mkdir(folder) == 0);
#else
    snprintf(folder, sizeof(scratch_path), "/tmp/exint-XXXXXX");
    EXPECT(mkdtemp(folder));
#endif
}

#endif

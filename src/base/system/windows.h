/* What the files for Windows have in common. */
#ifndef EXINT_BASE_SYSTEM_WINDOWS_H
#define EXINT_BASE_SYSTEM_WINDOWS_H

#include "base/system.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef wchar_t exint_wide_path[EXINT_PATH_BYTES];

/* A path in UTF-16, in the form that may be longer than 260 characters. */
bool exint_widen_path(const char *path, exint_wide_path wide);

/* Sets errno from the calling thread's last error, and returns false. */
bool exint_windows_fail(void);

#endif

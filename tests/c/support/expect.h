/* Checks that end the test, and show the last message from the library. */
#ifndef EXINT_TESTS_EXPECT_H
#define EXINT_TESTS_EXPECT_H

#include <exint/exint.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local exint_error error;

static inline _Noreturn void fail_expecting(const char *what, const char *file, int line) {
    fprintf(stderr, "%s:%d: expected %s (last message: %s)\n", file, line, what, error.message);
    exit(1);
}

#define EXPECT(condition) ((condition) ? (void)0 : fail_expecting(#condition, __FILE__, __LINE__))
#define EXPECT_OK(call) EXPECT((call) == EXINT_OK)
#define EXPECT_FAILURE(call, status, words) EXPECT((call) == (status) && strstr(error.message, words))

#endif

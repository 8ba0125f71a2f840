/* What the fuzzers share. */
#ifndef EXINT_FUZZ_HARNESS_H
#define EXINT_FUZZ_HARNESS_H

#include <exint/exint.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Ends the program, which makes the input a finding. */
_Noreturn void fuzz_fail(const char *claim, const char *detail);
#define FUZZ_EXPECT(claim, detail) ((claim) ? (void)0 : fuzz_fail(#claim, detail))

/* Whether a call succeeded. One that failed must have said why, in one line. */
bool fuzz_check(exint_status status, const exint_error *error);

/* One thread, and a cap on memory that keeps each input quick. */
exint_context *fuzz_context(void);

/* The path of a file that holds these bytes until the next call. */
const char *fuzz_file(const void *data, size_t size);

/* A path in a folder that is removed at exit, valid until the next call. */
const char *fuzz_path(const char *name);

/* Plans the model and, unless that would take long, runs it on made-up inputs and reads all of its outputs.
 * Returns a hash of them, or 0 if it did not run. */
uint64_t fuzz_run(exint_model *model);

#endif

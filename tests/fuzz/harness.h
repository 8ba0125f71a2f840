/* What the fuzzers share. */
#ifndef EXINT_FUZZ_HARNESS_H
#define EXINT_FUZZ_HARNESS_H

#include "support/ledger.h"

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

typedef struct {
    exint_status status;
    exint_error error;
} fuzz_failure;
extern fuzz_failure fuzz_last_failure;

/* One thread, and a cap on memory that keeps each input quick. Its new memory is full of fuzz_garbage. */
exint_context *fuzz_context(void);
extern ledger fuzz_memory;
extern uint8_t fuzz_garbage;

/* An input stays a plain ONNX file, so its length picks the options. */
exint_model_options fuzz_options(size_t size);

/* NULL if the file is refused. It is also its own external data, named "self". */
exint_model *fuzz_load(const uint8_t *data, size_t size);

/* The path of a file that holds these bytes until the next call. */
const char *fuzz_file(const void *data, size_t size);

/* A path in a folder that is removed at exit, valid until the next call. */
const char *fuzz_path(const char *name);

/* Plans the model and, unless that would take long, runs it on made-up inputs and reads all of its outputs.
 * Returns an odd hash of them, or 0 if it did not run. */
uint64_t fuzz_run(exint_model *model);

#endif

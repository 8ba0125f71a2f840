/* An ONNX file, loaded, planned, run and saved with each allocation failing in turn, both once and lastingly. Each try
 * must say that memory ran out, and leak nothing; and a model that has met a failure must still give the right bits.
 * An input takes about a second, so this is for replaying a corpus: with -runs=0. */
#include "harness.h"

#include <string.h>

enum { NOT_LOADED = 2 }; /* no hash is even */

/* Returns what fuzz_run gives once memory is back. */
static uint64_t try_model(const uint8_t *data, size_t size) {
    fuzz_last_failure.status = EXINT_OK;
    exint_model *model = fuzz_load(data, size);
    uint64_t hash = model ? fuzz_run(model) : 0;
    exint_error error;
    if (hash) fuzz_check(exint_model_save(model, fuzz_path("saved.onnx"), &error), &error);
    bool has_failed = ledger_has_failed(&fuzz_memory);
    FUZZ_EXPECT(has_failed == (fuzz_last_failure.status == EXINT_NO_MEMORY), fuzz_last_failure.error.message);
    fuzz_memory.failing_call = 0;
    if (model && !hash) hash = fuzz_run(model);
    exint_model_release(model);
    return model ? hash : NOT_LOADED;
}

/* A run that fails in a later stage may have drawn numbers already, and then the next draws others. */
static bool may_draw(const uint8_t *data, size_t size) {
    static const char *const names[] = {"Random", "Bernoulli", "Multinomial", "Dropout"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (memmem(data, size, names[i], strlen(names[i]))) return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { MOST_ALLOCATIONS = 3000 };
    fuzz_memory.calls = 0;
    uint64_t right = try_model(data, size);
    size_t calls = fuzz_memory.calls, live_bytes = fuzz_memory.live_bytes;
    for (size_t turn = 0; calls <= MOST_ALLOCATIONS && turn < 2 * calls; turn++) {
        fuzz_memory.calls = 0;
        fuzz_memory.failing_call = turn / 2 + 1;
        fuzz_memory.keeps_failing = turn % 2;
        uint64_t hash = try_model(data, size);
        FUZZ_EXPECT(hash == right || hash == NOT_LOADED || may_draw(data, size), "a failure changed later results");
        FUZZ_EXPECT(fuzz_memory.live_bytes == live_bytes, "a failure leaked");
    }
    return 0;
}

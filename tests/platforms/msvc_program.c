/* Runs model.onnx on x.npy, into y.npy. It uses no C runtime, as MSVC's is not at hand. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC poison __attribute__
#include <exint/exint.h>

#ifdef __cplusplus
extern "C" {
#endif

__declspec(dllimport) void __stdcall ExitProcess(unsigned status);

static exint_context *context;
static exint_model *model;
static exint_session *session;
static exint_tensor x, y;
static exint_error error;

static void check(exint_status status) {
    if (status != EXINT_OK) ExitProcess((unsigned)status);
}

void start(void) {
    x.size = y.size = sizeof(exint_tensor);
    check(exint_context_create(NULL, &context, &error));
    check(exint_model_load(context, "model.onnx", NULL, &model, &error));
    check(exint_session_create(model, &session, &error));
    check(exint_tensor_load(context, "x.npy", &x, &error));
    check(exint_session_set_input(session, "image", &x, &error));
    check(exint_session_run(session, &error));
    check(exint_session_output(session, 0, &y, &error));
    check(exint_tensor_save(context, "y.npy", &y, &error));
    ExitProcess(0);
}

#ifdef __cplusplus
}
#endif

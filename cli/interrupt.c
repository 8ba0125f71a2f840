#include "interrupt.h"

#include "cli.h"

#include <signal.h>

static volatile sig_atomic_t deferred;

static void defer(int number) { deferred = number; }

/* A second signal is not deferred, and one that the program was told to ignore stays ignored. */
void cli_defer_interrupts(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction once = {.sa_handler = defer, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < CLI_COUNT(numbers) && !deferred; i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            (void)sigaction(numbers[i], &once, NULL);
    }
}

bool cli_is_interrupted(void) { return deferred != 0; }

void cli_obey_interrupt(void) {
    if (!deferred) return;
    (void)signal(deferred, SIG_DFL);
    (void)raise(deferred);
}

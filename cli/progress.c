#include "progress.h"

#include "system.h"

#include <stdio.h>
#include <string.h>

double cli_now_ms(void) { return (double)exint_now_ns() / 1e6; }

static bool is_drawn;

bool cli_show_progress(void *user, const char *stage, size_t done, size_t total) {
    static const char bar[] = "##############################", space[] = "                              ";
    const double redraw_seconds = 0.1;
    cli_progress *progress = user;
    if (done == 0 && strcmp(stage, "writing") == 0) cli_defer_interrupts();
    if (cli_is_interrupted()) return false;
    if (!progress->stage || strcmp(stage, progress->stage) != 0 || total == 0 || !cli_errors_go_to_terminal())
        return true;
    double now = cli_now_ms() / 1e3, part = (double)done / (double)total;
    if (progress->last_drawn == 0 || done == 0)
        progress->start = now;
    else if (now - progress->last_drawn < redraw_seconds)
        return true;
    progress->last_drawn = now;
    is_drawn = true;
    int filled = (int)(part * (double)strlen(bar));
    fprintf(stderr, "\r%s [%.*s%s] %3.0f%%", stage, filled, bar, space + filled, 100 * part);
    if (done > 0) fprintf(stderr, ", %.0f s left", (now - progress->start) * (1 - part) / part);
    fputs("\033[K", stderr);
    return true;
}

void cli_wipe_progress(void) {
    if (is_drawn) fputs("\r\033[K", stderr);
    is_drawn = false;
}

void cli_end_progress(cli_progress *progress) {
    cli_wipe_progress();
    progress->last_drawn = 0;
}

/* A progress bar with the time left, on standard error if that is a terminal. */
#ifndef EXINT_CLI_PROGRESS_H
#define EXINT_CLI_PROGRESS_H

#include "cli.h"

/* Starts as {.stage = name}: the library's reports of other stages are not shown. */
typedef struct {
    const char *stage;
    double start, last_drawn; /* in seconds; 0 while nothing is on the screen */
} cli_progress;

/* Its `user` is a cli_progress. Every context needs it, bar or none, as it also passes on interrupts. */
exint_progress cli_show_progress;

/* Wipes the bar. Call it before writing anything else. */
void cli_end_progress(cli_progress *progress);

/* Wipes it until it is next drawn; cli_complain does this itself. */
void cli_wipe_progress(void);

#endif

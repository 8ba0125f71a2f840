/* Ctrl-C, and the other signals that end a program. They end it at once, until it begins to write a file. From then on
 * they cancel the work, so that the unfinished file is removed, and end the program afterwards. */
#ifndef EXINT_CLI_INTERRUPT_H
#define EXINT_CLI_INTERRUPT_H

#include <stdbool.h>

void cli_defer_interrupts(void);
bool cli_is_interrupted(void);

/* Ends the program if a signal was deferred. */
void cli_obey_interrupt(void);

#endif

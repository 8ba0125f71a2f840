/* EXINT_SCHEME_AUTO. The samples come once, so a calibrator of the static scheme takes them all; each other scheme gets
 * a calibrator when its turn comes, and the samples that the first has kept. */
#ifndef EXINT_QUANTIZER_CHOICE_H
#define EXINT_QUANTIZER_CHOICE_H

#include "quantizer/quantizer.h"

enum { EXINT_PLAIN_SCHEMES = EXINT_SCHEME_AUTO };

/* Saves the model in the fastest scheme that reaches min_sqnr. *chosen becomes `c` or a new calibrator, or else NULL,
 * and goes to exint_release_rival whether or not this succeeds. */
exint_status exint_choose_and_save(exint_calibrator *c, const char *path, exint_calibrator **chosen,
                                   exint_error *error);

/* Does nothing for `c` itself, or for NULL. */
void exint_release_rival(const exint_calibrator *c, exint_calibrator *rival);

/* cost.c: the time of the kept samples in each scheme, with the layers that are float now left so. */
exint_status exint_estimate_costs(const exint_calibrator *c, double costs[EXINT_PLAIN_SCHEMES], exint_error *error);

#endif

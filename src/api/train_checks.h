/* Checking the tensors of a training call. */
#ifndef EXINT_API_TRAIN_CHECKS_H
#define EXINT_API_TRAIN_CHECKS_H

#include "train/conv.h"

/* Each of a call's sides, by its index. */
static inline const char *exint_side_name(size_t index) { return index ? "rhs" : "lhs"; }

typedef struct {
    exint_train_tensors tensors;
    const exint_train_format *formats[2]; /* the forward ones; the second may be NULL */
    int ranks[2];                         /* as given, and so perhaps 0 */
    size_t group_size;                    /* 0, or how many of the summed elements share a scale */
    bool is_backward, has_seed;
} exint_checked_call;

/* Reads the tensors, for the formats and the direction that are filled in, and gives the work its stream. Roles are
 * left to the caller. */
exint_status exint_read_train_call(exint_work *work, const exint_train_call *given, exint_checked_call *call);

/* Once the roles are known: checks the steps, and the shapes of the output and the bias. */
exint_status exint_check_train_shapes(const exint_checked_call *call, int rank, const size_t *shape, size_t columns,
                                      exint_error *error);

/* Refuses noise without a seed. */
exint_status exint_check_seed(const exint_checked_call *call, const exint_train_format *format, exint_error *error);

#endif

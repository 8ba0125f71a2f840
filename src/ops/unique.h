/* Finding the distinct rows of a matrix. */
#ifndef EXINT_OPS_UNIQUE_H
#define EXINT_OPS_UNIQUE_H

#include <exint/tensor.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const void *data;
    exint_type type; /* FLOAT64, INT64 or UINT64; NaNs are equal, and above all numbers */
    size_t rows, columns;
    bool sorts; /* the distinct rows are numbered in rising order; else as they first appear */
} exint_unique_rows;

/* Each list has room for an entry for every row. */
typedef struct {
    int64_t *firsts;  /* where each distinct row first appears */
    int64_t *numbers; /* which distinct row each row is */
    int64_t *counts;  /* how often each distinct row appears */
} exint_unique_lists;

/* Returns how many distinct rows there are. */
size_t exint_find_unique(const exint_unique_rows *rows, exint_unique_lists lists);

#endif

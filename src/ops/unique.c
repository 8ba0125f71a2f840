#include "ops/unique.h"

#include "base/size.h"

#include <math.h>
#include <string.h>

#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_elements(const exint_unique_rows *m, size_t i, size_t j) {
    if (m->type == EXINT_INT64) return ORDER_OF(((const int64_t *)m->data)[i], ((const int64_t *)m->data)[j]);
    if (m->type == EXINT_UINT64) return ORDER_OF(((const uint64_t *)m->data)[i], ((const uint64_t *)m->data)[j]);
    double a = ((const double *)m->data)[i], b = ((const double *)m->data)[j];
    return isunordered(a, b) ? (isnan(a) != 0) - (isnan(b) != 0) : ORDER_OF(a, b);
}

static int compare_rows(const exint_unique_rows *m, int64_t a, int64_t b) {
    int order = 0;
    for (size_t i = 0; i < m->columns && !order; i++)
        order = compare_elements(m, (size_t)a * m->columns + i, (size_t)b * m->columns + i);
    return order;
}

/* A merge sort of the rows' indices. Unlike qsort, it keeps equal rows in their order, and does not allocate. */
static void sort_rows(const exint_unique_rows *m, int64_t *sorted, int64_t *spare) {
    for (size_t i = 0; i < m->rows; i++) sorted[i] = (int64_t)i;
    for (size_t run = 1; run < m->rows; run *= 2) {
        memcpy(spare, sorted, m->rows * sizeof *spare);
        for (size_t start = 0; start + run < m->rows; start += 2 * run) {
            size_t middle = start + run, end = exint_min(middle + run, m->rows);
            for (size_t to = start, left = start, right = middle; to < end; to++) {
                bool takes_left = right == end || (left < middle && compare_rows(m, spare[left], spare[right]) <= 0);
                sorted[to] = spare[takes_left ? left++ : right++];
            }
        }
    }
}

/* `spare` receives each distinct row's new number. A row's first appearance comes before any use of that. */
static void renumber_by_appearance(size_t rows, exint_unique_lists lists, int64_t *spare) {
    int64_t next = 0;
    for (size_t i = 0; i < rows; i++) {
        int64_t old = lists.numbers[i];
        if (lists.firsts[old] == (int64_t)i) spare[old] = next++;
        lists.numbers[i] = spare[old];
    }
    for (size_t i = rows; i-- > 0;) lists.firsts[lists.numbers[i]] = (int64_t)i;
}

size_t exint_find_unique(const exint_unique_rows *rows, exint_unique_lists lists) {
    int64_t *sorted = lists.counts; /* the counts come last, so their list is free until then */
    size_t found = 0;
    sort_rows(rows, sorted, lists.firsts);
    for (size_t i = 0; i < rows->rows; i++) {
        if (i == 0 || compare_rows(rows, sorted[i - 1], sorted[i]) != 0) lists.firsts[found++] = sorted[i];
        lists.numbers[sorted[i]] = (int64_t)found - 1;
    }
    if (!rows->sorts) renumber_by_appearance(rows->rows, lists, lists.counts);
    for (size_t i = 0; i < found; i++) lists.counts[i] = 0;
    for (size_t i = 0; i < rows->rows; i++) lists.counts[lists.numbers[i]]++;
    return found;
}

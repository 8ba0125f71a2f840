/* What all plans of a model share: its filters, constants that had to be converted, and whatever else does not depend
 * on the shapes of the inputs. Safe for many threads. */
#ifndef EXINT_PLAN_STORE_H
#define EXINT_PLAN_STORE_H

#include "ops/filter.h"
#include "plan/view.h"

typedef struct exint_store exint_store;

exint_status exint_store_create(exint_context *context, exint_store **store, exint_error *error);
void exint_store_destroy(exint_store *store);

/* Frees the spare packings that no plan uses, and says whether there were any. If so, no more are made. */
bool exint_store_trim(exint_store *store);

/* The same with exint_filter_drop_winograd. */
bool exint_store_drop_winograd(exint_store *store);

/* Undoes those two: if the spares are closed, it frees all unused packings, so that the next plans choose afresh. */
void exint_store_reopen(exint_store *store);

/* The one filter for these weights, whose data lasts as long as the store. */
exint_status exint_store_filter(exint_store *store, const exint_weights *weights, exint_filter **filter,
                                exint_error *error);

/* The data that was kept for a lasting, row-major view; NULL if none was. */
char *exint_store_find(exint_store *store, const exint_view *source);

/* Takes over the memory of a buffer that was computed from `source`, and makes the buffer lasting. */
exint_status exint_store_keep(exint_store *store, const exint_view *source, exint_buffer *buffer, exint_error *error);

typedef exint_status exint_pack_fn(const void *job, void *packed, exint_error *error);

/* The one packed form for a key, which is an array of words. `pack` fills in its memory if there is none yet. */
exint_status exint_store_packed(exint_store *store, const uint64_t *key, size_t key_bytes, size_t bytes,
                                exint_pack_fn *pack, const void *job, const char **packed, exint_error *error);

/* The same, if there is one already; else NULL. */
const char *exint_store_recall(exint_store *store, const uint64_t *key, size_t key_bytes);

#endif

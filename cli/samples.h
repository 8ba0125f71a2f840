/* From files and folders to a series of samples for a model. */
#ifndef EXINT_CLI_SAMPLES_H
#define EXINT_CLI_SAMPLES_H

#include "job.h"

/* What one input gets in each sample. */
typedef struct {
    cli_words files;
    cli_npz_array *arrays; /* one for each file; without a name unless that is a .npz file */
} cli_series;

/* Starts as zeros. */
typedef struct {
    cli_series *series; /* for each input */
    size_t input_count, count;
} cli_samples;

/* Each word is [NAME=]PATH. Folders are searched through, in the order of their names; files in them that are no images
 * or tensors are passed over with a note. Fails if `output`, which may be NULL, is one of the files. */
bool cli_list_samples(cli_samples *samples, const cli_job *job, cli_words words, const char *output);
void cli_free_samples(cli_samples *samples);

typedef exint_status cli_sample_taker(void *taker, const exint_session *session, exint_error *error);

/* Sets the job's inputs to each sample in turn, and calls `take`. The progress bar shows `stage`. */
bool cli_feed_samples(const cli_samples *samples, cli_job *job, const cli_job_settings *settings, const char *stage,
                      cli_sample_taker *take, void *taker);

#endif

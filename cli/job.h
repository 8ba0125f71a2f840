/* What the commands that take a model share: its options, and a session with the inputs set. */
#ifndef EXINT_CLI_JOB_H
#define EXINT_CLI_JOB_H

#include "fit.h"
#include "npz.h"
#include "options.h"
#include "progress.h"

typedef struct {
    int threads, device, math;
    size_t memory_limit;
    cli_words shapes;
    cli_image_settings image;
    const char *tuning;
    bool integer_io, strict, no_lowering, map_files;
    exint_type all_integer;
    const char *shown_stage; /* NULL, or the stage that gets a progress bar */
} cli_job_settings;

/* Their settings are a cli_job_settings. The first are those that quantize and compare take too. */
extern const cli_option cli_basic_job_options[], cli_job_options[];

typedef struct {
    exint_value_info wanted; /* as the model declares it, but with the shape that --shape gives */
    bool has_given_shape;
    const char *path;           /* NULL if no file is given */
    const cli_npz_array *array; /* which of a .npz file's arrays; NULL leaves that to its names */
    exint_tensor loaded;        /* the library's, or without data */
    exint_tensor tensor;        /* what the session reads: the data of `loaded`, or data for free() */
} cli_input;

typedef struct {
    exint_context *context;
    exint_model *model;
    exint_session *session;
    cli_input *inputs;
    size_t input_count;
    bool has_assumed_axes;
    cli_words files; /* the paths of the model and of the inputs */
    cli_progress progress;
} cli_job;

/* What to do about an input that has no file. Unless it is refused, its open axes are 1. */
typedef enum { CLI_REFUSE_MISSING, CLI_INVENT_MISSING } cli_missing;

/* Close the job whatever these return. The `operands` of the second are [NAME=]FILE. */
bool cli_load_model(cli_job *job, const cli_job_settings *settings, const char *path);
bool cli_set_inputs(cli_job *job, const cli_job_settings *settings, cli_words operands, cli_missing missing);

/* Both of the above, from the operands MODEL [NAME=]FILE... */
bool cli_open_job(cli_job *job, const cli_job_settings *settings, cli_words operands, cli_missing missing);
void cli_close_job(cli_job *job);

/* Frees the inputs' tensors. Before setting others, the caller may give each input a path, and an array, in place of an
 * operand. */
void cli_drop_inputs(cli_job *job);

/* The input whose name and '=' begin `word`, or NULL. */
cli_input *cli_input_named_by(const cli_job *job, const char *word);

/* cli_check, for a plan or a run. */
bool cli_check_job(const cli_job *job, exint_status status, const exint_error *error);

bool cli_run_job(const cli_job *job);

/* Reads "1x3x224x224" into the rank and shape. */
bool cli_read_shape(const char *text, exint_value_info *value);

#endif

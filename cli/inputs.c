/* From operands and --shape to the tensors that a session reads. */
#include "image.h"
#include "job.h"
#include "system.h"
#include "tensors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Ends a complaint with the model's inputs. Takes over `complaint`. */
static bool fail_listing_inputs(const cli_job *job, char *complaint) {
    enum { MOST_LISTED = 32 };
    for (size_t i = 0; i < job->input_count && i < MOST_LISTED; i++) {
        const exint_value_info *input = exint_model_input(job->model, i);
        char *start = complaint, *declared = cli_describe(input);
        complaint = cli_format("%s%s '%s' %s", start, i ? "," : "; the model takes", input->name, declared);
        free(declared);
        free(start);
    }
    if (job->input_count > MOST_LISTED)
        cli_complain("%s, and %zu more", complaint, job->input_count - MOST_LISTED);
    else
        cli_complain("%s%s", complaint, job->input_count ? "" : "; the model takes no input");
    free(complaint);
    return false;
}

static bool fail_on_name(const cli_job *job, const char *word, const char *equals) {
    return fail_listing_inputs(job, cli_format("no input is named '%.*s'", (int)(equals - word), word));
}

/* The longest, since a name may itself hold '='. */
cli_input *cli_input_named_by(const cli_job *job, const char *word) {
    cli_input *found = NULL;
    for (cli_input *input = job->inputs; input < job->inputs + job->input_count; input++) {
        size_t length = strlen(input->wanted.name);
        if (strncmp(word, input->wanted.name, length) != 0 || word[length] != '=') continue;
        if (!found || length > strlen(found->wanted.name)) found = input;
    }
    return found;
}

static bool shape_fits(const exint_value_info *wanted, int rank, const int64_t *shape) {
    for (int axis = 0; rank == wanted->rank && axis < rank; axis++)
        if (wanted->shape[axis] >= 0 && wanted->shape[axis] != shape[axis]) return false;
    return rank == wanted->rank || wanted->rank < 0;
}

static bool apply_shape(const cli_job *job, const char *word) {
    const char *equals = strrchr(word, '=');
    cli_input *input = equals ? cli_input_named_by(job, word) : job->inputs;
    if (equals && !input) return fail_on_name(job, word, equals);
    if (!equals && job->input_count != 1) return fail_listing_inputs(job, cli_format("--shape needs an input's name"));
    exint_value_info given = {.name = input->wanted.name, .type = input->wanted.type};
    if (!cli_read_shape(equals ? equals + 1 : word, &given) || !shape_fits(&input->wanted, given.rank, given.shape))
        return fail_listing_inputs(job, cli_format("--shape %s does not fit", word));
    input->wanted = given;
    input->has_given_shape = true;
    return true;
}

/* Gives a .npz file to each remaining input that it has an array for. */
static bool assign_archive(cli_job *job, const char *path) {
    cli_npz npz;
    bool ok = cli_list_npz(path, &npz);
    for (size_t i = 0; ok && i < job->input_count; i++)
        if (!job->inputs[i].path && cli_npz_array_for(&npz, job->model, i)) job->inputs[i].path = path;
    cli_free_npz(&npz);
    return ok;
}

static bool is_assigned(const cli_job *job, const char *word) {
    for (size_t i = 0; i < job->input_count; i++)
        if (job->inputs[i].path == word) return true;
    return cli_input_named_by(job, word) != NULL;
}

/* Named files first, then archives by their arrays' names; the others go to the remaining inputs, in order. */
static bool assign_files(cli_job *job, cli_words operands) {
    for (size_t i = 0; i < operands.count; i++) {
        const char *word = operands.at[i], *equals = strchr(word, '=');
        cli_input *input = cli_input_named_by(job, word);
        if (!input && equals && !exint_system_examine(word, &(exint_file_facts){0}))
            return fail_on_name(job, word, equals);
        if (input && input->path) return cli_fail("input '%s' is given twice", input->wanted.name);
        if (input) input->path = word + strlen(input->wanted.name) + 1;
    }
    for (size_t i = 0; i < operands.count; i++)
        if (!is_assigned(job, operands.at[i]) && !assign_archive(job, operands.at[i])) return false;
    for (size_t i = 0, next = 0; i < operands.count; i++) {
        if (is_assigned(job, operands.at[i])) continue;
        while (next < job->input_count && job->inputs[next].path) next++;
        if (next == job->input_count)
            return fail_listing_inputs(job, cli_format("%s: is one input too many", operands.at[i]));
        job->inputs[next].path = operands.at[i];
    }
    for (size_t i = 0; i < job->input_count; i++)
        if (job->inputs[i].path) job->files.at[job->files.count++] = job->inputs[i].path;
    return true;
}

/* NumPy's defaults are float64 and int64, so files often hold those by accident. */
static bool narrow(cli_input *input) {
    const exint_tensor *wide = &input->loaded;
    exint_type type = input->wanted.type;
    bool is_float = cli_is_float(type), is_index = type == EXINT_INT32;
    if (wide->type == type || !(wide->type == EXINT_FLOAT64 ? is_float : wide->type == EXINT_INT64 && is_index))
        return true;
    input->tensor.type = type;
    if (!cli_allocate_tensor(input->wanted.name, &input->tensor)) return false;
    for (size_t i = 0, count = cli_element_count(wide); i < count; i++) {
        double value = cli_element(wide, i);
        bool fits = is_float || (value >= INT32_MIN && value <= INT32_MAX);
        if (fits) cli_set_element(&input->tensor, i, value);
        if (!fits || (isfinite(value) && !isfinite(cli_element(&input->tensor, i))))
            return cli_fail("%s: holds %g, too large for input '%s', which is %s", input->path, value,
                            input->wanted.name, exint_type_name(type));
    }
    return true;
}

static void add_missing_batch_axis(const exint_value_info *wanted, exint_tensor *tensor) {
    if (tensor->rank + 1 != wanted->rank) return;
    int64_t shape[EXINT_MAX_RANK] = {1};
    memcpy(shape + 1, tensor->shape, (size_t)tensor->rank * sizeof *shape);
    if (!shape_fits(wanted, wanted->rank, shape)) return;
    tensor->rank++;
    memcpy(tensor->shape, shape, sizeof shape);
}

static bool load_array(const cli_job *job, size_t memory_limit, const cli_npz_array *array, cli_input *input) {
    if (memory_limit && array->bytes > memory_limit)
        return cli_fail("%s: array '%s' would pass the memory cap of %zu", input->path, array->name, memory_limit);
    cli_bytes file;
    if (!cli_read_npz_array(input->path, array, &file)) return false;
    exint_error error;
    exint_status status = exint_tensor_load_bytes(job->context, file.at, file.count, &input->loaded, &error);
    free(file.at);
    return status == EXINT_OK || cli_fail("%s: array '%s': %s", input->path, array->name, error.message);
}

static bool load_tensor(const cli_job *job, size_t memory_limit, cli_input *input) {
    input->loaded.size = sizeof input->loaded;
    if (input->array) return load_array(job, memory_limit, input->array, input);
    cli_npz npz;
    exint_error error;
    bool ok = cli_list_npz(input->path, &npz);
    const cli_npz_array *array =
        npz.count == 1 ? npz.arrays : cli_npz_array_for(&npz, job->model, (size_t)(input - job->inputs));
    if (ok && array)
        ok = load_array(job, memory_limit, array, input);
    else if (ok && npz.count > 1)
        ok = cli_fail("%s: has no array named '%s', as the input is, but '%s', '%s'%s", input->path, input->wanted.name,
                      npz.arrays[0].name, npz.arrays[1].name, npz.count > 2 ? " and more" : "");
    else if (ok)
        ok = cli_check(exint_tensor_load(job->context, input->path, &input->loaded, &error), &error);
    cli_free_npz(&npz);
    return ok;
}

static bool read_tensor(const cli_job *job, size_t memory_limit, cli_input *input) {
    if (!load_tensor(job, memory_limit, input)) return false;
    input->tensor = input->loaded;
    add_missing_batch_axis(&input->wanted, &input->tensor);
    return narrow(input);
}

/* The library checks a tensor against the model, and --shape may ask for more. */
static bool check_given_shape(const cli_input *input) {
    if (shape_fits(&input->wanted, input->tensor.rank, input->tensor.shape)) return true;
    exint_value_info found = cli_info_of(input->path, &input->tensor);
    char *has = cli_describe(&found), *wants = cli_describe(&input->wanted);
    cli_complain("%s: is %s, but input '%s' is %s by --shape", input->path, has, input->wanted.name, wants);
    free(has);
    free(wants);
    return false;
}

static bool read_file(const cli_job *job, const cli_job_settings *settings, cli_input *input) {
    cli_bytes start;
    if (!cli_read_start(input->path, CLI_IMAGE_SIGNATURE, &start)) return false;
    bool is_image = cli_is_image(start);
    free(start.at);
    return is_image ? cli_fit_image(input->path, &settings->image, &input->wanted, &input->tensor)
                    : read_tensor(job, settings->memory_limit, input);
}

/* Random floats from 0 to 1 and random bytes. Wider integers may be indexes or masks, for which 1 is safe. */
static bool invent(cli_job *job, cli_input *input) {
    const char *name = input->wanted.name;
    if (input->wanted.rank < 0) return cli_fail("the model does not say the shape of input '%s'; give --shape", name);
    exint_tensor *tensor = &input->tensor;
    *tensor = cli_tensor_like(&input->wanted);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0) {
            tensor->shape[axis] = 1;
            job->has_assumed_axes = true;
        }
    if (!cli_allocate_tensor(name, tensor)) return false;
    bool is_float = cli_is_float(tensor->type), is_byte = tensor->type == EXINT_UINT8 || tensor->type == EXINT_INT8;
    uint32_t random = 1;
    for (size_t i = 0, count = cli_element_count(tensor); i < count; i++) {
        random = random * 1664525U + 1013904223U;
        cli_set_element(tensor, i, is_float ? random * 0x1p-32 : is_byte ? random >> 24 : 1);
    }
    return true;
}

bool cli_set_inputs(cli_job *job, const cli_job_settings *settings, cli_words operands, cli_missing missing) {
    for (size_t i = 0; i < settings->shapes.count; i++)
        if (!apply_shape(job, settings->shapes.at[i])) return false;
    if (!assign_files(job, operands)) return false;
    for (cli_input *input = job->inputs; input < job->inputs + job->input_count; input++) {
        if (!input->path && missing == CLI_REFUSE_MISSING)
            return fail_listing_inputs(job, cli_format("no file is given for input '%s'", input->wanted.name));
        if (!(input->path ? read_file(job, settings, input) : invent(job, input))) return false;
        exint_error error;
        if (exint_session_set_input(job->session, input->wanted.name, &input->tensor, &error) != EXINT_OK)
            return input->array
                       ? cli_fail("%s: array '%s': %s", input->path, input->array->name, error.message)
                       : cli_fail("%s%s%s", input->path ? input->path : "", input->path ? ": " : "", error.message);
        if (input->path && !check_given_shape(input)) return false;
    }
    return true;
}

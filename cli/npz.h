/* NumPy's .npz files, which are ZIP archives of .npy files. */
#ifndef EXINT_CLI_NPZ_H
#define EXINT_CLI_NPZ_H

#include "files.h"

#include <stdint.h>

/* What the archive's directory says about an array. */
typedef struct {
    char *name; /* without ".npy" */
    size_t header_at, stored_bytes, bytes;
    unsigned method;
    uint32_t checksum;
} cli_npz_array;

typedef struct {
    cli_npz_array *arrays;
    size_t count;
} cli_npz;

/* Lists the arrays. A file that is no archive has none, and an archive without any is an error. Free the list whatever
 * the result. */
bool cli_list_npz(const char *path, cli_npz *npz);
void cli_free_npz(cli_npz *npz);

/* The array that has the name of the model's input, or else its position, as numpy.savez names its unnamed arguments.
 * NULL if there is neither. */
const cli_npz_array *cli_npz_array_for(const cli_npz *npz, const exint_model *model, size_t input);

/* Reads an array's .npy file. */
bool cli_read_npz_array(const char *path, const cli_npz_array *array, cli_bytes *bytes);

#endif

/* The operators that hold graphs, and those of optionals. */
#include "onnx/nested.h"

#define SCAN "body:g directions:I num_scan_inputs:i scan_input_axes:I scan_input_directions:I "

const exint_importer exint_nested_operators[] = {
    {"If", "else_branch:g then_branch:g", 0, exint_import_if, EXINT_OP_IF, NULL},
    {"Loop", "body:g", 0, exint_import_loop, EXINT_OP_LOOP, NULL},
    {"Scan", SCAN "scan_output_axes:I scan_output_directions:I", 0, exint_import_scan, EXINT_OP_LOOP, NULL},
    {"SequenceMap", "body:g", 0, exint_import_sequence_map, EXINT_OP_LOOP, NULL},
    {"Optional", "type:p", 0, exint_import_optional, EXINT_OP_SEQUENCE_EMPTY, NULL},
    {"OptionalHasElement", "", 0, exint_import_has_element, EXINT_OP_SEQUENCE_LENGTH, NULL},
    {"OptionalGetElement", "", 0, exint_import_get_element, EXINT_OP_SEQUENCE_AT, NULL},
    {0},
};

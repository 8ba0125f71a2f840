/* Checking the caller's tensors against a model's inputs and outputs. */
#include "api/overrides.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

static exint_status find_port(const exint_session *session, bool is_input, const char *name, size_t *index,
                              exint_error *error) {
    const exint_model *model = session->model;
    const exint_port *ports = is_input ? model->graph.inputs : model->graph.outputs;
    const exint_port *port = exint_map_find(is_input ? &model->inputs : &model->outputs, name, strlen(name));
    *index = port ? (size_t)(port - ports) : 0;
    if (port) return EXINT_OK;
    char names[sizeof(exint_error) / 2] = "";
    size_t count = is_input ? model->graph.input_count : model->graph.output_count;
    for (size_t i = 0; i < count; i++) exint_append(names, sizeof names, "%s'%s'", i ? ", " : "", ports[i].info.name);
    return exint_fail(error, EXINT_INVALID, "the model has no %s named '%.200s'; it has %s",
                      is_input ? "input" : "output", name, count ? names : "none");
}

static bool fits(const exint_value_info *info, int rank, const int64_t *dims) {
    for (int i = 0; rank == info->rank && i < rank; i++)
        if (info->shape[i] >= 0 && info->shape[i] != dims[i]) return false;
    return rank == info->rank || info->rank < 0;
}

static const char *layout_hint(const exint_value_info *info, const exint_shape *shape) {
    if (shape->rank != 3 && shape->rank != 4) return "";
    const int64_t *last = shape->dims + shape->rank - 3, batch = shape->rank == 4 ? shape->dims[0] : 1;
    if (fits(info, 4, (int64_t[]){batch, last[0], last[1], last[2]})) return "; it lacks the batch axis";
    if (fits(info, 4, (int64_t[]){batch, last[2], last[0], last[1]}))
        return "; it seems to have channels last (NHWC), and the model wants them first (NCHW)";
    if (fits(info, 4, (int64_t[]){batch, last[1], last[2], last[0]}))
        return "; it seems to have channels first (NCHW), and the model wants them last (NHWC)";
    return "";
}

static exint_status check_declared_shape(const exint_value_info *info, const exint_shape *shape, exint_error *error) {
    if (fits(info, shape->rank, shape->dims)) return EXINT_OK;
    char expected[sizeof(exint_error) / 2] = "";
    for (int i = 0; i < info->rank; i++) {
        if (i) exint_append(expected, sizeof expected, ",");
        if (info->shape[i] >= 0)
            exint_append(expected, sizeof expected, "%" PRId64, info->shape[i]);
        else
            exint_append(expected, sizeof expected, "%s", info->axis_names[i] ? info->axis_names[i] : "?");
    }
    return exint_fail(error, EXINT_INVALID, "it has shape %s; expected [%s]%s", exint_shape_text(shape).text, expected,
                      layout_hint(info, shape));
}

static exint_status read_tensor(const exint_context *context, const exint_value_info *info, bool is_input,
                                const exint_tensor *tensor, exint_checked_tensor *checked, exint_error *error) {
    EXINT_TRY(exint_checked_tensor_read(context, tensor, checked, error));
    if (checked->type != info->type)
        return exint_fail(error, EXINT_WRONG_TYPE, "it is %s; expected %s", exint_type_name(checked->type),
                          exint_type_name(info->type));
    if (is_input) return check_declared_shape(info, &checked->shape, error);
    if (!checked->data && checked->bytes) return exint_fail(error, EXINT_INVALID, "its data is NULL");
    for (int i = 0; checked->bytes && i < checked->shape.rank; i++)
        if (checked->strides[i] == 0) return exint_fail(error, EXINT_INVALID, "its elements overlap along axis %d", i);
    return EXINT_OK;
}

exint_status exint_bind_to(const exint_session *session, const exint_value_info *info, bool is_input,
                           const exint_tensor *tensor, exint_binding *binding, exint_error *error) {
    exint_status status =
        tensor ? read_tensor(session->build.context, info, is_input, tensor, &binding->tensor, error) : EXINT_OK;
    binding->is_set = tensor && status == EXINT_OK;
    return status == EXINT_OK ? status
                              : exint_fail_in(error, status, "%s '%s'", is_input ? "input" : "output", info->name);
}

exint_status exint_bind(const exint_session *session, bool is_input, size_t index, const exint_tensor *tensor,
                        exint_binding *binding, exint_error *error) {
    const exint_graph *graph = &session->model->graph;
    const exint_value_info *info = is_input ? &graph->inputs[index].info : &graph->outputs[index].info;
    return exint_bind_to(session, info, is_input, tensor, binding, error);
}

static exint_status bind(exint_session *session, bool is_input, const char *name, const exint_tensor *tensor,
                         exint_error *error) {
    if (!session || !name) return exint_fail(error, EXINT_INVALID, "the session or the name is NULL");
    const exint_model *model = session->model;
    const exint_port *port = is_input ? exint_map_find(&model->defaults, name, strlen(name)) : NULL;
    if (port) return exint_override(session, (size_t)(port - model->graph.defaults), tensor, error);
    size_t index;
    EXINT_TRY(find_port(session, is_input, name, &index, error));
    return exint_bind(session, is_input, index, tensor, &(is_input ? session->inputs : session->outputs)[index], error);
}

exint_status exint_session_set_input(exint_session *session, const char *name, const exint_tensor *tensor,
                                     exint_error *error) {
    return bind(session, true, name, tensor, error);
}

exint_status exint_session_set_output(exint_session *session, const char *name, const exint_tensor *tensor,
                                      exint_error *error) {
    return bind(session, false, name, tensor, error);
}

void exint_session_set_output_allocator(exint_session *session, exint_output_allocator *allocate, void *user) {
    if (!session) return;
    session->allocate_output = allocate;
    session->allocator_user = user;
}

void exint_session_set_stream(exint_session *session, void *stream) {
    if (session) session->stream = stream;
}

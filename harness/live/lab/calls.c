#include "live/lab/calls.h"

#include "live/lab/resident.h"
#include "rpc/rpc.h"

static struct rpc_client *connect_to(const struct lab *lab, const char *name, struct error *error)
{
    char *path = text_format("%s/%s.sock", lab->folder, name);
    struct rpc_client *client = rpc_connect(path, error);

    if (!client && !resident_pid(lab->folder, name))
        error_set(error, ERROR_FAILED,
                  "the process %s is not running; `railfab lab start' starts it again", name);
    free(path);
    return client;
}

static json_t *call(const struct lab *lab, const char *name, const char *method, json_t *params,
                    struct error *error)
{
    struct rpc_client *client = connect_to(lab, name, error);
    json_t *result = client ? rpc_call(client, method, json_incref(params), error) : NULL;

    json_decref(params);
    rpc_client_free(client);
    return result;
}

json_t *lab_call_control(const struct lab *lab, const char *method, json_t *params,
                         struct error *error)
{
    return call(lab, LAB_CONTROL, method, params, error);
}

json_t *lab_call_process(const struct lab *lab, const char *name, const char *method,
                         json_t *params, struct error *error)
{
    if (!json_object_get(lab_entry(lab, "processes", "process", name, error), "server"))
        return call(lab, name, method, params, error);
    return lab_call_control(
        lab, "switch.call",
        json_pack("{ss ss so*}", "process", name, "method", method, "params", params), error);
}

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "rpc/transport.h"

struct rpc_client {
    char *path;
    int fd;
    int cancel_fd;
    json_int_t last_id;
    struct line_buffer in;
    struct line_buffer out;
};

struct rpc_client *rpc_connect(const char *path, struct error *error)
{
    int fd = socket_connect(path);

    if (fd < 0) {
        error_set(error, errno == ENAMETOOLONG ? ERROR_BAD_INPUT : ERROR_FAILED,
                  "%.800s: cannot connect: %s", path, strerror(errno));
        return NULL;
    }

    struct rpc_client *client = memory_zeroed(1, sizeof(*client));

    *client = (struct rpc_client){.path = text_copy(path), .fd = fd, .cancel_fd = -1};
    return client;
}

/* Waits for the socket, and then moves what bytes it can. */
static bool make_progress(struct rpc_client *client, struct error *error)
{
    bool is_sending = line_buffer_length(&client->out) > 0;
    struct pollfd waits[] = {{.fd = client->fd, .events = is_sending ? POLLOUT : POLLIN},
                             {.fd = client->cancel_fd, .events = POLLIN}};
    int ready = poll(waits, COUNT_OF(waits), RPC_TIMEOUT_S * 1000);

    if (ready < 0)
        return errno == EINTR || FAILED(error, "%s", strerror(errno));
    if (ready == 0)
        return FAILED(error, "no answer in %d s", RPC_TIMEOUT_S);
    if (waits[1].revents)
        return FAILED(error, "the call was cancelled");
    if (!(is_sending ? line_buffer_send(&client->out, client->fd)
                     : line_buffer_receive(&client->in, client->fd)))
        return FAILED(error, "the server has gone");
    return line_buffer_length(&client->in) <= RPC_MAX_MESSAGE_BYTES ||
           FAILED(error, "the answer is too long");
}

static json_t *exchange(struct rpc_client *client, struct error *error)
{
    const char *line = NULL;
    size_t length = 0;

    while (!(line = line_buffer_take_line(&client->in, &length)))
        if (!make_progress(client, error))
            return NULL;

    json_t *answer = json_loadb(line, length, 0, NULL);

    if (json_object_get(answer, "error") ||
        (json_object_get(answer, "result") &&
         json_integer_value(json_object_get(answer, "id")) == client->last_id))
        return answer;
    json_decref(answer);
    error_set(error, ERROR_FAILED, "the answer is not JSON-RPC");
    return NULL;
}

static json_t *take_result(json_t *answer, struct error *error)
{
    const json_t *refusal = json_object_get(answer, "error");
    const char *message = json_string_value(json_object_get(refusal, "message"));
    bool is_bad_input = json_integer_value(json_object_get(refusal, "code")) == RPC_INVALID_PARAMS;
    json_t *result = refusal ? NULL : json_incref(json_object_get(answer, "result"));

    if (refusal)
        error_set(error, is_bad_input ? ERROR_BAD_INPUT : ERROR_FAILED, "%s",
                  message ? message : "refused");
    json_decref(answer);
    return result;
}

static bool can_send(const struct rpc_client *client, struct error *error)
{
    if (client->fd < 0)
        return FAILED(error, "%s: the server has gone", client->path);
    return line_buffer_length(&client->out) <= RPC_MAX_MESSAGE_BYTES ||
           BAD_INPUT(error, "%s: a message may have at most %d MiB", client->path,
                     RPC_MAX_MESSAGE_BYTES >> 20);
}

json_t *rpc_call(struct rpc_client *client, const char *method, json_t *params, struct error *error)
{
    line_buffer_free(&client->out);
    line_buffer_add_json(&client->out,
                         json_pack("{ss sI ss so*}", "jsonrpc", "2.0", "id", ++client->last_id,
                                   "method", method, "params", params));
    if (!can_send(client, error))
        return NULL;

    json_t *answer = exchange(client, error);

    if (answer)
        return take_result(answer, error);
    /* A late answer must not pass for that of the next call. */
    close(client->fd);
    client->fd = -1;
    error_prefix(error, "%s: ", client->path);
    return NULL;
}

void rpc_client_free(struct rpc_client *client)
{
    if (!client)
        return;
    if (client->fd >= 0)
        close(client->fd);
    line_buffer_free(&client->in);
    line_buffer_free(&client->out);
    free(client->path);
    free(client);
}

int rpc_client_socket(const struct rpc_client *client)
{
    return client->fd;
}

void rpc_client_cancel_on(struct rpc_client *client, int fd)
{
    client->cancel_fd = fd;
}

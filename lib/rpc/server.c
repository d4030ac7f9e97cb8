#include <errno.h>
#include <event2/event.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rpc/dispatch.h"

/* Of all clients' unfinished messages together. */
#define MAX_HELD_BYTES ((size_t)4 * RPC_MAX_MESSAGE_BYTES)

/* It is not read while an answer waits, so a client that never reads costs only that answer. */
struct connection {
    struct rpc_server *server;
    int fd;
    struct event *event; /* NULL for a free place */
    struct line_buffer in;
    struct line_buffer out;
    uint64_t last_heard; /* 0 until its first line */
    uint64_t accepted;
    bool is_ending;
};

struct rpc_server {
    struct event_base *base;
    struct event *listener;
    char *path;
    ino_t inode;
    const struct rpc_method *methods;
    void *context;
    uint64_t clock; /* counts connections and lines, to tell which came last */
    struct connection connections[RPC_MAX_CLIENTS];
};

static void hang_up(struct connection *connection)
{
    if (!connection->event)
        return;
    event_free(connection->event);
    close(connection->fd);
    line_buffer_free(&connection->in);
    line_buffer_free(&connection->out);
    *connection = (struct connection){0};
}

static void on_ready(evutil_socket_t fd, short what, void *argument);

static void wait_for(struct connection *connection, short what)
{
    event_del(connection->event);
    event_assign(connection->event, connection->server->base, connection->fd, what, on_ready,
                 connection);
    event_add(connection->event, NULL);
}

static void refuse_as_too_long(struct connection *connection)
{
    char *message = text_format("a message may have at most %d MiB", RPC_MAX_MESSAGE_BYTES >> 20);

    line_buffer_add_json(&connection->out, rpc_refusal(NULL, RPC_INVALID_REQUEST, message));
    free(message);
    line_buffer_free(&connection->in);
    connection->is_ending = true;
}

/* False if no whole line was there. */
static bool answer_line(struct connection *connection)
{
    struct rpc_server *server = connection->server;
    size_t length = line_buffer_length(&connection->in);
    const char *line = line_buffer_take_line(&connection->in, &length);

    if (length > RPC_MAX_MESSAGE_BYTES) {
        refuse_as_too_long(connection);
        return true;
    }
    if (!line)
        return false;
    connection->last_heard = ++server->clock;

    json_t *answer = strspn(line, " \t\r") < length
                         ? rpc_answer(server->methods, server->context, line, length)
                         : NULL;

    if (answer)
        line_buffer_add_json(&connection->out, answer);
    return true;
}

static void receive(struct connection *connection)
{
    if (line_buffer_receive(&connection->in, connection->fd))
        return;
    /* A client may end its last request by closing its half, and still want the answer. */
    line_buffer_add(&connection->in, "\n", 1);
    connection->is_ending = true;
}

static void drop_greediest_if_full(struct rpc_server *server)
{
    struct connection *greediest = server->connections;
    size_t held = 0;

    for (size_t i = 0; i < RPC_MAX_CLIENTS; i++) {
        held += line_buffer_length(&server->connections[i].in);
        if (line_buffer_length(&server->connections[i].in) > line_buffer_length(&greediest->in))
            greediest = &server->connections[i];
    }
    if (held > MAX_HELD_BYTES)
        hang_up(greediest);
}

static void release_if_empty(struct line_buffer *buffer)
{
    if (line_buffer_length(buffer) == 0)
        line_buffer_free(buffer);
}

static void on_ready(evutil_socket_t fd, short what, void *argument)
{
    struct connection *connection = argument;
    bool is_there = true;

    if (what & EV_READ)
        receive(connection);
    do
        is_there = line_buffer_send(&connection->out, fd);
    while (is_there && line_buffer_length(&connection->out) == 0 && answer_line(connection));
    release_if_empty(&connection->in);
    release_if_empty(&connection->out);
    if (!is_there || (connection->is_ending && line_buffer_length(&connection->out) == 0)) {
        hang_up(connection);
        return;
    }
    wait_for(connection, line_buffer_length(&connection->out) ? EV_WRITE : EV_READ);
    drop_greediest_if_full(connection->server);
}

static bool is_more_idle(const struct connection *a, const struct connection *b)
{
    return a->last_heard != b->last_heard ? a->last_heard < b->last_heard
                                          : a->accepted < b->accepted;
}

/* A free place, or else that of the oldest client that never spoke, or of the one silent longest.
 */
static struct connection *idlest(struct rpc_server *server)
{
    struct connection *found = server->connections;

    for (size_t i = 1; i < RPC_MAX_CLIENTS; i++)
        if (is_more_idle(&server->connections[i], found))
            found = &server->connections[i];
    return found;
}

static void on_connection(evutil_socket_t listener, short what, void *argument)
{
    struct rpc_server *server = argument;
    struct connection *connection = idlest(server);
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)what;
    if (fd < 0)
        return;
    hang_up(connection);
    *connection = (struct connection){.server = server, .fd = fd, .accepted = ++server->clock};
    connection->event = memory_checked(event_new(server->base, fd, EV_READ, on_ready, connection));
    event_add(connection->event, NULL);
}

static bool remove_if_stale(const char *path, struct error *error)
{
    struct stat status;

    if (lstat(path, &status) != 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return BAD_INPUT(error, "%s: this exists, and is not a socket", path);

    int fd = socket_connect(path);

    if (fd >= 0)
        close(fd);
    if (fd >= 0 || errno == EAGAIN)
        return FAILED(error, "%s: the socket is in use by another process", path);
    return (errno == ECONNREFUSED && unlink(path) == 0) ||
           FAILED(error, "%s: cannot replace the socket: %s", path, strerror(errno));
}

struct rpc_server *rpc_listen(struct event_base *base, const char *path,
                              const struct rpc_method *methods, void *context, struct error *error)
{
    struct stat status = {0};

    if (!remove_if_stale(path, error))
        return NULL;

    int fd = socket_listen(path);

    if (fd < 0) {
        error_set(error, ERROR_BAD_INPUT, "%.800s: cannot listen here: %s", path, strerror(errno));
        return NULL;
    }

    struct rpc_server *server = memory_zeroed(1, sizeof(*server));

    lstat(path, &status);
    *server = (struct rpc_server){.base = base,
                                  .path = text_copy(path),
                                  .inode = status.st_ino,
                                  .methods = methods,
                                  .context = context};
    server->listener =
        memory_checked(event_new(base, fd, EV_READ | EV_PERSIST, on_connection, server));
    event_add(server->listener, NULL);
    return server;
}

void rpc_server_free(struct rpc_server *server)
{
    struct stat status;

    if (!server)
        return;
    for (size_t i = 0; i < RPC_MAX_CLIENTS; i++)
        hang_up(&server->connections[i]);
    /* The path may by now be another server's. */
    if (lstat(server->path, &status) == 0 && status.st_ino == server->inode)
        unlink(server->path);

    int fd = event_get_fd(server->listener);

    event_free(server->listener);
    close(fd);
    free(server->path);
    free(server);
}

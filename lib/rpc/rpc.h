/*
 * JSON-RPC 2.0 on a private Unix socket, one JSON text to a line. A server belongs to the thread
 * that runs its event base, and a client to the thread that calls it.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Twice a switch with 16,384 ports and a route to each of 262,144 hosts. */
#define RPC_MAX_MESSAGE_BYTES (32 << 20)
/* One more takes the place of the client that has been silent longest. */
#define RPC_MAX_CLIENTS 64
#define RPC_TIMEOUT_S 30

struct event_base;

struct rpc_method {
    const char *name;
    /* Returns a new reference, or NULL with an error. `params` is an object, perhaps empty. */
    json_t *(*call)(void *context, const json_t *params, struct error *error);
};

/*
 * Listens on a socket that only this user can open. It replaces a stale socket file and refuses
 * one that is in use. `methods` ends with a NULL name and outlives the server.
 */
struct rpc_server *rpc_listen(struct event_base *base, const char *path,
                              const struct rpc_method *methods, void *context, struct error *error);
/* Closes every connection and removes the socket file. */
void rpc_server_free(struct rpc_server *server);

struct rpc_client *rpc_connect(const char *path, struct error *error);
/*
 * Takes over `params`, which may be NULL, and waits for the answer. Returns a new reference, or
 * NULL with the server's error, or with one of its own when the server is gone or silent.
 */
json_t *rpc_call(struct rpc_client *client, const char *method, json_t *params,
                 struct error *error);
void rpc_client_free(struct rpc_client *client);

/* Between calls it is readable only once the server has gone. -1 after a call found it gone. */
int rpc_client_socket(const struct rpc_client *client);
/* Makes a call give up as soon as `fd` is readable: a signalfd, say. */
void rpc_client_cancel_on(struct rpc_client *client, int fd);

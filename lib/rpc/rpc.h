/*
 * JSON-RPC 2.0 on a private Unix socket, one JSON text to a line. A server belongs to the thread
 * that runs its event base, and a client to the thread that calls it.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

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

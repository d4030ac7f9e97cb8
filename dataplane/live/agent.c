#include "live/agent.h"

#include <event2/event.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "live/methods.h"

struct agent {
    struct crew *crew;
    struct event_base *base;
    struct rpc_server *server;
    struct event *signal_event;
    struct event *watch_event;
    int signal_fd;
    pthread_t thread;
    void (*warn)(const char *sentence);
    struct map warned; /* from a seat and a reason to the drops already warned of */
};

static sigset_t stop_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

void agent_block_signals(void)
{
    sigset_t signals = stop_signals();

    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

static void warn_of_drops(struct agent *agent, size_t seat, const struct switch_totals *totals)
{
    for (size_t reason = 0; reason < DROP_REASON_COUNT; reason++) {
        if (totals->lossless_drops[reason] == 0)
            continue;

        uint64_t *warned = map_slot(&agent->warned, seat * DROP_REASON_COUNT + reason);

        if (totals->lossless_drops[reason] == *warned)
            continue;

        char *sentence =
            text_format("%s dropped %" PRIu64 " packets of a lossless class (%s), because %s",
                        agent->crew->lineup->seats.items[seat].tables->program->name,
                        totals->lossless_drops[reason] - *warned, drop_descriptions[reason].name,
                        drop_descriptions[reason].cause);

        *warned = totals->lossless_drops[reason];
        agent->warn(sentence);
        free(sentence);
    }
}

static void watch(evutil_socket_t fd, short events, void *context)
{
    struct agent *agent = context;
    struct readout readout = {.node = UINT32_MAX};

    (void)fd;
    (void)events;
    crew_read(agent->crew, &readout);
    for (size_t seat = 0; seat < agent->crew->lineup->seats.count; seat++)
        warn_of_drops(agent, seat, &readout.switches[seat].counters.totals);
    readout_free(&readout, agent->crew);
}

static void stop(evutil_socket_t fd, short events, void *context)
{
    struct agent *agent = context;

    watch(fd, events, agent);
    event_base_loopbreak(agent->base);
}

static void *serve(void *context)
{
    struct agent *agent = context;

    event_base_dispatch(agent->base);
    crew_stop(agent->crew);
    return NULL;
}

static void agent_free(struct agent *agent)
{
    if (agent->server)
        rpc_server_free(agent->server);
    event_free(agent->signal_event);
    event_free(agent->watch_event);
    event_base_free(agent->base);
    close(agent->signal_fd);
    map_free(&agent->warned);
    free(agent);
}

/* A new thread would otherwise share the one CPU that the EAL has pinned this one to. */
static bool start_thread(struct agent *agent, const cpu_set_t *cpus, struct error *error)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(*cpus), cpus);

    int failure = pthread_create(&agent->thread, &attributes, serve, agent);

    pthread_attr_destroy(&attributes);
    return !failure || FAILED(error, "the agent's thread did not start: %s", strerror(failure));
}

struct agent *agent_start(struct crew *crew, const char *socket_path, const cpu_set_t *cpus,
                          void (*warn)(const char *sentence), struct error *error)
{
    struct agent *agent = memory_zeroed(1, sizeof(*agent));
    sigset_t signals = stop_signals();

    agent->crew = crew;
    agent->warn = warn;
    agent->base = memory_checked(event_base_new());
    agent->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    agent->signal_event =
        memory_checked(event_new(agent->base, agent->signal_fd, EV_READ, stop, agent));
    agent->watch_event = memory_checked(event_new(agent->base, -1, EV_PERSIST, watch, agent));
    event_add(agent->signal_event, NULL);
    event_add(agent->watch_event, &(struct timeval){.tv_sec = 1});
    if (agent->signal_fd < 0)
        error_set(error, ERROR_FAILED, "signals cannot be watched: %s", strerror(errno));
    else
        agent->server = rpc_listen(agent->base, socket_path, switch_methods, crew, error);
    if (agent->server && start_thread(agent, cpus, error))
        return agent;
    agent_free(agent);
    return NULL;
}

void agent_finish(struct agent *agent)
{
    pthread_join(agent->thread, NULL);
    agent_free(agent);
}

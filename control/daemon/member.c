/* The controller has at most one request of its own open with a process. */
#include "base/clock.h"
#include "daemon/resident.h"
#include "lab/plan.h"

#define TCP_RETRY_MS 250
#define REFUSED_RETRY_MS 1000

static const struct lab_process *process_of(const struct member *member)
{
    return &member->resident->design->layout->processes.items[member->process];
}

const char *member_name(const struct member *member)
{
    return process_of(member)->name;
}

void member_init(struct member *member, struct resident *resident, uint32_t process)
{
    *member = (struct member){.resident = resident, .process = process};
    member->address =
        process_of(member)->control
            ? text_copy(process_of(member)->control)
            : text_format("%s/%s.sock", resident->options->lab_folder, member_name(member));
}

bool member_is_present(const struct member *member)
{
    return member->is_heard &&
           (!member->asked_ns || clock_now_ns() - member->asked_ns < PATIENCE_MS * NS_PER_MS);
}

static bool owes_check(const struct member *member)
{
    const struct change *change = &member->resident->change;

    return change->phase == CHANGE_CHECKING && member->checked != change->number;
}

bool member_is_calm(const struct member *member)
{
    return !member_is_present(member) || (!member->needs_status && !owes_check(member) &&
                                          member->generation == member->resident->generation);
}

/* The same trouble, met on every try, is told once. */
static void note_trouble(struct member *member, const char *what, const struct error *error)
{
    if (strcmp(member->error.message, error->message) != 0 && !member->resident->is_ending)
        resident_say(member->resident, "%s %s: %s", member_name(member), what, error->message);
    member->error = *error;
}

static void on_end(void *context, const struct error *error)
{
    struct member *member = context;

    note_trouble(member, member->is_heard ? "was lost" : "is awaited", error);
    json_decref(member->held);
    *member = (struct member){
        member->resident,
        member->process,
        member->address,
        .next_try_ns =
            clock_now_ns() + (process_of(member)->control ? TCP_RETRY_MS : POLL_MS / 2) * NS_PER_MS,
        .has_failed = true,
        .sent = member->sent,
        .error = *error,
    };
    resident_wake(member->resident);
}

static void connect_to(struct member *member)
{
    struct resident *resident = member->resident;
    struct rpc_target target = {member->address,
                                process_of(member)->control ? member_name(member) : NULL,
                                resident_identity(resident, resident->design)};
    struct error error;

    member->session = rpc_session_open(resident->base, &target, on_end, member, &error);
    member->needs_status = true;
    if (!member->session)
        on_end(member, &error);
}

static void note_port(struct resident *resident, uint32_t port, bool is_down)
{
    const struct topology *topology = resident->design->topology;

    if (resident->reported_down[port] == is_down)
        return;
    resident->reported_down[port] = is_down;
    resident->is_stale = true;
    resident_say(resident, "the port from %s to %s is %s",
                 topology->nodes[lab_port_owner(topology, port)].name,
                 topology->nodes[topology->ports[port].peer].name, is_down ? "down" : "up");
}

static const json_t *reported_ports(const json_t *status, uint32_t node)
{
    const json_t *switches = json_object_get(status, "switches");

    for (size_t i = 0; i < json_array_size(switches); i++)
        if (json_integer_value(json_object_get(json_array_get(switches, i), "node")) == node)
            return json_object_get(json_array_get(switches, i), "ports");
    return NULL;
}

/* A switch that has no program yet says nothing, and its neighbours' word decides. */
static void note_ports(struct member *member, const json_t *status)
{
    const struct lab_design *design = member->resident->design;

    for (uint32_t id = design->topology->host_count; id < design->topology->node_count; id++) {
        const struct topology_node *node = &design->topology->nodes[id];

        if (lab_process_of(design->layout, id) != member->process)
            continue;

        const json_t *ports = reported_ports(status, id);

        for (uint32_t port = 0; port < node->port_count; port++)
            note_port(member->resident, node->first_port + port,
                      json_is_false(json_array_get(ports, port)));
    }
}

/* False if the session has ended instead. */
static bool take_answer(struct member *member)
{
    member->asked_ns = 0;
    resident_wake(member->resident);
    return member->session != NULL;
}

static void on_status(void *context, json_t *result, const struct error *error)
{
    struct member *member = context;

    if (!take_answer(member))
        return;
    if (!result) {
        note_trouble(member, "gives no status", error);
        member->has_failed = true;
        member->is_heard = member->needs_status = false;
        return;
    }
    member->is_heard = true;
    member->needs_status = false;
    member->pid = json_integer_value(json_object_get(result, "pid"));
    note_ports(member, result);
}

static void refuse_change(const struct member *member, const struct error *error)
{
    struct error refusal = *error;

    error_prefix(&refusal, "%s refuses it: ", member_name(member));
    change_refuse(member->resident, &refusal);
}

/* A process that cannot check ahead is still heard when the programs are installed. */
static void on_checked(void *context, json_t *result, const struct error *error)
{
    struct member *member = context;

    if (!take_answer(member))
        return;
    member->checked = member->sent_check;
    if (!result && error->kind == ERROR_BAD_INPUT &&
        member->checked == member->resident->change.number)
        refuse_change(member, error);
}

static void note_taken(struct member *member)
{
    if (!member->held)
        resident_say(member->resident, "programmed %s", member_name(member));
    json_decref(member->held);
    member->held = json_incref(member->sent);
    member->generation = member->sent_generation;
    member->has_refused = false;
    member->needs_status = true;
    member->error.message[0] = '\0';
    resident_wake(member->resident);
}

static void note_refused(struct member *member, const struct error *error)
{
    const struct change *change = &member->resident->change;

    note_trouble(member, "refuses its programs", error);
    member->generation = member->sent_generation;
    member->has_refused = true;
    member->next_try_ns = clock_now_ns() + REFUSED_RETRY_MS * NS_PER_MS;
    if (change->phase == CHANGE_INSTALLING && member->generation > change->old_generation)
        refuse_change(member, error);
}

static void on_installed(void *context, json_t *result, const struct error *error)
{
    if (!take_answer(context))
        return;
    if (result)
        note_taken(context);
    else
        note_refused(context, error);
}

static void ask(struct member *member, const char *method, json_t *params, rpc_on_answer *on_answer)
{
    struct error error;

    member->asked_ns = clock_now_ns();
    if (!rpc_session_call(member->session, method, params, on_answer, member, &error))
        on_answer(member, NULL, &error);
}

/* Those of the process's own programs that differ from what it holds. */
static json_t *news_in(const struct member *member, const json_t *programs)
{
    const struct lab_layout *layout = member->resident->design->layout;
    json_t *news = json_array();

    for (uint32_t i = 0; i < layout->switch_count; i++)
        if (layout->switches[i].process == member->process &&
            !json_equal(json_array_get(programs, i), json_array_get(member->held, i)))
            json_array_append(news, json_array_get(programs, i));
    return news;
}

static void check(struct member *member)
{
    const struct change *change = &member->resident->change;

    member->sent_check = change->number;
    ask(member, "program.check", json_pack("{so}", "programs", news_in(member, change->programs)),
        on_checked);
}

/* All go in one call, which the process takes or refuses as a whole. */
static void install(struct member *member)
{
    json_t *news = news_in(member, member->resident->wanted);

    json_decref(member->sent);
    member->sent = json_incref(member->resident->wanted);
    member->sent_generation = member->resident->generation;
    if (json_array_size(news) > 0)
        ask(member, "program.install", json_pack("{sO}", "programs", news), on_installed);
    else
        note_taken(member);
    json_decref(news);
}

static bool owes_install(const struct member *member, int64_t now_ns)
{
    return member->resident->has_surveyed &&
           (member->generation != member->resident->generation ||
            (member->has_refused && now_ns >= member->next_try_ns));
}

void member_advance(struct member *member, int64_t now_ns)
{
    if (!member->session && now_ns >= member->next_try_ns)
        connect_to(member);
    if (!member->session || member->asked_ns)
        return;

    bool is_known = member->is_heard && !member->needs_status;

    if (is_known && owes_check(member)) {
        check(member);
    } else if (is_known && owes_install(member, now_ns)) {
        install(member);
    } else if (member->needs_status || now_ns >= member->next_poll_ns) {
        /* A little less than a tick, so that no tick is passed over. */
        member->next_poll_ns = now_ns + POLL_MS * NS_PER_MS * 4 / 5;
        ask(member, "status.get", NULL, on_status);
    }
}

void member_free(struct member *member)
{
    rpc_session_close(member->session);
    json_decref(member->sent);
    free(member->address);
}

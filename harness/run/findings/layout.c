/* Where rails, relaying or the placement decided which network carried the traffic. */
#include "run/findings/inquiry.h"
#include "topology/domains.h"

/* A smaller share of the bytes explains nothing. */
#define LEAST_SHARE 0.05
#define MOST_BYTES 0.5

static double percent_of(const struct inquiry *inquiry, uint64_t bytes)
{
    return 100 * locality_share(&inquiry->conductor->log.locality, bytes);
}

static bool is_notable(const struct inquiry *inquiry, uint64_t bytes)
{
    return locality_share(&inquiry->conductor->log.locality, bytes) >= LEAST_SHARE;
}

void inquire_scale_up(struct inquiry *inquiry)
{
    const struct run_request *request = inquiry->conductor->setup->request;
    const struct message_log *log = &inquiry->conductor->log;

    if (request_plays_messages(request) && domains_have_own_network(inquiry->topology) &&
        log->jobs[0].scale_out_bytes < log->jobs[0].bytes)
        inquiry_add(
            inquiry, "placement", NO_PORT,
            "The placement put hosts that met on Ethernet in one domain, so %.3g%% of "
            "the replayed bytes never reached the fabric. --placement auto keeps such hosts "
            "apart.",
            100 * (double)(log->jobs[0].bytes - log->jobs[0].scale_out_bytes) /
                (double)log->jobs[0].bytes);
    if (is_notable(inquiry, log->locality.relayed))
        inquiry_add(inquiry, "relay", NO_PORT,
                    "%.3g%% of the bytes were for another rail, and were relayed through the "
                    "sender's domain to the NIC on that rail.",
                    percent_of(inquiry, log->locality.relayed));
}

/* Whether a link between two switches was busier than any host's. */
static bool spines_were_bottleneck(const struct inquiry *inquiry)
{
    const struct topology *topology = inquiry->topology;
    time_ps of_hosts = 0;
    time_ps of_switches = 0;

    for (uint32_t port = 0; port < topology->port_count; port++) {
        time_ps busy =
            link_busy_time(&inquiry->totals->links[port], topology->ports[port].rate_bps);

        if (topology->ports[port].peer < topology->host_count ||
            topology_port_owner(topology, port) < topology->host_count)
            of_hosts = time_max(of_hosts, busy);
        else
            of_switches = time_max(of_switches, busy);
    }
    return (double)of_switches > NEAR_IDEAL * (double)of_hosts;
}

/* The longer way over the spines also slows a run that meets no queue there, and its ideal too. */
static bool spines_explain(const struct inquiry *inquiry, uint64_t bytes)
{
    return locality_share(&inquiry->conductor->log.locality, bytes) > MOST_BYTES ||
           (is_notable(inquiry, bytes) && spines_were_bottleneck(inquiry));
}

void inquire_rails(struct inquiry *inquiry)
{
    const struct topology *topology = inquiry->topology;
    const struct locality *locality = &inquiry->conductor->log.locality;
    uint64_t crossing = locality->across_spines - locality->aligned_across_spines;
    bool could_relay = domains_have_own_network(topology) &&
                       !request_plays_frames(inquiry->conductor->setup->request);

    if (topology->rails && spines_explain(inquiry, crossing))
        inquiry_add(
            inquiry, "rails", NO_PORT,
            "%.3g%% of the bytes went from one rail to another without relaying, and so had "
            "to cross the spines.%s",
            percent_of(inquiry, crossing),
            could_relay ? " With fabric.scale_up.relay they would change rail in their domain."
                        : "");
    if (!topology->rails && domain_size(topology) > 1 &&
        spines_explain(inquiry, locality->aligned_across_spines))
        inquiry_add(inquiry, "rails", NO_PORT,
                    "%.3g%% of the bytes crossed the spines between GPUs that have the same number "
                    "in their domains. A fabric of rails puts such GPUs under one leaf, as far as "
                    "it has ports.",
                    percent_of(inquiry, locality->aligned_across_spines));
}

void inquire_placement(struct inquiry *inquiry)
{
    uint64_t bytes = inquiry->conductor->log.locality.across_spines;

    if (inquiry->conductor->setup->request->recording && is_notable(inquiry, bytes) &&
        spines_were_bottleneck(inquiry))
        inquiry_add(inquiry, "placement", NO_PORT,
                    "With this placement, %.3g%% of the bytes crossed the spines, whose links "
                    "were the busiest. --placement or --hosts gives another.",
                    percent_of(inquiry, bytes));
}

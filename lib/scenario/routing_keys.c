#include "program/program.h"
#include "scenario/keys.h"

#define AT(field) offsetof(struct routing_spec, field)

static const struct key hash_keys[] = {
    {"function", &choice_type, AT(hash_function), .fallback = "mix",
     .words = (const char *const[]){[HASH_MIX] = "mix", [HASH_CRC32] = "crc32", NULL},
     .help = "`crc32` is linear, so it polarises across tiers whatever the seeds."},
    {"shared_seed", &flag_type, AT(shared_seed), .fallback = "false",
     .help = "Gives all switches one seed, which polarises any function."},
    {0},
};

static bool check_flowlet_entries(const struct scenario *scenario, void *section,
                                  struct error *error)
{
    uint32_t entries = ((const struct routing_spec *)section)->flowlet_entries;

    return (entries & (entries - 1)) == 0 ||
           BAD_KEY(scenario, "routing.flowlet_entries", error, "%u is not a power of two", entries);
}

const struct key routing_keys[] = {
    {"policy", &word_type, AT(policy), .fallback = "ecmp",
     .help = "How a switch chooses among equal paths: `ecmp` or `flowlet`."},
    {"flowlet_gap", &time_type, AT(flowlet_gap_ps), 0, 1000 * PS_PER_S, .fallback = "50us",
     .help = "A flow that is idle for this long may change its path."},
    {"flowlet_entries", &count_type, AT(flowlet_entries), 4, 1 << 20, .fallback = "4096",
     .then = check_flowlet_entries,
     .help = "The size of a switch's flowlet table, a power of two."},
    {"detection", &time_type, AT(detection_ps), 0, 1000 * PS_PER_S, .fallback = "10us",
     .help = "How long a link is down, or up again, before the switches at its ends act on that."},
    {"controller_delay", &time_type, AT(controller_delay_ps), 0, 1000 * PS_PER_S, .fallback = "1ms",
     .help = "From then until the controller's new tables are in force."},
    {"hash", &section_type, 0, .keys = hash_keys},
    {0},
};

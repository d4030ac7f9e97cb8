#include "workload/recorded/consensus.h"

/* What the like pairs of like hosts show together. */
struct verdict {
    struct rule weakest;
    uint32_t pairs;
    uint32_t hosts;
    uint32_t last_host;
    uint32_t leaders; /* pairs whose first send needs no receive */
    uint32_t prompt;  /* pairs in which a needed receive was ever the latest news */
    uint32_t after;   /* pairs whose receives all came before their first send */
};

static const struct graph_host *sender_of(const struct lane_pair *pair)
{
    return &pair->graph->hosts[pair->sends->connection->source];
}

/* As in a ring or an all-to-all. A tree's root can look like a leaf, but not like its child. */
static bool is_symmetric(const struct lane_pair *pair)
{
    const struct graph_host *hosts = pair->graph->hosts;

    return hosts[pair->sends->connection->destination].role == sender_of(pair)->role &&
           hosts[pair->receives->connection->source].role == sender_of(pair)->role;
}

static uint64_t kind_key(const struct lane_pair *pair)
{
    bool answers = pair->receives->connection->source == pair->sends->connection->destination;
    uint64_t counts = (uint64_t)pair->sends->count << 32 | pair->receives->count;

    return hash_pair(hash_pair(sender_of(pair)->role, counts),
                     (uint64_t)pair->sends->size_class << 1 | answers) >>
           1;
}

static uint32_t turn_of(const struct lane_pair *pair, const struct lane *lane)
{
    return pair->graph->connections[lane->connection - pair->graph->traffic->connections.items]
        .turn;
}

/* Finer: for programs that go through their peers in turn, each step waiting for the last. */
static uint64_t turn_key(const struct lane_pair *pair)
{
    uint64_t turns = (uint64_t)turn_of(pair, pair->sends) << 32 | turn_of(pair, pair->receives);

    return hash_pair(kind_key(pair), turns) >> 1;
}

static bool is_ever_prompt(const struct lane_pair *pair, const struct rule *rule)
{
    const struct graph *graph = pair->graph;

    for (uint32_t send = 0; send < pair->sends->count; send++) {
        uint32_t need = rule_need(pair, rule, send);

        if (need > 0 &&
            graph->traffic->messages.items[lane_message(pair->receives, need - 1)].end_ns >=
                graph->messages[lane_message(pair->sends, send)].previous_ns)
            return true;
    }
    return false;
}

static bool comes_after_all(const struct lane_pair *pair)
{
    return pair->arrived.items[0] == pair->receives->count;
}

static void vote(struct consensus *consensus, uint64_t key, const struct lane_pair *pair,
                 const struct rule *rule)
{
    uint64_t *number = map_slot(&consensus->numbers, key);

    if (*number == 0) {
        ARRAY_PUSH(&consensus->verdicts,
                   (struct verdict){.weakest = *rule, .last_host = NO_ADDRESS});
        *number = consensus->verdicts.count;
    }

    struct verdict *verdict = &consensus->verdicts.items[*number - 1];

    if (rule->strength < verdict->weakest.strength)
        verdict->weakest = *rule;
    verdict->pairs++;
    verdict->hosts += verdict->last_host != pair->sends->connection->source;
    verdict->last_host = pair->sends->connection->source;
    verdict->leaders += rule_need(pair, rule, 0) == 0;
    verdict->prompt += is_ever_prompt(pair, rule);
    verdict->after += comes_after_all(pair);
}

void consensus_hear(struct consensus *consensus, const struct lane_pair *pair)
{
    struct rule rule = rule_fit(pair);

    vote(consensus, kind_key(pair), pair, &rule);
    if (is_symmetric(pair))
        vote(consensus, turn_key(pair), pair, &rule);
}

static const struct verdict *verdict_at(const struct consensus *consensus, uint64_t key)
{
    const uint64_t *number = map_find(&consensus->numbers, key);

    return &consensus->verdicts.items[number ? *number - 1 : 0];
}

static const struct verdict *best_verdict(const struct consensus *consensus,
                                          const struct lane_pair *pair)
{
    const struct verdict *by_turn = verdict_at(consensus, turn_key(pair));

    if (by_turn->hosts == sender_of(pair)->fellows && 2 * by_turn->prompt >= by_turn->pairs)
        return by_turn;
    return verdict_at(consensus, kind_key(pair));
}

/* One message goes round, as in a ping-pong: one host starts, and the others really do wait. */
static bool passes_a_token(const struct verdict *verdict, const struct lane_pair *pair)
{
    return verdict->leaders == 1 && verdict->pairs == verdict->hosts &&
           (verdict->hosts == 2 || pair->sends->count >= verdict->hosts) &&
           verdict->after == (pair->sends->count == 1 ? verdict->pairs - 1 : 0);
}

/* One collective after another. A single host may just be very late, so it takes several. */
static bool is_next_phase(const struct verdict *verdict)
{
    return verdict->hosts > 1 && verdict->after == verdict->pairs;
}

struct rule consensus_rule(const struct consensus *consensus, const struct lane_pair *pair)
{
    struct rule own = rule_fit(pair);

    if (rule_need(pair, &own, 0) == 0)
        return own;

    const struct verdict *verdict =
        is_symmetric(pair) ? best_verdict(consensus, pair) : verdict_at(consensus, kind_key(pair));

    if (is_next_phase(verdict))
        return rule_in_step(pair, pair->receives->count);
    return is_symmetric(pair) && !passes_a_token(verdict, pair) ? verdict->weakest : own;
}

void consensus_free(struct consensus *consensus)
{
    free(consensus->verdicts.items);
    map_free(&consensus->numbers);
}

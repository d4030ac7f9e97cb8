/*
 * A host has its address of the topology, and its gateway is the last of that block. IPv6 follows
 * from IPv4: host 1 of the block 10.0.2.0 is fd00:0:0:2::1. Switch n is 10.255.0.n+1.
 */
#include "lab/plan.h"

#define SWITCH_NETWORK UINT32_C(0x0aff0000)
#define IPV6_SUBNET_LENGTH 64

static void addresses_of(uint32_t ipv4, uint8_t length, struct ip_address *addresses)
{
    addresses[LAB_IPV4] = ip_address_v4(ipv4);
    addresses[LAB_IPV6] = (struct ip_address){.version = 6, .bytes = {0xfd}};
    store_be32(addresses[LAB_IPV6].bytes + 4, (ipv4 - FABRIC_NETWORK) >> (32 - length));
    store_be32(addresses[LAB_IPV6].bytes + 12, ipv4 & UINT32_MAX >> length);
}

static bool plan_host(const struct lab_plan *plan, uint32_t id, struct lab_port *port,
                      struct error *error)
{
    const uint8_t lengths[] = {plan->topology->block_length, IPV6_SUBNET_LENGTH};
    struct lab_host *host = &plan->layout->hosts[id];
    uint32_t own = plan->topology->nodes[id].address;
    uint32_t gateway = (own | UINT32_MAX >> lengths[LAB_IPV4]) - 1;
    struct ip_address addresses[LAB_FAMILY_COUNT];

    if (own == gateway) {
        error_set(error, ERROR_BAD_INPUT,
                  "the hosts of a leaf leave no address for their gateway; use one host fewer");
        scenario_blame(plan->scenario, "fabric", error);
        return false;
    }
    addresses_of(own, lengths[LAB_IPV4], addresses);
    addresses_of(gateway, lengths[LAB_IPV4], host->gateways);
    for (enum lab_family family = 0; family < LAB_FAMILY_COUNT; family++) {
        host->addresses[family] = (struct ip_prefix){addresses[family], lengths[family]};
        ARRAY_PUSH(&port->gateways.prefixes,
                   (struct ip_prefix){host->gateways[family], lengths[family]});
    }
    return true;
}

static bool address_port(const struct lab_plan *plan, uint32_t host, struct error *error)
{
    uint32_t index = lab_port_to_host(plan->topology, host);
    struct lab_port *port = &plan->layout->ports[index];
    const struct prefix_list *given =
        plan->entries[index] == LAB_NONE
            ? NULL
            : &plan->scenario->lab.ports.items[plan->entries[index]].addresses;

    if (!given || given->prefixes.count == 0)
        return plan_host(plan, host, port, error);
    for (size_t i = 0; i < given->prefixes.count; i++)
        ARRAY_PUSH(&port->gateways.prefixes, given->prefixes.items[i]);
    return true;
}

/* The ports of one switch may share a subnet, since it can ask on each of them for a host. */
static bool subnet_is_apart(const struct lab_plan *plan, uint32_t host,
                            const struct ip_prefix *subnet, uint32_t other, struct error *error)
{
    const struct topology *topology = plan->topology;
    const struct lab_port *port = &plan->layout->ports[lab_port_to_host(topology, other)];
    uint32_t leaf = topology_port(topology, other, 0)->peer;
    bool is_beside = leaf == topology_port(topology, host, 0)->peer;

    for (size_t i = 0; i < port->gateways.prefixes.count; i++) {
        const struct ip_prefix *theirs = &port->gateways.prefixes.items[i];

        if ((lab_prefix_holds(subnet, &theirs->address) ||
             lab_prefix_holds(theirs, &subnet->address)) &&
            !(is_beside && subnet->length == theirs->length))
            return BAD_INPUT(error,
                             "%s overlaps %s, on the port from %s to host%u; ports can share a "
                             "subnet only on one switch, and with one length",
                             ip_prefix_text(subnet).text, ip_prefix_text(theirs).text,
                             topology->nodes[leaf].name, other);
    }
    return true;
}

static bool subnets_are_apart(const struct lab_plan *plan, uint32_t host, struct error *error)
{
    uint32_t index = lab_port_to_host(plan->topology, host);
    const struct prefix_list *own = &plan->layout->ports[index].gateways;

    for (size_t i = 0; i < own->prefixes.count; i++)
        for (uint32_t other = 0; other < plan->layout->host_count; other++)
            if (!subnet_is_apart(plan, host, &own->prefixes.items[i], other, error))
                return lab_plan_blame(plan, "ports", plan->entries[index], error);
    return true;
}

bool lab_plan_addresses(const struct lab_plan *plan, struct error *error)
{
    struct lab_layout *layout = plan->layout;

    for (uint32_t i = 0; i < layout->switch_count; i++)
        addresses_of(SWITCH_NETWORK + i + 1, 16, layout->switches[i].addresses);
    /* Apart from every host's block, whatever the width of those. */
    for (uint32_t i = 0; i < layout->switch_count; i++)
        store_be32(layout->switches[i].addresses[LAB_IPV6].bytes + 4, UINT16_MAX);
    for (uint32_t host = 0; host < layout->host_count; host++)
        if (!address_port(plan, host, error))
            return false;
    for (uint32_t host = 0; host < layout->host_count; host++)
        if (layout->hosts[host].exists && !subnets_are_apart(plan, host, error))
            return false;
    return true;
}

static const struct ip_prefix *subnet_holding(const struct lab_plan *plan, uint32_t host,
                                              const struct ip_address *address)
{
    const struct lab_port *port = &plan->layout->ports[lab_port_to_host(plan->topology, host)];

    for (size_t i = 0; i < port->gateways.prefixes.count; i++)
        if (lab_prefix_holds(&port->gateways.prefixes.items[i], address))
            return &port->gateways.prefixes.items[i];
    return NULL;
}

static uint32_t host_with_address(const struct lab_layout *layout, const struct ip_address *address)
{
    for (uint32_t host = 0; host < layout->host_count; host++)
        for (enum lab_family family = 0; family < LAB_FAMILY_COUNT; family++)
            if (ip_address_compare(&layout->hosts[host].addresses[family].address, address) == 0)
                return host;
    return NO_NODE;
}

static bool find_next_hop(const struct lab_plan *plan, const struct route_spec *spec,
                          struct lab_route *route, struct error *error)
{
    const struct lab_layout *layout = plan->layout;

    if (spec->to)
        route->host = lab_find_node(plan->topology, spec->to, 0, layout->host_count, error);
    else
        route->host = host_with_address(layout, &route->via);
    route->knows_port = spec->to || route->host != NO_NODE;
    if (!route->knows_port)
        route->host = 0;
    while (!route->knows_port && route->host + 1 < layout->host_count &&
           !subnet_holding(plan, route->host, &route->via))
        route->host++;
    if (route->host == NO_NODE)
        return false;
    if (!route->via.version)
        route->via = layout->hosts[route->host]
                         .addresses[route->prefix.address.version == 4 ? LAB_IPV4 : LAB_IPV6]
                         .address;
    if (!route->via.version)
        return BAD_INPUT(error, "%s has an address of its own, so give that as via", spec->to);

    const struct ip_prefix *subnet = subnet_holding(plan, route->host, &route->via);

    if (!subnet)
        return BAD_INPUT(error, "%s is not in the subnet of %s", ip_address_text(&route->via).text,
                         spec->to ? spec->to : "any port");
    return ip_address_compare(&subnet->address, &route->via) != 0 ||
           BAD_INPUT(error, "%s is the switch's own address", ip_address_text(&route->via).text);
}

static bool prefix_is_new(const struct lab_plan *plan, const struct ip_prefix *prefix,
                          struct error *error)
{
    const struct lab_layout *layout = plan->layout;

    for (size_t i = 0; i < layout->routes.count; i++)
        if (lab_is_same_network(&layout->routes.items[i].prefix, prefix))
            return BAD_INPUT(error, "routes[%zu] has this prefix too", i);
    for (uint32_t host = 0; host < layout->host_count; host++) {
        const struct ip_prefix *subnet = subnet_holding(plan, host, &prefix->address);

        if (subnet && subnet->length == prefix->length)
            return BAD_INPUT(error, "this is the subnet of host%u, which is routed already", host);
    }
    return true;
}

bool lab_plan_routes(const struct lab_plan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->scenario->lab.routes.count; i++) {
        const struct route_spec *spec = &plan->scenario->lab.routes.items[i];
        struct lab_route route = {.prefix = spec->prefix, .via = spec->via};

        if (!find_next_hop(plan, spec, &route, error) || !prefix_is_new(plan, &route.prefix, error))
            return lab_plan_blame(plan, "routes", i, error);
        ARRAY_PUSH(&plan->layout->routes, route);
    }
    return true;
}

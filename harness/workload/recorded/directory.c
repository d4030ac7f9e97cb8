#include "workload/recorded/directory.h"

static uint32_t number_address(struct directory *directory, const uint8_t *bytes, bool ipv6)
{
    struct ip_address address = {.version = ipv6 ? 6 : 4};

    memcpy(address.bytes, bytes, ipv6 ? 16 : 4);
    /* Two addresses may share a hash; the later one takes the next key. */
    for (uint64_t key = hash_pair(load_be64(address.bytes), load_be64(address.bytes + 8)) >> 1;;
         key++) {
        uint64_t *number = map_slot(&directory->address_numbers, key);

        if (*number == 0) {
            ARRAY_PUSH(&directory->addresses, address);
            *number = directory->addresses.count;
        }
        if (memcmp(&directory->addresses.items[*number - 1], &address, sizeof(address)) == 0)
            return (uint32_t)(*number - 1);
    }
}

/* IPv4's two addresses are the key themselves. IPv6's numbers go where a multicast source would. */
static uint64_t pair_key(struct directory *directory, const struct dissection *packet)
{
    const uint8_t *source = dissection_addresses(packet);

    if (!dissection_is_ipv6(packet))
        return load_be64(source);

    uint64_t key = UINT64_C(0xe0000000) | number_address(directory, source, true);

    return key << 32 | number_address(directory, source + 16, true);
}

static uint32_t number_pair(struct directory *directory, const struct dissection *packet)
{
    uint64_t *number = map_slot(&directory->pair_numbers, pair_key(directory, packet));

    if (*number == 0) {
        const uint8_t *source = dissection_addresses(packet);
        bool ipv6 = dissection_is_ipv6(packet);
        struct address_pair pair = {.source = number_address(directory, source, ipv6)};

        pair.destination =
            number_address(directory, source + dissection_address_bytes(packet), ipv6);
        ARRAY_PUSH(&directory->pairs, pair);
        *number = directory->pairs.count;
    }
    return (uint32_t)(*number - 1);
}

static uint8_t number_vantage(struct directory *directory, uint32_t pair_number, uint64_t vantage)
{
    struct address_pair *pair = &directory->pairs.items[pair_number];

    if (pair->vantages == 0 || vantage != pair->last_vantage) {
        uint64_t *number =
            map_slot(&directory->vantage_numbers, hash_pair(vantage, pair_number) >> 1);

        if (*number == 0)
            *number = ++pair->vantages;
        pair->last_vantage = vantage;
        pair->last_vantage_number = (uint8_t)(*number - 1);
    }
    return pair->last_vantage_number;
}

void directory_enter(struct directory *directory, const struct dissection *packet,
                     struct sighting *sighting)
{
    sighting->pair = number_pair(directory, packet);
    sighting->vantage = number_vantage(directory, sighting->pair,
                                       packet->vantage + sighting->clock * HASH_GOLDEN_RATIO);

    struct address_pair *pair = &directory->pairs.items[sighting->pair];
    uint16_t id = dissection_is_ipv6(packet) ? 0 : load_be16(packet->ip + 4);

    sighting->source = pair->source;
    pair->id_changes += pair->sightings > 0 && id != pair->last_id;
    pair->last_id = id;
    pair->sightings++;
}

static uint32_t place_of(const struct directory *directory, const struct ip_address *address)
{
    const struct ip_address *found =
        bsearch(address, directory->addresses.items, directory->addresses.count, sizeof(*address),
                ip_address_compare);

    return (uint32_t)(found - directory->addresses.items);
}

void directory_sort(struct directory *directory)
{
    if (directory->addresses.count == 0)
        return;

    struct ip_address *old =
        memory_copy(directory->addresses.items, directory->addresses.count, sizeof(*old));

    qsort(directory->addresses.items, directory->addresses.count, sizeof(*old), ip_address_compare);
    for (size_t i = 0; i < directory->pairs.count; i++) {
        struct address_pair *pair = &directory->pairs.items[i];

        pair->source = place_of(directory, &old[pair->source]);
        pair->destination = place_of(directory, &old[pair->destination]);
    }
    free(old);
}

void directory_free(struct directory *directory)
{
    free(directory->addresses.items);
    free(directory->pairs.items);
    map_free(&directory->address_numbers);
    map_free(&directory->pair_numbers);
    map_free(&directory->vantage_numbers);
}

#include "workload/file/distribution.h"

#include <math.h>

#include "base/text_file.h"
#include "base/units.h"
#include "workload/file/words.h"
#include "workload/wire_cost.h"

#define DISTRIBUTION_MAX_BYTES ((size_t)16 << 20)
#define END_TOLERANCE 1e-4
#define QUANTILES 4096

static bool is_point(const struct words *words)
{
    return words->count == 2 && word_is_number(words, 0) && word_is_number(words, 1);
}

/* Moves to the first line, or past it if it only names the columns. */
static bool find_first_point(struct words *words)
{
    return words_next(words) && (word_is_number(words, 0) || words_next(words));
}

bool distribution_recognise(const char *text)
{
    struct words words = {.rest = text};

    return find_first_point(&words) && is_point(&words);
}

static bool add_point(struct distribution *distribution, const struct words *words,
                      struct error *error)
{
    struct distribution_point point = {0};
    size_t count = distribution->points.count;

    if (!is_point(words))
        return BAD_INPUT(error, "a line of flow sizes is `bytes cumulative', such as `4096 30'");
    if (!parse_size(words->items[0], &point.bytes, error) ||
        !parse_number(words->items[1], &point.share, error))
        return false;
    if (count && (point.bytes < distribution->points.items[count - 1].bytes ||
                  point.share < distribution->points.items[count - 1].share))
        return BAD_INPUT(error, "sizes and their cumulative shares must not go down");
    ARRAY_PUSH(&distribution->points, point);
    return true;
}

static bool normalise(struct distribution *distribution, struct error *error)
{
    size_t count = distribution->points.count;
    double end = count ? distribution->points.items[count - 1].share : 0;

    if (count == 0)
        return BAD_INPUT(error, "it lists no sizes");
    if (fabs(end - 1) > END_TOLERANCE && fabs(end / 100 - 1) > END_TOLERANCE)
        return BAD_INPUT(error, "the cumulative share ends at %g, not at 1 or 100", end);
    for (size_t i = 0; i < count; i++)
        distribution->points.items[i].share /= end;
    return true;
}

bool distribution_read(struct distribution *distribution, const char *path, struct error *error)
{
    char *text = text_file_read(path, DISTRIBUTION_MAX_BYTES, error);
    struct words words = {.path = path, .rest = text};
    bool good = text != NULL;

    for (bool more = good && find_first_point(&words); good && more; more = words_next(&words))
        good = add_point(distribution, &words, error) || words_blame(&words, error);
    free(text);
    return good && (normalise(distribution, error) || words_blame(&words, error));
}

uint64_t distribution_at(const struct distribution *distribution, double share)
{
    const struct distribution_point *points = distribution->points.items;
    size_t low = 0;

    for (size_t high = distribution->points.count - 1; low < high;) {
        size_t middle = (low + high) / 2;

        if (points[middle].share > share)
            high = middle;
        else
            low = middle + 1;
    }
    if (low == 0)
        return points[0].bytes;

    const struct distribution_point *below = &points[low - 1];
    double part = (share - below->share) / (points[low].share - below->share);

    return below->bytes + (uint64_t)round(part * (double)(points[low].bytes - below->bytes));
}

double distribution_mean(const struct distribution *distribution)
{
    const struct distribution_point *points = distribution->points.items;
    double mean = points[0].share * (double)points[0].bytes;

    for (size_t i = 1; i < distribution->points.count; i++)
        mean += (points[i].share - points[i - 1].share) *
                ((double)points[i].bytes + (double)points[i - 1].bytes) / 2;
    return mean;
}

/* The mean payload is exact; the headers' share of it is averaged over quantiles. */
double distribution_mean_wire_bytes(const struct distribution *sizes, uint32_t mtu)
{
    double per_byte = (double)WIRE_PACKET_OVERHEAD_BYTES / mtu;
    double rounding = 0;

    for (int i = 0; i < QUANTILES; i++) {
        uint64_t bytes = distribution_at(sizes, (i + 0.5) / QUANTILES);

        rounding += (double)(wire_bytes_of_message(bytes, mtu) - bytes) - (double)bytes * per_byte;
    }
    return distribution_mean(sizes) * (1 + per_byte) + rounding / QUANTILES;
}

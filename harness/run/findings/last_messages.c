/* The messages that finished last, and whether they were slow themselves or only started late. */
#include "run/findings/inquiry.h"
#include "run/path.h"

#define RUNNERS_UP 2

struct suspects {
    const struct finished_message *last[1 + RUNNERS_UP]; /* the very last comes first */
    const struct finished_message *longest;
    size_t among;
};

static time_ps time_taken(const struct finished_message *message)
{
    return message->end - message->start;
}

static void consider(struct suspects *suspects, const struct finished_message *message)
{
    const struct finished_message *longest = suspects->longest;

    suspects->among++;
    if (!longest || time_taken(message) > time_taken(longest) ||
        (time_taken(message) == time_taken(longest) && message_log_compare(message, longest) > 0))
        suspects->longest = message;
    for (size_t i = 0; message && i < COUNT_OF(suspects->last); i++) {
        const struct finished_message *holder = suspects->last[i];

        if (!holder || message_log_compare(message, holder) > 0) {
            suspects->last[i] = message;
            message = holder;
        }
    }
}

static struct suspects find_suspects(const struct conductor *conductor)
{
    struct suspects suspects = {0};

    for (size_t age = 0; age < COUNT_OF(conductor->log.recent); age++) {
        const struct message_generation *generation = &conductor->log.recent[age];

        for (size_t i = 0; i < generation->messages.count; i++)
            if (!conductor->setup->workload.jobs.items[generation->messages.items[i].job]
                     ->background)
                consider(&suspects, &generation->messages.items[i]);
    }
    return suspects;
}

/* Its time over that in an idle fabric; 0 if its path was too long to be recorded. */
static double slowdown(const struct inquiry *inquiry, const struct finished_message *message)
{
    struct path path;
    time_ps alone_ps = path_of_message(&path, inquiry->topology, inquiry->scenario, message);

    return alone_ps ? (double)time_taken(message) / (double)alone_ps : 0;
}

/* The caller frees what these two return. */
static char *describe(const struct inquiry *inquiry, const struct finished_message *message)
{
    double ratio = slowdown(inquiry, message);
    struct quantity versus = {""};

    if (ratio > 0)
        snprintf(versus.text, sizeof(versus.text), ", %.1f times as long as alone", ratio);
    return text_format(
        "%s -> %s (%s), started at %s and took %s%s", inquiry_name(inquiry, message->source),
        inquiry_name(inquiry, message->destination), format_size(message->bytes).text,
        format_time(message->start).text, format_time(time_taken(message)).text, versus.text);
}

static char *runners_up(const struct inquiry *inquiry, const struct suspects *suspects)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = memory_checked(open_memstream(&text, &length));

    for (size_t i = 1; i < COUNT_OF(suspects->last) && suspects->last[i]; i++)
        fprintf(out, "%s%s -> %s", i == 1 ? " Before it came " : " and ",
                inquiry_name(inquiry, suspects->last[i]->source),
                inquiry_name(inquiry, suspects->last[i]->destination));
    if (suspects->last[1])
        fputc('.', out);
    fclose(out);
    return memory_checked(text);
}

static void tell_of_longest(struct inquiry *inquiry, const struct suspects *suspects)
{
    bool of_all = suspects->among == inquiry->conductor->log.foreground.times.count;
    char *what = describe(inquiry, suspects->longest);

    inquiry_add(inquiry, "longest_message", NO_PORT, "The longest of %s %s messages, %s.",
                of_all ? "all" : "the last", format_count(suspects->among).text, what);
    inquire_sharing(inquiry, suspects->longest);
    free(what);
}

void inquire_last_messages(struct inquiry *inquiry)
{
    struct suspects suspects = find_suspects(inquiry->conductor);

    if (inquiry->conductor->status != RUN_COMPLETED || !suspects.last[0])
        return;
    inquiry->last = suspects.last[0];

    char *what = describe(inquiry, inquiry->last);
    char *others = runners_up(inquiry, &suspects);

    inquiry_add(inquiry, "last_message", NO_PORT, "The last message to finish, %s.%s", what,
                others);
    if (slowdown(inquiry, inquiry->last) > NEAR_IDEAL)
        inquire_sharing(inquiry, inquiry->last);
    else if (slowdown(inquiry, suspects.longest) > NEAR_IDEAL)
        tell_of_longest(inquiry, &suspects);
    free(what);
    free(others);
}

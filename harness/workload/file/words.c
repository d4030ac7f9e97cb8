#include "workload/file/words.h"

#include <string.h>

#define SPACES " \t\v\f"

/* A no-break space is what a line pasted from a web page has between its words. */
static void blank_no_break_spaces(char *text)
{
    for (char *at = strstr(text, "\u00a0"); at; at = strstr(at, "\u00a0"))
        at[0] = at[1] = ' ';
}

static void split_line(struct words *words, const char *line, size_t length)
{
    char *state = NULL;

    while (length && strchr(SPACES, line[length - 1]))
        length--;

    bool overlong = length >= sizeof(words->letters);

    length = overlong ? sizeof(words->letters) - 1 : length;
    memcpy(words->letters, line, length);
    words->letters[length] = '\0';
    blank_no_break_spaces(words->letters);
    for (char *word = strtok_r(words->letters, SPACES, &state); word;
         word = strtok_r(NULL, SPACES, &state)) {
        if (words->count < WORDS_MAX)
            words->items[words->count++] = word;
        else
            overlong = true;
    }
    /* No format takes such a line, and the part that fits must not pass for the whole. */
    if (overlong) {
        words->items[0] = "a line that is too long";
        words->count = 1;
    }
}

bool words_next(struct words *words)
{
    for (words->count = 0; words->count == 0 && *words->rest; words->line++) {
        const char *line = words->rest + strspn(words->rest, SPACES);

        words->rest = strchrnul(line, '\n');
        words->rest += *words->rest == '\n';
        split_line(words, line, strcspn(line, "#\n"));
    }
    return words->count > 0;
}

bool word_is(const struct words *words, size_t index, const char *text)
{
    return index < words->count && strcasecmp(words->items[index], text) == 0;
}

bool word_is_number(const struct words *words, size_t index)
{
    return index < words->count && strchr("0123456789.", *words->items[index]);
}

bool words_blame(const struct words *words, struct error *error)
{
    error_prefix(error, "%s:%zu: ", words->path, words->line);
    return false;
}

/* A text as lines of words, which is how the simulators' files are laid out. */
#pragma once

#include "base/error.h"

#define WORDS_MAX 24
#define WORDS_MAX_LINE 512

/* Start with only `path` and `rest`, which is the whole text. */
struct words {
    const char *path;
    const char *rest;
    size_t line;
    const char *items[WORDS_MAX];
    size_t count;
    char letters[WORDS_MAX_LINE];
};

/* Moves to the next line that has any words, less comments from `#` on. False at the end. */
bool words_next(struct words *words);
bool word_is(const struct words *words, size_t index, const char *text);
bool word_is_number(const struct words *words, size_t index);
/* Puts "flow.txt:7: " before the message, and is false. */
bool words_blame(const struct words *words, struct error *error);

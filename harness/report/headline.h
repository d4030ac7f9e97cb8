/* A result in one line, put into words from the verdicts of its summary. */
#pragma once

#include <jansson.h>

/* The caller frees it. */
char *headline_of(const json_t *result);

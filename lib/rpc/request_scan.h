/*
 * Estimates the memory that a request will take once parsed, in one pass that allocates nothing.
 * Jansson has no limit of its own, and turns the three bytes "{}," into about 240.
 */
#pragma once

#include <stddef.h>

struct request_scan {
    size_t parsed_bytes;
    const char *method; /* points into the line, at the text of its "method"; may be NULL */
    size_t method_length;
};

/* The line need not be valid JSON. */
struct request_scan request_scan(const char *line, size_t length);

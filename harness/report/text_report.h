/* A result as a person reads it: a few tables, then what they mean. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void text_report_print(const json_t *result, FILE *out);

/* Prints a survey of captures for a person. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void inspect_print(const json_t *survey, FILE *out);

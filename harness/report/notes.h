/* Sentences that keep a reader from drawing the wrong conclusion from a result's tables. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void notes_print(const json_t *result, FILE *out);

/* Sentences that keep a reader from drawing the wrong conclusion from a result's tables. */
#pragma once

#include <jansson.h>

#include "base/error.h"

void notes_collect(const json_t *result, struct warnings *notes);

#pragma once

#include "live/lab/blueprint.h"
#include "live/lab/lab.h"

/*
 * Fills a lab that has just been created, and returns once it forwards. It gives up as soon as
 * `cancelled` says so. If it fails, the caller destroys what there is.
 */
bool lab_deploy(struct lab *lab, struct blueprint *blueprint, bool (*cancelled)(void),
                struct warnings *warnings, struct error *error);

/* The calls that a switch process answers. Their context is its crew. */
#pragma once

#include "rpc/rpc.h"

extern const struct rpc_method switch_methods[];

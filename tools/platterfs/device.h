/* The actions of `platterfs device` that have a file of their own. */
#pragma once

#include "client.h"
#include "command.h"

int run_lost(const struct invocation *invocation, struct client *client, const char *operand);

/* The actions of `platterfs device` that have a file of their own. */
#pragma once

#include "client.h"
#include "command.h"

int run_lost(const struct invocation *invocation, struct client *client, const char *operand);
json_int_t count_lost_bytes(struct client *client); /* that have no copy at hand; -1 after it has complained */

/* For the rows of the request "devices". */
bool device_has_state(const json_t *device, const char *state);
const char *device_name(const json_t *device); /* its path, or its last one, or its UUID */
char *device_describe(const json_t *device);   /* "Device 1 (/dev/sdb1, serial X)"; the caller frees it */
void devices_drop_private(json_t *devices);    /* the fields that are not for users */

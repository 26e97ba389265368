/* The actions of `platterfs device` that have a file of their own. */
#pragma once

#include "client.h"
#include "command.h"

int run_lost(const struct invocation *invocation, struct client *client, const char *operand);
json_int_t count_lost_bytes(struct client *client); /* that have no copy at hand; -1 after it has complained */

int run_remove(const struct invocation *invocation, struct client *client, const char *operand);
int run_replace(const struct invocation *invocation, struct client *client, const char *operand);

int devices_show(struct client *client, bool json);
/* Returns its number, or -1 after it has complained. `*returned`: the disk was a member, and is taken back. */
json_int_t device_add_path(const struct invocation *invocation, struct client *client, const char *path,
			   bool *returned);

/* These return one of the rows, or NULL. */
json_t *device_find(const json_t *devices, const char *word);	      /* by its number, name or file */
json_t *device_find_operand(const json_t *devices, const char *word); /* or by the last path of one that is away */
json_t *device_find_working(const json_t *devices, const char *word); /* the same, but complains unless it works */

/* For one row. */
bool device_is_absent(const json_t *device);	  /* missing, failed or offline */
const char *device_absence(const json_t *device); /* of such a device: "has failed", and so on */
bool device_works(const json_t *device);
bool device_has_state(const json_t *device, const char *state);
const char *device_name(const json_t *device); /* its path, or its last one, or its UUID */
char *device_describe(const json_t *device);   /* "Device 1 (/dev/sdb1, serial X)"; the caller frees it */
void devices_drop_private(json_t *devices);    /* the fields that are not for users */

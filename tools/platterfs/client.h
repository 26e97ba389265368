/* Talking to the daemon of a mounted volume, through an open file or directory of it. */
#pragma once

#include "base/base.h"

#include <jansson.h>
#include <sys/stat.h>

struct client {
	int descriptor;
	const char *path; /* the caller's, for messages */
	struct stat status;
	const char *version; /* the daemon's */
	bool current;	     /* the daemon speaks our CTL_PROTOCOL */
	bool administrator, read_only;
	int harmless; /* a failure that client_call does not complain of, as for a device that has gone; or 0 */
	/* Why the last call failed. */
	int failure; /* a negative errno */
	struct error error;
};

/* Opens the path and makes sure that it is on platterfs. client_open complains if it fails; client_try_open does not.
 */
MUST_USE bool client_open(struct client *client, const char *path);
MUST_USE bool client_try_open(struct client *client, const char *path);
void client_close(struct client *client);
/* Ask before a request that cannot be undone: another release may ignore an argument. False after it has complained. */
MUST_USE bool client_is_current(const struct client *client);

/*
 * Makes a request and returns the reply, which the caller releases. It takes over `arguments`, an object or NULL.
 * On failure both return NULL, and client_call has complained.
 */
json_t *client_call(struct client *client, const char *request, json_t *arguments);
json_t *client_try(struct client *client, const char *request, json_t *arguments);
MUST_USE bool client_order(struct client *client, const char *request, json_t *arguments); /* drops the reply */

json_t *devices_fetch(struct client *client); /* the rows of the request "devices"; NULL after it has complained */
json_t *client_disks(struct client *client);  /* those of them whose disks are here */
MUST_USE bool client_commit(struct client *client); /* makes the changes of "set_layout" durable */

/* The arguments of a request that takes a list of NAME=VALUE as the user typed them. */
json_t *settings_argument(char **settings, int count);

/*
 * Fields of a reply. If one is absent or of another type, as from an older daemon, the program says so and exits.
 * `object` may be NULL, for a request that has failed: its fields are then 0, false, "" or NULL.
 */
uint64_t field_number(const json_t *object, const char *name);
double field_real(const json_t *object, const char *name);
bool field_true(const json_t *object, const char *name);
const char *field_text(const json_t *object, const char *name); /* "" for null */
json_t *field_list(const json_t *object, const char *name);
json_t *field_object(const json_t *object, const char *name); /* NULL for null */
uint64_t item_number(const json_t *list, size_t index);
bool field_given(const json_t *object, const char *name); /* for an optional field: it is there, and not null */
bool field_set(const json_t *object, const char *name);	  /* for an optional flag: it is there, and true */

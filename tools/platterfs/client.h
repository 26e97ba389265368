/* Talking to the daemon of a mounted volume, through an open file or directory of it. */
#pragma once

#include "base/base.h"

#include <jansson.h>
#include <sys/stat.h>

struct client {
	int descriptor;
	const char *path; /* the caller's, for messages */
	struct stat status;
	bool administrator, read_only;
	/* Why the last call failed. */
	int failure; /* a negative errno */
	struct error error;
};

/* Opens the path and makes sure that it is on platterfs. client_open complains if it fails; client_try_open does not.
 */
MUST_USE bool client_open(struct client *client, const char *path);
MUST_USE bool client_try_open(struct client *client, const char *path);
void client_close(struct client *client);

/*
 * Makes a request and returns the reply, which the caller releases. It takes over `arguments`, an object or NULL.
 * On failure both return NULL, and client_call has complained.
 */
json_t *client_call(struct client *client, const char *request, json_t *arguments);
json_t *client_try(struct client *client, const char *request, json_t *arguments);

/* A request whose argument is a list of NAME=VALUE as the user typed them. False after it has complained. */
MUST_USE bool client_set(struct client *client, const char *request, char **settings, int count);

/* Members of a reply. One that is absent reads as 0, false or "". */
uint64_t field_number(const json_t *object, const char *name);
double field_real(const json_t *object, const char *name);
bool field_true(const json_t *object, const char *name);
const char *field_text(const json_t *object, const char *name);

/* What `status`, `protect`, `scrub` and the metrics make of the reply to the request "status". */
#pragma once

#include "client.h"

/* advice.c. Each returns a list of sentences, and sets `*problem` if one of them needs attention. */

json_t *advice_on_files(const json_t *status, bool *problem);  /* the list is empty if every file is safe */
json_t *advice_on_volume(const json_t *status, bool *problem); /* the same, with the disks and the rest */

/* metrics.c. `status` has "healthy" by now. It is NULL if the daemon could not be asked. */
void print_metrics(const json_t *status, const char *mount_point);

/* protect.c. Waits while copies are being made, and complains of what is then unsafe. Returns an exit status. */
int await_copies(struct client *client);

/* What `status`, `protect`, `scrub` and the metrics make of the reply to the request "status". */
#pragma once

#include "client.h"

enum { SCRUB_OVERDUE_DAYS = 45, NEARLY_FULL_PERCENT = 95 };

/* advice.c. Each returns a list of sentences, and sets `*problem` if one of them needs attention. */

json_t *advice_on_files(const json_t *status, bool *problem); /* the list is empty if every file is safe */
/* The same, with the disks and the rest. All sentences but mere notes are also added to `warnings`. */
json_t *advice_on_volume(const json_t *status, bool *problem, json_t *warnings);

/* smart.c */

void smart_ask(json_t *devices); /* gives each the list "smart", with a row for each drive that has answered */
void smart_print(const json_t *devices);

/* metrics.c. `status` has "healthy" by now. It is NULL if the daemon could not be asked. */
void print_metrics(const json_t *status, const char *mount_point);

/* protect.c. Waits while copies are being made, and complains of what is then unsafe. Returns an exit status. */
int await_copies(struct client *client);

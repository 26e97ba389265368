/* The parts of `platterfs top`. A report is the object that `top --json` prints. */
#pragma once

#include "client.h"

/* top_report.c */

struct top_sample {
	json_t *stat, *activity; /* the daemon's replies */
};

/* With `before`, the sample serves only for the time since that one. Fails with a message, and prints nothing. */
MUST_USE bool top_take_sample(const char *path, const struct top_sample *before, struct top_sample *sample,
			      struct error *error);
void top_free_sample(struct top_sample *sample);

enum top_order { TOP_BY_TIME, TOP_BY_BYTES };

/* Without `before`, for the time since the mount or the reset. */
json_t *top_report(const struct top_sample *now, const struct top_sample *before, enum top_order order);

/* top_tables.c. Each returns lines of text below a heading, or "" if it has none. The caller frees them. */

char *top_disks(const json_t *report);
char *top_processes(const json_t *report, size_t files_each);
char *top_wakeups(const json_t *report, size_t most_per_disk);
char *top_visitors(const json_t *report, size_t most_per_disk);

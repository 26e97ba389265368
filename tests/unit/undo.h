/* Running the jobs of `platterfs undo` on a simulated machine, as root unless the request says otherwise. */
#pragma once

#include "machine.h"
#include "undo/undo.h"

enum { WEEK = 7 * SECONDS_PER_DAY };
static const nanos hour = 3600 * SECOND;

struct undo_outcome {
	int result;
	struct undo_totals totals;
	uint64_t problems; /* all that was not restored in full */
};

uint64_t moment_now(struct machine *machine); /* later than all changes so far, and earlier than the next */
/* A request without `who` is privileged. */
struct undo_outcome undo_run(struct machine *machine, struct job *(*start)(struct fs *, const struct undo_request *),
			     const char *path, struct undo_request request);
void undo_to(struct machine *machine, const char *path, uint64_t moment); /* it must be complete */
void keep_set(struct machine *machine, const char *path, const char *assignment);
MUST_USE int path_truncate(struct machine *machine, const char *path, uint64_t size);

void let_age(struct machine *machine); /* syncs, and waits until no file counts as temporary */
uint64_t kept_files(struct machine *machine);
struct statvfs df(struct machine *machine);
uint64_t free_bytes(struct machine *machine);

/* Using some of a pool's disks without the others. `disks` has a bit for each of the machine's. */
#pragma once

#include "check/check.h"
#include "pool.h"

/* A second machine, not mounted, that has only those disks, as a killed daemon would leave them now. Never sleeps. */
struct machine *copy_with(struct machine *machine, unsigned disks);
void mount_alone(struct machine *machine); /* ro,degraded */

struct adoption {
	bool unverified;      /* in: as --unverified */
	struct medium *blank; /* in: as --add; or NULL */
	struct check_result result;
	unsigned lost_ranges; /* reports of lost data */
	char last_lost[512];
};

/* fsck -y --degraded. */
MUST_USE int try_adopt(struct machine *machine, struct adoption *adoption);
/* The same, and the result is sound and mounted for writing. */
struct adoption adopt(struct machine *machine);

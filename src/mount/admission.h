/*
 * Whether a volume may be mounted with the disks that are here, and written. Two things can go wrong without a member:
 * files are out of reach, or the absent disk has gone on alone and these disks show the past. Writing to the past makes
 * two histories that can never be joined.
 */
#pragma once

#include "fs/fs.h"

/* Once the store is open: closes the members that a writable mount cannot use, so that they count as missing. */
MUST_USE int admission_leave_out(struct fs *fs, struct error *error);
/* Once files can be looked up: refuses the mount, or may make it read-only or dormant. It logs why. */
MUST_USE int admission_decide(struct fs *fs, struct error *error);

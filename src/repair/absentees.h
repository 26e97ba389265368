/*
 * How long each absent member has been away. The time is saved on the volume, so it counts across mounts. A member is
 * overdue once that exceeds the option `rebuild_after`, and the rebuilder then replaces its copies.
 */
#pragma once

#include "fs/fs.h"

/* Zero is a fresh state. The sets have a bit for each device. */
struct absentees {
	uint64_t overdue;
	uint64_t returned; /* overdue members that are back, with less data than they had */
	nanos due;	   /* when to update again at the latest */

	uint64_t known, saved; /* the devices that have a record in memory, and on the volume */
	struct absence_record records[DEVICES_MAX];
	uint64_t changes, limit_seconds; /* the space's counter and the option, at the last update */
};

void absentees_update(struct absentees *absentees, struct fs *fs); /* costs nothing if nothing has changed */
/* The blocks that a returned member has lost to the others. */
uint64_t absentees_blocks_lost(const struct absentees *absentees, const struct fs *fs, unsigned device);
void absentees_forget(struct absentees *absentees, unsigned device); /* from the next update */

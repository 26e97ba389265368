/*
 * Tells when the volume is mostly idle. A log line, a health check or a steady light load does not disturb it. Two
 * things do: a disk that others keep busy for more than half of the time, and a surge of requests far above the usual
 * rate, which is a job that has begun. A lull is BURST_PAUSE without either.
 *
 * It works on samples of the volume's counters, so the owner calls lull_sample about twice a second while it matters.
 * Nothing here sleeps or touches a disk.
 */
#pragma once

#include "fs/fs.h"

struct lull {
	struct fs *fs;
	nanos sampled_at, surged_at, used_at;
	uint64_t uses, blocks; /* the counters at the last sample */
	double usual_rate;     /* of activity, in blocks a second */
	double excess;	       /* activity beyond what is tolerated, in blocks */
	struct disk_load {
		nanos busy;	  /* its counter at the last sample */
		double share;	  /* of its time that others have used lately */
		nanos excess;	  /* busy time beyond idle time */
		nanos crowded_at; /* when that was last too much */
	} disks[DEVICES_MAX];
};

void lull_begin(struct lull *lull, struct fs *fs); /* as if it had just been disturbed */
/* Returns for how long the busiest of `devices` has been idle since the last sample. */
nanos lull_sample(struct lull *lull, uint64_t devices);
/*
 * The same after the owner has used the disks itself, so their time since the last sample does not count. Returns the
 * owner's part of the busiest disk's time, assuming that the others' load has stayed the same.
 */
nanos lull_sample_own(struct lull *lull);
nanos lull_disturbed_at(const struct lull *lull, uint64_t devices); /* by a surge, or by one of those disks */
bool lull_holds(const struct lull *lull, uint64_t devices);
bool lull_is_complete(const struct lull *lull); /* nobody has used the volume at all, for BURST_PAUSE */

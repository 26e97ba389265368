/*
 * fsck: checks and repairs every invariant of a volume that is not mounted, as it is after log replay. What a power cut
 * leaves behind does not count as damage. Repairs to the tree reach the disk in one checkpoint, unless they change more
 * nodes than are free. Call it with the runtime's lock held, from a task that may sleep.
 */
#pragma once

#include "disk/disk.h"

#define CHECK_MEMORY_DEFAULT GIB

struct check_settings {
	bool repair;	       /* without this nothing is written */
	bool trust_clean;      /* look only at labels, stamps and slots, unless they or the last mount show damage */
	bool safe_only;	       /* repair only if that loses nothing */
	bool degraded;	       /* members may be missing */
	bool unverified;       /* an adoption may keep data that nothing vouches for */
	struct disk *blank;    /* NULL, or a disk that an adoption adds to the volume, for the metadata */
	const uint8_t *uuid;   /* NULL, or the volume that is meant if a disk holds traces of several */
	uint64_t memory_bytes; /* for its caches and tables; 0: CHECK_MEMORY_DEFAULT */
	const char *scratch;   /* the directory for what does not fit in that; NULL: $TMPDIR, or else /var/tmp */
	/* One line for each problem; may be NULL. `name` is that of its row in problems.h. */
	void (*report)(void *context, const char *name, const char *line);
	void *context;
};

struct check_result {
	uint64_t found, left; /* the problems found, and those of them that were not repaired */
	bool needs_consent;   /* some repair may lose or move something */
	bool unmountable;     /* not even read-only, until it is repaired */
	bool incomplete;      /* a member is missing */
	bool skipped;	      /* by `trust_clean` */
	bool was_clean;	      /* the last mount ended in order */
	uint64_t inodes, blocks_used, blocks;
	uint64_t spilled_bytes; /* written to scratch files */
	char first[512];	/* the first problem's line */
};

/* Fails only if the volume cannot be checked at all; damage is in `result`. The disks stay the caller's, and open. */
MUST_USE int check_volume(struct runtime *runtime, struct disk **disks, unsigned count,
			  const struct check_settings *settings, struct check_result *result, struct error *error);

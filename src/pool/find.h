/*
 * Finds the disks of a volume, given some of them, or LABEL= or UUID=. Disks that were not named are probed only while
 * a member is missing or lost. Only the label is read from disks of other volumes, and no disk is locked, claimed or
 * written.
 *
 * This only chooses paths. pool_assemble reports what is wrong with a named disk, and which members are still missing.
 */
#pragma once

#include "base/runtime.h"
#include "format/format.h"

enum { WAIT_AUTO = -1 };

struct member_search {
	const char *const *named; /* the first may be LABEL=NAME or UUID=UUID */
	unsigned count;
	/* Leaves out named disks that are absent or unreadable. If several are named, it looks for no others. */
	bool degraded;
	nanos wait;	   /* for disks that appear late; or WAIT_AUTO */
	nanos timeout;	   /* for a disk that is there but does not answer: see peek_open */
	bool ignores_lost; /* disks that were given up count only if they are named */
	bool may_lack;	   /* leaves out named disks that are absent, if a member is missing indeed */
	bool one_history;  /* passes over disks that were not named, and have diverged from the first that was */
	const struct bytes *company; /* NULL, or the paths of likely members, which are spun up with the named ones */
};

struct member_paths {
	const char *paths[DEVICES_MAX]; /* the named ones first */
	unsigned count;
	struct bytes text;
	bool has_uuid; /* the volume was named by UUID= */
	uint8_t uuid[UUID_BYTES];
};

/* With the runtime's lock held. `found` is the caller's to free, even after a failure. */
MUST_USE int members_find(struct runtime *runtime, const struct member_search *search, struct member_paths *found,
			  struct error *error);

/* What placement remembers of a volume, in memory only. */
#pragma once

#include "meta/extents.h"

enum { ANY_DEVICE = DEVICES_MAX, DIRECTORY_CURSORS = 1024 };

struct placer {
	struct meta *meta;
	struct space *space;
	struct map claims_by_address, claims_by_owner;
	struct list claims_by_age;
	/* Where the next small file of a directory goes. */
	struct cursor {
		uint64_t directory, next;
	} cursors[DIRECTORY_CURSORS];
	struct siblings {
		uint64_t directory, devices;
		uint64_t growing; /* the last file that got its disk while it was being written, until it is closed */
		bool large;	  /* its latest file that is not small */
	} siblings[DIRECTORY_CURSORS];
	double chosen[DEVICES_MAX]; /* large files given to each device; the latest count most */
	/* Blocks of an SSD: where the next spare goes, and from where on the oldest are found. */
	struct spare_ring {
		uint64_t next, oldest;
	} rings[DEVICES_MAX];
};

/* What placement remembers of a volume, in memory only. */
#pragma once

#include "meta/extents.h"

enum { ANY_DEVICE = DEVICES_MAX, DIRECTORY_CURSORS = 1024 };

/* Files up to this size are packed tightly with the others of their directory, and get little preallocation. */
#define PACKED_FILE_BLOCKS BLOCKS_IN(256 * KIB)

struct placer {
	struct meta *meta;
	struct space *space;
	nanos zones_stay_until; /* the background does not trim the metadata zones before then */
	nanos zones_lean_until; /* nor grow them ahead, since file data has asked for their room */
	struct map claims_by_address, claims_by_owner;
	struct list claims_by_age;
	/* For each directory, by hash: the address for its next packed file. */
	struct cursor {
		uint64_t directory, next;
	} cursors[DIRECTORY_CURSORS];
	/* For each directory, by hash; see siblings.h. */
	struct siblings {
		uint64_t directory, devices;
		uint64_t growing; /* the last file that was placed while open for writing, until it is closed */
		bool large;	  /* its latest file that was not packed was large */
	} siblings[DIRECTORY_CURSORS];
	double chosen[DEVICES_MAX]; /* a decaying count of the files given to each device, not counting packed ones */
	/* For each SSD, as block numbers: where the next cached copy goes, and where the oldest ones begin. */
	struct ssd_ring {
		uint64_t next, oldest;
	} rings[DEVICES_MAX];
};

/* Scans of the reverse map. A move_scan feeds the mover the extents that a callback selects. */
#pragma once

#include "move/mover.h"
#include "place/rebalance.h"

/* The progress of moving one copy of one file out of the addresses [first, end). */
struct departure {
	uint64_t inode;
	uint64_t logical, logical_end; /* the part of the file that is still to do */
	uint64_t first, end;
	struct place_request where; /* the destination, and which copy moves */
};

/* Adds its blocks, and advances `logical`. Returns 0 at the end, or 1 if the batch must be finished first. */
MUST_USE int mover_add_departure(struct mover *mover, struct departure *departure);

/* The caller sets the first fields, and zeros the rest. */
struct move_scan {
	/* Fills in where the file's blocks in `part` should go. -ENOENT leaves them; any other error is passed on. */
	int (*choose)(struct move_scan *, struct inode *, const struct extent *part, struct place_request *where);
	uint64_t first, end; /* addresses; a whole device is [address_of(device, 0), address_of(device + 1, 0)) */
	bool whole_files;    /* `choose` is asked once for a file, and decides for all of that copy in the range */
	bool drops_cached;   /* cached copies in the range are dropped, unless they are in use. They never move. */

	bool lacked_room; /* out: some blocks stayed for lack of space */
	uint64_t next;	  /* extents that start before this address have been considered */
	struct number_set seen;
	struct departure departure;
};

/* Fills a batch. Returns 1 if there may be more, and 0 at the end, where the scan is freed and ready to begin again. */
MUST_USE int mover_scan(struct mover *mover, struct move_scan *scan);
void move_scan_free(struct move_scan *scan);

/* A scan of all files on a device, which place/rebalance.h gives other disks. */
struct rebalance_scan {
	struct move_scan scan;
	struct rebalance rebalance;
};

/* Begins a pass over the device. Unless it is being removed, the pass ends once the device is down to its share. */
void rebalance_scan_begin(struct rebalance_scan *pass, unsigned device);

/* Goes through the extents on a device, each with its inode. Declare one with DEVICE_SCAN. */
struct device_scan {
	struct meta *meta;
	uint64_t next, end;  /* addresses */
	struct inode *inode; /* that has `extent`; the scan holds it */
	struct extent extent;
	/* The first error. An inode that cannot be read is passed over, but a damaged reverse map ends the scan. */
	int error;
};

#define DEVICE_SCAN(scan, meta, device)                                                                   \
	__attribute__((cleanup(device_scan_end))) struct device_scan scan = {meta, address_of(device, 0), \
									     address_of((device) + 1, 0)}

bool device_scan_next(struct device_scan *scan); /* false at the end */
void device_scan_end(struct device_scan *scan);

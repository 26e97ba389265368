/*
 * The leveller mends free space that is stranded (see space/spread.h). It moves copies from the fullest disks to those
 * whose room is stranded, until data with so many copies can use all of it, or nothing more can move. Rebuilds and
 * removals use it when the only disks with room have a copy of their blocks already, and a balance ends with it.
 *
 * Each move leaves its target with at least as much room as its source, so moves never go in circles. It takes whole
 * extents in the order of the disk, and cuts only one that is too large. Pinned and never-defragment files stay.
 */
#pragma once

#include "fs/fs.h"
#include "move/scan.h"
#include "space/spread.h"

/* The caller sets the first fields, and zeros the rest. */
struct leveller {
	unsigned copies;
	uint64_t blocks; /* it ends once it has moved so many */
	/* Other work waits for the room, so even a few blocks are moved, and if need be striped or `together` ones. */
	bool urgent;

	uint64_t moved_blocks; /* out */
	uint64_t moved_before_round;
	bool moves_arranged;
	uint64_t scanned; /* a bit for each device that has been the source in this round */
	uint64_t next;	  /* the address that the scan has reached; 0 between two sources */
	uint64_t logical; /* how far it is in the extent there */
	unsigned target;  /* of the last move */
	struct spread spread;
	struct departure departure;
};

/*
 * Makes it urgent, for so many more blocks that found no room on a disk other than those of `holders`. False if they
 * lack such a disk, and not room.
 */
bool leveller_add_shortage(struct leveller *leveller, const struct space *space, uint64_t holders, uint64_t blocks);
/* Moves one batch. Returns 1 if there may be more, and 0 at the end, when the room that it made can be used. */
MUST_USE int leveller_step(struct leveller *leveller, struct fs *fs, struct mover *mover);

/*
 * Giving up the blocks that keep a disk from being replaced, because no copy of them is good.
 *
 * That is done one block at a time, and never on a guess: every copy of that very block must fail twice, in commands of
 * its own, on a disk that answers otherwise. The block then gives EIO, and its file is listed as damaged. Before the
 * first one the member is marked MEMBER_KEEP_UNERASED, so that a recovery service still finds the disk as it was.
 */
#pragma once

#include "fs/fs.h"

/* The caller sets the first fields, and zeros the rest. */
struct forfeit {
	unsigned device;
	const struct number_set *files; /* of which a move has left blocks behind */

	uint64_t next; /* the block of the device from which to go on */
	bool doubtful; /* out: a block that could not be read stays, since a disk was away or the block is changing */
};

/* Looks at one block. Returns 1 if there may be more, and 0 at the end of the device. */
MUST_USE int forfeit_step(struct fs *fs, struct forfeit *forfeit, struct error *error);

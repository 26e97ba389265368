/* Making the copies that one file lacks, as moves. The rebuilder chooses the files. */
#pragma once

#include "repair/leveller.h"

/* What a pass of the rebuilder shares among its files. */
struct rebuild {
	struct fs *fs;
	struct mover mover;
	struct leveller *leveller; /* is told of the blocks that found no room */
	bool lacked_room;	   /* out */
};

/*
 * Starts at most one wholly new copy. The next must avoid its disk, which the extents show only once a part of it is
 * published.
 */
MUST_USE int rebuild_missing(struct rebuild *rebuild, struct inode *inode);
/*
 * Replaces what the file has on that absent device. Each block stays mapped there until its new copy is durable. So one
 * that cannot be read elsewhere, or finds no room, is back when the device is, and no block ever has a copy too many.
 */
MUST_USE int rebuild_absent(struct rebuild *rebuild, struct inode *inode, unsigned device);

/*
 * Whether a file is safe. This is the only judgement: every report, and every check before a disk is given up, goes by
 * it. It looks at where the blocks lie and at which disks work now, and never at what a policy or a counter promises.
 * It reads no file data, so it knows of rot only through the list of damaged files.
 */
#pragma once

#include "fs/fs.h"

/* From best to worst. A file has the level of its worst block. */
enum safety_level {
	FILE_SAFE,	       /* its data and the metadata are on as many working disks as its policy asks */
	FILE_UNDER_REPLICATED, /* on fewer, but all of it can be read */
	FILE_UNAVAILABLE,      /* a block cannot be read until a missing or failed disk is back */
	FILE_LOST,	       /* a block lies only on disks that were given up */
};

struct safety {
	enum safety_level level;
	bool damaged;	/* it is on the list of damaged files */
	unsigned disks; /* the fewest working disks that hold a block of it, or the metadata; cached copies aside */
	uint64_t lacking_blocks;    /* copies that its readable blocks should have, and do not */
	uint64_t unreadable_blocks; /* with no copy on a working disk */
	unsigned device;	    /* the device of one unreadable block */
};

/* The first three never sleep. */

/* The metadata is on fewer working disks than the volume wants and has members for. */
bool safety_lacks_mirrors(const struct pool *pool);
/*
 * A bit for each device whose files may be unsafe without being in the backlog: it is offline, or shares a disk with
 * another member.
 */
uint64_t safety_suspect_devices(const struct fs *fs);
struct safety safety_of_range(const struct pool *pool, const struct inode *inode, const struct copies *copies);

MUST_USE int safety_of_file(struct fs *fs, const struct inode *inode, struct safety *safety);

/* A walk, by inode number, that meets every file that has a name and is not FILE_SAFE. It may meet others too. */
struct safety_walk {
	uint64_t next; /* 0 to begin */
	/* Of the inode that the last step looked at: */
	uint64_t inode;
	struct safety safety;
	uint64_t recorded_blocks; /* the missing blocks that its backlog record counts */
};

/* -ENOENT at the end. */
MUST_USE int safety_walk_step(struct fs *fs, struct safety_walk *walk);

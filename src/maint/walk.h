/*
 * A walk is an iterator over one copy of a file, in the order in which its blocks are meant to be read. For a member
 * of a stripe group it covers the whole lane (place/lane.h), a stripe unit of each member in turn, and for an
 * interleaved file (meta/sections.h) a unit of each section in turn. Measuring and repairing fragmentation both use
 * this order, so neither has a special case for stripes.
 *
 * A walk holds no inode and no mutex, so its extents may be out of date. That can spoil a placement, never data.
 */
#pragma once

#include "fs/fs.h"

struct walk_member {
	uint64_t inode, size;
	uint64_t end; /* roughly its last logical block */
	uint32_t uid;
	uint32_t turn;	      /* its place in a row */
	uint64_t first, stop; /* the logical blocks that it stands for: all, unless it is a section */
	/* The first extent at or after the logical block `asked`; length 0 if there is none. */
	uint64_t asked;
	struct extent extent;
};

struct walk {
	struct fs *fs;
	uint64_t group; /* or 0 */
	uint32_t group_unit;
	uint32_t unit, width; /* unit 0: one file, in plain order */
	unsigned device;      /* where this copy belongs, or ANY_DEVICE */
	unsigned copy;
	unsigned maps;	  /* a bit for each durable copy that some member has */
	bool shares_disk; /* another copy has blocks on the disk of `device` */
	bool inner;	  /* the file belongs on the inner tracks */
	bool immovable;	  /* a member is set never to be defragmented */
	struct walk_member *members;
	unsigned count;
	struct walk_member *columns; /* what takes turns: the members, or the sections of the only one */
	unsigned column_count;
	uint64_t first, end; /* unless `end` is 0, the walk covers only these positions */
	uint64_t counted_row;
	uint32_t row_members; /* how many members reach `counted_row` */
};

/* Writes back delayed allocations first. -ESTALE unless the inode is a regular file that has a name. */
MUST_USE int walk_open(struct walk *walk, struct fs *fs, uint64_t inode, unsigned copy);
void walk_close(struct walk *walk);
void walk_refresh(struct walk *walk); /* drops the cached extents, which a move may have outdated */

/* The first piece at or after `position`. Or -ENOENT. */
MUST_USE int walk_next(struct walk *walk, uint64_t position, struct piece *piece);

/* Where the row begins that has this block of each member. It must be the first of a stripe unit. */
static inline uint64_t walk_row_position(const struct walk *walk, uint64_t block)
{
	return walk->unit ? block * walk->width : block;
}

static inline bool walk_has_other_copies(const struct walk *walk)
{
	return walk->maps & ~(1U << walk->copy);
}

static inline bool walk_is_misplaced(const struct walk *walk, uint64_t address)
{
	return walk->device != ANY_DEVICE && walk->device != address_device(address);
}

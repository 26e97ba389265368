/*
 * A file's blocks in the order in which they are meant to be read. For a member of a stripe group that is the order
 * of its whole lane, a unit of each member in turn. Judging and repairing layouts both rest on this order, so neither
 * has a special case for stripes. A walk is of one copy.
 *
 * A walk holds no inode and no mutex, so what it says may be out of date. That can spoil a placement, never data.
 */
#pragma once

#include "fs/fs.h"

struct walk_member {
	uint64_t inode, size;
	uint64_t end; /* roughly its last logical block */
	uint32_t uid;
	uint32_t turn; /* its place in a row */
	/* The first extent at or after the logical block `asked`; length 0 if there is none. */
	uint64_t asked;
	struct extent extent;
};

struct walk {
	struct fs *fs;
	uint64_t group; /* or 0 */
	uint32_t group_unit;
	uint32_t unit, width; /* unit 0: one file, in plain order */
	unsigned device;      /* where it belongs, or ANY_DEVICE */
	unsigned copy;
	unsigned maps;	/* that its members have, but for the spare */
	bool crossed;	/* another copy has blocks on the disk of `device` */
	bool inner;	/* it belongs on the inner tracks */
	bool immovable; /* a member must not be moved */
	struct walk_member *members;
	unsigned count;
	uint64_t lookups;
	uint64_t counted_row;
	uint32_t row_members; /* how many reach that row */
};

/* Writes back what has no place yet. -ESTALE unless it is a regular file that has a name. */
MUST_USE int walk_open(struct walk *walk, struct fs *fs, uint64_t inode, unsigned copy);
void walk_close(struct walk *walk);
void walk_refresh(struct walk *walk); /* forgets the extents that it has seen */

/* The first piece at or after `position`. Or -ENOENT. */
MUST_USE int walk_next(struct walk *walk, uint64_t position, struct piece *piece);

static inline bool walk_has_other_copies(const struct walk *walk)
{
	return walk->maps & ~(1U << walk->copy);
}

static inline bool walk_is_misplaced(const struct walk *walk, uint64_t address)
{
	return walk->device != ANY_DEVICE && walk->device != address_device(address);
}

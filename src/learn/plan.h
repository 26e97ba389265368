/* A plan is a move under consideration: some files, and where they would lie afterwards. */
#pragma once

#include "learn/study.h"

struct move_plan {
	struct link link;
	enum move_kind kind;
	struct studied_file **files;
	size_t count;
	uint32_t unit_blocks;
	bool begun;	 /* the move is under way, so it is laid out even if there seems to be no room */
	bool exact_unit; /* even if the files are a group with another unit */
	uint64_t signature;
	struct bytes order;	   /* if `files` are only a sample: the inode numbers of all */
	struct sections *sections; /* of the one file that is to be interleaved */
	/* Set by plan_lay_out. */
	uint64_t blocks, copied_blocks; /* of one copy, and of all */
	unsigned origin;		/* the device that has all the files, if the move spreads them; or ANY_DEVICE */
	bool short_of_room;
	nanos scattering;  /* what reading all will take beyond the planned extents, because room is tight */
	uint64_t devices;  /* a bit for each device that the move reads or writes */
	unsigned device;   /* where a pack goes */
	bool displaces;	   /* the plan packs files in another order than their directories' */
	bool restores;	   /* the move undoes an earlier one */
	nanos cost;	   /* the disks' time for the move */
	uint64_t inodes[]; /* the numbers of `files` */
};

struct move_plan *plan_create(enum move_kind kind, struct studied_file *const *files, size_t count,
			      uint32_t unit_blocks);
void plan_free(struct move_plan *plan);					  /* also clears the files' planned extents */
const uint64_t *plan_inodes(const struct move_plan *plan, size_t *count); /* all that would move */
uint64_t plan_scale_up(const struct move_plan *plan, uint64_t amount);	  /* from `files` to all that would move */

/*
 * Drops the files that may not move, and gives the others planned extents in free space that place() has found. Returns
 * false if no file is left, or there is no room. Only one plan can be laid out at a time. May sleep.
 */
bool plan_lay_out(struct study *study, struct move_plan *plan);

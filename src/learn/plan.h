/* A plan is a move that is being considered: some files, and where they would lie. */
#pragma once

#include "learn/study.h"

struct move_plan {
	struct link link;
	enum move_kind kind;
	struct studied_file **files;
	size_t count;
	uint32_t unit_blocks;
	uint64_t signature;
	/* From plan_lay_out. */
	uint64_t blocks;
	uint64_t devices; /* a bit for each that it reads or writes */
	unsigned device;  /* of a pack */
	bool displaces;	  /* a pack whose order is not that of the directories */
	bool restores;	  /* it gives files the ordinary layout back */
	nanos cost;	  /* the disks' time for the move */
};

struct move_plan *plan_create(enum move_kind kind, struct studied_file *const *files, size_t count,
			      uint32_t unit_blocks);
void plan_free(struct move_plan *plan); /* and takes its places from the files */

/*
 * Drops the files that may not move, and gives the others their planned places, in free runs that place() has found.
 * False if no move is left, or there is no room. One plan is laid out at a time. May sleep.
 */
bool plan_lay_out(struct study *study, struct move_plan *plan);
uint64_t *plan_inodes(const struct move_plan *plan); /* the caller frees them */

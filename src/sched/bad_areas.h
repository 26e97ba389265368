/*
 * Areas of a disk in which one command after the other has failed. A drive takes 7 to 30 seconds to fail a command, so
 * requests that can do without skip such an area. Each further failure at its edge doubles what is skipped, so crossing
 * it takes a number of commands that grows with the logarithm of its size. The guess may cover as much again of good
 * blocks, which is why no request is skipped unless its submitter allows it. Areas are kept in memory only.
 */
#pragma once

#include "disk/disk.h"

enum { BAD_AREAS = 8 };

struct bad_area {
	enum disk_op op;
	uint64_t first, last; /* where the first and the furthest failed command began */
	uint64_t from, end;   /* the blocks that are taken to be bad */
	unsigned failures;    /* consecutive failed commands at rising addresses; 0: the entry is unused */
	nanos time;	      /* of the latest failure */
	bool crossed;	      /* a command beyond it has succeeded, so it grows no more */
};

/* Zero is empty. */
struct bad_areas {
	struct bad_area areas[BAD_AREAS];
};

/* Learns from a read or write that the disk has finished. Report only media errors as failures, not outages. */
void bad_areas_note(struct bad_areas *known, enum disk_op op, uint64_t block, uint32_t blocks, bool failed, nanos now);
bool bad_areas_cover(const struct bad_areas *known, enum disk_op op, uint64_t block, nanos now);

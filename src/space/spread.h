/*
 * How the free space is spread over the physical disks. The copies of a block need different disks, so a disk can take
 * no more than one copy of all that still fits. Room beyond that is stranded. Nothing here sleeps.
 */
#pragma once

#include "space/space.h"

/* The physical disks that take data, those with most room first. */
struct spread {
	unsigned count;
	uint64_t free;
	struct disk_room {
		uint64_t devices, free;
	} each[DEVICES_MAX];
};

void spread_measure(struct spread *spread, const struct space *space);
/* For planning moves: blocks that are freed, and cannot be reused yet, count as free. */
void spread_foresee(struct spread *spread, const struct space *space);
/* Adds a device's room to that of its disk. Call spread_sort afterwards. */
void spread_add(struct spread *spread, const struct pool *pool, unsigned device, uint64_t blocks);
void spread_sort(struct spread *spread);
void spread_move(struct spread *spread, unsigned from, unsigned to, uint64_t blocks); /* as a move of data would */

uint64_t spread_room_on(const struct spread *spread, unsigned device); /* on its whole disk; 0 if that takes no data */
/* How many blocks with so many copies fit, counted once, if each goes to the right disks. */
uint64_t spread_capacity(const struct spread *spread, unsigned copies);

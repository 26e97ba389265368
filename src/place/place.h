/*
 * Placement: every decision on where blocks go. Writeback, fallocate, the metadata zones and the jobs of maint/ all
 * fill in a place_request and call place(). devices.h chooses among disks, and groups.h forms stripe groups.
 */
#pragma once

#include "place/request.h"

void placer_open(struct placer *placer, struct meta *meta);
void placer_close(struct placer *placer);

/* Fills `extent` as the request's purpose says, or returns -ENOSPC. May sleep. */
MUST_USE int place(struct placer *placer, struct place_request *request, struct extent *extent);

/* Releases the blocks of a newly placed extent from the logical block `end` on. At least one stays. Never sleeps. */
void place_shorten(struct placer *placer, struct place_hints *hints, struct extent *extent, uint64_t end);
/* The device that this copy of the file lies on near `logical`, or is pinned to. Else ANY_DEVICE, or an error. */
MUST_USE int place_home(struct placer *placer, const struct inode *inode, const struct place_hints *hints,
			unsigned copy, uint64_t logical);
/* Whether to delay writeback until the file is closed or large, since its disk depends on its size. May sleep. */
bool place_awaits_size(struct placer *placer, const struct inode *inode, const struct place_hints *hints);
/* A bit for each disk that new data of the file will likely go to; 0 if any will do. May sleep. */
uint64_t place_foresee_devices(struct placer *placer, const struct inode *inode);

/* Events that placement must know of. None of these sleeps. */

void place_opened(struct place_hints *hints, const struct inode *inode); /* for writing */
void place_closed(struct placer *placer, struct place_hints *hints, const struct inode *inode);
void place_blocks_removed(struct place_hints *hints);
/* Drops the claims of the file or directory. */
void place_forget(struct placer *placer, uint64_t inode);
/* Drops the claims that have not been used for a while. Returns when to call again, or NEVER. */
nanos place_expire(struct placer *placer, nanos now);

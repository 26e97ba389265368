/*
 * Placement: every decision on where blocks go. Writeback, fallocate, the metadata zones and the jobs of maint/ all
 * fill in a place_request and call place(). devices.h chooses among disks, and groups.h forms stripe groups.
 */
#pragma once

#include "place/growth.h"
#include "place/request.h"

void placer_open(struct placer *placer, struct meta *meta);
void placer_close(struct placer *placer);

/* Fills `extent` as the request's purpose says, or returns -ENOSPC. May sleep. */
MUST_USE int place(struct placer *placer, struct place_request *request, struct extent *extent);

/* Gives back a file's newly held blocks from the logical block `end` on, which is past their first. Never sleeps. */
void place_shorten(struct placer *placer, struct place_hints *hints, struct extent *extent, uint64_t end);
/* The device that this copy of the file lies on around that block, or is pinned to; ANY_DEVICE; or an error. */
MUST_USE int place_home(struct placer *placer, const struct inode *inode, const struct place_hints *hints,
			unsigned copy, uint64_t logical);
/* A new file's disk depends on its size, so it had better get no blocks until it is closed or large. May sleep. */
bool place_awaits_size(struct placer *placer, const struct inode *inode, const struct place_hints *hints);
/* A bit for each disk that what is written to the file will likely go to; 0 if any will do. May sleep. */
uint64_t place_foresee_devices(struct placer *placer, const struct inode *inode);

/* What happens to files and jobs. None of these sleeps. */

void place_opened(struct place_hints *hints, const struct inode *inode); /* for writing */
void place_closed(struct placer *placer, struct place_hints *hints, const struct inode *inode);
void place_blocks_removed(struct place_hints *hints);
/* Gives back the room that was kept for the file or directory. */
void place_forget(struct placer *placer, uint64_t inode);
/* Gives back the room of those that have gone quiet. Returns when to call again, or NEVER. */
nanos place_expire(struct placer *placer, nanos now);
/* Keeps the files that are being written out of the way of a job. One range for each `job`; no blocks: none. */
void place_keep_for_job(struct placer *placer, uint64_t job, uint64_t address, uint64_t blocks);

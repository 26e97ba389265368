/*
 * The defragmenter. It sweeps each file, or each lane of a stripe group, in reading order, and packs its small
 * fragments into the longest free runs. Every move joins whole fragments, or brings one to the device where it
 * belongs, so a job that is stopped has made nothing worse and the next goes on from there.
 *
 * A job advances in steps of about one batch. Between them it holds no blocks and no inodes.
 */
#pragma once

#include "maint/mover.h"

struct defrag_progress {
	uint64_t moved_blocks;
	uint64_t swept_blocks; /* moved, or found to be fine */
};

struct defrag;

/* `thorough` also moves what would gain little. It moves only the files of `owner`, or of ANY_OWNER. */
struct defrag *defrag_start(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t owner, bool thorough);
void defrag_go_gently(struct defrag *job); /* in steps of one small batch */
/* Returns 1 while there is more to do. When it returns 0, all moves are durable. */
MUST_USE int defrag_step(struct defrag *job);
struct defrag_progress defrag_progress(const struct defrag *job);
const struct number_set *defrag_damaged(const struct defrag *job);
void defrag_close(struct defrag *job);

/* Before a lane's data moves: its bands would lead new rows back to the place that it leaves. */
MUST_USE int forget_group_place(struct fs *fs, uint64_t group);

/*
 * Getting dirty data to the disk, at the times that policy.h chooses. The submitter service starts batches. The
 * publisher service flushes and publishes them, but seldom, since a flush costs the drive a revolution. A task that
 * syncs does both jobs itself.
 */
#pragma once

#include "write/gather.h"

/* `settings` stays the caller's. Stopping drops what is still dirty. */
void writeback_start(struct writer *writer, struct cache *cache, struct placer *placer, struct history *history,
		     const struct write_settings *settings);
void writeback_stop(struct writer *writer);

/* What the caller of writeback_commit needs of the file's data. */
enum writeback_need {
	NEED_DURABLE, /* once store_sync has covered the inode's `transaction` */
	NEED_ORDERED, /* only that it is durable before any later transaction is; this waits for no flush of it */
};

/* Commits all that was written to the file, inside the log if that is quicker. */
MUST_USE int writeback_commit(struct writer *writer, struct inode *inode, enum writeback_need need);
/* Whether more was written to the file since the last call than the disk transfers in one seek time. Never sleeps. */
bool writeback_was_bulk(struct writer *writer, struct inode *inode);
/* Writes all of the file's dirty data to its blocks and publishes it, so that the extent maps are up to date. */
MUST_USE int writeback_flush(struct writer *writer, struct inode *inode);
MUST_USE int writeback_flush_all(struct writer *writer); /* may be slow while there are `moves` */
/*
 * For the periodic commit: as writeback_flush_all, but while a disk is in demand, pages that cost mostly seeks go to
 * the log instead, and stay dirty. The more of them gather, the less each costs. Sets `*postponed` if any were left.
 */
MUST_USE int writeback_commit_all(struct writer *writer, bool *postponed);
uint64_t writeback_delayed_blocks(const struct inode *inode); /* dirty, and in no extent yet; never sleeps */

/* For the other files of write/. */

/* Sleeps while one of the file's disks has too much dirty data. The caller holds no mutex. */
MUST_USE int writeback_throttle(struct writer *writer, struct file *file);
MUST_USE int writeback_throttle_move(struct writer *writer);
/*
 * writeback_flush for the pages that `mode` selects. With `for_sync` the writes use the short queue if they are few.
 * Blocks with inline items that could not be written are dirty again afterwards.
 */
MUST_USE int writeback_flush_file(struct writer *writer, struct file *file, enum gather_mode mode, bool for_sync,
				  enum writeback_need need);
/*
 * Waits until the file has no batches, and returns with `mapping` held, unless it fails. The caller holds `changing`.
 */
MUST_USE int writeback_quiesce(struct writer *writer, struct file *file);

/*
 * File contents: the cache, readahead, delayed allocation, writeback and data checksums.
 *
 * Invariants:
 * - Data is durable before the transaction that exposes it; until then its pages stay in the cache.
 * - Holes, unwritten extents and whatever lies past an extent's tail read as zeros.
 * - A stored checksum is true in every state that recovery can reach: it is removed durably before its block is
 *   overwritten, and comes back with the transaction that publishes the new contents.
 * - A write reserves the blocks and the metadata that its writeback will need.
 *
 * These functions take the gates that they need, so callers hold none of the inode's. All may sleep.
 */
#pragma once

#include "data/evict.h"
#include "meta/extents.h"

#define READAHEAD_AUTO UINT64_MAX
#define TRANSFER_BYTES_MAX MIB /* of one read or write */
#define CACHE_BYTES_MIN (4 * MIB)

struct data_settings {
	uint64_t cache_bytes;
	uint64_t readahead_bytes; /* or READAHEAD_AUTO */
	enum cache_policy cache_policy;
	bool power_save;
	bool no_checksums; /* new data gets none */
};

/* Who asks. */
struct reader {
	uint32_t thread;
	enum io_class io_class; /* from ionice; the file's policy goes first */
};

#define DATA_COUNTERS(X)                                                   \
	X(cache_hits, "blocks asked for that were cached or on their way") \
	X(cache_misses, "blocks asked for that had to be fetched")         \
	X(readahead_fetched, "blocks read ahead")                          \
	X(readahead_used, "of those, asked for later")                     \
	X(readahead_wasted, "of those, dropped unused")                    \
	X(checksum_errors, "blocks that did not match their checksum")     \
	X(read_errors, "blocks that could not be read")                    \
	X(write_errors, "blocks that could not be written")                \
	X(inline_syncs, "syncs whose data travelled in the log")           \
	X(blocks_moved, "blocks relocated")

struct data_stats {
	DATA_COUNTERS(COUNTER_FIELD)
};

/* Reads of one file by one thread, in order and with none of another file between. */
struct visit {
	uint64_t inode, offset, bytes;
	uint32_t thread;
	nanos time;
};

/* Bytes moved lately, for the busiest files. A file that is not in the table has moved less than any that is. */
struct traffic {
	uint64_t inode, bytes_read, bytes_written;
	uint64_t weight;
};

enum { VISITS_KEPT = 8192, TRAFFIC_KEPT = 32 };

struct data_usage {
	uint64_t cached_blocks, dirty_blocks, ahead_blocks;
};

struct data {
	struct runtime *runtime;
	struct store *store;
	struct space *space;
	struct meta *meta;
	const struct data_settings *settings;
	struct cache *cache;
	struct writeback *writeback;
	struct readahead *readahead;
	struct placer *placer;
	struct data_stats stats;
	int error;	      /* a failed write of any file, until syncfs has reported it */
	struct visit *visits; /* a ring: visit n is at n % VISITS_KEPT */
	uint64_t visit_count;
	struct traffic traffic[TRAFFIC_KEPT];
	/* Told of each run of blocks that could not be read or did not match. It may sleep. */
	void (*report_damage)(struct data *, struct inode *, uint64_t offset, uint64_t bytes, const char *cause);
};

void data_open(struct data *data, struct meta *meta, const struct data_settings *settings);
void data_close(struct data *data); /* drops what is still dirty */
/* Turns the inline items that a crash left into dirty pages. */
MUST_USE int data_recover(struct data *data);
void data_retune(struct data *data);	 /* after the settings changed */
void data_drop_cache(struct data *data); /* all that is clean, and what readahead has learnt */
/* Drops the clean pages of small files that the kernel has forgotten, and so frees their inodes. Never sleeps. */
void data_drop_forgotten(struct data *data);
struct data_usage data_usage(const struct data *data);

/* Hints for placement and readahead. Neither sleeps. */
void data_opened(struct data *data, struct inode *inode, bool writing);
void data_closed(struct data *data, struct inode *inode, bool writing);

/* Gets the bytes once, with the lock dropped, straight from the cache; it may change the vectors. */
typedef void data_sink(void *context, struct iovec *vectors, int count);

/* Returns how many bytes `sink` got: fewer only at the end of the file. After an error it was not called. */
MUST_USE int64_t data_read(struct data *data, struct inode *inode, const struct reader *reader, uint64_t offset,
			   uint64_t bytes, data_sink *sink, void *context);
/* All or nothing. Sets mtime and ctime. */
MUST_USE int data_write(struct data *data, struct inode *inode, const struct reader *writer, uint64_t offset,
			uint64_t bytes, const void *source);
/* Commits the inode, with whatever else the caller has changed in its record. Sets no times. */
MUST_USE int data_truncate(struct data *data, struct inode *inode, uint64_t size);
/* Removes what lies past the size, after a crash in the middle of data_truncate. */
MUST_USE int data_finish_truncate(struct data *data, struct inode *inode);
/* Removes all contents of a file that is being deleted, however full the volume is. */
MUST_USE int data_discard(struct data *data, struct inode *inode);
/* Gives the holes in the range unwritten blocks. Leaves the size alone. */
MUST_USE int data_preallocate(struct data *data, struct inode *inode, uint64_t offset, uint64_t bytes);
/* Makes the range read as zeros; whole blocks become holes, or with `keep_blocks` unwritten. */
MUST_USE int data_zero(struct data *data, struct inode *inode, uint64_t offset, uint64_t bytes, bool keep_blocks);
/* The next data or hole at or after `offset`; -ENXIO as lseek(2) says. */
MUST_USE int64_t data_seek(struct data *data, struct inode *inode, uint64_t offset, bool hole);
uint64_t data_delayed_blocks(const struct inode *inode); /* dirty, and without a place yet; never sleeps */

/* Commits all that was written to the file, inside the log if it is little. store_sync then makes it durable. */
MUST_USE int data_commit(struct data *data, struct inode *inode);
/* Writes all of the file's dirty data to its place, so that its extents tell the whole truth. */
MUST_USE int data_settle(struct data *data, struct inode *inode);
MUST_USE int data_settle_all(struct data *data);
bool data_moving(const struct data *data); /* moves are under way, which data_settle_all may be slow to finish */
/* A failed write of this file's data that nobody was told of yet, or 0. Never sleeps. */
int data_take_error(struct data *data, struct inode *inode);
nanos data_dirty_since(const struct data *data); /* or NEVER; setting it wakes the store's `activity` */

/*
 * Moving data. A move is writeback to a new place, so readers and writers carry on meanwhile, and it is safe at any
 * power cut. Inode, times, holes and checksums stay as they are.
 */

/* Where a large file that has no blocks yet should go: by pin, free space and load. Never sleeps. */
unsigned data_choose_device(struct data *data, const struct inode *inode, uint64_t blocks);

/*
 * Starts moving the logical range of `target`, at most data_move_blocks_max(), to its blocks, which the caller holds
 * (space_reserve, space_hold, space_unreserve). They are the move's from now on, even on failure: those opposite a
 * hole are released. Returns when the old blocks have been read; data_settle finishes the move, and after store_sync
 * they can be reused. -EIO: some blocks were damaged and stay where they are; the rest moves.
 */
MUST_USE int data_move(struct data *data, struct inode *inode, const struct extent *target, enum queue_class class);
uint32_t data_move_blocks_max(const struct data *data);
/* Starts reading the range into the cache, so that several moves can be read in disk order. */
void data_prefetch(struct data *data, struct inode *inode, uint64_t first, uint64_t count, enum queue_class class,
		   uint64_t stream);

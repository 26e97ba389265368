/*
 * The state of the write path, and of each file in it. A write makes dirty pages. Writeback gathers them into batches,
 * which are written, flushed and then published: one transaction records a batch's extents, checksums and size.
 *
 * Invariants:
 * - Data is durable before the transaction that exposes it is, and its pages stay cached until that is committed.
 * - In every state that recovery can reach, a block that is not torn matches its checksum or its intent.
 * - Every copy of a block is written, or unmapped by the transaction that publishes the others.
 * - A write that reached only a cached copy has failed.
 * - A write reserves the blocks and the metadata space that its writeback will need.
 *
 * In write/, a function that takes an inode locks the inode's mutexes itself and may sleep, unless it says otherwise.
 */
#pragma once

#include "cache/fetch.h"
#include "place/place.h"
#include "read/history.h"

struct write_settings {
	bool no_checksums; /* new data gets none */
	nanos drain_limit; /* writers wait while writing the dirty data back would take longer */
};

#define WRITE_COUNTERS(X)                                                              \
	X(write_errors, "blocks that could not be written")                            \
	X(inline_syncs, "syncs whose data travelled in the log")                       \
	X(blocks_moved, "blocks relocated")                                            \
	X(copies_missed, "blocks that were written to fewer disks than they had")      \
	X(blocks_healed, "bad blocks of one copy that were written anew from another") \
	X(blocks_copied, "blocks that got a copy which they lacked")                   \
	X(spares_made, "blocks of small files that got a spare copy on an SSD")        \
	X(spares_dropped, "blocks of spare copies that made way")

struct write_stats {
	WRITE_COUNTERS(COUNTER_FIELD)
};

struct file_writes {
	struct file *file;
	uint64_t newly_dirty; /* pages dirtied since writeback last visited the file */
	/* Where and when the last write ended. Closing a small file forgets that: there may be any number of those. */
	uint64_t written_to;
	nanos written_at;
	uint64_t unsynced;  /* pages dirtied since the last fsync */
	uint64_t seek_cost; /* the sum over its dirty pages */
	uint64_t devices;   /* a bit for each disk that its dirty pages count against */
	bool placed;	    /* the file has blocks on those disks; until then they are a guess */
	/* What it adds to the sums of each of those disks. */
	struct file_share {
		uint64_t dirty, seek_cost;
		bool files, growing;
	} share;
	bool overwrites;  /* some dirty pages overwrite written blocks, and so need an intent */
	bool awaits_size; /* writeback skipped the file, since its disk depends on its final size */
	bool postponed;	  /* the periodic commit under way has made its pages durable in the log, and leaves them */
	struct list batches;
	unsigned unlogged_batches;
	struct link dirty_link, write_behind_link, offer_link;
	uint32_t offered_blocks;
	enum queue_class class;
	struct cause cause; /* of the latest write, which pays for the writeback */
	int error;	    /* a write error that is not reported yet; it holds a reference to the file */
	struct place_hints hints;
};

/* What waits for one disk. A page with several copies counts on each of their disks. */
struct disk_writes {
	uint64_t dirty, busy; /* pages */
	uint64_t seek_cost;   /* the sum over the pages that are dirty or being written */
	uint64_t unflushed;   /* pages written since the publisher last looked, and not published by others */
	uint64_t unflushed_seek_cost;
	unsigned files;		 /* that may grow, and have dirty or busy pages */
	unsigned growing;	 /* those of them whose dirty pages need a seek that is not in `seek_cost` */
	unsigned writing;	 /* batches in that stage */
	unsigned intent_batches; /* those of them with an intent */
	bool start_all;		 /* a writer is held back, so the next pass should start all the disk's files */
	unsigned draining;	 /* batches to write before bulk writers may go on: see policy_takes_turns */
	/* When `dirty` last rose from 0, and how much the disk had read by then. */
	nanos dirty_since;
	uint64_t bytes_read_before;
};

struct ssd_cache {
	struct service service;
	struct mutex changing; /* held to make or drop any cached copy */
	struct list offers;    /* files that may gain or lose a cached copy; each holds a reference */
	uint64_t offered_blocks;
	nanos offered_at; /* when the oldest offer was made */
	/* Cached copies past the end of a device's ring must go. Those in blocks [first, next) have been tried. */
	struct ssd_sweep {
		uint64_t first, next;
	} sweeps[DEVICES_MAX];
	uint64_t changes; /* the space's `changes`, when the sweeps last ran */
	nanos retry;	  /* when the sweeps begin again, or NEVER */
};

struct writer {
	struct runtime *runtime;
	struct store *store;
	struct space *space;
	struct meta *meta;
	struct placer *placer;
	struct cache *cache;
	struct history *history;
	const struct write_settings *settings;
	struct write_stats stats;
	int error; /* a failed write of any file, until syncfs has reported it */

	struct disk_writes disks[DEVICES_MAX];
	uint64_t latest_devices; /* where the latest new file went */
	struct list dirty_files;
	struct list write_behind_files; /* with enough newly dirty pages for a write of their own */
	uint64_t newly_dirty_pages;
	uint64_t changes;	  /* counts all writes */
	uint64_t passed_over;	  /* how often a dirty page was skipped because its block was busy */
	bool overwrites_wait;	  /* overwrites were skipped until their disk's `intent_batches` is 0 */
	nanos dirty_since;	  /* or NEVER; setting it wakes the store's `activity` */
	struct cause dirty_cause; /* of the write that set it */

	struct list writing, written; /* batches by stage; `writing` is sorted by serial */
	uint64_t serial;
	uint64_t redirections; /* how often a failed batch was sent elsewhere */
	uint64_t batches_written;
	bool intents_stayed; /* recovery has had to leave an intent in the tree, during this mount */
	unsigned moves;	     /* batches of moved data */

	bool pass_wanted; /* asks the submitter to choose among all dirty files */
	bool all_wanted;  /* and to start them all */
	struct service submitter, publisher;
	struct waitq written_some, progress;
	struct ssd_cache ssd_cache;
};

/* writer_file_get, and locks the inode's `changing`. Unlocking undoes both, and returns `result`. */
struct file *writer_lock_file(struct writer *writer, struct inode *inode);
int writer_unlock_file(struct writer *writer, struct file *file, int result);

/* None of the following sleeps. */

struct file *writer_file_get(struct writer *writer, struct inode *inode); /* file_get, and the file has `writes` */

/* For each descriptor that is open for writing: placement takes it as a sign that the file may grow. */
void writer_opened(struct writer *writer, struct inode *inode);
void writer_closed(struct writer *writer, struct inode *inode);

void writer_note_error(struct writer *writer, struct file *file);
/* Returns and clears the file's unreported write error, or returns 0. */
int writer_take_error(struct writer *writer, struct inode *inode);

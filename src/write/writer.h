/*
 * The state of the write path, and of each file in it. A write makes dirty pages. Writeback gathers them into batches,
 * which are written, flushed and then published: one transaction records a batch's extent, checksums and size.
 *
 * Invariants:
 * - Data is durable before the transaction that exposes it is, and its pages stay in the cache until that is committed.
 * - In every state that recovery can reach, a block that is not torn matches its checksum or its intent.
 * - Every copy of a block is written, or unmapped by the transaction that publishes the others.
 * - No write counts as done on a spare copy alone.
 * - A write reserves the blocks and the metadata that its writeback will need.
 *
 * Functions that take an inode take the mutexes that they need, so callers hold none of the inode's, and may sleep.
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
	uint64_t newly_dirty; /* pages that were dirtied since writeback last looked */
	uint64_t unsynced;    /* and since the last fsync */
	uint64_t seek_cost;   /* the sum of `seek_cost` over its dirty pages */
	bool overwrites;      /* some of them need an intent */
	bool awaits_size;     /* writeback has passed it over, since its disk depends on how large it gets */
	struct list batches;
	unsigned unlogged_batches;
	struct link dirty_link, write_behind_link, offer_link;
	uint32_t offered_blocks;
	enum queue_class class;
	int error; /* that nobody was told of yet; it counts as a user of the file */
	struct place_hints hints;
};

struct ssd_cache {
	struct service service;
	struct mutex changing; /* over making and dropping any; taken before `mapping` */
	struct list offers;    /* files, each with a user */
	uint64_t offered_blocks;
	nanos offered_at; /* the first of them */
	/* The spares between these blocks of a device, behind the end of its ring, have had their turn to be dropped.
	 */
	struct ssd_sweep {
		uint64_t first, next;
	} sweeps[DEVICES_MAX];
	uint64_t changes; /* of the devices, as the sweeps saw them */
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

	struct list dirty_files, write_behind_files;
	uint64_t newly_dirty_pages;
	uint64_t changes;     /* counts every dirtying */
	uint64_t passed_over; /* how often gathering has left a dirty page because its block was busy */
	uint64_t seek_cost;   /* the sum of `seek_cost` over the dirty pages, and those that are being written */
	bool overwrites_wait; /* for the batches with intents to be written */
	nanos dirty_since;    /* or NEVER; setting it wakes the store's `activity` */

	struct list writing, written; /* batches; the first in the order of their serials */
	uint64_t serial;
	uint64_t redirections;	  /* of batches that failed */
	uint64_t unflushed_pages; /* written since the publisher last looked, and not published by others */
	uint64_t unflushed_seek_cost;
	unsigned intent_batches; /* that are not written yet */
	bool intents_stayed;	 /* settling has had to leave one, during this mount */
	unsigned moves;		 /* batches of moved data */

	unsigned throttled;
	bool start_all; /* writers wait, so nothing is to be left for later */
	bool pass_wanted;
	struct service submitter, publisher;
	struct waitq written_some, progress;
	struct ssd_cache ssd_cache;
};

/* writer_file_get, and locks the inode's `changing`. Unlocking undoes both, and returns `result`. */
struct file *writer_lock_file(struct writer *writer, struct inode *inode);
int writer_unlock_file(struct writer *writer, struct file *file, int result);

/* None of the following sleeps. */

struct file *writer_file_get(struct writer *writer, struct inode *inode); /* file_get, and the file has `writes` */

/* A descriptor that is open for writing says that the file may grow. */
void writer_opened(struct writer *writer, struct inode *inode);
void writer_closed(struct writer *writer, struct inode *inode);

void writer_note_error(struct writer *writer, struct file *file);
/* A failed write of this file's data that nobody was told of yet, or 0. */
int writer_take_error(struct writer *writer, struct inode *inode);

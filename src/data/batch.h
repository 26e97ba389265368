/*
 * A batch is one extent's worth of pages on its way to the disk: made, written, durable, published.
 * A block is in at most one batch, and a file's batches are published in the order in which they were made.
 */
#pragma once

#include "data/cache.h"

enum { BATCH_BLOCKS_MAX = 2048 };

struct batch {
	struct link in_file, in_stage, in_round;
	struct data *data;
	struct file *file;
	uint64_t serial;
	struct extent extent;
	bool in_place, is_move;
	bool unlogged; /* some of its data is not in inline items */
	enum queue_class class;
	uint64_t size, credit; /* the file's size when it was made; metadata reserved for it */
	unsigned pending;      /* requests, and one more until it is submitted and summed */
	uint64_t written;      /* see struct request */
	uint32_t failed;
	uint32_t request_count;
	struct batch_request *requests;
	struct page **pages;
	uint8_t **buffers;
	uint32_t *sums;
	bool *inlined;
};

struct writeback {
	struct list dirty_files, eager_files;
	struct list writing, written; /* batches; the first in the order of their serials */
	uint64_t serial;
	uint64_t fresh_pages, batched_pages;
	uint64_t unflushed_pages; /* written since the publisher last looked, and not published by others */
	unsigned moves, throttled;
	nanos dirty_since;
	bool start_all, stopping;
	struct task *starter, *publisher;
	struct waitq starter_work, publisher_work, written_some, progress;
};

/* Takes the cached pages of the extent's range, none of them busy, into a batch on `round`. Never sleeps. */
struct batch *batch_make(struct data *data, struct file *file, const struct extent *extent, bool in_place,
			 struct list *round);
/* Sends all batches of the round to the disk, and empties it. */
void batches_submit(struct data *data, struct list *round);
void batch_promote(struct batch *batch);
bool batch_durable(const struct batch *batch);
/* Publishes the file's batches, as far as they are durable. */
MUST_USE int batches_publish(struct data *data, struct file *file);
void batch_abandon(struct batch *batch); /* after the store has failed */

/* Adds the deletion of a block's inline items to `txn`. */
void inline_delete(struct txn *txn, uint64_t inode, uint64_t index);

/*
 * A batch is one range of pages on its way to the disks: made, written, durable, published. It has a part for each
 * copy. A block is in at most one batch, and a file's batches are published in the order in which they were made.
 */
#pragma once

#include "write/writer.h"

enum { BATCH_BLOCKS_MAX = 2048 };

struct batch_part {
	uint64_t written; /* see struct request */
	uint32_t failed;
	unsigned refusals; /* how often this device has failed to write it */
	uint32_t request_count;
	struct batch_request *requests;
};

struct batch {
	struct link in_file, in_stage, in_plug;
	struct writer *writer;
	struct file *file;
	uint64_t serial;
	struct copies copies;
	struct batch_part parts[COPY_MAPS];
	unsigned in_place;	    /* the maps that have those blocks already; the others' are held */
	bool is_move;		    /* the contents stay as they are, and so do the other maps */
	bool heals;		    /* it is a move that began in place */
	bool adds;		    /* it is a move to a map that lacks the blocks */
	struct move_result *result; /* of a move */
	bool has_intent;	    /* it overwrites what a crash could show */
	bool no_new_sums;	    /* blocks that have no checksum get none */
	uint16_t old_tail, tail;
	uint64_t seek_cost;
	bool unlogged; /* some of its data is not in inline items */
	enum queue_class class;
	uint64_t size; /* the file's, when it was made */
	struct credit credit;
	unsigned pending; /* requests, and one more until it is submitted and summed */
	struct page **pages;
	uint8_t **buffers;
	uint32_t *sums;
	bool *inlined;
};

static inline uint32_t batch_blocks(const struct batch *batch)
{
	return (uint32_t)(batch->copies.end - batch->copies.first);
}

/*
 * Takes the cached pages of the range, none of them busy, into a batch on `plug`. The extents that are `in_place` are
 * as the file has them now. Never sleeps.
 */
struct batch *batch_make(struct writer *writer, struct file *file, const struct copies *copies, unsigned in_place,
			 bool is_move, struct list *plug);
/* Sends all batches of the round to the disk, and empties it. */
void batches_submit(struct writer *writer, struct list *plug);
void batch_promote(struct batch *batch);
bool batch_durable(const struct batch *batch); /* a part whose disk has failed counts: it never will be */
/* Raises, for each device, the count of writes that a flush must cover to make it so. */
void batch_mark_flushes(const struct batch *batch, uint64_t marks[DEVICES_MAX]);
void batch_expose(const struct batch *batch); /* the next frame of the log must not be durable before it is */
void batch_free(struct batch *batch);	      /* once it is written */

/* For a batch that is written. None of these sleeps. */

unsigned batch_failed_maps(const struct batch *batch);
/* Counts what went down with a member as failed, and has the pool remember at least `reach` blocks from each bad one.
 */
void batch_note_failure(struct batch *batch, unsigned copy, uint32_t reach);
/* Leaves it the first `blocks`, and puts the others in a batch of their own behind it. */
void batch_split(struct batch *batch, uint32_t blocks);
/* Writes that copy again, to these held blocks. It keeps its turn. */
void batch_redirect(struct batch *batch, const struct extent *extent);

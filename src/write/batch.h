/*
 * A batch is one range of a file's pages under writeback. It is made, written, flushed (durable), and at last
 * published. It has a part for each copy. A block is in at most one batch, and a file's batches are published in the
 * order in which they were made.
 *
 * New batches collect on a plug list, as in Linux's block layer, and are submitted together so that their intents share
 * one flush of the log.
 */
#pragma once

#include "write/writer.h"

enum { BATCH_BLOCKS_MAX = 2048 };

struct batch_part {
	uint64_t written;  /* see struct request */
	uint32_t failed;   /* blocks */
	unsigned refusals; /* how often the current device has failed to write this part */
	uint32_t request_count;
	struct batch_request *requests;
};

struct batch {
	struct link in_file, in_stage, in_plug;
	struct writer *writer;
	struct file *file;
	uint64_t serial;
	struct copies copies;
	uint64_t devices; /* a bit for each disk that it counts against: those that it was first meant for */
	uint64_t stream;  /* of its requests */
	struct batch_part parts[COPY_MAPS];
	unsigned in_place;	    /* the copies that are overwritten in place; the others go to new, held blocks */
	bool is_move;		    /* it writes existing data to one copy: to relocate, create or heal that */
	bool heals;		    /* a move that rewrites a bad copy, at first in place */
	bool adds;		    /* a move that creates a copy */
	bool may_stay;		    /* a move whose data is well off where it is, so a failed write is not redirected */
	struct move_result *result; /* of a move */
	bool has_intent;	    /* it overwrites blocks that would be visible after a crash */
	bool no_new_sums;	    /* blocks that have no checksum get none */
	uint16_t old_tail, tail;    /* of the extent, before and after: see struct extent */
	uint64_t seek_cost;
	bool unlogged; /* some of its data is not in inline items */
	enum queue_class class;
	struct cause cause;
	uint64_t size; /* of the file, when the batch was made */
	struct credit credit;
	unsigned pending; /* requests in flight, plus 1 until batches_submit is done with it */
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
 * Makes a batch of the range's cached pages, none of which may be busy, and adds it to `plug`. For the copies that are
 * `in_place`, `copies` has the file's current extents.
 */
struct batch *batch_make(struct writer *writer, struct file *file, const struct copies *copies, unsigned in_place,
			 bool is_move, struct list *plug);
/* Logs the intents of all batches on `plug`, starts their writes, and empties the list. */
void batches_submit(struct writer *writer, struct list *plug);
void batch_promote(struct batch *batch);       /* from the idle queue to the long one */
bool batch_durable(const struct batch *batch); /* parts on failed disks are ignored */
/* Raises each device's mark to the number of writes that a flush must cover to make the batch durable. */
void batch_mark_flushes(const struct batch *batch, uint64_t marks[DEVICES_MAX]);
void batch_expose(const struct batch *batch); /* makes the log flush this data before its next frame */
void batch_free(struct batch *batch);	      /* once it is written */

/* For a batch that is written. None of these sleeps. */

unsigned batch_failed_maps(const struct batch *batch);
/*
 * Marks the part as failed if its disk has failed before flushing it, or at all for a move. Otherwise records its bad
 * blocks in the pool, with at least `reach` blocks from the start of each bad range.
 */
void batch_note_failure(struct batch *batch, unsigned copy, uint32_t reach);
/* Shortens the batch to `blocks`, and puts the rest in a new batch right behind it. */
void batch_split(struct batch *batch, uint32_t blocks);
/* Writes the extent's copy again, to the extent's held blocks. The batch keeps its place in the order of publishing. */
void batch_redirect(struct batch *batch, const struct extent *extent);

/*
 * A batch is one extent's worth of pages on its way to the disk: made, written, durable, published.
 * A block is in at most one batch, and a file's batches are published in the order in which they were made.
 */
#pragma once

#include "write/writer.h"

enum { BATCH_BLOCKS_MAX = 2048 };

struct batch {
	struct link in_file, in_stage, in_round;
	struct writer *writer;
	struct file *file;
	uint64_t serial;
	struct extent extent;
	bool in_place, is_move;
	bool has_intent;   /* it overwrites what a crash could show */
	bool bare;	   /* blocks that have no checksum get none */
	uint16_t old_tail; /* of the extent that it overwrites */
	uint64_t gaps;
	bool unlogged; /* some of its data is not in inline items */
	enum queue_class class;
	uint64_t size; /* the file's, when it was made */
	struct credit credit;
	unsigned pending; /* requests, and one more until it is submitted and summed */
	uint64_t written; /* see struct request */
	uint32_t failed;
	unsigned refusals; /* how often this device has failed to write it */
	uint32_t request_count;
	struct batch_request *requests;
	struct page **pages;
	uint8_t **buffers;
	uint32_t *sums;
	bool *inlined;
};

/* With `in_place`, `extent` is as the file has it now. Takes the cached pages of the extent's range, none of them busy,
 * into a batch on `round`. Never sleeps. */
struct batch *batch_make(struct writer *writer, struct file *file, const struct extent *extent, bool in_place,
			 struct list *round);
/* Sends all batches of the round to the disk, and empties it. */
void batches_submit(struct writer *writer, struct list *round);
void batch_promote(struct batch *batch);
bool batch_durable(const struct batch *batch); /* or it never will be, since its disk has failed */
void batch_expose(const struct batch *batch);  /* the next frame of the log must not be durable before it is */
void batch_free(struct batch *batch);	       /* once it is written */

/* For a batch that is written. None of these sleeps. */

/* Counts what went down with a member as failed, and has the pool remember at least `reach` blocks from each bad one.
 */
void batch_note_failure(struct batch *batch, uint32_t reach);
/* Leaves it the first `blocks`, and puts the others in a batch of their own behind it. */
void batch_split(struct batch *batch, uint32_t blocks);
/* Writes it again, to these held blocks. It keeps its turn. */
void batch_redirect(struct batch *batch, const struct extent *extent);

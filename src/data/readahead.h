/*
 * Readahead. A read that goes on where another ended is part of a stream, and long work for the scheduler; any other
 * is short. A stream's window grows with what it has read, faster if it began at the start of the file, and all
 * windows share one budget. They are refilled in large pieces, since each piece costs a seek. The members of a stripe
 * group that are read together share one physical stream. Reads at a steady stride, and a directory's small files,
 * are followed too.
 */
#pragma once

#include "data/fetch.h"

/* One read, in blocks. */
struct demand {
	uint64_t first, count;
	struct reader reader;
	/* From readahead_classify. */
	struct fetch_order order;
	bool streamed;
	struct read_stream *stream;
};

struct readahead *readahead_create(void);
void readahead_destroy(struct readahead *readahead);
void readahead_forget(struct data *data);

void readahead_opened(struct data *data, struct file *file);
void readahead_closed(struct data *data, struct file *file);

void readahead_classify(struct data *data, struct file *file, struct demand *demand); /* never sleeps */
/* After the demand itself is on its way: starts reading what is likely to be asked for next. */
void readahead_follow(struct data *data, struct file *file, struct demand *demand);

/* Blocks that may be read ahead in all, and how many of those are left. */
uint64_t readahead_budget(const struct data *data);
uint64_t readahead_room(struct data *data, uint64_t wanted);

/* The class that a file's policy or its user's ionice dictates, or else `natural`. */
enum queue_class class_for(const struct inode *inode, const struct reader *reader, enum queue_class natural);

/* siblings.c: a directory's small files. */

#define SIBLING_BLOCKS_MAX BLOCKS_IN(MIB)

struct siblings {
	uint64_t directory, last; /* of the last small file that was read */
	uint64_t trigger, next;	  /* reading `trigger` fetches more, from `next` */
	uint64_t window, streak;
};

void siblings_follow(struct data *data, struct siblings *siblings, const struct inode *inode,
		     const struct demand *demand);

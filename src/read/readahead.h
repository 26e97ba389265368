/*
 * Readahead. Each pattern has a file of pure decisions: stream.h, stride.h, rows.h and siblings.h. This part tells them
 * of each read, and fetches what they ask for, as far as the budget goes. A read that is part of a pattern is long work
 * for the scheduler, and any other is short.
 */
#pragma once

#include "cache/fetch.h"
#include "read/requester.h"
#include "read/share.h"
#include "read/siblings.h"

#define READAHEAD_AUTO UINT64_MAX

enum { STREAMING_THREADS = 64 };

struct readahead_settings {
	uint64_t window_bytes; /* or READAHEAD_AUTO */
};

struct readahead {
	struct cache *cache;
	const struct readahead_settings *settings;
	struct list open_files; /* the large ones */
	uint64_t clock;
	struct census census;
	/* Threads that have read a stream lately. */
	struct streaming_thread {
		uint32_t thread;
		nanos until;
	} threads[STREAMING_THREADS];
	struct siblings siblings;
};

/* One read, in blocks. */
struct demand {
	uint64_t first, count;
	struct requester requester;
	/* From readahead_classify. */
	struct fetch_order order;
	bool streamed;
	struct read_stream *stream;
	/* From the cache: how many have a page, and how many of those were read ahead. */
	uint64_t present, foreseen;
};

void readahead_init(struct readahead *readahead, struct cache *cache, const struct readahead_settings *settings);
void readahead_forget(struct readahead *readahead); /* all that it has learnt */

/* Between these two the caller keeps a reference to the file. Neither sleeps. */
void readahead_opened(struct readahead *readahead, struct file *file);
void readahead_closed(struct readahead *readahead, struct file *file);

void readahead_classify(struct readahead *readahead, struct file *file, struct demand *demand); /* never sleeps */
/* After the demand itself is on its way: starts reading what is likely to be asked for next. */
void readahead_follow(struct readahead *readahead, struct file *file, struct demand *demand);

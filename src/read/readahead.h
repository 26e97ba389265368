/*
 * Readahead. Each pattern has a file of pure decisions: stream.h, stride.h, rows.h, series.h and neighbours.h. Each
 * guess answers for its cost: habit.h remembers how long earlier runs were, and how much was fetched for them in vain.
 * This part tells them of each read, and fetches what they ask for, as far as the budget goes. A read that is part of a
 * pattern is long work for the scheduler, and any other is short.
 */
#pragma once

#include "cache/fetch.h"
#include "read/neighbours.h"
#include "read/requester.h"
#include "read/series.h"
#include "read/stride.h"
#include "read/tracker.h"

#define READAHEAD_AUTO UINT64_MAX

enum { STRIDES_KEPT = 64, SERIES_KEPT = 16 };

struct readahead_settings {
	uint64_t window_bytes; /* or READAHEAD_AUTO */
};

/* Only a large file has this. */
struct file_reads {
	struct file *file;
	struct link open_link;
	bool unread;	 /* since it was opened */
	bool in_company; /* it and another were opened before either was read */
};

/* A stream, stride or series may go to another reader whenever its own sleeps. That can cost time, and nothing else. */
struct readahead {
	struct cache *cache;
	const struct readahead_settings *settings;
	struct list open_files; /* the large ones */
	uint64_t ids_given;
	struct stream_count active;
	struct habits habits;
	struct tracker tracker;
	struct stride strides[STRIDES_KEPT]; /* by thread and file */
	struct series series[SERIES_KEPT];   /* by directory */
	struct neighbours neighbours;
};

/* One read, in blocks. */
struct demand {
	uint64_t first, count;
	struct requester requester;
	/* From readahead_classify. */
	struct fetch_order order;
	bool streamed;
	struct read_stream *stream;
	struct stride *stride; /* if the read is part of its latest run */
	/* From the cache: how many have a page, and how many of those were read ahead. */
	uint64_t present, foreseen;
};

/* `readahead` is all zeros. */
void readahead_init(struct readahead *readahead, struct cache *cache, const struct readahead_settings *settings);
void readahead_forget(struct readahead *readahead); /* all that it has learnt */

/* Between these two the caller keeps a reference to the file. Neither sleeps. */
void readahead_opened(struct readahead *readahead, struct file *file);
void readahead_closed(struct readahead *readahead, struct file *file);

void readahead_classify(struct readahead *readahead, struct file *file, struct demand *demand); /* never sleeps */
/* After the demand itself is on its way: starts reading what is likely to be asked for next. */
void readahead_follow(struct readahead *readahead, struct file *file, struct demand *demand);

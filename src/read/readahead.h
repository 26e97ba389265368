/*
 * Readahead. Each access pattern has a module of pure decisions: stream.h (sequential), stride.h, rows.h (striped
 * data), series.h (one large file after another) and neighbours.h (small files). predictor.h tells them how long
 * earlier runs were, and how much readahead was wasted.
 *
 * This module reports each read to the patterns, and fetches what they ask for, within the memory budget. It also
 * classifies the read for the scheduler: long if it is large or belongs to a pattern, and otherwise short.
 */
#pragma once

#include "cache/fetch.h"
#include "read/neighbours.h"
#include "read/requester.h"
#include "read/series.h"
#include "read/stride.h"
#include "read/tracker.h"

#define READAHEAD_AUTO UINT64_MAX

enum { THREAD_STRIDES = 64, WOVEN_STRIDES = 16, STRIDES_KEPT = THREAD_STRIDES + WOVEN_STRIDES, SERIES_KEPT = 16 };

struct readahead_settings {
	uint64_t window_bytes; /* or READAHEAD_AUTO */
};

/* The readahead state of an open file that is not small; see small_file_blocks. */
struct file_reads {
	struct file *file;
	struct link open_link;
	bool unread;		 /* since it was opened */
	bool opened_with_others; /* it and another file were opened before either was read */
};

/*
 * Streams, strides and series live in fixed tables, so a reader that sleeps may find its entry reused for another. That
 * can make readahead useless, but never makes a read wrong.
 */
struct readahead {
	struct cache *cache;
	const struct readahead_settings *settings;
	struct list open_files; /* their file_reads */
	struct rows *rows;	/* NULL until striped data is read */

	/* readahead_forget zeros all from here on. */
	uint64_t ids_given;
	struct stream_count active;
	struct predictor predictor;
	struct tracker tracker;
	struct stride strides[STRIDES_KEPT]; /* first by thread and file; then those that are woven together */
	uint64_t woven_found;
	struct recent_records recent_records;
	struct series series[SERIES_KEPT]; /* by directory */
	struct neighbours neighbours;
};

/* One read that a program has asked for, as opposed to readahead. In blocks. */
struct demand {
	uint64_t first, count;
	struct requester requester;
	/* Set by readahead_classify. */
	struct fetch_order order;
	bool streamed;
	struct read_stream *stream;
	struct stride *stride; /* if the read is part of the stride's latest record */
	/* Set by the reader: how many blocks have a page, and how many of those pages came from readahead. */
	uint64_t present, prefetched;
};

void readahead_forget(struct readahead *readahead); /* drops all history; also call it before the first read */
void readahead_free(struct readahead *readahead);

/* Between these two the caller keeps a reference to the file. Neither sleeps. */
void readahead_opened(struct readahead *readahead, struct file *file);
void readahead_closed(struct readahead *readahead, struct file *file);

void readahead_classify(struct readahead *readahead, struct file *file, struct demand *demand); /* never sleeps */
/* Starts reading what is likely to be asked for next. Call it once the demand read is queued. */
void readahead_follow(struct readahead *readahead, struct file *file, struct demand *demand);

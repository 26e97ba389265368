/*
 * Which stream a read continues, and when a stream has ended. No program says so, but its threads show it: a stream
 * ends when its file is closed, or when its thread reads elsewhere and is not known to come back. An ended stream is
 * remembered for a while, and resumes if that was wrong. Pure; all sizes are in blocks.
 */
#pragma once

#include "read/stream.h"

enum { STREAMS_KEPT = 2048, THREADS_KEPT = 256 };

struct reading_thread {
	uint32_t id;
	struct read_stream *last;
	uint64_t jumps;	     /* from one stream to another */
	uint64_t absence;    /* the jumps that it took, the last time that it came back to a stream */
	unsigned loyalty;    /* rises when a jump comes back to a stream, and falls when it begins one */
	bool shares_disk;    /* its last stream did */
	nanos streams_until; /* it has read a stream lately */
};

/* Zero but for `ended` is no history. */
struct tracker {
	/* Told of each stream that ends, while its window is still set. */
	void (*ended)(struct tracker *, struct read_stream *);
	uint64_t clock;		/* ticks once for each read */
	struct map by_next;	/* inode, and next position */
	struct list live, past; /* each in the order of use */
	size_t taken;
	struct read_stream streams[STREAMS_KEPT];
	struct reading_thread threads[THREADS_KEPT];
};

struct tracked_read {
	uint64_t inode, directory;
	uint32_t thread;
	struct block_range range;
	uint64_t company; /* if its file was opened together with others: how many are open */
	bool disk_busy;	  /* with work that the tracker does not see */
};

struct reading_thread *tracker_thread(struct tracker *tracker, uint32_t id);

/* Returns the stream that the read is now a part of, and tells `habits` how that has grown. */
struct read_stream *tracker_note_read(struct tracker *tracker, struct habits *habits, const struct tracked_read *read);
/* A stream that has read nothing yet, and is expected to begin with `read`. */
struct read_stream *tracker_expect(struct tracker *tracker, const struct tracked_read *read);
void tracker_note_close(struct tracker *tracker, uint64_t inode); /* of its last descriptor */

/* A live stream of the file whose next position is in the range, or NULL. */
struct read_stream *tracker_find_live(const struct tracker *tracker, uint64_t inode, struct block_range range);
/* The position, no further than `end`, where the next live stream ahead of this one began. */
uint64_t tracker_next_start(const struct tracker *tracker, const struct read_stream *stream, uint64_t end);

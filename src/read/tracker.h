/*
 * Finds the stream that a read continues, and decides when a stream has ended: when its file is closed, or when its
 * thread jumps elsewhere and has no record of coming back. An ended stream is remembered for a while, and resumes if a
 * read continues it. Pure; all sizes are in blocks.
 */
#pragma once

#include "read/stream.h"

enum { STREAMS_KEPT = 2048, THREADS_KEPT = 256 };

struct reading_thread {
	uint32_t id;
	struct read_stream *last;
	uint64_t jumps;	       /* from one stream to another */
	uint64_t jumps_away;   /* the jumps between leaving a stream and coming back, the last time */
	unsigned return_score; /* rises when a jump returns to a stream, and falls when it begins one */
	bool shares_disk;      /* its last stream shared the disk with other work */
};

/* Set `ended`, and zero the rest. */
struct tracker {
	/* Called for each stream that ends, while its window is still set. */
	void (*ended)(struct tracker *, struct read_stream *);
	uint64_t clock;		/* ticks once for each read */
	struct map by_next;	/* all streams, by inode, direction and next position */
	struct list live, past; /* live and ended streams, the least recently used first */
	size_t taken;
	struct read_stream streams[STREAMS_KEPT];
	struct reading_thread threads[THREADS_KEPT];
};

struct tracked_read {
	uint64_t inode, directory;
	uint32_t thread;
	struct block_range range;
	uint64_t opened_together; /* how many files are open, if this one was opened together with others; or 0 */
	uint64_t seek_blocks;	  /* see costs.h */
	bool disk_busy;		  /* with work that the tracker does not see */
};

/* Returns the stream that the read begins or continues, and reports its growth to the predictor. */
struct read_stream *tracker_note_read(struct tracker *tracker, struct predictor *predictor,
				      const struct tracked_read *read);
void tracker_note_close(struct tracker *tracker, uint64_t inode); /* of its last descriptor */

/* Whether a stream of the file that may well go on has its next position in the range. */
bool tracker_reads_near(const struct tracker *tracker, uint64_t inode, struct block_range range);
/* Where the next live stream ahead of this one began, or `end` if that is nearer. */
uint64_t tracker_next_start(const struct tracker *tracker, const struct read_stream *stream, uint64_t end);

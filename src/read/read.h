/* Reading a file's contents. These functions take the inode's locks themselves. */
#pragma once

#include "read/history.h"
#include "read/prefetch.h"

#define TRANSFER_BYTES_MAX MIB /* of one read or write */

#define READ_COUNTERS(X)                                                                      \
	X(cache_hits, "blocks asked for that an earlier read or write had left in the cache") \
	X(readahead_hits, "blocks asked for that had been read ahead, or were on their way")  \
	X(cache_misses, "blocks asked for that had to be fetched")

struct read_stats {
	READ_COUNTERS(COUNTER_FIELD)
};

struct reader {
	struct cache *cache;
	struct readahead readahead;
	struct prefetches prefetches;
	struct bursts bursts;
	struct history history;
	struct read_stats stats;
};

void reader_open(struct reader *reader, struct cache *cache, const struct readahead_settings *settings);

/* Receives the bytes in one call, straight from the cache, with the volume's lock dropped. It may alter `vectors`. */
typedef void read_sink(void *context, struct iovec *vectors, int count);

/* Returns how many bytes `sink` got: fewer only at the end of the file. After an error it was not called. */
MUST_USE int64_t reader_read(struct reader *reader, struct inode *inode, const struct requester *requester,
			     uint64_t offset, uint64_t bytes, read_sink *sink, void *context);

/* The next data or hole at or after `offset`; -ENXIO as lseek(2) says. */
MUST_USE int64_t seek_data_or_hole(struct cache *cache, struct inode *inode, uint64_t offset, bool hole);

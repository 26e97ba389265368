/*
 * Reads that have nothing in common but that they are known early, and so can be sorted: those of a prefetch, and
 * bursts.
 *
 * The kernel does not pass posix_fadvise(WILLNEED) on. It sends ordinary reads, hundreds at once, while the program
 * goes on. As short work they would go in their order of arrival, ahead of everybody else's. But a thread that waits
 * for its buffered reads has only a few under way, so the reads of a thread with more are taken for a burst, and are
 * long work. The thread can be waiting only for the last of them, and only if it has stopped sending more.
 */
#pragma once

#include "cache/fetch.h"
#include "read/requester.h"

/* Readahead, writeback and asynchronous direct I/O that the kernel may have outstanding. */
enum { KERNEL_BACKGROUND_REQUESTS = 512 };

/* The scheduler's stream for a read by that page holder, or by a burst if it is 0. */
uint64_t scattered_stream(unsigned holder, const struct inode *inode, uint64_t block);

enum { ADVISERS_KEPT = 64 };

/* The short buffered reads that are under way. Zero is none. */
struct bursts {
	struct map threads;
	unsigned reads;
	struct adviser {
		uint32_t thread;
		nanos until;
	} advisers[ADVISERS_KEPT]; /* threads that have lately sent a burst */
};

/* One read's part in that. */
struct burst_read {
	struct sender *sender; /* NULL if it does not count */
	uint64_t number;
	bool sorted;  /* it belongs to a burst */
	bool patient; /* as in struct request: it may well begin the thread's next one */
};

/* Call these three in turn for each read. This one may change `order`, and never sleeps. */
struct burst_read burst_begin(struct bursts *bursts, const struct requester *requester, const struct inode *inode,
			      uint64_t block, nanos now, struct fetch_order *order);
/* Once the pages are being fetched. Makes the read short again if its thread seems to be waiting for it. */
void burst_watch(struct bursts *bursts, const struct burst_read *read, struct cache *cache, struct file *file,
		 uint64_t count, struct page **pages, struct fetch_order *order);
void burst_end(struct bursts *bursts, const struct burst_read *read);

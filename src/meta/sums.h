/*
 * The checksums of a file's data. Each written block has a *fine* one. Those take a thousandth of the data, which no
 * cache holds for a whole disk. So each chunk of 32 blocks also has a *summary*, a checksum of its fine checksums, and
 * a read that takes in the whole chunk needs only that.
 *
 * Invariant: a summary is 0, for none, or else summary_of the chunk's fine checksums. Both change in one transaction.
 * Changes need the inode's `mapping` mutex.
 */
#pragma once

#include "meta/meta.h"

#define ALL_SUMMARIZED UINT64_MAX /* for `summarized` in the volume's record */

/* Each gets a number for each block, or for each chunk; 0 where there is none. */
MUST_USE int sums_read(struct meta *meta, uint64_t inode, uint64_t first, uint64_t count, uint32_t *sums);
MUST_USE int summaries_read(struct meta *meta, uint64_t inode, uint64_t first_chunk, uint64_t count, uint32_t *sums);
bool sums_are_cached(struct meta *meta, uint64_t inode, uint64_t block); /* the fine one of that block; never sleeps */

/*
 * Adds the new checksums and their summaries to `txn`; NULL removes them. A transaction does not see its own changes,
 * so it may call this only once for each file.
 */
MUST_USE int sums_write(struct meta *meta, struct txn *txn, uint64_t inode, uint64_t first, uint64_t count,
			const uint32_t *sums);
/*
 * Whether sums_write of that range would do without the disk. If not, this starts reading the nodes that it needs.
 * Never sleeps.
 */
bool sums_prefetch(struct meta *meta, uint64_t inode, uint64_t first, uint64_t count);
void sums_await(struct meta *meta, uint64_t inode, uint64_t first, uint64_t count); /* waits for those nodes */

/* Adds the summary item that covers `block` to `txn`, unless the tree has it as it should be. */
MUST_USE int sums_summarize(struct meta *meta, struct txn *txn, uint64_t inode, uint64_t block);

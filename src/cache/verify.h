/*
 * The verifier reads copies of file data past the cache, and compares them with their checksums. Reads, moves, scrub,
 * crash recovery and fsck all go through it, so they agree on what is bad. It alone counts and logs what it finds.
 *
 * A disk takes many seconds to fail a read, so the verifier holds no lock while it reads what may fail. What it has
 * found then is only a suspicion, since the file may have changed. verify_confirm makes it a verdict.
 */
#pragma once

#include "cache/cache.h"

/* One extent, on its way from the disk into memory of its own. Zero is none. */
struct extent_read {
	struct extent extent;
	struct transfers transfers;
	uint8_t *bytes;
	uint32_t *sums; /* of each block as it was read; 0 if it could not be */
};

/* `how` gives the class, stream and effort. */
void extent_read_start(struct extent_read *read, struct pool *pool, const struct extent *extent, struct transfers how);
void extent_read_finish(struct extent_read *read); /* waits for the disk, and computes `sums` */
/* The checksums of a file's run within a finished read of a whole stretch of the disk. */
const uint32_t *extent_read_sums(struct extent_read *read, const struct extent *run);
void extent_read_free(struct extent_read *read);

/* What is known of one block. Each field but the checksums has a bit for each copy. */
struct block_verdict {
	uint32_t sum;		  /* on record, or 0 */
	uint32_t seen[COPY_MAPS]; /* of what a copy gave */
	uint8_t read;		  /* it gave something */
	uint8_t unreadable;	  /* it failed, or was skipped with the bad area around it */
	uint8_t outage;		  /* it failed because its whole disk did, which says nothing of the block */
	uint8_t retried;	  /* it was asked for this very block, since no other copy had it */
	bool changing;		  /* see verify_is_changing: what the disks hold means nothing */
};

static inline unsigned verdict_matching(const struct block_verdict *block, uint32_t sum)
{
	unsigned maps = 0;
	EACH_COPY (copy, block->read)
		maps |= block->seen[copy] == sum ? 1U << copy : 0;
	return maps;
}

/* Without a checksum, whatever can be read counts as good. */
static inline unsigned verdict_good(const struct block_verdict *block)
{
	return block->sum ? verdict_matching(block, block->sum) : block->read;
}

static inline unsigned verdict_bad(const struct block_verdict *block)
{
	return block->changing ? 0 : (block->read | block->unreadable) & ~verdict_good(block);
}

enum { VERIFY_BLOCKS_MAX = INTENT_BLOCKS };

/* A range of a file that is being verified. The caller sets the first fields, and zeros the rest. */
struct verification {
	struct cache *cache;
	struct inode *inode;
	enum queue_class class;
	uint64_t stream;
	bool salvages;	/* where no copy is good, every block is tried, however large the bad area */
	bool unchanged; /* the caller has its own proof that the blocks have not been written, so nothing is read twice
			 */

	struct copies copies;
	struct block_verdict *blocks;
	uint8_t *bytes[COPY_MAPS];
	struct bytes reads; /* pointers to those under way */
};

static inline uint32_t verify_count(const struct verification *range)
{
	return (uint32_t)(range->copies.end - range->copies.first);
}

/* Looks up the front of [first, end): a hole, or up to VERIFY_BLOCKS_MAX blocks. `copies.end` says how far it goes. */
MUST_USE int verify_begin(struct verification *range, uint64_t first, uint64_t end);
void verify_end(struct verification *range); /* frees; the range may then begin again */

/* Reads the blocks of those copies of which nothing is known yet. Many ranges may be started before one is waited for.
 */
void verify_start(struct verification *range, unsigned maps, enum effort effort);
void verify_wait(struct verification *range);
/* Takes over what a reader has seen of one block: a checksum, or with 0 a failure. */
void verify_note(struct verification *range, uint32_t index, unsigned copy, uint32_t seen, bool outage);

/*
 * Judges those copies, and reads the others wherever one of those is bad or the block has no checksum. The range may
 * have become shorter. It returns with the inode's `mapping` held, also on failure, so that the verdicts stay true.
 */
MUST_USE int verify_confirm(struct verification *range, unsigned maps);
/* Whether the block is being overwritten, or lives in the tree. With `mapping` held. */
bool verify_is_changing(const struct verification *range, uint64_t logical);
/* Counts what is bad in those copies against their disks, logs it, and reports blocks that no copy has as damage. */
void verify_report(const struct verification *range, unsigned maps);
/* The next blocks, from `*end` on, that are bad in this copy and good in another. Both count from the range's start. */
bool verify_next_repairable(const struct verification *range, unsigned copy, uint32_t *first, uint32_t *end);

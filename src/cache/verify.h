/*
 * The verifier reads copies of file data past the cache, and compares them with their checksums. Scrub, crash recovery
 * and fsck use it directly, and reads and moves once a block has failed in fetch.c. So they all agree on what is bad.
 * It alone counts and logs what it finds.
 *
 * A disk takes many seconds to fail a read. So once a read has failed, the other copies and the retries are read before
 * the file's `mapping` is taken; after a mere mismatch they are read with it held. What is found without that mutex is
 * only a suspicion, since the file may have changed. verify_confirm makes it a verdict.
 */
#pragma once

#include "cache/cache.h"

/* A read of one extent into a private buffer. */
struct extent_read {
	struct extent extent;
	struct transfers transfers;
	uint8_t *bytes;
	uint32_t *sums; /* of each block as it was read; 0 if it could not be */
};

/* `how` gives the class, stream and effort. */
void extent_read_start(struct extent_read *read, struct pool *pool, const struct extent *extent, struct transfers how);
void extent_read_finish(struct extent_read *read); /* waits for the disk, and computes `sums` */
/* The checksums of one file's `run`, within a finished read that may cover several files. */
const uint32_t *extent_read_sums(struct extent_read *read, const struct extent *run);
void extent_read_free(struct extent_read *read);

/* What is known of one block. Each field but the checksums has a bit for each copy. */
struct block_verdict {
	uint32_t sum;		  /* the stored checksum, or 0 */
	uint32_t seen[COPY_MAPS]; /* the checksum of what each copy returned */
	uint8_t read;		  /* the read succeeded */
	uint8_t unreadable;	  /* the read failed, or was skipped as part of a bad area */
	uint8_t outage;		  /* the whole disk failed, which says nothing about the block */
	uint8_t retried;	  /* it was read with more than EFFORT_LEAST, so another try is useless */
	uint8_t distrusted;	  /* on a member whose blocks count only if they match a checksum */
	bool changing;		  /* see verify_is_changing, or it awaits recovery: a mismatch means nothing */
};

static inline unsigned verdict_matching(const struct block_verdict *block, uint32_t sum)
{
	unsigned maps = 0;
	EACH_COPY (copy, block->read)
		maps |= block->seen[copy] == sum ? 1U << copy : 0;
	return maps;
}

/* Without a checksum, whatever can be read from a trusted member counts as good. */
static inline unsigned verdict_good(const struct block_verdict *block)
{
	return block->sum ? verdict_matching(block, block->sum) : (unsigned)(block->read & ~block->distrusted);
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
	bool salvages;	/* where no copy is good, try every block, however large the bad area */
	bool unchanged; /* the caller knows that the blocks are not being written, so nothing is read twice */

	struct copies copies;
	struct block_verdict *blocks;
	uint8_t *bytes[COPY_MAPS];
	struct bytes reads; /* pointers to the extent_reads in flight */
};

static inline uint32_t verify_count(const struct verification *range)
{
	return (uint32_t)(range->copies.end - range->copies.first);
}

/* Looks up the front of [first, end): a hole, or up to VERIFY_BLOCKS_MAX blocks. `copies.end` says how far it goes. */
MUST_USE int verify_begin(struct verification *range, uint64_t first, uint64_t end);
void verify_end(struct verification *range); /* frees; the range may then begin again */

/* Starts reading the copies in `maps`, except for blocks with a known result. Many ranges may be in flight at once. */
void verify_start(struct verification *range, unsigned maps, enum effort effort);
void verify_wait(struct verification *range);
/* Records the result of a read that the caller did itself: the block's checksum, or 0 for a failure. */
void verify_note(struct verification *range, uint32_t index, unsigned copy, uint32_t seen, bool outage);

/*
 * Reaches verdicts on the copies in `maps`, and reads the other copies wherever one of these is bad or the block has no
 * checksum. The range may become shorter. Returns with the inode's `mapping` held, even on failure, so that the
 * verdicts stay true.
 */
MUST_USE int verify_confirm(struct verification *range, unsigned maps);
/* Whether the block is being overwritten, or has inline items. Then it need not match its checksum. */
bool verify_is_changing(const struct verification *range, uint64_t logical);
/* Sets `*maps` to the copies that match an intent of the block, and not its checksum. */
MUST_USE int verify_match_intents(struct store *store, uint64_t inode, uint64_t logical,
				  const struct block_verdict *block, unsigned *maps);
/* Counts and logs the errors of the copies in `maps`, and reports blocks with no good copy as damage. */
void verify_report(const struct verification *range, unsigned maps);
/*
 * Finds the next range, from `*end` on, that is bad in this copy and good in another. `*first` and `*end` are relative
 * to the start of `range`.
 */
bool verify_next_repairable(const struct verification *range, unsigned copy, uint32_t *first, uint32_t *end);

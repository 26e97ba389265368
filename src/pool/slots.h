/*
 * The steps that put a checkpoint on the members: stamps first, then one slot after the other. Each step is durable
 * when it returns, and has reported its failure. The store keeps them in order, and runs one checkpoint at a time.
 * Stamps and slots have spare places, which take over from bad blocks.
 */
#pragma once

#include "pool/pool.h"

/*
 * Stamps the mirrors, which flushes their new nodes too, and each member that was written to. One that sleeps is left
 * for a later checkpoint, unless this is the `last`.
 */
MUST_USE int pool_stamp_members(struct pool *pool, uint64_t generation, bool last);
/* Stamps every member with a generation that no checkpoint has yet. */
MUST_USE int pool_stamp_ahead(struct pool *pool, uint64_t generation);
void pool_renew_stamps(struct pool *pool, unsigned device); /* at the next checkpoint, even if it is not written to */
/* Writes an encoded checkpoint to that slot of every mirror. */
MUST_USE int pool_write_slot(struct pool *pool, const struct bytes *image, unsigned slot);

/* Whether the slot held something other than the newest checkpoint when the pool was assembled. */
bool pool_slot_was_stale(const struct pool *pool, unsigned device, unsigned slot);
/*
 * A killed daemon may have left what we recovered in the drives' caches, and a power cut may have left a slot behind
 * whose nodes we take for free. This puts both right, before anything else is written. An empty image only flushes.
 */
MUST_USE int pool_level_slots(struct pool *pool, const struct bytes *recovered);
/* For a member whose size stays the same. One of the two may lie on a bad block. */
MUST_USE int pool_rewrite_labels(struct pool *pool, const struct label *label);
/*
 * Gives the checkpoints on a member that is no mirror the lowest generation, and flushes the disk. They can then never
 * pass for the volume's state, and still tell where the member's old zones lie.
 */
MUST_USE int pool_outdate_slots(struct pool *pool, unsigned device);
/* Of a member that is no mirror any more. A failure is only logged. */
void pool_erase_slots(struct pool *pool, unsigned device);

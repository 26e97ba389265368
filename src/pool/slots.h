/*
 * The steps that write a checkpoint to the members: first the stamps, then one slot, then the other. Each step is
 * durable when it returns, and has reported any failure to failure.h. The store calls them in order, for one checkpoint
 * at a time. Stamps and slots have alternate locations, which are used when a block goes bad.
 */
#pragma once

#include "pool/pool.h"

/*
 * Stamps the mirrors, which also flushes their new nodes, and every member that was written to. A member that is spun
 * down waits for a later checkpoint, unless this is the `last` before unmounting.
 */
MUST_USE int pool_stamp_members(struct pool *pool, uint64_t generation, bool last);
/* Stamps every member, and records nothing: for a mount's mark, or one generation ahead as the fence of absence.h. */
MUST_USE int pool_stamp_all(struct pool *pool, uint64_t generation);
void pool_renew_stamps(struct pool *pool, unsigned device); /* at the next checkpoint, even if it is not written to */
/* Writes an encoded checkpoint to that slot of every mirror. The second slot goes with the backups. */
MUST_USE int pool_write_slot(struct pool *pool, const struct bytes *image, unsigned slot);

/* Whether the slot held something other than the newest checkpoint when the pool was assembled. */
bool pool_slot_was_stale(const struct pool *pool, unsigned device, unsigned slot);
/*
 * Call before the first write of a mount. A killed daemon may have left the recovered state in the drives' caches, so
 * this flushes them. A power cut may have left an older checkpoint in a slot, whose nodes we are about to reuse, so
 * this overwrites such slots with `recovered`, unless that is empty. The backups are not read at assembly, so
 * they are always written, with the second slot.
 */
MUST_USE int pool_equalize_slots(struct pool *pool, const struct bytes *recovered);
/* Rewrites all labels of a member whose size stays the same. One of those at its ends may lie on a bad block. */
MUST_USE int pool_rewrite_labels(struct pool *pool, const struct label *label);
/*
 * Gives the checkpoints on a member that is no mirror the lowest generation, and flushes the disk. They can then never
 * pass for the volume's state, and still tell where the member's old zones lie.
 */
MUST_USE int pool_outdate_slots(struct pool *pool, unsigned device);
/* Erases the checkpoints on a member that is no longer a mirror. A failure is only logged. */
void pool_erase_slots(struct pool *pool, unsigned device);

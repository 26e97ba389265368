/*
 * Running degraded, without a member, and taking that member back.
 *
 * Every member carries a stamp: the generation of the last checkpoint that needs its contents. One whose stamp is lower
 * than the checkpoint expects is outdated. When a member fails or is missing, the next checkpoint marks it as left out,
 * records its own generation as the member's epoch, and keeps no mirror on it. Then comes the fence: every other member
 * gets a stamp one generation ahead. No sync returns until both steps are durable. Therefore:
 * - every mirror that the newest checkpoint names holds all that was acknowledged;
 * - a mirror that was left out is recognised as outdated beside any member that went on;
 * - a left-out member has a stamp beyond its epoch only if it was written without the others (split brain).
 *
 * A member that comes back is not a mirror at first. Its blocks were not touched, and every write that it missed has
 * unmapped its copy, so its file data is valid wherever the tree points. The same holds for a member that the user gave
 * up.
 */
#pragma once

#include "pool/pool.h"

static inline bool pool_has_unrecorded_changes(const struct pool *pool)
{
	return pool->changes != pool->recorded_changes;
}

/* Whether some absent member is not yet marked as left out. */
bool pool_has_unmarked_absence(const struct pool *pool);
/* For the checkpoint of that generation: marks absent members as left out, and unmarks those that are back. */
void pool_mark_absences(struct pool *pool, uint64_t generation);
/* Call once that checkpoint is durable, with the pool's `changes` as it saw them. Writes the fence if one is due. */
MUST_USE int pool_absences_recorded(struct pool *pool, uint64_t generation, uint64_t changes);

/* Whether a disk of this size, whose newest stamp is `stamp`, holds what the volume expects of that member. */
MUST_USE int member_check_disk(const struct member_record *record, const char *name, uint64_t blocks, uint64_t stamp,
			       struct error *error);
/* Prepares the present members that are marked as left out, so that the next checkpoint can unmark them. */
MUST_USE int pool_prepare_returns(struct pool *pool);

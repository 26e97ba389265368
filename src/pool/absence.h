/*
 * Going on without a member, and taking it in again.
 *
 * A checkpoint marks a member that has failed or is missing as left out, with that checkpoint's generation as its
 * epoch, and has no mirror on it. Then a fence follows: all other members get a stamp one generation ahead. Until
 * both are durable no sync returns. So:
 * - every mirror that the newest checkpoint names has all that was acknowledged;
 * - a mirror that was left out is refused as outdated beside any member that went on;
 * - a member that was left out has a stamp beyond its epoch only if it too has gone on, without the others.
 *
 * A member that comes back is no mirror. Its blocks were not touched, and every write that it missed has unmapped its
 * copy, so its file data is valid wherever the tree points. The same holds for a member that the user gave up.
 */
#pragma once

#include "pool/pool.h"

static inline bool pool_has_unrecorded_changes(const struct pool *pool)
{
	return pool->changes != pool->recorded_changes;
}

/* Whether a member is missing or has failed, and is not marked yet. */
bool pool_has_unmarked_absence(const struct pool *pool);
/* Marks those, and unmarks the members that are back, for the checkpoint of that generation. */
void pool_mark_absences(struct pool *pool, uint64_t generation);
/* That checkpoint is durable. Writes the fence, if `changes`, their count when it was made, needs one. */
MUST_USE int pool_absences_recorded(struct pool *pool, uint64_t generation, uint64_t changes);

/* Whether a disk of this size, whose newest stamp is `stamp`, holds what the volume expects of that member. */
MUST_USE int member_check_disk(const struct member_record *record, const char *name, uint64_t blocks, uint64_t stamp,
			       struct error *error);
/* Readies the present members that were left out for the next checkpoint, which takes them in. */
MUST_USE int pool_prepare_returns(struct pool *pool);

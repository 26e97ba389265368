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
 * Each mount of a pool starts by giving every member its mark (format/lineage.h). So a disk of a clone that has been
 * mounted is recognised, whatever its generation.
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

/* How a disk's stamp relates to a state of the volume. */
enum member_fit {
	FIT_CURRENT,
	FIT_OUTDATED, /* it lacks writes that the state relies on */
	FIT_AHEAD,    /* it has seen later checkpoints, so the state is outdated */
	FIT_DIVERGED, /* each was written without the other */
};

enum member_fit member_fit(const struct member_record *record, const struct stamp *state, const struct stamp *stamp);
bool stamps_may_agree(const struct stamp *one, const struct stamp *other); /* of two members: they have not diverged */
/*
 * Whether the disk is of a clone that goes by another UUID than `volume` has. A member may have missed a change of the
 * UUID, but then it is current, which a clone's disk cannot be.
 */
bool member_is_of_clone(const struct member_record *record, const struct label *volume, const struct label *label,
			enum member_fit fit);
MUST_USE int member_check_size(const struct member_record *record, const struct disk *disk, struct error *error);
/* Explains FIT_DIVERGED of the disk `odd`, beside the disk `other`. */
int member_refuse_diverged(const char *odd, const char *other, struct error *error);
/* Prepares the present members that are marked as left out, so that the next checkpoint can unmark them. */
MUST_USE int pool_prepare_returns(struct pool *pool);

#include "pool/absence.h"

#include "pool/failure.h"
#include "pool/slots.h"

static bool is_unmarked(const struct pool *pool, unsigned device)
{
	return pool_member_is_absent(pool, device) && !(pool->members[device].record.flags & MEMBER_LEFT_OUT);
}

bool pool_has_unmarked_absence(const struct pool *pool)
{
	return pool_select(pool, is_unmarked);
}

void pool_mark_absences(struct pool *pool, uint64_t generation)
{
	for (unsigned device = 0; device < pool->device_count; device++) {
		struct member *member = &pool->members[device];
		if (is_unmarked(pool, device)) {
			member->record.flags |= MEMBER_LEFT_OUT;
			member->record.epoch = generation;
		} else if (member->returning && pool_member_works(pool, device)) {
			member->record.flags &= (uint8_t)~MEMBER_LEFT_OUT;
		}
	}
}

int pool_absences_recorded(struct pool *pool, uint64_t generation, uint64_t changes)
{
	if (changes == pool->recorded_changes)
		return 0;
	for (unsigned device = 0; device < pool->device_count; device++)
		pool->members[device].returning = false;
	int result = runtime_keeps(pool->runtime, SAFEGUARD_FENCE) ? pool_stamp_all(pool, generation + 1) : 0;
	if (!result)
		pool->recorded_changes = changes;
	return result;
}

/*
 * A power cut leaves a stamp at most one generation ahead of the slots. A mount that leaves a member out writes two
 * checkpoints before its stamps get its mark.
 */
enum { STAMP_LEAD = 1, MARK_LAG = 2 };

enum member_fit member_fit(const struct member_record *record, const struct stamp *state, const struct stamp *stamp)
{
	bool left_out = record->flags & MEMBER_LEFT_OUT || record->state == MEMBER_LOST;
	enum kinship kinship = stamp_kinship(stamp, state, MARK_LAG);
	if (kinship == KIN_DIVERGED || (left_out && stamp->generation > record->epoch))
		return FIT_DIVERGED;
	bool later_mount = kinship == KIN_NEWER && lineage_mark(&stamp->lineage) != lineage_mark(&state->lineage);
	if (later_mount || stamp->generation > state->generation + STAMP_LEAD)
		return FIT_AHEAD;
	return stamp->generation < record->generation ? FIT_OUTDATED : FIT_CURRENT;
}

bool stamps_may_agree(const struct stamp *one, const struct stamp *other)
{
	return stamp_kinship(one, other, MARK_LAG) != KIN_DIVERGED ||
	       stamp_kinship(other, one, MARK_LAG) != KIN_DIVERGED;
}

bool member_is_of_clone(const struct member_record *record, const struct label *volume, const struct label *label,
			enum member_fit fit)
{
	return memcmp(label_uuid(volume), label_uuid(label), UUID_BYTES) != 0 &&
	       (fit != FIT_CURRENT || record->state == MEMBER_LOST);
}

int member_check_size(const struct member_record *record, const struct disk *disk, struct error *error)
{
	return disk->blocks >= record->blocks
		       ? 0
		       : error_set(error, -EINVAL, "%s is too small: its volume needs %" PRIu64 " bytes", disk->name,
				   record->blocks * BLOCK_BYTES);
}

int member_refuse_diverged(const char *odd, const char *other, struct error *error)
{
	return error_set(
		error, -ESTALE,
		"%.110s does not belong with %.110s: they were each written without the other, as clones or in a "
		"degraded mount. Connect the right disk. Each may have files that the other lacks, so read "
		"each alone with -o degraded,ro before you erase either",
		odd, other);
}

/* The checkpoints of a former mirror name blocks that are about to be reused, so they must never count again. */
int pool_prepare_returns(struct pool *pool)
{
	int result = 0;
	for (unsigned device = 0; device < pool->device_count && !result; device++) {
		struct member *member = &pool->members[device];
		if (!pool_member_works(pool, device) || !(member->record.flags & MEMBER_LEFT_OUT))
			continue;
		member->returning = true;
		pool->changes++;
		result = pool_outdate_slots(pool, device);
		if (result)
			result = pool_fail_member(pool, device, result, "its old checkpoints cannot be rewritten");
		else
			log_line("%s is back, and is taken in again", pool_device_name(pool, device));
	}
	return result;
}

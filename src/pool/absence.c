#include "pool/absence.h"

#include "pool/failure.h"
#include "pool/slots.h"

static bool is_unmarked(const struct pool *pool, unsigned device)
{
	return pool_member_is_absent(pool, device) && !(pool->members[device].record.flags & MEMBER_LEFT_OUT);
}

bool pool_has_unmarked_absence(const struct pool *pool)
{
	for (unsigned device = 0; device < pool->device_count; device++)
		if (is_unmarked(pool, device))
			return true;
	return false;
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
	int result = runtime_keeps(pool->runtime, SAFEGUARD_FENCE) ? pool_stamp_ahead(pool, generation + 1) : 0;
	if (!result)
		pool->recorded_changes = changes;
	return result;
}

int member_check_disk(const struct member_record *record, const char *name, uint64_t blocks, uint64_t stamp,
		      struct error *error)
{
	if (blocks < record->blocks)
		return error_set(error, -EINVAL, "%s is too small: its volume needs %" PRIu64 " bytes", name,
				 record->blocks * BLOCK_BYTES);
	if (stamp < record->generation)
		return error_set(error, -ESTALE,
				 "%s is an outdated copy: it has generation %" PRIu64 ", and the volume needs %" PRIu64
				 "; connect the disk that it was copied from instead",
				 name, stamp, record->generation);
	bool left_out = record->flags & MEMBER_LEFT_OUT || record->state == MEMBER_LOST;
	if (left_out && stamp > record->epoch)
		return error_set(error, -ESTALE,
				 "%.200s and the rest of the volume were each written without the other, so each may "
				 "have files that the other lacks; mount each alone with -o degraded,ro and copy what "
				 "you need before you erase either",
				 name);
	return 0;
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

#include "pool/absence.h"

#include "pool/failure.h"
#include "pool/labels.h"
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

int pool_check_return(const struct pool *pool, unsigned device, const char *name, uint64_t stamp, struct error *error)
{
	const struct member_record *record = &pool->members[device].record;
	if (stamp <= record->epoch)
		return 0;
	return error_set(error, -ESTALE,
			 "%s and the rest of the volume were each written without the other; mount one of them with "
			 "-o degraded, and add the other anew with platterfs device add -f",
			 name);
}

/* The checkpoints of a former mirror name blocks that are about to be reused. Erasing them also empties its cache. */
int pool_prepare_returns(struct pool *pool)
{
	int result = 0;
	for (unsigned device = 0; device < pool->device_count && !result; device++) {
		struct member *member = &pool->members[device];
		if (!pool_member_works(pool, device) || !(member->record.flags & MEMBER_LEFT_OUT))
			continue;
		member->returning = true;
		pool->changes++;
		result = slots_erase(member->queue, &member->label);
		if (result)
			result = pool_fail_member(pool, device, result, "its old checkpoints cannot be erased");
		else
			log_line("%s is back, and is taken in again", pool_device_name(pool, device));
	}
	return result;
}

#include "pool/blame.h"

#include "pool/bad.h"
#include "pool/labels.h"

bool pool_blame_blocks(struct pool *pool, unsigned device, uint64_t block, uint32_t blocks, const char *what)
{
	if (!pool_member_works(pool, device) || pool_queue(pool, device)->outage ||
	    blocks_write(pool_queue(pool, device), PROBE_BLOCK, 1, NULL) || !pool_member_works(pool, device) ||
	    !pool_remember_bad(pool, address_of(device, block), blocks))
		return false;
	log_line("%s: cannot write %s at block %" PRIu64 "; that place is not used again",
		 pool_device_name(pool, device), what, block);
	return true;
}

uint64_t pool_good_blocks(const struct pool *pool, unsigned device, uint64_t block, uint64_t most)
{
	uint64_t address = address_of(device, block);
	const struct bad_range *range = pool_next_bad(pool, address);
	return range ? MIN(most, MAX(range->start, address) - address) : most;
}

void pool_note_early_damage(struct pool *pool, unsigned device, bool used_backup_label)
{
	struct member *member = &pool->members[device];
	uint64_t fixed = label_log_block(&member->label);
	if (pool_good_blocks(pool, device, 0, fixed) == fixed) {
		member->record.errors.reads += member->queue->stats.errors;
		member->record.errors.checksums += used_backup_label && !member->queue->stats.errors;
	}
	member->label_damaged = used_backup_label && pool_good_blocks(pool, device, 0, 1);
	if (member->label_damaged)
		log_line("%s: its label is damaged; a copy is used", pool_device_name(pool, device));
}

#include "maint/backups.h"

#include "fs/background.h"
#include "place/place.h"
#include "pool/backups.h"
#include "pool/blame.h"
#include "store/zones.h"

static unsigned areas_lacking(const struct fs *fs, unsigned device)
{
	if (!pool_member_awake(fs->pool, device) || !space_device_takes_pinned(&fs->space, device) ||
	    pool_a_mirror_sleeps(fs->pool))
		return 0;
	const struct member_record *record = pool_member_record(fs->pool, device);
	unsigned areas = backup_areas_possible(&fs->pool->label, record->blocks) & ~record->backup_areas;
	EACH_BACKUP_AREA (area, areas) {
		uint64_t first = backup_area_block(area), end = first + BACKUP_AREA_BLOCKS;
		if (space_first_fixed(&fs->space, device, first, end) < end ||
		    pool_good_blocks(fs->pool, device, first, BACKUP_AREA_BLOCKS) < BACKUP_AREA_BLOCKS)
			areas &= ~(1U << area);
	}
	return areas;
}

bool backups_are_lacking(const struct fs *fs)
{
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		if (areas_lacking(fs, device))
			return true;
	return false;
}

/* Holds all of the area, or nothing. */
static bool hold_area(struct fs *fs, uint64_t start, struct extent *held)
{
	struct place_request request = {.purpose = PLACE_AT, .blocks = BACKUP_AREA_BLOCKS, .goal = start};
	if (place(&fs->placer, &request, held))
		return false;
	if (held->length < BACKUP_AREA_BLOCKS)
		space_release(&fs->space, held);
	return held->length == BACKUP_AREA_BLOCKS;
}

/* The area is made empty before a checkpoint records it, so that no file data is ever taken for a backup. */
static void add_area(struct fs *fs, unsigned device, unsigned area)
{
	struct store *store = &fs->store;
	struct extent run = {.start = address_of(device, backup_area_block(area)), .length = BACKUP_AREA_BLOCKS}, held;
	if (!hold_area(fs, run.start, &held) && (fs_evacuate(fs, &run) || !hold_area(fs, run.start, &held)))
		return;
	mutex_lock(fs->runtime, &store->checkpointing);
	if (!store_refusal(store) && pool_member_works(fs->pool, device))
		pool_write_backup_labels(fs->pool, pool_device_label(fs->pool, device), 1U << area, true);
	space_release(&fs->space, &held);
	if (!store_refusal(store) && areas_lacking(fs, device) >> area & 1) {
		pool_add_backup_area(fs->pool, device, area);
		space_refresh(&fs->space);
		(void)!store_checkpoint_held(store); /* a failure sticks to the store */
	}
	mutex_unlock(fs->runtime, &store->checkpointing);
}

void backups_complete(struct fs *fs)
{
	mutex_lock(fs->runtime, &fs->maintaining);
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		EACH_BACKUP_AREA (area, areas_lacking(fs, device))
			if (!task_is_cancelled(fs->runtime))
				add_area(fs, device, area);
	mutex_unlock(fs->runtime, &fs->maintaining);
}

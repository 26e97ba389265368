/* Puts files on the volume's list of damaged files (fs/health.h), so that `platterfs status` names them afterwards. */
#include "check/checker.h"
#include "fs/health.h"

static bool has_room(struct checker *checker)
{
	if (!checker->damaged_listed)
		ITEM_EACH (checker, item, items_of(ITEM_DAMAGE, 0))
			checker->damaged_listed++;
	return checker->damaged_listed++ < DAMAGED_FILES_MAX;
}

void list_as_damaged(struct checker *checker, uint64_t inode, struct damage_record *record)
{
	const struct key scrub_key = item_key(ITEM_SCRUB, 0, 0), key = item_key(ITEM_DAMAGE, 0, inode);
	struct scrub_record scrub;
	struct damage_record old;
	struct inode_record file;
	if (inode_find(checker, inode, &file) && inode_is_kept(&file))
		return;
	RECORD_LOAD(checker, scrub_key, scrub, &scrub);
	bool known = RECORD_FIND(checker, key, damage, &old);
	if (!known && !has_room(checker)) {
		scrub.overflow = scrub.number + 1;
		RECORD_PUT(checker, scrub_key, scrub, &scrub);
		return;
	}
	for (unsigned index = 0; known && index < old.count; index++)
		record->count =
			(uint8_t)intervals_set(record->ranges, record->count, DAMAGE_RANGES, old.ranges[index], true);
	struct runtime *runtime = checker->store.runtime;
	time_t now = runtime->wall_time(runtime).tv_sec;
	record->time = known ? old.time : (uint64_t)MAX(now, 1);
	record->scrub = scrub.number;
	char buffer[PATH_MAX];
	const char *path = path_of(checker, inode, buffer);
	damage_set_path(record, path ? path : "");
	RECORD_PUT(checker, key, damage, record);
}

void list_lost_data(struct checker *checker)
{
	TABLE_EACH_IN (&checker->with_lost_data, ALL_KEYS, at, NULL, 0) {
		struct damage_record record = {.device = DEVICES_MAX};
		ITEM_EACH (checker, item, items_of(ITEM_LOST, at.high)) {
			struct lost_record lost;
			RECORD_OF(lost, &lost, &item);
			record.count = (uint8_t)intervals_set(record.ranges, record.count, DAMAGE_RANGES,
							      (struct interval){lost.first, lost.end}, true);
		}
		if (record.count)
			list_as_damaged(checker, at.high, &record);
	}
}

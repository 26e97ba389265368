#include "fs/health.h"

#include "base/text.h"
#include "meta/extents.h"
#include "pool/describe.h"

#include <stdio.h>

static struct damaged_file *find_file(const struct fs *fs, uint64_t inode)
{
	return HOLDER(map_find(&fs->health->files, (struct key){0, inode}), struct damaged_file, node);
}

bool health_is_damaged(const struct fs *fs, uint64_t inode)
{
	return find_file(fs, inode) != NULL;
}

static struct damaged_file *first_file_from(const struct fs *fs, uint64_t inode)
{
	return HOLDER(map_ceiling(&fs->health->files, (struct key){0, inode}), struct damaged_file, node);
}

static struct damaged_file *add_file(struct fs *fs, uint64_t inode, struct damage_record record)
{
	struct damaged_file *file = allocate(sizeof(*file));
	file->record = record;
	map_insert(&fs->health->files, &file->node, (struct key){0, inode});
	return file;
}

static uint64_t wall_seconds(const struct fs *fs)
{
	time_t seconds = fs->runtime->wall_time(fs->runtime).tv_sec;
	return (uint64_t)MAX(seconds, 1);
}

/* Ranges */

/* `ranges` are sorted and disjoint. If they are one too many for the record, the two closest are merged. */
static void set_ranges(struct damage_record *record, struct damage_range *ranges, unsigned count)
{
	if (count > DAMAGE_RANGES) {
		unsigned closest = 1;
		for (unsigned index = 2; index < count; index++)
			if (ranges[index].first - ranges[index - 1].end <
			    ranges[closest].first - ranges[closest - 1].end)
				closest = index;
		ranges[closest].first = ranges[closest - 1].first;
		memmove(&ranges[closest - 1], &ranges[closest], (count-- - closest) * sizeof(*ranges));
	}
	memset(record->ranges, 0, sizeof(record->ranges));
	memcpy(record->ranges, ranges, count * sizeof(*ranges));
	record->count = (uint8_t)count;
}

static void add_range(struct damage_record *record, struct damage_range added)
{
	struct damage_range ranges[DAMAGE_RANGES + 1];
	const struct damage_range *old = record->ranges, *end = old + record->count;
	unsigned count = 0;
	while (old < end && old->end < added.first)
		ranges[count++] = *old++;
	for (; old < end && old->first <= added.end; old++)
		added = (struct damage_range){MIN(old->first, added.first), MAX(old->end, added.end)};
	ranges[count++] = added;
	while (old < end)
		ranges[count++] = *old++;
	set_ranges(record, ranges, count);
}

static void remove_range(struct damage_record *record, struct damage_range removed)
{
	struct damage_range ranges[DAMAGE_RANGES + 1];
	unsigned count = 0;
	for (const struct damage_range *old = record->ranges; old < record->ranges + record->count; old++) {
		if (old->first < removed.first)
			ranges[count++] = (struct damage_range){old->first, MIN(old->end, removed.first)};
		if (old->end > removed.end)
			ranges[count++] = (struct damage_range){MAX(old->first, removed.end), old->end};
	}
	set_ranges(record, ranges, count);
}

static bool same_ranges(const struct damage_record *one, const struct damage_record *other)
{
	return !memcmp(one->ranges, other->ranges, sizeof(one->ranges));
}

/* The list */

void health_save(struct fs *fs)
{
	struct health *health = fs->health;
	struct txn txn = {0};
	if (health->scrub_unsaved && !budget_admit(&fs->store, item_bytes(sizeof(health->scrub)), ADMIT_CHANGE)) {
		TXN_PUT(&txn, item_key(ITEM_SCRUB, 0, 0), scrub, &health->scrub);
		health->scrub_unsaved = false;
		store_commit(&fs->store, &txn);
	}
	for (uint64_t next = 0; first_file_from(fs, next); next++) {
		struct damaged_file *file = first_file_from(fs, next);
		next = file->node.key.low;
		if (!file->unsaved)
			continue;
		if (budget_admit(&fs->store, item_bytes(sizeof(struct damage_record)), ADMIT_GROWTH))
			return;
		/* The file may have left the list while that slept. */
		if (!(file = find_file(fs, next)))
			continue;
		TXN_PUT(&txn, item_key(ITEM_DAMAGE, 0, next), damage, &file->record);
		file->unsaved = false;
		store_commit(&fs->store, &txn);
	}
}

static bool has_room_for(const struct fs *fs, uint64_t inode)
{
	return fs->health->files.count < DAMAGED_FILES_MAX || find_file(fs, inode);
}

static bool inode_is_gone(struct fs *fs, uint64_t number)
{
	struct item item;
	return store_get(&fs->store, item_key(ITEM_INODE, number, 0), &item) == -ENOENT;
}

static void set_path(struct damage_record *record, const char *path)
{
	size_t length = strlen(path);
	bool cut = length > DAMAGE_PATH_MAX;
	(void)snprintf(record->path, sizeof(record->path), "%s%s", cut ? "..." : "",
		       cut ? path + length - (DAMAGE_PATH_MAX - strlen("...")) : path);
}

void health_note_damage(struct fs *fs, uint64_t inode, struct damage_range blocks, unsigned device)
{
	struct scrub_record *scrub = &fs->health->scrub;
	struct damaged_file *file = find_file(fs, inode);
	bool news = !file || file->record.scrub != scrub->number;
	char *path = news && has_room_for(fs, inode) ? fs_path(fs, inode) : NULL;
	if (news && inode_is_gone(fs, inode)) {
		free(path);
		return;
	}
	if (has_room_for(fs, inode)) {
		file = find_file(fs, inode);
		file = file ? file : add_file(fs, inode, (struct damage_record){.time = wall_seconds(fs)});
		struct damage_record before = file->record;
		add_range(&file->record, blocks);
		file->record.device = (uint16_t)device;
		file->record.scrub = scrub->number;
		if (path)
			set_path(&file->record, path);
		file->unsaved |= news || !same_ranges(&before, &file->record);
	} else if (scrub->overflow != scrub->number + 1) {
		scrub->overflow = scrub->number + 1;
		fs->health->scrub_unsaved = true;
	}
	free(path);
	health_save(fs);
}

void health_keep(struct fs *fs, uint64_t inode)
{
	struct damaged_file *file = find_file(fs, inode);
	if (file && file->record.scrub != fs->health->scrub.number) {
		file->record.scrub = fs->health->scrub.number;
		file->unsaved = true;
	}
}

void health_forget(struct fs *fs, struct txn *txn, uint64_t inode)
{
	struct damaged_file *file = find_file(fs, inode);
	if (!file)
		return;
	txn_delete(txn, item_key(ITEM_DAMAGE, 0, inode));
	map_remove(&fs->health->files, &file->node);
	free(file);
}

/* Called when blocks get new contents or none. A move counts too, since only blocks that read well are moved. */
static void note_cure(struct meta *meta, struct txn *txn, const struct inode *inode, uint64_t first, uint64_t end)
{
	struct fs *fs = CONTAINER_OF(meta, struct fs, meta);
	struct damaged_file *file = find_file(fs, inode->number);
	if (!file || first >= end)
		return;
	struct damage_record before = file->record;
	remove_range(&file->record, (struct damage_range){first, end});
	if (!file->record.count || (!inode->record.blocks && !(inode->record.flags & INODE_HAS_LOST)))
		health_forget(fs, txn, inode->number);
	else if (!file->unsaved && !same_ranges(&before, &file->record))
		TXN_PUT(txn, item_key(ITEM_DAMAGE, 0, inode->number), damage, &file->record);
}

/* The device of the first mapped block in the range, preferably one that works; or DEVICES_MAX. */
static unsigned device_to_blame(struct fs *fs, const struct inode *inode, struct damage_range blocks)
{
	struct copies copies;
	for (; blocks.first < blocks.end && !copies_find(&fs->meta, inode, blocks.first, blocks.end, &copies);
	     blocks.first = copies.end) {
		unsigned at_hand = copies_online(&copies, fs->pool);
		if (copies.maps)
			return (unsigned)__builtin_ctzll(copies_devices(&copies, at_hand ? at_hand : ALL_MAPS));
	}
	return DEVICES_MAX;
}

/* Logs the failure. It lists the file only if the disk works: the files of an absent disk return with it. */
static void report_damage(struct cache *cache, struct inode *inode, uint64_t offset, uint64_t bytes, const char *cause)
{
	struct fs *fs = CONTAINER_OF(cache, struct fs, cache);
	struct damage_range blocks = {BLOCKS_IN(offset), divide_up(offset + bytes, BLOCK_BYTES)};
	unsigned device = device_to_blame(fs, inode, blocks);
	bool mapped = device < DEVICES_MAX;
	char *path = fs_path(fs, inode->number);
	char *name = name_escape(path ? path : "a deleted file");
	log_line("%s (inode %" PRIu64 "): %s at offset %" PRIu64 ", %" PRIu64 " bytes%s%s", name, inode->number, cause,
		 offset, bytes, mapped ? ", on " : "", mapped ? pool_describe(fs->pool, device).text : "");
	free(name);
	free(path);
	if (!mapped || pool_member_works(fs->pool, device))
		health_note_damage(fs, inode->number, blocks, device);
}

/* Scrubs */

void health_begin_scrub(struct fs *fs)
{
	struct scrub_record *scrub = &fs->health->scrub;
	*scrub = (struct scrub_record){.number = scrub->number + 1,
				       .last = scrub->last,
				       .current = {.time = wall_seconds(fs)},
				       .overflow = scrub->overflow};
	fs->health->scrub_unsaved = true;
}

/* Data that never reached a disk is invisible to scrub, so such a file stays on the list. */
static bool has_lost_data(struct fs *fs, uint64_t inode)
{
	struct item item;
	return store_seek(&fs->store, ITEM_LOST, inode, 0, &item) != -ENOENT;
}

static void forget_unseen(struct fs *fs)
{
	for (uint64_t next = 0; first_file_from(fs, next); next++) {
		next = first_file_from(fs, next)->node.key.low;
		bool stays = has_lost_data(fs, next);
		const struct damaged_file *file = find_file(fs, next);
		struct txn txn = {0};
		if (file && !stays && file->record.scrub != fs->health->scrub.number)
			health_forget(fs, &txn, next);
		if (store_refusal(&fs->store))
			txn_abandon(&txn);
		else
			store_commit(&fs->store, &txn);
	}
}

void health_end_scrub(struct fs *fs)
{
	struct scrub_record *scrub = &fs->health->scrub;
	/* Damaged metadata may have hidden files from this scrub, so then it clears none. */
	if (!scrub->current.metadata_damage) {
		forget_unseen(fs);
		scrub->overflow = scrub->overflow > scrub->number ? scrub->overflow : 0;
	}
	*scrub = (struct scrub_record){.number = scrub->number, .last = scrub->current, .overflow = scrub->overflow};
	scrub->last.time = wall_seconds(fs);
	fs->health->scrub_unsaved = true;
	health_save(fs);
}

/* Mounting */

void health_open(struct fs *fs)
{
	struct item item;
	struct damage_record record;
	fs->health = allocate(sizeof(*fs->health));
	fs->meta.remapped = note_cure;
	fs->cache.report_damage = report_damage;
	if (store_get(&fs->store, item_key(ITEM_SCRUB, 0, 0), &item) || scrub_decode(&fs->health->scrub, &item))
		fs->health->scrub = (struct scrub_record){0};
	/* fsck may have removed a file since. */
	for (uint64_t next = 0; !store_seek(&fs->store, ITEM_DAMAGE, 0, next, &item); next = item.key.low + 1)
		if (!damage_decode(&record, &item) && !inode_is_gone(fs, item.key.low))
			add_file(fs, item.key.low, record);
}

void health_close(struct fs *fs)
{
	for (struct damaged_file *file; fs->health && (file = first_file_from(fs, 0)); free(file))
		map_remove(&fs->health->files, &file->node);
	free(fs->health);
}

#include "fs/health.h"

#include "meta/extents.h"
#include "pool/describe.h"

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

/* Marks the blocks as damaged, or as sound. Returns whether that changed the record. */
static bool set_damaged(struct damage_record *record, struct interval blocks, bool damaged)
{
	struct damage_record before = *record;
	record->count = (uint8_t)intervals_set(record->ranges, record->count, DAMAGE_RANGES, blocks, damaged);
	memset(record->ranges + record->count, 0, (size_t)(DAMAGE_RANGES - record->count) * sizeof(*record->ranges));
	return memcmp(before.ranges, record->ranges, sizeof(before.ranges)) != 0;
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

void health_note_damage(struct fs *fs, uint64_t inode, struct interval blocks, unsigned device)
{
	struct scrub_record *scrub = &fs->health->scrub;
	struct damaged_file *file = find_file(fs, inode);
	bool unlisted = !file || file->record.scrub != scrub->number; /* since the last scrub began */
	char *path = unlisted && has_room_for(fs, inode) ? fs_path(fs, inode) : NULL;
	if (unlisted && inode_is_gone(fs, inode)) {
		free(path);
		return;
	}
	if (has_room_for(fs, inode)) {
		file = find_file(fs, inode);
		file = file ? file : add_file(fs, inode, (struct damage_record){.time = wall_seconds(fs)});
		file->unsaved |= set_damaged(&file->record, blocks, true) || unlisted;
		file->record.device = (uint16_t)device;
		file->record.scrub = scrub->number;
		if (path)
			damage_set_path(&file->record, path);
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
static void note_remapped(struct meta *meta, struct txn *txn, const struct inode *inode, uint64_t first, uint64_t end)
{
	struct fs *fs = CONTAINER_OF(meta, struct fs, meta);
	struct damaged_file *file = find_file(fs, inode->number);
	if (!file || first >= end)
		return;
	bool changed = set_damaged(&file->record, (struct interval){first, end}, false);
	if (!file->record.count || (!inode->record.blocks && !(inode->record.flags & INODE_HAS_LOST)))
		health_forget(fs, txn, inode->number);
	else if (!file->unsaved && changed)
		TXN_PUT(txn, item_key(ITEM_DAMAGE, 0, inode->number), damage, &file->record);
}

/* The device of the first mapped block in the range, preferably one that works; or DEVICES_MAX. */
static unsigned device_to_blame(struct fs *fs, const struct inode *inode, struct interval blocks)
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
	struct interval blocks = {BLOCKS_IN(offset), divide_up(offset + bytes, BLOCK_BYTES)};
	unsigned device = device_to_blame(fs, inode, blocks);
	bool mapped = device < DEVICES_MAX;
	char *name = fs_path_for_log(fs, inode->number);
	log_line("%s (inode %" PRIu64 "): %s at offset %" PRIu64 ", %" PRIu64 " bytes%s%s", name, inode->number, cause,
		 offset, bytes, mapped ? ", on " : "", mapped ? pool_describe(fs->pool, device).text : "");
	free(name);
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
	fs->meta.remapped = note_remapped;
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
	if (fs->health)
		map_free_nodes(&fs->health->files);
	free(fs->health);
}

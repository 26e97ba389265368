/* Formatting, mounting and unmounting. */
#include "base/text.h"
#include "fs/background.h"
#include "store/members.h"

#include <unistd.h>

/* About what a small file takes in the tree, with room for its successor. */
enum { INODE_COST_BYTES = 2048 };

struct fs_options fs_options_default(void)
{
	uint64_t memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	return (struct fs_options){
		.kernel_readahead_bytes = READAHEAD_AUTO,
		.sched = SCHED_SETTINGS_DEFAULT,
		.data = {.cache_bytes = CLAMP(round_down(memory_bytes / 8, MIB), CACHE_BYTES_MIN, GIB),
			 .readahead_bytes = READAHEAD_AUTO,
			 .cache_policy = CACHE_ATCA},
	};
}

static void close_disks(struct disk **disks, unsigned count)
{
	for (unsigned index = 0; index < count; index++)
		disks[index]->close(disks[index]);
}

static void commit_root(struct store *store, const struct caller *owner)
{
	struct timespec now = store->runtime->wall_time(store->runtime);
	struct volume_record volume = {ROOT_INODE + 1, 1, store->runtime->random(store->runtime)};
	struct inode_record root = {
		.mode = S_IFDIR | 0755,
		.uid = owner->uid,
		.gid = owner->gid,
		.links = 2,
		.atime = now,
		.mtime = now,
		.ctime = now,
		.btime = now,
		.parent = ROOT_INODE,
		.next_cookie = FIRST_COOKIE,
	};
	struct txn txn = {0};
	TXN_PUT(&txn, item_key(ITEM_VOLUME, 0, 0), volume, &volume);
	TXN_PUT(&txn, item_key(ITEM_INODE, ROOT_INODE, 0), inode, &root);
	store_commit(store, &txn);
}

int fs_format(struct runtime *runtime, struct disk **disks, unsigned count, const struct format_settings *settings,
	      const struct caller *owner, struct error *error)
{
	struct store *store = allocate(sizeof *store);
	int result = store_format(runtime, disks, count, settings, error);
	result = result ? result : store_open(store, runtime, disks, count, &(struct store_settings){0}, error);
	if (result) {
		close_disks(disks, count);
	} else {
		error_set(error, -EIO, "cannot write to %s%s", disks[0]->name, count > 1 ? " or another member" : "");
		result = store_begin_writing(store);
		if (!result)
			commit_root(store, owner);
		int closed = store_close(store);
		result = result ? result : closed;
	}
	free(store);
	return result;
}

static void report_damage(struct data *data, struct inode *inode, uint64_t offset, uint64_t bytes, const char *cause)
{
	char *path = fs_path(CONTAINER_OF(data, struct fs, data), inode->number);
	char *name = name_escape(path ? path : "a deleted file");
	log_line("%s (inode %" PRIu64 "): %s at offset %" PRIu64 ", %" PRIu64 " bytes", name, inode->number, cause,
		 offset, bytes);
	free(name);
	free(path);
}

static int finish_truncations(struct fs *fs)
{
	struct item item;
	int result;
	for (uint64_t next = 0; !(result = store_seek(&fs->store, ITEM_TRUNCATE, 0, next, &item));
	     next = item.key.low + 1) {
		struct inode *inode;
		result = inode_get(&fs->meta, item.key.low, &inode);
		if (result)
			return result == -ESTALE ? store_damaged(&fs->store, item.key) : result;
		result = S_ISREG(inode->record.mode) ? data_finish_truncate(&fs->data, inode)
						     : store_damaged(&fs->store, item.key);
		inode_put(&fs->meta, inode);
		if (result)
			return result;
	}
	return result == -ENOENT ? 0 : result;
}

static const char *volume_name(const struct fs *fs)
{
	const struct member *member = fs->store.members;
	while (!member->disk)
		member++;
	return member->disk->name;
}

static int explain(struct fs *fs, int result, struct error *error)
{
	if (fs->store.damaged)
		return error_set(error, result, "%s: its metadata is damaged; run fsck.platterfs", volume_name(fs));
	return error_set(error, result, "%s: %s", volume_name(fs), strerror(-result));
}

static int begin_writing(struct fs *fs, struct error *error)
{
	int missing = store_missing_member(&fs->store);
	if (missing >= 0)
		return error_set(error, -EROFS,
				 "device %d is missing; `platterfs device remove --missing` makes the volume writable",
				 missing);
	for (const struct member *member = fs->store.members; member < fs->store.members + DEVICES_MAX; member++) {
		if (member->disk && member->disk->read_only)
			return error_set(error, -EROFS, "%s is open read-only", member->disk->name);
		if (member->disk && member->label.read_only_compatible & ~(uint64_t)FEATURES_READ_ONLY_KNOWN)
			return error_set(error, -EROFS,
					 "%s has a feature that this platterfs can only read; mount with -o ro",
					 member->disk->name);
	}
	int result = store_begin_writing(&fs->store);
	result = result ? result : finish_truncations(fs);
	result = result ? result : fs_find_orphans(fs);
	if (result)
		return explain(fs, result, error);
	fs->stopping = false;
	fs->committer = fs->runtime->spawn(fs->runtime, "committer", run_committer, fs);
	fs->reaper = fs->runtime->spawn(fs->runtime, "reaper", run_reaper, fs);
	return 0;
}

static int end_writing(struct fs *fs)
{
	if (!fs->committer)
		return store_end_writing(&fs->store);
	fs_finish_deletions(fs);
	fs->stopping = true;
	waitq_wake(fs->runtime, &fs->store.activity);
	waitq_wake(fs->runtime, &fs->reaper_work);
	fs->runtime->join(fs->runtime, fs->committer);
	fs->runtime->join(fs->runtime, fs->reaper);
	fs->committer = fs->reaper = NULL;
	waitq_wake(fs->runtime, &fs->reaper_idle);
	int synced = fs_sync(fs);
	space_save_hints(&fs->space);
	int ended = store_end_writing(&fs->store);
	return synced ? synced : ended;
}

static int open_layers(struct fs *fs)
{
	int result = space_open(&fs->space, &fs->store);
	result = result ? result : meta_open(&fs->meta, &fs->space);
	if (result)
		return result;
	data_open(&fs->data, &fs->meta, &fs->options.data);
	fs->data.report_damage = report_damage;
	struct inode *root;
	result = inode_get(&fs->meta, ROOT_INODE, &root);
	if (result == -ESTALE || (!result && (!S_ISDIR(root->record.mode) || !root->record.links)))
		return store_damaged(&fs->store, item_key(ITEM_INODE, ROOT_INODE, 0));
	/* The root keeps this reference. */
	return result ? result : data_recover(&fs->data);
}

int fs_mount(struct runtime *runtime, struct disk **disks, unsigned count, const struct fs_options *options,
	     struct fs **mounted, struct error *error)
{
	struct fs *fs = allocate(sizeof *fs);
	fs->runtime = runtime;
	fs->options = *options;
	struct store_settings settings = {
		.read_only = options->read_only,
		.degraded = options->degraded,
		.table_bytes = options->table_bytes,
		.sched = &fs->options.sched,
	};
	int result = store_open(&fs->store, runtime, disks, count, &settings, error);
	if (result) {
		close_disks(disks, count);
		free(fs);
		return result;
	}
	fs->options.read_only |= store_missing_member(&fs->store) >= 0;
	result = open_layers(fs);
	if (result)
		explain(fs, result, error);
	else if (!fs->options.read_only)
		result = begin_writing(fs, error);
	if (result)
		fs_unmount(fs);
	else
		*mounted = fs;
	return result;
}

int fs_unmount(struct fs *fs)
{
	/* The kernel sends no forgets at the end, so files that were deleted while open are still here. */
	if (fs->reaper)
		for (struct map_node *node = map_ceiling(&fs->meta.inodes, KEY_FIRST); node;) {
			struct key next = key_after(node->key);
			fs_forget(fs, node->key.low, UINT64_MAX);
			node = map_ceiling(&fs->meta.inodes, next);
		}
	int result = end_writing(fs);
	if (fs->data.cache)
		data_close(&fs->data);
	meta_close(&fs->meta);
	space_close(&fs->space);
	int closed = store_close(&fs->store);
	bytes_free(&fs->doomed);
	free(fs);
	return result ? result : closed;
}

int fs_retune(struct fs *fs, const struct fs_options *options, struct error *error)
{
	struct fs_options wanted = *options;
	int result = 0;
	gate_enter(fs->runtime, &fs->retuning);
	if (wanted.read_only && fs->committer && (result = end_writing(fs)))
		explain(fs, result, error);
	if (!wanted.read_only && !fs->committer)
		result = begin_writing(fs, error);
	if (!result)
		fs->options = wanted;
	fs->options.read_only = !fs->committer;
	data_retune(&fs->data);
	waitq_wake(fs->runtime, &fs->store.activity);
	gate_leave(fs->runtime, &fs->retuning);
	return result;
}

void fs_statfs(struct fs *fs, struct statvfs *statistics)
{
	const struct checkpoint *state = &fs->store.state;
	fs_finish_deletions(fs);
	uint64_t available = space_available(&fs->space) + fs->space.freed_blocks + zones_spare_blocks(&fs->space);
	uint64_t added_nodes = checkpoint_node_count(state) - state->zones[0].nodes;
	uint64_t total = added_nodes * BLOCKS_IN(fs->store.label.node_bytes) * state->mirror_count;
	for (unsigned device = 0; device < state->member_count; device++)
		total += state->members[device].state == MEMBER_ACTIVE ? fs->space.devices[device].usable : 0;
	available = MIN(available, total);
	uint64_t free_inodes = available * (BLOCK_BYTES / INODE_COST_BYTES);
	*statistics = (struct statvfs){
		.f_bsize = BLOCK_BYTES,
		.f_frsize = BLOCK_BYTES,
		.f_blocks = total,
		.f_bfree = available,
		.f_bavail = available,
		.f_files = fs->meta.volume.inodes + free_inodes,
		.f_ffree = free_inodes,
		.f_favail = free_inodes,
		.f_namemax = NAME_BYTES_MAX,
	};
}

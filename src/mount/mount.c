#include "mount/mount.h"

#include "cache/loans.h"
#include "catalogue/keeper.h"
#include "fs/background.h"
#include "fs/discard.h"
#include "fs/health.h"
#include "fs/purge.h"
#include "learn/learner.h"
#include "maint/devices.h"
#include "maint/drainer.h"
#include "maint/outdated.h"
#include "maint/resilverer.h"
#include "maint/resume.h"
#include "maint/summarizer.h"
#include "meta/sums.h"
#include "mount/admission.h"
#include "pool/members.h"
#include "repair/census.h"
#include "repair/rebuilder.h"
#include "sched/standby.h"
#include "write/inline.h"
#include "write/recover.h"
#include "write/resize.h"
#include "write/ssd_cache.h"

static void commit_root(struct store *store, const struct caller *owner, const struct format_settings *settings)
{
	struct timespec now = store->runtime->wall_time(store->runtime);
	struct volume_record volume = {ROOT_INODE + 1, 1, store->runtime->random(store->runtime), ALL_SUMMARIZED};
	struct inode_record root = {
		.mode = S_IFDIR | 0755,
		.uid = owner->uid,
		.gid = owner->gid,
		.links = 2,
		.flags = INODE_COPIES_GIVEN | (settings->keep_seconds ? INODE_KEEP_GIVEN : 0),
		.atime = now,
		.mtime = now,
		.ctime = now,
		.btime = now,
		.parent = ROOT_INODE,
		.policy = {.more_copies = (uint8_t)(MAX(settings->copies, 1) - 1),
			   .keep_seconds = settings->keep_seconds},
		.next_cookie = FIRST_COOKIE,
	};
	struct txn txn = {0};
	TXN_PUT(&txn, item_key(ITEM_VOLUME, 0, 0), volume, &volume);
	TXN_PUT(&txn, item_key(ITEM_INODE, ROOT_INODE, 0), inode, &root);
	if (settings->keep_seconds)
		TXN_PUT(&txn, item_key(ITEM_KEPT, 0, 0), kept, &(struct kept_record){0});
	store_commit(store, &txn);
}

int fs_format(struct runtime *runtime, struct disk **disks, unsigned count, const struct format_settings *settings,
	      const struct caller *owner, struct error *error)
{
	struct store *store = allocate(sizeof *store);
	int result = store_format(runtime, disks, count, settings, error);
	result = result ? result : store_open(store, runtime, disks, count, &(struct store_settings){0}, error);
	if (result) {
		disks_close(disks, count);
	} else {
		error_set(error, -EIO, "cannot write to %s%s", disks[0]->name, count > 1 ? " or another member" : "");
		result = store_begin_writing(store);
		if (!result)
			commit_root(store, owner, settings);
		int closed = store_close(store);
		result = result ? result : closed;
	}
	free(store);
	return result;
}

static int finish_truncation(struct fs *fs, const struct item *item)
{
	struct truncate_record record;
	struct inode *inode = NULL, *heir = NULL;
	int result = truncate_decode(&record, item) ? -ESTALE : inode_get(&fs->meta, item->key.low, &inode);
	/* The heir may have been purged before it had all its blocks. */
	if (!result && record.heir && (result = inode_get(&fs->meta, record.heir, &heir)) == -ESTALE)
		result = 0;
	if (!result && (!S_ISREG(inode->record.mode) || (heir && (heir == inode || !S_ISREG(heir->record.mode)))))
		result = -ESTALE;
	result = result ? result : resize_finish_truncate(&fs->writer, inode, heir);
	inode_put(&fs->meta, inode);
	inode_put(&fs->meta, heir);
	return result == -ESTALE ? store_damaged(&fs->store, item->key) : result;
}

static int finish_truncations(struct fs *fs)
{
	struct item item;
	int result;
	for (uint64_t next = 0; !(result = store_seek(&fs->store, ITEM_TRUNCATE, 0, next, &item));
	     next = item.key.low + 1)
		if ((result = finish_truncation(fs, &item)))
			return result;
	return result == -ENOENT ? 0 : result;
}

static int explain(struct fs *fs, int result, struct error *error)
{
	if (fs->store.damaged)
		return error_set(error, result, "%s: its metadata is damaged; run fsck.platterfs",
				 pool_any_name(fs->pool));
	return error_set(error, result, "%s: %s", pool_any_name(fs->pool), strerror(-result));
}

static void start_ssd_cache(struct fs *fs)
{
	ssd_cache_start(&fs->writer);
}

static void start_catalogues(struct fs *fs)
{
	catalogues_start(&fs->placer);
}

static void stop_catalogues(struct fs *fs)
{
	catalogues_stop(&fs->space);
}

/* Writeback offers files to the SSD and frees blocks, so the last sync comes before those two services stop. */
static void sync_and_stop_ssd_cache(struct fs *fs)
{
	(void)!fs_sync(fs); /* the store remembers a failure */
	ssd_cache_stop(&fs->writer);
}

/* The services of a writable volume. They stop in the opposite order. */
static const struct {
	void (*start)(struct fs *), (*stop)(struct fs *);
} services[] = {
	{discarder_start, discarder_stop},
	{start_catalogues, stop_catalogues},
	{start_ssd_cache, sync_and_stop_ssd_cache},
	{committer_start, committer_stop},
	{reaper_start, reaper_stop},
	{purger_start, purger_stop},
	{summarizer_start, summarizer_stop},
	{rebuilder_start, rebuilder_stop},
	{learner_start, learner_stop},
	{drainer_start, drainer_stop},
	{resilverer_start, resilverer_stop},
	{catch_up_start, catch_up_stop},
};

static int end_writing(struct fs *fs)
{
	if (!fs->committer)
		return store_end_writing(&fs->store);
	for (size_t index = COUNT_OF(services); index--;)
		services[index].stop(fs);
	health_save(fs);
	space_save_hints(&fs->space);
	return store_end_writing(&fs->store);
}

/*
 * A disk that the user gave up comes back by itself only while the volume still has data on it, and only if it works.
 * Returns whether any was given up again.
 */
static bool dismiss_useless(struct fs *fs)
{
	bool any = false;
	for (unsigned device = 0; device < fs->pool->device_count; device++) {
		struct member *member = &fs->pool->members[device];
		if (member->was_given_up && (!fs->space.devices[device].used || !pool_member_works(fs->pool, device))) {
			member->was_given_up = false;
			pool_give_up(fs->pool, device);
			space_refresh(&fs->space);
			any = true;
		}
	}
	return any;
}

static int begin_writing(struct fs *fs, bool mounting, struct error *error)
{
	if (fs->store.view)
		return error_set(error, -EROFS,
				 "no disk with the metadata is here; connect one and mount again, or if they are gone "
				 "for good, unmount and run fsck.platterfs -y --degraded");
	int result = pool_check_writable(fs->pool, error);
	if (result)
		return result;
	result = store_begin_writing(&fs->store);
	if (!result && mounting && dismiss_useless(fs))
		result = store_checkpoint(&fs->store);
	if (!result)
		(mounting ? intents_recover_at_mount : intents_recover)(&fs->writer);
	result = result ? result : finish_truncations(fs);
	if (result)
		return explain(fs, result, error);
	for (size_t index = 0; index < COUNT_OF(services); index++)
		services[index].start(fs);
	result = reaper_find_orphans(fs);
	if (result)
		end_writing(fs);
	else
		jobs_resume(fs);
	return result ? explain(fs, result, error) : 0;
}

static int open_layers(struct fs *fs)
{
	int result = space_open(&fs->space, &fs->store);
	result = result ? result : meta_open(&fs->meta, &fs->space);
	result = result ? result : past_open(&fs->meta);
	if (result)
		return result;
	dismiss_useless(fs);
	placer_open(&fs->placer, &fs->meta);
	cache_open(&fs->cache, &fs->meta, &fs->options.cache);
	health_open(fs);
	reader_open(&fs->reader, &fs->cache, &fs->options.readahead);
	fs->reader.history.runtime = fs->runtime;
	fs->reader.history.order.unwanted = &fs->options.no_learning;
	writeback_start(&fs->writer, &fs->cache, &fs->placer, &fs->reader.history, &fs->options.write);
	struct inode *root;
	result = inode_get(&fs->meta, ROOT_INODE, &root);
	if (result == -ESTALE || (!result && (!S_ISDIR(root->record.mode) || !root->record.links)))
		return store_damaged(&fs->store, item_key(ITEM_INODE, ROOT_INODE, 0));
	/* The reference to the root is kept until unmount. */
	if (!result)
		intents_recover_at_mount(&fs->writer);
	return result ? result : inline_recover(&fs->writer);
}

int fs_mount(struct runtime *runtime, struct disk **disks, unsigned count, const struct fs_options *options,
	     struct fs **mounted, struct error *error)
{
	struct fs *fs = allocate(sizeof *fs);
	fs->runtime = runtime;
	fs->options = *options;
	fs->retuning.rank = RANK_RETUNING;
	fs->renaming.rank = RANK_RENAMING;
	fs->maintaining.rank = RANK_MAINTAINING;
	fs->making_room.rank = RANK_MAKING_ROOM;
	fs->options.write.drain_limit = fs_drain_limit(options);
	struct store_settings settings = {
		.read_only = options->read_only,
		.degraded = options->degraded,
		.lenient = true,
		.logbook = options->logbook,
		.node_cache_bytes = options->node_cache_bytes,
		.table_bytes = options->table_bytes,
		.sched = &fs->options.sched,
	};
	int result = store_open(&fs->store, runtime, disks, count, &settings, error);
	if (result) {
		disks_close(disks, count);
		free(fs);
		return result;
	}
	fs->pool = fs->store.pool;
	result = admission_leave_out(fs, error);
	if (!result && (result = open_layers(fs)))
		explain(fs, result, error);
	result = result ? result : admission_decide(fs, error);
	if (!result && !fs->options.read_only && !fs->dormant)
		result = begin_writing(fs, true, error);
	if (result) {
		fs_unmount(fs);
		return result;
	}
	census_start(fs);
	*mounted = fs;
	return 0;
}

int fs_unmount(struct fs *fs)
{
	resilverer_stop(fs); /* and the jobs, which also run on a read-only volume */
	/* The kernel sends no forgets at the end, so files that were deleted while open are still here. */
	if (fs->reaper)
		for (struct map_node *node = map_ceiling(&fs->meta.inodes, KEY_FIRST); node;) {
			struct key next = key_after(node->key);
			fs_forget(fs, node->key.low, UINT64_MAX);
			node = map_ceiling(&fs->meta.inodes, next);
		}
	int result = end_writing(fs);
	census_stop(fs);
	if (fs->cache.meta) {
		writeback_stop(&fs->writer);
		fetch_cancel_all(&fs->cache);
		cache_close(&fs->cache);
		loans_outlive_cache(&fs->cache);
		placer_close(&fs->placer);
	}
	health_close(fs);
	number_set_free(&fs->kept_room.open);
	meta_close(&fs->meta);
	space_close(&fs->space);
	int closed = store_close(&fs->store);
	history_forget_visits(&fs->reader.history);
	order_free(&fs->reader.history.order);
	readahead_free(&fs->reader.readahead);
	free(fs);
	return result ? result : closed;
}

int fs_retune(struct fs *fs, const struct fs_options *options, struct error *error)
{
	struct fs_options wanted = *options;
	wanted.write.drain_limit = fs_drain_limit(options);
	int result = 0;
	mutex_lock(fs->runtime, &fs->retuning);
	if (wanted.read_only && fs->committer && (result = end_writing(fs)))
		explain(fs, result, error);
	fs->dormant &= !wanted.read_only;
	if (!wanted.read_only && !fs->committer && !fs->dormant)
		result = begin_writing(fs, false, error);
	if (!result)
		fs->options = wanted;
	fs->options.read_only = !fs->committer && !fs->dormant;
	if (fs->committer)
		*fs->held_back.text = 0;
	cache_retune(&fs->cache);
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		if (pool_queue(fs->pool, device))
			standby_retune(pool_queue(fs->pool, device));
	waitq_wake(fs->runtime, &fs->store.activity);
	waitq_wake(fs->runtime, &fs->space.attention);
	mutex_unlock(fs->runtime, &fs->retuning);
	return result;
}

int fs_awaken(struct fs *fs, struct error *error)
{
	if (!fs->dormant)
		return 0;
	mutex_lock(fs->runtime, &fs->retuning);
	int result = fs->dormant ? begin_writing(fs, false, error) : 0;
	if (result) {
		fs->options.read_only = true;
		fs->held_back = *error;
		log_line("%s", error->text);
	}
	fs->dormant = false;
	mutex_unlock(fs->runtime, &fs->retuning);
	return result;
}

int fs_give_up(struct fs *fs, uint64_t devices, struct error *error)
{
	struct fs_options options = fs->options;
	options.read_only = false;
	int result = devices_check_absent(fs, devices, error);
	result = result ? result : fs_awaken(fs, error);
	result = result ? result : fs_retune(fs, &options, error);
	return result ? result : devices_give_up(fs, devices, error);
}

void fs_drop_cache(struct fs *fs)
{
	ssd_cache_finish(&fs->writer);
	fetch_cancel_all(&fs->cache);
	cache_drop_clean(&fs->cache);
	readahead_forget(&fs->reader.readahead);
}

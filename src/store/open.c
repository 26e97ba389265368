/* Opening and closing a store. */
#include "pool/assemble.h"
#include "store/checkpointer.h"
#include "store/former.h"
#include "store/node_bitmap.h"
#include "store/view.h"

static const uint64_t default_node_cache_bytes = 20 * MIB, default_table_bytes = 8 * MIB;
static const struct sched_settings default_sched = SCHED_SETTINGS_DEFAULT;

static int stop_store(void *store, int error, const char *why)
{
	return store_fail(store, error, why);
}

static const struct checkpoint *read_catalogue(void *context, struct queue *queue, const struct label *label)
{
	struct store *store = context;
	store->view = store->view ? store->view : allocate(sizeof *store->view);
	view_add(store->view, queue, label);
	return store->view->count ? &store->view->snapshots[0]->head.state : NULL;
}

static int open_view(struct store *store, struct disk **disks, unsigned count, struct error *error)
{
	struct pool *pool = store->pool;
	const struct snapshot *newest = store->view->snapshots[0];
	view_drop_strangers(store->view, pool);
	if (!store->view->count || store->view->snapshots[0] != newest)
		return error_set(error, -EUCLEAN, "%s: the newest catalogue does not know its own disk",
				 disks[0]->name);
	for (unsigned index = 0; index < count && !store->settings.borrows_disks; index++) {
		bool attached = false;
		for (unsigned device = 0; device < pool->device_count; device++)
			attached |= pool_disk(pool, device) == disks[index];
		if (!attached)
			disks[index]->close(disks[index]);
	}
	for (unsigned device = 0; device < pool->device_count; device++)
		pool->members[device].distrusted |= !view_vouches_for(store->view, device);
	return 0;
}

static int recover(struct store *store, struct disk **disks, unsigned count, struct error *error)
{
	struct assembly assembly = {.degraded = store->settings.degraded,
				    .lenient = store->settings.lenient,
				    .accepts_past = store->settings.lenient && store->settings.degraded &&
						    store->settings.read_only,
				    .uuid = store->settings.uuid,
				    .forgiving = store->settings.forgiving};
	if (store->settings.degraded && (store->settings.read_only || store->settings.forgiving)) {
		assembly.read_catalogue = read_catalogue;
		assembly.context = store;
	}
	int result = pool_assemble(store->pool, disks, count, &assembly, error);
	store->state = assembly.checkpoint;
	if (result || assembly.from_catalogue)
		return result ? result : open_view(store, disks, count, error);
	checkpoint_encode(&store->state, &store->recovered);
	view_free(store->view);
	store->view = NULL;
	/* An outdated disk has neither the tree nor the log. */
	for (unsigned mirror = store->pool->mirror_count; mirror-- && store->settings.lenient;)
		if (store->pool->members[pool_mirror_device(store->pool, mirror)].defect)
			checkpoint_drop_mirror(store, mirror);
	store->was_clean = store->state.clean;
	store->node_limit = checkpoint_node_count(&store->state);
	for (unsigned device = 0; device < store->pool->device_count; device++)
		former_mirror_load(store, device);
	node_bitmap_load(store);
	tree_survey(store);
	log_replay(store);
	if (!store->log.cut_short || store->settings.forgiving)
		return 0;
	struct error loss;
	log_describe_loss(&store->log, &loss);
	error_set(error, -EIO, "%s: its log is damaged: %.200s; %s%s", assembly.source, loss.text,
		  pool_missing_member(store->pool) < 0
			  ? "fsck.platterfs makes it writable"
			  : "connect the missing disk, which may have a good copy of the log",
		  store->settings.read_only ? "" : ", and -o ro reads it as it is");
	if (store->settings.read_only)
		log_line("%s", error->text);
	return store->settings.read_only ? 0 : -EIO;
}

static void release(struct store *store, bool close_disks)
{
	pool_free(store->pool, close_disks);
	store->pool = NULL;
	view_free(store->view);
	store->view = NULL;
	tree_drop_cache(store);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		bytes_free(&store->tree.former[device]);
	memtable_clear(&store->active);
	memtable_clear(&store->frozen);
	memtable_clear(&store->tree.touches);
	bytes_free(&store->log.pending);
	bytes_free(&store->recovered);
	checkpoint_free(&store->state);
}

int store_open(struct store *store, struct runtime *runtime, struct disk **disks, unsigned count,
	       const struct store_settings *settings, struct error *error)
{
	*store = (struct store){.runtime = runtime, .settings = *settings, .unsynced_since = NEVER};
	store->checkpointing.rank = RANK_CHECKPOINTING;
	store->log.writing.rank = RANK_LOG;
	store->settings.node_cache_bytes =
		settings->node_cache_bytes ? settings->node_cache_bytes : default_node_cache_bytes;
	store->settings.table_bytes = settings->table_bytes ? settings->table_bytes : default_table_bytes;
	store->settings.headroom_nodes = settings->headroom_nodes ? settings->headroom_nodes : HEADROOM_NODES;
	store->settings.sched = settings->sched ? settings->sched : &default_sched;
	store->pool = allocate(sizeof *store->pool);
	*store->pool = (struct pool){runtime, store->settings.sched, .recorder = &store->work, .stop = stop_store,
				     .owner = store};
	int result = recover(store, disks, count, error);
	if (result)
		release(store, false);
	return result;
}

int store_close(struct store *store)
{
	int result = store_end_writing(store);
	release(store, !store->settings.borrows_disks);
	return result;
}

#include "write/ssd_evict.h"

#include "place/ssd_cache.h"
#include "write/batch.h"

enum { STEP_FILES = 256, STEP_EXTENTS = 4096, METADATA_FILES_MIN = 64, METADATA_SHARE = 32 };

/* Making room for pinned data costs a sync, so this much extra is evicted each time. */
static const uint64_t pinned_stride = BLOCKS_IN(16 * MIB);
static const nanos retry_pause = 5 * SECOND;

int ssd_cache_remap(struct writer *writer, struct remap *remap)
{
	struct txn txn = {0};
	int result = remap_apply(writer->meta, remap, &txn);
	if (result)
		return result;
	uint64_t awaited = remap->inode->transaction;
	inode_save(writer->meta, &txn, remap->inode);
	remap->inode->transaction = awaited;
	store_commit_lazily(writer->store, &txn);
	return 0;
}

static bool is_in_use(const struct file *file)
{
	if (file && file->writes)
		LIST_EACH (struct batch, batch, &file->writes->batches, in_file)
			if (batch->copies.maps & CACHED_MAP)
				return true;
	return file && fetch_reads_copy(file, CACHED_COPY);
}

static int unmap_cached_copy(struct writer *writer, struct inode *inode)
{
	struct extent extent;
	struct copies copies;
	int result;
	for (uint64_t next = 0; !(result = extents_find(writer->meta, inode->number, CACHED_COPY, next, &extent));
	     next = copies.end) {
		result = copies_find(writer->meta, inode, MAX(next, extent.logical), extent_end(&extent), &copies);
		if (result)
			return result;
		if (!copies_durable_online(&copies, writer->store->pool))
			continue;
		struct remap remap = {inode, copies.first, copies.end, CACHED_MAP, .same_data = true};
		if ((result = store_pace(writer->store)))
			return result;
		if (!budget_allows(writer->store, COST_SPLIT, ADMIT_DELETION))
			return -ENOSPC;
		if ((result = ssd_cache_remap(writer, &remap)))
			return result;
		writer->stats.spares_dropped += copies.end - copies.first;
	}
	return result == -ENOENT ? 0 : result;
}

static int drop(struct writer *writer, struct inode *inode)
{
	ASSERT_HELD(writer->runtime, &writer->ssd_cache.changing);
	int result = store_pace(writer->store);
	if (result)
		return result;
	mutex_lock(writer->runtime, &inode->mapping);
	result = is_in_use(inode->file) ? -EBUSY : unmap_cached_copy(writer, inode);
	mutex_unlock(writer->runtime, &inode->mapping);
	return result;
}

int ssd_evict_file(struct writer *writer, struct inode *inode)
{
	mutex_lock(writer->runtime, &writer->ssd_cache.changing);
	int result = drop(writer, inode);
	mutex_unlock(writer->runtime, &writer->ssd_cache.changing);
	return result;
}

void ssd_evict_outgrown(struct writer *writer, struct inode *inode)
{
	int result = store_would_wake(writer->store) ? -EBUSY : drop(writer, inode);
	if (result && result != -EBUSY && !store_refusal(writer->store))
		log_line("inode %" PRIu64 ": its spare copy stays: %s", inode->number, strerror(-result));
}

/* A pass over a device's reverse map, which ends when any of the three limits is used up. */
struct pass {
	uint64_t blocks, files, extents;
	bool gentle;  /* stop rather than cause a checkpoint that wakes a disk */
	bool dropped; /* out: something was evicted */
	bool left;    /* out: something stayed that a later pass may evict */
};

/* Evicts from the block `*next` on, and advances it. Returns whether nothing is left to do before `end`. */
static bool drop_from(struct writer *writer, unsigned device, uint64_t *next, uint64_t end, struct pass *pass)
{
	for (; pass->blocks && pass->files && pass->extents; pass->extents--) {
		struct rmap_record rmap;
		struct inode *inode;
		if (store_refusal(writer->store) || (pass->gentle && store_would_wake(writer->store))) {
			pass->left = true;
			return false;
		}
		if (!writer->space->devices[device].cached ||
		    space_next_rmap(writer->space, address_of(device, *next), address_of(device, end), &rmap))
			return true;
		*next = address_block(rmap.extent.start) + 1;
		if (rmap.extent.copy != CACHED_COPY || inode_get(writer->meta, rmap.inode, &inode))
			continue;
		uint64_t before = writer->stats.spares_dropped;
		int result = drop(writer, inode);
		inode_put(writer->meta, inode);
		uint64_t blocks = writer->stats.spares_dropped - before;
		pass->left |= result == -EBUSY || result == -ENOSPC;
		pass->dropped |= blocks != 0;
		pass->files -= blocks != 0;
		pass->blocks -= MIN(pass->blocks, blocks);
	}
	return false;
}

/* The SSD is filled as a ring. This goes around it once at most, from its oldest block. */
static void drop_oldest(struct writer *writer, unsigned device, struct pass *pass)
{
	struct ssd_ring *ring = ssd_cache_ring(writer->placer, device);
	uint64_t start = ring->oldest;
	if (!drop_from(writer, device, &ring->oldest, pool_device_blocks(writer->store->pool, device), pass))
		return;
	ring->oldest = 0;
	drop_from(writer, device, &ring->oldest, start, pass);
}

bool ssd_evict_for_metadata(struct writer *writer)
{
	uint64_t files = writer->store->state.tree_bytes / METADATA_SHARE / COST_EXTENT;
	struct pass pass = {UINT64_MAX, CLAMP(files, METADATA_FILES_MIN, STEP_EXTENTS), UINT64_MAX};
	mutex_lock(writer->runtime, &writer->ssd_cache.changing);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (writer->space->devices[device].cached)
			drop_oldest(writer, device, &pass);
	mutex_unlock(writer->runtime, &writer->ssd_cache.changing);
	return pass.dropped;
}

/* Reservations do not name a device, so assume that all dirty data will come to this one. */
static uint64_t blocks_lacking(struct writer *writer, unsigned device, uint64_t blocks)
{
	space_reclaim(writer->space);
	blocks += writer->space->reserved;
	return blocks - MIN(blocks, space_device_free(writer->space, device));
}

void ssd_evict_for_pinned(struct writer *writer, const struct inode *inode, uint64_t blocks)
{
	unsigned device = inode->record.policy.device;
	if (!inode->record.policy.has_device || !writer->space->devices[device].cached)
		return;
	if (ssd_cache_room(writer->placer, device).excess)
		waitq_wake(writer->runtime, &writer->space->attention);
	if (!blocks_lacking(writer, device, blocks))
		return;
	mutex_lock(writer->runtime, &writer->ssd_cache.changing);
	struct pass pass = {blocks_lacking(writer, device, blocks + pinned_stride), UINT64_MAX, UINT64_MAX};
	drop_oldest(writer, device, &pass);
	mutex_unlock(writer->runtime, &writer->ssd_cache.changing);
	if (pass.dropped && !store_sync(writer->store, writer->store->committed))
		space_reclaim(writer->space);
}

/* Returns whether there is more to do at once. */
static bool step_on(struct writer *writer, unsigned device, bool anew)
{
	struct ssd_sweep *sweep = &writer->ssd_cache.sweeps[device];
	struct ssd_room room = ssd_cache_room(writer->placer, device);
	struct pass beyond = {UINT64_MAX, STEP_FILES, STEP_EXTENTS, .gentle = true};
	struct pass oldest = {room.excess, STEP_FILES, STEP_EXTENTS, .gentle = true};
	uint64_t size = pool_device_blocks(writer->store->pool, device);
	sweep->next = anew || room.end < sweep->first ? room.end : MAX(sweep->next, room.end);
	sweep->first = room.end;
	if (drop_from(writer, device, &sweep->next, size, &beyond))
		sweep->next = size;
	if (!beyond.dropped && room.excess)
		drop_oldest(writer, device, &oldest);
	if (beyond.left || oldest.left)
		writer->ssd_cache.retry = MIN(writer->ssd_cache.retry, runtime_now(writer->runtime) + retry_pause);
	return beyond.dropped || !beyond.extents || oldest.dropped;
}

nanos ssd_evict_step(struct writer *writer)
{
	struct ssd_cache *ssd_cache = &writer->ssd_cache;
	bool more = false, anew = ssd_cache->changes != writer->space->changes;
	if (runtime_now(writer->runtime) >= ssd_cache->retry) {
		ssd_cache->retry = NEVER;
		anew = true;
	}
	ssd_cache->changes = writer->space->changes;
	for (unsigned device = 0; device < writer->store->pool->device_count; device++)
		if (writer->space->devices[device].cached && pool_member_works(writer->store->pool, device))
			more |= step_on(writer, device, anew);
	return more || ssd_cache->changes != writer->space->changes ? 0 : ssd_cache->retry;
}

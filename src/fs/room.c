/*
 * What is tried before a caller gets ENOSPC: finishing deletions and writeback, updating the catalogues that retain
 * blocks, a checkpoint, moving the boundary between data and metadata by resizing the zones, and dropping cached copies
 * from the SSDs. If all that fails, the oldest files that are kept for undo go.
 */
#include "catalogue/keeper.h"
#include "fs/background.h"
#include "fs/discard.h"
#include "fs/purge.h"
#include "place/mirrors.h"
#include "place/zones.h"
#include "space/retained.h"
#include "store/zones.h"
#include "write/ssd_evict.h"

enum { ATTEMPTS_MAX = 6, RETAINED_SHARE = 200 /* of a disk: less may be stranded */ };

bool fs_awaits_resilverer(const struct fs *fs)
{
	return fs->resilverer && fs->resilvered_nodes != store_node_count(&fs->store) && !store_refusal(&fs->store) &&
	       mirrors_are_cramped(&fs->placer);
}

/* Clears the way for zones of so many nodes, and adds them. */
static int grow_zones_by_force(struct fs *fs, uint64_t nodes)
{
	/* If the zones have filled a small disk, wait for the resilverer, which can move the metadata to another. */
	if (fs_awaits_resilverer(fs)) {
		uint64_t goal = store_node_count(&fs->store) + nodes;
		while (fs_awaits_resilverer(fs))
			waitq_wait(fs->runtime, &fs->store.progress, NEVER);
		nodes = goal - MIN(goal - 1, store_node_count(&fs->store));
		int result = zones_grow(&fs->placer, nodes);
		if (result != -ENOSPC)
			return result;
	}
	/* Even if the evacuation runs out of space, what it has cleared may be enough for a smaller zone. */
	int result = fs_evacuate_for_zone(fs, nodes);
	return result && result != -ENOSPC ? -ENOSPC : zones_grow(&fs->placer, nodes);
}

/* Grows the metadata zones if a transaction was refused, and otherwise shrinks them to free blocks for file data. */
static int resize_zones(struct fs *fs)
{
	if (!budget_is_short(&fs->store))
		return zones_shrink(&fs->placer);
	uint64_t bytes = budget_take_shortfall(&fs->store), nodes = budget_nodes_lacking(&fs->store, bytes);
	int result = nodes ? zones_grow(&fs->placer, nodes) : 0;
	if (result == -ENOSPC)
		result = grow_zones_by_force(fs, nodes);
	/* One step clears little, and a large preallocation may need a lot. */
	while (!result && !budget_allows(&fs->store, bytes, ADMIT_GROWTH) &&
	       (nodes = budget_nodes_lacking(&fs->store, bytes)) && !grow_zones_by_force(fs, nodes))
		continue;
	return result;
}

static bool could_help(struct fs *fs)
{
	return budget_is_short(&fs->store) || discarder_held(fs).length || fs_is_deleting(fs) ||
	       fs->space.freed.count || space_retained_blocks(&fs->space) || cache_unwritten_pages(&fs->cache) ||
	       (fs->has_reaped && zones_added_blocks(&fs->placer)) || zones_unused_blocks(&fs->placer);
}

static bool try_next_way(struct fs *fs, unsigned *attempt)
{
	/* Always retry once: another task may have made room since. */
	if (++*attempt > ATTEMPTS_MAX || (*attempt > 1 && !could_help(fs)))
		return false;
	mutex_lock(fs->runtime, &fs->making_room);
	bool helpful = could_help(fs);
	bool metadata = budget_is_short(&fs->store);
	fs_await_forget(fs); /* even of a file that seems open: a busy kernel sends its RELEASE late */
	int result = helpful ? fs_sync(fs) : 0;
	/* A sleeping disk is woken only if the others did not have enough. */
	if (!result)
		catalogues_release(&fs->space, *attempt == 1 ? pool_awake_devices(fs->pool) : UINT64_MAX);
	if (!result && metadata && (fs->store.active.changes.count || fs->store.frozen.changes.count))
		result = store_checkpoint(&fs->store);
	if (!result && helpful && resize_zones(fs) == -ENOSPC)
		*attempt = ssd_evict_for_metadata(&fs->writer) && !store_checkpoint(&fs->store) ? 1 : ATTEMPTS_MAX;
	mutex_unlock(fs->runtime, &fs->making_room);
	return true;
}

static void begin_attempts(struct fs *fs, struct room_search *search)
{
	uint64_t reach = past_reach(&fs->meta);
	search->attempt = 0;
	search->purged = fs->purged;
	if (reach && !search->began)
		search->began = past_now(&fs->meta);
	search->found_older = reach && reach <= search->began;
}

/* Names that others keep removing meanwhile do not count, or the search would never end. */
static bool has_purged(const struct fs *fs, const struct room_search *search)
{
	return fs->purged.blocks != search->purged.blocks ||
	       (search->found_older && fs->purged.records != search->purged.records);
}

bool fs_make_room(struct fs *fs, int result, struct room_search *search)
{
	mutex_may_lock(fs->runtime, RANK_MAKING_ROOM);
	if (result != -ENOSPC)
		return false;
	bool may_purge = fs->meta.past.queues.count && !search->spares_kept;
	if (!search->attempt)
		begin_attempts(fs, search);
	/* While others write, there is always more to write back, but that frees no blocks. */
	bool in_vain = may_purge && search->attempt >= 2 && !budget_is_short(&fs->store);
	if (!in_vain && try_next_way(fs, &search->attempt))
		return true;
	if (may_purge && !has_purged(fs, search) && (search->found_older || fs->meta.past.totals.blocks))
		purge_oldest(fs, search->found_older ? 0 : 1); /* newer records help only if they free blocks */
	if (has_purged(fs, search))
		begin_attempts(fs, search);
	else if (!in_vain)
		return false;
	return try_next_way(fs, &search->attempt);
}

/* While a disk's room is only retained, the copies pair up on the others, which may strand that room for good. */
void fs_expect_growth(struct fs *fs, const struct inode *inode, uint64_t blocks)
{
	struct space *space = &fs->space;
	uint64_t copies = policy_copies(&inode->record.policy), pressed = 0;
	purger_expect(fs, blocks * copies);
	if (copies == 1 || !space_retained_blocks(space))
		return;
	uint64_t available = space_available(space);
	for (unsigned device = 0; device < fs->pool->device_count; device++) {
		uint64_t retained = space->devices[device].retained;
		if (space_device_free(space, device) < blocks + space->reserved &&
		    retained > space->devices[device].usable / RETAINED_SHARE &&
		    2 * copies * retained >= available - MIN(available, blocks * copies))
			pressed |= UINT64_C(1) << device;
	}
	catalogues_release(space, pressed);
}

bool fs_take_kept_room(struct fs *fs, uint64_t blocks)
{
	mutex_may_lock(fs->runtime, RANK_INODE);
	if (!fs->meta.past.totals.blocks || !purge_oldest(fs, blocks))
		return false;
	fs_finish_deletions(fs);
	fs_release_room(fs);
	return true;
}

/* On mirrors that have plenty of room, zones that were shrunk would only grow again. */
void fs_release_room(struct fs *fs)
{
	uint64_t unused = zones_unused_blocks(&fs->placer);
	bool helpful = false;
	for (unsigned mirror = 0; mirror < fs->pool->mirror_count; mirror++) {
		unsigned device = pool_mirror_device(fs->pool, mirror);
		helpful |= space_device_is_open(&fs->space, device) && space_device_free(&fs->space, device) < unused;
	}
	space_reclaim(&fs->space);
	/* The store remembers a failure of either. */
	if (fs->space.freed.count)
		(void)!fs_sync(fs);
	catalogues_release(&fs->space, UINT64_MAX);
	if (helpful)
		(void)!zones_shrink(&fs->placer);
	space_reclaim(&fs->space);
}

int fs_admit(struct fs *fs, uint64_t bytes, enum admission admission)
{
	return FS_WITH_ROOM(fs, budget_admit(&fs->store, bytes, admission));
}

static int admit_moves(struct writer *writer, uint64_t bytes)
{
	return fs_admit(CONTAINER_OF(writer, struct fs, writer), bytes, ADMIT_CHANGE);
}

struct mover fs_mover(struct fs *fs)
{
	return (struct mover){&fs->writer, admit_moves};
}

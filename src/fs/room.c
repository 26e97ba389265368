/* What is tried before a caller is told that the volume is full. */
#include "fs/fs.h"

enum { ATTEMPTS_MAX = 6 };

/* Dirty data reserves metadata for the worst case; that is given back by writing it, not by growing. */
static int resize_zones(struct fs *fs)
{
	struct store *store = &fs->store;
	uint64_t shortfall = store->shortfall_bytes;
	uint64_t lasting = store->state.tree_bytes + fs->space.unwritten * UNWRITTEN_ITEM_BYTES;
	uint64_t needed = store_nodes_needed(store, lasting + shortfall);
	store->shortfall_bytes = 0;
	if (shortfall && needed + needed / 8 > store->node_limit)
		return zones_grow(&fs->space, needed + needed / 4 - store->node_limit);
	return shortfall ? 0 : zones_shrink(&fs->space);
}

static bool could_help(struct fs *fs)
{
	return fs->store.shortfall_bytes || fs->doomed.length || fs->reaping || fs->space.freed.count ||
	       data_usage(&fs->data).dirty_blocks || (fs->has_reaped && fs->store.state.zone_count > 1) ||
	       zones_spare_blocks(&fs->space) || fs_awaits_forget(fs);
}

bool fs_make_room(struct fs *fs, int result, unsigned *attempt)
{
	/* The first retry is free: somebody else may have made room since. */
	if (result != -ENOSPC || ++*attempt > ATTEMPTS_MAX || (*attempt > 1 && !could_help(fs)))
		return false;
	gate_enter(fs->runtime, &fs->making_room);
	bool helpful = could_help(fs);
	bool metadata = fs->store.shortfall_bytes;
	result = helpful ? fs_sync(fs) : 0;
	if (!result && metadata && (fs->store.active.changes.count || fs->store.frozen.changes.count))
		result = store_checkpoint(&fs->store);
	if (!result && helpful && resize_zones(fs) == -ENOSPC)
		*attempt = ATTEMPTS_MAX;
	gate_leave(fs->runtime, &fs->making_room);
	return true;
}

int fs_admit(struct fs *fs, uint64_t bytes, enum admission admission)
{
	unsigned attempt = 0;
	int result;
	do
		result = store_admit(&fs->store, bytes, admission);
	while (fs_make_room(fs, result, &attempt));
	return result;
}

#include "maint/mirror.h"

#include "base/text.h"
#include "format/backup.h"
#include "fs/background.h"
#include "place/mirrors.h"
#include "place/place.h"
#include "place/zones.h"
#include "pool/failure.h"
#include "pool/slots.h"
#include "repair/safety.h"
#include "store/former.h"
#include "store/members.h"
#include "store/resilver.h"
#include "store/zones.h"

/* When file data is moved to make room, the copy gets about so many runs at most. Each becomes a zone. */
enum { CLEARED_RUNS_MAX = ZONES_MAX / 8 };

/* One resilver of the tree, and the blocks that it writes to. */
struct tree_copy {
	struct fs *fs;
	unsigned device;     /* ANY_DEVICE: the tree is only checked */
	bool duplicate;	     /* the lone mirror's second copy of the tree */
	bool clears;	     /* file data is moved out of its way */
	uint64_t cleared_to; /* the device's lowest block that has been cleared so far; 0 at first */
	uint32_t placed_nodes;
	struct bytes held; /* extents */
	struct resilver resilver;
};

/* Holds the free blocks from `start` on, across regions, up to `wanted`. Returns how many. */
static int64_t hold_run(struct tree_copy *copy, uint64_t start, uint64_t wanted)
{
	uint64_t blocks = 0;
	while (blocks < wanted) {
		struct place_request request = {.purpose = PLACE_AT, .blocks = wanted - blocks, .goal = start + blocks};
		struct extent extent;
		int result = place(&copy->fs->placer, &request, &extent);
		if (result || !extent.length)
			return result ? result : (int64_t)blocks;
		bytes_append(&copy->held, &extent, sizeof(extent));
		blocks += extent.length;
	}
	return (int64_t)blocks;
}

/* Finds blocks for the next nodes. They go where place/zones.h would put them. */
static int place_run(struct tree_copy *copy)
{
	struct fs *fs = copy->fs;
	const struct store *store = &fs->store;
	uint32_t each = store_node_blocks(store), zone_end = 0, zones = 0;
	while (zone_end <= copy->placed_nodes)
		zone_end += store_zone(store, zones++).nodes;
	uint64_t wanted = (uint64_t)(zone_end - copy->placed_nodes) * each;
	uint64_t least = copy->clears ? CLAMP(store_mirror_blocks(store) / CLEARED_RUNS_MAX, each, wanted) : each;
	struct place_request request = {.purpose = PLACE_MIRROR,
					.blocks = MIN(wanted, REGION_BLOCKS / 2),
					.device = copy->device,
					.inner = zones > 1 && space_device_is_set_aside(&fs->space, copy->device)};
	struct extent run;
	int result = copy->duplicate ? zones_place_duplicate(&fs->placer, &request,
							     tree_node_block(store, copy->placed_nodes, 0), &run)
				     : place(&fs->placer, &request, &run);
	if (result == -ENOSPC || (!result && run.length < MIN(least, request.blocks)))
		return copy->clears ? fs_evacuate_run(fs, copy->device, (uint32_t)request.blocks, &copy->cleared_to)
				    : -ENOSPC;
	if (result)
		return result;
	/* A run from the inner end can grow only outwards. */
	uint64_t whole = run.start + run.length - MIN(wanted, address_block(run.start) + run.length);
	if (request.inner && free_run_at(&fs->space, whole, wanted) == (int64_t)wanted)
		run.start = whole;
	int64_t blocks = hold_run(copy, run.start, wanted);
	if (blocks < each)
		return blocks < 0 ? (int)blocks : -ENOSPC;
	/* Moving a duplicate is of no use unless all of it finds shelter. */
	uint64_t size = pool_device_blocks(fs->pool, copy->device);
	if (copy->duplicate && store->state.duplicated &&
	    is_exposed(size, address_block(run.start), (uint64_t)blocks) &&
	    is_exposed(size, tree_node_block(store, copy->placed_nodes, 0), wanted))
		return -ENOSPC;
	struct node_run placed = {(uint32_t)(blocks / each), address_block(run.start)};
	bytes_append(&copy->resilver.runs, &placed, sizeof(placed));
	copy->placed_nodes += placed.nodes;
	return 0;
}

/* The zones may grow while the tree is being copied. */
static bool lacks_blocks(const struct tree_copy *copy)
{
	return copy->device != ANY_DEVICE && copy->placed_nodes < store_node_count(&copy->fs->store);
}

static int run_resilver(struct tree_copy *copy)
{
	struct fs *fs = copy->fs;
	struct store *store = &fs->store;
	resilver_start(&copy->resilver, store, copy->device);
	for (;;) {
		mutex_unlock(fs->runtime, &store->checkpointing);
		int result = lacks_blocks(copy) ? place_run(copy) : 0;
		mutex_lock(fs->runtime, &store->checkpointing);
		result = task_is_cancelled(fs->runtime) ? -ECANCELED : result ? result : store_refusal(store);
		if (result)
			return result;
		if (lacks_blocks(copy))
			continue;
		if (copy->placed_nodes && !store_copy_fits(store, &copy->resilver.runs))
			return -ENOSPC;
		if ((result = resilver_step(&copy->resilver)) <= 0)
			return result;
	}
}

/* Blocks that have become zones stay taken, and the zones that a checkpoint has dropped become free. */
static int end_copy(struct tree_copy *copy, int result)
{
	resilver_end(&copy->resilver);
	ARRAY_EACH (struct extent, extent, &copy->held)
		space_release(&copy->fs->space, extent);
	bytes_free(&copy->held);
	space_refresh(&copy->fs->space);
	return result;
}

/* Checks and repairs the tree. Fails if a readable node still has a bad copy on a device other than `leaving`. */
static int check_tree(struct fs *fs, unsigned leaving, uint64_t *lost_nodes)
{
	struct tree_copy check = {fs, ANY_DEVICE};
	int result = run_resilver(&check);
	if (!result && fs->store.tree.misplaced)
		result = store_checkpoint_held(&fs->store);
	uint64_t unhealed = check.resilver.unhealed_devices & ~(leaving == ANY_DEVICE ? 0 : UINT64_C(1) << leaving);
	*lost_nodes = check.resilver.lost;
	return end_copy(&check, result ? result : unhealed ? -EIO : 0);
}

static int retire_former_mirrors(struct fs *fs, struct error *error)
{
	if (!former_mirrors_exist(&fs->store))
		return 0;
	int result = check_tree(fs, ANY_DEVICE, &(uint64_t){0});
	if (result)
		return error_set(error, result, "cannot check the metadata: %s%s", strerror(-result),
				 result == -ECANCELED ? "" : "; platterfs scrub tells more");
	former_mirrors_retire(&fs->store);
	space_refresh(&fs->space);
	return 0;
}

static int drop_mirror(struct fs *fs, unsigned device)
{
	uint64_t lost_nodes, changes = fs->pool->recorded_changes;
	int result = check_tree(fs, device, &lost_nodes);
	if (result || lost_nodes)
		return result ? result : -EIO;
	store_begin_mirror_change(&fs->store);
	/* If another mirror has failed meanwhile, this one may be needed after all. */
	bool unchanged = changes == fs->pool->changes;
	if (unchanged)
		store_drop_mirror(&fs->store, device);
	result = store_end_mirror_change(&fs->store);
	if (!result && unchanged)
		pool_erase_slots(fs->pool, device);
	space_refresh(&fs->space);
	return result;
}

/* If a node has no good copy left, a mirror may still be added, but none may be replaced. */
static int copy_and_switch(struct fs *fs, struct mirror_change change, bool clears)
{
	struct store *store = &fs->store;
	struct tree_copy copy = {fs, change.device, .clears = clears};
	int result = run_resilver(&copy);
	if (result || (copy.resilver.lost && change.leaving != ANY_DEVICE))
		return end_copy(&copy, result ? result : -EIO);
	store_begin_mirror_change(store);
	bool works = pool_member_works(fs->pool, change.device);
	if (works)
		store_set_mirror(store, change.device, change.leaving, &copy.resilver.runs);
	result = store_end_mirror_change(store);
	if (!result && works && pool_member_works(fs->pool, change.leaving))
		pool_erase_slots(fs->pool, change.leaving);
	return end_copy(&copy, result || works ? result : -EIO);
}

static int add_mirror(struct fs *fs, struct mirror_change change)
{
	struct store *store = &fs->store;
	int result = zones_cut(&fs->placer, mirrors_nodes_for(&fs->placer, change.device, zones_ample_nodes(store)));
	result = result ? result : copy_and_switch(fs, change, false);
	if (result == -ENOSPC && mirrors_can_make_room(&fs->placer, change.device, store_node_count(store)))
		result = copy_and_switch(fs, change, true);
	return result;
}

/* A disk that is too small anyway is no reason to purge, nor is a mere move of the metadata. */
static bool is_crowded_by_kept(const struct fs *fs, unsigned device)
{
	return safety_lacks_mirrors(fs->pool) && MIN(fs->meta.past.totals.blocks, fs->space.devices[device].used) +
								 space_device_free(&fs->space, device) >
							 mirrors_blocks_needed(&fs->store);
}

/* Deleting files takes their mutexes, and waits for tasks that write checkpoints. */
static bool take_kept_room(struct fs *fs)
{
	mutex_unlock(fs->runtime, &fs->store.checkpointing);
	bool freed = fs_take_kept_room(fs, mirrors_blocks_needed(&fs->store));
	mutex_lock(fs->runtime, &fs->store.checkpointing);
	return freed && !store_refusal(&fs->store);
}

static int add_mirror_with_room(struct fs *fs, struct mirror_change change)
{
	int result;
	do
		result = add_mirror(fs, change);
	while (result == -ENOSPC && is_crowded_by_kept(fs, change.device) && take_kept_room(fs));
	return result;
}

static int add_duplicate(struct fs *fs, unsigned device)
{
	struct store *store = &fs->store;
	int result = store->state.duplicated ? 0 : zones_cut(&fs->placer, zones_ample_nodes(store));
	if (result)
		return result;
	/* It must not take the last of the user's space. */
	uint64_t room = space_device_is_set_aside(&fs->space, device) ? UINT64_MAX : space_available(&fs->space);
	if (MIN(space_device_free(&fs->space, device), room) < 2 * store_mirror_blocks(store))
		return -ENOSPC;
	struct tree_copy copy = {fs, device, .duplicate = true};
	result = run_resilver(&copy);
	if (!result && copy.resilver.lost && store->state.duplicated)
		result = -EIO;
	return end_copy(&copy, result ? result : store_add_duplicate(store, &copy.resilver.runs));
}

static int explain(const struct fs *fs, struct mirror_change change, int result, struct error *error)
{
	if (!result || result == -ECANCELED)
		return result ? error_set(error, result, "the resilver of the metadata was cancelled") : 0;
	if (change.device == ANY_DEVICE)
		return error_set(error, result,
				 "%s keeps the metadata, since the other copies cannot be checked: %s; platterfs scrub "
				 "tells more",
				 pool_device_name(fs->pool, change.leaving), strerror(-result));
	if (result == -ENOSPC)
		return error_set(error, result, "%s lacks room for the metadata (%s); add a disk, or free that much",
				 pool_device_name(fs->pool, change.device),
				 size_rounded(mirrors_blocks_needed(&fs->store) * BLOCK_BYTES).text);
	return error_set(error, result, "cannot copy the metadata to %s: %s; platterfs scrub tells more",
			 pool_device_name(fs->pool, change.device), strerror(-result));
}

/* A device that cannot take the metadata is passed over. Returns the last failure other than a lack of room. */
static int improve_mirrors(struct fs *fs, struct error *error)
{
	uint64_t refused = 0;
	int failure = 0;
	for (struct mirror_change change; mirrors_next_change(&fs->placer, refused, &change);) {
		struct error why;
		bool drops = change.device == ANY_DEVICE;
		int result = explain(fs, change,
				     drops ? drop_mirror(fs, change.leaving) : add_mirror_with_room(fs, change), &why);
		refused |= drops ? 0 : UINT64_C(1) << change.device;
		if (!result && change.leaving != ANY_DEVICE && !pool_is_mirror(fs->pool, change.leaving)) {
			refused |= UINT64_C(1) << change.leaving;
			log_line("%s holds the metadata no longer", pool_device_name(fs->pool, change.leaving));
		}
		if (result == -ENOSPC) {
			log_line("%s", why.text);
		} else if (result) {
			failure = result;
			*error = why;
		}
		if (result && (drops || result == -ECANCELED || store_refusal(&fs->store)))
			break;
	}
	return failure;
}

int mirrors_restore(struct fs *fs, struct error *error)
{
	/* If the mirrors cannot be healed, the former ones are kept, and a new mirror can still be copied from them. */
	int result = retire_former_mirrors(fs, error);
	if (result == -EIO)
		log_line("%s", error->text);
	result = result && result != -EIO ? result : improve_mirrors(fs, error);
	if (result || (tree_copy_count(&fs->store) > 1 && !zones_are_exposed(&fs->store)))
		return result;
	struct mirror_change change = {pool_mirror_device(fs->pool, 0), ANY_DEVICE};
	result = explain(fs, change, add_duplicate(fs, change.device), error);
	if (result == -ENOSPC && !fs->store.state.duplicated)
		log_line("the metadata has no second copy: %s", error->text);
	return result == -ENOSPC ? 0 : result;
}

int mirror_hand_over(struct fs *fs, unsigned device, struct error *error)
{
	int result = retire_former_mirrors(fs, error);
	struct mirror_change change = {mirrors_choose_heir(&fs->placer, device), device};
	if (result || !pool_is_mirror(fs->pool, device) || change.device == ANY_DEVICE)
		return result;
	return explain(fs, change, add_mirror(fs, change), error);
}

#include "repair/rebuilder.h"

#include "fs/copies.h"
#include "place/mirrors.h"
#include "repair/leveller.h"
#include "repair/surplus.h"
#include "write/batch.h"
#include "write/copies.h"
#include "write/prune.h"
#include "write/ssd_evict.h"

/* Passes that achieve nothing take at most a twentieth of the time. */
enum { REST_FACTOR = 20 };
/* The backlog grows in bursts, and one pass can serve a whole burst. */
static const nanos least_rest = SECOND;
/* Nothing tells us when room is freed. */
static const nanos room_poll = 10 * SECOND;

struct rebuilder {
	struct service service;
	struct fs *fs;
	bool working;
	bool again;		  /* the last pass made progress */
	uint64_t changes, raised; /* the space's and the backlog's counters, as the last pass saw them */
	struct room_mark room;	  /* during the last pass */
	struct leveller leveller; /* for the copies that found no room in this pass */
	nanos not_before;
	nanos unmap_at; /* when to try again what could not be unmapped for lack of room, or NEVER */
};

static void serve_repairs(struct fs *fs)
{
	while (fs->cache.repair_count && !fs_check_background(fs)) {
		struct repair repair = fs->cache.repairs[0];
		struct inode *inode;
		if (!inode_get(&fs->meta, repair.inode, &inode)) {
			struct move_result healing = {0};
			/* A bad cached copy is evicted and not healed. The next read makes a new one. */
			if (repair.copy != CACHED_COPY || ssd_evict_file(&fs->writer, inode))
				move_heal(&fs->writer, inode, repair.copy, repair.first, repair.end, &healing);
			(void)!move_wait(&fs->writer, inode, &healing); /* an error has failed the store */
			inode_put(&fs->meta, inode);
		}
		memmove(fs->cache.repairs, fs->cache.repairs + 1, --fs->cache.repair_count * sizeof repair);
	}
}

static bool ends_pass(struct fs *fs, int result)
{
	return result == -ECANCELED || store_refusal(&fs->store);
}

/* Until the next checkpoint each change counts as growth of the tree, so a full volume refuses a long series of them.
 */
static int prune_with_room(struct fs *fs, struct inode *inode, bool drops_surplus)
{
	unsigned attempt = 0;
	int result;
	do
		result = prune_copies(&fs->writer, inode, drops_surplus);
	while (fs_make_room(fs, result, &attempt));
	return result;
}

/* Unmaps the copies on a disk that was given up, except where no other copy is online. False if room lacked. */
static bool unmap_device(struct fs *fs, unsigned device)
{
	bool had_room = true;
	struct rmap_record rmap;
	uint64_t last = 0;
	for (uint64_t next = address_of(device, 0);
	     !fs_check_background(fs) && !space_next_rmap(&fs->space, next, address_of(device + 1, 0), &rmap);
	     next = rmap.extent.start + 1) {
		struct inode *inode;
		if (rmap.inode == last || inode_get(&fs->meta, rmap.inode, &inode))
			continue;
		last = rmap.inode;
		int result = __builtin_popcount(inode_maps(&inode->record)) > 1 ? prune_with_room(fs, inode, false) : 0;
		if (result)
			log_line("inode %" PRIu64 ": its copy on device %u stays: %s", last, device, strerror(-result));
		had_room &= result != -ENOSPC;
		inode_put(&fs->meta, inode);
	}
	return had_room;
}

static uint64_t lost_devices(const struct fs *fs)
{
	uint64_t devices = 0;
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		if (pool_device_state(fs->pool, device) == MEMBER_LOST &&
		    (fs->space.devices[device].used || fs->space.devices[device].cached))
			devices |= UINT64_C(1) << device;
	return devices;
}

/*
 * Verifies the copies that stay, and then drops the others. Which ones stay depends on the policy and the members, so
 * the verifying starts again if either changes.
 */
static int drop_surplus(struct fs *fs, struct inode *inode)
{
	uint64_t changes;
	unsigned wanted;
	int result = 0;
	do {
		changes = fs->space.changes;
		wanted = policy_maps(&inode->record.policy);
		for (uint64_t next = 0; !result && next < END_OF_FILE;) {
			serve_repairs(fs);
			result = fs_check_background(fs);
			result = result ? result : surplus_check(&fs->writer, inode, &next);
		}
	} while (!result && (changes != fs->space.changes || wanted != policy_maps(&inode->record.policy)));
	if (result == -EIO)
		log_line("inode %" PRIu64 ": it keeps a copy too many, since the others are bad and were not healed",
			 inode->number);
	return result ? result : prune_with_room(fs, inode, true);
}

/* A second mirror protects all files, so the room that it is waiting for is not spent on copies. */
static bool is_kept_for_mirror(struct fs *fs, uint64_t blocks)
{
	return fs->resilverer && mirrors_are_too_few(&fs->placer) &&
	       space_available(&fs->space) < blocks + 2 * mirrors_blocks_needed(&fs->store);
}

/* Creates the missing parts of a copy, as moves. Blocks that find no room on another disk are skipped. */
static int rebuild_copy(struct fs *fs, struct mover *mover, struct copy_order *order, unsigned copy)
{
	uint64_t step = MIN(BATCH_BLOCKS_MAX, move_blocks_max(&fs->writer) / 8);
	struct copies copies = {0};
	int result = 0;
	order->maps = 1U << copy;
	for (uint64_t next = 0; !result && next < END_OF_FILE && order->inode->backlog; next = copies.end) {
		result = fs_check_background(fs);
		result = result ? result : copies_find(&fs->meta, order->inode, next, END_OF_FILE, &copies);
		if (result || copies.maps & order->maps || !copies_online(&copies, fs->pool))
			continue;
		uint64_t end = copies.end;
		copies_shorten(&copies, MIN(end, next + step));
		if (is_kept_for_mirror(fs, copies.end - next))
			break;
		result = copies_place(&fs->writer, order, &copies);
		if (!result && order->placed) {
			result = mover_stream(mover, order->inode, &copies.extents[copy]);
		} else if (!result) {
			leveller_add_shortage(&fs->rebuilder->leveller, &fs->space, copies_devices(&copies, ALL_MAPS),
					      end - next);
			copies.end = end;
		}
	}
	return result;
}

/*
 * Starts at most one wholly new copy in a pass. The next must avoid its disk, which the extents show only once a part
 * of it is published.
 */
static int rebuild_file(struct fs *fs, struct mover *mover, struct inode *inode)
{
	int result = inode_maps(&inode->record) & ~policy_maps(&inode->record.policy) ? drop_surplus(fs, inode) : 0;
	/*
	 * Share the placement hints with writeback, which may be placing the same copy and must choose the same disk.
	 */
	struct file *file = writer_file_get(&fs->writer, inode);
	struct copy_order order = {.inode = inode, .hints = &file->writes->hints, .purpose = PLACE_WRITEBACK};
	bool begun = false;
	EACH_COPY (copy, policy_maps(&inode->record.policy)) {
		if (result || begun || inode->record.copy_blocks[copy] == inode->record.blocks)
			continue;
		bool is_new = !inode->record.copy_blocks[copy];
		result = rebuild_copy(fs, mover, &order, copy);
		begun = is_new && order.hints->marks[copy].next;
	}
	file_put(&fs->cache, file);
	return result;
}

/* An error in one file does not stop the others. Returns whether any block was copied. */
static bool serve_backlog(struct fs *fs)
{
	struct mover mover = fs_mover(fs);
	struct item item;
	int result = 0, first_error = 0;
	for (uint64_t next = 0; !ends_pass(fs, result) && !store_seek(&fs->store, ITEM_BACKLOG, 0, next, &item);
	     next = item.key.low + 1) {
		struct inode *inode;
		serve_repairs(fs);
		if ((result = fs_check_background(fs)) || inode_get(&fs->meta, item.key.low, &inode))
			continue;
		result = S_ISDIR(inode->record.mode) ? copies_pass_on(fs, inode) : rebuild_file(fs, &mover, inode);
		first_error = first_error ? first_error : result;
		inode_put(&fs->meta, inode);
	}
	result = mover_finish(&mover);
	result = result ? result : first_error;
	if (result && !ends_pass(fs, result))
		log_line("some copies were not made: %s", strerror(-result));
	mover_close(&mover);
	return mover.result.moved_blocks;
}

/* Moves other copies out of the way of those that found no room. Returns whether any moved. */
static bool make_way(struct fs *fs)
{
	struct leveller *leveller = &fs->rebuilder->leveller;
	struct mover mover = fs_mover(fs);
	int result = leveller->blocks > 0;
	if (result)
		fs_release_room(fs);
	while (result == 1 && !(result = fs_check_background(fs))) {
		serve_repairs(fs);
		result = leveller_step(leveller, fs, &mover);
	}
	if (result && !ends_pass(fs, result))
		log_line("no room was made for the copies that are lacking: %s", strerror(-result));
	mover_close(&mover);
	*leveller = (struct leveller){0};
	return mover.result.moved_blocks;
}

static void run_pass(struct fs *fs)
{
	struct rebuilder *rebuilder = fs->rebuilder;
	nanos began = runtime_now(fs->runtime);
	rebuilder->working = true;
	if (rebuilder->changes != fs->space.changes) {
		rebuilder->changes = fs->space.changes;
		bool had_room = true;
		for (uint64_t devices = lost_devices(fs); devices; devices &= devices - 1)
			had_room &= unmap_device(fs, (unsigned)__builtin_ctzll(devices));
		nanos ended = runtime_now(fs->runtime);
		rebuilder->unmap_at = had_room ? NEVER : ended + MAX(room_poll, (ended - began) * REST_FACTOR);
	}
	struct backlog before = fs->meta.backlog;
	rebuilder->raised = before.raised;
	room_mark_set(&rebuilder->room, &fs->space);
	bool copied = before.inodes && serve_backlog(fs);
	room_mark_lower(&rebuilder->room, &fs->space);
	copied |= make_way(fs);
	nanos now = runtime_now(fs->runtime);
	rebuilder->again = fs->meta.backlog.inodes < before.inodes || fs->meta.backlog.blocks < before.blocks || copied;
	rebuilder->not_before =
		rebuilder->again || !before.inodes ? now : now + MAX(least_rest, (now - began) * REST_FACTOR);
	rebuilder->working = false;
}

static bool members_changed(const struct fs *fs)
{
	return fs->rebuilder->changes != fs->space.changes && (fs->meta.backlog.inodes || lost_devices(fs));
}

static bool pass_is_wanted(struct fs *fs)
{
	const struct rebuilder *rebuilder = fs->rebuilder;
	if (store_refusal(&fs->store))
		return false;
	return members_changed(fs) ||
	       (fs->meta.backlog.inodes && (rebuilder->again || rebuilder->raised != fs->meta.backlog.raised ||
					    room_has_grown(&rebuilder->room, &fs->space, 0)));
}

bool rebuilder_is_busy(struct fs *fs)
{
	return fs->rebuilder &&
	       (fs->rebuilder->working || pass_is_wanted(fs) || (fs->cache.repair_count && !store_refusal(&fs->store)));
}

static nanos rebuilder_step(struct service *service)
{
	struct fs *fs = CONTAINER_OF(service, struct rebuilder, service)->fs;
	nanos now = runtime_now(fs->runtime);
	this_task(fs->runtime)->restores = true;
	if (now >= fs->rebuilder->unmap_at) {
		fs->rebuilder->changes = UINT64_MAX;
		fs->rebuilder->unmap_at = NEVER;
	}
	if (fs->cache.repair_count && !store_refusal(&fs->store))
		serve_repairs(fs);
	else if (!pass_is_wanted(fs))
		return fs->meta.backlog.inodes ? now + room_poll : fs->rebuilder->unmap_at;
	else if (now < fs->rebuilder->not_before && !members_changed(fs))
		return fs->rebuilder->not_before;
	else
		run_pass(fs);
	return AGAIN;
}

void rebuilder_start(struct fs *fs)
{
	struct rebuilder *rebuilder = fs->rebuilder = allocate(sizeof *rebuilder);
	*rebuilder = (struct rebuilder){.fs = fs, .changes = UINT64_MAX, .unmap_at = NEVER};
	service_start(&rebuilder->service, fs->runtime, "rebuilder", rebuilder_step, &fs->space.attention);
}

void rebuilder_stop(struct fs *fs)
{
	service_stop(&fs->rebuilder->service);
	free(fs->rebuilder);
	fs->rebuilder = NULL;
}

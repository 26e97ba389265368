#include "repair/rebuilder.h"

#include "fs/copies.h"
#include "place/devices.h"
#include "repair/absentees.h"
#include "repair/holdings.h"
#include "repair/rebuild.h"
#include "repair/surplus.h"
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
	struct absentees absentees;
	uint64_t replaced, targets; /* the overdue members and the open devices, when copies were last replaced */
	bool replacing;		    /* some may be left to replace */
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

/* Unmaps the copies on a disk that was given up, except where no other copy is online. False if room lacked. */
static bool unmap_device(struct fs *fs, unsigned device)
{
	bool had_room = true;
	DEVICE_SCAN(scan, &fs->meta, device);
	for (uint64_t last = 0; !fs_check_background(fs) && device_scan_next(&scan); last = scan.inode->number) {
		if (scan.inode->number == last || __builtin_popcount(inode_maps(&scan.inode->record)) < 2)
			continue;
		/* Until the next checkpoint each change counts as growth of the tree, so a full volume refuses many. */
		int result = FS_WITH_ROOM(fs, prune_copies(&fs->writer, scan.inode, false));
		if (result)
			log_line("inode %" PRIu64 ": its copy on device %u stays: %s", scan.inode->number, device,
				 strerror(-result));
		had_room &= result != -ENOSPC;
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
	return result ? result : FS_WITH_ROOM(fs, prune_copies(&fs->writer, inode, true));
}

/* Between two files. */
static int attend(struct fs *fs)
{
	serve_repairs(fs);
	absentees_update(&fs->rebuilder->absentees, fs);
	return fs_check_background(fs);
}

/* Returns whether any block was copied. */
static bool end_rebuild(struct rebuild *rebuild, int first_error)
{
	int result = mover_finish(&rebuild->mover);
	result = result ? result : first_error;
	if (result && !ends_pass(rebuild->fs, result))
		log_line("some copies were not made: %s", strerror(-result));
	rebuild->lacked_room |= result == -ENOSPC;
	mover_close(&rebuild->mover);
	return rebuild->mover.result.moved_blocks;
}

static int rebuild_file(struct rebuild *rebuild, struct inode *inode)
{
	bool surplus = inode_maps(&inode->record) & ~policy_maps(&inode->record.policy);
	int result = surplus ? drop_surplus(rebuild->fs, inode) : 0;
	return result ? result : rebuild_missing(rebuild, inode);
}

/* An error in one file does not stop the others. Returns whether any block was copied. */
static bool serve_backlog(struct fs *fs)
{
	struct rebuild rebuild = {fs, fs_mover(fs), &fs->rebuilder->leveller};
	struct item item;
	int result = 0, first_error = 0;
	for (uint64_t next = 0; !ends_pass(fs, result) && !store_seek(&fs->store, ITEM_BACKLOG, 0, next, &item);
	     next = item.key.low + 1) {
		struct inode *inode;
		if ((result = attend(fs)) || inode_get(&fs->meta, item.key.low, &inode))
			continue;
		result = S_ISDIR(inode->record.mode) ? copies_pass_on(fs, inode) : rebuild_file(&rebuild, inode);
		first_error = first_error ? first_error : result;
		inode_put(&fs->meta, inode);
	}
	return end_rebuild(&rebuild, first_error);
}

/* The same for the copies on an overdue member, for as long as it is that. */
static bool replace_copies(struct fs *fs, unsigned device)
{
	struct rebuilder *rebuilder = fs->rebuilder;
	struct rebuild rebuild = {fs, fs_mover(fs), &rebuilder->leveller};
	struct number_set seen = {0}; /* of files with several extents, which show their old places until they move */
	DEVICE_SCAN(scan, &fs->meta, device);
	int first_error = 0;
	while (!attend(fs) && rebuilder->absentees.overdue >> device & 1 && device_scan_next(&scan)) {
		if (number_set_holds(&seen, scan.inode->number))
			continue;
		if (scan.inode->record.blocks > scan.extent.length)
			number_set_add(&seen, scan.inode->number);
		int result = rebuild_absent(&rebuild, scan.inode, device);
		first_error = first_error ? first_error : result;
	}
	number_set_free(&seen);
	bool copied = end_rebuild(&rebuild, first_error);
	rebuilder->replacing |= copied || rebuild.lacked_room;
	return copied;
}

static bool absentees_changed(const struct fs *fs)
{
	const struct rebuilder *rebuilder = fs->rebuilder;
	return rebuilder->absentees.overdue != rebuilder->replaced ||
	       (rebuilder->replaced && rebuilder->targets != devices_for_data(&fs->space));
}

static bool serve_absentees(struct fs *fs)
{
	struct rebuilder *rebuilder = fs->rebuilder;
	bool copied = false;
	if (!rebuilder->replacing && !absentees_changed(fs))
		return false;
	rebuilder->replaced = rebuilder->absentees.overdue;
	rebuilder->targets = devices_for_data(&fs->space);
	rebuilder->replacing = false;
	EACH_DEVICE (device, rebuilder->replaced)
		copied |= replace_copies(fs, device);
	return copied;
}

/*
 * A member whose copies were replaced comes back empty beside fuller disks, which may strand its room. Moving data back
 * is idle work, and gives way to the backlog.
 */
static void refill(struct fs *fs, unsigned device)
{
	struct rebuilder *rebuilder = fs->rebuilder;
	uint64_t raised = fs->meta.backlog.raised, changes = fs->pool->changes;
	rebuilder->working = true;
	this_task(fs->runtime)->restores = false;
	struct leveller leveller = {holdings_usual_copies(fs),
				    absentees_blocks_lost(&rebuilder->absentees, fs, device)};
	struct mover mover = fs_mover(fs);
	int result;
	do
		result = leveller_step(&leveller, fs, &mover);
	while (result == 1 && !attend(fs) && raised == fs->meta.backlog.raised && changes == fs->pool->changes);
	if (result != 1 && !fs_check_background(fs) && changes == fs->pool->changes)
		absentees_forget(&rebuilder->absentees, device);
	mover_close(&mover);
	rebuilder->working = false;
}

/* Moves other copies out of the way of those that found no room. Returns whether any moved. */
static bool make_way(struct fs *fs)
{
	struct leveller *leveller = &fs->rebuilder->leveller;
	struct mover mover = fs_mover(fs);
	int result = leveller->blocks > 0;
	if (result)
		fs_release_room(fs);
	while (result == 1 && !(result = attend(fs)))
		result = leveller_step(leveller, fs, &mover);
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
		uint64_t lost = lost_devices(fs);
		EACH_DEVICE (device, lost)
			had_room &= unmap_device(fs, device);
		nanos ended = runtime_now(fs->runtime);
		rebuilder->unmap_at = had_room ? NEVER : ended + MAX(room_poll, (ended - began) * REST_FACTOR);
	}
	struct backlog before = fs->meta.backlog;
	rebuilder->raised = before.raised;
	room_mark_set(&rebuilder->room, &fs->space);
	bool copied = before.inodes && serve_backlog(fs);
	copied |= serve_absentees(fs);
	room_mark_lower(&rebuilder->room, &fs->space);
	uint64_t lacking = rebuilder->leveller.blocks;
	copied |= make_way(fs);
	copied = copied || (lacking && fs_take_kept_room(fs, lacking));
	nanos now = runtime_now(fs->runtime);
	rebuilder->again = fs->meta.backlog.inodes < before.inodes || fs->meta.backlog.blocks < before.blocks || copied;
	rebuilder->not_before = rebuilder->again || (!before.inodes && !rebuilder->replacing)
					? now
					: now + MAX(least_rest, (now - began) * REST_FACTOR);
	rebuilder->working = false;
}

static bool members_changed(const struct fs *fs)
{
	return absentees_changed(fs) ||
	       (fs->rebuilder->changes != fs->space.changes && (fs->meta.backlog.inodes || lost_devices(fs)));
}

static bool has_work_left(const struct fs *fs)
{
	return fs->meta.backlog.inodes || fs->rebuilder->replacing;
}

static bool pass_is_wanted(struct fs *fs)
{
	const struct rebuilder *rebuilder = fs->rebuilder;
	if (store_refusal(&fs->store))
		return false;
	return members_changed(fs) ||
	       (has_work_left(fs) && (rebuilder->again || rebuilder->raised != fs->meta.backlog.raised ||
				      room_has_grown(&rebuilder->room, &fs->space, 0)));
}

bool rebuilder_is_busy(struct fs *fs)
{
	return fs->rebuilder &&
	       (fs->rebuilder->working || pass_is_wanted(fs) || (fs->cache.repair_count && !store_refusal(&fs->store)));
}

static nanos rebuilder_step(struct service *service)
{
	struct rebuilder *rebuilder = CONTAINER_OF(service, struct rebuilder, service);
	struct fs *fs = rebuilder->fs;
	nanos now = runtime_now(fs->runtime);
	this_task(fs->runtime)->restores = true;
	if (now >= rebuilder->unmap_at) {
		rebuilder->changes = UINT64_MAX;
		rebuilder->unmap_at = NEVER;
	}
	absentees_update(&rebuilder->absentees, fs);
	bool wanted = pass_is_wanted(fs), writable = !store_refusal(&fs->store);
	if (fs->cache.repair_count && writable)
		serve_repairs(fs);
	else if (wanted && (now >= rebuilder->not_before || members_changed(fs)))
		run_pass(fs);
	else if (rebuilder->absentees.returned && writable)
		refill(fs, (unsigned)__builtin_ctzll(rebuilder->absentees.returned));
	else
		return MIN(rebuilder->absentees.due, wanted		 ? rebuilder->not_before
						     : has_work_left(fs) ? now + room_poll
									 : rebuilder->unmap_at);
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

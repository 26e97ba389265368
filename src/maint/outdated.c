#include "maint/outdated.h"

#include "meta/sums.h"
#include "repair/scrub.h"
#include "write/prune.h"

/* Whether some block of the range has no checksum: 1 or 0, or an error. */
static int lacks_sums(struct fs *fs, uint64_t inode, uint64_t first, uint64_t end)
{
	uint32_t sums[REQUEST_BLOCKS_MAX];
	for (uint64_t count; first < end; first += count) {
		count = MIN(end - first, COUNT_OF(sums));
		int result = sums_read(&fs->meta, inode, first, count, sums);
		for (uint64_t index = 0; !result && index < count; index++)
			result = !sums[index];
		if (result)
			return result;
	}
	return 0;
}

/* The same for the blocks of the extent that no working disk has. */
static int lacks_sums_and_copies(struct fs *fs, struct inode *inode, const struct extent *extent)
{
	int result = 0;
	EACH_RANGE (copies, result, &fs->meta, inode, extent->logical, extent_end(extent))
		if (copies_written(&copies) && !copies_durable_online(&copies, fs->pool))
			result = lacks_sums(fs, inode->number, copies.first, copies.end);
	return result;
}

static int drop_copies(struct fs *fs, struct inode *inode, const struct extent *extent)
{
	return FS_WITH_ROOM(fs, prune_device(&fs->writer, inode, address_device(extent->start)));
}

/* Calls `visit` for the device's extents that lack a checksum, until it returns something other than 0. */
static int each_unverifiable(struct fs *fs, unsigned device,
			     int (*visit)(struct fs *, struct inode *, const struct extent *))
{
	struct rmap_record rmap;
	int result;
	for (uint64_t next = address_of(device, 0);
	     !(result = space_next_rmap(&fs->space, next, address_of(device + 1, 0), &rmap));
	     next = rmap.extent.start + 1) {
		if (!rmap.extent.unwritten)
			result = lacks_sums(fs, rmap.inode, rmap.extent.logical, extent_end(&rmap.extent));
		struct inode *inode;
		if (result > 0 && !(result = inode_get(&fs->meta, rmap.inode, &inode))) {
			result = visit(fs, inode, &rmap.extent);
			inode_put(&fs->meta, inode);
		}
		if (result && result != -ESTALE)
			return result;
	}
	return result == -ENOENT ? 0 : result;
}

int outdated_prepare(struct fs *fs, unsigned device, bool unverified, struct error *error)
{
	int result = unverified ? 0 : each_unverifiable(fs, device, lacks_sums_and_copies);
	if (result > 0)
		return error_set(
			error, -ESTALE,
			"the disk is an outdated copy of device %u, and has the only copy of data without "
			"checksums, which may now be older data or another file's; --unverified takes that as it is",
			device);
	result = result ? result : each_unverifiable(fs, device, drop_copies);
	result = result ? result : store_sync(&fs->store, fs->store.committed);
	return result ? error_set(error, result, "cannot look through the files on device %u: %s", device,
				  strerror(-result))
		      : 0;
}

struct catch_up {
	struct service service;
	struct fs *fs;
	struct scrub *scrub; /* of the data on `devices` alone; NULL between passes */
	uint64_t devices;
	uint64_t changes; /* the pool's, when the pass began */
};

static void begin_pass(struct catch_up *catch_up)
{
	struct pool *pool = catch_up->fs->pool;
	catch_up->devices = 0;
	for (unsigned device = 0; device < pool->device_count; device++)
		if (pool_member_works(pool, device) && pool->members[device].record.flags & MEMBER_OUTDATED)
			catch_up->devices |= UINT64_C(1) << device;
	if (!catch_up->devices)
		return;
	catch_up->changes = pool->changes;
	struct scrub *scrub = catch_up->scrub = scrub_start(catch_up->fs);
	scrub->members_done = scrub->nodes_done = scrub->retired_done = true;
	EACH_DEVICE (device, ~catch_up->devices)
		scrub->cursors[device].block = DEVICE_BLOCKS_MAX;
}

static void record_end(struct catch_up *catch_up)
{
	struct fs *fs = catch_up->fs;
	const struct scrub_counts *counts = &catch_up->scrub->counts;
	mutex_lock(fs->runtime, &fs->store.checkpointing);
	EACH_DEVICE (device, catch_up->changes == fs->pool->changes ? catch_up->devices : 0) {
		fs->pool->members[device].record.flags &= (uint8_t)~MEMBER_OUTDATED;
		log_line("device %u has caught up: %" PRIu64 " bytes were healed, and %" PRIu64 " are damaged", device,
			 counts->healed_bytes, counts->damaged_bytes + counts->unhealed_bytes);
	}
	(void)!store_checkpoint_held(&fs->store); /* a failure sticks to the store */
	mutex_unlock(fs->runtime, &fs->store.checkpointing);
}

/* A pass during which a member has left or returned may have skipped blocks, so it begins again. */
static nanos catch_up_step(struct service *service)
{
	struct catch_up *catch_up = CONTAINER_OF(service, struct catch_up, service);
	if (store_refusal(&catch_up->fs->store))
		return NEVER;
	if (!catch_up->scrub)
		begin_pass(catch_up);
	if (!catch_up->scrub)
		return NEVER;
	scrub_step(catch_up->scrub);
	if (catch_up->scrub->done && !service->stopping && !fs_sync(catch_up->fs))
		record_end(catch_up);
	if (catch_up->scrub->done || catch_up->changes != catch_up->fs->pool->changes) {
		scrub_end(catch_up->scrub);
		catch_up->scrub = NULL;
	}
	return AGAIN;
}

void catch_up_start(struct fs *fs)
{
	fs->catch_up = allocate(sizeof *fs->catch_up);
	fs->catch_up->fs = fs;
	service_start(&fs->catch_up->service, fs->runtime, "catch-up", catch_up_step, &fs->space.attention);
}

void catch_up_stop(struct fs *fs)
{
	service_stop(&fs->catch_up->service);
	if (fs->catch_up->scrub)
		scrub_end(fs->catch_up->scrub);
	free(fs->catch_up);
	fs->catch_up = NULL;
}

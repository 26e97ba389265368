#include "repair/file_totals.h"

#include "pool/mirrors.h"

/* A bit for each device that has any of the file, and for each that has the only copy of some. */
struct presence {
	uint64_t any, sole;
};

static void add_range(const struct pool *pool, const struct inode *inode, const struct copies *copies,
		      struct file_totals *totals, struct presence *presence)
{
	struct safety safety = safety_of_range(pool, inode, copies);
	uint64_t blocks = copies->end - copies->first;
	unsigned online = copies_online(copies, pool);
	/* Preallocated blocks on a disk that is away: nothing is missing, and nothing is there. */
	if (!online && !safety.unreadable_blocks)
		return;
	/* A cached copy is no redundancy, but while it is the last, the data can be read. */
	unsigned disks = online ? CLAMP(MIN(safety.disks, pool_mirrored_disks(pool)), 1, COPIES_MAX) : 0;
	totals->by_copies[disks] += blocks;
	totals->lacking += safety.lacking_blocks;
	EACH_COPY (copy, copies->maps) {
		unsigned device = copy_device(copies, copy);
		struct device_totals *there = &totals->devices[device];
		if (copy == CACHED_COPY) {
			there->cached += blocks;
			continue;
		}
		bool sole = !online || !safety.disks || (safety.disks == 1 && online >> copy & 1);
		there->blocks += blocks;
		there->sole_blocks += sole ? blocks : 0;
		presence->any |= UINT64_C(1) << device;
		presence->sole |= (uint64_t)sole << device;
	}
}

int file_totals_add(struct fs *fs, const struct inode *inode, unsigned device, struct file_totals *totals)
{
	struct presence presence = {0};
	uint64_t wanted = device == ANY_DEVICE ? UINT64_MAX : UINT64_C(1) << device;
	int result = 0;
	EACH_RANGE (copies, result, &fs->meta, inode, 0, END_OF_FILE)
		if (copies_devices(&copies, device == ANY_DEVICE ? ALL_MAPS : copies_durable(&copies)) & wanted)
			add_range(fs->pool, inode, &copies, totals, &presence);
	if (result)
		return result;
	EACH_DEVICE (there, presence.any) {
		totals->devices[there].files++;
		totals->devices[there].sole_files += presence.sole >> there & 1;
	}
	totals->files += device == ANY_DEVICE || presence.any;
	totals->pending += device == ANY_DEVICE ? writeback_delayed_blocks(inode) : 0;
	return 0;
}

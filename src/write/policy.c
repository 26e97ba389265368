#include "write/policy.h"

#include "write/dirty.h"

static const uint64_t idle_limit = BLOCKS_IN(16 * MIB);
/*
 * A file with so little dirty data, and less than half the average, is let past the limit: small writers should not
 * queue behind bulk ones.
 */
static const uint64_t modest_pages = BLOCKS_IN(MIB);

/*
 * Once dirty pages fill HIGH_EIGHTHS of a disk's limit, they are written down to LOW_EIGHTHS. What is left of the limit
 * lets writers go on while those batches are written and flushed.
 */
enum { HIGH_EIGHTHS = 6, LOW_EIGHTHS = 5 };

bool policy_takes_turns(const struct writer *writer, unsigned device)
{
	const struct disk_writes *disk = &writer->disks[device];
	const struct queue *queue = pool_queue(writer->store->pool, device);
	return queue && disk->dirty > disk->busy + disk->seek_cost &&
	       queue->stats.bytes_read >= disk->bytes_read_before + disk->dirty * BLOCK_BYTES / 2 &&
	       runtime_now(writer->runtime) - disk->dirty_since < dirty_drain_time(writer, device);
}

/* While the disk has other data to write, the dirty runs may as well go on growing. */
static uint64_t surplus_pages(const struct writer *writer, unsigned device)
{
	const struct disk_writes *disk = &writer->disks[device];
	uint64_t eighth = dirty_disk_limit(writer, disk) / 8;
	bool has_work = disk->writing && disk->busy > disk->unflushed + eighth;
	if (disk->dirty <= HIGH_EIGHTHS * eighth || has_work || policy_takes_turns(writer, device))
		return 0;
	return disk->dirty - LOW_EIGHTHS * eighth;
}

/* Among equals the order is that of creation, which is mostly that on the disk. */
static int largest_first(const void *left, const void *right)
{
	const struct file *a = ((const struct choice *)left)->file, *b = ((const struct choice *)right)->file;
	return key_before((struct key){b->dirty, a->inode->number}, (struct key){a->dirty, b->inode->number}) ? -1 : 1;
}

/* The files of a stripe group lie row by row, so together they make one long write. */
static bool gains_little_by_waiting(const struct writer *writer, const struct file *file)
{
	const struct file_writes *writes = file->writes;
	return file->dirty >= dirty_write_behind_pages(writer) || !place_expects_growth(&writes->hints) ||
	       writes->awaits_size || file->inode->record.group;
}

size_t policy_choose_files(struct writer *writer, struct choice *choices, size_t count, bool all)
{
	uint64_t surplus[DEVICES_MAX] = {0};
	for (unsigned device = 0; device < writer->store->pool->device_count; device++)
		surplus[device] = surplus_pages(writer, device);
	qsort(choices, count, sizeof *choices, largest_first);
	size_t chosen = 0;
	for (size_t index = 0; index < count; index++) {
		struct file *file = choices[index].file;
		bool needed = false, stuck = false, intents = false;
		EACH_DEVICE (device, file->writes->devices) {
			const struct disk_writes *disk = &writer->disks[device];
			needed |= surplus[device] || disk->start_all;
			stuck |= disk->start_all && !disk->busy;
			intents |= disk->intent_batches > 0;
			surplus[device] -= MIN(surplus[device], file->dirty);
		}
		if (!needed && !all && !gains_little_by_waiting(writer, file))
			continue;
		enum gather_mode mode = stuck	  ? GATHER_ALL
					: intents ? GATHER_NO_INTENTS
					: needed  ? GATHER_SKIP_GROWING
						  : GATHER_SKIP_FEW_OVERWRITES;
		writer->overwrites_wait |= mode == GATHER_NO_INTENTS && file->writes->overwrites;
		choices[chosen++] = (struct choice){file, mode};
	}
	return chosen;
}

/*
 * Batches take the part of the limit that dirty pages leave, and the disk writes half of that while the other half is
 * flushed. But many short runs at the limit get their room back sooner: a flush adds little to their seeks.
 */
static uint64_t flush_pages(const struct writer *writer, const struct disk_writes *disk)
{
	uint64_t limit = dirty_disk_limit(writer, disk), high = limit / 8 * HIGH_EIGHTHS,
		 held = disk->dirty + disk->busy;
	bool crowded = held > high && held < disk->files * pool_costs(writer->store->pool).seek_blocks;
	return (limit - (crowded ? high : MIN(disk->dirty, high))) / 2;
}

uint64_t policy_disks_to_flush(const struct writer *writer)
{
	uint64_t devices = 0;
	for (unsigned device = 0; device < writer->store->pool->device_count; device++) {
		const struct disk_writes *disk = &writer->disks[device];
		if (disk->unflushed && !disk->draining &&
		    (disk->unflushed >= flush_pages(writer, disk) ||
		     disk->unflushed_seek_cost >= dirty_seek_cost_limit(writer) / 2))
			devices |= UINT64_C(1) << device;
	}
	return devices;
}

enum hold_reason policy_hold_reason(const struct writer *writer, const struct file *file, unsigned device)
{
	const struct disk_writes *disk = &writer->disks[device];
	uint64_t limit = dirty_disk_limit(writer, disk);
	uint64_t own = file->dirty + file->busy, held = disk->dirty + disk->busy;
	bool modest = own < MIN(modest_pages, limit / 16) && own * disk->files <= held / 2;
	uint64_t quarters = modest && !file->writes->seek_cost ? 5 : 4;
	if (disk->seek_cost >= dirty_seek_cost_limit(writer) * quarters / 4)
		return HOLD_SEEKS;
	if (file->writes->class == QUEUE_IDLE)
		return own >= MIN(idle_limit, limit / 4) || (own && held >= limit / 2) ? HOLD_IDLE : HOLD_NONE;
	if (disk->draining && !modest)
		return HOLD_MEMORY;
	if (held < (modest ? limit + limit / 4 : limit))
		return HOLD_NONE;
	return policy_takes_turns(writer, device) ? HOLD_TURN : HOLD_MEMORY;
}

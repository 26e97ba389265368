#include "fs/rebuild.h"

#include "fs/background.h"
#include "write/batch.h"
#include "write/copies.h"
#include "write/move.h"

enum { TARGETS_MAX = 1024 };

#define STREAM_REBUILD (UINT64_C(3) << 61) /* no inode or group has such a number */

struct target {
	struct link link;
	struct inode *inode;
	struct extent extent;
};

static uint64_t window_blocks(const struct rebuild *rebuild)
{
	return move_blocks_max(&rebuild->fs->writer) / 2;
}

static int write_oldest(struct rebuild *rebuild)
{
	struct fs *fs = rebuild->fs;
	struct target *target = HOLDER(list_pop(&rebuild->targets), struct target, link);
	rebuild->blocks -= target->extent.length;
	int result = copier_pause(fs);
	result = result ? result : fs_admit(fs, COST_SPLIT, ADMIT_CHANGE);
	if (result || !target->inode->record.links)
		space_release(&fs->space, &target->extent);
	else
		result = move_range(&fs->writer, target->inode, &target->extent, QUEUE_IDLE);
	inode_put(&fs->meta, target->inode);
	free(target);
	return result == -EIO ? store_refusal(&fs->store) : result;
}

static int add_target(struct rebuild *rebuild, struct inode *inode, const struct extent *extent)
{
	struct target *target = allocate(sizeof *target);
	*target = (struct target){.inode = inode_hold(inode), .extent = *extent};
	list_append(&rebuild->targets, &target->link);
	rebuild->blocks += extent->length;
	fetch_prefetch(&rebuild->fs->cache, inode, extent->logical, extent->length, QUEUE_IDLE, STREAM_REBUILD);
	int result = 0;
	while (!result && (rebuild->blocks > window_blocks(rebuild) || rebuild->targets.count > TARGETS_MAX))
		result = write_oldest(rebuild);
	return result;
}

static int rebuild_copy(struct rebuild *rebuild, struct inode *inode, unsigned copy, struct place_hints *hints)
{
	struct fs *fs = rebuild->fs;
	uint64_t step = MIN(BATCH_BLOCKS_MAX, window_blocks(rebuild) / 4);
	struct copy_order order = {.inode = inode, .hints = hints, .purpose = PLACE_WRITEBACK, .maps = 1U << copy};
	struct copies copies = {0};
	int result = 0;
	for (uint64_t next = 0; !result && next < END_OF_FILE && inode->need; next = copies.end) {
		result = copier_pause(fs);
		result = result ? result : copies_find(&fs->meta, inode, next, END_OF_FILE, &copies);
		if (result || copies.maps & order.maps || !copies_at_hand(&copies, fs->pool))
			continue;
		uint64_t end = copies.end;
		copies_shorten(&copies, MIN(end, next + step));
		result = copies_place(&fs->writer, &order, &copies);
		if (!result && order.placed)
			result = add_target(rebuild, inode, &copies.extents[copy]);
		else
			copies.end = end;
	}
	return result;
}

/* A second copy must know where the first lies, so it waits for the pass after some of that is published. */
int rebuild_file(struct rebuild *rebuild, struct inode *inode)
{
	/* Writeback may be placing the same copy, and has to find it on the same disk. */
	struct file *file = writer_file_get(&rebuild->fs->writer, inode);
	struct place_hints *hints = &file->writes->hints;
	int result = 0;
	bool begun = false;
	EACH_COPY (copy, policy_maps(&inode->record.policy)) {
		if (result || begun || inode->record.copy_blocks[copy] == inode->record.blocks)
			continue;
		bool is_new = !inode->record.copy_blocks[copy];
		result = rebuild_copy(rebuild, inode, copy, hints);
		begun = is_new && hints->marks[copy].next;
	}
	file_put(&rebuild->fs->cache, file);
	return result;
}

int rebuild_finish(struct rebuild *rebuild)
{
	int result = 0;
	while (rebuild->targets.count) {
		int written = write_oldest(rebuild);
		result = result ? result : written;
	}
	int flushed = rebuild->fs->writer.moves ? writeback_flush_all(&rebuild->fs->writer) : 0;
	return result ? result : flushed;
}

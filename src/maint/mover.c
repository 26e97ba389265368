#include "maint/mover.h"

#include "write/move.h"

/* Unwritten blocks move without being read, so a batch takes many more of them. */
#define UNWRITTEN_BATCH_BLOCKS REGION_BLOCKS

enum { BATCH_FILES_MAX = 4096 };

#define STREAM_MOVER (UINT64_C(1) << 62) /* no inode or group has such a number */

struct moving_file {
	struct link link;
	struct map_node node;
	struct inode *inode;
	struct bytes targets; /* extents */
};

uint64_t mover_batch_blocks(struct mover *mover)
{
	/* Half of what is free stays for the writers. */
	uint64_t spare = (space_available(&mover->fs->space) + mover->written_blocks + mover->unwritten_blocks) / 2;
	return CLAMP(spare, 1, move_blocks_max(&mover->fs->writer));
}

static bool needs_small_batches(const struct mover *mover)
{
	const struct fs *fs = mover->fs;
	for (unsigned device = 0; device < pool_device_count(fs->pool); device++) {
		const struct queue *queue = pool_queue(fs->pool, device);
		if (queue && sched_contended(&queue->sched, runtime_now(fs->runtime)))
			return true;
	}
	return mover->gentle;
}

bool mover_is_full(struct mover *mover)
{
	if ((mover->pieces >= SMALL_BATCH_PIECES || mover->written_blocks >= SMALL_BATCH_BLOCKS) &&
	    needs_small_batches(mover))
		return true;
	uint64_t held = mover->written_blocks + mover->unwritten_blocks;
	return mover->written_blocks >= mover_batch_blocks(mover) || mover->files.count >= BATCH_FILES_MAX ||
	       mover->unwritten_blocks >= UNWRITTEN_BATCH_BLOCKS ||
	       (held && held >= space_available(&mover->fs->space));
}

bool mover_holds(const struct mover *mover, uint64_t inode)
{
	return map_find(&mover->files_by_inode, (struct key){0, inode}) != NULL;
}

static int find_file(struct mover *mover, uint64_t number, struct moving_file **file)
{
	*file = HOLDER(map_find(&mover->files_by_inode, (struct key){0, number}), struct moving_file, node);
	if (*file)
		return 0;
	struct inode *inode;
	int result = inode_get(&mover->fs->meta, number, &inode);
	if (result)
		return result;
	*file = allocate(sizeof(**file));
	(*file)->inode = inode;
	list_append(&mover->files, &(*file)->link);
	map_insert(&mover->files_by_inode, &(*file)->node, (struct key){0, number});
	return 0;
}

static void add_target(struct mover *mover, struct moving_file *file, const struct piece *piece, struct extent target)
{
	/* One unit that names its stride joins the next row's, and the member needs one record for many. */
	if (piece->stride && target.start % REGION_BLOCKS >= target.logical % piece->unit) {
		target.chunk = piece->unit;
		target.stride = piece->stride;
		target.phase = (uint32_t)(target.logical % piece->unit);
	}
	struct extent *last = ARRAY_LAST(struct extent, &file->targets);
	if (!last || last->copy != target.copy || last->length + target.length > move_blocks_max(&mover->fs->writer) ||
	    !extent_join(last, &target))
		bytes_append(&file->targets, &target, sizeof(target));
}

int64_t mover_add(struct mover *mover, const struct piece *piece, uint64_t address)
{
	struct moving_file *file;
	int result = find_file(mover, piece->inode, &file);
	if (result)
		return result;
	uint64_t batch = mover_batch_blocks(mover);
	uint64_t room = piece->unwritten ? batch : batch - MIN(mover->written_blocks, batch - 1);
	room = !piece->unwritten && needs_small_batches(mover) ? MIN(room, SMALL_BATCH_BLOCKS) : room;
	struct place_request request = {.purpose = PLACE_AT,
					.blocks = MIN(piece->blocks, room),
					.logical = piece->logical,
					.copy = piece->copy,
					.goal = address};
	struct extent target;
	result = place(&mover->fs->placer, &request, &target);
	if (result || !target.length)
		return result;
	*(piece->unwritten ? &mover->unwritten_blocks : &mover->written_blocks) += target.length;
	mover->pieces++;
	add_target(mover, file, piece, target);
	return target.length;
}

int64_t mover_put(struct mover *mover, const struct piece *piece, struct place_request *where)
{
	int64_t added = 0;
	while (added == 0) {
		if (!mover->next_blocks || address_device(mover->next_address) != where->device) {
			struct extent run;
			int result = place(&mover->fs->placer, where, &run);
			where->blocks = run.length;
			if (result)
				return result;
			mover->next_address = run.start;
			mover->next_blocks = run.length;
		}
		struct piece front = *piece;
		front.blocks = (uint32_t)MIN(front.blocks, mover->next_blocks);
		added = mover_add(mover, &front, mover->next_address);
		mover->next_address += (uint64_t)MAX(added, 0);
		mover->next_blocks = added > 0 ? mover->next_blocks - (uint64_t)added : 0;
	}
	return added;
}

int mover_move_off(struct mover *mover, uint64_t inode, uint64_t *logical, uint64_t first, uint64_t end,
		   struct place_request *where)
{
	while (!mover_is_full(mover)) {
		struct extent extent;
		int result = extents_find(&mover->fs->meta, inode, where->copy, *logical, &extent);
		if (result)
			return result == -ENOENT ? 0 : result;
		uint32_t index = extent_blocks_below(&extent, first), stop = extent_blocks_below(&extent, end);
		index = MAX(index, (uint32_t)(MAX(*logical, extent.logical) - extent.logical));
		if (index >= stop) {
			*logical = extent_end(&extent);
			continue;
		}
		struct piece piece = {.inode = inode, .logical = extent.logical + index, .blocks = stop - index};
		piece.unwritten = extent.unwritten;
		piece.copy = where->copy;
		int64_t added = mover_put(mover, &piece, where);
		if (added < 0)
			return added == -ESTALE ? 0 : (int)added;
		*logical = piece.logical + (uint64_t)added;
	}
	return 1;
}

static void prefetch(struct mover *mover, const struct moving_file *file)
{
	ARRAY_EACH (struct extent, target, &file->targets)
		if (!file->inode->reaped)
			fetch_prefetch(&mover->fs->cache, file->inode, target->logical, target->length, QUEUE_IDLE,
				       STREAM_MOVER);
}

static int start_moves(struct mover *mover, struct moving_file *file)
{
	struct fs *fs = mover->fs;
	int result = fs_admit(fs, ARRAY_COUNT(struct extent, &file->targets) * COST_SPLIT, ADMIT_CHANGE);
	ARRAY_EACH (struct extent, target, &file->targets) {
		if (result || file->inode->reaped || (!file->inode->record.links && !mover->moves_deleted)) {
			space_release(&fs->space, target);
			continue;
		}
		result = move_range(&fs->writer, file->inode, target, QUEUE_IDLE);
		mover->moved_blocks += result ? 0 : target->length;
		if (result == -EIO && !fs->store.failure) {
			number_set_add(&mover->damaged, file->inode->number);
			result = 0;
		}
	}
	bytes_free(&file->targets);
	return result;
}

static void drop_batch(struct mover *mover)
{
	for (struct moving_file *file; (file = HOLDER(list_pop(&mover->files), struct moving_file, link));) {
		ARRAY_EACH (struct extent, target, &file->targets)
			space_release(&mover->fs->space, target);
		inode_put(&mover->fs->meta, file->inode);
		bytes_free(&file->targets);
		free(file);
	}
	mover->files_by_inode = (struct map){0};
	mover->written_blocks = mover->unwritten_blocks = mover->pieces = 0;
}

int mover_finish(struct mover *mover)
{
	int result = 0;
	LIST_EACH (struct moving_file, file, &mover->files, link)
		prefetch(mover, file);
	LIST_EACH (struct moving_file, file, &mover->files, link)
		if (result == 0)
			result = start_moves(mover, file);
	int settled = 0;
	if (mover->files.count == 1)
		settled = writeback_flush(&mover->fs->writer,
					  HOLDER(mover->files.first, struct moving_file, link)->inode);
	else if (mover->files.count)
		settled = writeback_flush_all(&mover->fs->writer);
	drop_batch(mover);
	return result ? result : settled;
}

int mover_sync(struct mover *mover)
{
	int result = mover_finish(mover);
	return result ? result : store_sync(&mover->fs->store, mover->fs->store.committed);
}

void mover_close(struct mover *mover)
{
	drop_batch(mover);
	number_set_free(&mover->damaged);
}

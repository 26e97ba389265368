#include "move/mover.h"

#include "catalogue/keeper.h"
#include "write/writeback.h"

/* Unwritten blocks move without being read, so a batch takes many more of them. */
#define UNWRITTEN_BATCH_BLOCKS REGION_BLOCKS

enum { ALONE_BATCH_PIECES = 8 * SMALL_BATCH_PIECES, BATCH_FILES_MAX = 4096, STREAM_TARGETS_MAX = 1024 };

#define STREAM_MOVER (UINT64_C(1) << 62) /* no inode or group has such a number */

struct moving_file {
	struct link link;
	struct map_node node;
	struct inode *inode;
	struct bytes targets; /* extents */
	bool prefetched;
};

uint64_t mover_batch_blocks(struct mover *mover)
{
	/* Half of what is free stays for the writers. */
	uint64_t allowed =
		(space_available(mover->writer->space) + mover->written_blocks + mover->unwritten_blocks) / 2;
	return CLAMP(allowed, 1, move_blocks_max(mover->writer));
}

static bool needs_small_batches(const struct mover *mover)
{
	const struct pool *pool = mover->writer->store->pool;
	if (this_task(pool->runtime)->restores && pool->sched->rebuild_share)
		return false;
	for (unsigned device = 0; device < pool->device_count; device++) {
		const struct queue *queue = pool_queue(pool, device);
		if (queue && sched_contended(&queue->sched, runtime_now(pool->runtime)))
			return true;
	}
	return mover->gentle;
}

bool mover_is_full(struct mover *mover)
{
	if ((mover->pieces >= (mover->alone ? ALONE_BATCH_PIECES : SMALL_BATCH_PIECES) ||
	     mover->written_blocks >= SMALL_BATCH_BLOCKS) &&
	    needs_small_batches(mover))
		return true;
	uint64_t held = mover->written_blocks + mover->unwritten_blocks;
	return mover->written_blocks >= mover_batch_blocks(mover) || mover->files.count >= BATCH_FILES_MAX ||
	       mover->unwritten_blocks >= UNWRITTEN_BATCH_BLOCKS ||
	       (held && held >= space_available(mover->writer->space));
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
	int result = inode_get(mover->writer->meta, number, &inode);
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
	/* With its stride set, a stripe unit can join the next row's, so that one extent describes many rows. */
	if (piece->stride && target.start % REGION_BLOCKS >= target.logical % piece->unit) {
		target.chunk = piece->unit;
		target.stride = piece->stride;
		target.phase = (uint32_t)(target.logical % piece->unit);
	}
	struct extent *last = ARRAY_LAST(struct extent, &file->targets);
	if (!last || last->copy != target.copy || last->length + target.length > move_blocks_max(mover->writer) ||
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
	result = place(mover->writer->placer, &request, &target);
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
			int result = place(mover->writer->placer, where, &run);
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

static enum queue_class class_of(const struct mover *mover)
{
	return mover->writer_waits ? QUEUE_LONG : QUEUE_IDLE;
}

static void prefetch(struct mover *mover, struct moving_file *file)
{
	ARRAY_EACH (struct extent, target, &file->targets)
		if (!file->inode->reaped && !file->prefetched)
			fetch_prefetch(mover->writer->cache, file->inode, target->logical, target->length,
				       (struct fetch_order){.class = class_of(mover), .stream = STREAM_MOVER});
	file->prefetched = true;
}

/*
 * Takes the oldest file off the batch and starts its moves. If `result` is already an error, it releases their blocks
 * instead.
 */
static int start_oldest(struct mover *mover, int result)
{
	struct writer *writer = mover->writer;
	struct moving_file *file = HOLDER(list_pop(&mover->files), struct moving_file, link);
	struct inode *inode = file->inode;
	if (!result && task_is_cancelled(writer->runtime))
		result = -ECANCELED;
	if (!result && mover->admit)
		result = mover->admit(writer, ARRAY_COUNT(struct extent, &file->targets) * COST_SPLIT);
	ARRAY_EACH (struct extent, target, &file->targets) {
		mover->written_blocks -= MIN(mover->written_blocks, target->length);
		if (result || inode->reaped || (!inode_is_wanted(&inode->record) && !mover->moves_deleted)) {
			space_release(writer->space, target);
			continue;
		}
		result = move_range(writer, inode, target, mover->manner, class_of(mover), &mover->result);
		if (result == -EIO && !writer->store->failure) {
			number_set_add(&mover->damaged, inode->number);
			result = 0;
		}
	}
	inode_put(writer->meta, inode);
	bytes_free(&file->targets);
	free(file);
	return result;
}

int mover_stream(struct mover *mover, struct inode *inode, const struct extent *target)
{
	struct moving_file *file = allocate(sizeof *file);
	file->inode = inode_hold(inode);
	bytes_append(&file->targets, target, sizeof *target);
	list_append(&mover->files, &file->link);
	mover->written_blocks += target->length;
	prefetch(mover, file);
	int result = 0;
	while (!result &&
	       (mover->written_blocks > move_blocks_max(mover->writer) / 2 || mover->files.count > STREAM_TARGETS_MAX))
		result = start_oldest(mover, 0);
	return result;
}

static int empty_batch(struct mover *mover, int result)
{
	while (mover->files.count)
		result = start_oldest(mover, result);
	mover->files_by_inode = (struct map){0};
	mover->written_blocks = mover->unwritten_blocks = mover->pieces = 0;
	return result;
}

int mover_finish(struct mover *mover)
{
	struct moving_file *only =
		mover->files_by_inode.count == 1 ? HOLDER(mover->files.first, struct moving_file, link) : NULL;
	struct inode *inode = only ? inode_hold(only->inode) : NULL;
	LIST_EACH (struct moving_file, file, &mover->files, link)
		prefetch(mover, file);
	int result = empty_batch(mover, 0);
	int finished = move_wait(mover->writer, inode, &mover->result);
	inode_put(mover->writer->meta, inode);
	return result ? result : finished;
}

int mover_sync(struct mover *mover)
{
	int result = mover_finish(mover);
	result = result ? result : store_sync(mover->writer->store, mover->writer->store->committed);
	if (!result)
		catalogues_release(mover->writer->space, pool_awake_devices(mover->writer->store->pool));
	return result;
}

int mover_end_step(struct mover *mover, int result)
{
	int finished = result == 1 ? mover_finish(mover) : mover_sync(mover);
	return finished ? finished : result;
}

void mover_close(struct mover *mover)
{
	empty_batch(mover, -ECANCELED);
	number_set_free(&mover->damaged);
}

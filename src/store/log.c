#include "pool/failure.h"
#include "store/store.h"

/*
 * A frame that follows the last directly has just passed under the head when it is written, and costs a revolution.
 * While syncs come back to back, each frame therefore names a successor a little further on: as far as the platter
 * turns until the next write reaches the drive. A small log would fill too fast for that.
 */
static const nanos lead_step = 400 * MICROSECOND;
static const uint32_t lead_log_blocks_min = BLOCKS_IN(16 * MIB);

enum { REPLAY_BLOCKS_MIN = 16, REPLAY_BLOCKS_MAX = 2048 };

static void transfer_ring(struct store *store, struct transfers *transfers, unsigned mirror, enum disk_op op,
			  uint32_t block, uint32_t blocks, uint8_t *buffer)
{
	uint64_t start = label_log_block(&store->pool->label);
	uint32_t front = MIN(blocks, store->pool->label.log_blocks - block);
	transfers_add(transfers, pool_mirror_queue(store->pool, mirror), op, start + block, front, buffer);
	transfers_add(transfers, pool_mirror_queue(store->pool, mirror), op, start, blocks - front,
		      buffer + front * BLOCK_BYTES);
}

/* Replay */

/* The part of one mirror's log that was read last. Reads grow longer as replay goes on. */
struct replay_buffer {
	uint8_t *bytes;
	uint32_t first, blocks, read_blocks;
};

static int buffer_fill(struct store *store, struct replay_buffer *buffer, unsigned mirror, uint32_t block,
		       uint32_t blocks)
{
	struct transfers reads = {.runtime = store->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
	free(buffer->bytes);
	buffer->bytes = allocate_aligned(blocks * BLOCK_BYTES);
	transfer_ring(store, &reads, mirror, DISK_READ, block, blocks, buffer->bytes);
	int result = transfers_wait(&reads);
	buffer->first = block;
	buffer->blocks = result ? 0 : blocks;
	return result;
}

/* NULL if the blocks cannot be read. */
static const uint8_t *buffer_get(struct store *store, struct replay_buffer *buffer, unsigned mirror, uint32_t block,
				 uint32_t blocks)
{
	uint32_t ring = store->pool->label.log_blocks;
	uint32_t offset = (block + ring - buffer->first) % ring;
	if (offset + blocks <= buffer->blocks)
		return buffer->bytes + offset * BLOCK_BYTES;
	buffer->read_blocks = CLAMP(4 * buffer->read_blocks, REPLAY_BLOCKS_MIN, REPLAY_BLOCKS_MAX);
	if (buffer_fill(store, buffer, mirror, block, CLAMP(buffer->read_blocks, blocks, ring)) &&
	    buffer_fill(store, buffer, mirror, block, blocks))
		return NULL;
	return buffer->bytes;
}

/* Shows the frame at `position` and advances that; -ENOENT if there is none, or it is torn. */
static int read_frame(struct store *store, struct replay_buffer *buffer, unsigned mirror, struct log_position *position,
		      const uint8_t **frame, uint32_t *change_bytes)
{
	*frame = buffer_get(store, buffer, mirror, position->block, 1);
	uint32_t blocks = *frame ? frame_blocks(*frame, position, store->pool->label.log_blocks) : 0;
	if (blocks)
		*frame = buffer_get(store, buffer, mirror, position->block, blocks);
	if (!*frame)
		return -EIO;
	return !blocks || frame_decode(*frame, change_bytes, position, store->pool->label.log_blocks) ? -ENOENT : 0;
}

/* -ENOENT: this copy of the log ends here. */
static int replay_frame(struct store *store, struct replay_buffer *buffer, unsigned mirror)
{
	const uint8_t *frame;
	uint32_t change_bytes;
	int result = read_frame(store, buffer, mirror, &store->log.head, &frame, &change_bytes);
	if (!result) {
		table_apply(&store->active, frame + FRAME_HEADER_BYTES, change_bytes);
		store->log.replayed_frames++;
		return 0;
	}
	/* A frame is durable before the next is written, so one that has a successor was not torn but damaged. */
	struct log_position after = store->log.head;
	bool damaged = result == -ENOENT && frame_skip(frame, &after, store->pool->label.log_blocks) &&
		       !read_frame(store, buffer, mirror, &after, &frame, &change_bytes);
	return damaged ? -EIO : result;
}

int log_replay(struct store *store)
{
	struct replay_buffer buffers[MIRRORS_MAX] = {0};
	int result = 0;
	store->log.head = store->state.log;
	while (!result && !store->state.clean) {
		/* An acknowledged frame is on every mirror, so one readable copy without it proves the end. */
		result = -EIO;
		for (unsigned mirror = 0; mirror < pool_mirror_count(store->pool) && result; mirror++) {
			int outcome = pool_mirror_queue(store->pool, mirror)
					      ? replay_frame(store, &buffers[mirror], mirror)
					      : -EIO;
			result = outcome == -EIO ? result : outcome;
		}
	}
	for (unsigned mirror = 0; mirror < MIRRORS_MAX; mirror++)
		free(buffers[mirror].bytes);
	return result == -ENOENT ? 0 : result;
}

/* Writing */

static uint64_t pending_blocks(const struct log *log)
{
	return divide_up(FRAME_HEADER_BYTES + log->pending.length, BLOCK_BYTES);
}

bool log_has_room(const struct store *store)
{
	return store->log.used_blocks + pending_blocks(&store->log) < store->pool->label.log_blocks;
}

static bool comes_straight_back(const struct store *store, nanos now)
{
	return now - store->log.synced < model_revolution(&pool_mirror_queue(store->pool, 0)->sched.model) / 4;
}

static uint32_t gap_blocks(struct store *store, nanos now, uint64_t room)
{
	struct log *log = &store->log;
	const struct model *model = &pool_mirror_queue(store->pool, 0)->sched.model;
	if (!comes_straight_back(store, now) || store->pool->label.log_blocks < lead_log_blocks_min)
		return 0;
	double bytes = model_rate(model, label_log_block(&store->pool->label)) * (double)log->lead / (double)SECOND;
	return (uint32_t)MIN(BLOCKS_IN((uint64_t)bytes), room);
}

/*
 * Only the time between frames shows whether the lead was enough. Falling short costs a revolution, so it rises fast.
 * The fractions keep a long lead from looking like a miss on a drive that is far slower than its model.
 */
static void adjust_lead(struct store *store, nanos began, nanos now)
{
	struct log *log = &store->log;
	nanos revolution = model_revolution(&pool_mirror_queue(store->pool, 0)->sched.model);
	nanos excess = now - log->synced - log->lead;
	if (!comes_straight_back(store, began))
		return;
	if (excess < revolution * 3 / 4)
		log->lead -= log->lead / 64;
	else if (excess < 2 * revolution)
		log->lead = MIN(log->lead + lead_step, revolution * 3 / 8);
}

static int write_frame(struct store *store, uint32_t block, uint32_t blocks, uint8_t *frame)
{
	struct transfers writes = {.runtime = store->runtime, .class = QUEUE_SHORT};
	bool flush = runtime_keeps(store->runtime, SAFEGUARD_LOG_FLUSH);
	bool one_request = flush && blocks <= REQUEST_BLOCKS_MAX && block + blocks <= store->pool->label.log_blocks;
	for (unsigned mirror = 0; mirror < pool_mirror_count(store->pool); mirror++) {
		if (one_request)
			transfers_add_durable(&writes, pool_mirror_queue(store->pool, mirror),
					      label_log_block(&store->pool->label) + block, blocks, frame);
		else
			transfer_ring(store, &writes, mirror, DISK_WRITE, block, blocks, frame);
	}
	if (!transfers_wait(&writes) && flush && !one_request)
		for (unsigned mirror = 0; mirror < pool_mirror_count(store->pool); mirror++)
			transfers_add(&writes, pool_mirror_queue(store->pool, mirror), DISK_FLUSH, 0, 0, NULL);
	return pool_wait(store->pool, &writes, WRITE_ESSENTIAL, "cannot write the log");
}

int log_write(struct store *store)
{
	struct log *log = &store->log;
	uint64_t covered = store->committed;
	store->unsynced_since = NEVER;
	if (log->pending.length) {
		struct bytes changes = log->pending;
		uint32_t blocks = (uint32_t)pending_blocks(log);
		uint32_t block = log->head.block;
		uint64_t room = store->pool->label.log_blocks - 1 - log->used_blocks - blocks;
		nanos began = runtime_now(store->runtime);
		uint32_t span = blocks + gap_blocks(store, began, room);
		log->pending = (struct bytes){0};
		log->used_blocks += span;

		uint8_t *frame = allocate_aligned(blocks * BLOCK_BYTES);
		memset(frame + (blocks - 1) * BLOCK_BYTES, 0, BLOCK_BYTES);
		memcpy(frame + FRAME_HEADER_BYTES, changes.data, changes.length);
		frame_seal(frame, (uint32_t)changes.length, &log->head, (block + span) % store->pool->label.log_blocks);
		bytes_free(&changes);
		int result = pool_flush_exposed(store->pool);
		result = result ? result : write_frame(store, block, blocks, frame);
		free(frame);
		if (result)
			return result;
		adjust_lead(store, began, runtime_now(store->runtime));
		log->synced = runtime_now(store->runtime);
		store->stats.frames++;
	}
	store->durable = MAX(store->durable, covered);
	return 0;
}

#include "pool/blame.h"
#include "pool/failure.h"
#include "store/store.h"

/*
 * Rotational placement. By the time that the next frame is written, the block after the last frame has just passed
 * under the head, so writing there costs a whole revolution. While syncs come back to back, each frame therefore names
 * a successor a little further on: as far as the platter turns until the next write reaches the drive. A small log
 * would fill too fast, and gets no gaps.
 */
static const nanos gap_step = 400 * MICROSECOND;
static const uint32_t gap_log_blocks_min = BLOCKS_IN(16 * MIB);

enum { REPLAY_BLOCKS_MIN = 16, REPLAY_BLOCKS_MAX = 512 };

static void transfer_ring(struct store *store, struct transfers *transfers, unsigned mirror, enum disk_op op,
			  uint32_t block, uint32_t blocks, uint8_t *buffer)
{
	uint64_t start = label_log_block(&store->pool->label);
	uint32_t front = MIN(blocks, store->pool->label.log_blocks - block);
	transfers_add(transfers, pool_mirror_queue(store->pool, mirror), op, start + block, front, buffer);
	transfers_add(transfers, pool_mirror_queue(store->pool, mirror), op, start, blocks - front,
		      buffer + front * BLOCK_BYTES);
}

/* The number of blocks from `block` to the first that is bad on some mirror; the whole ring if none is. */
static uint32_t good_blocks(const struct store *store, uint32_t block)
{
	const struct pool *pool = store->pool;
	uint64_t start = label_log_block(&pool->label), front = pool->label.log_blocks - block;
	uint64_t least = pool->label.log_blocks;
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++) {
		unsigned device = pool_mirror_device(pool, mirror);
		uint64_t good = pool_good_blocks(pool, device, start + block, front);
		least = MIN(least, good < front ? good : front + pool_good_blocks(pool, device, start, block));
	}
	return (uint32_t)least;
}

/* Replay */

/* The part of one mirror's log that was read last. Reads grow longer as replay goes on. */
struct replay_buffer {
	uint8_t *bytes;
	uint32_t room, first, blocks, read_blocks;
	uint32_t failed_first, failed_blocks; /* a long read that failed; its blocks are read one frame at a time */
};

static int buffer_fill(struct store *store, struct replay_buffer *buffer, unsigned mirror, uint32_t block,
		       uint32_t blocks)
{
	struct transfers reads = {.runtime = store->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
	if (blocks > buffer->room) {
		free(buffer->bytes);
		buffer->bytes = allocate_aligned(blocks * BLOCK_BYTES);
		buffer->room = blocks;
	}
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
	if ((block + ring - buffer->failed_first) % ring >= buffer->failed_blocks) {
		buffer->read_blocks = CLAMP(4 * buffer->read_blocks, REPLAY_BLOCKS_MIN, REPLAY_BLOCKS_MAX);
		uint32_t ahead = CLAMP(buffer->read_blocks, blocks, ring);
		if (!buffer_fill(store, buffer, mirror, block, ahead))
			return buffer->bytes;
		buffer->failed_first = block;
		buffer->failed_blocks = ahead;
	}
	return buffer_fill(store, buffer, mirror, block, blocks) ? NULL : buffer->bytes;
}

/* Points `*frame` at the frame at `position`, and advances `position`. -ENOENT if there is none, or it is torn. */
static int read_frame(struct store *store, struct replay_buffer *buffer, unsigned mirror, struct log_position *position,
		      const uint8_t **frame, uint32_t *change_bytes)
{
	*frame = buffer_get(store, buffer, mirror, position->block, 1);
	uint32_t blocks = *frame ? frame_blocks(*frame, position, store->pool->label.log_blocks) : 0;
	if (blocks)
		*frame = buffer_get(store, buffer, mirror, position->block, blocks);
	if (!*frame)
		return good_blocks(store, position->block) ? -EIO : -ENOENT; /* no frame is put on a known bad block */
	return !blocks || frame_decode(*frame, change_bytes, position, store->pool->label.log_blocks) ? -ENOENT : 0;
}

struct replay {
	struct store *store;
	struct replay_buffer buffers[MIRRORS_MAX];
	int outcomes[MIRRORS_MAX]; /* of read_frame at the head, or -ENODEV for a missing mirror */
};

/* Applies the frame at the head, from the first mirror that has it. fsck reads the others too. */
static bool replay_frame(struct replay *replay)
{
	struct store *store = replay->store;
	const struct log_position head = store->log.head;
	bool applied = false;
	for (unsigned mirror = 0; mirror < store->pool->mirror_count && (!applied || store->settings.forgiving);
	     mirror++) {
		struct log_position position = head;
		const uint8_t *frame = NULL;
		uint32_t change_bytes = 0;
		int outcome =
			pool_mirror_queue(store->pool, mirror)
				? read_frame(store, &replay->buffers[mirror], mirror, &position, &frame, &change_bytes)
				: -ENODEV;
		replay->outcomes[mirror] = outcome;
		store->log.damaged_mirrors |= (unsigned)(outcome == -EIO) << mirror;
		if (outcome || applied)
			continue;
		memtable_apply(&store->active, frame + FRAME_HEADER_BYTES, change_bytes);
		store->log.head = position;
		store->log.replayed_frames++;
		applied = true;
	}
	return applied;
}

/* Counts the whole frames that follow each other from `position` on. */
static uint64_t count_frames(struct replay *replay, unsigned mirror, struct log_position position)
{
	const uint8_t *frame;
	uint32_t change_bytes;
	uint64_t frames = 0;
	while (!read_frame(replay->store, &replay->buffers[mirror], mirror, &position, &frame, &change_bytes))
		frames++;
	return frames;
}

/*
 * Tells a torn end of the log from damage in its middle, and returns how many frames are known to be lost. Each frame
 * is durable before the next is written, so a bad frame that has a valid successor was damaged, and not torn. The seed
 * tells a successor from what other epochs and volumes have left behind. The search is short, because a frame is
 * smaller than two memtables.
 */
static uint64_t count_lost_frames(struct replay *replay, unsigned mirror)
{
	struct store *store = replay->store;
	const struct log_position head = store->log.head;
	uint32_t ring = store->pool->label.log_blocks;
	const uint8_t *block = replay->outcomes[mirror] == -EIO
				       ? NULL
				       : buffer_get(store, &replay->buffers[mirror], mirror, head.block, 1);
	struct log_position later = head;
	uint64_t frames = block && frame_skip(block, &later, ring) ? count_frames(replay, mirror, later) : 0;
	uint64_t reach = store->settings.forgiving ? ring : MIN(ring, BLOCKS_IN(2 * store->settings.table_bytes + MIB));
	/* A read that fails is slow, so a bad stretch is crossed in steps that double. */
	for (uint64_t distance = 1, step = 1; !frames && distance < reach; distance += step) {
		later = (struct log_position){(uint32_t)((head.block + distance) % ring), .seed = head.seed};
		block = buffer_get(store, &replay->buffers[mirror], mirror, later.block, 1);
		step = block ? 1 : 2 * step;
		later.sequence = block ? frame_sequence(block) : 0;
		if (later.sequence > head.sequence && later.sequence - head.sequence < ring)
			frames = count_frames(replay, mirror, later);
	}
	return frames ? later.sequence - head.sequence + frames : 0;
}

/*
 * Every acknowledged frame is on all mirrors. So one readable copy that has no further frame proves that the log ends
 * here.
 */
static void classify_end(struct replay *replay)
{
	struct log *log = &replay->store->log;
	unsigned best = 0;
	for (unsigned mirror = 1; mirror < replay->store->pool->mirror_count; mirror++)
		if (replay->outcomes[best] != -ENOENT && replay->outcomes[mirror] != -ENODEV)
			best = mirror;
	log->lost_frames = count_lost_frames(replay, best);
	log->cut_short = log->lost_frames || replay->outcomes[best] != -ENOENT;
}

void log_replay(struct store *store)
{
	struct replay replay = {store};
	store->log.head = store->state.log;
	if (store->state.clean)
		return;
	while (replay_frame(&replay))
		continue;
	classify_end(&replay);
	for (unsigned mirror = 0; mirror < MIRRORS_MAX; mirror++)
		free(replay.buffers[mirror].bytes);
}

void log_describe_loss(const struct log *log, struct error *loss)
{
	if (log->lost_frames)
		error_set(loss, -EIO,
			  "%" PRIu64 " syncs since the last checkpoint are kept, and the last %" PRIu64 " are lost",
			  log->replayed_frames, log->lost_frames);
	else
		error_set(loss, -EIO,
			  "%" PRIu64 " syncs since the last checkpoint are kept, and later ones may be lost",
			  log->replayed_frames);
}

/* Writing */

static uint64_t pending_blocks(const struct log *log)
{
	return divide_up(FRAME_HEADER_BYTES + log->pending.length, BLOCK_BYTES);
}

bool log_has_room(const struct store *store)
{
	const struct log *log = &store->log;
	return !log->interrupted && log->used_blocks + pending_blocks(log) < store->pool->label.log_blocks &&
	       pending_blocks(log) <= good_blocks(store, log->head.block);
}

void log_new_epoch(struct store *store)
{
	struct log *log = &store->log;
	uint32_t ring = store->pool->label.log_blocks, longest = good_blocks(store, log->head.block);
	log->head.seed = store->runtime->random(store->runtime);
	log->interrupted = false;
	for (uint32_t block = 0, good; block < ring && longest < ring; block += good + 1) {
		good = good_blocks(store, block);
		log->head.block = good > longest ? block : log->head.block;
		longest = MAX(longest, good);
	}
}

/* The scheduler of the first mirror that is a hard disk, if the head is still where the last frame has left it. */
static const struct sched *resting_platter(const struct store *store)
{
	for (unsigned mirror = 0; mirror < store->pool->mirror_count; mirror++) {
		const struct sched *sched = &pool_mirror_queue(store->pool, mirror)->sched;
		if (!pool_is_ssd(store->pool, pool_mirror_device(store->pool, mirror)))
			return sched->head == store->log.end ? sched : NULL;
	}
	return NULL;
}

static bool is_back_to_back(const struct store *store, nanos now)
{
	const struct sched *sched = resting_platter(store);
	return sched && now - store->log.synced < model_revolution(&sched->model) / 2 &&
	       store->pool->label.log_blocks >= gap_log_blocks_min;
}

static uint32_t gap_blocks(const struct store *store, uint64_t room)
{
	double rate = model_rate(&resting_platter(store)->model, store->log.end);
	return (uint32_t)MIN(BLOCKS_IN((uint64_t)(rate * to_seconds(store->log.gap))), room);
}

/*
 * The platter turns during a flush too. Whole revolutions of that are lost anyway. The gap must cover the rest, and the
 * pause before the next frame. Only the time between two frames shows how long the gap really was, and whether it was
 * long enough. A miss costs a revolution, so the gap grows fast and shrinks slowly.
 */
static void adjust_gap(struct store *store, uint32_t blocks, nanos began, nanos now)
{
	struct log *log = &store->log;
	const struct sched *sched = resting_platter(store);
	if (!sched)
		return;
	nanos revolution = model_revolution(&sched->model), flush = sched->pacer.flush;
	nanos lost = flush / revolution * revolution;
	nanos needed = MIN(began - log->synced, log->pause) + MAX(lost ? flush - lost : 0, gap_step / 2);
	nanos turned = now - log->synced - lost - model_transfer(&sched->model, log->end, blocks);
	if (lost && now - began < flush + gap_step / 2) {
		/* No wait for the platter shows, so the frame may have gone to the drive's journal. */
		log->gap -= log->gap / 32;
	} else if (turned - log->gap_left < revolution * 3 / 4) {
		nanos surplus = MIN(turned - needed, log->gap);
		log->gap -= MAX(surplus, 0) / (surplus > 2 * gap_step ? 16 : 64);
	} else if (turned - log->gap_left < 2 * revolution) { /* or else the drive is far slower than its model */
		nanos lacking = MIN(needed - (turned - revolution), needed);
		log->gap = CLAMP(log->gap_left + MAX(lacking, gap_step), log->gap, revolution * 3 / 4);
	}
}

static int write_frame(struct store *store, uint32_t block, uint32_t blocks, uint8_t *frame)
{
	struct transfers writes = {.runtime = store->runtime, .class = QUEUE_SHORT, .patient = !store->log.hurried};
	store->log.hurried = false;
	bool flush = runtime_keeps(store->runtime, SAFEGUARD_LOG_FLUSH);
	bool one_request = flush && blocks <= REQUEST_BLOCKS_MAX && block + blocks <= store->pool->label.log_blocks;
	for (unsigned mirror = 0; mirror < store->pool->mirror_count; mirror++) {
		if (one_request)
			transfers_add_durable(&writes, pool_mirror_queue(store->pool, mirror),
					      label_log_block(&store->pool->label) + block, blocks, frame);
		else
			transfer_ring(store, &writes, mirror, DISK_WRITE, block, blocks, frame);
	}
	if (!transfers_wait(&writes) && flush && !one_request)
		for (unsigned mirror = 0; mirror < store->pool->mirror_count; mirror++)
			transfers_add(&writes, pool_mirror_queue(store->pool, mirror), DISK_FLUSH, 0, 0, NULL);
	if (!transfers_wait(&writes))
		return 0;
	store->log.interrupted = runtime_keeps(store->runtime, SAFEGUARD_FAILED_FRAME);
	uint64_t start = label_log_block(&store->pool->label) + block;
	uint32_t front = MIN(blocks, store->pool->label.log_blocks - block);
	uint64_t failed = writes.failed_devices;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (failed >> device & 1 && pool_blame_blocks(store->pool, device, start, front, "the log"))
			writes.failed_devices &= ~(UINT64_C(1) << device);
	return failed && !writes.failed_devices
		       ? 0
		       : pool_wait(store->pool, &writes, WRITE_ESSENTIAL, "cannot write the log");
}

int log_write(struct store *store)
{
	ASSERT_HELD(store->runtime, &store->log.writing);
	struct log *log = &store->log;
	uint64_t covered = store->committed;
	store->unsynced_since = NEVER;
	if (log->pending.length) {
		struct bytes changes = log->pending;
		uint32_t blocks = (uint32_t)pending_blocks(log);
		uint32_t block = log->head.block;
		uint64_t room = store->pool->label.log_blocks - 1 - log->used_blocks - blocks;
		nanos began = runtime_now(store->runtime);
		bool back_to_back = is_back_to_back(store, began);
		if (back_to_back && !log->gap) /* a first guess */
			log->gap = began - log->synced + gap_step;
		nanos gap = back_to_back ? log->gap : 0;
		uint32_t span = blocks + (gap ? gap_blocks(store, room) : 0);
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
		if (result || log->interrupted)
			return result;
		log->end = label_log_block(&store->pool->label) + block + blocks;
		if (back_to_back)
			adjust_gap(store, blocks, began, runtime_now(store->runtime));
		log->gap_left = gap;
		log->pause = began - log->synced;
		log->synced = runtime_now(store->runtime);
		store->stats.frames++;
	}
	store_note_durable(store, covered);
	return 0;
}

#include "sched/streams.h"

#include "sched/costs.h"

/* A sweep of writes admits new requests for this long. */
static const nanos sweep_admission = 500 * MILLISECOND;

/* SSD_LONG_DEPTH slices of this size keep a SATA link busy for 4 ms. */
enum { SSD_SLICE_BLOCKS = 64 };

static bool request_restores(const struct request *request)
{
	return request->restores && request->class == QUEUE_IDLE;
}

void stream_free(struct sched *sched, struct stream *stream)
{
	map_remove(&sched->streams, &stream->node);
	free(stream);
}

static struct key sweep_key(uint64_t sweep, uint64_t block, uint64_t serial)
{
	return (struct key){sweep * 2 * DEVICE_BLOCKS_MAX + block, serial};
}

void stream_note_waiter(struct stream *stream, nanos now)
{
	if (!stream->awaited++)
		stream->awaited_since = now;
}

/* Writes that keep arriving ahead of the head would starve those behind it, so late ones wait for the next sweep. */
void stream_insert(struct sched *sched, struct stream *stream, struct request *request, nanos now)
{
	uint64_t end = request->block + request->blocks;
	bool late =
		stream->op == DISK_WRITE && (end <= stream->position || now - stream->sweep_began > sweep_admission);
	request->queued_in = stream;
	stream->blocks += request->blocks;
	stream->restoring += request_restores(request);
	sched->restoring.requests += request_restores(request);
	if (request->awaited)
		stream_note_waiter(stream, now);
	map_insert(&stream->requests, &request->node, sweep_key(stream->sweep + late, end, sched->serial++));
}

void sched_remove(struct sched *sched, struct request *request)
{
	struct stream *stream = request->queued_in;
	request->queued = false;
	request->queued_in = NULL;
	if (!stream) {
		list_remove(&sched->shorts, &request->link);
		return;
	}
	map_remove(&stream->requests, &request->node);
	stream->blocks -= request->blocks;
	stream->restoring -= request_restores(request);
	sched->restoring.requests -= request_restores(request);
	stream->awaited -= request->awaited;
	stream->synchronous = request->sequential && !stream->requests.count;
	if (!stream->requests.count && stream != sched->current) {
		list_remove(&sched->turns[stream->class], &stream->turn);
		stream_free(sched, stream);
	}
}

struct request *stream_request_after(const struct stream *stream, uint64_t block)
{
	struct map_node *node = map_ceiling(&stream->requests, sweep_key(stream->sweep, block + 1, 0));
	return node && key_before(node->key, sweep_key(stream->sweep + 1, 0, 0)) ? HOLDER(node, struct request, node)
										 : NULL;
}

/* Slices */

/* A slice takes about half a revolution. A short request may wait for one, which is little beside its own seek. */
uint32_t sched_slice_blocks(const struct sched *sched)
{
	uint64_t bytes = sched->settings->slice_bytes;
	if (!bytes && sched->model.solid_state)
		return MIN(SSD_SLICE_BLOCKS, sched->command_blocks_max);
	if (!bytes && sched->model.stream_factor < 0.4)
		return sched->command_blocks_max;
	if (!bytes) {
		double rate = model_rate(&sched->model, sched->head);
		bytes = round_up((uint64_t)(rate * sched->model.spec.revolution / 2), 128 * KIB);
	}
	return (uint32_t)CLAMP(BLOCKS_IN(bytes), 1, sched->command_blocks_max);
}

static uint64_t next_block(const struct request *request)
{
	return request->block + request->dispatched;
}

static void slice_begin(struct slice *slice, const struct request *request, enum queue_class class)
{
	slice->op = request->op;
	slice->class = class;
	slice->block = next_block(request);
	slice->blocks = 0;
	slice->part_count = 0;
}

/* Adds as much of the request as fits, if it starts where the slice ends. */
static bool slice_append(struct sched *sched, struct slice *slice, struct request *request, uint32_t limit)
{
	if (slice->part_count && (!request || request->op != slice->op || request->op == DISK_FLUSH ||
				  next_block(request) != slice->block + slice->blocks || slice->blocks == limit ||
				  slice->part_count == COUNT_OF(slice->parts)))
		return false;
	uint32_t blocks = MIN(request->blocks - request->dispatched, limit - slice->blocks);
	slice->parts[slice->part_count++] = (struct slice_part){request, request->dispatched, blocks};
	slice->blocks += blocks;
	request->dispatched += blocks;
	if (request->dispatched == request->blocks)
		sched_remove(sched, request);
	return true;
}

/* Adds the request with the gap before it, if that takes less time than the drive would need for another command. */
static bool slice_append_near(struct sched *sched, struct slice *slice, struct request *request, uint32_t limit)
{
	uint64_t gap = request ? next_block(request) - (slice->block + slice->blocks) : UINT64_MAX;
	if (gap > costs_of(&sched->model).track_blocks / 4 || slice->blocks + gap >= limit ||
	    slice->part_count == COUNT_OF(slice->parts))
		return false;
	slice->blocks += (uint32_t)gap;
	slice_append(sched, slice, request, limit);
	slice->parts[slice->part_count - 1].gap = (uint32_t)gap;
	return true;
}

/* If the first request is near the end of the last command, the slice goes on from there. */
static void fill_scattered(struct sched *sched, struct slice *slice, struct stream *stream, struct request *request)
{
	uint32_t limit = sched_slice_blocks(sched);
	slice->block = sched->head;
	if (!slice_append_near(sched, slice, request, limit)) {
		slice->block = next_block(request);
		slice_append(sched, slice, request, limit);
	}
	while (slice_append_near(sched, slice, stream_request_after(stream, slice->block + slice->blocks), limit))
		continue;
}

void slice_from_shorts(struct sched *sched, struct slice *slice)
{
	struct request *request = HOLDER(sched->shorts.first, struct request, link);
	slice_begin(slice, request, QUEUE_SHORT);
	while (slice_append(sched, slice, request, sched->command_blocks_max))
		request = HOLDER(sched->shorts.first, struct request, link);
}

/* A RAID must read the rest of a stripe that is written in part, so a write ends where a stripe does. */
static uint32_t slice_limit(const struct sched *sched, const struct request *request)
{
	uint32_t limit = sched_slice_blocks(sched), stripe = sched->optimal_blocks;
	if (request->op != DISK_WRITE || !stripe || sched->settings->slice_bytes)
		return limit;
	uint32_t whole =
		(uint32_t)MIN(round_up(limit, stripe), MAX(round_down(sched->command_blocks_max, stripe), stripe));
	return MIN(whole - (uint32_t)(next_block(request) % stripe), sched->command_blocks_max);
}

/* After a short read among small files, go on from there: the neighbours cost no seek, and will be wanted next. */
static uint64_t next_position(const struct sched *sched, const struct stream *stream)
{
	const struct request *near = stream->op == DISK_READ ? stream_request_after(stream, sched->head) : NULL;
	bool follows_head = near && near->stream == STREAM_SMALL_FILES &&
			    near->block < sched->head + costs_of(&sched->model).track_blocks;
	return follows_head ? sched->head : stream->position;
}

bool stream_next_is_independent(const struct sched *sched, const struct stream *stream)
{
	if (stream->op != DISK_READ || sched->settings->slice_bytes)
		return false;
	if (stream_is_scattered(stream))
		return true;
	const struct request *request = stream_request_after(stream, next_position(sched, stream));
	request = request ? request : stream_request_after(stream, 0);
	uint64_t first = next_block(request), end = first;
	bool sequential = request->sequential;
	uint64_t most = MIN(costs_of(&sched->model).seek_blocks, sched->command_blocks_max);
	for (; request && next_block(request) == end && end - first <= most;
	     request = stream_request_after(stream, end))
		end = request->block + request->blocks;
	return !sequential && first != sched->head && end - first <= most;
}

/* A stream sweeps upwards, and starts over at its lowest request. */
void slice_from_stream(struct sched *sched, struct slice *slice, struct stream *stream, bool whole, nanos now)
{
	struct request *request = stream_request_after(stream, next_position(sched, stream));
	/* Also among writes: the head has passed one that lies within another, and it still belongs to this sweep. */
	request = request ? request : stream_request_after(stream, 0);
	if (!request) {
		stream->sweep++;
		stream->sweep_began = now;
		request = stream_request_after(stream, 0);
	}
	uint32_t limit = whole ? sched->command_blocks_max : slice_limit(sched, request);
	slice_begin(slice, request, stream->class);
	if (stream_is_scattered(stream) && !sched->model.solid_state)
		fill_scattered(sched, slice, stream, request);
	else
		while (slice_append(sched, slice, request, limit))
			request = stream_request_after(stream, slice->block + slice->blocks);
	stream->position = slice->block + slice->blocks;
}

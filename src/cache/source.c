#include "cache/source.h"

#include "sched/hindrance.h"

/* A stream stays at least this long on the disk that it chose: about one turn for each of a few other streams. */
static const nanos min_stay = SECOND;
/* A stream may need this long to look up its checksums before it shows in the queue of the disk that it chose. */
static const nanos submit_delay = 100 * MILLISECOND;

/* Long work goes on where it began, so a disk is judged by about as much as a stream reads in one turn. */
static const uint64_t stream_blocks = BLOCKS_IN(32 * MIB);

struct candidate {
	const struct extent *extent;
	enum hindrance hindrance;
	unsigned load;	    /* others that the read would have to take turns with */
	nanos time, excess; /* of one turn: by the disk's model, and beyond that */
};

static unsigned streams_arriving(const struct cache *cache, unsigned device, uint64_t stream)
{
	nanos now = runtime_now(cache->runtime);
	unsigned count = 0;
	for (const struct source *source = cache->sources; source < cache->sources + SOURCES; source++)
		count += source->stream && source->stream != stream && source->device == device &&
			 now - source->since < submit_delay;
	return count;
}

static struct candidate candidate_of(const struct cache *cache, const struct inode *inode, const struct extent *extent,
				     uint64_t stream, enum queue_class class)
{
	unsigned device = address_device(extent->start);
	const struct queue *queue = pool_queue(cache->meta->store->pool, device);
	struct candidate candidate = {extent, queue_hindrance(queue)};
	if (candidate.hindrance == HINDRANCE_ABSENT)
		return candidate;
	candidate.excess = queue_excess(queue);
	/* The lanes of a stripe group have spread their first copies over the disks already. */
	if (inode->record.group) {
		candidate.time = queue->sched.model.solid_state ? 0 : MILLISECOND;
		return candidate;
	}
	uint64_t blocks = class == QUEUE_SHORT ? 1 : MIN(divide_up(inode->size, BLOCK_BYTES), stream_blocks);
	candidate.time = queue_read_time(queue, address_block(extent->start), blocks);
	unsigned queued = sched_load(&queue->sched, stream), coming = streams_arriving(cache, device, stream);
	candidate.load = MAX(queued, coming);
	return candidate;
}

/* Disks within a quarter of each other count as equal, so that the first copy wins and the other disk may sleep. */
static bool is_better(const struct candidate *one, const struct candidate *other)
{
	if (one->hindrance != other->hindrance)
		return one->hindrance < other->hindrance;
	bool alike = 4 * MAX(one->time, other->time) < 5 * MIN(one->time, other->time);
	return (one->load + 1) * ((alike ? other->time : one->time) + one->excess) <
	       (other->load + 1) * (other->time + other->excess);
}

const struct extent *source_choose(struct cache *cache, const struct inode *inode, const struct copies *copies,
				   uint64_t stream, enum queue_class class)
{
	if (__builtin_popcount(copies->maps) == 1)
		return copies_any(copies);
	/* The streams of one file differ only in their high bits. */
	struct source *source = &cache->sources[hash_number(stream ^ stream >> 32) % SOURCES];
	struct candidate best = {0}, own = {0};
	nanos now = runtime_now(cache->runtime);
	EACH_COPY (copy, copies->maps) {
		struct candidate candidate = candidate_of(cache, inode, &copies->extents[copy], stream, class);
		if (!best.extent || is_better(&candidate, &best))
			best = candidate;
		if (source->stream == stream && source->device == address_device(candidate.extent->start))
			own = candidate;
	}
	if (inode->record.group)
		return best.extent;
	/* Loads and rates vary, so only a hindrance or a far quicker disk ends the stay early. */
	bool stays_a_while = now - source->since < min_stay;
	own.load = stays_a_while ? best.load : own.load;
	own.time = stays_a_while && own.time < 4 * best.time ? best.time : own.time;
	if (own.extent && !is_better(&best, &own))
		return own.extent;
	*source = (struct source){stream, address_device(best.extent->start), now};
	return best.extent;
}

bool source_has_better(const struct cache *cache, const struct queue *queue, uint64_t devices)
{
	enum hindrance own = devices ? queue_hindrance(queue) : HINDRANCE_NONE;
	EACH_DEVICE (device, own == HINDRANCE_NONE ? 0 : devices)
		if (queue_hindrance(pool_queue(cache->meta->store->pool, device)) < own)
			return true;
	return false;
}

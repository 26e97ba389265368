#include "cache/source.h"

/* A stream stays at least this long on the disk that it chose: about one turn for each of a few other streams. */
static const nanos min_stay = SECOND;
/* A stream may need this long to look up its checksums before it shows in the queue of the disk that it chose. */
static const nanos submit_delay = 100 * MILLISECOND;

/* The lower, the better. Load counts only among disks of one tier. */
enum tier { TIER_SSD, TIER_AWAKE, TIER_ASLEEP, TIER_ABSENT };

struct candidate {
	const struct extent *extent;
	enum tier tier;
	unsigned load;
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

static struct candidate candidate_of(const struct cache *cache, const struct extent *extent, uint64_t stream)
{
	const struct pool *pool = cache->meta->store->pool;
	unsigned device = address_device(extent->start);
	if (!pool_member_works(pool, device))
		return (struct candidate){extent, TIER_ABSENT, 0};
	enum tier tier = pool_member_record(pool, device)->class == MEMBER_SSD ? TIER_SSD
			 : pool_member_awake(pool, device)		       ? TIER_AWAKE
									       : TIER_ASLEEP;
	unsigned queued = sched_load(&pool_queue(pool, device)->sched, stream),
		 coming = streams_arriving(cache, device, stream);
	return (struct candidate){extent, tier, MAX(queued, coming)};
}

const struct extent *source_choose(struct cache *cache, const struct inode *inode, const struct copies *copies,
				   uint64_t stream)
{
	if (__builtin_popcount(copies->maps) == 1)
		return copies_any(copies);
	/* The streams of one file differ only in their high bits. */
	struct source *source = &cache->sources[hash_number(stream ^ stream >> 32) % SOURCES];
	struct candidate best = {0}, own = {0};
	nanos now = runtime_now(cache->runtime);
	EACH_COPY (copy, copies->maps) {
		struct candidate candidate = candidate_of(cache, &copies->extents[copy], stream);
		/* The lanes of a stripe group have spread their first copies over the disks already. */
		candidate.load = inode->record.group ? 0 : candidate.load;
		if (!best.extent || candidate.tier < best.tier ||
		    (candidate.tier == best.tier && candidate.load < best.load))
			best = candidate;
		if (source->stream == stream && source->device == address_device(candidate.extent->start))
			own = candidate;
	}
	if (inode->record.group)
		return best.extent;
	if (own.extent && own.tier == best.tier && (own.load == best.load || now - source->since < min_stay))
		return own.extent;
	*source = (struct source){stream, address_device(best.extent->start), now};
	return best.extent;
}

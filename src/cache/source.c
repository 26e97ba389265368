#include "cache/source.h"

/* A stream that has changed disks stays so long, about a turn of each of a few others. */
static const nanos stay = SECOND;

/* The lower, the better. Load counts only among disks of one rank. */
enum rank { RANK_SSD, RANK_AWAKE, RANK_ASLEEP, RANK_ABSENT };

struct offer {
	const struct extent *extent;
	enum rank rank;
	unsigned load;
};

static struct offer offer_of(const struct pool *pool, const struct extent *extent, uint64_t stream)
{
	unsigned device = address_device(extent->start);
	if (!pool_member_works(pool, device))
		return (struct offer){extent, RANK_ABSENT, 0};
	enum rank rank = pool_member_record(pool, device)->class == MEMBER_SSD ? RANK_SSD
			 : pool_member_awake(pool, device)		       ? RANK_AWAKE
									       : RANK_ASLEEP;
	return (struct offer){extent, rank, sched_load(&pool_queue(pool, device)->sched, stream)};
}

const struct extent *source_choose(struct cache *cache, const struct inode *inode, const struct copies *copies,
				   uint64_t stream)
{
	if (__builtin_popcount(copies->maps) == 1)
		return copies_any(copies);
	struct source *source = &cache->sources[hash_number(stream) % SOURCES];
	struct offer best = {0}, own = {0};
	nanos now = runtime_now(cache->runtime);
	EACH_COPY (copy, copies->maps) {
		struct offer offer = offer_of(cache->meta->store->pool, &copies->extents[copy], stream);
		/* The lanes of a stripe group have spread their first copies over the disks already. */
		offer.load = inode->record.group ? 0 : offer.load;
		if (!best.extent || offer.rank < best.rank || (offer.rank == best.rank && offer.load < best.load))
			best = offer;
		if (source->stream == stream && source->device == address_device(offer.extent->start))
			own = offer;
	}
	if (inode->record.group)
		return best.extent;
	if (own.extent && own.rank == best.rank && (own.load == best.load || now - source->since < stay))
		return own.extent;
	*source = (struct source){stream, address_device(best.extent->start), now};
	return best.extent;
}

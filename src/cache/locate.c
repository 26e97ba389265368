#include "cache/locate.h"

#include "meta/sums.h"
#include "pool/describe.h"

/*
 * A file that is read again and again should come to have its fine checksums in memory. So they are loaded for one read
 * whenever the padding has cost as much as this many seeks, which wastes little if that read was the last.
 */
enum { PADDING_SEEKS = 16 };

static bool has_summary(struct cache *cache, const struct inode *inode, uint64_t block)
{
	uint32_t summary;
	return !summaries_read(cache->meta, inode->number, block / SUMMARY_BLOCKS, 1, &summary) && summary;
}

static bool fine_sums_pay(struct cache *cache, const struct inode *inode, uint64_t first)
{
	const struct store *store = cache->meta->store;
	uint64_t sums_bytes = inode_size_blocks(inode) * SUM_BYTES;
	/* A small file that is read from its start is mostly read to its end, whose last blocks have no summary. */
	if (node_cache_holds_tree(store) || tree_is_read_from_ssd(store) ||
	    (!first && sums_bytes <= store_node_bytes(store)) || sums_are_cached(cache->meta, inode->number, first))
		return true;
	if (sums_bytes > cache->settings->bytes / 8 ||
	    cache->padding_blocks < PADDING_SEEKS * pool_costs(store->pool).seek_blocks)
		return false;
	cache->padding_blocks = 0;
	return true;
}

bool locate_prefers_summaries(struct cache *cache, struct file *file, uint64_t *first, uint64_t *end)
{
	const struct inode *inode = file->inode;
	if (round_up(*first + 1, SUMMARY_BLOCKS) > inode_size_blocks(inode) ||
	    (!cache->settings->prefers_summaries && fine_sums_pay(cache, inode, *first)))
		return false;
	uint64_t wanted = *end - *first;
	if (*first % SUMMARY_BLOCKS && has_summary(cache, inode, *first))
		*first = round_down(*first, SUMMARY_BLOCKS);
	if (*end % SUMMARY_BLOCKS && !page_find(file, *end - 1) && has_summary(cache, inode, *end - 1))
		*end = round_up(*end, SUMMARY_BLOCKS);
	cache->padding_blocks += *end - *first - wanted;
	return true;
}

/* Returns for how many of the blocks it found summaries. A damaged leaf of them must not fail the read. */
static uint32_t spread_summaries(struct meta *meta, uint64_t inode, uint64_t first, uint32_t count, uint32_t *sums)
{
	uint32_t summaries[REQUEST_BLOCKS_MAX / SUMMARY_BLOCKS + 1], done = 0;
	uint64_t skip = first % SUMMARY_BLOCKS;
	if (summaries_read(meta, inode, first / SUMMARY_BLOCKS, divide_up(skip + count, SUMMARY_BLOCKS), summaries))
		return 0;
	while (done < count && (sums[done] = summaries[(skip + done) / SUMMARY_BLOCKS]))
		done++;
	return done;
}

static int look_up(struct meta *meta, struct inode *inode, uint64_t first, uint64_t end, bool summaries,
		   struct location *location)
{
	struct copies *copies = &location->copies;
	int result = copies_find(meta, inode, first, end, copies);
	if (result || !copies_written(copies))
		return result;
	uint32_t count = (uint32_t)MIN(copies->end - first, REQUEST_BLOCKS_MAX);
	uint32_t summarized = summaries ? spread_summaries(meta, inode->number, first, count, location->sums) : 0;
	location->summarized = summarized > 0;
	count = summarized ? summarized : count;
	location->goes_on = first + count < copies->end;
	copies_shorten(copies, first + count);
	return summarized ? 0 : sums_read(meta, inode->number, first, count, location->sums);
}

int locate(struct cache *cache, struct inode *inode, uint64_t first, uint64_t end, bool summaries,
	   struct location *location)
{
	uint64_t committed = cache->meta->store->committed;
	int result = look_up(cache->meta, inode, first, end, summaries, location);
	/* If nothing was committed meanwhile and no change is half done, the mutex would have made no difference. */
	if (cache->meta->store->committed == committed && !inode->mapping.owner)
		return result;
	mutex_lock(cache->runtime, &inode->mapping);
	result = look_up(cache->meta, inode, first, end, summaries, location);
	mutex_unlock(cache->runtime, &inode->mapping);
	return result;
}

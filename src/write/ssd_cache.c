#include "write/ssd_cache.h"

#include "place/ssd_cache.h"
#include "read/neighbours.h"
#include "write/ssd_evict.h"

#include <sys/stat.h>

/*
 * Cached copies leave 1/64 of the tree's size free for writers, who would otherwise wait for the metadata zones to
 * grow.
 */
enum { BUDGET_SHARE = 64 };

/* Offers collect for this long, or up to this size, so that they share a write and a flush. */
static const nanos gathering_time = 100 * MILLISECOND;
static const uint64_t fill_blocks_max = BLOCKS_IN(4 * MIB);

/* Held blocks on the SSD, for the fill's pages from index `at` on. */
struct piece {
	struct file *file;
	struct extent extent;
	uint64_t at;
};

/* One write to the SSD, with the pages of many files. */
struct fill {
	struct writer *writer;
	unsigned device;
	uint64_t small_blocks;
	struct bytes pieces;
	struct page **pages; /* pinned */
	uint64_t blocks;
};

static uint64_t small_blocks(const struct writer *writer)
{
	return small_file_blocks(pool_costs(writer->store->pool));
}

static uint64_t blocks_of(const struct inode *inode)
{
	return MAX(inode_size_blocks(inode), inode->record.blocks);
}

static uint64_t fill_blocks(const struct writer *writer)
{
	return MIN(fill_blocks_max, cache_capacity(writer->cache) / 8);
}

/* What to copy */

static bool is_clean(const struct page *page)
{
	return page && page->file && !(page->flags & (PAGE_UNVERIFIED | PAGE_NOT_ON_DISK));
}

/* A cached copy on an offline SSD does not count, and is replaced. */
static bool lacks_cached_copy(const struct fill *fill, const struct copies *copies)
{
	const struct pool *pool = fill->writer->store->pool;
	unsigned online = copies_online(copies, pool);
	EACH_COPY (copy, online)
		if (pool_is_ssd(pool, copy_device(copies, copy)))
			return false;
	return online && copies_written(copies) &&
	       !(copies_devices(copies, ALL_MAPS) & pool_same_disk(pool, fill->device));
}

static bool has_budget(const struct writer *writer)
{
	const struct store *store = writer->store;
	return !store_refusal(store) && !store_would_wake(store) &&
	       budget_allows(store, COST_SPLIT + store->state.tree_bytes / BUDGET_SHARE, ADMIT_GROWTH);
}

/* One fill */

static uint64_t clean_end(struct file *file, uint64_t first, uint64_t end)
{
	while (first < end && is_clean(page_find(file, first)))
		first++;
	return first;
}

/* Allocates blocks for the front of the range, and sets `*end` to where they end. */
static int add_piece(struct fill *fill, struct file *file, uint64_t first, uint64_t *end)
{
	struct writer *writer = fill->writer;
	struct piece piece = {file, .at = fill->blocks};
	struct place_request request = {.purpose = PLACE_CACHED,
					.blocks = *end - first,
					.logical = first,
					.copy = CACHED_COPY,
					.device = fill->device};
	int result = place(writer->placer, &request, &piece.extent);
	if (result)
		return result;
	*end = extent_end(&piece.extent);
	if (clean_end(file, first, *end) < *end) {
		space_release(writer->space, &piece.extent);
		return 0;
	}
	for (uint64_t index = first; index < *end; index++)
		page_pin(writer->cache, fill->pages[fill->blocks++] = page_find(file, index));
	file_get(writer->cache, file->inode);
	bytes_append(&fill->pieces, &piece, sizeof piece);
	return 0;
}

static int add_file(struct fill *fill, struct file *file)
{
	uint64_t end = 0;
	int result = 0;
	for (struct page *page; !result && (page = page_next(file, end)) && page->index < fill->small_blocks;) {
		struct copies copies;
		uint64_t first = page->index;
		end = MAX(clean_end(file, first, fill->small_blocks), first + 1);
		if (!is_clean(page) || (result = copies_find(fill->writer->meta, file->inode, first, end, &copies)))
			continue;
		end = copies.end;
		result = lacks_cached_copy(fill, &copies) ? add_piece(fill, file, first, &end) : 0;
	}
	return result;
}

static int write_pieces(const struct fill *fill)
{
	struct writer *writer = fill->writer;
	struct pool *pool = writer->store->pool;
	struct transfers writes = {.runtime = writer->runtime, .class = QUEUE_LONG, .stream = STREAM_SMALL_FILES};
	uint8_t *bytes = allocate_aligned(fill->blocks * BLOCK_BYTES);
	writer->runtime->unlock(writer->runtime);
	for (uint64_t index = 0; index < fill->blocks; index++)
		memcpy(bytes + index * BLOCK_BYTES, fill->pages[index]->bytes, BLOCK_BYTES);
	writer->runtime->lock(writer->runtime);
	size_t count = ARRAY_COUNT(struct piece, &fill->pieces);
	const struct piece *pieces = ARRAY_AT(struct piece, &fill->pieces, 0);
	for (size_t first = 0, end; first < count; first = end) {
		uint64_t start = pieces[first].extent.start, blocks = 0;
		for (end = first; end < count && pieces[end].extent.start == start + blocks; end++)
			blocks += pieces[end].extent.length;
		transfers_add(&writes, pool_queue(pool, fill->device), DISK_WRITE, address_block(start), blocks,
			      bytes + pieces[first].at * BLOCK_BYTES);
	}
	if (!transfers_wait(&writes) && runtime_keeps(writer->runtime, SAFEGUARD_CACHED_FLUSH))
		transfers_add(&writes, pool_queue(pool, fill->device), DISK_FLUSH, 0, 0, NULL);
	int result = transfers_wait(&writes);
	free(bytes);
	return result;
}

/* A page that is still clean equals the other copies, and `mapping` keeps new batches from starting. */
static bool map_piece(const struct fill *fill, const struct piece *piece)
{
	ASSERT_HELD(fill->writer->runtime, &piece->file->inode->mapping);
	struct writer *writer = fill->writer;
	struct extent extent = piece->extent;
	struct remap remap = {
		.inode = piece->file->inode, .first = extent.logical, .end = extent_end(&extent), .same_data = true};
	struct copies copies;
	if (copies_find(writer->meta, remap.inode, remap.first, remap.end, &copies) || copies.end < remap.end ||
	    !lacks_cached_copy(fill, &copies) || !has_budget(writer) ||
	    !space_device_is_set_aside(writer->space, fill->device))
		return false;
	for (uint32_t index = 0; index < extent.length; index++)
		if (!is_clean(fill->pages[piece->at + index]))
			return false;
	extent.tail = copies_any(&copies)->tail;
	remap_put(&remap, &extent, false);
	return !ssd_cache_remap(writer, &remap);
}

static void finish_piece(const struct fill *fill, const struct piece *piece, bool written)
{
	struct writer *writer = fill->writer;
	struct inode *inode = piece->file->inode;
	written = written && !store_pace(writer->store);
	mutex_lock(writer->runtime, &inode->mapping);
	if (written && map_piece(fill, piece))
		writer->stats.spares_made += piece->extent.length;
	else
		space_release(writer->space, &piece->extent);
	mutex_unlock(writer->runtime, &inode->mapping);
	fetch_release(writer->cache, piece->extent.length, fill->pages + piece->at);
	file_put(writer->cache, piece->file);
}

/*
 * A file that has grown too large keeps its cached copy while that is in use. Its next write or read offers it again.
 */
static void serve_offers(struct writer *writer)
{
	struct ssd_cache *ssd_cache = &writer->ssd_cache;
	mutex_lock(writer->runtime, &ssd_cache->changing);
	space_reclaim(writer->space);
	uint64_t enough = fill_blocks(writer);
	struct fill fill = {writer, ssd_cache_choose_device(writer->placer), small_blocks(writer)};
	fill.pages = allocate((enough + fill.small_blocks) * sizeof(struct page *));
	bool room = fill.device != ANY_DEVICE;
	for (uint64_t files = 0; ssd_cache->offers.count && fill.blocks < enough && files < enough; files++) {
		struct file_writes *offer = HOLDER(list_pop(&ssd_cache->offers), struct file_writes, offer_link);
		struct file *file = offer->file;
		ssd_cache->offered_blocks -= offer->offered_blocks;
		if (blocks_of(file->inode) > fill.small_blocks)
			ssd_evict_outgrown(writer, file->inode);
		else if (room && file->inode->record.links && has_budget(writer) && add_file(&fill, file) == -ENOSPC)
			room = false;
		file_put(writer->cache, file);
	}
	bool written = fill.blocks && !write_pieces(&fill);
	ARRAY_EACH (const struct piece, piece, &fill.pieces)
		finish_piece(&fill, piece, written);
	bytes_free(&fill.pieces);
	free(fill.pages);
	mutex_unlock(writer->runtime, &ssd_cache->changing);
}

/* The service */

static nanos fill_time(const struct writer *writer)
{
	const struct ssd_cache *ssd_cache = &writer->ssd_cache;
	if (!ssd_cache->offers.count)
		return NEVER;
	return ssd_cache->offered_blocks >= fill_blocks(writer) ? 0 : ssd_cache->offered_at + gathering_time;
}

static nanos ssd_cache_step(struct service *service)
{
	struct writer *writer = CONTAINER_OF(service, struct writer, ssd_cache.service);
	if (fill_time(writer) <= runtime_now(writer->runtime))
		serve_offers(writer);
	mutex_lock(writer->runtime, &writer->ssd_cache.changing);
	nanos due = ssd_evict_step(writer);
	mutex_unlock(writer->runtime, &writer->ssd_cache.changing);
	return MAX(MIN(due, fill_time(writer)), runtime_now(writer->runtime) + MICROSECOND);
}

static bool may_need_update(const struct writer *writer, const struct inode *inode)
{
	const struct space *space = writer->space;
	bool any_room = false, any_away = false;
	for (unsigned device = 0; device < writer->store->pool->device_count; device++) {
		any_room |= space_device_is_set_aside(space, device);
		any_away |= space->devices[device].cached && !pool_member_works(writer->store->pool, device);
	}
	uint64_t cached = inode->record.copy_blocks[CACHED_COPY];
	if (!any_room || !S_ISREG(inode->record.mode))
		return false;
	return blocks_of(inode) > small_blocks(writer) ? cached != 0 : cached < inode->record.blocks || any_away;
}

void ssd_cache_offer(struct writer *writer, struct inode *inode)
{
	NO_SLEEP(writer->runtime);
	struct ssd_cache *ssd_cache = &writer->ssd_cache;
	if (!service_runs(&ssd_cache->service) || ssd_cache->service.stopping ||
	    ssd_cache->offers.count >= cache_capacity(writer->cache) || !may_need_update(writer, inode))
		return;
	struct file *file = writer_file_get(writer, inode);
	if (list_holds(&ssd_cache->offers, &file->writes->offer_link)) {
		file_put(writer->cache, file);
		return;
	}
	nanos due = fill_time(writer);
	ssd_cache->offered_at = ssd_cache->offers.count ? ssd_cache->offered_at : runtime_now(writer->runtime);
	list_append(&ssd_cache->offers, &file->writes->offer_link);
	file->writes->offered_blocks = (uint32_t)MIN(blocks_of(inode), small_blocks(writer));
	ssd_cache->offered_blocks += file->writes->offered_blocks;
	if (fill_time(writer) < due)
		service_wake(&ssd_cache->service);
}

void ssd_cache_check_room(struct writer *writer)
{
	for (unsigned device = 0; device < writer->store->pool->device_count; device++)
		if (writer->space->devices[device].cached)
			service_wake(&writer->ssd_cache.service);
}

/*
 * Each fill takes at least one offer, so this bound covers the current ones, and later offers cannot keep the loop
 * going.
 */
void ssd_cache_finish(struct writer *writer)
{
	for (size_t fills = writer->ssd_cache.offers.count; fills && writer->ssd_cache.offers.count; fills--)
		serve_offers(writer);
	/* Waits for a fill that the service has begun. */
	mutex_lock(writer->runtime, &writer->ssd_cache.changing);
	mutex_unlock(writer->runtime, &writer->ssd_cache.changing);
}

void ssd_cache_start(struct writer *writer)
{
	writer->ssd_cache.retry = 0;
	service_start(&writer->ssd_cache.service, writer->runtime, "ssd-cache", ssd_cache_step,
		      &writer->space->attention);
}

void ssd_cache_stop(struct writer *writer)
{
	service_stop(&writer->ssd_cache.service);
	ssd_cache_finish(writer);
}

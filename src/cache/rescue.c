#include "cache/rescue.h"

#include "base/bitmap.h"
#include "pool/describe.h"
#include "pool/failure.h"

enum { STEP_BLOCKS = REQUEST_BLOCKS_MAX };

/* Failed pages that came from one copy, within one range of `copies`. */
struct rescue {
	struct cache *cache;
	struct file *file;
	enum queue_class class;
	struct copies copies;
	struct page **pages;
	uint32_t sums[STEP_BLOCKS];
	uint8_t flawed[STEP_BLOCKS]; /* for each block, the maps that have failed it */
	uint8_t *bytes;
};

struct reading {
	struct request request;
	struct runtime *runtime;
	struct waitq finished;
	bool done;
};

static void reading_done(struct request *request)
{
	struct reading *reading = CONTAINER_OF(request, struct reading, request);
	reading->done = true;
	waitq_wake(reading->runtime, &reading->finished);
}

static bool is_failed(const struct page *page)
{
	return page && page->flags & PAGE_FAILED;
}

static void count_failure(struct cache *cache, unsigned device, bool mismatch)
{
	++*(mismatch ? &cache->stats.checksum_errors : &cache->stats.read_errors);
	if (mismatch && pool_queue(cache->meta->store->pool, device))
		pool_count_checksum_errors(cache->meta->store->pool, device, 1);
}

static void replace_page(struct rescue *rescue, uint32_t index, unsigned copy, const uint8_t *bytes)
{
	struct cache *cache = rescue->cache;
	struct page *old = rescue->pages[index], *page = page_new(cache, false);
	const struct extent *from = &rescue->copies.extents[old->copy];
	if (rescue->copies.maps >> old->copy & 1)
		count_failure(cache, address_device(from->start), old->flags & PAGE_MISMATCH);
	cache->stats.blocks_rescued++;
	memcpy(page->bytes, bytes, BLOCK_BYTES);
	page->copy = (uint8_t)copy;
	page->entry.cost_class = old->entry.cost_class;
	page_detach(cache, old);
	page_attach(cache, rescue->file, rescue->copies.first + index, page);
	page_unpin(cache, old);
	rescue->pages[index] = page;
}

/* `run` is contiguous. Every block that can be read is. */
static void try_run(struct rescue *rescue, const struct extent *run)
{
	struct cache *cache = rescue->cache;
	struct reading reading = {.runtime = cache->runtime,
				  .request = {.op = DISK_READ,
					      .class = rescue->class,
					      .stream = rescue->file->inode->number,
					      .block = address_block(run->start),
					      .blocks = run->length,
					      .buffer = rescue->bytes,
					      .awaited = true,
					      .done = reading_done}};
	queue_submit(pool_queue(cache->meta->store->pool, address_device(run->start)), &reading.request);
	while (!reading.done)
		waitq_wait(cache->runtime, &reading.finished, NEVER);
	if (run->tail)
		memset(rescue->bytes + (run->length - 1) * BLOCK_BYTES + run->tail, 0, BLOCK_BYTES - run->tail);
	for (uint32_t at = 0; at < run->length; at++) {
		uint32_t index = (uint32_t)(run->logical - rescue->copies.first) + at, sum = rescue->sums[index];
		const uint8_t *bytes = rescue->bytes + at * BLOCK_BYTES;
		bool sound = !bitmap_test(reading.request.failed, at) && (!sum || block_sum(bytes) == sum);
		rescue->flawed[index] =
			(uint8_t)((rescue->flawed[index] & ~(1U << run->copy)) | (sound ? 0 : 1U << run->copy));
		if (sound && rescue->pages[index]->file)
			replace_page(rescue, index, run->copy, bytes);
	}
}

static void try_copy(struct rescue *rescue, unsigned copy)
{
	const struct extent *extent = &rescue->copies.extents[copy];
	for (uint32_t first = 0, end; first < extent->length; first = MAX(end, first + 1)) {
		uint32_t limit = first + extent_run(extent, first);
		for (end = first; end < limit && is_failed(rescue->pages[end]);)
			end++;
		if (end == first || !(copies_at_hand(&rescue->copies, rescue->cache->meta->store->pool) >> copy & 1))
			continue;
		struct extent run = extent_slice(extent, extent->logical + first, extent->logical + end);
		try_run(rescue, &run);
	}
}

static void note_flaws(struct rescue *rescue, unsigned copy)
{
	const struct extent *extent = &rescue->copies.extents[copy];
	uint64_t inode = rescue->file->inode->number;
	for (uint32_t first = 0, end; first < extent->length; first = MAX(end, first + 1)) {
		for (end = first;
		     end < extent->length && rescue->flawed[end] >> copy & 1 && !is_failed(rescue->pages[end]);)
			end++;
		if (end == first)
			continue;
		log_line("inode %" PRIu64 ": %" PRIu64 " bytes at offset %" PRIu64
			 " failed on %s, and came from another copy",
			 inode, (end - first) * BLOCK_BYTES, (extent->logical + first) * BLOCK_BYTES,
			 pool_describe(rescue->cache->meta->store->pool, address_device(extent->start)).text);
		rescue_note_flaw(rescue->cache,
				 (struct flaw){inode, extent->logical + first, extent->logical + end, copy});
	}
}

/* A read that failed as a whole may still hold good blocks, so its own copy is asked again, last. */
static int rescue_range(struct rescue *rescue)
{
	const struct copies *copies = &rescue->copies;
	unsigned own = 1U << rescue->pages[0]->copy;
	uint64_t count = copies->end - copies->first;
	bool mismatch = rescue->pages[0]->flags & PAGE_MISMATCH;
	if (!copies_written(copies) || !(copies->maps & ~own))
		return 0;
	int result = sums_read(rescue->cache->meta, rescue->file->inode->number, copies->first, count, rescue->sums);
	if (result)
		return result;
	memset(rescue->flawed, (int)own, sizeof rescue->flawed);
	EACH_COPY (copy, copies->maps & ~own)
		try_copy(rescue, copy);
	EACH_COPY (copy, mismatch ? 0 : copies->maps & own)
		try_copy(rescue, copy);
	EACH_COPY (copy, copies_at_hand(copies, rescue->cache->meta->store->pool))
		note_flaws(rescue, copy);
	for (uint64_t index = 0; index < count; index++)
		if (is_failed(rescue->pages[index]) && !mismatch)
			rescue->pages[index]->suspects.before = rescue->pages[index]->suspects.after = 0;
	return 0;
}

static bool failed_alike(const struct page *one, const struct page *other)
{
	return is_failed(other) && other->file && other->copy == one->copy &&
	       !((one->flags ^ other->flags) & PAGE_MISMATCH);
}

/* With `mapping` held, a block whose page is in the cache and not busy is on the disks as its maps and checksum say. */
static int rescue_all(struct rescue *rescue, uint64_t count, struct page **pages)
{
	int result = 0;
	for (uint64_t first = 0, end; !result && first < count; first = MAX(end, first + 1)) {
		for (end = first;
		     pages[first] && end < MIN(count, first + STEP_BLOCKS) && failed_alike(pages[first], pages[end]);)
			end++;
		if (end == first)
			continue;
		uint64_t logical = pages[first]->index;
		rescue->pages = pages + first;
		result = copies_find(rescue->cache->meta, rescue->file->inode, logical, logical + end - first,
				     &rescue->copies);
		result = result ? result : rescue_range(rescue);
		end = first + rescue->copies.end - logical;
	}
	for (uint64_t index = 0; !result && index < count; index++)
		result = pages[index] && !pages[index]->file && is_failed(pages[index]) ? -EAGAIN : 0;
	return result;
}

int rescue_pages(struct cache *cache, struct file *file, uint64_t count, enum queue_class class, struct page **pages)
{
	unsigned maps = inode_maps(&file->inode->record);
	bool other_copies = false;
	for (uint64_t index = 0; index < count; index++)
		other_copies |= is_failed(pages[index]) && maps & ~(1U << pages[index]->copy);
	if (!other_copies)
		return 0;
	struct rescue rescue = {.cache = cache,
				.file = file,
				.class = MIN(class, QUEUE_LONG),
				.bytes = allocate_aligned(MIN(count, STEP_BLOCKS) * BLOCK_BYTES)};
	gate_enter(cache->runtime, &file->inode->mapping);
	int result = rescue_all(&rescue, count, pages);
	gate_leave(cache->runtime, &file->inode->mapping);
	free(rescue.bytes);
	return result;
}

void rescue_note_flaw(struct cache *cache, struct flaw flaw)
{
	for (struct flaw *known = cache->flaws; known < cache->flaws + cache->flaw_count; known++) {
		if (known->inode != flaw.inode || known->copy != flaw.copy)
			continue;
		if (known->first <= flaw.first && flaw.end <= known->end)
			return;
		/* The first is being healed, and must not grow meanwhile. */
		if (known != cache->flaws && known->end == flaw.first) {
			known->end = flaw.end;
			return;
		}
	}
	if (cache->flaw_count < FLAWS_MAX)
		cache->flaws[cache->flaw_count++] = flaw;
	waitq_wake(cache->runtime, &cache->meta->space->attention);
}

void rescue_forget_first_flaw(struct cache *cache)
{
	memmove(cache->flaws, cache->flaws + 1, --cache->flaw_count * sizeof *cache->flaws);
}

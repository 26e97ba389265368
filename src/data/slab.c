#include "data/slab.h"

#include "base/bitmap.h"

#include <sys/mman.h>

#define SLAB_BYTES (SLAB_PAGES * BLOCK_BYTES)

struct slab {
	struct link link;
	uint8_t *mapping, *bytes;
	uint32_t used;
	uint64_t taken[SLAB_PAGES / 64];
	struct page pages[SLAB_PAGES];
};

/* What file data has not taken of the cache may hold metadata, up to half of it. */
static void lend_the_rest(struct cache *cache)
{
	uint64_t capacity = cache_capacity(cache);
	uint64_t rest = capacity - MIN(capacity, (uint64_t)cache->slabs_mapped * SLAB_PAGES);
	tree_lend(cache->data->store, MIN(rest, capacity / 2) * BLOCK_BYTES);
}

static struct slab *slab_create(void)
{
	struct slab *slab = allocate(sizeof *slab);
	slab->mapping = mmap(NULL, 2 * SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ASSERT(slab->mapping != MAP_FAILED);
	slab->bytes = slab->mapping + (round_up((uintptr_t)slab->mapping, SLAB_BYTES) - (uintptr_t)slab->mapping);
	madvise(slab->bytes, SLAB_BYTES, MADV_HUGEPAGE);
	return slab;
}

static void slab_destroy(struct cache *cache, uint32_t number)
{
	if (list_holds(&cache->untouched, &cache->slabs[number]->link))
		list_remove(&cache->untouched, &cache->slabs[number]->link);
	munmap(cache->slabs[number]->mapping, 2 * SLAB_BYTES);
	free(cache->slabs[number]);
	cache->slabs[number] = NULL;
	cache->slabs_mapped--;
}

struct page *slab_take(struct cache *cache)
{
	uint32_t number = cache->first_free_slab;
	while (number < cache->slab_count && cache->slabs[number] && cache->slabs[number]->used == SLAB_PAGES)
		number++;
	cache->first_free_slab = number;
	if (number == cache->slab_count) {
		cache->slabs = reallocate(cache->slabs, ++cache->slab_count * sizeof(struct slab *));
		cache->slabs[number] = NULL;
	}
	if (!cache->slabs[number]) {
		cache->slabs[number] = slab_create();
		cache->slabs_mapped++;
		lend_the_rest(cache);
		list_append(&cache->untouched, &cache->slabs[number]->link);
		waitq_wake(cache->data->runtime, &cache->toucher_work);
	}
	struct slab *slab = cache->slabs[number];
	uint64_t index = bitmap_find(slab->taken, 0, SLAB_PAGES, false);
	slab->taken[index / 64] |= UINT64_C(1) << index % 64;
	slab->used++;
	cache->pages++;
	slab->pages[index] = (struct page){.bytes = slab->bytes + index * BLOCK_BYTES, .slab = number};
	return &slab->pages[index];
}

void slab_return(struct cache *cache, struct page *page)
{
	uint32_t number = page->slab;
	struct slab *slab = cache->slabs[number];
	uint64_t index = (uint64_t)(page - slab->pages);
	slab->taken[index / 64] &= ~(UINT64_C(1) << index % 64);
	cache->pages--;
	cache->first_free_slab = MIN(cache->first_free_slab, number);
	if (!--slab->used && (uint64_t)(cache->slabs_mapped - 1) * SLAB_PAGES > cache_capacity(cache))
		slab_destroy(cache, number);
}

void slabs_release(struct cache *cache)
{
	for (uint32_t number = 0; number < cache->slab_count; number++)
		if (cache->slabs[number] && !cache->slabs[number]->used)
			slab_destroy(cache, number);
	lend_the_rest(cache);
}

/*
 * Readahead takes many slabs at once. Left to the dispatcher, their first faults would fall between two commands, and
 * a slow one costs a revolution. Populating changes no byte, so a slab may be used or unmapped meanwhile.
 */
static void run_toucher(void *argument)
{
	struct cache *cache = argument;
	struct runtime *runtime = cache->data->runtime;
	while (!cache->stopping) {
		struct slab *slab = HOLDER(list_pop(&cache->untouched), struct slab, link);
		if (!slab) {
			waitq_wait(runtime, &cache->toucher_work, NEVER);
		} else if (cache->untouched.count || slab->pages[0].flags & PAGE_AHEAD) {
			uint8_t *bytes = slab->bytes;
			runtime->unlock(runtime);
			madvise(bytes, SLAB_BYTES, MADV_POPULATE_WRITE);
			runtime->lock(runtime);
		}
	}
}

void slabs_start(struct cache *cache)
{
	cache->toucher = cache->data->runtime->spawn(cache->data->runtime, "toucher", run_toucher, cache);
}

void slabs_stop(struct cache *cache)
{
	cache->stopping = true;
	waitq_wake(cache->data->runtime, &cache->toucher_work);
	cache->data->runtime->join(cache->data->runtime, cache->toucher);
	slabs_release(cache);
	free(cache->slabs);
}

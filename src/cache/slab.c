#include "cache/slab.h"

#include "base/bitmap.h"

#include <sys/mman.h>

#define SLAB_BYTES (SLAB_PAGES * BLOCK_BYTES)

enum { UNMAPPING_WORK = 64 };

struct slab {
	struct link link;
	uint8_t *mapping, *bytes;
	uint32_t used;
	uint64_t taken[SLAB_PAGES / 64];
	struct page pages[SLAB_PAGES];
};

static struct slab *slab_create(void)
{
	struct slab *slab = allocate(sizeof *slab);
	slab->mapping = mmap(NULL, 2 * SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ASSERT(slab->mapping != MAP_FAILED);
	slab->bytes = slab->mapping + (round_up((uintptr_t)slab->mapping, SLAB_BYTES) - (uintptr_t)slab->mapping);
	madvise(slab->bytes, SLAB_BYTES, MADV_HUGEPAGE);
	return slab;
}

static void slab_destroy(struct slabs *slabs, uint32_t number)
{
	if (list_holds(&slabs->unfaulted, &slabs->table[number]->link))
		list_remove(&slabs->unfaulted, &slabs->table[number]->link);
	munmap(slabs->table[number]->mapping, 2 * SLAB_BYTES);
	free(slabs->table[number]);
	slabs->table[number] = NULL;
	slabs->mapped--;
	runtime_count_work(slabs->prefaulter.runtime, UNMAPPING_WORK);
}

struct page *slab_take(struct slabs *slabs)
{
	uint32_t number = slabs->first_free;
	while (number < slabs->table_length && slabs->table[number] && slabs->table[number]->used == SLAB_PAGES)
		number++;
	slabs->first_free = number;
	if (number == slabs->table_length) {
		slabs->table = reallocate(slabs->table, ++slabs->table_length * sizeof(struct slab *));
		slabs->table[number] = NULL;
	}
	if (!slabs->table[number]) {
		slabs->table[number] = slab_create();
		slabs->mapped++;
		list_append(&slabs->unfaulted, &slabs->table[number]->link);
		service_wake(&slabs->prefaulter);
	}
	struct slab *slab = slabs->table[number];
	uint64_t index = bitmap_find(slab->taken, 0, SLAB_PAGES, false);
	slab->taken[index / 64] |= UINT64_C(1) << index % 64;
	slab->used++;
	slabs->pages++;
	slab->pages[index] = (struct page){.bytes = slab->bytes + index * BLOCK_BYTES, .slab = number};
	return &slab->pages[index];
}

void slab_return(struct slabs *slabs, struct page *page, uint64_t keep_pages)
{
	uint32_t number = page->slab;
	struct slab *slab = slabs->table[number];
	uint64_t index = (uint64_t)(page - slab->pages);
	slab->taken[index / 64] &= ~(UINT64_C(1) << index % 64);
	slabs->pages--;
	slabs->first_free = MIN(slabs->first_free, number);
	if (!--slab->used && (uint64_t)(slabs->mapped - 1) * SLAB_PAGES > keep_pages)
		slab_destroy(slabs, number);
}

struct page *slabs_next_page(const struct slabs *slabs, uint64_t *at)
{
	for (; *at / SLAB_PAGES < slabs->table_length; *at = round_up(*at + 1, SLAB_PAGES)) {
		struct slab *slab = slabs->table[*at / SLAB_PAGES];
		uint64_t index = slab ? bitmap_find(slab->taken, *at % SLAB_PAGES, SLAB_PAGES, true) : SLAB_PAGES;
		if (index < SLAB_PAGES) {
			*at = round_down(*at, SLAB_PAGES) + index;
			return &slab->pages[index];
		}
	}
	return NULL;
}

void slabs_release(struct slabs *slabs, bool may_sleep)
{
	for (uint32_t number = 0; number < slabs->table_length; number++) {
		if (slabs->table[number] && !slabs->table[number]->used)
			slab_destroy(slabs, number);
		if (may_sleep)
			runtime_may_sleep(slabs->prefaulter.runtime);
	}
}

/*
 * Faults in new slabs ahead of the disk. Readahead takes many at once, and otherwise their page faults would fall
 * between two disk commands, where a slow one costs a revolution. Populating changes no byte, so a slab may be used or
 * unmapped meanwhile.
 */
static nanos prefault_step(struct service *service)
{
	struct slabs *slabs = CONTAINER_OF(service, struct slabs, prefaulter);
	struct slab *slab = HOLDER(list_pop(&slabs->unfaulted), struct slab, link);
	if (slab && (slabs->unfaulted.count || slab->pages[0].flags & PAGE_AHEAD)) {
		uint8_t *bytes = slab->bytes;
		service->runtime->unlock(service->runtime);
		madvise(bytes, SLAB_BYTES, MADV_POPULATE_WRITE);
		service->runtime->lock(service->runtime);
	}
	return slab ? AGAIN : NEVER;
}

void slabs_start(struct slabs *slabs, struct runtime *runtime)
{
	*slabs = (struct slabs){0};
	service_start(&slabs->prefaulter, runtime, "prefaulter", prefault_step, NULL);
}

void slabs_stop(struct slabs *slabs)
{
	service_stop(&slabs->prefaulter);
	slabs_release(slabs, true);
}

void slabs_free(struct slabs *slabs)
{
	ASSERT(!slabs->pages);
	slabs_release(slabs, false);
	free(slabs->table);
}

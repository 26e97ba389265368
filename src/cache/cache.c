#include "cache/cache.h"

enum { CHUNK_PAGES = 32 };
enum { SLAB_RETRY_NODES = 16 }; /* a slab with pages in use is tried again after so many new nodes */
enum { FILE_COST_BYTES = 632 }; /* roughly a struct file with its inode, `reads` and `writes` */

/* The list that an evictable page is on. Drop-behind pages are evicted first, and held ones last. */
enum page_list { LIST_NONE, LIST_DROP_BEHIND, LIST_KEPT, LIST_AHEAD, LIST_HELD };

/* With more drop-behind pages than this, reusing one is cheaper than faulting in new memory. */
static const uint64_t drop_behind_max = BLOCKS_IN(16 * MIB);
static const nanos closed_file_expiry = 2 * SECOND, open_file_expiry = 30 * SECOND;

struct chunk {
	struct map_node node, dirty_node;
	uint32_t present, dirty;
	struct page *pages[CHUNK_PAGES];
};

uint64_t cache_capacity(const struct cache *cache)
{
	uint64_t bytes = MAX(cache->settings->bytes, CACHE_BYTES_MIN);
	const struct store *store = cache->meta->store;
	uint64_t taken = cache->overhead_bytes + memtable_borrowed_bytes(&store->active, store->settings.table_bytes) +
			 memtable_borrowed_bytes(&store->frozen, store->settings.table_bytes);
	return (bytes - MIN(taken, bytes / 2)) / PAGE_COST_BYTES + cache->excess_pages;
}

/* The pages' worth of memory that tree nodes have taken from the cache. */
static uint64_t node_pages(const struct cache *cache)
{
	return node_cache_borrowed_bytes(cache->meta->store) / PAGE_COST_BYTES;
}

static uint64_t pages_in_use(const struct cache *cache)
{
	return cache->slabs.pages + node_pages(cache);
}

static void page_free(struct cache *cache, struct page *page)
{
	uint64_t capacity = cache_capacity(cache);
	slab_return(&cache->slabs, page, capacity - MIN(capacity, node_pages(cache)));
}

/* Files */

struct file *file_get(struct cache *cache, struct inode *inode)
{
	if (!inode->file) {
		inode->file = allocate(sizeof *inode->file);
		inode->file->inode = inode_hold(inode);
		list_append(&cache->files, &inode->file->link);
		cache->overhead_bytes += FILE_COST_BYTES;
	}
	inode->file->users++;
	return inode->file;
}

static void file_free_if_unused(struct cache *cache, struct file *file)
{
	if (file->users || file->chunks.count)
		return;
	list_remove(&cache->files, &file->link);
	cache->overhead_bytes -= FILE_COST_BYTES;
	file->inode->file = NULL;
	inode_put(cache->meta, file->inode);
	free(file->reads);
	free(file->writes);
	free(file);
}

void file_put(struct cache *cache, struct file *file)
{
	ASSERT(file->users);
	file->users--;
	file_free_if_unused(cache, file);
}

/* Eviction */

static struct list *plain_list(struct cache *cache, enum page_list list)
{
	return list == LIST_DROP_BEHIND ? &cache->drop_behind : list == LIST_AHEAD ? &cache->ahead : &cache->held;
}

static void delist(struct cache *cache, struct page *page)
{
	if (page->list == LIST_KEPT)
		evict_remove(&cache->kept, &page->entry);
	else if (page->list != LIST_NONE)
		list_remove(plain_list(cache, page->list), &page->entry.link);
	page->list = LIST_NONE;
}

static void enlist(struct cache *cache, struct page *page)
{
	if (page->pins || page->flags & PAGE_NOT_ON_DISK)
		return;
	page->list = page->holder		      ? LIST_HELD
		     : page->flags & PAGE_AHEAD	      ? LIST_AHEAD
		     : page->flags & PAGE_DROP_BEHIND ? LIST_DROP_BEHIND
						      : LIST_KEPT;
	if (page->list == LIST_KEPT)
		evict_insert(&cache->kept, &page->entry);
	else if (page->list == LIST_AHEAD && page->flags & PAGE_ABANDONED)
		list_insert(&cache->ahead, &page->entry.link, cache->ahead.first);
	else
		list_append(plain_list(cache, page->list), &page->entry.link);
}

static struct page *first_on(const struct list *list)
{
	return HOLDER(list->first, struct page, entry.link);
}

static struct page *abandoned_page(const struct cache *cache)
{
	struct page *page = first_on(&cache->ahead);
	if (!page)
		return NULL;
	nanos now = runtime_now(cache->runtime);
	bool closed = !page->file->opens && now - page->file->last_read > closed_file_expiry;
	bool old = !cache->settings->power_save && now - (nanos)page->entry.stamp > open_file_expiry;
	return closed || old || page->flags & PAGE_ABANDONED ? page : NULL;
}

void cache_drop_abandoned(struct cache *cache, uint64_t keep)
{
	for (struct page *page; cache->ahead_pages > keep && (page = abandoned_page(cache));)
		page_detach(cache, page);
}

/*
 * Evicts a page or a tree node, and returns whether there was one. The oldest of each compete by age for what a miss
 * would cost: a node's is a whole access, and a page's only its share of one. Live readahead goes only if `any`.
 */
static bool evict_one(struct cache *cache, bool any)
{
	struct page *page = first_on(&cache->drop_behind);
	page = page ? page : abandoned_page(cache);
	if (!page) {
		page = HOLDER(evict_choose(&cache->kept), struct page, entry);
		if (node_cache_yield(cache->meta->store, page ? evict_weighted_age(&cache->kept, &page->entry) : 0))
			return true;
	}
	/* Of the readahead, the newest page will be needed last. */
	page = page || !any ? page
			    : HOLDER(cache->ahead.last ? cache->ahead.last : cache->held.last, struct page, entry.link);
	if (page)
		page_detach(cache, page);
	return page != NULL;
}

static void shrink_to(struct cache *cache, uint64_t pages, bool any)
{
	while (pages_in_use(cache) > pages && evict_one(cache, any))
		continue;
}

/* Memory goes back to the system only as whole slabs, so this empties those that the pages have lost to the nodes. */
static void make_room_for_node(struct node_lender *lender)
{
	struct cache *cache = CONTAINER_OF(lender, struct cache, lender);
	uint64_t capacity = cache_capacity(cache);
	shrink_to(cache, capacity, false);
	uint64_t kept_slabs = (capacity - MIN(capacity, node_pages(cache))) / SLAB_PAGES + 2;
	if (cache->slabs.mapped <= kept_slabs || lender->taken++ % SLAB_RETRY_NODES)
		return;
	slabs_release(&cache->slabs, false);
	for (uint64_t at = kept_slabs * SLAB_PAGES; cache->slabs.mapped > kept_slabs; at++) {
		struct page *page = slabs_next_page(&cache->slabs, &at);
		if (!page)
			break;
		if (page->list == LIST_KEPT || page->list == LIST_DROP_BEHIND ||
		    (page->list == LIST_AHEAD && page->flags & PAGE_ABANDONED))
			page_detach(cache, page);
	}
}

void cache_open(struct cache *cache, struct meta *meta, const struct cache_settings *settings)
{
	*cache = (struct cache){.runtime = meta->runtime,
				.meta = meta,
				.settings = settings,
				.lender = {.clock = &cache->kept.ranking.clock, .make_room = make_room_for_node}};
	slabs_start(&cache->slabs, cache->runtime);
	node_cache_set_lender(meta->store, &cache->lender);
	cache_retune(cache);
}

static void let_others_run(struct cache *cache)
{
	runtime_count_work(cache->runtime, 1);
	runtime_may_sleep(cache->runtime);
}

/* The capacity falls page by page, or the next task that needed one would do all the evicting without a break. */
void cache_retune(struct cache *cache)
{
	uint64_t capacity = cache_capacity(cache);
	cache->kept.policy = cache->settings->policy;
	cache->kept.capacity = capacity;
	cache->lender.bytes = cache->settings->bytes;
	for (uint64_t pages = pages_in_use(cache); pages > capacity; pages--) {
		cache->excess_pages = pages - capacity;
		shrink_to(cache, pages, true);
		let_others_run(cache);
	}
	cache->excess_pages = 0;
	shrink_to(cache, cache_capacity(cache), true);
	slabs_release(&cache->slabs, true);
}

void cache_drop_clean(struct cache *cache)
{
	for (uint64_t pages = pages_in_use(cache); pages--;) {
		let_others_run(cache);
		shrink_to(cache, pages, true);
	}
	evict_forget(&cache->kept);
	slabs_release(&cache->slabs, true);
}

static void drop_kept_pages(struct cache *cache, struct file *file)
{
	EACH_PAGE (page, file, 0, UINT64_MAX) {
		if (page->list == LIST_KEPT || page->list == LIST_DROP_BEHIND)
			page_detach(cache, page);
		runtime_count_work(cache->runtime, 1);
	}
}

void cache_drop_forgotten(struct cache *cache)
{
	for (struct file *file = HOLDER(cache->files.first, struct file, link), *next; file; file = next) {
		bool forgotten = !file->inode->lookups && !file->users && file->chunks.count <= 1;
		file->users++;
		if (forgotten)
			drop_kept_pages(cache, file);
		let_others_run(cache);
		next = HOLDER(file->link.next, struct file, link);
		file_put(cache, file);
	}
}

/* Pages */

struct page *page_new(struct cache *cache, bool optional)
{
	uint64_t capacity = cache_capacity(cache);
	if (cache->drop_behind.count > drop_behind_max)
		page_detach(cache, first_on(&cache->drop_behind));
	cache->kept.lent = pages_in_use(cache) - cache->kept.ranking.count;
	if (pages_in_use(cache) >= capacity) {
		/*
		 * Demand reads may exceed the size by a few requests, which costs less than evicting readahead and
		 * reading it again.
		 */
		shrink_to(cache, capacity - 1, false);
		if (optional && pages_in_use(cache) >= capacity)
			return NULL;
		shrink_to(cache, capacity + BLOCKS_IN(8 * MIB), true);
	}
	struct page *page = slab_take(&cache->slabs);
	page->pins = 1;
	return page;
}

static struct chunk *chunk_of(struct file *file, uint64_t index)
{
	if (!file->last_chunk || file->last_chunk->node.key.low != index / CHUNK_PAGES) {
		struct chunk *chunk =
			HOLDER(map_find(&file->chunks, (struct key){0, index / CHUNK_PAGES}), struct chunk, node);
		if (!chunk)
			return NULL;
		file->last_chunk = chunk;
	}
	return file->last_chunk;
}

struct page *page_find(struct file *file, uint64_t index)
{
	struct chunk *chunk = chunk_of(file, index);
	return chunk ? chunk->pages[index % CHUNK_PAGES] : NULL;
}

unsigned page_flags(struct file *file, uint64_t index)
{
	const struct page *page = page_find(file, index);
	return page ? page->flags : 0;
}

static struct page *next_among(struct file *file, uint64_t index, bool dirty)
{
	struct chunk *chunk = chunk_of(file, index);
	uint32_t mask = chunk ? (dirty ? chunk->dirty : chunk->present) & UINT32_MAX << index % CHUNK_PAGES : 0;
	if (!mask) {
		struct key next = {0, index / CHUNK_PAGES + 1};
		chunk = dirty ? HOLDER(map_ceiling(&file->dirty_chunks, next), struct chunk, dirty_node)
			      : HOLDER(map_ceiling(&file->chunks, next), struct chunk, node);
		if (!chunk)
			return NULL;
		mask = dirty ? chunk->dirty : chunk->present;
	}
	return chunk->pages[__builtin_ctz(mask)];
}

struct page *page_next(struct file *file, uint64_t index)
{
	return next_among(file, index, false);
}

struct page *page_next_dirty(struct file *file, uint64_t index)
{
	return next_among(file, index, true);
}

static void set_dirty(struct file *file, uint64_t index, bool dirty)
{
	struct chunk *chunk = chunk_of(file, index);
	if (!chunk->dirty)
		map_insert(&file->dirty_chunks, &chunk->dirty_node, chunk->node.key);
	chunk->dirty = (chunk->dirty & ~(1U << index % CHUNK_PAGES)) | (uint32_t)dirty << index % CHUNK_PAGES;
	if (!chunk->dirty)
		map_remove(&file->dirty_chunks, &chunk->dirty_node);
}

static void count_flag(uint64_t *count, unsigned before, unsigned after, unsigned flag)
{
	*count += (uint64_t)((after & flag) != 0) - ((before & flag) != 0);
}

static void recount(struct cache *cache, struct page *page, unsigned before, unsigned after)
{
	struct file *file = page->file;
	count_flag(&cache->ahead_pages, before, after, PAGE_AHEAD);
	count_flag(&file->dirty, before, after, PAGE_DIRTY);
	count_flag(&file->unlogged, before, after, PAGE_UNLOGGED);
	count_flag(&file->reserved, before, after, PAGE_RESERVED);
	count_flag(&file->busy, before, after, PAGE_BUSY);
	count_flag(&cache->busy_pages, before, after, PAGE_BUSY);
	count_flag(&cache->dirty_pages, before, after, PAGE_DIRTY);
	count_flag(&cache->inlined_pages, before, after, PAGE_INLINED);
	if ((before ^ after) & PAGE_DIRTY)
		set_dirty(file, page->index, after & PAGE_DIRTY);
}

void page_mark(struct cache *cache, struct page *page, unsigned set, unsigned clear)
{
	unsigned before = page->flags;
	page->flags = (uint16_t)((before & ~clear) | set);
	if (!page->file)
		return;
	recount(cache, page, before, page->flags);
	if (page->list == LIST_NONE)
		enlist(cache, page);
}

void page_set_abandoned(struct cache *cache, struct page *page, bool abandoned)
{
	if (!(page->flags & PAGE_AHEAD) || abandoned == ((page->flags & PAGE_ABANDONED) != 0))
		return;
	delist(cache, page);
	page->flags ^= PAGE_ABANDONED;
	enlist(cache, page);
}

static void count_holder(struct cache *cache, struct page *page, uint8_t holder)
{
	cache->held_pages[page->holder] -= page->holder != 0;
	cache->held_pages[holder] += holder != 0;
	page->holder = holder;
}

void page_set_holder(struct cache *cache, struct page *page, uint8_t holder)
{
	if (page->holder == holder || !page->file)
		return;
	delist(cache, page);
	count_holder(cache, page, holder);
	enlist(cache, page);
}

void page_attach(struct cache *cache, struct file *file, uint64_t index, struct page *page)
{
	struct chunk *chunk = chunk_of(file, index);
	if (!chunk) {
		chunk = allocate(sizeof *chunk);
		map_insert(&file->chunks, &chunk->node, (struct key){0, index / CHUNK_PAGES});
		cache->overhead_bytes += sizeof *chunk;
	}
	ASSERT(page->pins && !chunk->pages[index % CHUNK_PAGES]);
	chunk->pages[index % CHUNK_PAGES] = page;
	chunk->present |= 1U << index % CHUNK_PAGES;
	page->file = file;
	page->index = index;
	recount(cache, page, 0, page->flags);
}

void page_detach(struct cache *cache, struct page *page)
{
	struct file *file = page->file;
	struct chunk *chunk = chunk_of(file, page->index);
	COUNT_READAHEAD(cache, page, readahead_wasted, (page->flags & PAGE_AHEAD) != 0);
	delist(cache, page);
	count_holder(cache, page, 0);
	recount(cache, page, page->flags, 0);
	chunk->pages[page->index % CHUNK_PAGES] = NULL;
	chunk->present &= ~(1U << page->index % CHUNK_PAGES);
	page->file = NULL;
	if (!page->pins)
		page_free(cache, page);
	if (chunk->present)
		return;
	map_remove(&file->chunks, &chunk->node);
	file->last_chunk = NULL;
	cache->overhead_bytes -= sizeof *chunk;
	free(chunk);
	file_free_if_unused(cache, file);
}

void page_pin(struct cache *cache, struct page *page)
{
	delist(cache, page);
	ASSERT(page->pins < UINT16_MAX);
	page->pins++;
}

void page_unpin(struct cache *cache, struct page *page)
{
	ASSERT(page->pins);
	page->pins--;
	if (page->file) {
		enlist(cache, page);
		/* Streamed pages bypass the evictor, so its shadow caches do not see them either. */
		if (page->list == LIST_KEPT)
			evict_note_use(&cache->kept, page->file->inode->number, page->index, false);
	} else if (!page->pins) {
		page_free(cache, page);
	}
}

void page_note_written(struct cache *cache, struct page *page, uint64_t blocks)
{
	evict_set_cost(&page->entry, EVICT_TYPICAL_ACCESS, blocks);
	evict_note_use(&cache->kept, page->file->inode->number, page->index, true);
}

void cache_close(struct cache *cache)
{
	for (struct file *file; (file = HOLDER(cache->files.first, struct file, link));) {
		file->users = 1;
		for (struct page *page; (page = page_next(file, 0));)
			page_detach(cache, page);
		file_put(cache, file);
	}
	node_cache_set_lender(cache->meta->store, NULL);
	evict_forget(&cache->kept);
	slabs_stop(&cache->slabs);
	if (!cache->loans.count)
		slabs_free(&cache->slabs);
}

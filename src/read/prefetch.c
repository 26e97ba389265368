#include "read/prefetch.h"

#include "read/window.h"

/* Ranges are cut into pieces, which bounds the work between two chances to sleep. */
enum { PIECE_BLOCKS = 1024, SWEEP_PIECES = 65536 };
/* The tree's leaves for so many pieces are read together, before their data is queued. */
enum { PIECES_PER_STEP = 1024 };
/* The agenda goes on for so many windows, so that a program which has run ahead of the window is still found. */
enum { WINDOWS_KNOWN = 2 };

static const nanos step_time = 100 * MILLISECOND;
/* A read waits at most this long for a sweep. Then it goes first, which costs the sweep a hundredth of its time. */
static const nanos patience = 2 * SECOND;
/* A thread that has neither read nor waited for this long may have ended. One that waits wakes after each step. */
static const nanos worker_memory = 3 * step_time;

static struct cache *cache_of(const struct prefetch *prefetch)
{
	return prefetch->readahead->cache;
}

/* The window */

uint64_t prefetch_window_blocks(const struct prefetch *prefetch)
{
	uint64_t pages = MAX(cache_of(prefetch)->settings->bytes, CACHE_BYTES_MIN) / PAGE_COST_BYTES;
	return pages * 2 / 3 / prefetch->all->running.count;
}

/* Workers read out of order, so what lies this far behind the cursor is still held. */
static uint64_t slack(const struct prefetch *prefetch)
{
	return prefetch_window_blocks(prefetch) / 2;
}

static uint64_t held_blocks(const struct prefetch *prefetch)
{
	return cache_of(prefetch)->held_pages[prefetch->holder];
}

static uint64_t free_blocks(const struct prefetch *prefetch)
{
	uint64_t window = prefetch_window_blocks(prefetch);
	return window - MIN(window, held_blocks(prefetch));
}

/* A sweep gains by its size. So it waits for half a window, unless the program would run dry or this is the last. */
static bool sweep_is_due(const struct prefetch *prefetch)
{
	uint64_t room = free_blocks(prefetch), left = prefetch->offered - prefetch->head;
	uint64_t lead = prefetch->head - MIN(prefetch->head, prefetch->agenda.cursor);
	return left && room && (room >= slack(prefetch) || lead <= room || (prefetch->complete && left <= room));
}

static bool is_busy(const struct prefetch *prefetch)
{
	return prefetch->sweep.length || (sweep_is_due(prefetch) && window_room(prefetch->readahead));
}

nanos prefetch_idle_time(const struct prefetch *prefetch)
{
	bool idle = !is_busy(prefetch) && prefetch->head < prefetch->offered;
	return idle ? runtime_now(cache_of(prefetch)->runtime) - prefetch->active_at : 0;
}

/*
 * One worker may get far ahead while the others wait for a sweep, or for a processor. Returns the position of the
 * last of those that are still at it.
 */
static uint64_t last_worker(const struct prefetch *prefetch)
{
	nanos since = runtime_now(cache_of(prefetch)->runtime) - worker_memory;
	uint64_t position = UINT64_MAX;
	for (const struct prefetch_worker *worker = prefetch->workers; worker < prefetch->workers + AGENDA_THREADS;
	     worker++)
		if (worker->seen_at && worker->seen_at >= since)
			position = MIN(position, worker->position);
	return position;
}

/* Where the tail belongs. If the rest fits, nothing is given up, and the program may read in any order. */
static uint64_t due_tail(const struct prefetch *prefetch)
{
	const struct agenda *agenda = &prefetch->agenda;
	if (prefetch->complete && agenda->end - prefetch->tail <= prefetch_window_blocks(prefetch))
		return prefetch->tail;
	uint64_t tail = MIN(agenda->cursor - MIN(agenda->cursor, slack(prefetch)), last_worker(prefetch));
	tail = MAX(tail, agenda->leap);
	return CLAMP(tail, prefetch->tail, prefetch->offered);
}

static struct agenda_range piece_at(const struct prefetch *prefetch, uint64_t position, uint64_t end)
{
	return agenda_at(&prefetch->agenda, position, MIN(end, position + PIECE_BLOCKS));
}

/* With a reference, or NULL if the file has no pages. */
static struct file *cached_file(struct cache *cache, uint64_t number)
{
	struct inode *inode = inode_cached(cache->meta, number);
	return inode && inode->file ? file_get(cache, inode) : NULL;
}

static struct page *page_within(struct file *file, struct agenda_range piece, uint64_t from)
{
	struct page *page = page_next(file, from);
	return page && page->index < piece.first + piece.blocks ? page : NULL;
}

/* Reads that have not begun are cancelled. The other pages become ordinary cached data, or else the first to go. */
static void release_piece(struct prefetch *prefetch, struct agenda_range piece, bool keep)
{
	struct cache *cache = cache_of(prefetch);
	struct file *file = cached_file(cache, piece.inode);
	if (!file)
		return;
	uint64_t next = piece.first;
	for (struct page *page; (page = page_within(file, piece, next));) {
		next = page->index + 1;
		runtime_count_work(cache->runtime, 1);
		if (page->holder != prefetch->holder || fetch_cancel(page))
			continue;
		page_pin(cache, page);
		page_set_holder(cache, page, 0);
		page_mark(cache, page, 0, keep ? PAGE_AHEAD | PAGE_ABANDONED : 0);
		page_set_abandoned(cache, page, true);
		page_unpin(cache, page);
	}
	file_put(cache, file);
}

static void release(struct prefetch *prefetch, uint64_t position, uint64_t end, bool keep)
{
	while (position < end && held_blocks(prefetch)) {
		struct agenda_range piece = piece_at(prefetch, position, end);
		release_piece(prefetch, piece, keep);
		position += piece.blocks;
		runtime_count_work(cache_of(prefetch)->runtime, 1);
		runtime_may_sleep(cache_of(prefetch)->runtime);
	}
}

/* The agenda's memory counts against the cache. */
static void forget_before(struct prefetch *prefetch, uint64_t position)
{
	struct cache *cache = cache_of(prefetch);
	while (prefetch->tail < position) {
		prefetch->tail += agenda_at(&prefetch->agenda, prefetch->tail, position).blocks;
		cache->overhead_bytes -= agenda_bytes(&prefetch->agenda);
		agenda_forget(&prefetch->agenda, prefetch->tail);
		cache->overhead_bytes += agenda_bytes(&prefetch->agenda);
		runtime_count_work(cache->runtime, 1);
		runtime_may_sleep(cache->runtime);
	}
}

static void advance_tail(struct prefetch *prefetch)
{
	uint64_t tail = due_tail(prefetch);
	release(prefetch, prefetch->tail, MIN(tail, prefetch->head), false);
	forget_before(prefetch, tail);
	prefetch->loaded = MAX(prefetch->loaded, tail);
	prefetch->head = MAX(prefetch->head, tail);
}

/* Another prefetch has begun, or the cache was made smaller. The newest part goes, for it will be needed last. */
static void shrink(struct prefetch *prefetch)
{
	for (uint64_t window;
	     held_blocks(prefetch) > (window = prefetch_window_blocks(prefetch)) && prefetch->head > prefetch->tail;) {
		uint64_t excess = MAX(held_blocks(prefetch) - window, window / 16);
		uint64_t head = prefetch->head - MIN(excess, prefetch->head - prefetch->tail);
		release(prefetch, head, prefetch->head, false);
		prefetch->loaded = prefetch->head = head;
	}
}

/* Sweeps */

static int by_inode_and_block(const void *one, const void *other)
{
	const struct agenda_range *a = one, *b = other;
	return a->inode != b->inode ? COMPARE(a->inode, b->inode) : COMPARE(a->first, b->first);
}

static size_t sweep_pieces(const struct prefetch *prefetch)
{
	return ARRAY_COUNT(struct agenda_range, &prefetch->sweep);
}

static struct agenda_range sweep_piece(const struct prefetch *prefetch, size_t index)
{
	return *ARRAY_AT(struct agenda_range, &prefetch->sweep, index);
}

/* The pieces are put in the tree's order. It is the scheduler that puts their reads in the disk's. */
static void plan_sweep(struct prefetch *prefetch)
{
	struct runtime *runtime = cache_of(prefetch)->runtime;
	uint64_t blocks = MIN(free_blocks(prefetch), prefetch->offered - prefetch->head);
	uint64_t room = window_make_room(prefetch->readahead, blocks), end = prefetch->head + MIN(blocks, room);
	while (prefetch->head < end && sweep_pieces(prefetch) < SWEEP_PIECES) {
		struct agenda_range piece = piece_at(prefetch, prefetch->head, end);
		bytes_append(&prefetch->sweep, &piece, sizeof piece);
		prefetch->head += piece.blocks;
		runtime_count_work(runtime, 1);
		runtime_may_sleep(runtime);
	}
	runtime->unlock(runtime);
	ARRAY_SORT(struct agenda_range, &prefetch->sweep, by_inode_and_block);
	runtime->lock(runtime);
}

static void start_leaves(struct store *store, struct agenda_range piece)
{
	store_is_cached(store, item_key(ITEM_EXTENT, piece.inode, extent_offset(0, piece.first)), true);
	store_is_cached(store, item_key(ITEM_SUMS, piece.inode, piece.first / SUMS_BLOCKS), true);
}

/* Pages that were in the cache already are held too, or they might be gone by the time that they are read. */
static void queue_piece(struct prefetch *prefetch, struct agenda_range piece)
{
	struct cache *cache = cache_of(prefetch);
	struct inode *inode;
	if (inode_get(cache->meta, piece.inode, &inode))
		return;
	struct file *file = file_get(cache, inode);
	struct fetch_order order = {.class = prefetch->class,
				    .stream = scattered_stream(prefetch->holder, inode, piece.first),
				    .detector = DETECTOR_prefetch,
				    .unpadded = true};
	file->last_read = runtime_now(cache->runtime);
	fetch_ahead(cache, file, piece.first, piece.first + piece.blocks, &order);
	prefetch->fetched_blocks += order.fetched;
	for (struct page *page = page_within(file, piece, piece.first); page;
	     page = page_within(file, piece, page->index + 1))
		if (!page->holder)
			page_set_holder(cache, page, prefetch->holder);
	file_put(cache, file);
	inode_put(cache->meta, inode);
	runtime_count_work(cache->runtime, piece.blocks);
}

static void queue_pieces(struct prefetch *prefetch)
{
	struct cache *cache = cache_of(prefetch);
	size_t end = MIN(prefetch->queued + PIECES_PER_STEP, sweep_pieces(prefetch));
	for (size_t index = prefetch->queued; index < end; index++)
		start_leaves(cache->meta->store, sweep_piece(prefetch, index));
	for (; prefetch->queued < end && !task_is_cancelled(cache->runtime); prefetch->queued++) {
		runtime_may_sleep(cache->runtime);
		queue_piece(prefetch, sweep_piece(prefetch, prefetch->queued));
	}
}

/* False if the deadline came first. */
static bool await_piece(struct prefetch *prefetch, struct agenda_range piece, nanos deadline)
{
	struct cache *cache = cache_of(prefetch);
	struct file *file = cached_file(cache, piece.inode);
	bool arrived = true;
	uint64_t next = piece.first;
	for (struct page *page; arrived && file && (page = page_within(file, piece, next));) {
		next = page->index + 1;
		if (!(page->flags & PAGE_LOADING))
			continue;
		page_pin(cache, page);
		arrived = fetch_wait(cache, file, 1, prefetch->class, &page, deadline);
		page_unpin(cache, page);
	}
	if (file)
		file_put(cache, file);
	runtime_count_work(cache->runtime, 1 + piece.blocks / 16);
	runtime_may_sleep(cache->runtime);
	return arrived;
}

static void await_pieces(struct prefetch *prefetch, nanos deadline)
{
	for (; prefetch->arrived < prefetch->queued; prefetch->arrived++) {
		if (!await_piece(prefetch, sweep_piece(prefetch, prefetch->arrived), deadline))
			return;
		prefetch->done_blocks += sweep_piece(prefetch, prefetch->arrived).blocks;
	}
	prefetch->sweep.length = prefetch->queued = prefetch->arrived = 0;
	prefetch->done_blocks = prefetch->loaded = prefetch->head;
}

bool prefetch_step(struct prefetch *prefetch)
{
	struct runtime *runtime = cache_of(prefetch)->runtime;
	nanos deadline = runtime_now(runtime) + step_time;
	this_task(runtime)->patient = true;
	/* Pieces that are still to be queued would be held behind the tail, where nothing releases them. */
	if (prefetch->queued == sweep_pieces(prefetch))
		advance_tail(prefetch);
	if (!prefetch->sweep.length) {
		shrink(prefetch);
		prefetch->done_blocks = prefetch->head;
		if (sweep_is_due(prefetch))
			plan_sweep(prefetch);
	}
	bool sweeping = prefetch->sweep.length, more = !prefetch->complete || prefetch->loaded < prefetch->offered;
	if (prefetch->queued < sweep_pieces(prefetch))
		queue_pieces(prefetch);
	else if (sweeping)
		await_pieces(prefetch, deadline);
	else if (more)
		waitq_wait(runtime, &prefetch->all->work, deadline);
	if (sweeping)
		prefetch->active_at = runtime_now(runtime);
	waitq_wake(runtime, &prefetch->all->progress);
	this_task(runtime)->patient = false;
	return more;
}

/* Beginning, adding and ending */

static struct prefetch *prefetch_with(const struct prefetches *all, uint8_t holder)
{
	LIST_EACH (struct prefetch, prefetch, &all->running, link)
		if (prefetch->holder == holder)
			return prefetch;
	return NULL;
}

int prefetch_begin(struct prefetch *prefetch, struct prefetches *all, struct readahead *readahead, uint32_t user,
		   enum queue_class class)
{
	uint8_t holder = 1;
	while (prefetch_with(all, holder))
		holder++;
	if (holder == PAGE_HOLDERS)
		return -EBUSY;
	*prefetch =
		(struct prefetch){.all = all, .readahead = readahead, .user = user, .class = class, .holder = holder};
	prefetch->active_at = runtime_now(readahead->cache->runtime);
	list_append(&all->running, &prefetch->link);
	return 0;
}

void prefetch_end(struct prefetch *prefetch)
{
	prefetch->complete = true;
	prefetch->offered = prefetch->loaded = prefetch->head;
	release(prefetch, prefetch->tail, prefetch->head, true);
	forget_before(prefetch, prefetch->agenda.end);
	bytes_free(&prefetch->sweep);
	list_remove(&prefetch->all->running, &prefetch->link);
	waitq_wake(cache_of(prefetch)->runtime, &prefetch->all->progress);
}

/* Holes and repeated ranges take no room in the window, so the ranges are counted too. */
bool prefetch_has_room(const struct prefetch *prefetch)
{
	uint64_t most = WINDOWS_KNOWN * prefetch_window_blocks(prefetch);
	return !prefetch->complete && prefetch->agenda.end - prefetch->head < most &&
	       prefetch->agenda.by_position.count < 2 * most;
}

void prefetch_add(struct prefetch *prefetch, const struct inode *inode, uint64_t offset, uint64_t bytes)
{
	struct cache *cache = cache_of(prefetch);
	bytes = MIN(bytes, inode->size - MIN(inode->size, offset));
	if (!bytes)
		return;
	uint64_t first = offset / BLOCK_BYTES, end = divide_up(offset + bytes, BLOCK_BYTES);
	cache->overhead_bytes -= agenda_bytes(&prefetch->agenda);
	agenda_add(&prefetch->agenda, (struct agenda_range){inode->number, first, end - first});
	cache->overhead_bytes += agenda_bytes(&prefetch->agenda);
}

void prefetch_offer(struct prefetch *prefetch, bool complete)
{
	if (prefetch->complete)
		return;
	prefetch->offered = prefetch->agenda.end;
	prefetch->complete = complete;
	if (complete || sweep_is_due(prefetch))
		waitq_wake(cache_of(prefetch)->runtime, &prefetch->all->work);
}

/* The program's reads */

/* Whether a sweep is bringing that position, or soon will. */
static bool is_coming(const struct prefetch *prefetch, uint64_t position)
{
	return prefetch->class == QUEUE_LONG && position >= prefetch->loaded &&
	       position < MIN(prefetch->offered, prefetch->head + slack(prefetch)) && is_busy(prefetch);
}

static bool has_arrived(const struct inode *inode, uint64_t block)
{
	const struct page *page = inode->file ? page_find(inode->file, block) : NULL;
	return page && !(page->flags & PAGE_LOADING);
}

/* For a read that keeps to the agenda's order. Returns whether it waited. The prefetch may end meanwhile. */
static bool await_sweep(struct prefetch *prefetch, const struct inode *inode, uint64_t block, uint32_t thread,
			uint64_t position)
{
	struct runtime *runtime = cache_of(prefetch)->runtime;
	struct prefetches *all = prefetch->all;
	uint8_t holder = prefetch->holder;
	bool waited = false;
	for (nanos deadline = runtime_now(runtime) + patience; (prefetch = prefetch_with(all, holder)); waited = true) {
		nanos now = runtime_now(runtime);
		prefetch->workers[thread % AGENDA_THREADS] = (struct prefetch_worker){position, now};
		if (has_arrived(inode, block) || !is_coming(prefetch, position) || now >= deadline)
			break;
		waitq_wait(runtime, &all->progress, deadline);
	}
	return waited;
}

bool prefetch_note_read(struct prefetches *all, struct inode *inode, uint32_t user, uint32_t thread, uint64_t offset,
			uint64_t bytes)
{
	struct agenda_range range = {inode->number, offset / BLOCK_BYTES, divide_up(bytes, BLOCK_BYTES)};
	struct agenda_read read;
	LIST_EACH (struct prefetch, prefetch, &all->running, link) {
		/* Through an idmapped mount a read comes with no user. */
		bool follows = prefetch->user == user || prefetch->user == PREFETCH_FOR_ALL || user == UINT32_MAX;
		if (!follows || !agenda_note_read(&prefetch->agenda, range, thread, slack(prefetch), &read))
			continue;
		struct runtime *runtime = cache_of(prefetch)->runtime;
		prefetch->active_at = runtime_now(runtime);
		if (!prefetch->sweep.length && sweep_is_due(prefetch))
			waitq_wake(runtime, &all->work);
		bool covered = read.position >= prefetch->tail && read.position < prefetch->head;
		bool waited = read.in_order && await_sweep(prefetch, inode, range.first, thread, read.position);
		return covered || waited;
	}
	return false;
}

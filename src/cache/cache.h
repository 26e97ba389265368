/*
 * The page cache for file data. It is keyed by inode and logical block, so moving a file invalidates nothing. It evicts
 * clean pages, and counts dirty and busy ones. fetch.h fills it, and write/ writes it back. Nothing here sleeps.
 *
 * The tree's nodes share its memory: see store/node_cache.h.
 */
#pragma once

#include "cache/ranges.h"
#include "cache/slab.h"

#define CACHE_BYTES_MIN (4 * MIB)

struct cache_settings {
	uint64_t bytes;
	enum cache_policy policy;
	bool power_save;	/* keep readahead and dirty data for longer, so that the disks can sleep */
	bool prefers_summaries; /* for tests: check against summaries even where the fine checksums are at hand */
};

#define CACHE_COUNTERS(X)                                               \
	X(chunks_checked, "chunks of 128 KiB checked by their summary") \
	X(checksum_errors, "blocks that did not match their checksum")  \
	X(read_errors, "blocks that could not be read")                 \
	X(blocks_rescued, "of both kinds, read from another copy")      \
	X(reads_diverted, "reads sent to another copy, because a disk was late or kept failing")

#define READAHEAD_COUNTERS(X)                          \
	X(readahead_fetched, "blocks read ahead")      \
	X(readahead_used, "of those, asked for later") \
	X(readahead_wasted, "of those, dropped unused")

struct cache_stats {
	CACHE_COUNTERS(COUNTER_FIELD)
	READAHEAD_COUNTERS(COUNTER_FIELD)
	struct detector_stats {
		READAHEAD_COUNTERS(COUNTER_FIELD)
	} detectors[DETECTOR_COUNT];
};

/* Adds to one of the READAHEAD_COUNTERS, in all and for the page's detector. */
#define COUNT_READAHEAD(cache, page, counter, blocks)  \
	((cache)->stats.counter += (uint64_t)(blocks), \
	 (cache)->stats.detectors[(page)->detector].counter += (uint64_t)(blocks))

/* The pages of one inode. */
struct file {
	struct inode *inode;
	struct link link;
	unsigned users;
	struct map chunks, dirty_chunks;
	struct chunk *last_chunk;
	struct list fetches;
	struct waitq loaded;
	uint64_t dirty, unlogged, reserved, busy; /* how many pages have that flag */
	/* Pages that were read ahead are kept longer while the file is open, or was read lately. */
	unsigned opens;
	nanos last_read;
	/* Private state of read/ and write/, or NULL. It is freed with the file. */
	struct file_reads *reads;
	struct file_writes *writes;
};

/* The disk that a stream has chosen among those with a copy: see source.h. */
struct source {
	uint64_t stream;
	unsigned device;
	nanos since;
};

/* An entry of the repair queue: blocks that are bad in this copy, and good in another. */
struct repair {
	uint64_t inode, first, end;
	unsigned copy;
};

enum { PAGE_HOLDERS = 80 };
enum { SOURCES = 512, REPAIRS_MAX = 1024 };

struct cache {
	struct runtime *runtime;
	struct meta *meta;
	const struct cache_settings *settings;
	struct slabs slabs;
	uint64_t ahead_pages, dirty_pages, busy_pages, inlined_pages; /* how many have that flag */
	uint64_t overhead_bytes;
	uint64_t excess_pages;		   /* beyond its size, while cache_retune shrinks it; they count as capacity */
	uint64_t held_pages[PAGE_HOLDERS]; /* by their holder */
	struct list drop_behind, ahead, held;
	struct evictor kept;
	struct node_lender lender;
	uint64_t padding_blocks; /* read only to complete a chunk, since fine checksums were last loaded instead */
	struct list files;
	struct list loans; /* see loans.h */
	struct cache_stats stats;
	struct source sources[SOURCES];
	/* The repair queue, for the rebuilder. What does not fit is found again by a later read or scrub. */
	struct repair repairs[REPAIRS_MAX];
	unsigned repair_count;
	/*
	 * Optional hook, called for each range that could not be read or written, or failed its checksum. It may sleep.
	 */
	void (*report_damage)(struct cache *, struct inode *, uint64_t offset, uint64_t bytes, const char *cause);
};

/* `settings` stays the caller's, who calls cache_retune after changing it. */
void cache_open(struct cache *cache, struct meta *meta, const struct cache_settings *settings);
void cache_close(struct cache *cache);		    /* drops what is still dirty; no fetch may be under way */
uint64_t cache_capacity(const struct cache *cache); /* in pages */

/* Pages that cannot be dropped until the disk has them. */
static inline uint64_t cache_unwritten_pages(const struct cache *cache)
{
	return cache->dirty_pages + cache->busy_pages;
}

/* These three may sleep. */
void cache_retune(struct cache *cache);
void cache_drop_clean(struct cache *cache);
/* Drops the clean pages of small files that the kernel has forgotten, and so frees their inodes. */
void cache_drop_forgotten(struct cache *cache);
/* Drops abandoned readahead, until at most `keep` readahead pages are left or none is abandoned. */
void cache_drop_abandoned(struct cache *cache, uint64_t keep);

/* A file lives while it has users or pages. */
struct file *file_get(struct cache *cache, struct inode *inode);
void file_put(struct cache *cache, struct file *file);

/*
 * Allocates a pinned page that is in no file yet. If the cache is full and nothing can be evicted, this returns NULL
 * for an `optional` page, and otherwise exceeds the cache's size.
 */
struct page *page_new(struct cache *cache, bool optional);
struct page *page_find(struct file *file, uint64_t index);
unsigned page_flags(struct file *file, uint64_t index);		 /* 0 if the block is not cached */
struct page *page_next(struct file *file, uint64_t index);	 /* the first at or after `index` */
struct page *page_next_dirty(struct file *file, uint64_t index); /* likewise */

/* For each page of the blocks [first, end). The body may detach pages or sleep, if it holds the file. */
#define EACH_PAGE(each, file, first, end)                                 \
	for (uint64_t next_ = (first); next_ < (end); next_ = UINT64_MAX) \
		for (struct page * each; (each = page_next(file, next_)) && (next_ = each->index + 1) <= (end);)

/* The block must have no page. */
void page_attach(struct cache *cache, struct file *file, uint64_t index, struct page *page);
void page_detach(struct cache *cache, struct page *page);
/* Marks a readahead page as the first to be evicted, or unmarks it. Other pages are left alone. */
void page_set_abandoned(struct cache *cache, struct page *page, bool abandoned);
/*
 * A page with a holder, from 1 on, is known to be needed, and is evicted last. It loses the holder when a program reads
 * it or it leaves the cache.
 */
void page_set_holder(struct cache *cache, struct page *page, uint8_t holder);
void page_pin(struct cache *cache, struct page *page);
void page_unpin(struct cache *cache, struct page *page);
/* Tells the eviction policy that this page was written, in a request of so many `blocks`, and stays cached. */
void page_note_written(struct cache *cache, struct page *page, uint64_t blocks);
/* Changes the flags of a page that is pinned, dirty or busy, and keeps all counts in step. */
void page_mark(struct cache *cache, struct page *page, unsigned set, unsigned clear);

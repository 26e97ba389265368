/*
 * The cache of file data, keyed by inode and block, so that moving a file invalidates nothing. It decides which clean
 * page to drop, and counts the others; fetch.h fills it, and write/ cleans it. Nothing here sleeps.
 */
#pragma once

#include "cache/slab.h"
#include "meta/extents.h"

#define CACHE_BYTES_MIN (4 * MIB)

struct cache_settings {
	uint64_t bytes;
	enum cache_policy policy;
	bool power_save; /* hold data for long, in both directions, so that the disk can rest */
};

#define CACHE_COUNTERS(X)                                              \
	X(readahead_fetched, "blocks read ahead")                      \
	X(readahead_used, "of those, asked for later")                 \
	X(readahead_wasted, "of those, dropped unused")                \
	X(checksum_errors, "blocks that did not match their checksum") \
	X(read_errors, "blocks that could not be read")                \
	X(blocks_rescued, "of both kinds, read from another copy")

struct cache_stats {
	CACHE_COUNTERS(COUNTER_FIELD)
};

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
	/* The state that read/ and write/ keep of it, if they have any. It is freed with the file. */
	struct file_reads *reads;
	struct file_writes *writes;
};

/* Where a stream reads, when it has the choice. */
struct source {
	uint64_t stream;
	unsigned device;
	nanos since;
};

/* Blocks that one copy could not give, and another could. */
struct repair {
	uint64_t inode, first, end;
	unsigned copy;
};

enum { SOURCES = 512, REPAIRS_MAX = 1024 };

struct cache {
	struct runtime *runtime;
	struct meta *meta;
	const struct cache_settings *settings;
	struct slabs slabs;
	uint64_t ahead_pages, dirty_pages, busy_pages, inlined_pages; /* how many have that flag */
	uint64_t overhead_bytes;
	struct list drop_behind, ahead;
	struct evictor kept;
	struct list files;
	struct cache_stats stats;
	struct source sources[SOURCES];
	struct repair
		repairs[REPAIRS_MAX]; /* that wait to be healed. Any more are found again by the next read or scrub. */
	unsigned repair_count;
	/* Told of each run of blocks that could not be read or written, or did not match. It may sleep. */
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

void cache_retune(struct cache *cache);
void cache_drop_clean(struct cache *cache);
/* Drops the clean pages of small files that the kernel has forgotten, and so frees their inodes. */
void cache_drop_forgotten(struct cache *cache);
/* Drops pages that were read ahead in vain, until no more than `keep` are left or the rest are still wanted. */
void cache_drop_abandoned(struct cache *cache, uint64_t keep);

/* A file lives while it has users or pages. */
struct file *file_get(struct cache *cache, struct inode *inode);
void file_put(struct cache *cache, struct file *file);

/* A pinned page of no file. It may exceed the budget, unless it is `optional`: then it is NULL. */
struct page *page_new(struct cache *cache, bool optional);
struct page *page_find(struct file *file, uint64_t index);
unsigned page_flags(struct file *file, uint64_t index);		 /* 0 if the block is not cached */
struct page *page_next(struct file *file, uint64_t index);	 /* the first at or after `index` */
struct page *page_next_dirty(struct file *file, uint64_t index); /* likewise */
void page_attach(struct cache *cache, struct file *file, uint64_t index, struct page *page); /* in a free place */
void page_detach(struct cache *cache, struct page *page);
/* Of a page that was read ahead: whether it is the first to go when readahead needs room. */
void page_set_abandoned(struct cache *cache, struct page *page, bool abandoned);
void page_pin(struct cache *cache, struct page *page);
void page_unpin(struct cache *cache, struct page *page);
/* Of a busy page that has reached the disk among so many adjacent `blocks`, and is to be kept. */
void page_note_written(struct cache *cache, struct page *page, uint64_t blocks);
/* Changes the flags of a page that is pinned, dirty or busy, and keeps all counts in step. */
void page_mark(struct cache *cache, struct page *page, unsigned set, unsigned clear);

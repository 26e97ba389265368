/*
 * The cache of file data, keyed by inode and block, so that moving a file invalidates nothing.
 *
 * A page's bytes never change once it is loaded: a write puts a new page in its place. So whoever has pinned a page
 * may copy it, hash it or write it to the disk with the lock dropped. A page that is dirty or busy stays in the
 * cache, and its bytes past the end of the file are zeros. Holes have no pages.
 */
#pragma once

#include "data/data.h"

enum page_flag {
	PAGE_LOADING = 1 << 0,
	PAGE_UNCHECKED = 1 << 1, /* loaded, and not compared with `sum` yet */
	PAGE_FAILED = 1 << 2,	 /* could not be read */
	PAGE_STALE = 1 << 3,	 /* left its file while loading: the block may have been anybody's by then */
	PAGE_AHEAD = 1 << 4,	 /* read ahead, and not asked for yet */
	PAGE_SPENT = 1 << 5,	 /* part of a stream that has passed: the kernel has its own copy */
	PAGE_DIRTY = 1 << 6,
	PAGE_BUSY = 1 << 7,	 /* this block, perhaps an older page of it, is in a batch that is not published yet */
	PAGE_UNLOGGED = 1 << 8,	 /* dirty, and not in inline items */
	PAGE_INLINED = 1 << 9,	 /* dirty, and this block has inline items, perhaps of an older page */
	PAGE_MISMATCH = 1 << 10, /* failed, because it does not match `sum` */
	PAGE_RESERVED = 1 << 11	 /* dirty, with a block reserved for it */
};

struct page {
	struct evict_entry entry; /* its link also serves the other shelves, and there its stamp is a time */
	struct file *file;	  /* NULL once it has been replaced or dropped */
	uint64_t index;
	uint8_t *bytes;
	struct fetch *fetch; /* while loading */
	uint32_t sum, pins, slab;
	uint16_t flags;
	uint16_t changed_from; /* of a dirty page: the bytes before this are as on the disk */
	uint16_t credit;       /* of a dirty page: bytes of metadata reserved for it */
	uint8_t shelf;
};

struct file {
	struct inode *inode;
	struct link link;
	unsigned users;
	struct map chunks, dirty_chunks;
	struct chunk *last_chunk;
	struct list fetches;
	struct waitq loaded;

	/* Counts of pages with each flag. `fresh` were dirtied since writeback last looked; `writing` are in batches.
	 */
	uint64_t dirty, unlogged, delayed, fresh, writing;
	struct list batches;
	unsigned unlogged_batches;
	struct link dirty_link, eager_link;
	enum queue_class write_class;
	int error;

	/* Hints for placement. */
	unsigned writers;
	bool reopened;
	uint64_t placed_end, placed_next; /* the logical block and the address after the last that were placed */

	/* Hints for readahead. */
	unsigned readers;
	struct link reader_link;
	struct file_streams *streams;
	nanos last_read;
};

struct cache {
	struct data *data;
	struct slab **slabs;
	uint32_t slab_count, slabs_mapped, first_free_slab;
	struct list untouched; /* slabs that the kernel has not backed yet */
	struct task *toucher;
	struct waitq toucher_work;
	bool stopping;
	uint64_t pages, ahead_pages, dirty_pages, inlined_pages, overhead_bytes;
	struct list spent, ahead;
	struct evictor kept;
	struct list files;
};

struct cache *cache_create(struct data *data);
void cache_destroy(struct cache *cache);
uint64_t cache_capacity(const struct cache *cache); /* in pages */
void cache_retune(struct cache *cache);
void cache_drop_clean(struct cache *cache);
void cache_drop_forgotten(struct cache *cache);
/* Drops pages that were read ahead in vain, until no more than `keep` are left or the rest are still wanted. */
void cache_drop_abandoned(struct cache *cache, uint64_t keep);

/* A file lives while it has users, pages or an error to report. */
struct file *file_get(struct cache *cache, struct inode *inode);
void file_put(struct cache *cache, struct file *file);

/* A pinned page of no file. It may exceed the budget, unless it is `optional`: then it is NULL. */
struct page *page_new(struct cache *cache, bool optional);
struct page *page_find(struct file *file, uint64_t index);
struct page *page_next(struct file *file, uint64_t index);	 /* the first at or after `index` */
struct page *page_next_dirty(struct file *file, uint64_t index); /* likewise */
void page_attach(struct cache *cache, struct file *file, uint64_t index, struct page *page); /* in a free place */
void page_detach(struct cache *cache, struct page *page);
void page_pin(struct cache *cache, struct page *page);
void page_unpin(struct cache *cache, struct page *page);
/* Changes the flags of a page that is pinned, dirty or busy, and keeps all counts in step. */
void page_mark(struct cache *cache, struct page *page, unsigned set, unsigned clear);

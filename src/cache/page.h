/*
 * One block of a file in memory.
 *
 * A page's bytes never change once it is loaded: a write puts a new page in its place. So whoever has pinned a page
 * may copy it, hash it or write it to the disk with the lock dropped. A page that is dirty or busy stays in the
 * cache, and its bytes past the end of the file are zeros. Holes have no pages.
 */
#pragma once

#include "cache/evict.h"
#include "store/budget.h"

enum page_flag {
	PAGE_LOADING = 1 << 0,
	PAGE_UNCHECKED = 1 << 1,   /* loaded, and not compared with `sum` yet */
	PAGE_FAILED = 1 << 2,	   /* could not be read */
	PAGE_STALE = 1 << 3,	   /* left its file while loading: the block may have been anybody's by then */
	PAGE_AHEAD = 1 << 4,	   /* read ahead, and not asked for yet */
	PAGE_ABANDONED = 1 << 15,  /* read ahead for a reader that has gone elsewhere */
	PAGE_DROP_BEHIND = 1 << 5, /* part of a stream that has passed: the kernel has its own copy */
	PAGE_DIRTY = 1 << 6,
	PAGE_BUSY = 1 << 7,	 /* this block, perhaps an older page of it, is in a batch that is not published yet */
	PAGE_UNLOGGED = 1 << 8,	 /* dirty, and not in inline items */
	PAGE_INLINED = 1 << 9,	 /* dirty, and this block has inline items, perhaps of an older page */
	PAGE_MISMATCH = 1 << 10, /* failed, because it does not match `sum` */
	PAGE_RESERVED = 1 << 11, /* dirty, with blocks reserved for it */
	PAGE_OUTAGE = 1 << 13,	 /* failed, because its whole disk did */
	PAGE_NO_NEW_SUM = 1 << 12, /* dirty, and there is no room to give its block a checksum if it has none */

	PAGE_NOT_ON_DISK = PAGE_DIRTY | PAGE_BUSY,
	PAGE_UNVERIFIED = PAGE_LOADING | PAGE_UNCHECKED | PAGE_FAILED,
};

struct page {
	struct evict_entry entry; /* its link also serves the other lists, and there its stamp is a time */
	struct file *file;	  /* NULL once it has been replaced or dropped */
	uint64_t index;
	uint8_t *bytes;
	struct fetch *fetch;  /* while loading */
	struct credit credit; /* of a dirty page: the metadata that publishing it may add */
	union {
		uint32_t sum;
		struct {
			uint16_t before, after;
		} suspects; /* after a read error: the block at fault is this or one of so many around it */
	};
	uint32_t slab;
	uint16_t pins, flags;
	uint16_t changed_from; /* of a dirty page: the bytes before this are as on the disk */
	uint16_t seek_cost; /* of a dirty page: what reaching it adds to a sweep, as the blocks that pass meanwhile */
	uint8_t copy;	    /* of a page that was fetched: the map that it came from */
	uint8_t reserved; /* of a dirty page: for how many copies a block is reserved; with any it has PAGE_RESERVED */
	uint8_t list;	  /* which list of the cache it waits on, to be dropped */
};

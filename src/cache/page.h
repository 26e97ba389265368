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
	PAGE_STALE = 1 << 3,	   /* detached while loading: the block may have been reallocated meanwhile */
	PAGE_AHEAD = 1 << 4,	   /* read ahead, and not asked for yet */
	PAGE_ABANDONED = 1 << 15,  /* read ahead for a reader that has gone elsewhere */
	PAGE_DROP_BEHIND = 1 << 5, /* streamed through, so evict it first: the kernel has its own copy */
	PAGE_DIRTY = 1 << 6,
	PAGE_BUSY = 1 << 7,	      /* under writeback: this page, or one it replaced, is in an unpublished batch */
	PAGE_UNLOGGED = 1 << 8,	      /* dirty, and not in inline items */
	PAGE_INLINED = 1 << 9,	      /* dirty, and the block has inline items, perhaps with older contents */
	PAGE_MISMATCH = 1 << 10,      /* failed, because it does not match `sum` */
	PAGE_RESERVED = 1 << 11,      /* dirty, with blocks reserved for it */
	PAGE_OUTAGE = 1 << 13,	      /* failed, because its whole disk did */
	PAGE_MAYBE_SKIPPED = 1 << 14, /* failed in a request that was allowed to skip a bad area */
	PAGE_NO_NEW_SUM = 1 << 12,    /* dirty, and metadata is too full to add a checksum if the block has none */

	PAGE_NOT_ON_DISK = PAGE_DIRTY | PAGE_BUSY,
	PAGE_UNVERIFIED = PAGE_LOADING | PAGE_UNCHECKED | PAGE_FAILED,
};

/* The patterns that readahead follows (see read/readahead.h). "other" is padding, and what the mover reads. */
#define DETECTORS(X) X(other) X(stream) X(backward) X(stride) X(rows) X(series) X(neighbours) X(prefetch)
#define DETECTOR_CONSTANT(name) DETECTOR_##name,
enum detector { DETECTORS(DETECTOR_CONSTANT) DETECTOR_COUNT };

struct page {
	/* Outside the evictor, the link serves the cache's other lists, and the stamp is the time of loading. */
	struct evict_entry entry;
	struct file *file; /* NULL once it has been replaced or dropped */
	uint64_t index;
	uint8_t *bytes;
	struct fetch *fetch;  /* while loading */
	struct credit credit; /* of a dirty page: the metadata space reserved for publishing it */
	union {
		uint32_t sum;
		struct {
			uint16_t before, after;
		} suspects; /* after a read error: the block at fault is this or one of so many around it */
	};
	uint32_t slab;
	uint16_t pins, flags;
	uint16_t changed_from; /* of a dirty page: the bytes before this are as on the disk */
	uint16_t seek_cost;    /* of a dirty page: see dirty_seek_cost */
	bool padding;	       /* read only to complete its chunk, so it is abandoned once that is checked */
	bool summarized;       /* of an unchecked page: `sum` is not its own, but the summary of its chunk */
	uint8_t copy;	       /* of a page that was read: the copy that it came from */
	uint8_t detector;      /* of a page that was read ahead: enum detector */
	uint8_t reserved;      /* of a dirty page: the copies with a block reserved; if any, PAGE_RESERVED is set */
	uint8_t holder;	       /* see page_set_holder */
	uint8_t list;	       /* the eviction list that it is on: enum page_list */
};

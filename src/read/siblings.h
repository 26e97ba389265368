/*
 * The pattern of a directory's small files, read one after the other. Inode order is creation order, and so it is
 * their order on the disk. Pure; all sizes are in blocks.
 */
#pragma once

#include "format/format.h"

#define SIBLING_BLOCKS_MAX BLOCKS_IN(MIB)

/* Zero is no history. */
struct siblings {
	uint64_t directory, last; /* of the last small file that was read */
	uint64_t trigger, next;	  /* reading `trigger` fetches more, from `next` */
	uint64_t streak;
};

/* A pass over the inodes that follow, which fetches the small files among them. */
struct sibling_scan {
	uint64_t next;	    /* the inode to go on from */
	uint64_t directory; /* 0: files of any */
	uint64_t window, blocks;
	uint64_t trigger;
	unsigned inodes, strangers;
};

/* Notes a read of a small file, `missed` if it went to the disk. Returns whether to make the `scan`. */
bool siblings_note_read(struct siblings *siblings, uint64_t number, uint64_t directory, bool missed,
			struct sibling_scan *scan);

bool sibling_scan_goes_on(const struct sibling_scan *scan);
/* Takes the next inode; `blocks` is 0 unless it is a file that may be read ahead. Returns whether to fetch it. */
bool sibling_scan_take(struct sibling_scan *scan, uint64_t number, uint64_t directory, uint64_t blocks);
/* After a scan that did not run out of inodes: reading a quarter of what it fetched starts the next. */
void siblings_end_scan(struct siblings *siblings, const struct sibling_scan *scan);

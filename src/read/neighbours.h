/*
 * The pattern of small files: a seek to one pays for its neighbours on the disk, in whatever order they will be asked
 * for. What is fetched for them comes out of an allowance. That grows a little with each seek, gets back what is used,
 * and gains the seeks that were saved; so a reader whom it does not help loses little. Pure; all sizes are in blocks.
 */
#pragma once

#include "sched/costs.h"

enum { AREAS_KEPT = 16 };

/* Zero is no history. */
struct neighbours {
	uint64_t allowance;
	nanos fresh_at;	   /* after a pause, whoever reads next begins with the first allowance */
	uint64_t last_end; /* the address after the last file that was read */
	/* What the latest scans fetched, by address. Using a quarter of one starts a scan from its end. */
	struct area {
		uint64_t first, end, used;
	} areas[AREAS_KEPT];
	unsigned area_count;
};

/* The first read of a small file. */
struct small_read {
	uint64_t directory, address, blocks;
	bool missed; /* else it was read ahead */
	nanos time;
	struct costs costs; /* of the device that it came from, which may be an SSD */
};

/* A pass over the extents that follow an address, which fetches the small files among them. */
struct scan {
	struct costs costs;
	uint64_t directory;
	uint64_t first, taken, end; /* it began here, has fetched up to there, and goes no further */
	bool before;		    /* it ends at the file that was read, instead of beginning there */
	uint64_t stranger_end;	    /* likewise, for files of other directories */
};

/* A larger file takes longer to read than to reach, and is a stream. */
static inline uint64_t small_file_blocks(struct costs costs)
{
	return costs.seek_blocks / 2;
}

static inline uint64_t scan_blocks_max(struct costs costs)
{
	return 2 * costs.seek_blocks;
}

/* Returns the address from which to scan, or 0. */
uint64_t neighbours_note_read(struct neighbours *neighbours, struct costs costs, const struct small_read *read);
void neighbours_note_used(struct neighbours *neighbours, struct costs costs, uint64_t blocks);
/* Returns how much to fetch of the `blocks` that a file has after its first read. */
uint64_t neighbours_take_rest(struct neighbours *neighbours, uint64_t blocks);

struct scan scan_after(const struct neighbours *neighbours, struct costs costs, uint64_t directory, uint64_t address,
		       uint64_t room);
/* What lies before a file costs another revolution. Returns whether that is worth it, after the scan `after` it. */
bool scan_before(const struct neighbours *neighbours, const struct scan *after, uint64_t address, uint64_t room,
		 struct scan *scan);
uint64_t scan_reach(const struct scan *scan); /* an extent that begins here or later ends it */
bool scan_wants(const struct scan *scan, uint64_t directory, uint64_t file_blocks, uint64_t address);
/* For a scan before a file, told first of each extent in its range: it begins after the last gap or large file. */
void scan_note_extent(struct scan *scan, uint64_t address, uint64_t blocks);
bool scan_begin_before(struct scan *scan); /* then; false if a gap parts them all from the file */
void scan_note_fetched(struct scan *scan, uint64_t address, uint64_t blocks);
void neighbours_end_scan(struct neighbours *neighbours, const struct scan *scan);

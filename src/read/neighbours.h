/*
 * The pattern of small files. After a seek to one, its neighbours on the disk are read too, in whatever order they will
 * be asked for. Pure; all sizes are in blocks.
 *
 * This readahead is paid from an allowance. Each miss adds a little to the allowance, each block that is used is
 * refunded, and each seek that was saved is credited. So a reader who gains nothing from it loses little.
 */
#pragma once

#include "sched/costs.h"

enum { AREAS_KEPT = 16 };

/* Zero is no history. */
struct neighbours {
	uint64_t allowance;
	nanos fresh_at;	   /* a read after this time starts with at least the first allowance */
	uint64_t last_end; /* the address after the last file that was read */
	/* The address ranges that the latest scans fetched. Once a quarter of one is used, a scan continues it. */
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
	struct costs costs; /* of the file's device, which may be an SSD */
};

/* A walk of the reverse map that fetches the small files in a range of addresses. */
struct scan {
	struct costs costs;
	uint64_t directory;
	uint64_t first, taken, end;   /* addresses: where it began, how far it has fetched, and its limit */
	bool before;		      /* it covers the range before the file that was read, not after */
	uint64_t other_directory_end; /* the limit for files of other directories */
};

/* The limit of a small file. A larger one takes about as long to read as to reach, and is treated as a stream. */
static inline uint64_t small_file_blocks(struct costs costs)
{
	return costs.seek_blocks / 2;
}

/* Reading over a shorter gap is quicker than the average rotational delay after a jump. */
static inline uint64_t scan_gap_max(struct costs costs)
{
	return costs.track_blocks / 2;
}

static inline uint64_t scan_blocks_max(struct costs costs)
{
	return 2 * costs.seek_blocks;
}

/* Returns the address at which a scan should start, or 0 for no scan. */
uint64_t neighbours_note_read(struct neighbours *neighbours, struct costs costs, const struct small_read *read);
void neighbours_note_used(struct neighbours *neighbours, struct costs costs, uint64_t blocks);
/* Returns how much to fetch of the `blocks` that a file has after its first read. */
uint64_t neighbours_take_rest(struct neighbours *neighbours, uint64_t blocks);

struct scan scan_after(const struct neighbours *neighbours, struct costs costs, uint64_t directory, uint64_t address,
		       uint64_t room);
/*
 * Reading what lies before the file costs another revolution. Returns whether that pays, given what the scan `after`
 * the file has found, and if so sets up `scan`.
 */
bool scan_before(const struct neighbours *neighbours, const struct scan *after, uint64_t address, uint64_t room,
		 struct scan *scan);
uint64_t scan_reach(const struct scan *scan); /* an extent from this address on ends the scan */
bool scan_wants(const struct scan *scan, uint64_t directory, uint64_t file_blocks, uint64_t address);
void scan_note_fetched(struct scan *scan, uint64_t address, uint64_t blocks);
void neighbours_end_scan(struct neighbours *neighbours, const struct scan *scan);

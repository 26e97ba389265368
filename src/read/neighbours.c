#include "read/neighbours.h"

/*
 * In units of costs.seek_blocks. The last of the allowance is kept for the rest of the file itself, and some more for
 * files of the same directory.
 */
enum { FIRST_ALLOWANCE = 4, ALLOWANCE_MAX = 8, KEPT_FOR_DIRECTORY = 2 };
/* A miss earns this fraction of a seek. A used block is refunded, and earns this fraction of itself on top. */
enum { PART_OF_SEEK = 20, PART_OF_USED = 10 };

static const nanos long_pause = 10 * SECOND;

static void earn(struct neighbours *neighbours, struct costs costs, uint64_t blocks)
{
	neighbours->allowance = MIN(neighbours->allowance + blocks, ALLOWANCE_MAX * costs.seek_blocks);
}

static uint64_t allowance_beyond(const struct neighbours *neighbours, uint64_t kept)
{
	return neighbours->allowance - MIN(neighbours->allowance, kept);
}

static uint64_t use_area(struct neighbours *neighbours, const struct small_read *read)
{
	for (struct area *area = neighbours->areas; area < neighbours->areas + AREAS_KEPT; area++) {
		if (read->address < area->first || read->address >= area->end)
			continue;
		area->used += read->blocks;
		if (area->used < (area->end - area->first) / 4)
			return 0;
		area->first = area->end;
		return area->end;
	}
	return 0;
}

uint64_t neighbours_note_read(struct neighbours *neighbours, struct costs costs, const struct small_read *read)
{
	if (read->time >= neighbours->fresh_at)
		neighbours->allowance = MAX(neighbours->allowance, FIRST_ALLOWANCE * costs.seek_blocks);
	neighbours->fresh_at = read->time + long_pause;
	/* A hit earns the time that it saved: reading over a short gap, or else a jump. */
	uint64_t jump = MIN(read->address - neighbours->last_end, scan_gap_max(read->costs));
	neighbours->last_end = read->address + read->blocks;
	earn(neighbours, costs, read->missed ? read->costs.seek_blocks / PART_OF_SEEK : jump);
	return read->missed ? neighbours->last_end : use_area(neighbours, read);
}

void neighbours_note_used(struct neighbours *neighbours, struct costs costs, uint64_t blocks)
{
	earn(neighbours, costs, blocks + divide_up(blocks, PART_OF_USED));
}

uint64_t neighbours_take_rest(struct neighbours *neighbours, uint64_t blocks)
{
	blocks = MIN(blocks, neighbours->allowance);
	neighbours->allowance -= blocks;
	return blocks;
}

struct scan scan_after(const struct neighbours *neighbours, struct costs costs, uint64_t directory, uint64_t address,
		       uint64_t room)
{
	uint64_t most = MIN(scan_blocks_max(costs), room);
	uint64_t own = MIN(allowance_beyond(neighbours, small_file_blocks(costs)), most);
	uint64_t others = MIN(allowance_beyond(neighbours, KEPT_FOR_DIRECTORY * costs.seek_blocks), most);
	return (struct scan){costs, directory, address, address, address + own, false, address + others};
}

bool scan_before(const struct neighbours *neighbours, const struct scan *after, uint64_t address, uint64_t room,
		 struct scan *scan)
{
	struct costs costs = after->costs;
	uint64_t affordable = allowance_beyond(neighbours, small_file_blocks(costs) + 2 * costs.track_blocks);
	uint64_t blocks = MIN(MIN(affordable, scan_blocks_max(costs)), MIN(room, address_block(address)));
	if (after->taken - after->first > scan_gap_max(costs) ||
	    blocks < MIN(costs.track_blocks, address_block(address)))
		return false;
	*scan = (struct scan){costs, after->directory, address - blocks, address - blocks, address, true, address};
	return true;
}

uint64_t scan_reach(const struct scan *scan)
{
	return scan->before ? scan->end : MIN(scan->end, scan->taken + scan_gap_max(scan->costs));
}

bool scan_wants(const struct scan *scan, uint64_t directory, uint64_t file_blocks, uint64_t address)
{
	return file_blocks <= small_file_blocks(scan->costs) &&
	       address + file_blocks <= (directory == scan->directory ? scan->end : scan->other_directory_end);
}

void scan_note_fetched(struct scan *scan, uint64_t address, uint64_t blocks)
{
	if (scan->before && scan->taken == scan->first)
		scan->first = address;
	scan->taken = MAX(scan->taken, address + blocks);
}

void neighbours_end_scan(struct neighbours *neighbours, const struct scan *scan)
{
	if (scan->taken == scan->first)
		return;
	uint64_t cost = scan->taken - scan->first + (scan->before ? scan->costs.track_blocks : 0);
	neighbours->allowance = allowance_beyond(neighbours, cost);
	if (!scan->before)
		neighbours->areas[neighbours->area_count++ % AREAS_KEPT] = (struct area){scan->first, scan->taken, 0};
}

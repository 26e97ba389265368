#include "sched/bad_areas.h"

/* Fewer failures than this are single bad sectors. */
enum { AREA_FAILURES = 4 };

static const uint64_t near_blocks = BLOCKS_IN(MIB), skip_blocks_max = BLOCKS_IN(256 * MIB);
static const nanos memory = 300 * SECOND;

static bool is_current(const struct bad_area *area, nanos now)
{
	return area->failures && now - area->time < memory;
}

static void note_failure(struct bad_areas *known, enum disk_op op, uint64_t block, uint32_t blocks, nanos now)
{
	struct bad_area *oldest = known->areas;
	for (struct bad_area *area = known->areas; area < known->areas + BAD_AREAS; area++) {
		if (is_current(area, now) && !area->crossed && area->op == op && block >= area->first &&
		    block <= area->end + near_blocks) {
			area->failures += block > area->last;
			area->from = MIN(area->from, block); /* a write further on may have made it look healed */
			area->last = MAX(area->last, block);
			uint64_t skip = area->failures < AREA_FAILURES ? 0 : MIN(block - area->first, skip_blocks_max);
			area->end = MAX(area->end, block + MAX(blocks, skip));
			area->time = now;
			return;
		}
		oldest = area->time < oldest->time ? area : oldest;
	}
	*oldest = (struct bad_area){op, block, block, block, block + blocks, 1, now};
}

void bad_areas_note(struct bad_areas *known, enum disk_op op, uint64_t block, uint32_t blocks, bool failed, nanos now)
{
	if (failed) {
		note_failure(known, op, block, blocks, now);
		return;
	}
	for (struct bad_area *area = known->areas; area < known->areas + BAD_AREAS; area++) {
		if (!area->failures || block > area->end + near_blocks || block + blocks <= area->from)
			continue;
		if (op == area->op && area->failures < AREA_FAILURES) {
			*area = (struct bad_area){0};
		} else if (op == area->op) {
			area->end = MIN(area->end, block);
			area->crossed = true;
		} else if (op == DISK_WRITE && block < area->end) {
			area->from = block + blocks; /* writing makes the drive remap a sector that it could not read */
		}
	}
}

bool bad_areas_cover(const struct bad_areas *known, enum disk_op op, uint64_t block, nanos now)
{
	for (const struct bad_area *area = known->areas; area < known->areas + BAD_AREAS; area++)
		if (is_current(area, now) && area->op == op && area->failures >= AREA_FAILURES && block >= area->from &&
		    block < area->end)
			return true;
	return false;
}

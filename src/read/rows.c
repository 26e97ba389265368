#include "read/rows.h"

enum { SHARES_PER_UNIT_MAX = 16, WINDOW_UNITS_MIN = 4 };

bool rows_plan(const struct read_stream *stream, struct costs costs, uint64_t unit, uint64_t limit, uint64_t share,
	       uint64_t open_files, struct rows_plan *plan)
{
	if (unit > SHARES_PER_UNIT_MAX * share)
		return false;
	/* All the members together need no more than one stream would. */
	uint64_t enough = MAX(2 * refill_blocks_max(costs, false) / open_files, WINDOW_UNITS_MIN * unit);
	uint64_t window = MIN(MIN(limit, MAX(share, unit)), enough);
	uint64_t wanted_end = stream->next + window - window / 4;
	*plan = (struct rows_plan){
		.due = !stream->grouped || stream->ahead <= wanted_end,
		.reach = 2 * MAX(window, unit) + 2 * costs.seek_blocks,
		.end = round_up(wanted_end, unit),
		.step = round_up(costs_cheap_blocks(costs) + 1, unit),
	};
	return true;
}

struct block_range rows_near(const struct read_stream *ours, uint64_t reach)
{
	return (struct block_range){ours->next - MIN(ours->next, reach), ours->next + reach + 1};
}

struct block_range rows_missing(const struct rows_plan *plan, const struct read_stream *member, uint64_t row)
{
	uint64_t first = stream_fetched_end(member);
	return (struct block_range){first, MAX(MIN(row + plan->step, plan->end), first)};
}

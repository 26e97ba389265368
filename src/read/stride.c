#include "read/stride.h"

enum { STEADY_STEPS = 3, RUNS_AHEAD_PER_STEP = 4, RUNS_AHEAD_MAX = 256 };

void stride_end_run(struct stride *stride)
{
	if (stride->run && stride->run->start == stride->last)
		stride->run_blocks = stride->run->next - stride->run->start;
}

/* An unaligned stride is a block more or less from run to run. */
void stride_begin_run(struct stride *stride, const struct read_stream *run)
{
	uint64_t first = run->start;
	uint64_t expected = stride->steps ? stride->last + (stride->last - stride->origin) / stride->steps : 0;
	if (first <= stride->last || !stride->run)
		*stride = (struct stride){.origin = first};
	else if (stride->steps && first + 1 >= expected && first <= expected + 1)
		stride->steps++;
	else
		*stride = (struct stride){.origin = stride->last, .steps = 1, .run_blocks = stride->run_blocks};
	stride->last = first;
	stride->run = run;
}

bool stride_is_steady(const struct stride *stride, const struct read_stream *run)
{
	return stride->run == run && stride->steps >= STEADY_STEPS;
}

bool stride_predicts(const struct stride *stride, const struct read_stream *run)
{
	return stride_is_steady(stride, run) && run->run <= 2 * stride->run_blocks;
}

bool stride_plan(const struct stride *stride, uint64_t share, struct stride_plan *plan)
{
	uint64_t covered = stride->last - stride->origin;
	uint64_t margin = covered % stride->steps != 0;
	uint64_t blocks = MAX(stride->run_blocks, 1) + 2 * margin;
	uint64_t wanted = MIN(RUNS_AHEAD_PER_STEP * stride->steps, RUNS_AHEAD_MAX);
	*plan = (struct stride_plan){
		.first_step = MAX(stride->fetched_steps, stride->steps) - stride->steps + 1,
		.last_step = MIN(wanted, MIN(REFILL_BLOCKS_MAX, share) / blocks),
		.base = stride->last - margin,
		.run_blocks = blocks,
		.distance = (double)covered / (double)stride->steps,
	};
	return plan->first_step <= plan->last_step / 2 + 1;
}

void stride_note_fetched(struct stride *stride, const struct stride_plan *plan)
{
	stride->fetched_steps = stride->steps + plan->last_step;
}

struct block_range stride_run(const struct stride_plan *plan, uint64_t step)
{
	uint64_t first = plan->base + (uint64_t)(plan->distance * (double)step);
	return (struct block_range){first, first + plan->run_blocks};
}

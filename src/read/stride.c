#include "read/stride.h"

#include <math.h>

enum {
	STEADY_STEPS = 3,
	RECORDS_AHEAD_PER_STEP = 4,
	RECORDS_AHEAD_MAX = 256,
	DISORDER_STEPS = 8,
	RECORD_PER_MARGIN = 32,
	DISTANCE_PER_MARGIN = 512,
};
/*
 * While the predictor is in debt, a stride earns one record of readahead for so many steps: the second figure if
 * earlier strides went further.
 */
enum { STEPS_PER_RECORD_IN_DEBT = 16, STEPS_PER_KNOWN_IN_DEBT = 6 };

static double distance_of(const struct stride *stride)
{
	return ((double)stride->last - (double)stride->origin) / (double)stride->steps;
}

/* An unaligned stride varies by a block from record to record. */
bool stride_goes_on(const struct stride *stride, uint64_t first)
{
	return stride->steps && first != stride->last &&
	       fabs((double)stride->last + distance_of(stride) - (double)first) < 2;
}

void stride_begin_record(struct stride *stride, struct block_range read)
{
	if (stride_goes_on(stride, read.first)) {
		stride->steps++;
	} else {
		stride->origin = stride->last;
		stride->steps = stride->last_end != 0;
		stride->fetched_steps = 0;
	}
	stride->record_blocks = stride->last_end - stride->last;
	stride->last = read.first;
	stride->last_end = read.end;
}

static const struct record_start *recent_at(const struct recent_records *recent, uint64_t age)
{
	return &recent->starts[(recent->count - 1 - age) % RECORDS_KEPT];
}

/* The age of an older record that lies as far before the one of `age` as `after` lies after it; or RECORDS_KEPT. */
static uint64_t age_before(const struct recent_records *recent, uint64_t age, uint64_t after)
{
	const struct record_start *middle = recent_at(recent, age);
	while (++age < RECORDS_KEPT)
		if (recent_at(recent, age)->inode == middle->inode &&
		    llabs((int64_t)(recent_at(recent, age)->first + after - 2 * middle->first)) < 2)
			return age;
	return RECORDS_KEPT;
}

/* Shuffled chunks often lie at equal distances by chance. A scan differs in that few earlier records lie ahead. */
static bool moves_forward(const struct recent_records *recent, uint64_t inode, uint64_t first)
{
	unsigned ahead = 0, all = 0;
	for (const struct record_start *start = recent->starts; start < recent->starts + RECORDS_KEPT; start++) {
		all += start->inode == inode;
		ahead += start->inode == inode && start->first > first;
	}
	return ahead <= all / 8 + 1;
}

bool stride_find(struct recent_records *recent, uint64_t inode, struct block_range read, struct stride *stride)
{
	uint64_t blocks = read.end - read.first;
	bool forward = moves_forward(recent, inode, read.first);
	for (uint64_t age = 0; forward && age < RECORDS_KEPT; age++) {
		const struct record_start *last = recent_at(recent, age);
		if (last->inode != inode || last->first + blocks >= read.first)
			continue;
		uint64_t origin = age_before(recent, age_before(recent, age, read.first), last->first);
		if (origin == RECORDS_KEPT)
			continue;
		*stride = (struct stride){.inode = inode,
					  .origin = recent_at(recent, origin)->first,
					  .last = last->first,
					  .steps = 2,
					  .last_end = last->first + blocks};
		if (stride_goes_on(stride, read.first))
			return true;
	}
	recent->starts[recent->count++ % RECORDS_KEPT] = (struct record_start){inode, read.first};
	return false;
}

bool stride_catch_up(struct stride *stride, uint64_t first)
{
	if (!stride_is_steady(stride))
		return false;
	double distance = distance_of(stride), offset = (double)first - (double)stride->last,
	       steps = round(offset / distance);
	if (fabs(steps) > DISORDER_STEPS || fabs(offset - steps * distance) >= 2)
		return false;
	if (steps > 1) {
		uint64_t skipped = first - (uint64_t)round(distance) - stride->last;
		stride->last += skipped;
		stride->last_end += skipped;
		stride->steps += (uint64_t)steps - 1;
	}
	return true;
}

bool stride_extend_record(struct stride *stride, struct block_range read)
{
	if (read.first < stride->last || read.first > stride->last_end + (read.end - read.first))
		return false;
	stride->last_end = MAX(stride->last_end, read.end);
	return true;
}

struct run_key stride_key(const struct stride *stride)
{
	return (struct run_key){RUN_OF_STRIDES, stride->thread, stride->inode};
}

bool stride_is_steady(const struct stride *stride)
{
	return stride->steps >= STEADY_STEPS;
}

bool stride_predicts(const struct stride *stride)
{
	return stride_is_steady(stride) && stride->last_end - stride->last <= 2 * stride->record_blocks;
}

static double gap_of(const struct stride *stride)
{
	return fabs(distance_of(stride)) - (double)stride->record_blocks;
}

/* Fetching records together saves seeks only if they are close, and only if the head would not be near anyway. */
double stride_miss_cost(const struct stride *stride, struct costs costs, bool shares_disk)
{
	bool close = gap_of(stride) < (double)costs.track_blocks / 2;
	return close && (shares_disk || stride->last < stride->origin) ? 1 : 0.125;
}

static struct stride_plan plan_from_latest(const struct stride *stride)
{
	double distance = distance_of(stride);
	/*
	 * The distance is known to a block in `steps`, and a record that lacks one block costs a second seek. A margin
	 * costs next to nothing if the record is long, or far from the next.
	 */
	uint64_t cheap = MAX(stride->record_blocks / RECORD_PER_MARGIN, (uint64_t)fabs(distance) / DISTANCE_PER_MARGIN);
	uint64_t margin = CLAMP(cheap, (uint64_t)(floor(distance) < distance), RECORDS_AHEAD_PER_STEP + 1);
	return (struct stride_plan){.record_blocks = MAX(stride->record_blocks, 1) + 2 * margin,
				    .base = (double)stride->last - (double)margin,
				    .distance = distance};
}

struct block_range stride_fetched_range(const struct stride *stride)
{
	if (stride->fetched_steps <= stride->steps)
		return (struct block_range){0};
	struct stride_plan plan = plan_from_latest(stride);
	struct block_range near = stride_record(&plan, 1),
			   far = stride_record(&plan, stride->fetched_steps - stride->steps);
	return (struct block_range){MIN(near.first, far.first), MAX(near.end, far.end)};
}

bool stride_plan(const struct stride *stride, const struct window_context *context, uint64_t share,
		 struct stride_plan *plan)
{
	const struct forecast *forecast = &context->forecast;
	*plan = plan_from_latest(stride);
	/* Records are fetched in ascending order. For a descending reader, reading over wide gaps gains nothing. */
	if (plan->distance < 0 && gap_of(stride) > (double)context->costs.track_blocks / 8)
		return false;
	/* A gap costs the time of reading over it, or of a seek if that is less. */
	uint64_t step_cost = CLAMP((uint64_t)fabs(plan->distance), plan->record_blocks,
				   plan->record_blocks + context->costs.seek_blocks / 2);
	uint64_t most =
		MIN(refill_blocks_max(context->costs, plan->distance < 0) / step_cost, share / plan->record_blocks);
	uint64_t guess =
		forecast->trusted ? RECORDS_AHEAD_PER_STEP * stride->steps : stride->steps / STEPS_PER_RECORD_IN_DEBT;
	uint64_t known = MIN(forecast->known - stride->steps,
			     forecast->trusted ? most : stride->steps / STEPS_PER_KNOWN_IN_DEBT);
	uint64_t wanted = MIN(MAX(guess, known), forecast->stop - stride->steps);
	plan->first_step = MAX(stride->fetched_steps, stride->steps) - stride->steps + 1;
	plan->last_step = MIN(MIN(wanted, most), RECORDS_AHEAD_MAX);
	return plan->last_step && plan->first_step <= plan->last_step / 2 + 1;
}

void stride_note_fetched(struct stride *stride, const struct stride_plan *plan)
{
	stride->fetched_steps = stride->steps + plan->last_step;
}

struct block_range stride_record(const struct stride_plan *plan, uint64_t step)
{
	double first = floor(plan->base + plan->distance * (double)step);
	return (struct block_range){(uint64_t)fmax(first, 0), (uint64_t)fmax(first + (double)plan->record_blocks, 0)};
}

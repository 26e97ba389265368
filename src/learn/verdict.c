#include "learn/verdict.h"

#include "learn/replay.h"

enum {
	BURSTS_JUDGED = 12,
	BURSTS_REMEMBERED = 3, /* a pattern absent for so many bursts, and for longer than ever before, has ended */
	/* A pass gains or loses if its time changes by a seek plus one part in so many. The bar for harm is lower. */
	GAIN_PARTS = 20,
	HARM_PARTS = 40,
	RUIN_PARTS = 4,
	/*
	 * A move must be repaid within so many passes. Nobody waits for it, so its time counts an eighth. Moving data
	 * takes about three times as long as reading it, so a pass that reads all of it need only clear the bar for
	 * gain.
	 */
	PAYBACK_PASSES = 8,
	IDLE_DISCOUNT = 8,
};

/* One pass. All but the first two count only the plan's files. */
struct outcome {
	nanos before, after;
	size_t visits;
	uint64_t blocks;
	nanos waited; /* as measured; 0 if the cache served much of it */
};

struct judge {
	struct study *study;
	const struct move_plan *plan;
	void (*take)(struct judge *, struct outcome *, const struct studied_visit *visits, size_t count);
	struct bytes pass; /* the visits of the current pass */
	size_t taken;	   /* the visits before this index belong to a pass already */
	unsigned age;	   /* of the current burst: how many later bursts read the plan's files */
	size_t files;	   /* how many of the plan's files this pass has read */

	/* For verdict_on. */
	size_t files_needed;		 /* for a pass to count */
	uint32_t gained, harmed, ruined; /* a bit for each age */
	unsigned occurrences;
	struct outcome best, second, longest;

	/* For verdict_measure. */
	const struct move_record *move;
	struct measurement measured;
};

static nanos gain_of(struct outcome outcome)
{
	return outcome.before - outcome.after;
}

static bool is_moved_by_plan(const struct studied_visit *visit)
{
	return visit->file->planned.length;
}

/* Reads of files that have since been replaced cannot come again as they were. */
static bool is_outdated(struct study *study, const struct studied_visit *visits, size_t count)
{
	size_t gone = 0;
	for (size_t index = 0; index < count; index++)
		gone += !study_load_file(study, visits[index].file)->blocks;
	return gone > count / 4;
}

static void end_pass(struct judge *judge)
{
	const struct studied_visit *visits = (const void *)judge->pass.data;
	size_t count = ARRAY_COUNT(struct studied_visit, &judge->pass);
	struct outcome outcome = {0};
	uint64_t fetched = 0;
	for (size_t index = 0; index < count; index++) {
		if (!is_moved_by_plan(&visits[index]))
			continue;
		outcome.visits++;
		outcome.blocks += visits[index].visit.blocks;
		outcome.waited += visits[index].visit.waited_us * MICROSECOND;
		fetched += visits[index].visit.fetched;
	}
	outcome.waited = fetched >= outcome.blocks - outcome.blocks / 10 ? outcome.waited : 0;
	if (outcome.blocks && !is_outdated(judge->study, visits, count))
		judge->take(judge, &outcome, visits, count);
	judge->pass.length = judge->files = 0;
	judge->study->marks++;
}

/* A small file that is read just before or after the moved files joins the pass, to count the seeks to and from it. */
static bool is_neighbour(const struct study *study, size_t index, uint32_t burst)
{
	const struct studied_visit *visit = &study->visits[index];
	return index < study->count && visit->burst == burst && !is_moved_by_plan(visit) && visit->streams == 1 &&
	       visit->visit.blocks <= study_packable_blocks(study->fs);
}

static void add_phase(struct judge *judge, size_t first, size_t end)
{
	struct study *study = judge->study;
	const struct studied_visit *visits = study->visits;
	for (size_t index = first; index < end; index++)
		if (visits[index].file->mark == study->marks &&
		    visits[index].file->marked_first == visits[index].visit.first)
			end_pass(judge);
	for (size_t index = first; index < end; index++) {
		struct studied_file *file = visits[index].file;
		if (is_moved_by_plan(&visits[index]) && file->mark != study->marks) {
			judge->files++;
			file->mark = study->marks;
			file->marked_first = visits[index].visit.first;
		}
	}
	uint32_t burst = visits[first].burst;
	first = MAX(first - (first && is_neighbour(study, first - 1, burst)), judge->taken);
	judge->taken = end + is_neighbour(study, end, burst);
	bytes_append(&judge->pass, visits + first, (judge->taken - first) * sizeof(*visits));
}

static void judge_burst(struct judge *judge, size_t first, size_t burst_end)
{
	struct study *study = judge->study;
	bool any = false;
	judge->taken = first;
	for (size_t end; first < burst_end; first = end) {
		bool affected = false;
		end = study_phase_end(study, first);
		for (size_t index = first; index < end; index++)
			affected |= is_moved_by_plan(&study->visits[index]);
		if (affected)
			add_phase(judge, first, end);
		any |= affected;
	}
	end_pass(judge);
	judge->age += any;
}

static void judge_bursts(struct judge *judge, size_t oldest)
{
	struct study *study = judge->study;
	study->marks++;
	for (size_t end = study->count, first; end > oldest && judge->age < BURSTS_JUDGED && study_yield(study);
	     end = first) {
		for (first = end - 1; first && study->visits[first - 1].burst == study->visits[first].burst;)
			first--;
		judge_burst(judge, first, end);
	}
	bytes_free(&judge->pass);
}

static nanos scaled(nanos time, uint64_t times, uint64_t over)
{
	return (nanos)MIN((double)time * (double)times / (double)MAX(over, 1), (double)(NEVER / 16));
}

/* Before a move */

static void weigh_pass(struct judge *judge, struct outcome *outcome, const struct studied_visit *visits, size_t count)
{
	struct study *study = judge->study;
	nanos seek = study_seek_time(study->fs);
	outcome->before = replay(study, visits, count, AS_IT_IS);
	outcome->after = replay(study, visits, count, AS_PLANNED) +
			 scaled(judge->plan->scattering, outcome->blocks, judge->plan->blocks);
	if (outcome->before > judge->longest.before)
		judge->longest = *outcome;
	if (-gain_of(*outcome) > outcome->before / HARM_PARTS + seek)
		judge->harmed |= 1U << judge->age;
	if (-gain_of(*outcome) > outcome->before / RUIN_PARTS + seek)
		judge->ruined |= 1U << judge->age;
	if (judge->files < judge->files_needed || gain_of(*outcome) <= outcome->before / GAIN_PARTS + seek)
		return;
	judge->gained |= 1U << judge->age;
	judge->occurrences++;
	if (gain_of(*outcome) > gain_of(judge->best)) {
		judge->second = judge->best;
		judge->best = *outcome;
	} else if (gain_of(*outcome) > gain_of(judge->second)) {
		judge->second = *outcome;
	}
}

static bool is_likely_again(uint32_t ages)
{
	if (!ages)
		return false;
	int latest = __builtin_ctz(ages), longest_absence = BURSTS_REMEMBERED - 1;
	for (ages >>= latest + 1; ages; ages >>= __builtin_ctz(ages) + 1)
		longest_absence = MAX(longest_absence, __builtin_ctz(ages));
	return latest <= longest_absence;
}

static enum objection objection_of(const struct judge *judge, const struct outcome *outcome)
{
	if (!judge->occurrences || !study_yield(judge->study))
		return OBJECTION_GAINS_LITTLE;
	if (!is_likely_again(judge->gained))
		return OBJECTION_NOT_RECENT;
	if (!judge->plan->restores && is_likely_again(judge->harmed))
		return OBJECTION_SLOWS_OTHERS;
	if (gain_of(*outcome) * PAYBACK_PASSES < judge->plan->cost / IDLE_DISCOUNT)
		return OBJECTION_NOT_REPAID;
	return judge->occurrences > 1 || judge->study->asked ? OBJECTION_NONE : OBJECTION_SEEN_ONCE;
}

struct verdict verdict_on(struct study *study, const struct move_plan *plan)
{
	struct judge judge = {study, plan, weigh_pass};
	/* A pass that reads only part of the files is no evidence for striping them all. */
	if (move_makes_group(plan->kind))
		judge.files_needed = plan->count - plan->count / 5;
	judge_bursts(&judge, 0);
	const struct outcome *outcome = !judge.occurrences			 ? &judge.longest
					: study->asked || judge.occurrences == 1 ? &judge.best
										 : &judge.second;
	return (struct verdict){
		.objection = objection_of(&judge, outcome),
		.occurrences = judge.occurrences,
		.ruinous = is_likely_again(judge.ruined),
		.before = outcome->before,
		.after = outcome->after,
		.read_blocks = outcome->blocks,
		.waited = MAX(outcome->waited, scaled(judge.best.waited, outcome->blocks, judge.best.blocks)),
	};
}

/* After a move */

/*
 * A pass is a run of the move's reads if it is about as large, and the model finds it sped up as planned. Other passes
 * may well be slower now, but the model knows that, and proposals follow from it.
 */
static void measure_pass(struct judge *judge, struct outcome *outcome, const struct studied_visit *visits, size_t count)
{
	const struct move_record *move = judge->move;
	if (!outcome->waited ||
	    (outcome->blocks < move->read_blocks - move->read_blocks / 4 && outcome->visits < SAMPLE_VISITS_MIN))
		return;
	nanos modelled = scaled(replay(judge->study, visits, count, AS_IT_IS), move->read_blocks, outcome->blocks);
	if ((uint64_t)modelled > move->before_ns / 2 + move->after_ns / 2)
		return;
	nanos waited = scaled(outcome->waited, move->read_blocks, outcome->blocks);
	judge->measured.waited = judge->measured.runs++ ? MIN(judge->measured.waited, waited) : waited;
}

struct measurement verdict_measure(struct study *study, const struct move_plan *plan, const struct move_record *move,
				   size_t first)
{
	struct judge judge = {study, plan, measure_pass, .move = move};
	/* The files are planned to be where they are, which marks them as the plan's. */
	for (size_t index = 0; index < plan->count; index++) {
		struct studied_file *file = study_load_file(study, plan->files[index]);
		if (file->extents.length && !file->planned.length)
			bytes_append(&file->planned, file->extents.data, file->extents.length);
	}
	judge_bursts(&judge, first);
	return judge.measured;
}

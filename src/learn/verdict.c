#include "learn/verdict.h"

#include "learn/replay.h"

enum {
	BURSTS_JUDGED = 12,
	BURSTS_REMEMBERED = 3, /* a pattern absent for so many bursts, and for longer than ever before, has ended */
	/* A pass gains or loses if its time changes by a seek plus one part in so many. The bar for harm is lower. */
	GAIN_PARTS = 20,
	HARM_PARTS = 40,
	/* A move must be repaid within so many passes. Nobody waits for it, so its time counts a quarter. */
	PAYBACK_PASSES = 8,
	IDLE_DISCOUNT = 4,
};

struct outcome {
	nanos before, after;
};

struct judge {
	struct study *study;
	struct bytes pass;	    /* the visits of the current pass */
	size_t taken;		    /* the visits before this index belong to a pass already */
	unsigned age;		    /* of the current burst: how many later bursts read the plan's files */
	uint32_t gained, harmed;    /* a bit for each age */
	size_t files, files_needed; /* how many of the plan's files this pass has read, and must read to count */
	unsigned occurrences;
	struct outcome best, second;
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
	struct study *study = judge->study;
	const struct studied_visit *visits = (const void *)judge->pass.data;
	size_t count = ARRAY_COUNT(struct studied_visit, &judge->pass);
	bool is_whole = judge->files >= judge->files_needed;
	judge->pass.length = judge->files = 0;
	study->marks++;
	if (!count || is_outdated(study, visits, count))
		return;
	struct outcome outcome = {replay(study, visits, count, AS_IT_IS), replay(study, visits, count, AS_PLANNED)};
	nanos seek = study_seek_time(study);
	if (-gain_of(outcome) > outcome.before / HARM_PARTS + seek)
		judge->harmed |= 1U << judge->age;
	if (!is_whole || gain_of(outcome) <= outcome.before / GAIN_PARTS + seek)
		return;
	judge->gained |= 1U << judge->age;
	judge->occurrences++;
	if (gain_of(outcome) > gain_of(judge->best)) {
		judge->second = judge->best;
		judge->best = outcome;
	} else if (gain_of(outcome) > gain_of(judge->second)) {
		judge->second = outcome;
	}
}

/* A small file that is read just before or after the moved files joins the pass, to count the seeks to and from it. */
static bool is_neighbour(const struct study *study, size_t index, uint32_t burst)
{
	const struct studied_visit *visit = &study->visits[index];
	return index < study->count && visit->burst == burst && !is_moved_by_plan(visit) && visit->streams == 1 &&
	       visit->visit.blocks <= study_packable_blocks(study);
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

static bool is_likely_again(uint32_t ages)
{
	if (!ages)
		return false;
	int latest = __builtin_ctz(ages), longest_absence = BURSTS_REMEMBERED - 1;
	for (ages >>= latest + 1; ages; ages >>= __builtin_ctz(ages) + 1)
		longest_absence = MAX(longest_absence, __builtin_ctz(ages));
	return latest <= longest_absence;
}

struct verdict verdict_on(struct study *study, const struct move_plan *plan, nanos cost)
{
	struct judge judge = {.study = study};
	/* A pass that reads only part of the files is no evidence for striping them all. */
	if (plan->kind == MOVE_STRIPE || plan->kind == MOVE_SEPARATE)
		judge.files_needed = plan->count - plan->count / 5;
	study->marks++;
	for (size_t end = study->count, first; end && judge.age < BURSTS_JUDGED && study_yield(study); end = first) {
		for (first = end - 1; first && study->visits[first - 1].burst == study->visits[first].burst;)
			first--;
		judge_burst(&judge, first, end);
	}
	bytes_free(&judge.pass);
	struct outcome outcome = study->asked ? judge.best : judge.second;
	bool helps = gain_of(outcome) > 0 && is_likely_again(judge.gained) && study_yield(study);
	bool hurts = !plan->restores && is_likely_again(judge.harmed);
	bool repaid = gain_of(outcome) * PAYBACK_PASSES >= cost / IDLE_DISCOUNT;
	return (struct verdict){judge.occurrences, outcome.before, outcome.after, .pays = helps && !hurts && repaid};
}

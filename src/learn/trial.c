#include "learn/trial.h"

#include "learn/records.h"
#include "learn/verdict.h"

/* A run is slower if its readers wait longer by a seek plus one part in so many. */
enum { SLOWER_PARTS = 10 };
/* A trial ends after so many days, even if the reads have not come again. */
enum { TRIAL_DAYS = 60 };
enum { FILES_PER_LOAD = 4096 };

static size_t first_unseen(const struct study *study, const struct move_record *move, uint64_t visits)
{
	return study->count - MIN(study->count, visits - MIN(visits, move->visits));
}

/* A plan of those of the move's files that the study has seen, or with `all` of every one. NULL after an error. */
static struct move_plan *load_plan(struct study *study, const struct move_record *move, bool all)
{
	struct bytes inodes = {0}, files = {0};
	int result = 0;
	for (uint32_t first = 0; !result && first < move->files; first += FILES_PER_LOAD) {
		inodes.length = 0;
		result = records_load_files(study->fs, move, first, MIN(move->files - first, FILES_PER_LOAD), &inodes);
		result = result || study_yield(study) ? result : -ECANCELED;
		ARRAY_EACH (uint64_t, inode, &inodes)
			if (all || map_find(&study->files, (struct key){0, *inode}))
				bytes_append(&files, &(struct studied_file *){study_file(study, *inode)},
					     sizeof(struct studied_file *));
	}
	struct move_plan *plan = result ? NULL
					: plan_create(move->kind, (const void *)files.data,
						      ARRAY_COUNT(struct studied_file *, &files), move->unit_blocks);
	bytes_free(&inodes);
	bytes_free(&files);
	return plan;
}

static bool was_slower(const struct study *study, const struct move_record *move)
{
	uint64_t margin =
		MAX(move->waited_before_ns, move->before_ns) / SLOWER_PARTS + (uint64_t)study_seek_time(study->fs);
	return move->waited_before_ns && move->waited_after_ns > move->waited_before_ns + margin;
}

/* Fragments and scattered files are no layout to go back to, and a single file has lost what it was striped with. */
static bool can_be_undone(const struct move_record *move)
{
	return move->kind != MOVE_DEFRAGMENT && (move->kind != MOVE_UNSTRIPE || move->files > 1) &&
	       (move->kind != MOVE_PACK || move->displaces);
}

int trial_continue(struct study *study, struct move_record *move, uint64_t visits)
{
	struct fs *fs = study->fs;
	size_t first = first_unseen(study, move, visits);
	bool expired = records_wall_seconds(fs) / SECONDS_PER_DAY > move->time / SECONDS_PER_DAY + TRIAL_DAYS;
	struct measurement measured = {0};
	if (study->count - first >= MIN(move->files / 2 + 1, SAMPLE_VISITS_MIN)) {
		struct move_plan *plan = load_plan(study, move, false);
		if (plan) {
			measured = verdict_measure(study, plan, move, first);
			plan_free(plan);
		}
	}
	if (!study_yield(study) || (!measured.runs && !expired))
		return 0;
	if (measured.runs)
		move->waited_after_ns = MIN((uint64_t)measured.waited, move->runs ? move->waited_after_ns : UINT64_MAX);
	move->runs += measured.runs;
	move->visits = visits;
	if (move->runs >= TRIAL_RUNS && was_slower(study, move))
		move->state = can_be_undone(move) ? MOVE_TO_UNDO : MOVE_HARMFUL;
	else if (move->runs >= TRIAL_RUNS || expired)
		move->state = MOVE_OVER;
	return records_update_move(fs, move);
}

int trial_review(struct study *study, struct execution *execution, uint64_t visits)
{
	const struct move_record *move = &execution->move;
	if (move->undoes || (!move_makes_group(move->kind) && move->kind != MOVE_INTERLEAVE))
		return 0;
	struct move_plan *plan = load_plan(study, move, true);
	if (!plan)
		return 0;
	bool was_read = false;
	plan->begun = true;
	study->marks++;
	for (size_t index = 0; index < plan->count; index++)
		plan->files[index]->mark = study->marks;
	for (size_t index = first_unseen(study, move, visits); index < study->count; index++)
		was_read |= study->visits[index].file->mark == study->marks;
	bool ruinous = was_read && plan_lay_out(study, plan) && verdict_on(study, plan).ruinous && study_yield(study);
	plan_free(plan);
	return ruinous ? execution_abandon(execution) : 0;
}

static struct move_record opposite_of(const struct move_record *move)
{
	struct move_record undo = {.kind = MOVE_UNSTRIPE,
				   .undoes = true,
				   .device = ANY_DEVICE,
				   .devices = move->devices,
				   .occurrences = move->runs,
				   .total_blocks = move->total_blocks,
				   .before_ns = move->waited_after_ns,
				   .after_ns = move->waited_before_ns};
	if (move->kind == MOVE_UNSTRIPE) {
		undo.kind = MOVE_STRIPE;
		undo.unit_blocks = MAX(move->unit_blocks, 1);
	} else if (move->kind == MOVE_PACK) {
		undo.kind = MOVE_PACK;
		undo.device = move->device;
	} else {
		undo.device = move->origin;
	}
	return undo;
}

int trial_undo(struct execution *execution, struct move_record *move)
{
	struct fs *fs = execution->fs;
	struct move_record undo = opposite_of(move);
	struct bytes inodes = {0};
	int result = records_load_files(fs, move, 0, move->files, &inodes);
	/* The order of their numbers is that of their creation, in which they were first laid out. */
	if (move->kind == MOVE_PACK) {
		fs->runtime->unlock(fs->runtime);
		ARRAY_SORT(uint64_t, &inodes, compare_numbers);
		fs->runtime->lock(fs->runtime);
	}
	if (result == 0)
		result = execution_begin(execution, &undo, (const void *)inodes.data, move->files, NULL);
	bytes_free(&inodes);
	if (result && result != -ENOENT)
		return result;
	move->state = execution_is_under_way(execution) ? MOVE_UNDONE : MOVE_HARMFUL;
	return records_update_move(fs, move);
}

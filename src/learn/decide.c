#include "learn/decide.h"

#include "learn/propose.h"

/* If the cost model is wrong about a move, this keeps the move from being repeated for ever. */
enum { REPEATS_PER_DAY_MAX = 2 };

/* The order or the number of the files may differ a little from run to run, so their signature would not do. */
static bool resembles(const struct move_plan *plan, const struct move_record *move)
{
	bool same_kind = plan->kind == move->kind || (move_makes_group(plan->kind) && move_makes_group(move->kind));
	size_t count;
	const uint64_t *inodes = plan_inodes(plan, &count);
	for (size_t index = 0; same_kind && index < count; index++)
		if (inodes[index] == move->inode)
			return true;
	return false;
}

static enum objection objection_of_the_past(struct fs *fs, const struct move_plan *plan, const struct moves *moves)
{
	unsigned repeats = 0;
	for (const struct move_record *move = moves->list; move < moves->list + moves->count; move++) {
		if (move_did_harm(move) && resembles(plan, move))
			return OBJECTION_DID_HARM;
		if (move->state == MOVE_UNDER_WAY && resembles(plan, move))
			return OBJECTION_UNDER_WAY;
		repeats +=
			move->signature == plan->signature && records_wall_seconds(fs) - move->time < SECONDS_PER_DAY;
	}
	return repeats >= REPEATS_PER_DAY_MAX ? OBJECTION_REPEATED : OBJECTION_NONE;
}

/* Turns the figures of a sample into those of all files. A pass of the sample may lack some of the plan's. */
static void scale_up(struct move_plan *plan, struct verdict *verdict)
{
	plan->blocks = plan_scale_up(plan, plan->blocks);
	plan->copied_blocks = plan_scale_up(plan, plan->copied_blocks);
	plan->cost = (nanos)plan_scale_up(plan, (uint64_t)plan->cost);
	double factor = (double)plan->blocks / (double)MAX(verdict->read_blocks, 1);
	verdict->before = (nanos)((double)verdict->before * factor);
	verdict->after = (nanos)((double)verdict->after * factor);
	verdict->waited = (nanos)((double)verdict->waited * factor);
	verdict->read_blocks = plan->blocks;
}

struct verdict decide(struct study *study, struct move_plan *plan, const struct moves *moves)
{
	enum objection objection = objection_of_the_past(study->fs, plan, moves);
	if (objection)
		return (struct verdict){objection};
	if (!plan_lay_out(study, plan))
		return (struct verdict){plan->short_of_room ? OBJECTION_NO_ROOM : OBJECTION_POINTLESS};
	struct verdict verdict = verdict_on(study, plan);
	if (plan->order.length)
		scale_up(plan, &verdict);
	return verdict;
}

/* Explaining */

struct explainer {
	struct study study;
	const struct moves *moves;
	struct number_set explained; /* files, so that each is named for one move only */
	struct bytes *declined;
};

static void note_pinned(struct explainer *explainer, const struct move_plan *plan)
{
	struct declined pinned = {plan->kind, .verdict = {OBJECTION_PINNED}};
	for (size_t index = 0; index < plan->count; index++) {
		const struct studied_file *file = study_load_file(&explainer->study, plan->files[index]);
		if (!file->pinned || studied_is_striped(file) ||
		    number_set_holds(&explainer->explained, plan->inodes[index]))
			continue;
		number_set_add(&explainer->explained, plan->inodes[index]);
		pinned.inode = pinned.files++ ? pinned.inode : plan->inodes[index];
		pinned.blocks += file->blocks;
	}
	if (pinned.files)
		bytes_append(explainer->declined, &pinned, sizeof(pinned));
}

/* A move that would gain nothing is news only for files that are read in turn, and have not been striped. */
static bool is_news(const struct move_plan *plan, const struct verdict *verdict)
{
	if (verdict->objection == OBJECTION_POINTLESS || !plan->count)
		return false;
	bool gains = verdict->occurrences || verdict->objection == OBJECTION_UNDER_WAY ||
		     verdict->objection == OBJECTION_DID_HARM;
	return gains ||
	       ((plan->kind == MOVE_STRIPE || plan->kind == MOVE_INTERLEAVE) && !studied_is_striped(plan->files[0])) ||
	       (verdict->objection == OBJECTION_NO_ROOM && plan->kind != MOVE_UNSTRIPE && !plan->files[0]->learned);
}

static void explain(struct explainer *explainer, struct move_plan *plan)
{
	note_pinned(explainer, plan);
	size_t explained = 0;
	for (size_t index = 0; index < plan->count; index++)
		explained +=
			number_set_holds(&explainer->explained, plan->inodes[index]) && !plan->files[index]->pinned;
	if (explained > plan->count / 2)
		return;
	struct verdict verdict = decide(&explainer->study, plan, explainer->moves);
	if (!is_news(plan, &verdict))
		return;
	for (size_t index = 0; index < plan->count; index++)
		number_set_add(&explainer->explained, plan->inodes[index]);
	struct declined declined = {plan->kind, 0, 0, plan->blocks, plan->cost, verdict};
	declined.inode = *plan_inodes(plan, &declined.files);
	bytes_append(explainer->declined, &declined, sizeof(declined));
}

static int by_importance(const void *one, const void *other)
{
	const struct declined *a = one, *b = other;
	/* Those that were not timed come first: they are pinned, under way, or barred. */
	int order =
		COMPARE(b->verdict.before ? b->verdict.before : NEVER, a->verdict.before ? a->verdict.before : NEVER);
	return order ? order : COMPARE(a->inode, b->inode);
}

int decide_explain(struct fs *fs, const struct moves *moves, struct bytes *declined)
{
	struct explainer explainer = {{.fs = fs, .explains = true, .owner = ANY_OWNER}, moves, .declined = declined};
	struct list plans = {0};
	int result = study_load(&explainer.study);
	propose(&explainer.study, 0, &plans);
	for (struct move_plan *plan; (plan = HOLDER(list_pop(&plans), struct move_plan, link)); plan_free(plan))
		explain(&explainer, plan);
	number_set_free(&explainer.explained);
	study_close(&explainer.study);
	ARRAY_SORT(struct declined, declined, by_importance);
	declined->length = MIN(declined->length, DECLINED_MAX * sizeof(struct declined));
	return result;
}

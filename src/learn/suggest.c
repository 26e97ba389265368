#include "learn/suggest.h"

#include "learn/propose.h"
#include "learn/verdict.h"

static nanos time_in_turn(struct study *study, const struct move_plan *plan, uint32_t count, uint32_t unit_blocks,
			  enum replayed_layout layout)
{
	struct studied_visit *visits = allocate(count * sizeof(*visits));
	for (uint32_t index = 0; index < count; index++) {
		uint32_t blocks = (uint32_t)MIN(plan->files[index]->blocks, INT32_MAX / count);
		struct visit visit = {.blocks = blocks, .turn_blocks = MIN(unit_blocks, blocks), .began = index};
		visit.ended = index + blocks * count;
		visits[index] = (struct studied_visit){visit, plan->files[index], .streams = count};
	}
	nanos time = replay(study, visits, count, layout);
	free(visits);
	return time;
}

struct read_times read_times_of(struct study *study, const struct move_plan *plan, uint32_t unit_blocks,
				enum replayed_layout after)
{
	uint32_t count = (uint32_t)plan->count;
	return (struct read_times){time_in_turn(study, plan, count, unit_blocks, AS_IT_IS),
				   time_in_turn(study, plan, count, unit_blocks, after),
				   time_in_turn(study, plan, 1, 0, AS_IT_IS), time_in_turn(study, plan, 1, 0, after)};
}

static struct suggestion *suggestion_for(struct study *study, const struct move_plan *plan,
					 const struct verdict *verdict)
{
	struct suggestion *made = allocate(sizeof(*made) + plan->count * sizeof(*made->inodes));
	*made = (struct suggestion){.kind = plan->kind, .count = (unsigned)plan->count};
	memcpy(made->inodes, plan->inodes, plan->count * sizeof(*made->inodes));
	bool unstripes = plan->kind == MOVE_UNSTRIPE;
	made->unit_blocks = unstripes ? plan->files[0]->unit_blocks : plan->unit_blocks;
	made->times = read_times_of(study, plan, made->unit_blocks, AS_PLANNED);
	*(unstripes ? &made->times.alone_now : &made->times.together_now) = verdict->before;
	*(unstripes ? &made->times.alone_after : &made->times.together_after) = verdict->after;
	return made;
}

static void consider(struct study *study, struct move_plan *plan, struct number_set *advised, struct list *suggestions)
{
	for (size_t index = 0; index < plan->count; index++)
		if (number_set_holds(advised, plan->inodes[index]))
			return;
	if (plan->kind == MOVE_PACK || plan->kind == MOVE_DEFRAGMENT || plan->kind == MOVE_INTERLEAVE ||
	    !plan_lay_out(study, plan) || plan->files[0]->sections)
		return;
	struct verdict verdict = verdict_on(study, plan);
	if (verdict.objection)
		return;
	list_append(suggestions, &suggestion_for(study, plan, &verdict)->link);
	for (size_t index = 0; index < plan->count; index++)
		number_set_add(advised, plan->inodes[index]);
}

int suggest(struct fs *fs, uint32_t owner, struct list *suggestions)
{
	struct study study = {.fs = fs, .asked = true, .owner = owner};
	struct list plans = {0};
	struct number_set advised = {0};
	int result = study_load(&study);
	propose(&study, 0, &plans);
	for (struct move_plan *plan; (plan = HOLDER(list_pop(&plans), struct move_plan, link)); plan_free(plan))
		consider(&study, plan, &advised, suggestions);
	number_set_free(&advised);
	study_close(&study);
	return result;
}

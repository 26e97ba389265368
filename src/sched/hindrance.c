#include "sched/hindrance.h"

#include "sched/standby.h"

/* A busy drive may put off one command for a while, as long as it answers others. */
static const nanos reordering = 500 * MILLISECOND;
/* An SSD serves many commands at once, so load makes it worse than another SSD, but never than a hard disk. */
static const nanos ssd_read_time = MICROSECOND;

static nanos unanswered_for(const struct queue *queue, nanos now)
{
	nanos since = queue->waiting_since;
	return since == NEVER ? 0 : now - MAX(since, MIN(queue->finished_at, since + reordering));
}

enum hindrance queue_hindrance(const struct queue *queue)
{
	if (!queue || queue->dead)
		return HINDRANCE_ABSENT;
	nanos unanswered = unanswered_for(queue, runtime_now(queue->runtime));
	if (unanswered >= COMMAND_SLOW && !standby_may_be_spinning_up(queue))
		return HINDRANCE_STALLED;
	if (queue_is_sick(queue))
		return HINDRANCE_SICK;
	if (standby_asleep(queue))
		return HINDRANCE_ASLEEP;
	return unanswered >= COMMAND_LATE ? HINDRANCE_LATE : HINDRANCE_NONE;
}

bool queue_is_sick(const struct queue *queue)
{
	return condition_is_sick(&queue->condition, runtime_now(queue->runtime));
}

nanos queue_excess(const struct queue *queue)
{
	return condition_excess(&queue->condition, runtime_now(queue->runtime));
}

nanos queue_read_time(const struct queue *queue, uint64_t block, uint64_t blocks)
{
	const struct model *model = &queue->sched.model;
	return model->solid_state ? ssd_read_time : model_typical_access(model) + model_transfer(model, block, blocks);
}

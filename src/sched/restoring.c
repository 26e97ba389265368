#include "sched/restoring.h"

/* A run is two or three seeks long. With less the disk would mostly seek, and a small read waits for all of it. */
static const nanos shortest_run = 20 * MILLISECOND;
/* Enough to make up for another stream's longest turn. */
static const nanos owed_max = 400 * MILLISECOND;

void restoring_pass_time(struct sched *sched, nanos span)
{
	struct restoring *restoring = &sched->restoring;
	if (!restoring->requests)
		return;
	restoring->owed = MIN(restoring->owed + span / 100 * sched->settings->rebuild_share, owed_max);
	restoring->short_time += sched->in_flight[QUEUE_SHORT] ? span : 0;
}

/* Short requests wait for no more than makes up for the time that they have just had. */
static bool run_is_over(const struct sched *sched)
{
	const struct restoring *restoring = &sched->restoring;
	nanos share = sched->settings->rebuild_share;
	if (!restoring->requests || !share)
		return true;
	nanos earned = MIN(restoring->short_time / (100 - share) * share, owed_max);
	return restoring->run_time >= shortest_run &&
	       (restoring->owed <= 0 || (sched->shorts.count && restoring->run_time >= earned));
}

bool restoring_update_run(struct sched *sched, bool may_begin)
{
	struct restoring *restoring = &sched->restoring;
	nanos share = sched->settings->rebuild_share;
	if (restoring->running && run_is_over(sched)) {
		restoring->running = false;
		restoring->short_time = 0;
		restoring->shorts_first = (unsigned)sched->shorts.count;
	}
	restoring->shorts_first = MIN(restoring->shorts_first, (unsigned)sched->shorts.count);
	/* More is owed while the run lasts, so this much is paid off just as the shortest run ends. */
	if (!restoring->running && may_begin && share && restoring->requests && !restoring->shorts_first &&
	    restoring->owed >= shortest_run / 100 * (100 - share)) {
		restoring->running = true;
		restoring->run_time = 0;
	}
	return restoring->running;
}

struct stream *restoring_next_stream(const struct sched *sched)
{
	LIST_EACH (struct stream, stream, &sched->turns[QUEUE_IDLE], turn)
		if (stream->restoring)
			return stream;
	return NULL;
}

/* The seek back from others' work does not count, or on a busy disk the share would go to nothing else. */
void restoring_note_slice(struct sched *sched, const struct slice *slice)
{
	struct restoring *restoring = &sched->restoring;
	bool restores = slice->class == QUEUE_IDLE && slice->parts[0].request->restores;
	restoring->shorts_first -= slice->class == QUEUE_SHORT && restoring->shorts_first;
	if (restores) {
		nanos time = restoring->has_head ? slice->expected
						 : model_transfer(&sched->model, slice->block, slice->blocks);
		restoring->owed = MAX(restoring->owed - time, -shortest_run);
		restoring->run_time += time;
		restoring->short_time = restoring->running ? restoring->short_time : 0;
	}
	restoring->has_head = restores;
}

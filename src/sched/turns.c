#include "sched/turns.h"

#include "sched/costs.h"

/* A stream that nobody waits for is passed over for at most this long. */
static const nanos stream_deadline = 2000 * MILLISECOND;
/* A sweep admits new streams for this long, so that those behind the head, and the others, are not starved. */
static const nanos sweep_admission = 400 * MILLISECOND;

/* The most that a light stream has queued, in units of costs.seek_blocks. */
enum { LIGHT_SEEKS = 2 };

static bool is_light(const struct sched *sched, const struct stream *stream)
{
	return stream->class == QUEUE_LONG && stream->op == DISK_READ && stream->awaited && !sched->model.solid_state &&
	       stream->blocks <= LIGHT_SEEKS * costs_of(&sched->model).seek_blocks;
}

static uint64_t lowest_block(const struct stream *stream)
{
	return stream_request_after(stream, 0)->block;
}

/* The first light stream from `block` on, of those whose readers were waiting at the time `admitted`. */
static struct stream *light_from(const struct sched *sched, uint64_t block, nanos admitted)
{
	struct stream *first = NULL;
	LIST_EACH (struct stream, stream, &sched->turns[QUEUE_LONG], turn)
		if (is_light(sched, stream) && stream->awaited_since <= admitted && lowest_block(stream) >= block &&
		    (!first || lowest_block(stream) < lowest_block(first)))
			first = stream;
	return first;
}

/* A sweep begins at the edge of the disk, unless a light stream has waited through a whole one. */
static uint64_t sweep_start(const struct sched *sched, nanos now)
{
	const struct stream *oldest = NULL;
	LIST_EACH (struct stream, stream, &sched->turns[QUEUE_LONG], turn)
		if (is_light(sched, stream) && (!oldest || stream->awaited_since < oldest->awaited_since))
			oldest = stream;
	return oldest && now - oldest->awaited_since > sweep_admission ? lowest_block(oldest) : 0;
}

/* The first stream that is not light, and that somebody waits for, or writes, or has been waiting since `overdue`. */
static struct stream *first_urgent(const struct sched *sched, enum queue_class class, nanos overdue)
{
	LIST_EACH (struct stream, stream, &sched->turns[class], turn)
		if ((stream->awaited || stream->op == DISK_WRITE || stream->waiting_since < overdue) &&
		    !is_light(sched, stream))
			return stream;
	return NULL;
}

/* Continues the sweep, or begins one. After each, the other streams may take as long, and at least one turn. */
static struct stream *choose_among_light(struct sched *sched, nanos now)
{
	struct stream *chosen = NULL;
	if (sched->sweeping)
		chosen = light_from(sched, sched->sweep_block, sched->sweep_began + sweep_admission);
	if (!chosen && sched->sweeping) {
		sched->sweeping = false;
		sched->sweep_due = now + (now - sched->sweep_began);
		chosen = first_urgent(sched, QUEUE_LONG, now - stream_deadline);
	} else if (!chosen && now < sched->sweep_due) {
		chosen = first_urgent(sched, QUEUE_LONG, -NEVER);
	}
	if (!chosen) {
		chosen = light_from(sched, sweep_start(sched, now), now);
		sched->sweeping = chosen != NULL;
		sched->sweep_began = now;
	}
	if (sched->sweeping)
		sched->sweep_block = lowest_block(chosen) + 1;
	return chosen;
}

struct stream *turns_take(struct sched *sched, enum queue_class class, nanos now)
{
	struct stream *chosen = class == QUEUE_LONG ? choose_among_light(sched, now) : NULL;
	chosen = chosen ? chosen : first_urgent(sched, class, now - stream_deadline);
	chosen = chosen ? chosen : HOLDER(sched->turns[class].first, struct stream, turn);
	list_remove(&sched->turns[class], &chosen->turn);
	return chosen;
}

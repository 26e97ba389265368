#include "sched/crowd.h"

#include "sched/streams.h"

enum { CROWD = 3, FLUSH_DELAY_REVOLUTIONS = 3 };
/* A crowd thins while its programs wait for writeback, so it is remembered for about as long as that may take. */
static const nanos crowd_linger = 5 * SECOND;
/* The work in one bunch. Long writes only have to make up for the seeks there and back. */
static const nanos scattered_bunch = 128 * MILLISECOND, long_bunch = 50 * MILLISECOND;

void crowd_note_read(struct sched *sched, nanos now)
{
	sched->last_read_start = now;
	if (sched->in_flight[QUEUE_SHORT] > CROWD)
		sched->crowded_until = now + crowd_linger;
}

/* Short requests wait while a bunch is sent, so a drive whose cache is off or full gets none. */
bool crowd_continues_bunch(const struct sched *sched, const struct slice *slice, nanos now)
{
	bool scattered = slice->blocks <= sched_slice_blocks(sched) / 8 && !sched->pacer.journals;
	return now < sched->crowded_until && slice->class == QUEUE_LONG && sched->current->requests.count &&
	       now - sched->bunch_began < model_revolution(&sched->model) &&
	       sched->pacer.drained < now + (scattered ? scattered_bunch : long_bunch);
}

bool crowd_awaits_writeback(const struct sched *sched, nanos now)
{
	const struct pacer *pacer = &sched->pacer;
	return now < sched->crowded_until && now - sched->last_read_start >= scattered_bunch &&
	       sched->current->class == QUEUE_LONG && pacer->sought > pacer->fed / 2;
}

bool crowd_choose_short(struct sched *sched, nanos now, nanos *retry)
{
	LIST_EACH (struct request, request, &sched->shorts, link) {
		const struct request *next = HOLDER(request->link.next, struct request, link);
		nanos due = request->arrival + FLUSH_DELAY_REVOLUTIONS * model_revolution(&sched->model);
		bool crowded = sched->in_flight[QUEUE_SHORT] >= CROWD || (next && next->op == DISK_READ);
		if (request->op == DISK_FLUSH && crowded && now < due && !sched->settings->fifo) {
			*retry = MIN(*retry, due);
			continue;
		}
		list_remove(&sched->shorts, &request->link);
		list_insert(&sched->shorts, &request->link, sched->shorts.first);
		return true;
	}
	return false;
}

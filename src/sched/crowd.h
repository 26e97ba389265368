/*
 * A disk with several short requests in flight at once is crowded, as under a database server. Each request then waits
 * for several seeks anyway, and what helps most is to let the drive choose among many commands. Only policy.c uses
 * this.
 */
#pragma once

#include "sched/policy.h"

void crowd_note_read(struct sched *sched, nanos now); /* that has just been dispatched */
/* Whether the next paced write should follow this one at once. A bunch costs under half of what a trickle does. */
bool crowd_continues_bunch(const struct sched *sched, const struct slice *slice, nanos now);
/*
 * Whether the crowd has stopped reading while scattered writes go to the drive. The model is too slow for a bunch of
 * those, so each is followed by a flush, which ends just when the drive is ready for the next.
 */
bool crowd_awaits_writeback(const struct sched *sched, nanos now);
/*
 * A flush holds back all later commands while the drive runs out of earlier ones. So in a crowd, other short requests
 * overtake it for some revolutions. Moves the first one that need not wait to the front, or returns false and sets
 * `retry`.
 */
bool crowd_choose_short(struct sched *sched, nanos now, nanos *retry);

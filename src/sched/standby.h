/*
 * Whether a queue's disk sleeps, and putting it to sleep after `spindown`. The dispatcher does both while it is idle.
 *
 * The drive is asked, because its own timer or hdparm may stop it as well. One that does not answer is taken to sleep
 * once it has been idle for `spindown`, or for as long as it had been before a request that waited for a spin-up.
 */
#pragma once

#include "sched/queue.h"

/* For anybody. They do not sleep. */
bool standby_asleep(const struct queue *queue);
void standby_update_stats(struct queue *queue); /* adds the sleep that is under way to `asleep_ns` */
void standby_retune(struct queue *queue);	/* `spindown` may have changed */

/* For the queue. */
struct standby *standby_create(void);
void standby_end_rest(struct queue *queue);			      /* a command goes to the idle disk */
bool standby_observe(struct queue *queue, const struct slice *slice); /* it is done: did it wait for a spin-up? */
/* With nothing queued or in flight. Returns true if it may have slept, and else says when to call again. */
bool standby_tend(struct queue *queue, nanos *again);

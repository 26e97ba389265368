/*
 * Tracks whether a queue's disk is in standby, and spins it down after `spindown`. The dispatcher does both when idle.
 *
 * We poll the drive's power mode, because its own timer or hdparm may stop it too. A drive that does not report its
 * mode is presumed asleep once it has been idle for `spindown`, or for as long as it had been idle before an earlier
 * request that had to wait for a spin-up.
 */
#pragma once

#include "sched/queue.h"

/* Any task may call these. They do not sleep. */
bool standby_asleep(const struct queue *queue);
bool standby_may_sleep(const struct queue *queue); /* also if it hides its mode, and has been idle for a while */
bool standby_may_be_spinning_up(const struct queue *queue); /* that would explain why it does not answer */
void standby_update_stats(struct queue *queue);		    /* adds the sleep that is under way to `asleep_ns` */
void standby_retune(struct queue *queue);		    /* `spindown` may have changed */
/* How long the disk stays awake with no work, by `spindown` or as far as its own timer is known; or NEVER. */
nanos standby_idle_limit(const struct queue *queue);
/* While this is set, `spindown` does not stop the disk. `queue` may be NULL. */
void standby_postpone(struct queue *queue, bool postponed);

/* For queue.c alone. */
struct standby *standby_create(void);
void standby_end_idle(struct queue *queue);			      /* a command is issued to the idle disk */
bool standby_observe(struct queue *queue, const struct slice *slice); /* did this finished slice wait for a spin-up? */
/*
 * Call this with nothing queued or in flight. Returns true if it did something, which may have slept; otherwise `again`
 * says when to call again. If it sets `flush`, the caller must submit that request.
 */
bool standby_run_idle(struct queue *queue, nanos *again, struct request **flush);

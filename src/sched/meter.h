/*
 * Measures where the time of a queue's disk goes: how long it is busy, how much of that it seeks, whom that is charged
 * to in the ledger, and who wakes it or keeps it awake. It decides nothing, and never sleeps.
 *
 * A drive has one arm, however many commands it holds. So each command is charged the time from the previous completion
 * to its own, and those charges add up to the busy time. A flush is charged to those whose writes were in the drive's
 * cache. A drive also empties its cache between reads, and while idle; the last writer is charged an estimate of that.
 */
#pragma once

#include "sched/queue.h"

enum { WAKEUPS_KEPT = 8, VISITORS_KEPT = 16 };

/* A command after a spin-down, or after a rest of ten seconds or more. */
struct wakeup {
	nanos time, rest;
	struct cause cause;
	bool spun_up;	/* the disk is known to have been asleep */
	bool by_others; /* by a program that used the drive itself; then there is no `cause` */
};

/* One kind of request by one command on one file, whatever the process: what a script does over and over. */
struct visitor {
	struct cause cause; /* of the latest visit */
	uint64_t visits;    /* the disk counts at most one visit a second */
	nanos first, last;
};

struct wake_history {
	struct wakeup wakeups[WAKEUPS_KEPT];	/* the oldest first */
	struct visitor visitors[VISITORS_KEPT]; /* since the last spin-up, in no order */
	unsigned wakeup_count, visitor_count;
};

const struct wake_history *meter_history(const struct queue *queue);

/* For queue.c and standby.c alone. */
struct meter *meter_create(void);
void meter_issue(struct queue *queue, const struct slice *slice); /* before it is counted in `in_flight` */
/* While it is still counted there, and before any of its requests is done. `sent`: it has reached the disk. */
void meter_complete(struct queue *queue, const struct slice *slice, bool sent);
void meter_woken_by_others(struct queue *queue);

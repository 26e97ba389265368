/*
 * How long a read would take on a disk, for those who can choose between copies. The answer has two parts. What costs
 * seconds is a hindrance, and the lesser one always wins. Between disks with the same hindrance, the time that the read
 * itself takes decides. Nothing here sleeps.
 */
#pragma once

#include "sched/queue.h"

/* From best to worst. */
enum hindrance {
	HINDRANCE_NONE,
	HINDRANCE_LATE, /* a command has had no answer for a second: worth asking a disk that spins, but waking none */
	HINDRANCE_ASLEEP,  /* a spin-up */
	HINDRANCE_SICK,	   /* it keeps failing, at many seconds a try */
	HINDRANCE_STALLED, /* a command has had no answer for longer than a healthy disk could explain */
	HINDRANCE_ABSENT,
};

/* Whoever waits for a read that another disk could serve looks at the hindrances this often. */
#define HINDRANCE_POLL (250 * MILLISECOND)

enum hindrance queue_hindrance(const struct queue *queue); /* `queue` may be NULL */
bool queue_is_sick(const struct queue *queue);
nanos queue_excess(const struct queue *queue); /* see condition_excess */
/* The time to reach and read these blocks on a disk that has nothing else to do, by its model. */
nanos queue_read_time(const struct queue *queue, uint64_t block, uint64_t blocks);

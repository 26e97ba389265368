/* Measures a drive by reading from it, for about two seconds. Other I/O on the queue meanwhile spoils the figures. */
#pragma once

#include "sched/queue.h"

/* All zero, and quick, for a device that shows no seek time; also if no drive could give the figures. Fails only if a
 * read does. */
MUST_USE int calibrate(struct queue *queue, struct calibration *result);
/*
 * bcache, Xen and network disks call themselves solid-state whatever lies below. If a disk that has no queue yet shows
 * seeks, this clears its `solid_state`, and returns true. The lack of seeks proves nothing: a cache may have answered.
 */
bool calibrate_correct_class(struct runtime *runtime, struct disk *disk);

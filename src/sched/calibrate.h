/* Measures a drive by reading from it, for about two seconds. Other I/O on the queue meanwhile spoils the figures. */
#pragma once

#include "sched/queue.h"

/* All zero, and quick, for a device that shows no seek time. Fails only if a read does. */
MUST_USE int calibrate(struct queue *queue, struct calibration *result);

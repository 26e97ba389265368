/*
 * Decides which stream gets the next turn. Only policy.c uses this.
 *
 * Streams take turns in order of arrival, those first that somebody waits for. But a reader that wants one chunk, or
 * has just come, or reads slowly, has little queued. When such a reader waits, its stream is *light*: between any two
 * other turns the head sweeps over the light streams, in the order of the disk.
 */
#pragma once

#include "sched/streams.h"

/* Takes the next stream of the class off its list. The list must not be empty. */
struct stream *turns_take(struct sched *sched, enum queue_class class, nanos now);

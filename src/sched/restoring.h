/*
 * Restoring copies is idle work with a guarantee: however busy a disk is, it gets `rebuild_share` of the disk's time.
 * Only policy.c uses this.
 *
 * While such work waits it is owed its share, and each slice that it gets pays some of that off. On a disk with little
 * else to do nothing is ever owed, and it gives way like any idle work. Otherwise it gets a *run* of slices that no
 * short request interrupts, since each interruption costs two seeks.
 */
#pragma once

#include "sched/streams.h"

void restoring_pass_time(struct sched *sched, nanos span); /* in which the queues have not changed */
/* Begins or ends a run, and returns whether one is under way. `may_begin`: no other stream has a right to the disk. */
bool restoring_update_run(struct sched *sched, bool may_begin);
struct stream *restoring_next_stream(const struct sched *sched); /* for a run; it stays on its list of turns */
void restoring_note_slice(struct sched *sched, const struct slice *slice); /* a read or write */

/*
 * A drive's write cache hides the cost of bulk writes until somebody's flush has to wait for them. The pacer estimates
 * how much work the cache holds, so that bulk writes can be held to the platter's rate. The duration of each flush
 * corrects the estimate, and shows what a flush costs on this drive. Nothing of this is stored.
 */
#pragma once

#include "sched/model.h"

struct pacer {
	nanos drained;	 /* when a flush would end */
	double slowness; /* real time over modelled time; 0 until a flush has shown it */
	nanos history;	 /* how much work `slowness` has been learned from */
	nanos flush;	 /* what a flush costs beyond the writes that it waits for; 0 until one has shown it */
	bool journals;	 /* the drive answers a flush by journalling scattered writes, with no seek for each */

	/* Since the last flush. */
	nanos began, fed;   /* the time of the first write; the work put in */
	unsigned scattered; /* writes that take the head far longer to reach than to transfer */
	nanos sought;	    /* the modelled time to reach those */
};

void pacer_wrote(struct pacer *pacer, nanos now, nanos access, nanos transfer);
/* `alone`: the flush waited for no other command. */
void pacer_flushed(struct pacer *pacer, const struct model *model, nanos start, nanos end, bool alone);
void pacer_forget_writes(struct pacer *pacer); /* so that the next flush teaches nothing of them */
/* The same, but while the fixed cost of a flush is unknown, the next one still gives a first bound for that. */
void pacer_discount_writes(struct pacer *pacer);
/* Whether paced writes should stop for a flush, to correct the estimate or to keep the next flush short. */
bool pacer_wants_flush(const struct pacer *pacer);

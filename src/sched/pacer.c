#include "sched/pacer.h"

#include <math.h>

static const nanos noticeable_work = 20 * MILLISECOND; /* less is hidden by the chance of rotation */
static const nanos unflushed_work_max = 500 * MILLISECOND;
/* Each flush is off by some milliseconds. Its error is spread over this much earlier work, so as to cancel out. */
static const nanos history_max = 400 * MILLISECOND;
/* A flush's fixed cost counts as backlog up to this, so that pacing always leaves room for some writes. */
static const nanos flush_counted_max = 10 * MILLISECOND;

/*
 * A journal makes a scattered write about JOURNAL_GAIN times cheaper. That cost is paid at the flush, however long the
 * write has waited, so only so many may pile up. Fewer than SCATTERED_SAMPLE prove nothing.
 */
enum { JOURNAL_GAIN = 32, JOURNALLED_MAX = 128, SCATTERED_SAMPLE = 16 };

void pacer_wrote(struct pacer *pacer, nanos now, nanos access, nanos transfer)
{
	bool scattered = access > 8 * transfer;
	nanos work = transfer + (scattered && pacer->journals ? access / JOURNAL_GAIN : access);
	work = pacer->slowness > 0 ? (nanos)((double)work * pacer->slowness) : work;
	pacer->began = pacer->fed ? pacer->began : now;
	pacer->drained = MAX(pacer->drained, now + MIN(pacer->flush, flush_counted_max)) + work;
	pacer->fed += work;
	pacer->scattered += scattered;
	pacer->sought += scattered ? access : 0;
}

bool pacer_wants_flush(const struct pacer *pacer)
{
	return pacer->fed >= unflushed_work_max || (pacer->journals && pacer->scattered >= JOURNALLED_MAX);
}

/*
 * The fixed cost is at most what a flush takes, so the estimate falls at once. It rises slowly towards what is left if
 * the writes took twice their modelled time.
 */
static void learn_fixed_cost(struct pacer *pacer, nanos took)
{
	bool light = pacer->fed < noticeable_work && pacer->scattered < SCATTERED_SAMPLE;
	if (took < pacer->flush || (light && !pacer->flush))
		pacer->flush = MAX(took, 1);
	else if (light)
		pacer->flush += MAX(took - 2 * pacer->fed - pacer->flush, 0) / 64;
}

/*
 * By choosing its order, a drive gets through scattered writes at most some five times quicker than the model does. So
 * one that was eight times quicker did not go to their places. No journal takes a sixteenth of a revolution for each.
 */
static void learn_journal(struct pacer *pacer, const struct model *model, nanos end, bool alone)
{
	if (end - pacer->began - pacer->flush < pacer->sought / 8)
		pacer->journals = true;
	else if (alone && end - pacer->drained > pacer->scattered * model_revolution(model) / 16)
		pacer->journals = false;
}

static void learn_slowness(struct pacer *pacer, nanos took, nanos expected)
{
	double slowness = pacer->slowness > 0 ? pacer->slowness : 1;
	if (pacer->fed >= noticeable_work) {
		double error = (double)(took - expected) / (double)(pacer->fed + pacer->history);
		pacer->history = MIN(pacer->history + pacer->fed / 4, history_max);
		/* No platter is that quick, so this is not a hard disk: converge on its real pace in a few steps. */
		bool instant = took < expected / 8;
		pacer->slowness = CLAMP(slowness * (instant ? 0.75 : 1 + CLAMP(error, -0.5, 1) * 0.7), 0.01, 16);
	} else if (took > expected + noticeable_work && slowness < 1) {
		pacer->slowness = fmin(1, slowness * 2);
	}
}

void pacer_flushed(struct pacer *pacer, const struct model *model, nanos start, nanos end, bool alone)
{
	bool sampled = pacer->scattered >= SCATTERED_SAMPLE, journalled = pacer->journals;
	if (pacer->fed)
		learn_fixed_cost(pacer, end - start);
	pacer->drained = MAX(pacer->drained, start + pacer->flush);
	if (sampled)
		learn_journal(pacer, model, end, alone);
	if (!sampled || !(journalled || pacer->journals))
		learn_slowness(pacer, end - start, pacer->drained - start);
	pacer->drained = end;
	pacer_forget_writes(pacer);
}

void pacer_forget_writes(struct pacer *pacer)
{
	pacer->fed = pacer->sought = 0;
	pacer->scattered = 0;
}

void pacer_discount_writes(struct pacer *pacer)
{
	pacer_forget_writes(pacer);
	pacer->fed = !pacer->flush;
}

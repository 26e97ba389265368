#include "sched/seek_time.h"

#include <math.h>

/* No drive's cache holds more than it can transfer in this time. */
static const nanos owed_max = SECOND / 2;
/* No head moves so quickly. */
static const nanos instant = 300 * MICROSECOND;
/* A drive that is left alone for so long is taken to empty its journal. */
static const nanos long_rest = SECOND / 4;

enum { READ_AHEAD_SCORE_MAX = 8, READ_AHEAD_REVOLUTIONS_MAX = 4, QUEUED_SAMPLES = 16, JOURNAL_SAMPLES = 16 };

/* What the model says of one command, if the head comes from where the last one left it. */
struct motion {
	nanos access, transfer, revolution;
	bool seeks; /* to another track */
};

/* Reads that the drive's cache has served spoil the model's corrections, so a calibrated model goes without them. */
static struct motion motion_of(const struct seek_time *estimate, const struct model *corrected,
			       const struct slice *slice)
{
	struct model model = corrected->calibrated ? model_uncorrected(corrected) : *corrected;
	return (struct motion){model_access(&model, estimate->head, slice->block),
			       model_transfer(&model, slice->block, slice->blocks), model_revolution(&model),
			       model_is_seek(&model, estimate->head, slice->block)};
}

/* `time` is working time less transfer time, and so negative if a cache has helped. Returns how much of it counts. */
static nanos settle(struct seek_time *estimate, nanos time)
{
	nanos explained = CLAMP(-time, 0, estimate->surplus), left = time + explained - estimate->owed;
	nanos seeking = CLAMP(left, 0, estimate->allowance);
	estimate->allowance -= seeking;
	estimate->surplus += MAX(left, 0) - seeking - explained;
	estimate->owed = CLAMP(-left, 0, owed_max);
	return seeking;
}

/* Reads */

/* A new segment has no `end`. */
static struct read_segment *segment_ending_at(struct seek_time *estimate, uint64_t block)
{
	for (unsigned index = 0; index < SEGMENTS_KEPT; index++)
		if (estimate->segments[index].end == block)
			return &estimate->segments[index];
	struct read_segment *oldest = &estimate->segments[estimate->segment_count++ % SEGMENTS_KEPT];
	estimate->current = estimate->current == oldest ? NULL : estimate->current;
	*oldest = (struct read_segment){0};
	return oldest;
}

/*
 * A read comes back to a stream that the head had no time to spare for. Any drive may have a little of it, and may lack
 * the end of a long one. So a short hit proves nothing, and neither does a long miss.
 */
static void score_read_ahead(struct seek_time *estimate, const struct slice *slice, bool hit)
{
	const uint64_t telling = BLOCKS_IN(128 * KIB);
	int change = hit ? slice->blocks >= telling : -(slice->blocks <= telling);
	estimate->read_ahead_score = CLAMP(estimate->read_ahead_score + change, 0, READ_AHEAD_SCORE_MAX);
}

/*
 * The head has left the current segment, and `time` has passed until its next transfer. Some drives first read on for a
 * stream. Then we count what such a move usually takes, and the rest only if the stream comes back for it. For a queued
 * read that is measured on its peers. For a lone one we have only the model, so the drive must have shown the habit.
 */
static nanos leave_segment(struct seek_time *estimate, struct motion motion, bool alone, bool forward, nanos time)
{
	struct read_segment *left = estimate->current;
	left->departure = MAX(time, 0);
	if (!left->sequential || left->idle >= motion.revolution) {
		estimate->queued_access += alone ? 0 : (time - estimate->queued_access) / QUEUED_SAMPLES;
		estimate->peers += !alone && estimate->peers < QUEUED_SAMPLES;
		return time;
	}
	bool has_peers = !alone && motion.seeks && estimate->peers;
	estimate->peers -= has_peers;
	if (!estimate->read_ahead_score && !has_peers)
		return time;
	if (forward && !motion.seeks)
		return time - CLAMP(time, 0, motion.access);
	nanos usual = has_peers ? estimate->queued_access : motion.access;
	left->withheld = MIN(time - usual, READ_AHEAD_REVOLUTIONS_MAX * motion.revolution);
	return time - left->withheld;
}

/* A read that was quicker than its transfer takes back no more than reading it ahead can have been taken for. */
static nanos limit_refund(struct seek_time *estimate, struct read_segment *segment, nanos refund)
{
	nanos counted = MIN(refund, segment->departure);
	segment->departure -= counted;
	return MIN(refund, counted + estimate->surplus);
}

static nanos time_of_read(struct seek_time *estimate, const struct slice *slice, struct motion motion, nanos took,
			  bool alone, bool hit)
{
	struct read_segment *segment = segment_ending_at(estimate, slice->block);
	bool moves = segment != estimate->current;
	nanos read_while_idle = MIN(segment->idle, motion.transfer);
	nanos time = took - motion.transfer + read_while_idle;
	if (moves && segment->sequential && segment->departure && segment->idle < instant)
		score_read_ahead(estimate, slice, hit || (alone && time < 0));
	segment->idle -= read_while_idle;
	if (hit || (alone && time < 0))
		time = -limit_refund(estimate, segment, MAX(-time, 0));
	segment->sequential = segment->end;
	segment->end = slice->block + slice->blocks;
	if (hit && segment->withheld) {
		segment->withheld += time;
		return 0;
	}
	if (hit)
		return time;
	time += segment->withheld;
	estimate->allowance += MAX(segment->withheld, 0);
	if (read_while_idle == motion.transfer) {
		/* The drive stopped reading ahead somewhere within this read. */
		time = CLAMP(moves ? motion.access : motion.revolution / 2, took - motion.transfer, took);
		estimate->allowance += motion.revolution;
	} else if (moves && estimate->current && !estimate->unflushed) {
		time = leave_segment(estimate, motion, alone, slice->block > estimate->head, time);
	}
	*segment = (struct read_segment){segment->end, segment->sequential};
	estimate->head = segment->end;
	estimate->current = segment;
	return time;
}

/* Writes */

/* Any device without a platter is as quick as a journal, and so it counts only on one that has shown seeks. */
static bool has_journal(const struct seek_time *estimate, const struct sched *sched)
{
	return sched->model.calibrated && (sched->pacer.journals || estimate->too_quick);
}

static void note_short_write(struct seek_time *estimate, const struct model *model, const struct slice *slice,
			     struct motion motion)
{
	estimate->cached.transfers += motion.transfer;
	for (uint64_t *end = estimate->write_ends; end < estimate->write_ends + WRITE_ENDS_KEPT; end++) {
		if (*end == slice->block) {
			*end += slice->blocks;
			return;
		}
	}
	nanos next_track = (nanos)(model->spec.seek_track * (double)SECOND);
	estimate->write_ends[estimate->write_end_count++ % WRITE_ENDS_KEPT] = slice->block + slice->blocks;
	if (!estimate->cached.count++)
		estimate->cached.began = slice->start;
	estimate->cached.least += MIN(motion.access, next_track);
	estimate->cached.seeks += motion.seeks ? motion.access - motion.revolution / 2 : MIN(motion.access, next_track);
}

static nanos time_of_write(struct seek_time *estimate, const struct model *model, const struct slice *slice,
			   struct motion motion, nanos took)
{
	/* Even the next block is a revolution away if the drive has run out of work. */
	if (!motion.access && slice->alone)
		estimate->allowance += motion.revolution;
	if (motion.transfer < motion.revolution / 16)
		note_short_write(estimate, model, slice, motion);
	estimate->head = slice->block + slice->blocks;
	estimate->current = NULL;
	estimate->unflushed = true;
	return took - motion.transfer;
}

/* What goes to a journal has its transfer later, so all of such a flush is overhead. */
static nanos time_of_flush(struct seek_time *estimate, const struct sched *sched, nanos took, nanos now)
{
	nanos least = estimate->cached.least + estimate->cached.transfers;
	if (estimate->cached.count >= JOURNAL_SAMPLES &&
	    now - estimate->cached.began - sched->pacer.flush < least * 2 / 3)
		estimate->too_quick = true;
	else if (estimate->cached.count >= JOURNAL_SAMPLES && took - sched->pacer.flush > least)
		estimate->too_quick = false;
	estimate->allowance += model_revolution(&sched->model) + sched->pacer.flush;
	if (has_journal(estimate, sched)) {
		took += estimate->cached.transfers;
		estimate->journalled.count += estimate->cached.count;
		estimate->journalled.seeks += estimate->cached.seeks;
	}
	estimate->cached = (struct short_writes){0};
	estimate->unflushed = false;
	return took;
}

/* With n writes left to choose from, the drive waits for about 1/n of a revolution. */
static nanos empty_journal(struct seek_time *estimate, const struct model *model)
{
	struct short_writes writes = estimate->journalled;
	estimate->journalled = (struct short_writes){0};
	memset(estimate->write_ends, 0, sizeof estimate->write_ends);
	return writes.seeks + (nanos)((double)model_revolution(model) * log(writes.count + 1));
}

nanos seek_time_of_command(struct seek_time *estimate, const struct sched *sched, const struct slice *slice, nanos took,
			   nanos now)
{
	nanos time;
	if (slice->op == DISK_FLUSH) {
		time = time_of_flush(estimate, sched, took, now);
	} else {
		struct motion motion = motion_of(estimate, &sched->model, slice);
		bool alone = slice->alone && !sched_in_flight(sched);
		bool hit = now - slice->start < MAX(motion.transfer / 2, instant);
		estimate->allowance += motion.access ? motion.access + motion.revolution / 2 : 0;
		time = slice->op == DISK_READ ? time_of_read(estimate, slice, motion, took, alone, hit)
					      : time_of_write(estimate, &sched->model, slice, motion, took);
	}
	nanos seeking = settle(estimate, time);
	if (!estimate->unflushed)
		estimate->allowance = 0;
	return seeking;
}

nanos seek_time_of_pause(struct seek_time *estimate, const struct sched *sched, nanos writing, nanos resting)
{
	/* A drive with a journal keeps short writes in its cache until the flush. */
	if (has_journal(estimate, sched))
		writing = CLAMP(estimate->owed - estimate->cached.transfers, 0, writing);
	nanos seeking = settle(estimate, writing);
	if (!resting)
		return seeking;
	if (estimate->unflushed && !has_journal(estimate, sched))
		estimate->owed = MAX(estimate->owed - resting, 0);
	if (estimate->current)
		estimate->current->idle += resting;
	estimate->allowance = estimate->surplus = 0;
	nanos later = resting >= long_rest ? empty_journal(estimate, &sched->model) : 0;
	return seeking + MIN(later, resting);
}

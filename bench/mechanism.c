#include "mechanism.h"

#include "base/base.h"

#include <math.h>

/* Background work goes in steps, so that a new command can interrupt it. */
static const uint64_t lookahead_step = 64 * KIB, destage_step = 1 * MIB;
static const uint64_t segment_size = 4 * MIB;
/*
 * A drive with a journal defers writes up to `short_write`. They go to their places when no command has come for
 * `deferral`, or when the cache is full.
 */
static const uint64_t short_write = 64 * KIB;
static const double deferral = 0.05;

static const struct drive_spec specs[] = {
	{"desktop", 2000398934016, 60.0 / 7200, 200e6, 100e6, 1.0e-3, 8.5e-3, 18e-3, 16 * MIB, 2 * MIB, 0, 0.05, 32,
	 DIRTY_EXTENTS, .spin_up = 4},
	{"laptop", 500107862016, 60.0 / 5400, 70e6, 35e6, 2.0e-3, 12e-3, 22e-3, 4 * MIB, 1 * MIB, 0, 0.05, 32,
	 DIRTY_EXTENTS, .spin_up = 4},
	{"nearline", 16000900661248, 60.0 / 7200, 260e6, 120e6, 0.7e-3, 8.0e-3, 16e-3, 32 * MIB, 2 * MIB, 2 * MIB, 0.05,
	 32, DIRTY_EXTENTS, .spin_up = 15},
	{"budget", 2000398934016, 60.0 / 7200, 150e6, 75e6, 2.0e-3, 12.2e-3, 24e-3, 16 * MIB, 2 * MIB, 0, 0.05, 6, 4,
	 1e-3, 8e-3, .spin_up = 6},
	{"datacenter", 8001563222016, 60.0 / 7200, 265e6, 128e6, 0.6e-3, 7.7e-3, 15e-3, 80 * MIB, 2 * MIB, 2 * MIB,
	 0.012, 32, 1000, .flush = 9.5e-3, .spin_up = 15, .journal_entry = 80e-6},
	{"uncached", 2000398934016, 60.0 / 7200, 200e6, 100e6, 1.0e-3, 8.5e-3, 18e-3, 16 * MIB, 2 * MIB, 0, 0.05, 32,
	 DIRTY_EXTENTS, .spin_up = 4, .write_through = true},
	{"ssd", 250059350016, 0, 500e6, 500e6, 0, 0, 0, 16 * MIB, 0, 0, 0.05, 32, DIRTY_EXTENTS, 80e-6, 1e-3},
};

const struct drive_spec *drive_spec_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(specs); i++)
		if (strcmp(specs[i].name, name) == 0)
			return &specs[i];
	return NULL;
}

void drive_init(struct drive *drive, const struct drive_spec *spec, void (*complete)(struct command *))
{
	memset(drive, 0, sizeof *drive); /* too large for a temporary on the stack */
	drive->spec = *spec;
	drive->complete = complete;
	TAILQ_INIT(&drive->queue);
}

static double positioning_time(const struct drive *drive, uint64_t to)
{
	return drive_positioning_time(&drive->spec, drive->head, to, drive->free_at);
}

static void begin_transfer(struct drive *drive, int media, uint64_t start, uint64_t end)
{
	double positioning = positioning_time(drive, start);
	double transfer = drive_stream_time(&drive->spec, start, end);
	if (drive_seek_time(&drive->spec, drive->head, start) > 0) {
		drive->stats.seeks++;
		drive->stats.seek_bytes += MAX(start, drive->head) - MIN(start, drive->head);
	}
	drive->stats.positioning += positioning;
	drive->stats.transfer += transfer;
	drive->media = media;
	drive->transfer = (struct span){start, end, 0};
	drive->free_at += positioning + transfer;
	drive->head = end;
}

/* Cache */

static struct span *span_holding(struct span *spans, int count, uint64_t offset)
{
	for (int i = 0; i < count; i++)
		if (spans[i].start <= offset && offset < spans[i].end)
			return &spans[i];
	return NULL;
}

static uint64_t first_uncached(struct drive *drive, const struct command *read)
{
	uint64_t offset = read->start;
	for (struct span *span; offset < read->end; offset = span->end) {
		span = span_holding(drive->segments, READ_SEGMENTS, offset);
		if (!span)
			span = span_holding(drive->dirty, drive->dirty_count, offset);
		if (!span)
			break;
	}
	return offset;
}

/* The segment that ends at `offset`, else the least recently used one, emptied. */
static struct span *segment_continuing(struct drive *drive, uint64_t offset)
{
	struct span *oldest = drive->segments;
	for (struct span *span = drive->segments; span < drive->segments + READ_SEGMENTS; span++) {
		if (span->end == offset)
			return span;
		if (span->stamp < oldest->stamp)
			oldest = span;
	}
	*oldest = (struct span){offset, offset, 0};
	return oldest;
}

void drive_forget_reads(struct drive *drive)
{
	for (struct span *span = drive->segments; span < drive->segments + READ_SEGMENTS; span++)
		span->start = span->end;
	drive->must_reach = drive->may_reach = 0;
}

static bool absorbs(const struct span *span, const struct command *write)
{
	return span->end == write->start || (span->deferred && span->start <= write->start && write->end <= span->end);
}

/* Accounts for a write that has made a deferred span `added` bytes longer. A long write or span is not deferred. */
static void defer_write(struct drive *drive, struct span *span, uint64_t bytes, uint64_t added)
{
	drive->deferred_bytes += added;
	span->deferred = bytes <= short_write && span->end - span->start < destage_step;
	if (span->deferred) {
		drive->unjournalled_writes++;
		drive->unjournalled_bytes += bytes;
	} else {
		drive->deferred_bytes -= span->end - span->start;
	}
}

static bool cache_write(struct drive *drive, const struct command *write, double now)
{
	if (drive->dirty_bytes + (write->end - write->start) > drive->spec.write_cache)
		return false;
	struct span *span = drive->dirty, *last = drive->dirty + drive->dirty_count;
	bool journals = drive->spec.journal_entry > 0;
	while (span < last && !absorbs(span, write))
		span++;
	if (span == last) {
		if (drive->dirty_count == (journals ? JOURNALLED_EXTENTS : DIRTY_EXTENTS))
			return false;
		drive->dirty[drive->dirty_count++] = (struct span){write->start, write->start, now, journals};
	}
	uint64_t added = write->end - MIN(write->end, span->end);
	span->end += added;
	drive->dirty_bytes += added;
	if (span->deferred)
		defer_write(drive, span, write->end - write->start, added);
	drive->unflushed = drive->spec.flush > 0;
	return true;
}

static bool overlaps(const struct span *span, const struct command *command)
{
	return span->start < command->end && command->start < span->end;
}

static bool on_platter(const struct drive *drive, const struct command *write)
{
	for (int index = 0; index < drive->dirty_count; index++)
		if (overlaps(&drive->dirty[index], write))
			return false;
	return drive->media != MEDIA_WRITING || !overlaps(&drive->transfer, write);
}

static void end_transfer(struct drive *drive)
{
	if (drive->media == MEDIA_WRITING) {
		drive->dirty_bytes -= drive->transfer.end - drive->transfer.start;
	} else if (drive->media == MEDIA_READING) {
		struct span *stream = drive->stream;
		stream->end = drive->transfer.end;
		stream->stamp = drive->free_at;
		if (stream->end - stream->start > segment_size)
			stream->start = stream->end - segment_size;
	}
	drive->media = MEDIA_IDLE;
}

/* Queue. A flush is not a queued command on SATA: it waits for all before it and holds all after it. */

static bool try_finish(struct drive *drive, struct command *command, bool *writes_wait, double now)
{
	switch (command->kind) {
	case COMMAND_FLUSH:
		return command == TAILQ_FIRST(&drive->queue) && drive->dirty_bytes == drive->deferred_bytes &&
		       !drive->unflushed && now >= drive->flushed_at;
	case COMMAND_WRITE:
		if (drive->spec.write_through) {
			command->accepted = command->accepted || cache_write(drive, command, now);
			bool done = command->accepted && on_platter(drive, command);
			*writes_wait |= !done;
			return done;
		}
		*writes_wait = *writes_wait || !cache_write(drive, command, now);
		return !*writes_wait;
	case COMMAND_READ:
		if (first_uncached(drive, command) < command->end)
			return false;
		if (drive->stream && span_holding(drive->stream, 1, command->start))
			drive->may_reach = MIN(command->end + drive->spec.lookahead_idle, drive->spec.capacity);
		return true;
	}
	return false;
}

/* Completes what the cache can answer. Returns whether the host waits for dirty data to leave. */
static bool finish_commands(struct drive *drive, double now)
{
	bool writes_wait = false;
	for (struct command *command = TAILQ_FIRST(&drive->queue), *next; command; command = next) {
		next = TAILQ_NEXT(command, link);
		if (try_finish(drive, command, &writes_wait, now)) {
			TAILQ_REMOVE(&drive->queue, command, link);
			drive->last_command = fmax(drive->last_command, now);
			drive->complete(command);
		} else if (command->kind == COMMAND_FLUSH) {
			return true;
		}
	}
	return writes_wait;
}

static double aged_cost(const struct drive *drive, uint64_t offset, double since)
{
	return positioning_time(drive, offset) - drive->spec.aging * (drive->free_at - since);
}

static struct command *cheapest_read(struct drive *drive, double *cost)
{
	struct command *command, *best = NULL;
	int seen = 0;
	TAILQ_FOREACH (command, &drive->queue, link) {
		if (command->kind == COMMAND_FLUSH || seen == drive->spec.reads_seen)
			break;
		if (command->kind != COMMAND_READ)
			continue;
		seen++;
		double its = aged_cost(drive, first_uncached(drive, command), command->arrival);
		if (!best || its < *cost)
			best = command, *cost = its;
	}
	return best;
}

static struct span *cheapest_dirty(struct drive *drive, bool deferred_too, double *cost)
{
	struct span *best = NULL;
	int seen[2] = {0};
	for (struct span *span = drive->dirty; span < drive->dirty + drive->dirty_count; span++) {
		if ((span->deferred && !deferred_too) || seen[span->deferred]++ >= drive->spec.writes_seen)
			continue;
		double its = aged_cost(drive, span->start, span->deferred ? drive->free_at : span->stamp);
		if (!best || its < *cost)
			best = span, *cost = its;
	}
	return best;
}

static void begin_read(struct drive *drive, const struct command *read)
{
	uint64_t start = first_uncached(drive, read);
	drive->stream = segment_continuing(drive, start);
	bool sequential = drive->stream->start < start;
	drive->must_reach = sequential ? MIN(read->start + drive->spec.lookahead_stream, drive->spec.capacity) : 0;
	drive->may_reach = MIN(read->end + drive->spec.lookahead_idle, drive->spec.capacity);
	begin_transfer(drive, MEDIA_READING, start, read->end);
}

static void begin_destage(struct drive *drive, struct span *span)
{
	drive->stream = NULL;
	drive->deferred_bytes -= span->deferred ? span->end - span->start : 0;
	begin_transfer(drive, MEDIA_WRITING, span->start, MIN(span->end, span->start + destage_step));
	span->start = drive->head;
	span->stamp = drive->free_at;
	if (span->start == span->end)
		memmove(span, span + 1, (size_t)(drive->dirty + --drive->dirty_count - span) * sizeof *span);
}

static bool look_ahead(struct drive *drive, uint64_t reach)
{
	if (!drive->stream || drive->head >= reach)
		return false;
	begin_transfer(drive, MEDIA_READING, drive->head, MIN(reach, drive->head + lookahead_step));
	return true;
}

static bool begin_flush(struct drive *drive)
{
	const struct command *first = TAILQ_FIRST(&drive->queue);
	if (!first || first->kind != COMMAND_FLUSH || drive->dirty_bytes > drive->deferred_bytes || !drive->unflushed)
		return false;
	double cost = drive->spec.flush + (double)drive->unjournalled_writes * drive->spec.journal_entry +
		      (double)MIN(drive->unjournalled_bytes, drive->deferred_bytes) / drive->spec.outer_rate;
	drive->unflushed = false;
	drive->unjournalled_writes = drive->unjournalled_bytes = 0;
	drive->stats.positioning += cost;
	drive->flushed_at = drive->free_at += cost;
	return true;
}

/* Shortest access time first; reads go before dirty data unless the host waits for that. */
static bool begin_next(struct drive *drive, bool writes_wait, double now)
{
	if (begin_flush(drive) || look_ahead(drive, drive->must_reach))
		return true;
	double read_cost = 0, dirty_cost = 0;
	struct command *read = cheapest_read(drive, &read_cost);
	const struct command *first = TAILQ_FIRST(&drive->queue);
	bool rests = !first && drive->deferred_bytes && now >= drive->last_command + deferral;
	if (rests && drive->dirty_bytes == drive->deferred_bytes)
		drive->free_at = fmax(drive->free_at, drive->last_command + deferral);
	bool needs_room = writes_wait && first && first->kind != COMMAND_FLUSH;
	struct span *dirty = cheapest_dirty(drive, rests || needs_room, &dirty_cost);
	if (read && !(dirty && writes_wait && dirty_cost < read_cost))
		begin_read(drive, read);
	else if (dirty)
		begin_destage(drive, dirty);
	else
		return look_ahead(drive, drive->may_reach);
	return true;
}

/* Standby */

/* The mechanism has had nothing to do since `free_at`. */
static void rest_until(struct drive *drive, double now)
{
	double from = drive->asleep ? drive->free_at : fmax(drive->free_at, drive->last_command + drive->standby);
	drive->asleep |= drive->standby > 0 && drive->spec.spin_up > 0 && from < now;
	if (drive->asleep)
		drive->stats.asleep += now - from;
	drive->free_at = now;
}

void drive_set_standby(struct drive *drive, double seconds, double now)
{
	drive_advance(drive, now);
	drive->standby = seconds;
	drive->last_command = fmax(drive->last_command, now);
}

void drive_spin_down(struct drive *drive, double now)
{
	drive_advance(drive, now);
	drive->asleep |= drive->spec.spin_up > 0 && drive->free_at <= now;
}

static void spin_up(struct drive *drive)
{
	drive->asleep = false;
	drive->stats.spin_ups++;
	drive->last_command = drive->free_at += drive->spec.spin_up;
}

double drive_advance(struct drive *drive, double now)
{
	while (drive->free_at <= now) {
		end_transfer(drive);
		if (!begin_next(drive, finish_commands(drive, drive->free_at), now)) {
			rest_until(drive, now);
			break;
		}
	}
	finish_commands(drive, now);
	return TAILQ_EMPTY(&drive->queue) ? 0 : drive->free_at;
}

void drive_submit(struct drive *drive, struct command *command, double now)
{
	drive_advance(drive, now);
	if (drive->asleep)
		spin_up(drive);
	drive->last_command = fmax(drive->last_command, now);
	struct drive_stats *stats = &drive->stats;
	uint64_t length = command->end - command->start;
	if (command->kind == COMMAND_READ) {
		stats->reads++;
		stats->bytes_read += length;
		stats->cache_hits += first_uncached(drive, command) >= command->end;
	} else if (command->kind == COMMAND_WRITE) {
		stats->writes++;
		stats->bytes_written += length;
	} else {
		stats->flushes++;
	}
	command->arrival = now;
	command->accepted = false;
	TAILQ_INSERT_TAIL(&drive->queue, command, link);
	drive_advance(drive, now);
}

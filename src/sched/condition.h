/*
 * What a disk has been like lately: where it has failed, and how much slower than its model it has read. It is kept in
 * memory only. hindrance.h turns it into advice for those who can choose between disks.
 */
#pragma once

#include "disk/disk.h"

/* Single bad sectors are normal. A disk that fails in so many places within a day is sick. */
enum { SICK_FAILURES = 8 };

/* Zero is a disk with no past. */
struct condition {
	struct failed_place {
		enum disk_op op;
		uint64_t first, end; /* `end` is 0 if the entry is unused */
		nanos time;
	} failures[SICK_FAILURES];
	bool condemned; /* it counts as sick whatever it does from now on */
	nanos excess, excess_at;
	nanos slow_until; /* when its last slow command is forgotten */
};

/* Report only errors of the medium, not outages. A place that fails again and again counts once. */
void condition_note_failure(struct condition *condition, enum disk_op op, uint64_t block, uint32_t blocks, nanos now);
bool condition_is_sick(const struct condition *condition, nanos now);

/* A command has had no answer for seconds. Like a failure, that counts against the disk for a day. */
void condition_note_slow(struct condition *condition, nanos now);
bool condition_was_slow_lately(const struct condition *condition, nanos now);

/* `took` is the time that the disk spent on a command, and `expected` what its model gives. */
void condition_note_time(struct condition *condition, nanos took, nanos expected, nanos now);
/* How much longer than modelled a command is likely to take; 0 for a healthy disk. It fades, so the disk is tried
 * again. */
nanos condition_excess(const struct condition *condition, nanos now);

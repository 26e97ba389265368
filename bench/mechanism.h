/* Timing model of one SATA hard disk or SSD: it decides when a command is done and holds no data. */
#pragma once

#include "disk/drive.h"

#include <sys/queue.h>

enum { READ_SEGMENTS = 32, DIRTY_EXTENTS = 128, JOURNALLED_EXTENTS = 5400 };

enum command_kind { COMMAND_READ, COMMAND_WRITE, COMMAND_FLUSH };

struct command {
	TAILQ_ENTRY(command) link;
	enum command_kind kind;
	uint64_t start, end;
	double arrival;
	bool accepted; /* a write that waits for the platter */
};

struct drive_stats {
	uint64_t reads, writes, flushes, bytes_read, bytes_written, cache_hits, seeks, spin_ups;
	uint64_t seek_bytes; /* the distance of those seeks */
	double positioning, transfer;
	double asleep; /* up to the last drive_advance */
};

struct span {
	uint64_t start, end;
	double stamp;
	bool deferred; /* short writes that a flush puts in the journal, and not in their place */
};

struct drive {
	struct drive_spec spec;
	struct drive_stats stats;
	void (*complete)(struct command *);

	TAILQ_HEAD(, command) queue;
	struct span segments[READ_SEGMENTS];
	struct span dirty[JOURNALLED_EXTENTS];
	int dirty_count;
	uint64_t dirty_bytes, deferred_bytes;
	uint64_t unjournalled_writes, unjournalled_bytes; /* deferred since the last flush */
	bool unflushed;
	double flushed_at;

	/* It stops spinning `standby` after its last command, or with 0 only when told. Any command starts it again. */
	double standby, last_command;
	bool asleep;

	/* The transfer under way ends at `free_at`, with the head at `head`. */
	enum { MEDIA_IDLE, MEDIA_READING, MEDIA_WRITING } media;
	struct span transfer;
	double free_at;
	uint64_t head;

	/* Look-ahead fills `stream` up to `must_reach`, and while idle up to `may_reach`. */
	struct span *stream;
	uint64_t must_reach, may_reach;
};

/* desktop, laptop, nearline, budget, datacenter, uncached or ssd; else NULL */
const struct drive_spec *drive_spec_named(const char *name);

void drive_init(struct drive *drive, const struct drive_spec *spec, void (*complete)(struct command *));
void drive_submit(struct drive *drive, struct command *command, double now);
void drive_forget_reads(struct drive *drive);				 /* empties its read cache */
void drive_set_standby(struct drive *drive, double seconds, double now); /* as hdparm -S */
void drive_spin_down(struct drive *drive, double now);			 /* as hdparm -y; ignored while it has work */

/* Runs the mechanism up to `now`. Returns when to call again, or 0 if no command waits. */
double drive_advance(struct drive *drive, double now);

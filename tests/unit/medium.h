/*
 * A disk in memory, for tests. A `medium` is the hardware: its blocks, its volatile write cache and its faults. It
 * outlives the `struct disk` that a daemon opens on it. It works under either runtime, with the lock held.
 *
 * A copy of a medium is cheap, and is what the daemon would leave if it were killed at that moment. Cut the copy's
 * power, and it is what a power cut would leave. So one run can be cut at every step, from `observer`.
 */
#pragma once

#include "disk/disk.h"
#include "mechanism.h"
#include "simulation.h"
#include "sparse.h"

struct medium_counters {
	uint64_t reads, writes, flushes, blocks_read, blocks_written, errors;
	uint64_t seeks;	   /* of the drive, if the medium has one */
	uint64_t spin_ups; /* likewise */
	nanos busy;	   /* likewise: the time that it spent positioning and transferring */
	nanos positioning; /* likewise: the first part of that */
	uint64_t discards, blocks_discarded;
	uint64_t power_commands; /* questions about its power mode, and orders to spin down */
	uint64_t wakeups;	 /* commands after ten seconds or more of rest */
	nanos awake;		 /* time up to the last command, less what such rests had beyond ten seconds */
};

/* Every command that this process has sent to any medium, with its time. */
extern struct command_digest {
	uint64_t commands, hash;
} command_digest;

enum fault {
	FAULT_UNREADABLE, /* until it is written again, as when a drive remaps a sector */
	FAULT_BROKEN,	  /* reads and writes fail */
	FAULT_NO_ROOM,	  /* writes fail, as when the storage under an image is full */
};

struct medium {
	/* A test may change these. */
	char name[32];
	uint64_t blocks;
	const struct drive_spec *drive; /* from the next opening; NULL: each command takes a seeded, brief time */
	uint64_t partition_start_bytes; /* on the drive */
	uint32_t optimal_blocks;	/* from the next opening */
	uint64_t whole_disk; /* from the next opening: media with the same, unless 0, are partitions of one */
	bool erratic;	     /* without a drive: now and then a command takes long, and others overtake it */
	bool dead;	     /* every command fails */
	bool flushes_fail;
	nanos read_delay, failure_delay;     /* added to each read, and to each command that meets a fault */
	bool solid_state;		     /* from the next opening; so is a medium whose drive is the SSD */
	bool refuses_power_commands;	     /* as a loop device does, and any medium without a drive */
	uint64_t cut_at_flush, cut_at_write; /* when its counter reaches this, the medium loses power and is dead */
	/* Called when a command is about to take effect and complete. It must not sleep. */
	void (*observer)(void *context, struct medium *, const struct disk_command *);
	void *observer_context;
	struct medium_counters counters;

	struct sparse visible, durable;
	struct bytes cached; /* the writes that make the difference, oldest first */
	uint64_t destaged;   /* how many went before those */
	struct bytes faults;
	struct dice dice;
	struct list in_flight;
	bool open, hung;
	struct simulated *opened;
	nanos standby, asleep;
};

/* All zeros. A drive that is too small is stretched to fit. */
struct medium *medium_create(uint64_t bytes, const struct drive_spec *drive, uint64_t seed);
void medium_free(struct medium *medium);
struct disk *medium_open(struct medium *medium, struct runtime *runtime); /* one at a time */

/* Sleep, for a medium with a drive. It is awake when it is opened, and `counters.spin_ups` counts how often it woke. */
void medium_set_standby(struct medium *medium, nanos idle); /* the drive's own timer, as hdparm -S; 0 for none */
void medium_spin_down(struct medium *medium);		    /* as hdparm -y, while it is open and has no work */
bool medium_is_asleep(struct medium *medium);
nanos medium_time_asleep(struct medium *medium); /* in all, while it was open */

/* The write cache survives, with some of the writes in flight. Faults are copied; death and the observer are not. */
struct medium *medium_copy(const struct medium *medium, uint64_t seed);
/* Unflushed writes are kept, lost, reordered or torn between sectors, by the medium's seed. */
void medium_cut_power(struct medium *medium);
void medium_lose_cache(struct medium *medium); /* a power cut that loses all of them */
void medium_tear_cache(struct medium *medium); /* one that tears all of them */

/*
 * A hung medium answers nothing. When the hang ends, its commands take effect as if nothing had happened: with whatever
 * their buffers hold by then. It is a failed assertion if the data of a write has changed meanwhile.
 */
void medium_hang(struct medium *medium, bool hung);

void medium_add_fault(struct medium *medium, uint64_t block, uint64_t blocks, enum fault fault);
void medium_clear_faults(struct medium *medium);

/* Behind the daemon's back: instant, durable, and not counted. */
void medium_peek(const struct medium *medium, uint64_t block, void *bytes);
void medium_poke(struct medium *medium, uint64_t block, const void *bytes);
void medium_flip_bit(struct medium *medium, uint64_t block, unsigned bit);

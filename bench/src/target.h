/*
 * The directory under test. Experiments work in a folder of their own inside it. When the program ends, however it
 * ends, the folder goes, and the mount's options and the emulated disks' timing are as they were.
 */
#pragma once

#include "bench.h"

struct target {
	const char *directory;
	char *workspace;
	bool platterfs;
};

extern struct target target;

void target_open(void);	 /* the first operand */
void target_clear(void); /* empties the workspace */

/* Set-up is not measured, so emulated disks (--control) skip their timing for it. */
void target_timing(bool on);
/* The emulated disks spin down when they have been idle for so long; with 0, never. */
void target_standby(unsigned seconds);
void target_sync(void); /* everything is durable */
/* Ends set-up: no cache holds the workspace's data any more, and timing is on. */
void target_go_cold(void);
/* The same for metadata too, if there is a --mount-command. Returns the seconds that mounting took, or NAN. */
double target_remount(void);
/* Kills the daemon first, so that the mount has to recover. */
double target_crash_and_remount(void);

/* What the disks have done so far. NAN stands for what this filesystem does not tell. */
struct meter {
	double seconds, busy_seconds;
	double commands, bytes_read, in_flight;
	double seeks, seek_bytes;
	double disks;
	double spin_ups, asleep_seconds; /* 0 if it does not tell */
	double processor_seconds;	 /* of this program and of the daemon */
};

struct meter meter_read(void);
struct meter meter_since(const struct meter *start);

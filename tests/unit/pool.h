/* A machine with a few files on small disks, which can be plugged in, added and removed. */
#pragma once

#include "machine.h"
#include "maint/defrag.h"
#include "maint/devices.h"
#include "maint/migrate.h"
#include "repair/scrub.h"

#define DISK_BYTES DEVICE_BYTES_MIN

enum { POOL_FILES = 12 };

struct name {
	char text[16];
};

/* File n is named by its number, and has the pattern n + 1. */
struct name pool_name(unsigned number);
uint64_t pool_file_bytes(unsigned number);
struct machine *pool_start(struct plan plan); /* with POOL_FILES synced files */
void pool_expect(struct machine *machine);
void pool_stop(struct machine *machine); /* unmounts, and checks the volume */

/* A bit for each device that this copy of the file has blocks on. */
unsigned copy_devices(struct machine *machine, const char *path, unsigned copy);
unsigned devices_of(struct machine *machine, const char *path); /* the first copy's */
/* A file that got its disk in a directory of its own, so that such files spread over the pool. */
void make_apart(struct machine *machine, const char *path, uint64_t tag, uint64_t bytes);
/* A synced file that is pinned to the device. */
void make_on(struct machine *machine, const char *path, unsigned device, uint64_t tag, uint64_t bytes);

struct medium *plug_in(struct machine *machine, uint64_t bytes); /* a blank disk, after the others */
void unplug(struct machine *machine, unsigned index);
MUST_USE int add_disk(struct machine *machine, unsigned index);		/* returns its device number */
MUST_USE int device_remove_missing(struct fs *fs, struct error *error); /* gives up every absent device */
MUST_USE int migrate(struct machine *machine, struct job *job);		/* to its end or a wait for room; closes it */
struct job *begin_removal(struct machine *machine, unsigned device);	/* as far as closing the device */
MUST_USE int drain(struct machine *machine, unsigned device);		/* and removes it */
/* Degraded, with only those disks that have a bit in `disks`. */
MUST_USE int try_mount_with(struct machine *machine, unsigned disks);

struct scrub_outcome {
	struct scrub totals; /* its lists have been freed */
	unsigned file_count, metadata_count, healed;
	struct file_damage files[8];
};

struct scrub_outcome scrub_all(struct machine *machine);

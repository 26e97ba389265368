/*
 * A simulated machine with a mounted volume, and files by name. Whatever returns no error fails the test instead.
 * Paths start at the volume's root, with or without a slash.
 */
#pragma once

#include "medium.h"
#include "mount/mount.h"
#include "unit.h"

enum { MACHINE_DISKS_MAX = 8 };

/* Zero gives one untimed disk of 256 MiB, with the default format and a cache of 32 MiB. */
struct plan {
	uint64_t seed;
	unsigned disks;
	uint64_t disk_bytes;
	const char *drive;     /* as for drive_spec_named: commands take that drive's time, and mkfs calibrates */
	unsigned ssds;	       /* a bit for each disk that is one; with `drive` it takes the SSD's time */
	unsigned copies;       /* of the root, and at least as many mirrors */
	uint32_t keep_seconds; /* of the root */
	uint32_t node_bytes, log_blocks;
	uint64_t table_bytes, cache_bytes;
	bool shuffle;	   /* tasks switch, and commands overtake each other, at random */
	bool all_services; /* otherwise each mount stops the resilverer, the drainer and the learner, for a test to
			      start if it wants them */
	bool threads;	   /* the real runtime instead of a simulation */
};

struct machine {
	struct plan plan;
	struct runtime *runtime;
	struct dice dice;
	struct medium *media[MACHINE_DISKS_MAX]; /* a mount leaves out those that are NULL */
	unsigned disk_count;
	struct fs_options options; /* for the next mount */
	struct fs *fs;		   /* NULL while it is not mounted */
	struct error error;	   /* why the last mount failed */
	struct caller caller;	   /* root */
};

struct machine *machine_create(struct plan plan); /* blank disks */
struct machine *machine_start(struct plan plan);  /* formatted and mounted */
void machine_stop(struct machine *machine);	  /* unmounts if need be, and frees */
/* Lets every hung disk answer, and waits for that. If the volume is not mounted, all disks are closed then. */
void machine_end_hangs(struct machine *machine);
void machine_format(struct machine *machine);
unsigned machine_open_disks(struct machine *machine, struct disk **disks); /* returns how many */
MUST_USE int machine_try_mount(struct machine *machine);
void machine_mount(struct machine *machine);
MUST_USE int machine_try_unmount(struct machine *machine);
void machine_await_catalogues(struct machine *machine); /* until all are current; machine_start does that too */
void machine_unmount(struct machine *machine);
void machine_remount(struct machine *machine); /* so that all caches are cold */

/* A second machine, not mounted, with the disks as a killed daemon would leave them now. Never sleeps. */
struct machine *machine_copy(struct machine *machine);
void machine_cut_power(struct machine *machine); /* of all its disks, while it is not mounted */
/* The same in one of several ways, by the dice. Returns false if the daemon alone was killed. */
bool machine_cut_somehow(struct machine *machine, struct dice *dice);
/* Cuts the power under the mounted volume, and leaves it not mounted. No call may be under way. */
void machine_crash(struct machine *machine);

static inline void fs_statfs(struct fs *fs, struct statvfs *statistics)
{
	fs_statfs_for(fs, 1, statistics);
}

void machine_expect_sound(struct machine *machine); /* the full check finds nothing; not mounted */

struct medium_counters machine_counters(const struct machine *machine); /* summed over the disks */
/* Runs `count` tasks at once, and waits for them all. */
void machine_run(struct machine *machine, unsigned count, void (*run)(struct machine *, unsigned index, void *context),
		 void *context);

/* An inode comes with a reference, for inode_put(&machine->fs->meta, inode). */
MUST_USE int path_find(struct machine *machine, const char *path, struct inode **inode);
bool path_exists(struct machine *machine, const char *path);
uint64_t number_of(struct machine *machine, const char *path);
/* The directory of the last name in the path, and that name. */
MUST_USE int path_parent(struct machine *machine, const char *path, struct inode **directory, const char **name);
MUST_USE int path_create(struct machine *machine, const char *path, uint32_t mode);
MUST_USE int path_remove(struct machine *machine, const char *path); /* a file, or an empty directory */
MUST_USE int path_rename(struct machine *machine, const char *from, const char *to, unsigned flags);
MUST_USE int path_link(struct machine *machine, const char *from, const char *to);

/* As open(2) with O_CREAT, and close(2). */
struct inode *file_open(struct machine *machine, const char *path);
void file_close(struct machine *machine, struct inode *inode);
/* Of any length. They return how many bytes were moved, or the error if none were. */
MUST_USE int64_t file_read(struct machine *machine, struct inode *inode, uint64_t offset, uint64_t bytes, void *buffer);
MUST_USE int64_t file_write(struct machine *machine, struct inode *inode, uint64_t offset, uint64_t bytes,
			    const void *source);
uint64_t file_address(struct machine *machine, struct inode *inode, uint64_t logical); /* of a block that has one */

/* Bytes that depend on `tag` and on their offset. Tag 0 gives zeros, which take no memory on a simulated disk. */
void pattern_fill(void *buffer, uint64_t tag, uint64_t offset, uint64_t bytes);
void pattern_write(struct machine *machine, struct inode *inode, uint64_t tag, uint64_t offset, uint64_t bytes);
void pattern_expect(struct machine *machine, struct inode *inode, uint64_t tag, uint64_t offset, uint64_t bytes);
void file_make(struct machine *machine, const char *path, uint64_t tag, uint64_t bytes); /* does not sync */
/* Leaves the metadata that writing zeros would. A new simulated disk has zeros already, so the blocks need no writing.
 */
void file_pretend(struct machine *machine, struct inode *inode, uint64_t blocks);
void file_expect(struct machine *machine, const char *path, uint64_t tag, uint64_t bytes);

/* What file.c and the other parts of the file back end, file_*.c, share. */
#pragma once

#include "disk/file.h"

#include <liburing.h>

/* A byte range by which platterfs programs lock each other out; see file.c. */
struct file_lock {
	int descriptor; /* -1: none */
	off_t offset;
};

struct file_disk {
	struct disk disk;
	struct runtime *runtime;
	struct file_identity identity;
	int descriptor;		   /* for transfers */
	int claim;		   /* opened with O_EXCL, or -1 */
	struct file_lock locks[2]; /* on the file itself, and on the image behind a loop device */

	struct list waiting, finished; /* commands */
	bool interrupted;
	bool logged_full;
	unsigned refusals;     /* of CHECK POWER MODE, in a row */
	uint64_t own_requests; /* ATA commands that the kernel has counted as reads */

	int hidden_caches[DRIVES_MAX]; /* descriptors of the drives that we must flush ourselves */
	unsigned hidden_cache_count;

	bool has_ring;
	struct io_uring ring;
	int wakeup; /* an eventfd that interrupts the wait for completions */
	bool polling;

	/* Without io_uring, worker tasks make blocking system calls. */
	struct task *workers[DISK_DEPTH];
	unsigned worker_count, in_flight;
	struct waitq work, progress;
	bool closing;
};

static inline struct file_disk *file_of(struct disk *disk)
{
	return CONTAINER_OF(disk, struct file_disk, disk);
}

/* Returns -EBUSY, with a message that says what holds the block device and what to do. */
int file_refuse_busy(const struct file_disk *file, struct error *error);

/* -EUSERS if the volume on this disk belongs to a RAID array, of which the disk is one leg. */
int file_check_not_raid_leg(struct file_disk *file, bool formatting, struct error *error);

/* Fills `hidden_caches`, or sets `ignores_flushes`. */
void file_find_hidden_caches(struct file_disk *file);
int file_flush_hidden_caches(const struct file_disk *file); /* without the lock */
struct disk_power file_ask_power(struct disk *disk);
int file_spin_down(struct disk *disk);

/* Sets `submit`, `collect` and `interrupt`. */
void file_io_start(struct file_disk *file);
void file_io_stop(struct file_disk *file);

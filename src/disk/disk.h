/*
 * A block device as the core sees it: file.h implements it for real disks, and the tests simulate it. One task, the
 * disk's dispatcher (sched/queue.c), submits commands and collects them. All calls are made with the runtime's lock
 * held.
 *
 * A flush makes durable the writes that had completed when it was submitted. A power cut may lose, reorder or tear any
 * other write.
 */
#pragma once

#include "base/runtime.h"
#include "format/format.h"

#include <sys/uio.h>

enum disk_op { DISK_READ, DISK_WRITE, DISK_FLUSH };

enum { DISK_DEPTH = 32 /* commands in flight, at most */ };

struct disk_command {
	struct link link; /* for the back end's use, between submit and collect */
	enum disk_op op;
	uint64_t block;
	uint32_t blocks;
	struct iovec *vectors; /* whole, aligned blocks; at most IOV_MAX */
	int vector_count;
	/* 0, -EIO if the medium may be at fault, or another errno. After an error no part counts as done. */
	int result;
};

/* The state of the whole drive, which other programs may be using too. */
struct disk_power {
	enum { POWER_UNKNOWN, POWER_SPINNING, POWER_STANDBY } mode;
	uint64_t requests; /* reads and writes that it has served; 0 if unknown */
};

enum { DRIVES_MAX = 64 };

/* The physical drives beneath a block device. Empty for an image, which shares its drive with nothing. */
struct drive_set {
	unsigned count;
	uint64_t ids[DRIVES_MAX];
};

struct disk {
	const char *name; /* as the user gave it, for messages */
	dev_t number;	  /* of a block device; 0 for an image */
	uint64_t blocks;
	uint32_t command_blocks_max; /* the kernel splits a longer command, and the drive may then reorder the halves */
	uint32_t optimal_blocks;     /* a write should cover whole multiples of this, as on a RAID; or 0 */
	bool read_only;
	bool solid_state;     /* set before mkfs or device add: the disk joins the volume as an SSD */
	bool held_by_kernel;  /* a fuseblk mount keeps it busy, even after it is closed */
	const char *identity; /* the same for every path to it, as from file_identify; may be NULL */
	bool ignores_flushes; /* it may have a write cache that neither the kernel nor we can flush */
	struct drive_set drives;
	/* For the member record: an absolute path, truncated if need be, and the serial number or "". */
	char path[MEMBER_PATH_MAX + 1], serial[MEMBER_SERIAL_MAX + 1];

	void (*submit)(struct disk *, struct disk_command *);
	/* Sleeps until a command is done, and returns it; or NULL at the deadline or after `interrupt`. */
	struct disk_command *(*collect)(struct disk *, nanos deadline);
	/* Any task may call this. It makes the current `collect` return, or else the next one. */
	void (*interrupt)(struct disk *);
	/* These two may sleep, and are called with no command in flight. Asking does not wake the drive. */
	struct disk_power (*ask_power)(struct disk *);
	int (*spin_down)(struct disk *);
	/* Any task may call this, even with commands in flight. It sleeps. The blocks may hold anything afterwards. */
	int (*discard)(struct disk *, uint64_t block, uint64_t blocks);
	/* Whether the system says that the device is gone. It sends no command, and never sleeps. May be NULL. */
	bool (*has_vanished)(const struct disk *);
	/* Updates `blocks`, for a device that has grown. */
	int (*measure)(struct disk *);
	void (*close)(struct disk *);
};

void disks_close(struct disk **disks, unsigned count);

#define IGNORES_FLUSHES_ADVICE                                                                                        \
	"is on USB and may have a write cache that cannot be flushed, so a power cut can lose synced data; mount it " \
	"as root, or if you did, connect it through another adapter"

/*
 * A bit for `disks[index]` and for each disk that is linked to it by shared drives, directly or through a third disk.
 * So the domains never overlap, and copies in different domains survive any one drive. Entries may be NULL.
 */
uint64_t disks_failure_domain(struct disk *const *disks, unsigned count, unsigned index);

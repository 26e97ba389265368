/*
 * Changing the devices of a mounted volume. Each change takes effect in one checkpoint, and everything that it relies
 * on is durable before that. These functions take the `maintaining` lock, and explain a failure in `error`.
 */
#pragma once

#include "maint/mirror.h"
#include "pool/absence.h"

/* Extends the volume over the space that the device has gained. */
MUST_USE int device_grow(struct fs *fs, unsigned device, struct error *error);

MUST_USE int devices_rename(struct fs *fs, const char *name, struct error *error); /* sets the volume's label */
/* Makes a clone a volume of its own. All its members must work. */
MUST_USE int devices_set_uuid(struct fs *fs, const uint8_t uuid[UUID_BYTES], struct error *error);

struct addition {
	bool calibrate;
	bool force; /* overwrite another filesystem */
	bool erase; /* overwrite even a member of this volume */
	/* Erases the disk's signatures, or refuses if it has one and `force` is false. May be NULL. */
	int (*wipe)(struct runtime *, struct disk *, bool force, struct error *);
	bool members_only; /* refuse a disk that is new */
	bool unverified;   /* take an outdated member back even with data that no checksum vouches for */
	bool returned;	   /* out: the disk was a member */
};

/*
 * Returns the device's number. A member that is missing, has failed or was given up is taken back with its files. A
 * disk that may be a member is never overwritten without `erase`. This owns the disk, and closes it on failure.
 */
MUST_USE int device_add(struct fs *fs, struct disk *disk, struct addition *addition, struct error *error);

/*
 * Only reads. Returns the number of the member that this disk is, and how it fits; or DEVICES_MAX if it is none. Fails
 * if it is in doubt, or cannot be taken back.
 */
MUST_USE int device_examine(struct fs *fs, struct disk *disk, enum member_fit *fit, struct error *error);

/* Takes back a member that has failed, through the disk that is still open. Returns its number. */
MUST_USE int device_revive(struct fs *fs, unsigned device, struct error *error);

/* Restores the wanted number of metadata mirrors. A lone mirror gets a second copy of the tree instead. */
MUST_USE int device_restore_mirror(struct fs *fs, struct error *error);

/* Durably closes the device to new data, or opens it again. Its files and its metadata stay. */
MUST_USE int device_set_draining(struct fs *fs, unsigned device, bool draining, struct error *error);

/* Drains a device that keeps failing, marks it so, and moves its metadata if another device can take that. */
MUST_USE int device_condemn(struct fs *fs, unsigned device, struct error *error);

/*
 * Closes the device, and does without it, in later mounts too, until it is added again. Nothing more is written to it.
 * Unless `force` is set, that is refused if some data would have no copy on a working disk.
 */
MUST_USE int device_take_offline(struct fs *fs, unsigned device, bool force, struct error *error);

/* Durably marks a device that is being removed, so that this does not erase it. */
MUST_USE int device_keep_unerased(struct fs *fs, unsigned device, struct error *error);

/*
 * The start and the end of a removal; migrate.h moves the files in between. The start checks that the other devices
 * have room, closes this one to new data, and moves its metadata. The end returns -EAGAIN unless the device is empty,
 * and otherwise erases its labels, unless it is marked, and closes its disk.
 */
MUST_USE int device_begin_removal(struct fs *fs, unsigned device, struct error *error);
MUST_USE int device_end_removal(struct fs *fs, unsigned device, struct error *error);
/* -ENODEV if the device has been given up since its removal began. Its number may be a new disk's by now. */
MUST_USE int device_check_leaving(const struct fs *fs, unsigned device, struct error *error);

/*
 * Gives up these devices, a bit for each, which must be missing or have failed. The volume becomes writable, so its
 * disks must be open for writing. Blocks with no other copy stay mapped, and are readable again if the disk returns.
 */
MUST_USE int devices_give_up(struct fs *fs, uint64_t devices, struct error *error);
MUST_USE int devices_check_absent(const struct fs *fs, uint64_t devices, struct error *error); /* only its check */

/*
 * Changing the devices of a mounted volume. Each change takes effect in one checkpoint, and all that it relies on is
 * durable before that. These take `maintaining`, and say in `error` why they failed.
 */
#pragma once

#include "maint/mirror.h"

/* Takes in what the device has gained in size. */
MUST_USE int device_grow(struct fs *fs, unsigned device, struct error *error);

MUST_USE int devices_rename(struct fs *fs, const char *name, struct error *error); /* the volume, in their labels */

/* Whether device_add would take the disk. It writes nothing. */
MUST_USE int device_check_addition(const struct fs *fs, const struct disk *disk, struct error *error);
/* Whether the disk is a member that is missing or has failed. It writes nothing. */
bool device_is_returning(const struct fs *fs, struct disk *disk);
/*
 * Returns the device's number. A returning member is taken in with its files, and any other disk is overwritten. It
 * owns the disk, and has closed it if it is no member.
 */
MUST_USE int device_add(struct fs *fs, struct disk *disk, bool calibrating, struct error *error);

/* Takes in a member that has failed, on the disk that it still has open. Returns its number. */
MUST_USE int device_revive(struct fs *fs, unsigned device, struct error *error);

/* Gives the volume the mirrors that it wants, on the best devices that have room; and a lone mirror its duplicate. */
MUST_USE int device_restore_mirror(struct fs *fs, struct error *error);

/*
 * The two ends of a removal, between which the device is drained. The first checks that the others have room, closes
 * the device and moves its metadata. The second needs it empty (-EAGAIN), and erases its labels and closes its disk.
 */
MUST_USE int device_begin_removal(struct fs *fs, unsigned device, struct error *error);
MUST_USE int device_end_removal(struct fs *fs, unsigned device, struct error *error);

/* Gives up the missing and failed devices for good, and makes the volume writable. Its disks must be so. */
MUST_USE int device_remove_missing(struct fs *fs, struct error *error);

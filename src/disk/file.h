/*
 * The back end for block devices and image files.
 *
 * An open disk is locked against every other platterfs program. A block device is also claimed, by an O_EXCL open,
 * against mounts and other exclusive users. Opening waits for a daemon that is still writing after umount, and gives up
 * quickly on any other holder. Every error message starts with the path. Only the operations in `struct disk` need the
 * runtime's lock.
 */
#pragma once

#include "disk/system.h"

enum file_access {
	FILE_READ_WRITE,
	FILE_FORMAT, /* read-write, even if the device is a leg of a RAID array */
	FILE_READ_ONLY,
	FILE_WRITE_IF_POSSIBLE, /* read-only where FILE_READ_WRITE gives -EROFS; only for file_disks_open */
	FILE_PEEK, /* read-only with no lock and no claim: the volume may be mounted, and change meanwhile */
};

/*
 * -EBUSY: in use. -EROFS: it can be opened for reading only. -EUSERS: it is a leg of a RAID array. Writes nothing.
 * `path` is copied.
 */
MUST_USE int file_disk_open(struct runtime *runtime, const char *path, enum file_access access, struct disk **disk,
			    struct error *error);
/* Opens all the disks or none. Refuses a device that is named twice. */
MUST_USE int file_disks_open(struct runtime *runtime, const char *const *paths, unsigned count, enum file_access access,
			     struct disk **disks, struct error *error);

/* The functions below take only disks from file_disk_open. */

/* -EEXIST, with a message that names the signature and -f, if the disk has any signature, ours included. */
MUST_USE int file_disk_check_blank(struct disk *disk, struct error *error);
/* -EEXIST only if the disk has a foreign signature and does not start with our label. */
MUST_USE int file_disk_check_reused(struct disk *disk, struct error *error);
/* Of a member: erases the foreign signatures that lie where it keeps no file data. */
MUST_USE int file_disk_erase_foreign(struct disk *disk, struct error *error);
/* Erases every signature, durably. */
MUST_USE int file_disk_wipe(struct disk *disk, struct error *error);

bool file_disk_is_misaligned(struct disk *disk); /* our blocks would straddle sectors of 4 KiB */
/* Takes or releases the O_EXCL claim. Release it before a fuseblk mount, which claims the device itself. */
MUST_USE int file_disk_claim(struct disk *disk, bool claimed);
/* Reopens a read-only disk for writing. I/O may be under way. */
MUST_USE int file_disk_make_writable(struct disk *disk, struct error *error);
/* Tells other programs that the disk will be closed soon, so that they wait for it. */
void file_disk_announce_closing(struct disk *disk);

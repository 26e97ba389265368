/* What Linux says about block devices. Nothing here opens one. */
#pragma once

#include "disk/file.h"

#include <sys/types.h>

/*
 * Appends the paths, each with its terminator, of the block devices that could be a member: large enough, and not a
 * part of another, as those under RAID or multipath are.
 */
void system_list_disks(struct bytes *paths);
/* The same for the files in an image's folder that have its owner. */
void system_list_images_beside(const char *image, struct bytes *paths);

/* That of the image behind a loop device, and else file_identify. */
struct file_identity system_identify_storage(const char *path);
/* Of the drive that the device is, or is a partition of. Empty if it has none. */
void system_read_serial(dev_t device, char serial[MEMBER_SERIAL_MAX + 1]);
/* The drive that holds the device: through partitions, and through dm-crypt or LVM where they lie on one device. */
dev_t system_whole_disk(dev_t device);

/* The same drive's state, as far as the kernel knows it without a command. */
struct system_power {
	bool suspended;		/* by runtime power management; any command would wake it */
	bool timed_by_commands; /* any command may restart an idle timer: the kernel's, or a USB enclosure's */
	uint64_t requests;	/* reads and writes completed */
};

struct system_power system_read_power(dev_t device);
/* By its rotational flag. A loop device that only inherits that from where its image lies counts as a hard disk. */
bool system_is_solid_state(dev_t device);

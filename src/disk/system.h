/* What /proc says about processes, and /sys about block devices. Only system_open_device opens a device. */
#pragma once

#include "disk/disk.h"

#include <sys/statfs.h>
#include <sys/types.h>

struct proc_path {
	char text[64];
};

struct proc_path proc_path(uint32_t thread, const char *name); /* /proc/THREAD/NAME */
char *proc_read(const char *path); /* the whole file, or "" if it cannot be read; the caller frees it */
uint64_t proc_field(const char *text, const char *label, int base, uint64_t absent); /* the number after `label` */

bool system_is_fuse(const struct statfs *filesystem);

/* Reads a sysfs attribute, and strips its last newline. Returns its length, or 0 if it is missing. */
size_t system_read_attribute(dev_t device, const char *name, char *text, size_t room);

#define PATHS_EACH(path, list)                              \
	for (const char *path = (const char *)(list)->data; \
	     path && path < (const char *)(list)->data + (list)->length; path += strlen(path) + 1)

/*
 * Appends the NUL-terminated paths of the block devices that could be a member: those that are large enough, and not
 * held by another device, as the disks under RAID or multipath are.
 */
void system_list_disks(struct bytes *paths);
/* The same for the files in an image's folder that belong to the image's owner. */
void system_list_images_beside(const char *image, struct bytes *paths);

struct file_identity {
	char text[48];
};

struct file_identity file_identify(const char *path);  /* of the file or device that it leads to; empty if none */
bool file_is_same(const char *one, const char *other); /* both paths lead to one file or device */
/* The identity of the image behind a loop device; for any other path, file_identify. */
struct file_identity system_identify_storage(const char *path);
/* The serial number of the one drive beneath the device, or "". */
void system_read_serial(dev_t device, char serial[MEMBER_SERIAL_MAX + 1]);
/* The whole disks beneath a device: through partitions, device-mapper, md and bcache. Returns how many. */
unsigned system_list_drives(dev_t device, dev_t drives[DRIVES_MAX]);
/* False once the device, or every drive beneath it, has been unplugged. It sends no command. */
bool system_has_device(dev_t device);
bool system_is_host_managed(dev_t device); /* a shingled disk that takes writes only in order */
/* An ID that all namespaces of one NVMe drive share. Serial numbers would not do: USB bridges make them up. */
uint64_t system_drive_id(dev_t drive);
/* The kernel takes a USB drive that does not report a write cache to have none, and sends it no flushes. */
bool system_may_hide_cache(dev_t drive);
int system_open_device(dev_t device);	       /* read-only; a descriptor, or -1 */
uint64_t system_partition_start(dev_t device); /* in bytes; 0 for a whole disk */

/* The state of a drive, as far as the kernel knows it without a command. */
struct system_power {
	bool suspended;		/* by runtime power management; any command would wake it */
	bool timed_by_commands; /* any command may restart an idle timer: the kernel's, or a USB enclosure's */
	uint64_t requests;	/* reads and writes completed */
};

struct system_power system_read_power(dev_t drive);
/* By the rotational flag; false for 0. A loop device only inherits the flag, and counts as a hard disk. */
bool system_is_solid_state(dev_t device);

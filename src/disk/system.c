#include "disk/system.h"

#include <blkid.h>
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <linux/major.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { SECTOR_BYTES = 512, VPD_HEADER_BYTES = 4 };

struct proc_path proc_path(uint32_t thread, const char *name)
{
	struct proc_path path;
	(void)snprintf(path.text, sizeof(path.text), "/proc/%" PRIu32 "/%s", thread, name);
	return path;
}

char *proc_read(const char *path)
{
	struct bytes text = {0};
	char piece[4096];
	int descriptor = open(path, O_RDONLY | O_CLOEXEC);
	for (ssize_t got; descriptor >= 0 && (got = read(descriptor, piece, sizeof(piece))) > 0;)
		bytes_append(&text, piece, (size_t)got);
	if (descriptor >= 0)
		close(descriptor);
	bytes_append(&text, "", 1);
	return (char *)text.data;
}

uint64_t proc_field(const char *text, const char *label, int base, uint64_t absent)
{
	const char *found = strstr(text, label);
	return found ? strtoull(found + strlen(label), NULL, base) : absent;
}

struct sysfs_path {
	char text[128];
};

static struct sysfs_path sysfs_path(dev_t device, const char *name)
{
	struct sysfs_path path;
	(void)snprintf(path.text, sizeof(path.text), "/sys/dev/block/%u:%u/%s", major(device), minor(device), name);
	return path;
}

static bool has_match(dev_t device, const char *pattern)
{
	glob_t found = {0};
	bool has = glob(sysfs_path(device, pattern).text, 0, NULL, &found) == 0;
	globfree(&found);
	return has;
}

size_t system_read_attribute(dev_t device, const char *name, char *text, size_t room)
{
	int descriptor = open(sysfs_path(device, name).text, O_RDONLY | O_CLOEXEC);
	ssize_t got = descriptor < 0 ? 0 : read(descriptor, text, room - 1);
	size_t length = (size_t)MAX(got, 0);
	if (descriptor >= 0)
		close(descriptor);
	length -= length && text[length - 1] == '\n';
	text[length] = 0;
	return length;
}

static bool attribute_is(dev_t device, const char *name, const char *value)
{
	char text[32];
	return system_read_attribute(device, name, text, sizeof(text)) && strcmp(text, value) == 0;
}

/* Of an attribute that counts sectors; 0 if it is missing. */
static uint64_t attribute_bytes(dev_t device, const char *name)
{
	char text[32];
	return system_read_attribute(device, name, text, sizeof(text)) ? strtoull(text, NULL, 10) * SECTOR_BYTES : 0;
}

static bool could_be_member(const struct stat *status)
{
	dev_t device = status->st_rdev;
	/* Opening these closes a tray or starts a motor, and reading a suspended device waits for ever. */
	if (!S_ISBLK(status->st_mode) || major(device) == FLOPPY_MAJOR || major(device) == SCSI_CDROM_MAJOR ||
	    attribute_is(device, "dm/suspended", "1"))
		return false;
	return attribute_bytes(device, "size") >= DEVICE_BYTES_MIN && !has_match(device, "holders/*");
}

static void append_path(struct bytes *paths, const char *path)
{
	bytes_append(paths, path, strlen(path) + 1);
}

void system_list_disks(struct bytes *paths)
{
	struct dirent **entries = NULL;
	int count = scandir("/sys/class/block", &entries, NULL, versionsort);
	for (int index = 0; index < count; index++) {
		char path[PATH_MAX];
		struct stat status;
		(void)snprintf(path, sizeof(path), "/dev/%s", entries[index]->d_name);
		for (char *slash; (slash = strchr(path, '!'));)
			*slash = '/';
		if (stat(path, &status) == 0 && could_be_member(&status))
			append_path(paths, path);
		free(entries[index]);
	}
	free(entries);
}

void system_list_images_beside(const char *image, struct bytes *paths)
{
	struct stat own, status;
	struct dirent **entries = NULL;
	char *real = stat(image, &own) == 0 ? realpath(image, NULL) : NULL;
	const char *folder = real ? dirname(real) : NULL;
	int count = folder ? scandir(folder, &entries, NULL, versionsort) : 0;
	for (int index = 0; index < count; index++) {
		char path[PATH_MAX + NAME_MAX + 1];
		(void)snprintf(path, sizeof(path), "%s/%s", folder[1] ? folder : "", entries[index]->d_name);
		/* A folder may be a mount point whose daemon does not answer. */
		if (entries[index]->d_type != DT_DIR && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
		    status.st_uid == own.st_uid && (uint64_t)status.st_size >= DEVICE_BYTES_MIN)
			append_path(paths, path);
		free(entries[index]);
	}
	free(entries);
	free(real);
}

struct file_identity file_identify(const char *path)
{
	struct stat status;
	struct file_identity identity = {0};
	if (stat(path, &status) < 0)
		return identity;
	if (S_ISBLK(status.st_mode))
		snprintf(identity.text, sizeof identity.text, "%ju", (uintmax_t)status.st_rdev);
	else
		snprintf(identity.text, sizeof identity.text, "%ju:%ju", (uintmax_t)status.st_dev,
			 (uintmax_t)status.st_ino);
	return identity;
}

bool file_is_same(const char *one, const char *other)
{
	struct file_identity identity = file_identify(one);
	return *identity.text && strcmp(identity.text, file_identify(other).text) == 0;
}

struct file_identity system_identify_storage(const char *path)
{
	struct stat status;
	char image[PATH_MAX];
	bool loop = stat(path, &status) == 0 && S_ISBLK(status.st_mode) &&
		    system_read_attribute(status.st_rdev, "loop/backing_file", image, sizeof(image));
	struct file_identity behind = loop ? file_identify(image) : (struct file_identity){0};
	return *behind.text ? behind : file_identify(path);
}

static void add_drives(dev_t device, dev_t drives[DRIVES_MAX], unsigned *count)
{
	dev_t whole;
	if (blkid_devno_to_wholedisk(device, NULL, 0, &whole))
		whole = device;
	glob_t below = {0};
	glob(sysfs_path(whole, "slaves/*/dev").text, 0, NULL, &below);
	for (size_t index = 0; index < below.gl_pathc; index++) {
		char *number = proc_read(below.gl_pathv[index]);
		if (*number)
			add_drives(
				makedev((unsigned)strtoul(number, NULL, 10), (unsigned)proc_field(number, ":", 10, 0)),
				drives, count);
		free(number);
	}
	bool is_new = !below.gl_pathc && *count < DRIVES_MAX;
	globfree(&below);
	for (unsigned index = 0; index < *count; index++)
		is_new &= drives[index] != whole;
	if (is_new)
		drives[(*count)++] = whole;
}

unsigned system_list_drives(dev_t device, dev_t drives[DRIVES_MAX])
{
	unsigned count = 0;
	add_drives(device, drives, &count);
	return count;
}

/* The one drive beneath the device, or the device itself if it spans several. */
static dev_t only_drive(dev_t device)
{
	dev_t drives[DRIVES_MAX];
	return system_list_drives(device, drives) == 1 ? drives[0] : device;
}

void system_read_serial(dev_t device, char serial[MEMBER_SERIAL_MAX + 1])
{
	/* For virtio; for NVMe and MMC; for SCSI, SATA and USB. The kernel answers from memory. */
	static const struct {
		const char *name;
		size_t skip;
	} sources[] = {{"serial"}, {"device/serial"}, {"device/vpd_pg80", VPD_HEADER_BYTES}};
	char text[256];
	dev_t drive = only_drive(device);
	*serial = 0;
	for (size_t index = 0; index < COUNT_OF(sources) && !*serial; index++) {
		size_t first = sources[index].skip,
		       end = system_read_attribute(drive, sources[index].name, text, sizeof(text));
		while (first < end && !isgraph((unsigned char)text[first]))
			first++;
		while (first < end && !isgraph((unsigned char)text[end - 1]))
			end--;
		if (first < end)
			(void)snprintf(serial, MEMBER_SERIAL_MAX + 1, "%.*s", (int)(end - first), text + first);
	}
}

bool system_has_device(dev_t device)
{
	dev_t drives[DRIVES_MAX];
	unsigned count = attribute_bytes(device, "size") ? system_list_drives(device, drives) : 0;
	/* A mapping outlives its disk, and is left with a link that leads nowhere. */
	for (unsigned index = 0; index < count; index++)
		if (!has_match(drives[index], "slaves/*"))
			return true;
	return false;
}

bool system_is_host_managed(dev_t device)
{
	return attribute_is(device, "queue/zoned", "host-managed");
}

uint64_t system_drive_id(dev_t drive)
{
	/* The kernel accepts no two NVMe subsystems of one name. */
	char subsystem[256];
	size_t length = system_read_attribute(drive, "device/subsysnqn", subsystem, sizeof(subsystem));
	return length ? checksum_of(subsystem, length, 0) : drive;
}

int system_open_device(dev_t device)
{
	char *path = blkid_devno_to_devname(device);
	int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	free(path);
	return descriptor;
}

uint64_t system_partition_start(dev_t device)
{
	return attribute_bytes(device, "start");
}

static bool is_on_usb(dev_t device)
{
	char link[64], path[PATH_MAX] = "";
	(void)snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(device), minor(device));
	return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/usb");
}

bool system_may_hide_cache(dev_t drive)
{
	return is_on_usb(drive) && attribute_is(drive, "queue/write_cache", "write through");
}

struct system_power system_read_power(dev_t drive)
{
	enum { READS_FIELD = 0, WRITES_FIELD = 4 };
	struct system_power power = {.timed_by_commands = is_on_usb(drive)};
	char text[256], *next = text;
	system_read_attribute(drive, "stat", text, sizeof(text));
	for (int field = 0; field <= WRITES_FIELD; field++) {
		uint64_t value = strtoull(next, &next, 10);
		power.requests += field == READS_FIELD || field == WRITES_FIELD ? value : 0;
	}
	power.suspended = attribute_is(drive, "device/power/runtime_status", "suspended");
	if (attribute_is(drive, "device/power/control", "auto") &&
	    system_read_attribute(drive, "device/power/autosuspend_delay_ms", text, sizeof(text)))
		power.timed_by_commands |= *text != '-';
	return power;
}

bool system_is_fuse(const struct statfs *filesystem)
{
	return filesystem->f_type == 0x65735546; /* FUSE_SUPER_MAGIC, which the headers of Linux before 5.17 lack */
}

/* A loop device over a FUSE file is an emulated drive, as in bench/, so its flag was set on purpose and counts. */
bool system_is_solid_state(dev_t device)
{
	char text[PATH_MAX];
	struct statfs storage;
	dev_t whole = only_drive(device);
	if (!attribute_is(whole, "queue/rotational", "0"))
		return false;
	return !system_read_attribute(whole, "loop/backing_file", text, sizeof(text)) ||
	       (statfs(text, &storage) == 0 && system_is_fuse(&storage));
}

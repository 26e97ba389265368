/*
 * Finds out what keeps a block device busy, for an error message. The culprit is often the leftover mount of a daemon
 * that died, so nothing here sends a request to a filesystem.
 */
#include "base/text.h"
#include "disk/file_private.h"

#include <dirent.h>
#include <fcntl.h>
#include <libmount.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { PROCESSES_SHOWN = 5 };

/* Where that table has a mount of the device, escaped for a message; or NULL. The caller frees it. */
static char *find_mount(const char *mountinfo, dev_t device)
{
	struct libmnt_table *table = mnt_new_table_from_file(mountinfo);
	struct libmnt_fs *mount = table ? mnt_table_find_devno(table, device, MNT_ITER_FORWARD) : NULL;
	char *shown = mount ? name_escape(mnt_fs_get_target(mount)) : NULL;
	mnt_unref_table(table);
	return shown;
}

/* Whether the name leads to the device, or to a file on it. */
static bool leads_to(int folder, const char *name, dev_t device)
{
	struct statx status;
	return statx(folder, name, AT_STATX_DONT_SYNC, 0, &status) == 0 &&
	       (makedev(status.stx_dev_major, status.stx_dev_minor) == device ||
		(S_ISBLK(status.stx_mode) && makedev(status.stx_rdev_major, status.stx_rdev_minor) == device));
}

static bool process_holds(uint32_t process, dev_t device)
{
	char number[32]; /* as a line of `maps` gives the device of its file */
	snprintf(number, sizeof number, " %02x:%02x ", major(device), minor(device));
	char *mount = find_mount(proc_path(process, "mountinfo").text, device);
	char *maps = proc_read(proc_path(process, "maps").text);
	bool holds = mount || strstr(maps, number) || leads_to(AT_FDCWD, proc_path(process, "cwd").text, device) ||
		     leads_to(AT_FDCWD, proc_path(process, "root").text, device);
	free(mount);
	free(maps);
	DIR *descriptors = opendir(proc_path(process, "fd").text);
	for (const struct dirent *entry; descriptors && !holds && (entry = readdir(descriptors));)
		holds = leads_to(dirfd(descriptors), entry->d_name, device);
	if (descriptors)
		closedir(descriptors);
	return holds;
}

static void add_process(struct error *list, uint32_t process)
{
	char *name = proc_read(proc_path(process, "comm").text);
	name[strcspn(name, "\n")] = 0;
	char *shown = name_escape(name);
	size_t used = strlen(list->text);
	snprintf(list->text + used, sizeof list->text - used, "%s%u (%.20s)", used ? ", " : "", process, shown);
	free(shown);
	free(name);
}

/* Names the first few processes that hold the device in `list`, and returns how many there are in all. */
static unsigned list_processes(dev_t device, struct error *list)
{
	unsigned count = 0;
	DIR *all = opendir("/proc");
	for (const struct dirent *entry; all && (entry = readdir(all));) {
		uint32_t process = (uint32_t)strtoul(entry->d_name, NULL, 10);
		if (process && process != (uint32_t)getpid() && process_holds(process, device) &&
		    count++ < PROCESSES_SHOWN)
			add_process(list, process);
	}
	if (all)
		closedir(all);
	return count;
}

int file_refuse_busy(const struct file_disk *file, struct error *error)
{
	char *mount = find_mount("/proc/self/mountinfo", file->disk.number);
	if (mount) {
		error_set(error, -EBUSY, "%s is in use: it is mounted on %s; unmount it first", file->disk.name, mount);
		free(mount);
		return -EBUSY;
	}
	struct error list = {0};
	unsigned count = list_processes(file->disk.number, &list);
	if (!count)
		return error_set(error, -EBUSY,
				 "%s is in use by the kernel, as for RAID, LVM or swap, or by a process that is hidden "
				 "from you; see lsblk",
				 file->disk.name);
	return error_set(error, -EBUSY,
			 "%s is in use: it, or a mount of it that is not visible here, is held by process %.200s%s; "
			 "close the files or end the processes",
			 file->disk.name, list.text, count > PROCESSES_SHOWN ? " and more" : "");
}

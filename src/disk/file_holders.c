/*
 * Finds out what keeps a block device busy, for an error message. The culprit is often the leftover mount of a daemon
 * that died, so nothing here sends a request to a filesystem.
 */
#include "base/text.h"
#include "disk/file_private.h"

#include <dirent.h>
#include <fcntl.h>
#include <libmount.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { PROCESSES_SHOWN = 5 };

static FILE *open_in(int folder, const char *name)
{
	int descriptor = openat(folder, name, O_RDONLY | O_CLOEXEC);
	return descriptor < 0 ? NULL : fdopen(descriptor, "r");
}

/* Where the process sees a mount of the device, escaped for a message; or NULL. The caller frees it. */
static char *find_mount(const char *process, dev_t device)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "/proc/%s/mountinfo", process);
	struct libmnt_table *table = mnt_new_table_from_file(path);
	struct libmnt_fs *mount = table ? mnt_table_find_devno(table, device, MNT_ITER_FORWARD) : NULL;
	char *shown = mount ? name_escape(mnt_fs_get_target(mount)) : NULL;
	mnt_unref_table(table);
	return shown;
}

static bool maps_a_file(int process, dev_t device)
{
	char number[32], *line = NULL;
	snprintf(number, sizeof number, " %02x:%02x ", major(device), minor(device));
	FILE *maps = open_in(process, "maps");
	bool found = false;
	for (size_t room = 0; maps && !found && getline(&line, &room, maps) > 0;)
		found = strstr(line, number);
	if (maps)
		fclose(maps);
	free(line);
	return found;
}

/* Whether the name leads to the device, or to a file on it. */
static bool leads_to(int folder, const char *name, dev_t device)
{
	struct statx status;
	return statx(folder, name, AT_STATX_DONT_SYNC, 0, &status) == 0 &&
	       (makedev(status.stx_dev_major, status.stx_dev_minor) == device ||
		(S_ISBLK(status.stx_mode) && makedev(status.stx_rdev_major, status.stx_rdev_minor) == device));
}

static bool process_holds(int process, const char *number, dev_t device)
{
	char *mount = find_mount(number, device);
	bool holds = mount || maps_a_file(process, device) || leads_to(process, "cwd", device) ||
		     leads_to(process, "root", device);
	free(mount);
	int folder = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *descriptors = folder < 0 ? NULL : fdopendir(folder);
	for (const struct dirent *entry; descriptors && !holds && (entry = readdir(descriptors));)
		holds = leads_to(folder, entry->d_name, device);
	if (descriptors)
		closedir(descriptors);
	return holds;
}

static void add_process(struct error *list, int process, long number)
{
	char name[32] = {0};
	FILE *file = open_in(process, "comm");
	if (file && fgets(name, sizeof name, file))
		name[strcspn(name, "\n")] = 0;
	if (file)
		fclose(file);
	char *shown = name_escape(name);
	size_t used = strlen(list->text);
	snprintf(list->text + used, sizeof list->text - used, "%s%ld (%.20s)", used ? ", " : "", number, shown);
	free(shown);
}

/* Names the first few processes that hold the device in `list`, and returns how many there are in all. */
static unsigned list_processes(dev_t device, struct error *list)
{
	unsigned count = 0;
	DIR *all = opendir("/proc");
	for (const struct dirent *entry; all && (entry = readdir(all));) {
		long number = strtol(entry->d_name, NULL, 10);
		if (number <= 0 || number == getpid())
			continue;
		int process = openat(dirfd(all), entry->d_name, O_PATH | O_CLOEXEC);
		if (process < 0)
			continue;
		if (process_holds(process, entry->d_name, device) && count++ < PROCESSES_SHOWN)
			add_process(list, process, number);
		close(process);
	}
	if (all)
		closedir(all);
	return count;
}

int file_refuse_busy(const struct file_disk *file, struct error *error)
{
	char *mount = find_mount("self", file->disk.number);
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

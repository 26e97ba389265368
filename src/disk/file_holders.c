/* Who keeps a block device busy, for a message. Nothing here sends a request to a filesystem: it may be dead. */
#include "base/text.h"
#include "disk/file_private.h"

#include <dirent.h>
#include <fcntl.h>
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

/* The first line of the file whose field of that number, from 0, is `value`; or NULL. The caller frees it. */
static char *find_line(int folder, const char *name, int field, const char *value)
{
	FILE *file = open_in(folder, name);
	char *line = NULL;
	bool found = false;
	for (size_t room = 0; file && !found && getline(&line, &room, file) > 0;) {
		const char *at = line;
		for (int index = 0; index < field && *at; index++)
			at += strcspn(at, " ") + (strchr(at, ' ') != NULL);
		found = strcspn(at, " ") == strlen(value) && strncmp(at, value, strlen(value)) == 0;
	}
	if (file)
		fclose(file);
	if (found)
		return line;
	free(line);
	return NULL;
}

static char *find_mount(int folder, const char *table, dev_t device)
{
	char number[32];
	snprintf(number, sizeof number, "%u:%u", major(device), minor(device));
	return find_line(folder, table, 2, number);
}

/* Whether it is the device, or a file on it. */
static bool leads_to(int folder, const char *name, dev_t device)
{
	struct statx status;
	return statx(folder, name, AT_STATX_DONT_SYNC, 0, &status) == 0 &&
	       (makedev(status.stx_dev_major, status.stx_dev_minor) == device ||
		(S_ISBLK(status.stx_mode) && makedev(status.stx_rdev_major, status.stx_rdev_minor) == device));
}

static bool process_holds(int process, dev_t device)
{
	char number[32];
	snprintf(number, sizeof number, "%02x:%02x", major(device), minor(device));
	char *line = find_mount(process, "mountinfo", device);
	line = line ? line : find_line(process, "maps", 3, number);
	bool holds = line || leads_to(process, "cwd", device) || leads_to(process, "root", device);
	free(line);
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

/* Returns how many there are. */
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
		if (process_holds(process, device) && count++ < PROCESSES_SHOWN)
			add_process(list, process, number);
		close(process);
	}
	if (all)
		closedir(all);
	return count;
}

int file_refuse_busy(const struct file_disk *file, struct error *error)
{
	char *mount = find_mount(AT_FDCWD, "/proc/self/mountinfo", file->device);
	if (mount) {
		char *rest = mount, *place = NULL;
		for (int field = 0; field <= 4; field++)
			place = strsep(&rest, " ");
		char *shown = name_escape(place ? place : "");
		error_set(error, -EBUSY, "%s is in use: it is mounted on %s; unmount it first", file->path, shown);
		free(shown);
		free(mount);
		return -EBUSY;
	}
	struct error list = {0};
	unsigned count = list_processes(file->device, &list);
	if (!count)
		return error_set(error, -EBUSY,
				 "%s is in use by the kernel, as for RAID, LVM or swap, or by a process that is hidden "
				 "from you; see lsblk",
				 file->path);
	return error_set(error, -EBUSY,
			 "%s is in use: it, or a mount of it that is not visible here, is held by process %.200s%s; "
			 "close the files or end the processes",
			 file->path, list.text, count > PROCESSES_SHOWN ? " and more" : "");
}

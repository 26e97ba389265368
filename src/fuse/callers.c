/*
 * Facts about a request's caller, from /proc. The kernel checks no capability and no mount flag before it forwards an
 * ioctl, and names only the caller's user and thread. That thread is blocked until we reply, so its ID and credentials
 * cannot change meanwhile. A thread outside our PID namespace has the ID 0, and is granted nothing.
 */
#include "base/text.h"
#include "fuse/server.h"

#include <ctype.h>
#include <dirent.h>
#include <libmount.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Anybody can have every capability in a user namespace of their own. */
static bool shares_user_namespace(uint32_t thread)
{
	struct stat theirs, ours;
	/* An ordinary user's daemon may not inspect root's threads. It has only that user's rights to give away. */
	if (stat(proc_path(thread, "ns/user").text, &theirs) < 0)
		return errno == EACCES && geteuid() != 0;
	return stat("/proc/self/ns/user", &ours) == 0 && theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static bool is_capable(uint32_t thread, int capability)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, (int)thread};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
	return thread && syscall(SYS_capget, &header, sets) == 0 &&
	       sets[CAP_TO_INDEX(capability)].effective & 1U << capability % 32 && shares_user_namespace(thread);
}

/* The last of the four IDs in a line of /proc/PID/status is the filesystem ID. `line` starts with its newline. */
static uint32_t filesystem_id(const char *line)
{
	return line ? (uint32_t)strtoul(memrchr(line, '\t', 1 + strcspn(line + 1, "\n")), NULL, 10) : UINT32_MAX;
}

/*
 * Fills in a user and group that the request lacks. A kernel thread, such as the NFS server's, acts for a user that
 * /proc does not show. Its IDs stay UINT32_MAX, which owns nothing.
 */
static void identify(struct caller *caller)
{
	if (caller->uid != UINT32_MAX)
		return;
	char *status = proc_read(proc_path(caller->io.thread, "status").text);
	if (strstr(status, "\nKthread:\t0\n")) {
		caller->uid = filesystem_id(strstr(status, "\nUid:\t"));
		caller->gid = filesystem_id(strstr(status, "\nGid:\t"));
	}
	free(status);
}

void callers_check_capability(struct call *call, int capability)
{
	identify(&call->caller);
	call->caller.incapable = call->caller.uid != 0 || !is_capable(call->caller.io.thread, capability);
}

bool callers_is_capable(struct call *call, int capability)
{
	identify(&call->caller);
	return call->caller.uid == 0 && (!call->caller.io.thread || is_capable(call->caller.io.thread, capability));
}

void callers_add_groups(struct ctl_host *host, const struct caller *caller, struct bytes *groups)
{
	static const char label[] = "\nGroups:\t";
	char *status = proc_read(proc_path(caller->io.thread, "status").text), *next = strstr(status, label);
	for (next = next ? next + strlen(label) : NULL; next && isdigit((unsigned char)*next); next += *next == ' ') {
		uint32_t group = (uint32_t)strtoul(next, &next, 10);
		bytes_append(groups, &group, sizeof group);
	}
	free(status);
}

/*
 * Direct reads are background requests, which get no INTERRUPT, and the kernel waits for them despite any signal. So we
 * look for ourselves: a fatal signal shows as a pending SIGKILL in each thread.
 */
bool callers_was_killed(uint32_t thread)
{
	char *status = proc_read(proc_path(thread, "status").text);
	uint64_t pending = proc_field(status, "\nSigPnd:", 16, 0);
	free(status);
	return pending >> (SIGKILL - 1) & 1;
}

bool callers_is_in_ioctl(uint32_t thread)
{
	/* The file says "running" until the thread has gone to sleep for our answer. */
	bool running = true, in_ioctl = false;
	for (int tries = 0; running && tries < 1000; tries++) {
		usleep(tries ? 100 : 0);
		char *line = proc_read(proc_path(thread, "syscall").text);
		running = *line == 'r';
		in_ioctl = isdigit((unsigned char)*line) && strtol(line, NULL, 10) == SYS_ioctl;
		free(line);
	}
	return in_ioctl;
}

/* The mount ID in an fdinfo file, if it describes this inode; else -1. Linux before 5.14 does not show the inode. */
static long mount_of_descriptor(int folder, const char *name, uint64_t inode)
{
	char text[256] = {0};
	int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return -1;
	ssize_t length = read(file, text, sizeof text - 1);
	close(file);
	const char *mount = strstr(text, "\nmnt_id:"), *number = strstr(text, "\nino:");
	if (length <= 0 || !mount || (number && strtoull(strchr(number, ':') + 1, NULL, 10) != inode))
		return -1;
	return strtol(strchr(mount, ':') + 1, NULL, 10);
}

struct mount_search {
	dev_t device;
	bool any;	  /* we may not read the caller's descriptors, so all its mounts count */
	struct bytes ids; /* of long */
	struct ctl_mount best;
};

static bool is_sought(const struct mount_search *search, long id)
{
	ARRAY_EACH (long, sought, &search->ids)
		if (*sought == id)
			return true;
	return search->any;
}

/* We are not told which descriptor the ioctl used. So all of this inode count: the caller could have used any. */
static void list_descriptors(struct mount_search *search, uint32_t thread, uint64_t inode)
{
	DIR *folder = opendir(proc_path(thread, "fdinfo").text);
	search->any = !folder && errno == EACCES;
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		long id = mount_of_descriptor(dirfd(folder), entry->d_name, inode);
		if (id >= 0 && !is_sought(search, id))
			bytes_append(&search->ids, &id, sizeof id);
	}
	if (folder)
		closedir(folder);
}

/* Keeps the mount that allows most: a writable one, and then the one that shows most of the volume. */
static void search_mounts(struct mount_search *search, const char *path)
{
	struct libmnt_table *table = mnt_new_table_from_file(path);
	struct libmnt_iter *place = mnt_new_iter(MNT_ITER_FORWARD);
	struct ctl_mount *best = &search->best;
	for (struct libmnt_fs *mount; table && mnt_table_next_fs(table, place, &mount) == 0;) {
		if (mnt_fs_get_devno(mount) != search->device || !is_sought(search, mnt_fs_get_id(mount)))
			continue;
		const char *root = mnt_fs_get_root(mount);
		bool writable = strncmp(mnt_fs_get_vfs_options(mount), "rw", 2) == 0;
		if (!best->root || writable > best->writable ||
		    (writable == best->writable && strlen(root) < strlen(best->root))) {
			free(best->root);
			*best = (struct ctl_mount){text_copy(root), writable};
		}
	}
	mnt_free_iter(place);
	mnt_unref_table(table);
}

struct ctl_mount callers_find_mount(struct ctl_host *host, const struct caller *caller, uint64_t inode)
{
	struct server *server = CONTAINER_OF(host, struct server, host);
	struct mount_search search = {.device = server->mount_device};
	server->runtime->unlock(server->runtime);
	list_descriptors(&search, caller->io.thread, inode);
	search_mounts(&search, proc_path(caller->io.thread, "mountinfo").text);
	/* After a chroot the caller's mountinfo omits the mount that holds its root. */
	if (!search.best.root && !search.any)
		search_mounts(&search, "/proc/self/mountinfo");
	bytes_free(&search.ids);
	server->runtime->lock(server->runtime);
	return search.best;
}

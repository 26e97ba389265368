/* The operations on real disks that control requests and mounting need. ctl/ knows only `struct disk`. */
#include "base/text.h"
#include "fuse/daemon.h"
#include "fuse/server.h"

#include <spawn.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

void devices_tell_systemd(struct server *server, struct disk *added)
{
	char daemon[16], *words[4 + DEVICES_MAX] = {(char[]){TELL_SYSTEMD}, daemon, server->mount_point};
	char paths[DEVICES_MAX][32];
	snprintf(daemon, sizeof daemon, "%d", getpid());
	for (unsigned device = 0, count = 0; device < (added ? 1 : DEVICES_MAX); device++) {
		struct disk *disk = added ? added : pool_disk(server->host.fs->pool, device);
		dev_t number = disk ? disk->number : 0;
		snprintf(paths[device], sizeof *paths, "/dev/block/%u:%u", major(number), minor(number));
		if (number)
			words[3 + count++] = paths[device];
	}
	server->runtime->unlock(server->runtime);
	pid_t child;
	if (geteuid() == 0 && posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0)
		waitpid(child, NULL, 0);
	server->runtime->lock(server->runtime);
}

bool devices_has_member(const struct server *server, const struct file_identity *identity)
{
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		const struct disk *disk = pool_disk(server->host.fs->pool, device);
		if (disk && strncmp(disk->identity, identity->text, sizeof identity->text) == 0)
			return true;
	}
	return false;
}

bool daemon_serves_by_another_name(const char *mount_point, const char *source)
{
	struct file_identity identity = file_identify(source);
	struct stat device, top;
	int root = open(mount_point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (root < 0)
		return false;
	bool serves = stat(source, &device) == 0 && S_ISBLK(device.st_mode) && fstat(root, &top) == 0 &&
		      top.st_ino == ROOT_INODE && top.st_dev != device.st_rdev &&
		      ioctl(root, IS_MEMBER_COMMAND, &identity) == 0;
	close(root);
	return serves;
}

int devices_make_writable(struct ctl_host *host, struct error *error)
{
	int result = 0;
	for (unsigned device = 0; device < DEVICES_MAX && result == 0; device++)
		if (pool_disk(host->fs->pool, device))
			result = file_disk_make_writable(pool_disk(host->fs->pool, device), error);
	return result;
}

/* Without the lock: opening may wait for another program, or send a request to this very mount. */
static int open_new(struct server *server, const char *path, const char *identity, struct disk **disk,
		    struct error *error)
{
	struct stat status;
	if (stat(path, &status) == 0 && status.st_dev == server->mount_device && !S_ISBLK(status.st_mode))
		return error_set(error, -EDEADLK, "the image lies on this volume; put it elsewhere");
	int result = file_disk_open(server->runtime, path, FILE_READ_WRITE, disk, error);
	if (result == 0)
		(*disk)->solid_state = system_is_solid_state((*disk)->number);
	if (result < 0 || strcmp((*disk)->identity, identity) == 0)
		return result;
	return error_set(error, -EXDEV, "%s is another file for the daemon; run this where the volume was mounted",
			 (*disk)->name);
}

int devices_open(struct ctl_host *host, const char *escaped_path, const char *identity, struct disk **disk,
		 struct error *error)
{
	struct server *server = CONTAINER_OF(host, struct server, host);
	char *path = name_unescape(escaped_path);
	*disk = NULL;
	server->runtime->unlock(server->runtime);
	int result = open_new(server, path, identity, disk, error);
	server->runtime->lock(server->runtime);
	free(path);
	if (result >= 0)
		devices_tell_systemd(server, *disk);
	if (result < 0 && *disk)
		(*disk)->close(*disk);
	return result;
}

int devices_wipe(struct runtime *runtime, struct disk *disk, bool force, struct error *error)
{
	runtime->unlock(runtime);
	int result = force ? 0 : file_disk_check_blank(disk, error);
	result = result ? result : file_disk_wipe(disk, error);
	runtime->lock(runtime);
	return result;
}

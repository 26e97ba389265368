/* What control requests need of real disks. */
#include "base/text.h"
#include "disk/file.h"
#include "fuse/server.h"

int devices_make_writable(struct ctl_host *host, struct error *error)
{
	int result = 0;
	for (unsigned device = 0; device < DEVICES_MAX && result == 0; device++)
		if (pool_disk(host->fs->pool, device))
			result = file_disk_make_writable(pool_disk(host->fs->pool, device), error);
	return result;
}

/* Without the lock: opening may wait for another program, or ask this very mount. */
static int open_new(struct server *server, const char *path, const char *identity, struct disk **disk,
		    struct error *error)
{
	struct stat status;
	if (stat(path, &status) == 0 && status.st_dev == server->mount_device && !S_ISBLK(status.st_mode))
		return error_set(error, -EDEADLK, "the image lies on this volume; put it elsewhere");
	int result = file_disk_open(server->runtime, path, FILE_READ_WRITE, disk, error);
	if (result == 0)
		(*disk)->solid_state = file_disk_is_solid_state(*disk);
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

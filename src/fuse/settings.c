/*
 * Options that the kernel has a part in. The kernel tells a daemon nothing of a remount, so the mount helper tells
 * both: the daemon with an ioctl on the root, the kernel with mount(2).
 */
#include "base/text.h"
#include "fuse/daemon.h"
#include "fuse/server.h"
#include "mount/mount.h"

#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <unistd.h>

int settings_apply_readahead(struct ctl_host *host, struct error *error)
{
	struct server *server = CONTAINER_OF(host, struct server, host);
	uint64_t wanted = host->fs->options.kernel_readahead_bytes;
	uint64_t bytes = wanted == READAHEAD_AUTO ? KERNEL_READAHEAD_DEFAULT : wanted;
	if (bytes == server->readahead_bytes)
		return 0;
	char path[96];
	snprintf(path, sizeof path, "/sys/class/bdi/%u:%u%s/read_ahead_kb", major(server->mount_device),
		 minor(server->mount_device), server->is_fuseblk ? "-fuseblk" : "");
	int descriptor = open(path, O_WRONLY | O_CLOEXEC);
	int result = descriptor < 0 || dprintf(descriptor, "%" PRIu64 "\n", bytes / KIB) < 0 ? -errno : 0;
	if (descriptor >= 0)
		close(descriptor);
	if (result == 0)
		server->readahead_bytes = bytes;
	if (result == 0 || wanted == READAHEAD_AUTO)
		return 0;
	host->fs->options.kernel_readahead_bytes = server->readahead_bytes;
	return error_set(error, result, "kernel_readahead stays at %s: %s: %s; setting it takes a mount by root",
			 size_exact(server->readahead_bytes).text, path, strerror(-result));
}

unsigned long settings_kernel_flags(const struct mount_options *options)
{
	static const unsigned long atime_flags[] = {
		[ATIME_RELATIVE] = MS_RELATIME, [ATIME_NEVER] = MS_NOATIME, [ATIME_STRICT] = MS_STRICTATIME};
	const struct fs_options *fs = &options->fs;
	unsigned long flags = options->kernel_flags | atime_flags[fs->atime];
	if (fs->read_only)
		flags |= MS_RDONLY;
	if (fs->no_directory_atime)
		flags |= MS_NODIRATIME;
	if (fs->directory_sync && !(flags & MS_SYNCHRONOUS))
		flags |= MS_DIRSYNC;
	return flags;
}

/* The kernel's side is read-only by now, so no file is open for writing. But writeback may still be queued. */
static int await_writeback(struct call *call, struct error *error)
{
	while (call->server->mappable_handles) {
		if (fuse_req_interrupted(call->request) || loop_is_stopping())
			return error_set(error, -EINTR, "interrupted while mapped files were being written");
		runtime_pause(call->server->runtime, 10 * MILLISECOND);
	}
	return 0;
}

static int apply_options(struct call *call, const struct mount_options *options, struct error *error)
{
	struct ctl_host *host = &call->server->host;
	int result = options->fs.read_only ? await_writeback(call, error) : devices_make_writable(host, error);
	result = result ? result : fs_retune(call->fs, &options->fs, error);
	result = result ? result : settings_apply_readahead(host, error);
	if (result == 0)
		call->server->synchronous = options->kernel_flags & MS_SYNCHRONOUS;
	return result;
}

int settings_remount(struct call *call, struct remount_message *message)
{
	if (!caller_is_root(&call->caller))
		return error_set(&message->error, -EPERM, "only root can remount; platterfs tune changes most options");
	if (call->inode->number != ROOT_INODE)
		return error_set(&message->error, -EINVAL, "this is not the top of the mount");

	/* As with mount(2), a flag that is not repeated is off. The tunable options keep their values. */
	struct mount_options options = {.fs = call->fs->options};
	options.fs.read_only = options.fs.directory_sync = options.fs.no_directory_atime = false;
	message->options[sizeof message->options - 1] = 0;
	int result = mount_options_parse(&options, message->options, message->sloppy, &message->error);
	options.fs.degraded = call->fs->options.degraded;
	message->kernel_flags = settings_kernel_flags(&options);
	if (result == 0 && !message->check_only)
		result = apply_options(call, &options, &message->error);
	mount_options_free(&options);
	return result;
}

static int tell_daemon(int root, struct remount_message *message, bool check_only)
{
	message->check_only = check_only;
	if (ioctl(root, REMOUNT_COMMAND, message) < 0)
		return error_set(&message->error, -errno, "no platterfs volume is mounted here");
	return message->result;
}

static int tell_kernel(const char *mount_point, struct remount_message *message)
{
	if (mount(NULL, mount_point, NULL, MS_REMOUNT | message->kernel_flags, NULL) == 0)
		return 0;
	return error_set(&message->error, -errno, "%s",
			 errno == EBUSY ? "files are open for writing; close them first" : strerror(errno));
}

/* The kernel must never accept writes that the daemon would refuse: it turns read-only first, and writable last. */
static int tell_both(int root, const char *mount_point, struct remount_message *message)
{
	int result = tell_daemon(root, message, true);
	bool read_only = message->kernel_flags & MS_RDONLY;
	if (result == 0 && read_only)
		result = tell_kernel(mount_point, message);
	if (result == 0)
		result = tell_daemon(root, message, false);
	if (result == 0 && !read_only)
		result = tell_kernel(mount_point, message);
	return result;
}

int daemon_remount(const char *mount_point, const char *option_list, bool sloppy, struct error *error)
{
	struct remount_message message = {.sloppy = sloppy};
	if (strlen(option_list) >= sizeof message.options)
		return error_set(error, -E2BIG, "the options are longer than %zu bytes", sizeof message.options - 1);
	memcpy(message.options, option_list, strlen(option_list));
	int root = open(mount_point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int result = root < 0 ? error_set(&message.error, -errno, "%s", strerror(errno))
			      : tell_both(root, mount_point, &message);
	if (root >= 0)
		close(root);
	if (result < 0) {
		char *shown = name_escape(mount_point);
		error_set(error, result, "%s: cannot remount: %.400s", shown, message.error.text);
		free(shown);
	}
	return result;
}

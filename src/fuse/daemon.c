/* The life of a mount: lock the devices, recover, attach to the kernel, serve, and finish in the opposite order. */
#include "fuse/daemon.h"

#include "base/text.h"
#include "fuse/server.h"
#include "mount/mount.h"
#include "pool/find.h"
#include "pool/logbook.h"

#include <libgen.h>
#include <linux/oom.h>
#include <malloc.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PRINTF_ARGUMENTS(format_at) __attribute__((format(printf, format_at, 0)))

/* libfuse reports errors only to a log function. While mounting we keep the last one, to put it in our own message. */
static struct error libfuse_error;

PRINTF_ARGUMENTS(2) static void save_libfuse_error(enum fuse_log_level level, const char *format, va_list arguments)
{
	vsnprintf(libfuse_error.text, sizeof libfuse_error.text, format, arguments);
	libfuse_error.text[strcspn(libfuse_error.text, "\n")] = 0;
}

PRINTF_ARGUMENTS(2) static void log_libfuse_error(enum fuse_log_level level, const char *format, va_list arguments)
{
	char line[256];
	vsnprintf(line, sizeof line, format, arguments);
	log_line("%.*s", (int)strcspn(line, "\n"), line);
}

static int refuse_path(const char *path, int code, const char *cause, struct error *error)
{
	char *shown = name_escape(path);
	error_set(error, code, "%s: %s", shown, cause);
	free(shown);
	return code;
}

/* The checks that need no access to the volume. */
static int check_mount_point(struct server *server, const char *path, struct error *error)
{
	server->mount_point = realpath(path, NULL);
	struct statx status;
	if (!server->mount_point || statx(AT_FDCWD, server->mount_point, 0, STATX_TYPE, &status) < 0) {
		if (errno == ENOTCONN)
			return refuse_path(path, -errno, "the daemon of an earlier mount has died; unmount it first",
					   error);
		if (errno == ENOENT)
			return refuse_path(path, -errno, "the mount point does not exist; create it first", error);
		return refuse_path(path, -errno, strerror(errno), error);
	}
	if (!S_ISDIR(status.stx_mode))
		return refuse_path(path, -ENOTDIR, "the mount point is not a directory", error);
	if (geteuid() != 0 && access(server->mount_point, W_OK) < 0)
		return refuse_path(path, -EACCES, "you cannot write to the mount point; use a directory of your own",
				   error);
	if (access("/dev/fuse", R_OK | W_OK) < 0)
		return error_set(error, -errno, "/dev/fuse: %s; platterfs needs FUSE", strerror(errno));
	return 0;
}

/* For the mount option, which may replace a file. */
static int open_trace(struct server *server, const char *path, const char *const *devices, unsigned count,
		      struct error *error)
{
	struct stat status;
	bool holds_data = stat(path, &status) == 0 && S_ISBLK(status.st_mode);
	for (unsigned index = 0; index < count; index++)
		holds_data |= file_is_same(path, devices[index]);
	if (holds_data)
		return refuse_path(path, -EINVAL, "the trace would overwrite this device; name a file for it", error);
	int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	if (descriptor < 0)
		return refuse_path(path, -errno, strerror(errno), error);
	trace_start(&server->host.trace, server->runtime, descriptor, path);
	return 0;
}

static int create_outside(dev_t volume, const char *path, struct error *error)
{
	char *above = text_copy(path);
	int folder = open(dirname(above), O_PATH | O_DIRECTORY | O_CLOEXEC), result = -errno;
	free(above);
	if (folder < 0)
		return refuse_path(path, result, strerror(-result), error);
	if (server_device_at(folder, "") == volume)
		result = refuse_path(path, -EINVAL, "the trace would record itself; put it on another filesystem",
				     error);
	else if ((result = openat(folder, strrchr(path, '/') + 1, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
		result =
			refuse_path(path, -errno,
				    errno == EEXIST ? "exists; name a new file for the trace" : strerror(errno), error);
	close(folder);
	return result;
}

/*
 * For `tune`. Only an administrator gets here, who has the daemon's rights anyway. But others may be able to plant a
 * link where the file is to go, so it must be new. The path may lead through this volume, so we drop the lock.
 */
static int create_trace(struct ctl_host *host, const char *path, struct error *error)
{
	struct server *server = CONTAINER_OF(host, struct server, host);
	if (*path != '/')
		return refuse_path(path, -EINVAL, "the daemon needs an absolute path", error);
	server->runtime->unlock(server->runtime);
	int result = create_outside(server->mount_device, path, error);
	server->runtime->lock(server->runtime);
	return result;
}

/* With the lock held. */
static int open_volume(struct server *server, const char *const *paths, unsigned count, struct mount_options *options,
		       struct error *error)
{
	struct disk *disks[DEVICES_MAX];
	int result = file_disks_open(server->runtime, paths, count,
				     options->fs.read_only ? FILE_READ_ONLY : FILE_WRITE_IF_POSSIBLE, disks, error);
	if (result < 0)
		return result;
	options->fs.sched.trace = &server->host.trace;
	if (options->trace_path)
		result = open_trace(server, options->trace_path, paths, count, error);
	if (result < 0) {
		disks_close(disks, count);
		return result;
	}
	const struct disk *named = disks[0];
	result = fs_mount(server->runtime, disks, count, &options->fs, &server->host.fs, error);
	if (result < 0)
		return result;
	options->fs.read_only = server->host.fs->options.read_only;
	server->dormant = server->host.fs->dormant;
	while (server->named_member < DEVICES_MAX && pool_disk(server->host.fs->pool, server->named_member) != named)
		server->named_member++;
	return 0;
}

static bool is_pool(const struct pool *pool)
{
	unsigned present = 0;
	for (unsigned device = 0; device < pool->device_count; device++)
		present += pool_disk(pool, device) != NULL;
	return present > 1 || pool_missing_member(pool) >= 0;
}

static char *kernel_option_list(const struct server *server, const char *source, const struct mount_options *options)
{
	static const struct {
		unsigned long flag;
		const char *with, *without_for_root;
	} words[] = {
		{MS_RDONLY, "ro"},	 {MS_NOSUID, "nosuid", "suid"}, {MS_NODEV, "nodev", "dev"},
		{MS_NOEXEC, "noexec"},	 {MS_SYNCHRONOUS, "sync"},	{MS_DIRSYNC, "dirsync"},
		{MS_NOATIME, "noatime"},
	};
	char *list = NULL, *name, *path = realpath(source, NULL);
	/*
	 * systemd unmounts a source under /dev when that disk goes. A pool can do without it, so we name it by another
	 * path.
	 */
	bool detour = path && strncmp(path, "/dev/", strlen("/dev/")) == 0 && is_pool(server->host.fs->pool);
	ASSERT(asprintf(&name, "fsname=%s%s", detour ? "/proc/self/root" : "", path ? path : source) > 0);
	fuse_opt_add_opt_escaped(&list, name);
	free(name);
	free(path);
	fuse_opt_add_opt(&list, "subtype=platterfs,default_permissions");
	if (server->is_fuseblk)
		fuse_opt_add_opt(&list, "blkdev,blksize=4096");
	if (geteuid() == 0 || options->allow_other)
		fuse_opt_add_opt(&list, "allow_other");
	/* Without SELinux the kernel would refuse the context options, so mount(8) drops them too. */
	for (size_t index = 0; index < COUNT_OF(options->contexts); index++)
		if (options->contexts[index] && access("/sys/fs/selinux/enforce", F_OK) == 0)
			fuse_opt_add_opt_escaped(&list, options->contexts[index]);
	unsigned long flags = settings_kernel_flags(options);
	for (size_t index = 0; index < COUNT_OF(words); index++)
		if (flags & words[index].flag)
			fuse_opt_add_opt(&list, words[index].with);
		else if (words[index].without_for_root && geteuid() == 0)
			fuse_opt_add_opt(&list, words[index].without_for_root);
	return list;
}

static bool mount_session(struct server *server, const char *source, const struct mount_options *options)
{
	struct fuse_lowlevel_ops operations = {0};
	names_register(&operations);
	attributes_register(&operations);
	files_register(&operations);
	control_register(&operations);
	retrieve_register(&operations);
	char *words[] = {program_invocation_short_name, (char[]){"-o"}, kernel_option_list(server, source, options),
			 NULL};
	struct fuse_args arguments = FUSE_ARGS_INIT(3, words);
	server->session = fuse_session_new(&arguments, &operations, sizeof operations, server);
	fuse_opt_free_args(&arguments);
	free(words[2]);
	if (server->session && fuse_session_mount(server->session, server->mount_point) < 0) {
		fuse_session_destroy(server->session);
		server->session = NULL;
	}
	return server->session;
}

/*
 * Mounts as fuseblk if possible, because then umount waits for the daemon, and the kernel sends SYNCFS and BMAP.
 * Kernels without CONFIG_BLK_DEV_WRITE_MOUNTED refuse that for a device that we have open for writing.
 */
static int attach(struct server *server, const char *source, const struct mount_options *options, struct error *error)
{
	struct disk *named = pool_disk(server->host.fs->pool, server->named_member);
	fuse_set_log_func(save_libfuse_error);
	if (geteuid() == 0 && named && named->number && file_disk_claim(named, false) == 0) {
		server->is_fuseblk = true;
		named->held_by_kernel = server->is_fuseblk = mount_session(server, source, options);
		if (!server->is_fuseblk && file_disk_claim(named, true) < 0)
			return error_set(error, -EBUSY, "%s is in use by another program", named->name);
	}
	if (!server->session && !mount_session(server, source, options))
		return refuse_path(server->mount_point, -EIO,
				   *libfuse_error.text ? libfuse_error.text : "fusermount3 refused the mount", error);
	fuse_set_log_func(log_libfuse_error);
	return 0;
}

static void finish_attaching(struct server *server, const struct mount_options *options)
{
	server->mount_device = server_device_at(AT_FDCWD, server->mount_point);
	/* libfuse cannot pass these flags. They must show in the mount table, because a remount starts from that. */
	unsigned long flags = settings_kernel_flags(options);
	if (flags & (MS_STRICTATIME | MS_NODIRATIME | MS_NOSYMFOLLOW))
		mount(NULL, server->mount_point, NULL, MS_REMOUNT | MS_BIND | flags, NULL);
	struct error error;
	server->runtime->lock(server->runtime);
	if (settings_apply_readahead(&server->host, &error) < 0)
		log_line("%s", error.text);
	bool needs_sentinel = server->host.fs->sync_is_unheard && geteuid() == 0;
	devices_tell_systemd(server, NULL);
	returns_start(server, options->fs.degraded && options->device_count);
	server->runtime->unlock(server->runtime);
	int result = needs_sentinel ? sentinel_start(server) : 0;
	if (result < 0)
		log_line("a bare sync will not wait for this volume (%s); use sync FILE", strerror(-result));
}

static void announce_closing(struct server *server)
{
	server->runtime->lock(server->runtime);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (pool_disk(server->host.fs->pool, device))
			file_disk_announce_closing(pool_disk(server->host.fs->pool, device));
	server->runtime->unlock(server->runtime);
}

/*
 * While the mount is pinned (see mappings.c), umount does not end the session. We poll for the umount then, so that a
 * following mount or fsck waits for us instead of failing.
 */
static enum loop_event await_end(struct server *server)
{
	static const struct timespec interval = {.tv_nsec = 500 * MILLISECOND};
	enum loop_event event;
	while ((event = loop_wait(server->umount_drops_writeback ? &interval : NULL)) == LOOP_TIMED_OUT) {
		server->runtime->lock(server->runtime);
		bool pinned = server->pin >= 0;
		server->runtime->unlock(server->runtime);
		if (pinned && server_device_at(AT_FDCWD, server->mount_point) != server->mount_device)
			announce_closing(server);
	}
	return event;
}

/* Returns whether the mount still exists, so that we must unmount it. */
static bool serve(struct server *server)
{
	bool signalled = await_end(server) == LOOP_SIGNALLED;
	announce_closing(server);
	server->runtime->lock(server->runtime);
	returns_stop(server); /* while we still serve: it may be looking at a path that leads through this mount */
	if (signalled)
		flush_mapped_pages(server, NULL);
	server->runtime->unlock(server->runtime);
	loop_stop();
	sentinel_stop();
	server->runtime->lock(server->runtime);
	uint64_t queued_bytes_max = mappings_queued_bytes_max(server);
	server->runtime->unlock(server->runtime);
	loop_drain(queued_bytes_max);
	server->runtime->lock(server->runtime);
	if (!signalled)
		mappings_report_dropped(server);
	server->runtime->unlock(server->runtime);
	handles_close_all(server);
	return signalled;
}

/* Killing the daemon would lose every program's unsynced data. This takes effect only for root. */
static void avoid_oom_killer(void)
{
	int setting = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	if (setting < 0)
		return;
	dprintf(setting, "%d\n", OOM_SCORE_ADJ_MIN);
	close(setting);
}

static void prepare_process(void)
{
	loop_block_signals();
	/* Nearly all allocation happens under one lock, so more arenas would only keep more freed memory. */
	mallopt(M_ARENA_MAX, 2);
	/* Left to itself glibc moves large buffers into the heap, where it cannot reuse the gaps that aligned ones
	 * leave. */
	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
	mallopt(M_TRIM_THRESHOLD, 4 * MIB);
	/* Memory reclaim must not make us wait for writeback that we ourselves serve. This too takes root. */
	prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
	avoid_oom_killer();
}

static int run_volume(struct server *server, const char *source, const struct mount_options *options,
		      void (*ready)(void), struct error *error)
{
	server->runtime->unlock(server->runtime);
	int result = attach(server, source, options, error);
	bool attached = result == 0;
	if (attached && (result = loop_start(server)) < 0)
		error_set(error, result, "cannot start serving the kernel: %s", strerror(-result));
	if (result == 0) {
		finish_attaching(server, options);
		ready();
		attached = serve(server);
	}
	server->runtime->lock(server->runtime);

	int outcome = fs_unmount(server->host.fs);
	loop_reply_destroy();
	/* libfuse unmounts by path, and another mount may be there by now. If so, our exit ends the session. */
	if (attached &&
	    (!server->mount_device || server_device_at(AT_FDCWD, server->mount_point) == server->mount_device))
		fuse_session_unmount(server->session);
	if (result == 0 && outcome < 0)
		return refuse_path(
			source, outcome,
			"the last changes could not be written; check the disks and their cables, and mount again",
			error);
	return result;
}

static int find_members(struct runtime *runtime, const char *source, const struct mount_options *options,
			struct member_paths *found, struct error *error)
{
	const char *named[DEVICES_MAX] = {source};
	struct bytes company = {0};
	memcpy(named + 1, options->devices, options->device_count * sizeof *named);
	if (!options->device_count)
		logbook_recall_company(options->fs.logbook, source, &company);
	struct member_search search = {named,
				       1 + options->device_count,
				       options->fs.degraded,
				       options->device_wait,
				       options->fs.sched.timeout,
				       .may_lack = true,
				       .one_history = options->fs.degraded && options->fs.read_only,
				       .company = &company};
	int result = members_find(runtime, &search, found, error);
	bytes_free(&company);
	return result;
}

static void note_company(const struct fs *fs)
{
	struct bytes paths = {0};
	for (unsigned device = 0; device < fs->pool->device_count; device++) {
		const struct disk *disk = pool_disk(fs->pool, device);
		if (disk && disk->number)
			bytes_append(&paths, disk->path, strlen(disk->path) + 1);
	}
	if (!fs->options.read_only)
		logbook_note_company(fs->options.logbook, &paths);
	bytes_free(&paths);
}

int daemon_run(const char *source, const char *mount_point, const struct mount_options *options, void (*ready)(void),
	       struct error *error)
{
	static struct server server;
	if (options->kernel_flags & MS_NOSYMFOLLOW && geteuid() != 0)
		return error_set(error, -EPERM, "nosymfollow takes a mount by root");
	int result = check_mount_point(&server, mount_point, error);
	if (result < 0)
		return result;
	prepare_process();
	server.runtime = runtime_create();
	server.pin = -1;
	server.synchronous = options->kernel_flags & MS_SYNCHRONOUS;
	server.allow_idmap = options->allow_idmap;
	server.host = (struct ctl_host){
		.owner = getuid(),
		.options_changed = settings_apply_readahead,
		.find_mount = callers_find_mount,
		.add_groups = callers_add_groups,
		.notify = names_notify,
		.open_disk = devices_open,
		.wipe_disk = devices_wipe,
		.create_trace = create_trace,
		.make_writable = devices_make_writable,
	};

	struct mount_options actual = *options;
	server.runtime->lock(server.runtime);
	this_task(server.runtime)->cause.service = "mount";
	actual.fs.may_lie_dormant = true;
	actual.fs.logbook = logbook_open(server.runtime);
	returns_prepare(&server, source);
	struct member_paths found;
	result = find_members(server.runtime, source, &actual, &found, error);
	if (result == 0)
		result = open_volume(&server, found.paths, found.count, &actual, error);
	if (result == 0) {
		note_company(server.host.fs);
		result = run_volume(&server, found.paths[0], &actual, ready, error);
	}
	bytes_free(&found.text);
	returns_stop(&server);
	logbook_close(actual.fs.logbook);
	trace_stop(&server.host.trace);
	server.runtime->unlock(server.runtime);
	runtime_destroy(server.runtime);
	return result;
}

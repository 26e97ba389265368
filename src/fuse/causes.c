/* Names the process behind each request, so that the disk time which it causes is charged to it: see base/cause.h. */
#include "disk/system.h"
#include "fuse/server.h"

#include <dirent.h>
#include <linux/fuse.h>
#include <signal.h>
#include <unistd.h>

/*
 * A short-lived process is gone before anybody looks, so its name is read at once, and kept for its next requests. A
 * new process is about to exec, and so to change its name. So a name is trusted for as long as the thread has been
 * known.
 */
static const nanos name_valid_min = 250 * MICROSECOND, name_valid_max = SECOND;

enum { THREADS_KNOWN = 4096 };

const char *causes_operation(uint32_t opcode)
{
	static const char *const names[] = {
		[FUSE_LOOKUP] = "lookup",   [FUSE_GETATTR] = "stat",	    [OPCODE_STATX] = "stat",
		[FUSE_SETATTR] = "setattr", [FUSE_READLINK] = "readlink",   [FUSE_SYMLINK] = "symlink",
		[FUSE_MKNOD] = "mknod",	    [FUSE_MKDIR] = "mkdir",	    [FUSE_UNLINK] = "unlink",
		[FUSE_RMDIR] = "rmdir",	    [FUSE_RENAME] = "rename",	    [FUSE_RENAME2] = "rename",
		[FUSE_LINK] = "link",	    [FUSE_OPEN] = "open",	    [FUSE_OPENDIR] = "open",
		[FUSE_READ] = "read",	    [FUSE_WRITE] = "write",	    [FUSE_STATFS] = "statfs",
		[FUSE_RELEASE] = "close",   [FUSE_RELEASEDIR] = "close",    [FUSE_FSYNC] = "fsync",
		[FUSE_FSYNCDIR] = "fsync",  [FUSE_SETXATTR] = "setxattr",   [FUSE_GETXATTR] = "getxattr",
		[FUSE_READDIR] = "readdir", [FUSE_LISTXATTR] = "listxattr", [FUSE_REMOVEXATTR] = "removexattr",
		[FUSE_CREATE] = "create",   [FUSE_READDIRPLUS] = "readdir", [FUSE_FALLOCATE] = "fallocate",
		[FUSE_IOCTL] = "ioctl",	    [FUSE_BMAP] = "bmap",	    [FUSE_LSEEK] = "lseek",
		[FUSE_SYNCFS] = "sync",	    [FUSE_FORGET] = "forget",	    [FUSE_BATCH_FORGET] = "forget",
	};
	return opcode < COUNT_OF(names) && names[opcode] ? names[opcode] : "other";
}

/*
 * The first of a thread's siblings leads its process. /proc/THREAD/status would say so too, but reading that can
 * release the mappings of an exiting process, which waits for us.
 */
static uint32_t process_of(uint32_t thread)
{
	if (tgkill((pid_t)thread, (pid_t)thread, 0) == 0)
		return thread;
	_Alignas(struct dirent64) char entries[sizeof(struct dirent64) + 128];
	int folder = open(proc_path(thread, "task").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return thread;
	ssize_t length = getdents64(folder, entries, 128);
	close(folder);
	for (ssize_t at = 0; at < length;) {
		const struct dirent64 *entry = (const void *)(entries + at);
		if (*entry->d_name != '.')
			return (uint32_t)strtoul(entry->d_name, NULL, 10);
		at += entry->d_reclen;
	}
	return thread;
}

void causes_identify(struct runtime *runtime)
{
	static struct known {
		uint32_t thread, process;
		char command[COMMAND_BYTES];
		nanos since, until;
	} table[THREADS_KNOWN];
	struct cause *cause = &this_task(runtime)->cause;
	uint32_t thread = cause->process;
	if (!thread || *cause->command)
		return;
	struct known *known = &table[thread % THREADS_KNOWN];
	nanos now = runtime_now(runtime);
	if (known->thread != thread || now > known->until + name_valid_max)
		*known = (struct known){.thread = thread, .process = process_of(thread), .since = now};
	if (now >= known->until) {
		char *line = proc_read(proc_path(known->process, "comm").text);
		if (*line)
			snprintf(known->command, sizeof known->command, "%.*s", (int)strlen(line) - 1, line);
		free(line);
		known->until = now + CLAMP(now - known->since, name_valid_min, name_valid_max);
	}
	cause->process = known->process;
	memcpy(cause->command, known->command, sizeof cause->command);
}

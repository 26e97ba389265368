/*
 * On whose behalf a task works. Each request to a disk takes the cause of the task that submits it, so that
 * `platterfs top` can tell who uses the disks, and who woke them.
 *
 * A service or job is its own cause, and the FUSE server names the calling process. Only code that does deferred work
 * for others, such as writeback, has to keep their cause, and take it on with ACT_FOR from runtime.h.
 */
#pragma once

#include "base/base.h"

enum { COMMAND_BYTES = 16 }; /* as the kernel's names of processes */

/* Zero stands for the daemon itself, as while it mounts. The strings are constants. */
struct cause {
	const char *service;   /* the name of a service or job; NULL for a process */
	const char *operation; /* of a process: "read", "mkdir" and so on */
	uint64_t inode;	       /* the file, or the directory of an operation on a name; or 0 */
	uint32_t process, uid;
	char command[COMMAND_BYTES];
	bool metadata; /* the I/O is to the tree or the log, and not to the file's contents */
};

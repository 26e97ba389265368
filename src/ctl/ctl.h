/*
 * Control requests: how the `platterfs` command talks to the daemon. The client opens a file or directory of the mount,
 * and makes ioctls on it. A series of CTL_SEND carries a JSON request in, and a series of CTL_RECEIVE carries the JSON
 * reply out. JSON is parsed and built in this folder only; all other code works on C structures.
 */
#pragma once

#include "fs/fs.h"
#include "sched/trace.h"

#include <sys/ioctl.h>

/* Raise this in each release that changes what a request or an argument means. The reply to "hello" carries it. */
enum { CTL_PROTOCOL = 3 };

struct ctl_message {
	uint32_t length; /* of `bytes` */
	uint32_t more;	 /* another piece follows */
	char bytes[16000];
};

/* The last piece that is sent runs the request. */
#define CTL_SEND _IOW(0xf7, 1, struct ctl_message)
#define CTL_RECEIVE _IOR(0xf7, 2, struct ctl_message)

/* The mount through which a request came. It may be a bind mount of a part of the volume, or read-only. */
struct ctl_mount {
	char *root; /* its path in the volume, which the receiver frees; NULL if the mount is not known */
	bool writable;
};

/* The counters of a volume, but for those of its disks. */
struct volume_counters {
	struct read_stats read;
	struct cache_stats cache;
	struct write_stats write;
	struct store_stats store;
	nanos processor;
};

/* What control requests need from the daemon around the filesystem. */
struct ctl_host {
	struct fs *fs;
	uint32_t owner;			 /* the user who mounted the volume, and is its administrator beside root */
	struct mutex adding;		 /* held from opening a disk until it has joined */
	struct list accounts;		 /* session.c's */
	struct volume_counters at_reset; /* what they were at `stat --reset` */
	struct trace trace;
	/* Each callback may be NULL. It is called with the volume's lock held, and may drop it. */
	int (*options_changed)(struct ctl_host *, struct error *);
	struct ctl_mount (*find_mount)(struct ctl_host *, const struct caller *, uint64_t inode);
	void (*add_groups)(struct ctl_host *, const struct caller *, struct bytes *groups); /* of uint32_t */
	void (*notify)(void *host, uint64_t inode, const char *name); /* as in struct undo_request */
	/*
	 * Opens a disk that is to be added. It fails unless `path`, which is escaped, has the `identity` that the
	 * client saw.
	 */
	int (*open_disk)(struct ctl_host *, const char *path, const char *identity, struct disk **, struct error *);
	int (*wipe_disk)(struct runtime *, struct disk *, bool force, struct error *); /* as in struct addition */
	int (*create_trace)(struct ctl_host *, const char *path, struct error *);      /* returns a descriptor */
	int (*make_writable)(struct ctl_host *, struct error *); /* reopens the disks of a read-only mount */
};

/* The state of the exchange on one open file. It starts as NULL, and is closed with the file. */
struct ctl_session;

/*
 * Serves one ioctl, with the volume's lock held. `in` and `out` are the ioctl's buffers. Returns -ENOTTY for a command
 * that is not ours, and -ENOBUFS, once, if the session's state was evicted to bound memory.
 */
MUST_USE int ctl_ioctl(struct ctl_host *host, struct ctl_session **session, const struct caller *caller,
		       struct inode *inode, unsigned command, const void *in, size_t in_bytes, struct ctl_message *out);
void ctl_session_close(struct ctl_host *host, struct ctl_session *session); /* accepts NULL */

/*
 * Control requests: how the `platterfs` command talks to a daemon. A client opens a file or directory of the mount
 * and makes ioctls on it. They carry a JSON request in, and a JSON reply out, each in as many pieces as it takes.
 */
#pragma once

#include "fs/fs.h"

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

/* The mount through which a request came: it may be a bind mount of a part of the volume, and read-only. */
struct ctl_mount {
	char *root; /* its path in the volume, which the receiver frees; NULL if the mount is not known */
	bool writable;
};

/* What the daemon lends to control requests. */
struct ctl_host {
	struct fs *fs;
	uint32_t owner;	      /* who mounted it; root and this user may tune it and change its devices */
	struct list accounts; /* session.c's */
	/* All are called with the lock held, may be NULL, and may drop it. */
	void (*inode_changed)(struct ctl_host *,
			      uint64_t number); /* its size or block count, behind the kernel's back */
	int (*options_changed)(struct ctl_host *, struct error *);
	struct ctl_mount (*find_mount)(struct ctl_host *, const struct caller *, uint64_t inode);
	/* Opens a disk to be added, if it is the one that the client means. `path` is escaped. */
	int (*open_disk)(struct ctl_host *, const char *path, const char *identity, struct disk **, struct error *);
	int (*wipe_disk)(struct runtime *, struct disk *, bool force, struct error *); /* as in struct addition */
	int (*make_writable)(struct ctl_host *, struct error *); /* the disks of a read-only mount */
};

/* The exchange on one open file. It starts as NULL, and is closed with the file. */
struct ctl_session;

/*
 * With the runtime's lock held. `in` and `out` are the ioctl's buffers. -ENOTTY for a command that is not ours.
 * -ENOBUFS, once, if what the session held was dropped to make room for others.
 */
MUST_USE int ctl_ioctl(struct ctl_host *host, struct ctl_session **session, const struct caller *caller,
		       struct inode *inode, unsigned command, const void *in, size_t in_bytes, struct ctl_message *out);
void ctl_session_close(struct ctl_host *host, struct ctl_session *session); /* accepts NULL */

/*
 * What the parts of the daemon share. A request is translated under the runtime's lock, and answered without it.
 * The kernel's node numbers are our inode numbers.
 */
#pragma once

#define FUSE_USE_VERSION 35

#include "ctl/ctl.h"
#include "fs/options.h"

#include <fuse_lowlevel.h>

/* We notify the kernel of every change that it did not ask for, so its cache need not expire. */
#define VALID_SECONDS (365 * 24 * 3600)

struct server {
	struct ctl_host host;
	struct runtime *runtime;
	struct fuse_session *session;
	char *mount_point;
	dev_t mount_device; /* st_dev of its files */
	bool is_fuseblk;
	unsigned named_member;	  /* the device that fuseblk holds */
	uint64_t readahead_bytes; /* the kernel's, as last set */
	struct list handles;
	size_t inodes_peak; /* since memory was last given back */
};

/* An open file or directory. */
struct handle {
	struct link link;
	struct inode *inode;
	bool writing;
	struct ctl_session *session;
};

static inline struct handle *handle_of(const struct fuse_file_info *file)
{
	return (struct handle *)(uintptr_t)file->fh;
}

/* loop.c */

/* Answers the kernel's INIT, and starts the threads that serve all else. */
MUST_USE int loop_start(struct server *server);
/* Sleeps until the kernel ends the session, or a signal asks for that (true). */
bool loop_wait(void);
void loop_drain(void);	       /* waits, for a while, until the kernel has no request for us */
void loop_stop(void);	       /* returns when no request is under way */
void loop_reply_destroy(void); /* lets a waiting umount return */
void loop_block_signals(void);

/* protocol.c */

enum { MESSAGE_BUFFER_BYTES = 2 * BLOCK_BYTES + TRANSFER_BYTES_MAX };

enum message_kind {
	MESSAGE_QUICK,
	MESSAGE_SLOW, /* may take long even if it never sleeps */
	MESSAGE_DESTROY,
};

/* A request as read from the kernel. */
struct message {
	uint8_t *buffer; /* MESSAGE_BUFFER_BYTES, aligned to a page */
	size_t bytes;
	enum message_kind kind;
	uint64_t id;
};

bool protocol_has_request(struct server *server); /* protocol_receive would not sleep */
/* 1 for a request, 0 if interrupted, or the error that ends the session. */
MUST_USE int protocol_receive(struct server *server, struct message *message);
/* For the first message, before any other thread uses the session. */
MUST_USE int protocol_serve_init(struct server *server, struct message *message);
void protocol_serve(struct server *server, struct message *message); /* any but INIT and DESTROY */
void protocol_reply_destroy(struct server *server, uint64_t id);
/* Whether the WRITE or SETATTR that this thread serves has the kernel's KILL_SUIDGID flag. */
bool protocol_asks_to_clear_setid(void);

/* call.c */

struct call {
	fuse_req_t request;
	struct server *server;
	struct fs *fs;
	struct caller caller;
	struct inode *inode, *other; /* references that the call's end puts */
};

/* Takes the lock and finds the inode. Whatever it returns, call_end or call_reply follows. */
MUST_USE int call_begin(struct call *call, fuse_req_t request, fuse_ino_t number);
MUST_USE int call_get_other(struct call *call, fuse_ino_t number);
/* Drops the lock. Answers an error itself; true if the answer is left to the caller. */
MUST_USE bool call_end(struct call *call, int64_t result);
void call_reply(struct call *call, int result); /* call_end, for a request whose answer has no body */
void call_learn_priority(struct call *call);
bool call_is_in_group(struct call *call, uint32_t gid); /* or is root's; may drop the lock */
int errno_for_kernel(int64_t result);			/* positive */
MUST_USE int server_get_inode(struct server *server, fuse_ino_t number, struct inode **inode);
/* Without the lock. */
void server_invalidate_attributes(struct server *server, uint64_t number);

/* callers.c: what the kernel does not say of a caller, and /proc does. */

/* Sets the caller's `incapable`, unless it has that CAP_ constant in our own user namespace. */
void callers_check_capability(struct call *call, int capability);
/* For struct ctl_host. */
struct ctl_mount callers_find_mount(struct ctl_host *host, const struct caller *caller, uint64_t inode);

/* names.c, attributes.c, files.c and control.c each register their handlers. */

void names_register(struct fuse_lowlevel_ops *operations);
void attributes_register(struct fuse_lowlevel_ops *operations);
void files_register(struct fuse_lowlevel_ops *operations);
void control_register(struct fuse_lowlevel_ops *operations);

/* Makes a node in the call's directory, and leaves it in `other`. */
MUST_USE int names_create(struct call *call, const char *name, struct new_node node);
/* Counts a lookup. If the kernel refuses the answer, names_undo_lookup undoes that, without the lock. */
struct fuse_entry_param names_make_entry(struct fs *fs, struct inode *inode);
void names_undo_lookup(struct server *server, uint64_t number);
/* Clears set-user-ID and set-group-ID, as a change by this caller must. */
MUST_USE int attributes_clear_setid(struct call *call);
void files_close_all(struct server *server);
bool control_is_ours(unsigned ioctl_command);

/* flags.c */

bool flags_is_command(unsigned ioctl_command);
void flags_serve(fuse_req_t request, fuse_ino_t number, unsigned command, const void *in, size_t in_bytes,
		 size_t out_bytes);

/* devices.c: for struct ctl_host. */

MUST_USE int devices_open(struct ctl_host *host, const char *escaped_path, const char *identity, bool force,
			  struct disk **disk, struct error *error);
MUST_USE int devices_make_writable(struct ctl_host *host, struct error *error);

/* settings.c */

#define KERNEL_READAHEAD_DEFAULT (128 * KIB)

struct remount_message {
	char options[8192];
	uint32_t sloppy, check_only;
	uint64_t kernel_flags; /* in the answer, as is the rest */
	int32_t result;
	struct error error;
};

#define REMOUNT_COMMAND _IOWR(0xf7, 0x80, struct remount_message)

void settings_remount(struct call *call, struct remount_message *message);
unsigned long settings_kernel_flags(const struct mount_options *options);
/* With the lock held. */
MUST_USE int settings_apply_readahead(struct ctl_host *host, struct error *error);

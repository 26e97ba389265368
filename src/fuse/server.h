/*
 * What the files of the FUSE server share. loop.c receives a request, protocol.c passes it to libfuse, and a handler in
 * names.c, attributes.c, files.c or control.c calls the filesystem in fs/.
 *
 * A handler works under the runtime's lock, and replies without it. Unless a comment says otherwise, the functions here
 * are called with that lock held. The kernel's node IDs are our inode numbers.
 */
#pragma once

#define FUSE_USE_VERSION 35

#include "ctl/ctl.h"
#include "disk/file.h"
#include "fs/options.h"

#include <fuse_lowlevel.h>
#include <stdatomic.h>

/* We notify the kernel of every change that it did not ask for, so its cache need not expire. */
#define VALID_SECONDS (365 * 24 * 3600)

/* Values of `kernel_minor`. */
enum {
	MINOR_WHOSE_MUNMAP_WAITS = 44, /* Linux 6.16; earlier ones queue a copy of a dirty page, and call it written */
	MINOR_THAT_SENDS_SYNCFS = 45,  /* Linux 6.18, but only to fuseblk mounts */
};

struct server {
	struct ctl_host host;
	struct runtime *runtime;
	struct fuse_session *session;
	int connection; /* the session's descriptor of /dev/fuse */
	char *mount_point;
	dev_t mount_device; /* st_dev of its files */
	bool is_fuseblk;
	unsigned named_member;	  /* the member that the mount names; a fuseblk mount holds it open */
	uint64_t readahead_bytes; /* the kernel's readahead, as we last set it */
	bool synchronous;	  /* the sync option */
	bool allow_idmap;	  /* the allow_idmap option */
	uint32_t kernel_minor;	  /* of its protocol */
	_Atomic uint64_t writeback_received, writeback_served; /* bytes of mapped pages */
	bool umount_drops_writeback; /* umount would discard queued writeback; see update_pin */
	_Atomic bool dormant; /* the volume's, as last seen, so that other mounts need not take the lock to ask */
	struct returns *returns;
	struct list handles;
	struct map kernel_inodes;
	unsigned mappable_handles; /* the sum over all inodes */
	int pin;		   /* a detached copy of the mount that keeps the session alive, or -1 */
	struct mutex pinning;
	struct map retrievals;
	uintptr_t last_retrieval;
	size_t inodes_peak; /* the most inodes in memory since the last malloc_trim */
};

/* The group commit of one file's synchronous writes; see sync.c. */
struct sync_state {
	unsigned writes, copying; /* writes under way, and how many of them are not in our cache yet */
	nanos next_piece_deadline;
	uint64_t started, finished; /* counts of the fsyncs made for these writes */
	uint64_t failures;	    /* failed fsyncs of this file, whoever asked for them */
	int error;		    /* of the last failure */
	struct waitq changed;
};

/* What we track of the kernel's state for one inode. It exists while the inode has handles or zero ranges. */
struct kernel_inode {
	struct map_node node;
	struct list handles;
	unsigned writers, mappable_handles; /* how many handles are `writing`, and `mappable` */
	struct interval *zero_ranges;	    /* in bytes; see holes.c */
	unsigned zero_range_count;
	bool had_writeback;	   /* mapped pages have arrived since the first mappable handle was opened */
	bool capabilities_removed; /* security.capability was removed while open for writing; see must_clear_setid */
	struct sync_state sync;
};

/* An open file or directory. */
struct handle {
	struct link link, in_inode;
	struct inode *inode;
	struct kernel_inode *kinode;
	bool writing;
	bool mappable;	      /* opened O_RDWR, so it allows a writable shared mapping */
	bool synchronous;     /* opened O_SYNC or O_DSYNC */
	uint32_t opener;      /* the ID of the thread that opened it */
	struct cause cause;   /* of the opening; it pays for what is stored through a mapping */
	uint64_t listing_end; /* the directory's next cookie when it was opened or rewound */
	struct ctl_session *session;
};

static inline struct handle *handle_of(const struct fuse_file_info *file)
{
	return (struct handle *)(uintptr_t)file->fh;
}

/* loop.c. Without the lock. */

/* Answers the kernel's INIT, and starts the threads that serve all else. */
MUST_USE int loop_start(struct server *server);
enum loop_event { LOOP_ENDED, LOOP_SIGNALLED, LOOP_TIMED_OUT };
/* Sleeps until the kernel ends the session, or a signal asks for that. `timeout` may be NULL. */
enum loop_event loop_wait(const struct timespec *timeout);
void loop_stop(void); /* returns when no request is under way */
bool loop_is_stopping(void);
/* After loop_stop: serves the writeback that the kernel has queued, which is at most `bytes_max`. */
void loop_drain(uint64_t bytes_max);
void loop_reply_destroy(void); /* lets a waiting umount return */
void loop_block_signals(void);

/* protocol.c. Without the lock. */

/* Newer than some of the kernel headers that we build with. */
enum { OPCODE_TMPFILE = 51, OPCODE_STATX = 52 };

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
	size_t writeback_bytes; /* its length if it is a WRITE of mapped pages, else 0 */
	enum message_kind kind;
	uint64_t id;
};

bool protocol_has_request(struct server *server); /* protocol_receive would not sleep */
/* 1 for a request, 0 if interrupted, or the error that ends the session. */
MUST_USE int protocol_receive(struct server *server, struct message *message);
/* For the first message, before any other thread uses the session. */
MUST_USE int protocol_serve_init(struct server *server, struct message *message);
void protocol_serve(struct server *server, struct message *message); /* any but INIT and DESTROY */
void protocol_reply(int connection, uint64_t id, int result, const void *body, size_t length);
/* Whether the WRITE or SETATTR that this thread serves has the kernel's KILL_SUIDGID flag. */
bool protocol_asks_to_clear_setid(void);

/* call.c */

struct call {
	fuse_req_t request;
	struct server *server;
	struct fs *fs;
	struct caller caller;
	struct inode *inode, *other; /* references that call_end releases; `other` is a second inode, as in rename */
};

/* Takes the lock and gets the inode. Even after a failure, call_end or call_reply must follow. */
MUST_USE int call_begin(struct call *call, fuse_req_t request, fuse_ino_t number);
/* Drops the lock. Replies to a negative `result` itself, and returns false; otherwise the caller must reply. */
MUST_USE bool call_end(struct call *call, int64_t result);
void call_reply(struct call *call, int result);		    /* call_end, for a request whose answer has no body */
void call_learn_priority(struct call *call);		    /* sets the caller's I/O class from its ionice */
bool call_may_keep_setgid(struct call *call, uint32_t gid); /* is in the group, or has CAP_FSETID */
int errno_for_kernel(int64_t result);			    /* positive */
/* Makes the kernel drop the inode's attributes, and its pages in the range (length 0: to the end). Drops the lock. */
void server_invalidate(struct server *server, uint64_t number, off_t offset, off_t length);
void server_invalidate_attributes(struct server *server, uint64_t number); /* drops the lock too */
/* st_dev of the path, or of `folder` itself for ""; 0 if unknown. Sends no request to any daemon, and needs no lock. */
dev_t server_device_at(int folder, const char *path);

/* callers.c: facts about the calling thread that a request lacks, read from /proc. */

/* Under allow_idmap most requests carry no user and group. The next two functions also fill those in. */
/* Sets the caller's `incapable`, unless it has that CAP_ constant in our own user namespace. */
void callers_check_capability(struct call *call, int capability);
/* Whether the caller has the capability, for set-ID bits. Root outside our PID namespace is taken to have it. */
bool callers_is_capable(struct call *call, int capability);
bool callers_is_in_ioctl(uint32_t thread); /* false if unknown */
bool callers_was_killed(uint32_t thread);  /* for struct requester */
/* For struct ctl_host. */
struct ctl_mount callers_find_mount(struct ctl_host *host, const struct caller *caller, uint64_t inode);
void callers_add_groups(struct ctl_host *host, const struct caller *caller, struct bytes *groups);

/* causes.c */

const char *causes_operation(uint32_t opcode); /* needs no lock */
/* The task's cause names a thread. This replaces that by the thread's process and command. */
void causes_identify(struct runtime *runtime);

/* Each of these files registers its handlers. */

void names_register(struct fuse_lowlevel_ops *operations);
void attributes_register(struct fuse_lowlevel_ops *operations);
void files_register(struct fuse_lowlevel_ops *operations);
void control_register(struct fuse_lowlevel_ops *operations);
void retrieve_register(struct fuse_lowlevel_ops *operations);

/* Creates a node in the call's directory, and leaves its inode in `call->other`. */
MUST_USE int names_create(struct call *call, const char *name, struct new_node node);
uint32_t names_generation(const struct server *server, const struct inode *inode);
/* Raises the inode's lookup count. If the reply fails, call names_undo_lookup, without the lock. */
struct fuse_entry_param names_make_entry(struct server *server, struct inode *inode);
void names_notify(void *host, uint64_t number, const char *name); /* for struct ctl_host */
void names_undo_lookup(struct server *server, uint64_t number);
/* Clears set-user-ID and set-group-ID, as a change by this caller must, and tells the kernel. */
MUST_USE int attributes_clear_setid(struct call *call);
unsigned attributes_valid_seconds(struct server *server, const struct inode *inode);
bool control_is_ours(unsigned ioctl_command);

/* returns.c: takes members in again when they come back. */

void returns_prepare(struct server *server, const char *source);   /* before the members are looked for */
void returns_start(struct server *server, bool told_to_leave_out); /* that is, those that are absent now */
void returns_stop(struct server *server);			   /* may be called twice */

/* flags.c */

bool flags_is_command(unsigned ioctl_command);
bool flags_is_change(unsigned ioctl_command);
void flags_serve(fuse_req_t request, fuse_ino_t number, unsigned command, const void *in, size_t in_bytes,
		 size_t out_bytes);

/* handles.c */

struct kernel_inode *kernel_inode_find(const struct server *server, uint64_t number); /* or NULL */
struct kernel_inode *kernel_inode_get(struct server *server, struct inode *inode);    /* makes one if need be */
void kernel_inode_free_if_unused(struct server *server, uint64_t number);
/* `drops_cache`: the reply will make the kernel drop the file's pages. May drop the lock. */
struct handle *handle_open(struct server *server, struct inode *inode, int flags, bool drops_cache);
/* Without the lock. */
void handle_close(struct server *server, struct handle *handle);
void handles_close_all(struct server *server);

/* sync.c */

/* fs_fsync. A failure also fails the synchronous writes that are under way. */
int sync_inode(struct server *server, struct inode *inode);
/* Call these before and after a write, to make it durable. Pass the first one's result as `failures`. */
uint64_t sync_begin_write(struct handle *handle);
MUST_USE int sync_end_write(struct server *server, struct handle *handle, size_t size, uint64_t failures);

/* retrieve.c */

#define RETRIEVE_BYTES_MAX (256 * KIB)

/* Copies from the kernel's page cache, up to the first page that is not cached. Returns the bytes copied. Sleeps. */
int64_t retrieve_pages(struct server *server, uint64_t number, uint64_t offset, void *buffer, size_t size);

/* holes.c */

/* Call this without the lock, before replying to a buffered READ with these bytes. */
void holes_note_read(struct server *server, struct inode *inode, uint64_t offset, const struct iovec *vectors,
		     int count);
/* The kernel is about to drop its pages that lie wholly within the range. */
void holes_note_dropped(struct server *server, const struct inode *inode, uint64_t start, uint64_t end);
/* seek_data_or_hole and fs_stat, allowing for stores that the kernel has not written back. They may sleep. */
MUST_USE int64_t holes_seek(struct server *server, struct inode *inode, uint64_t offset, bool hole);
void holes_stat(struct server *server, const struct inode *inode, struct stat *attributes);
/* Whether a store could change st_blocks from 0 without a request to us. */
bool holes_make_stat_uncacheable(struct server *server, const struct inode *inode);

/* mappings.c. The first two may drop the lock. */

void mappings_opened(struct server *server, struct handle *handle, bool drops_cache);
void mappings_closed(struct server *server, struct handle *handle);
uint64_t mappings_queued_bytes_max(struct server *server); /* how much writeback the kernel can have queued */
void mappings_report_dropped(struct server *server);	   /* after umount: logs the files whose writeback it cut off */

/* client.c */

MUST_USE int client_spawn(void *(*run)(void *), void *argument); /* a detached thread */
/* Gives the calling thread a descriptor table of its own, which holds only `kept`; or nothing, for -1. */
MUST_USE int client_drop_descriptors(int kept);

/* flush.c */

/* Flushes one file, or all files for NULL. Sleeps. Fails if the mount point no longer leads to this mount. */
int flush_mapped_pages(struct server *server, const struct inode *inode);

/* sentinel.c. Without the lock. */

MUST_USE int sentinel_start(struct server *server);
void sentinel_stop(void); /* from now on sync(2) waits for the process to end */

/* devices.c. The first three are for struct ctl_host. */

MUST_USE int devices_open(struct ctl_host *host, const char *escaped_path, const char *identity, struct disk **disk,
			  struct error *error);
MUST_USE int devices_wipe(struct runtime *runtime, struct disk *disk, bool force, struct error *error);
MUST_USE int devices_make_writable(struct ctl_host *host, struct error *error);

#define IS_MEMBER_COMMAND _IOW(0xf7, 0x81, struct file_identity)

bool devices_has_member(const struct server *server, const struct file_identity *identity);
/* Has systemd unmount before it stops the `added` disk, or any member for NULL. Drops the lock meanwhile. */
void devices_tell_systemd(struct server *server, struct disk *added);

/* settings.c */

#define KERNEL_READAHEAD_DEFAULT (128 * KIB)

struct remount_message {
	char options[8192];
	uint32_t sloppy, check_only;
	uint64_t kernel_flags; /* this field and those below are the daemon's reply */
	int32_t result;
	struct error error;
};

#define REMOUNT_COMMAND _IOWR(0xf7, 0x80, struct remount_message)

MUST_USE int settings_remount(struct call *call, struct remount_message *message); /* gives the reply's `result` */
unsigned long settings_kernel_flags(const struct mount_options *options);
/* For struct ctl_host. */
MUST_USE int settings_apply_readahead(struct ctl_host *host, struct error *error);

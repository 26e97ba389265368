/*
 * A mounted volume and its POSIX operations, with no FUSE types. Results are 0 or a count, or a negative errno.
 * Callers hold the runtime's lock, and a reference to each inode that they pass. The kernel has checked permissions.
 */
#pragma once

#include "meta/past.h"
#include "move/mover.h"
#include "read/read.h"
#include "write/writeback.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

enum atime_rule { ATIME_RELATIVE, ATIME_NEVER, ATIME_STRICT };

#define REBUILD_NEVER UINT64_MAX

struct fs_options {
	bool read_only, degraded;
	bool may_lie_dormant;	 /* the caller calls fs_awaken before each change: see `dormant` */
	struct logbook *logbook; /* may be NULL */
	bool directory_sync;	 /* dirsync */
	bool no_directory_atime;
	bool no_learning;
	enum atime_rule atime;
	uint64_t commit_seconds;	 /* 0: fs_commit_seconds chooses */
	uint64_t rebuild_after_seconds;	 /* of a member's absence; or REBUILD_NEVER */
	uint64_t kernel_readahead_bytes; /* for the FUSE layer; READAHEAD_AUTO: its choice */
	uint64_t table_bytes;		 /* for tests: a small one forces checkpoints; 0: the default */
	uint64_t node_cache_bytes;	 /* for tests, likewise */
	struct sched_settings sched;
	struct cache_settings cache;
	struct readahead_settings readahead;
	struct write_settings write;
};

struct caller {
	uint32_t uid, gid, umask;
	struct requester io;
	bool keeps_atime; /* O_NOATIME */
	bool write_only;  /* of an ioctl: its descriptor is not open for reading */
	bool incapable;	  /* it lacks the capability that this call asks of root */
};

#define ANY_OWNER UINT32_MAX /* no user has this number */

static inline bool caller_is_root(const struct caller *caller)
{
	return caller->uid == 0 && !caller->incapable;
}

struct fs {
	struct runtime *runtime;
	struct fs_options options;
	struct pool *pool; /* the store's */
	struct store store;
	struct space space;
	struct meta meta;
	struct placer placer;
	struct cache cache;
	struct reader reader;
	struct writer writer;
	struct health *health;
	struct census *census;
	struct exposure *exposure;
	struct mutex renaming;	  /* over renames between directories; taken first */
	struct mutex maintaining; /* over changes to the set of devices; taken first */
	struct mutex making_room, retuning;

	/* The services of a writable volume, each with a state of its own. They are NULL while it is read-only. */
	struct committer *committer;
	struct reaper *reaper;
	struct purger *purger;
	struct discarder *discarder;
	struct drainer *drainer;
	struct rebuilder *rebuilder;
	struct learner *learner;
	struct resilverer *resilverer;
	struct summarizer *summarizer;
	struct catch_up *catch_up;

	struct list jobs; /* of maint/job.h */
	uint64_t jobs_submitted;
	struct list restores; /* of struct restore_mark, in fs/keep.h */
	struct purged {
		uint64_t records, blocks;
	} purged; /* so far, of what was kept for undo */

	/*
	 * A writable mount without some mirror writes nothing until its first change, and works like a read-only one
	 * meanwhile. So merely looking at a disk in another computer does not part it from its pool.
	 */
	bool dormant;
	struct error held_back; /* why it is read-only against the user's wish, or empty */

	uint32_t resilvered_nodes; /* the zones' size at the start of the resilverer's last finished pass */
	bool has_reaped;	   /* an inode was deleted since the last commit, so the zones may shrink */
	bool sync_is_unheard;	   /* the kernel does not pass sync(2) on; the FUSE server sets this */

	/* Of fs/kept_room.h. */
	struct kept_room {
		struct number_set open; /* the kept files that programs still have open */
		uint64_t ssd_blocks;	/* by the last count that was finished */
		uint64_t next, counted; /* of the count that is under way; the address is 0 if there is none */
		uint64_t changed;	/* the store's, when the last count began */
		nanos began, rests_until;
	} kept_room;
};

/* option_table.c */

struct fs_options fs_options_default(void);

/* commit.c */

uint64_t fs_commit_seconds(const struct fs_options *options);
MUST_USE int fs_sync(struct fs *fs);
MUST_USE int fs_syncfs(struct fs *fs); /* also reports, once, that some file's data could not be written */

/* statfs.c */

/* Sizes are those of files that have so many copies, or as many copies as there are disks for. */
void fs_statfs_for(struct fs *fs, unsigned copies, struct statvfs *statistics);

/* room.c */

/* Starts as zero. */
struct room_search {
	unsigned attempt;
	uint64_t began;	      /* a moment */
	struct purged purged; /* the volume's, before these attempts */
	bool found_older;     /* some records were older than the search then */
	bool spares_kept;     /* even the room of all that is kept for undo would not be enough */
};

/*
 * If `result` is -ENOSPC, tries the next way to find room (finishing deletions, writing back, growing or shrinking
 * the metadata zones, purging what is kept), and says whether to try again. The caller holds no inode's mutex.
 */
bool fs_make_room(struct fs *fs, int result, struct room_search *search);
/* For work that lacks so many blocks: purges the oldest kept files, and frees their room. False if there are none. */
bool fs_take_kept_room(struct fs *fs, uint64_t blocks);
/* Before a file grows by so many blocks: frees room ahead of it, where waiting for ENOSPC would be too late. */
void fs_expect_growth(struct fs *fs, const struct inode *inode, uint64_t blocks);
/* For background work that lacks room for file data: makes freed blocks usable, and those of the zones if needed. */
void fs_release_room(struct fs *fs);
bool fs_awaits_resilverer(const struct fs *fs); /* the zones have all but filled an SSD, and it has yet to see that */
/* The result of `call`, which is repeated for as long as it gives -ENOSPC and fs_make_room finds a way. */
#define FS_WITH_ROOM(fs, call)                               \
	({                                                   \
		struct room_search search_ = {0};            \
		int outcome;                                 \
		do                                           \
			outcome = (call);                    \
		while (fs_make_room(fs, outcome, &search_)); \
		outcome;                                     \
	})
/* budget_admit, with fs_make_room. */
MUST_USE int fs_admit(struct fs *fs, uint64_t bytes, enum admission admission);
struct mover fs_mover(struct fs *fs); /* for idle work, which makes room as fs_admit does */

/* Between two steps of background work: -ECANCELED if it is told to stop, or why the volume takes no writes, or 0. */
static inline MUST_USE int fs_check_background(const struct fs *fs)
{
	return task_is_cancelled(fs->runtime) ? -ECANCELED : store_refusal(&fs->store);
}

/* orphans.c */

void fs_remember(struct fs *fs, struct inode *inode); /* one more lookup by the kernel */
void fs_forget(struct fs *fs, uint64_t number, uint64_t lookups);
/* Call after committing an ITEM_ORPHAN, and at an orphan's last close. It is reaped once it has no lookups. */
void fs_orphaned(struct fs *fs, struct inode *inode);
MUST_USE int fs_drop_record(struct fs *fs, struct past_place place, bool forgets); /* past_drop, and reaps the orphan */
bool fs_is_deleting(const struct fs *fs); /* a deletion has returned, and is likely to free space any moment */
void fs_finish_deletions(struct fs *fs);
/* For reports: waits only as long as small deletions take. Returns the blocks that the others have yet to free. */
uint64_t fs_blocks_being_deleted(struct fs *fs);
uint64_t fs_blocks_awaiting_reaper(const struct fs *fs); /* the same without any wait */

/* io.c */

static inline MUST_USE int fs_check_regular(const struct inode *inode)
{
	return S_ISREG(inode->record.mode) ? 0 : S_ISDIR(inode->record.mode) ? -EISDIR : -EINVAL;
}

void fs_open(struct fs *fs, struct inode *inode, bool writing);
void fs_close(struct fs *fs, struct inode *inode, bool writing);
MUST_USE int64_t fs_read(struct fs *fs, const struct caller *caller, struct inode *inode, uint64_t offset,
			 uint64_t bytes, read_sink *sink, void *context);
/* Fewer bytes only when the volume is full. */
MUST_USE int64_t fs_write(struct fs *fs, const struct caller *caller, struct inode *inode, uint64_t offset,
			  uint64_t bytes, const void *source);
/* The kernel could not write these bytes of a mapping back. They give EIO from now on, and the log names the file. */
void fs_write_lost(struct fs *fs, struct inode *inode, uint64_t offset, uint64_t bytes, int error);
/*
 * Grows the metadata's zones for so many blocks of files like this one, if there is room. Otherwise a new zone would
 * come to lie among those blocks, or writes to them would find metadata short. fs_fallocate does it for its own range.
 */
void fs_expect_preallocation(struct fs *fs, const struct inode *inode, uint64_t blocks);
MUST_USE int fs_fallocate(struct fs *fs, struct inode *inode, int mode, uint64_t offset, uint64_t bytes);
MUST_USE int fs_fsync(struct fs *fs, struct inode *inode);		/* of any kind of inode */
void fs_accessed(struct fs *fs, struct inode *inode);			/* atime, by the mount's rule */
bool fs_access_is_news(const struct fs *fs, const struct inode *inode); /* an access now would change its atime */

/* truncate.c */

MUST_USE int fs_truncate(struct fs *fs, struct inode *inode, uint64_t size);

/* names.c. An inode that is returned comes with a reference. */

struct new_node {
	uint32_t mode;
	uint64_t device_number;
	const char *target; /* of a symbolic link */
};

MUST_USE int fs_lookup(struct fs *fs, struct inode *directory, const char *name, struct inode **inode);
/* Any kind of inode. With `name` NULL a file that has no link yet, as O_TMPFILE makes. */
MUST_USE int fs_create(struct fs *fs, const struct caller *caller, struct inode *directory, const char *name,
		       const struct new_node *node, struct inode **inode);
/* Only an undo may link a directory, and only one that has no name. */
MUST_USE int fs_link(struct fs *fs, struct inode *inode, struct inode *directory, const char *name);
MUST_USE int fs_unlink(struct fs *fs, struct inode *directory, const char *name);
MUST_USE int fs_rmdir(struct fs *fs, struct inode *directory, const char *name);
MUST_USE int fs_rename(struct fs *fs, const struct caller *caller, struct inode *from, const char *from_name,
		       struct inode *to, const char *to_name, unsigned flags);
/* The first entry whose cookie is above `*cookie`, which it updates; "." and ".." come first. -ENOENT at the end. */
MUST_USE int fs_readdir(struct fs *fs, struct inode *directory, uint64_t *cookie, struct entry_record *entry);
MUST_USE int fs_readlink(struct fs *fs, struct inode *inode, char target[SYMLINK_BYTES_MAX + 1]);

/* paths.c */

/* A path of the inode from the root, starting with "/"; the caller frees it. NULL if it has none. May be slow. */
char *fs_path(struct fs *fs, uint64_t number);
char *fs_path_for_log(struct fs *fs, uint64_t number); /* the same, but escaped, and never NULL */

typedef void link_visitor(void *context, uint64_t inode, const char *path);

/*
 * Visits a path of each inode that has one, or with `all` each of its hard links. The directories that the inodes name
 * as their parents are read first, and the others only while links are left to find. So it may be slow.
 */
void fs_links(struct fs *fs, const uint64_t *numbers, size_t count, bool all, link_visitor *visit, void *context);

/* attributes.c */

enum { SET_MODE = 1, SET_UID = 2, SET_GID = 4, SET_SIZE = 8, SET_ATIME = 16, SET_MTIME = 32 };

enum { STAT_BLOCK_BYTES = 512 }; /* the unit of st_blocks */

void fs_stat(struct fs *fs, const struct inode *inode, struct stat *attributes);
/* A time may be UTIME_NOW. */
MUST_USE int fs_setattr(struct fs *fs, struct inode *inode, const struct stat *attributes, unsigned which);

/* xattrs.c, with the meaning of the system calls: size 0 asks for the length. */

MUST_USE int fs_getxattr(struct fs *fs, struct inode *inode, const char *name, void *value, size_t size);
MUST_USE int fs_listxattr(struct fs *fs, const struct caller *caller, struct inode *inode, char *names, size_t size);
MUST_USE int fs_setxattr(struct fs *fs, const struct caller *caller, struct inode *inode, const char *name,
			 const void *value, size_t size, int flags);
MUST_USE int fs_removexattr(struct fs *fs, const struct caller *caller, struct inode *inode, const char *name);

/*
 * The inode cache. Each change to an inode is committed at once, except the size and times that go with dirty data.
 *
 * Locking: `changing` is held by whoever changes a directory's entries, an inode's xattrs, or a file's contents or
 * size. Take several with inodes_lock. `mapping` is held from reading a file's extents or checksums until changing
 * them, and is taken after `changing`. Other attributes need no lock: change the record and commit without sleeping.
 */
#pragma once

#include "space/space.h"

struct file;

struct inode {
	struct map_node node;
	uint64_t number;
	struct inode_record record; /* as committed; its size never runs ahead of the durable data */
	uint64_t size;		    /* of a regular file, as programs see it: with dirty data */
	uint64_t transaction;	    /* the last transaction that changed the inode; fsync waits for it */
	uint64_t barrier;	    /* a transaction that must be durable before any of its blocks is overwritten */
	uint64_t lookups;	    /* the kernel's references, which together count as one of `references` */
	uint64_t backlog;	    /* 1 + the blocks of its backlog_record; 0 if it has no such record */
	uint64_t kept;		    /* 1 + the blocks that it adds to the kept_record; 0 if it is not kept */
	struct entry_hint {
		uint64_t directory, cookie;
	} entry; /* a hint for fs_path: the directory entry by which it was last reached */
	unsigned references;
	unsigned opens : 31; /* of a regular file, by programs */
	bool reaped : 1;     /* it has been deleted from the tree */
	struct mutex changing, mapping;
	struct file *file; /* its state in the page cache, or NULL */
};

/* The file's size in blocks, holes included. */
static inline uint64_t inode_size_blocks(const struct inode *inode)
{
	return divide_up(inode->size, BLOCK_BYTES);
}

struct meta {
	struct runtime *runtime;
	struct store *store;
	struct space *space;
	struct volume_record volume;
	struct backlog {
		/* totals of all backlog records: the files whose copies do not match their policy */
		uint64_t inodes, blocks;
		uint64_t raised; /* how often such a record has appeared or grown */
	} backlog;
	/*
	 * The metadata keeps a third mirror as long as any inode wants three copies. The resilverer searches for such
	 * an inode.
	 */
	uint64_t witness;	 /* the number of one such inode; 0 if none is known */
	uint64_t witnesses_gone; /* how often the witness has stopped wanting three copies, or was deleted */
	struct past {
		bool in_use; /* the kept_record exists */
		struct kept_record totals;
		struct map queues; /* of struct past_queue, by their seconds */
		uint64_t last_moment;
		uint64_t changes;     /* counts those of `keep` */
		bool stale;	      /* a record was dropped, so some queue's `first` may be too early */
		struct waitq changed; /* woken when a queue begins or goes stale, and when a review is due */
	} past;
	struct map inodes;
	struct map sections;	 /* by inode, of those in memory: see sections.c. Each node begins its allocation. */
	struct list inode_slabs; /* see inode_memory.h */
	struct mutex grouping;	 /* held from reading any stripe group until changing it */
	/* Optional hook for blocks that get new contents or are unmapped. It may add to `txn`, and must not sleep. */
	void (*remapped)(struct meta *, struct txn *, const struct inode *, uint64_t first, uint64_t end);
};

MUST_USE int meta_open(struct meta *meta, struct space *space);
void meta_close(struct meta *meta); /* frees the inodes that are still referenced */
void volume_save(struct meta *meta, struct txn *txn);
void kept_totals_save(struct meta *meta, struct txn *txn);
void meta_raise_backlog(struct meta *meta); /* makes the rebuilder go through the backlog again */

static inline bool inode_wants_third_mirror(const struct inode_record *record)
{
	return inode_is_wanted(record) && policy_copies(&record->policy) > MIRRORS_DEFAULT;
}

/* A reference to the inode, or -ESTALE if there is none of that number. May sleep. */
MUST_USE int inode_get(struct meta *meta, uint64_t number, struct inode **inode);
struct inode *inode_hold(struct inode *inode);
struct inode *inode_cached(const struct meta *meta, uint64_t number); /* no reference; NULL if not in memory */
void inode_put(struct meta *meta, struct inode *inode);		      /* accepts NULL; never sleeps */

/*
 * Makes an inode with that mode, no links and all times now. Its number and its policy come from the directory. This
 * adds the volume's item to `txn`, and the caller commits that with both inodes, without sleeping.
 */
struct inode *inode_create(struct meta *meta, struct txn *txn, struct inode *directory, uint32_t mode);

/* Adds the inode's item and the records that count it to `txn`, which must be the next transaction committed. */
void inode_save(struct meta *meta, struct txn *txn, struct inode *inode);
/* inode_save, and commits. */
void inode_commit(struct meta *meta, struct txn *txn, struct inode *inode);

/* Takes `changing` of all, in a fixed order. NULLs and repeats are fine. */
void inodes_lock(struct meta *meta, struct inode **inodes, unsigned count);
void inodes_unlock(struct meta *meta, struct inode **inodes, unsigned count);

/*
 * An ordered key-value store with atomic transactions, on the devices of a volume. It knows nothing of files.
 *
 * A transaction goes into the log's buffer and into the memtable, so committing reads nothing, never sleeps and cannot
 * fail. A lookup tries the memtable and then the tree. A checkpoint merges the memtable into the copy-on-write tree,
 * whose nodes never change once written, and records the new root in two fixed slots.
 *
 * Invariants:
 * - Recovery gives a prefix of the transactions, which includes all that store_sync has acknowledged.
 * - Nodes reachable from either slot, and the log since the older slot, are never overwritten.
 * - The zones have the nodes for all that budget_admit has admitted.
 * - Once the last mirror has failed, nothing more reaches the disks. Callers get errors, and closing works.
 *
 * Locking: each lookup is atomic, though it may sleep first. A transaction does not see its own changes, and there is
 * no isolation, so callers lock whatever they read and then change.
 */
#pragma once

#include "base/service.h"
#include "format/items.h"
#include "pool/pool.h"
#include "store/budget.h"
#include "store/log.h"
#include "store/memtable.h"
#include "store/tree.h"

struct store_settings {
	bool read_only;
	bool degraded;	     /* members may be missing */
	bool lenient;	     /* the same, and outdated ones are attached: the caller judges, as in struct assembly */
	bool forgiving;	     /* for fsck: accept damaged stamps, an unreadable log, and a backup label */
	const uint8_t *uuid; /* see struct assembly */
	bool borrows_disks;  /* closing leaves them open */
	uint64_t node_cache_bytes, table_bytes; /* the sizes of the node cache and the memtable; 0: the defaults */
	const struct sched_settings *sched;
	struct logbook *logbook; /* may be NULL */
	uint32_t headroom_nodes; /* see budget.h; 0: HEADROOM_NODES */
};

#define STORE_COUNTERS(X)                                    \
	X(transactions, "metadata transactions")             \
	X(frames, "log frames written")                      \
	X(checkpoints, "checkpoints")                        \
	X(node_reads, "tree nodes read")                     \
	X(node_writes, "tree nodes written")                 \
	X(node_errors, "damaged copies of tree nodes found") \
	X(nodes_healed, "of those, rewritten from the twin")

struct store_stats {
	STORE_COUNTERS(COUNTER_FIELD)
};

struct store {
	struct runtime *runtime;
	struct store_settings settings;
	struct pool *pool;
	/* The current tree and zones. Its members and mirrors are those of the last checkpoint: ask the pool. */
	struct checkpoint state;
	struct bytes recovered; /* the recovered checkpoint, encoded, until writing begins */
	struct tree tree;
	struct log log;
	struct memtable active, frozen; /* newer than the tree; `frozen` is being merged into it */
	struct list lookups;		/* those that are passing deleted keys */

	uint64_t committed, durable; /* transaction numbers */
	uint64_t changed;	     /* the last transaction that was not committed lazily */
	uint64_t urgent;	     /* the last transaction that an fsync must wait for */
	nanos unsynced_since;	     /* when the oldest transaction that should be synced was committed, or NEVER */
	struct cause unsynced_cause; /* of that transaction */
	struct budget budget;
	/* nodes from this number on are not used: their zone is not recorded yet, or is about to go */
	uint32_t node_limit;
	uint64_t began_at; /* the generation at which writing began; it is unique to this mount, even after a crash */
	bool writable;
	bool was_clean; /* how the last mount ended */
	bool damaged;	/* damaged metadata was seen: the volume is not marked clean */
	int failure;

	/* For the catalogues: see catalogue.h. */
	struct view *view;		/* if set, lookups go there, and the store is only read */
	struct bytes *tap;		/* if set, it gets a copy of every transaction */
	struct service *change_watcher; /* if set, it is woken once, when `changed` next rises */
	struct transfers catalogue_writes[DEVICES_MAX];

	struct mutex checkpointing; /* also held to change the members, mirrors and zones */
	struct service checkpointer;
	struct waitq work;     /* wakes the checkpointer */
	struct waitq progress; /* woken as checkpoints advance, among other events; store_pace sleeps here */
	struct waitq activity; /* woken when `unsynced_since` is set */
	struct store_stats stats;
};

struct format_settings {
	const char *name;		 /* may be NULL */
	uint8_t volume[UUID_BYTES];	 /* all zero: drawn from the runtime */
	uint32_t node_bytes, log_blocks; /* 0: the defaults */
	unsigned copies;       /* of data; 0: one. The volume wants as many mirrors, and at least MIRRORS_DEFAULT. */
	uint32_t keep_seconds; /* of the root directory */
	bool calibrate;
};

/*
 * Writes an empty store, with metadata on the disks that suit it best, or else the first. The disks stay the caller's.
 */
MUST_USE int store_format(struct runtime *runtime, struct disk **disks, unsigned count,
			  const struct format_settings *settings, struct error *error);

/*
 * Checks the members, in any order, and replays the log into memory. Writes nothing. On success the store owns the
 * disks; on failure they stay the caller's.
 */
MUST_USE int store_open(struct store *store, struct runtime *runtime, struct disk **disks, unsigned count,
			const struct store_settings *settings, struct error *error);
/* Starts a new epoch of the log and the checkpointer. Nothing is committed before this. */
MUST_USE int store_begin_writing(struct store *store);
/* Writes a last checkpoint, marked clean. Returns the store's failure, if any. */
int store_end_writing(struct store *store);
int store_close(struct store *store); /* ends writing, and closes the disks */

/* -ENOENT if there is none; -EIO or -EUCLEAN if a node is damaged. */
MUST_USE int store_get(struct store *store, struct key key, struct item *item);
MUST_USE int store_next(struct store *store, struct key first, struct key last, struct item *item);
/* The first item of this type and id at or after `offset`. */
MUST_USE int store_seek(struct store *store, enum item_type type, uint64_t id, uint64_t offset, struct item *item);

/*
 * Whether store_get would answer without the disk. With `fetch`, this starts reading the node that is missing, as long
 * work: the nodes of many such calls are then read in one sweep. Never sleeps.
 */
bool store_is_cached(struct store *store, struct key key, bool fetch);

/* Zero is empty. Later changes to a key replace earlier ones. */
struct txn {
	struct bytes changes;
};

void txn_put(struct txn *txn, struct key key, const void *value, size_t length);
void txn_delete(struct txn *txn, struct key key);
void txn_abandon(struct txn *txn);

/* TXN_PUT(txn, key, inode, &record) encodes with inode_encode. */
#define TXN_PUT(txn, key, codec, record)                            \
	do {                                                        \
		struct item encoded_;                               \
		codec##_encode(record, &encoded_);                  \
		txn_put(txn, key, encoded_.value, encoded_.length); \
	} while (0)

/* 0 if transactions can be committed; else -EROFS or the store's failure. */
int store_refusal(const struct store *store);
/*
 * Throttles a long job whose room was admitted before: sleeps while the checkpointer is behind. Returns store_refusal.
 */
MUST_USE int store_pace(struct store *store);

/* Applies and empties the transaction, and returns its number. Never sleeps. */
uint64_t store_commit(struct store *store, struct txn *txn);
/* Like store_commit, for a change that no fsync has to wait for. The periodic commit makes it durable. */
uint64_t store_commit_soon(struct store *store, struct txn *txn);
/* Like store_commit, for a change not worth waking a disk for. It is written with the next sync, however late. */
uint64_t store_commit_lazily(struct store *store, struct txn *txn);
/* Whether a mirror is spun down, and so much is pending that even lazy commits would soon wake it for a checkpoint. */
bool store_would_wake(const struct store *store);

/*
 * Notes that the working mirrors have all transactions up to this one. While a member's failure is not recorded yet,
 * recovery could still pick that member, so this does nothing.
 */
void store_note_durable(struct store *store, uint64_t transaction);
/* Returns once that transaction is durable. */
MUST_USE int store_sync(struct store *store, uint64_t transaction);
/* The same for a caller that has changed little and expects a short wait. Bulk writes make way for its frame. */
MUST_USE int store_sync_small(struct store *store, uint64_t transaction);
MUST_USE int store_checkpoint(struct store *store);
MUST_USE int store_checkpoint_held(struct store *store); /* by a caller that holds `checkpointing` */

/*
 * Stops all writing for good, and returns the error that callers get from now on.
 * A failed write or flush is not reported here, but to pool/failure.h.
 */
int store_fail(struct store *store, int error, const char *what);
/* Marks the volume as damaged because that item is invalid, and returns -EUCLEAN. */
int store_damaged(struct store *store, struct key key);
/* Logs a bad copy of a "node", "label" and so on. Unless it is healed, the volume counts as damaged. */
void store_log_damage(struct store *store, const char *what, uint64_t address, bool healed);

static inline struct store_time store_now(const struct store *store)
{
	return (struct store_time){store->state.generation, store->committed};
}

static inline uint32_t store_node_bytes(const struct store *store)
{
	return store->pool->label.node_bytes;
}

/* The room for items in a node. */
static inline uint64_t store_node_room(const struct store *store)
{
	return store_node_bytes(store) - NODE_HEADER_BYTES;
}

static inline uint32_t store_node_blocks(const struct store *store)
{
	return BLOCKS_IN(store_node_bytes(store));
}

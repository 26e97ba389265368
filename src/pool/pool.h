/*
 * The pool is the set of a volume's disks, its members. It knows their state, their I/O queues, and which of them are
 * mirrors, that is, hold a copy of the metadata. A member is known by its device number.
 *
 * A member is present if its disk is open, and only then has a queue. A member that fails stays present, so that
 * pointers to its queue stay valid, but the queue refuses every request. A member is absent if it is missing or has
 * failed, and lost once the user has given it up.
 *
 * The pool holds the current state, and each checkpoint stores a snapshot of it. Other folders read the fields or call
 * the functions here, which never sleep, and change the state through store/members.h or pool/members.h. A set of
 * devices is a uint64_t with a bit for each.
 */
#pragma once

#include "format/format.h"
#include "sched/costs.h"
#include "sched/queue.h"

/* For each device that has a bit in `devices`, which is evaluated many times. */
#define EACH_DEVICE(device, devices)                                                     \
	for (unsigned device = 0; device < DEVICES_MAX && (devices) >> device; device++) \
		if (!((devices) >> device & 1)) {                                        \
		} else

enum member_status {
	STATUS_UNUSED,
	STATUS_ACTIVE,
	STATUS_DRAINING, /* it works, and takes no new data */
	STATUS_FAILED,	 /* it stopped working during this mount */
	STATUS_MISSING,
	STATUS_LOST, /* given up by the user: mounts do without it, and its copies are rebuilt */
};

enum member_role {
	ROLE_CLOSED,	/* it takes no new file data: it is absent, draining, joining or leaving */
	ROLE_DATA,	/* it takes any file data */
	ROLE_SET_ASIDE, /* an SSD beside hard disks: it takes only metadata, cached copies and data pinned to it */
};

/* Why a disk that was found cannot be written as a member. */
enum member_defect { DEFECT_NONE, DEFECT_OUTDATED, DEFECT_READ_ONLY };

struct member {
	struct member_record record;
	struct queue *queue;	   /* NULL if it is missing, lost or unused */
	struct disk *offline_disk; /* given to the assembly although it is offline; a mount closes it at once */
	struct label label;
	bool label_damaged;    /* the first label is bad, and the backup at the end of the disk was used */
	uint64_t stamped;      /* the queue's `modified` when the member was last stamped */
	bool returning;	       /* it is back after being left out, and no checkpoint records that yet */
	bool was_given_up;     /* it was recorded as lost when its disk was attached */
	unsigned stale_slots;  /* a bit for each slot that lacked the newest checkpoint at assembly */
	enum member_role role; /* this and the next two are set by roles.c */
	bool opened;	       /* the allocator knows its blocks */
	enum member_defect defect;
	bool came_back;	 /* it was taken in again without being asked for */
	bool ahead;	 /* it has been written since the state that is mounted, which therefore must stay read-only */
	bool distrusted; /* a block of it counts only if it matches a checksum; for read-only mounts */
	bool leaving;	 /* its removal is under way */
};

struct pool {
	struct runtime *runtime;
	const struct sched_settings *sched; /* of every queue */
	struct label label;		    /* of any member, for the fields that they share */
	struct lineage lineage;		    /* for stamps: that of a checkpoint which every working mirror has */
	struct member members[DEVICES_MAX];
	unsigned device_count;		       /* every number in use is below this; there may be gaps */
	unsigned mirrors[MIRRORS_MAX];	       /* device numbers */
	unsigned mirror_count, mirrors_wanted; /* it has fewer than it wants while it lacks disks or room */
	uint64_t mirror_changes;	       /* counts the changes to `mirrors` */
	struct bad_range bad[BAD_RANGES_MAX];
	unsigned bad_count;
	uint64_t bad_blocks[DEVICES_MAX];
	/* How often a member has failed or come back, and how many of those changes are durable: see absence.h. */
	uint64_t changes, recorded_changes;
	struct waitq *recorder; /* wakes the checkpointer at each change. If NULL, as in mkfs, any failure is fatal. */
	struct waitq sickness;	/* woken when a member that keeps failing has failed again */
	/* Stops all writing for good, and returns the error that callers get from now on. NULL in mkfs. */
	int (*stop)(void *owner, int error, const char *why);
	void *owner;
	/* If set, this is called whenever a member's status or role may have changed. It must not sleep. */
	void (*roles_changed)(void *observer);
	void *observer;
	struct ledger ledger; /* of all the members' queues */
};

/* The volume */

const char *pool_any_name(const struct pool *pool); /* of a present member, to stand for the volume in messages */
struct costs pool_costs(const struct pool *pool);   /* of the hard disk whose seeks cost most, if one is present */
/* -EROFS if a member is outdated, is open read-only, or has a feature that we can only read. */
MUST_USE int pool_check_writable(const struct pool *pool, struct error *error);

/* Members */

/* The set of the devices that pass the test, such as pool_member_works. */
uint64_t pool_select(const struct pool *pool, bool (*test)(const struct pool *, unsigned device));

/* The lowest number of a member that is missing or has failed, or -1. */
int pool_missing_member(const struct pool *pool);
int pool_missed_member(const struct pool *pool); /* the same, but passing over those that are offline */

/* These three accept any number, and return NULL if no such member is present. */
struct queue *pool_queue(const struct pool *pool, unsigned device);
struct disk *pool_disk(const struct pool *pool, unsigned device);
const char *pool_device_name(const struct pool *pool, unsigned device);

enum member_status pool_member_status(const struct pool *pool, unsigned device);
bool pool_member_works(const struct pool *pool, unsigned device);      /* active or draining; it takes any number */
bool pool_member_is_absent(const struct pool *pool, unsigned device);  /* missing or failed, and not given up */
bool pool_member_is_offline(const struct pool *pool, unsigned device); /* set aside by the user; it counts as missing */
/* The member works and is not known to be spun down, so a request costs no spin-up. Accepts any number. */
bool pool_member_awake(const struct pool *pool, unsigned device);
uint64_t pool_awake_devices(const struct pool *pool);		   /* a bit for each such member */
bool pool_member_sleeps(const struct pool *pool, unsigned device); /* it works, and is not awake */
bool pool_is_ssd(const struct pool *pool, unsigned device);	   /* by the class that it joined with; any number */
unsigned pool_first_hard_disk(const struct pool *pool); /* the first that is present, or else 0; it stands for all */
const struct member_record *pool_member_record(const struct pool *pool, unsigned device);
enum member_state pool_device_state(const struct pool *pool, unsigned device);
uint64_t pool_device_blocks(const struct pool *pool, unsigned device);		 /* recorded; the disk may have grown */
const struct label *pool_device_label(const struct pool *pool, unsigned device); /* of a present member */
/* The members on the same physical disk, this one included. A member that is not present shares with no other. */
uint64_t pool_same_disk(const struct pool *pool, unsigned device);
uint64_t pool_whole_disks(const struct pool *pool, uint64_t devices); /* the same for several */
unsigned pool_count_disks(const struct pool *pool, uint64_t devices); /* how many physical disks they lie on */

/* Mirrors, numbered from 0 */

unsigned pool_mirror_device(const struct pool *pool, unsigned mirror);
struct queue *pool_mirror_queue(const struct pool *pool, unsigned mirror); /* NULL if there is none, or it is missing */
unsigned pool_mirror_of(const struct pool *pool, unsigned device);	   /* `mirror_count` if it is none */
bool pool_is_mirror(const struct pool *pool, unsigned device);
bool pool_a_mirror_sleeps(const struct pool *pool); /* so writing metadata costs a spin-up */

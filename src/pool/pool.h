/*
 * The members of a volume: their state, their queues, and which of them are mirrors, that is, hold a copy of the
 * metadata. A member is known by its device number. It is present if its disk is here, and only then has a queue.
 * One that fails stays present, so that pointers to its queue stay good, but that refuses every request.
 *
 * The pool says what the members are now; each checkpoint takes a snapshot of that. Other folders ask through the
 * functions here, which never sleep, and make changes through store/members.h or pool/members.h.
 */
#pragma once

#include "format/format.h"
#include "sched/costs.h"
#include "sched/queue.h"

enum member_status {
	STATUS_UNUSED,
	STATUS_ACTIVE,
	STATUS_DRAINING, /* it works, and takes no new data */
	STATUS_FAILED,	 /* it stopped working during this mount */
	STATUS_MISSING,
	STATUS_LOST, /* given up by the user: mounts do without it, and its copies are rebuilt */
};

struct member {
	struct member_record record;
	struct queue *queue; /* NULL if it is missing, lost or unused */
	struct label label;
	bool label_damaged;   /* it was read from the copy */
	uint64_t stamped;     /* the queue's `written` at its last stamp */
	bool returning;	      /* it was left out, and no checkpoint has it back yet */
	bool was_given_up;    /* it was recorded as lost when its disk was attached */
	unsigned stale_slots; /* a bit for each that did not hold the recovered checkpoint */
};

/* Stops all writing to the volume for good. Returns the error that callers get from now on. */
typedef int pool_stop_fn(void *owner, int error, const char *why);

struct pool {
	struct runtime *runtime;
	const struct sched_settings *sched; /* of every queue */
	struct label label;		    /* of any member, for the fields that they share */
	struct member members[DEVICES_MAX];
	unsigned device_count;
	unsigned mirrors[MIRRORS_MAX]; /* device numbers */
	unsigned mirror_count, mirrors_wanted;
	uint64_t mirror_changes; /* how often their numbers have changed meaning */
	struct bad_range bad[BAD_RANGES_MAX];
	unsigned bad_count;
	uint64_t bad_blocks[DEVICES_MAX];
	/* How often a member has dropped out or come back, and how much of that is recorded and fenced. */
	uint64_t changes, recorded_changes;
	struct waitq *recorder; /* woken at each; without one, as in mkfs, no member can be spared */
	pool_stop_fn *stop;
	void *owner;
	/* If set, it is told of each change of a member's status, and must not sleep. */
	void (*status_changed)(void *observer, unsigned device);
	void *observer;
};

/* The volume */

const uint8_t *pool_uuid(const struct pool *pool);
const char *pool_any_name(const struct pool *pool);	 /* of a present member, to stand for the volume in messages */
uint64_t pool_first_free_block(const struct pool *pool); /* on any member: past its label, stamps, slots and log */
uint64_t pool_slot_block(const struct pool *pool, unsigned slot);
struct costs pool_costs(const struct pool *pool);	 /* of the hard disk whose seeks cost most, if one is present */
const struct label *pool_label(const struct pool *pool); /* for those who check or print the format */
/* -EROFS if a member is open read-only, or has a feature that we can only read. */
MUST_USE int pool_check_writable(const struct pool *pool, struct error *error);

/* Members */

unsigned pool_device_count(const struct pool *pool); /* every number in use is below this; there may be gaps */
/* The lowest number of a member that is missing or has failed, or -1. */
int pool_missing_member(const struct pool *pool);

/* These three take any number, and return NULL if no such member is present. */
struct queue *pool_queue(const struct pool *pool, unsigned device);
struct disk *pool_disk(const struct pool *pool, unsigned device);
const char *pool_device_name(const struct pool *pool, unsigned device);

enum member_status pool_member_status(const struct pool *pool, unsigned device);
bool pool_member_works(const struct pool *pool, unsigned device);     /* active or draining; it takes any number */
bool pool_member_is_absent(const struct pool *pool, unsigned device); /* missing or failed, and not given up */
/* It works and, as far as is known, does not sleep: a request to it costs no spin-up. It takes any number. */
bool pool_member_awake(const struct pool *pool, unsigned device);
uint64_t pool_awake_devices(const struct pool *pool);		   /* a bit for each such member */
bool pool_member_sleeps(const struct pool *pool, unsigned device); /* it works, and is not awake */
bool pool_is_ssd(const struct pool *pool, unsigned device);	   /* by the class that it joined with; any number */
unsigned pool_first_hard_disk(const struct pool *pool); /* that is present, or else 0: it stands for them all */
const struct member_record *pool_member_record(const struct pool *pool, unsigned device);
enum member_state pool_device_state(const struct pool *pool, unsigned device);
uint64_t pool_device_blocks(const struct pool *pool, unsigned device); /* in use; the disk may have more */
const uint8_t *pool_device_uuid(const struct pool *pool, unsigned device);
const struct label *pool_device_label(const struct pool *pool, unsigned device); /* of a present member */
/* A bit for each member on the same physical disk, itself included. One that is not present shares with none. */
uint64_t pool_same_disk(const struct pool *pool, unsigned device);
uint64_t pool_whole_disks(const struct pool *pool, uint64_t devices); /* the same for several */
unsigned pool_count_disks(const struct pool *pool, uint64_t devices); /* the physical disks that those lie on */

/* Mirrors, numbered from 0 */

unsigned pool_mirror_count(const struct pool *pool);
unsigned pool_mirror_device(const struct pool *pool, unsigned mirror);
struct queue *pool_mirror_queue(const struct pool *pool, unsigned mirror); /* NULL if there is none, or it is missing */
unsigned pool_mirror_of(const struct pool *pool, unsigned device);	   /* pool_mirror_count() if it is none */
bool pool_is_mirror(const struct pool *pool, unsigned device);
bool pool_a_mirror_sleeps(const struct pool *pool); /* so writing metadata costs a spin-up */

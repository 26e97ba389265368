/*
 * The allocator's view of free space. Each device is cut into regions of 1 GiB, like XFS's allocation groups. A
 * region's counts are always in memory. No free-space bitmap is stored: a region's bitmap is built from the reverse map
 * and the zones when it is needed, and kept in a bounded cache.
 *
 * A block is in one of five states:
 * - free;
 * - held: chosen for a write or move whose extent is not committed yet;
 * - allocated to an extent;
 * - freed by a transaction that is not durable yet;
 * - retained for a catalogue (retained.h).
 *
 * Invariants: no block is allocated or held twice, and a freed block is reused only after the free is durable. A free
 * block that is bad, or lies in the old zones of a former mirror, is never handed out.
 */
#pragma once

#include "format/extent.h"
#include "pool/roles.h"
#include "store/store.h"

struct region {
	uint64_t start; /* its address */
	struct region_record record;
	uint32_t usable;       /* blocks outside the label, slots, log, zones and areas */
	uint32_t held;	       /* blocks that are held, or freed and not durably so */
	uint32_t longest_open; /* a hint: outside the avoided ranges, no free run is longer */
	uint64_t *busy;	       /* the bitmap, if it is loaded */
	unsigned pins;
	bool hint_stale;
	struct mutex loading;
	struct link by_age;
};

struct space_device {
	struct region **regions;
	uint64_t region_count;
	/* For each run of GROUP_REGIONS regions, a length that none of their free runs exceeds. Searches skip by it. */
	uint32_t *group_longest;
	struct bytes fixed;	     /* of struct block_range: labels, slots, log, zones, backup areas and `areas` */
	size_t areas_offset;	     /* where those begin in `fixed` */
	uint64_t usable, used, held; /* sums over the regions; `used` leaves out cached copies */
	uint64_t cached;	     /* the blocks of cached copies */
	uint64_t former;	     /* the blocks of its old zones, while it is a former mirror */

	/* For its catalogue: see retained.h. */
	bool guarded;
	struct catalogue_record catalogue; /* while it is guarded */
	struct bytes areas;		   /* of struct interval */
	uint64_t retained;
	uint64_t gained; /* the last transaction that gave it file data */
};

/*
 * A range within one region that a search goes around if it can, such as a file's speculative preallocation. A map of
 * such ranges is keyed by their last address.
 */
struct avoided {
	struct map_node node;
	uint64_t start;
	uint32_t length;
};

struct space {
	struct store *store;
	struct space_device devices[DEVICES_MAX];
	uint64_t reserved;		  /* blocks promised to data that has no place yet, all its copies counted */
	uint64_t reserved_by[COPIES_MAX]; /* the same data, counted once, by its number of copies less one */
	uint64_t changes;		  /* how often the devices, their roles or the zones have changed */
	struct waitq attention;		  /* woken at each such change, and when a file comes to lack a copy */
	struct list loaded;
	struct list freed;     /* frees that are not durable yet, oldest first */
	uint64_t freed_blocks; /* the blocks in `freed` that lie on devices for file data */
	/* If set, this is called for blocks that are free once `transaction` is durable. It must not sleep. */
	void (*on_free)(void *observer, uint64_t address, uint64_t blocks, uint64_t transaction);
	void *observer;
	struct service *keeper;	 /* of the catalogues, or NULL; it is woken when a member may have come to need one */
	struct waitq catalogued; /* woken whenever it has done a piece of work */
};

MUST_USE int space_open(struct space *space, struct store *store);
void space_close(struct space *space);
/*
 * After a device was added, grown, lost or removed, or the zones changed. Never sleeps. No other task may hold
 * `checkpointing`: zones that it has dropped are free only once its checkpoint is durable.
 */
void space_refresh(struct space *space);

struct region *region_at(const struct space *space, uint64_t address); /* NULL beyond the device; never sleeps */

/* Short forms of pool_member_role. An open device takes any new file data. */
static inline bool space_device_is_open(const struct space *space, unsigned device)
{
	return pool_member_role(space->store->pool, device) == ROLE_DATA;
}

static inline bool space_device_is_set_aside(const struct space *space, unsigned device)
{
	return pool_member_role(space->store->pool, device) == ROLE_SET_ASIDE;
}

/*
 * Whether the device is open, or an SSD that is set aside for metadata, cached copies and pinned data. Searches and
 * holds work on both, so placement must keep other data off such an SSD. Its blocks do not count as available, and need
 * no reservation.
 */
static inline bool space_device_takes_pinned(const struct space *space, unsigned device)
{
	return pool_member_role(space->store->pool, device) != ROLE_CLOSED;
}

/* The start of the lowest range of unusable blocks that overlaps [first, end), or else `end`. */
uint64_t space_first_fixed(const struct space *space, unsigned device, uint64_t first, uint64_t end);
/* What the device adds to the size that df shows. For an SSD beside hard disks that is only the data that it holds. */
uint64_t space_device_capacity(const struct space *space, unsigned device);
uint64_t space_capacity(const struct space *space); /* of all devices */
uint64_t space_device_free(const struct space *space, unsigned device);

/* reserve.c. Data with several copies needs room on as many disks. None of these sleeps. */

uint64_t space_available(struct space *space);		   /* free on open devices, and not reserved */
uint64_t space_room(struct space *space, unsigned copies); /* for data with so many copies, counted once */
unsigned space_copies_possible(const struct space *space, unsigned copies); /* 1 at least, and no more than disks */
MUST_USE int space_reserve(struct space *space, uint64_t blocks, unsigned copies);
void space_reserve_anyway(struct space *space, uint64_t blocks, unsigned copies);
void space_unreserve(struct space *space, uint64_t blocks, unsigned copies); /* of 0 copies: nothing */

/* Blocks that are about to change hands. */
struct room_change {
	uint64_t freed;	    /* by deletions, taken to lie evenly on all disks */
	uint64_t spare;	    /* that the zones can give back, on all mirrors together */
	uint64_t taken;	    /* by new zones, on the disks where that costs most */
	bool with_retained; /* the catalogues release what they retain */
};

uint64_t space_room_with(struct space *space, unsigned copies, struct room_change change);
/* How many blocks may be taken from this device, if it has them, without breaking a reservation. */
uint64_t space_available_on(struct space *space, unsigned device);
/*
 * The devices, a bit for each, that so many reserved blocks may go to while the other reservations can still be kept.
 * `preferred` has a device for each copy, or is 0. It may lower `*blocks`.
 */
uint64_t space_choose_devices(struct space *space, unsigned copies, uint64_t preferred, uint64_t *blocks);

/* The free space as it was when some work lacked room. Nothing announces new room, so such work polls against this. */
struct room_mark {
	uint64_t available, free[DEVICES_MAX];
};

/* Set it before the attempt and lower it afterwards, so that room which was freed meanwhile counts as new. */
void room_mark_set(struct room_mark *mark, struct space *space);
void room_mark_lower(struct room_mark *mark, struct space *space);
/* Whether the volume, or any one device, has gained more than so many blocks. */
bool room_has_grown(const struct room_mark *mark, struct space *space, uint64_t blocks);

struct search {
	unsigned device;
	uint32_t blocks;
	bool from_end;		 /* take the end of the last run that fits, not the start of the first */
	bool for_zone;		 /* a mirror that takes no new data still takes metadata */
	const struct map *avoid; /* NULL, or the same map in every search */
	uint64_t first, end;	 /* a range of blocks to stay within; `end` 0: the whole device */
};

/* Finds a free run within one region. It is still free on return, and stays so until the next sleep. Or -ENOSPC. */
MUST_USE int space_find(struct space *space, const struct search *search, uint64_t *address);

/* A range that searches avoided has become shorter, or has gone. */
void space_stop_avoiding(struct space *space, const struct avoided *range);

/* The first free run at or after `address` on its device, cut at the region's end. Or -ENOENT. */
MUST_USE int space_next_free(struct space *space, uint64_t address, uint64_t *start, uint32_t *blocks);

/* The same across regions, cut to `most` blocks. Or -ENOENT. Like space_next_free, it may sleep. */
MUST_USE int free_run_from(struct space *space, uint64_t address, uint64_t most, uint64_t *start, uint64_t *blocks);
/* The length of the free run that starts exactly there, up to `most`; or an error. */
MUST_USE int64_t free_run_at(struct space *space, uint64_t address, uint64_t most);

/*
 * Holds the front of `extent`, as far as that is free and in one region, and shortens the extent to it, perhaps to
 * nothing. The caller has a reservation for the blocks, and gives that up afterwards. Sleeps only to load the region,
 * so it holds all of a run that space_find has just returned.
 */
MUST_USE int space_hold(struct space *space, struct extent *extent);
MUST_USE int space_hold_zone(struct space *space, struct extent *extent); /* after a search `for_zone` */
/*
 * Holds the next run of retired blocks (free, but listed as bad) on a working disk, from `address` on and at most
 * `most` long; or -ENOENT. No search finds such blocks, so this is the only way to test them again.
 */
MUST_USE int space_hold_retired(struct space *space, uint64_t address, uint32_t most, struct extent *run);
/* Frees held blocks that never became part of an extent. */
void space_release(struct space *space, const struct extent *extent);

/* Loads the region's bitmap, and keeps it in memory. A transaction pins each region that it changes. */
MUST_USE int space_pin(struct space *space, uint64_t address, struct region **region);
void space_unpin(struct space *space, struct region *region);

enum space_change {
	SPACE_OWN,    /* held blocks become part of an extent */
	SPACE_FREE,   /* an extent's blocks are freed */
	SPACE_LEAVE,  /* blocks leave an extent, to come back with SPACE_RETURN */
	SPACE_RETURN, /* those blocks join an extent again, perhaps as written or in another copy */
};

/* Makes freed blocks reusable if their transaction has become durable. Never sleeps. */
void space_reclaim(struct space *space);

/* Updates the counts and adds the region's item to `txn`, which must be the next one committed. Never sleeps. */
void space_account(struct space *space, struct txn *txn, const struct extent *extent, enum space_change change);

/* Commits the `longest_free` of the regions that have changed, lazily. May sleep. */
void space_save_hints(struct space *space);

/* Looks up the reverse map: the first extent that starts in [address, end). Or -ENOENT. */
MUST_USE int space_next_rmap(struct space *space, uint64_t address, uint64_t end, struct rmap_record *rmap);

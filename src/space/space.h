/*
 * Free space. Each device is cut into regions of 1 GiB, whose counts are always in memory. A region's bitmap is
 * painted from its owner items and the zone table when it is needed, and kept in a bounded cache.
 *
 * A block is free, held (taken for a write or move that is not published yet), owned, or freed and waiting.
 * Invariants: no block has two owners or holders, and a freed block is reused only after the free is durable.
 * A free block that is bad, or lies in the old zones of a former mirror, is neither found nor held.
 */
#pragma once

#include "format/extent.h"
#include "store/store.h"

struct region {
	uint64_t start; /* its address */
	struct region_record record;
	uint32_t usable;       /* blocks outside the label, slots, log and zones */
	uint32_t held;	       /* held, or freed and waiting */
	uint32_t longest_open; /* no free run between avoided ranges is longer */
	uint64_t *busy;	       /* the bitmap, if it is loaded */
	unsigned pins;
	bool hint_stale;
	struct gate loading;
	struct link by_age;
};

struct space_device {
	struct region **regions;
	uint64_t region_count;
	struct bytes fixed;	     /* the block ranges that are not usable */
	uint64_t usable, used, held; /* sums over the regions, but `used` leaves out: */
	uint64_t spare;		     /* the blocks of spare copies */
	uint64_t former;	     /* the blocks of its old zones, while it is a former mirror */
	bool closed;		     /* takes nothing new: it is missing, has failed, or is being drained */
	bool set_aside; /* closed only because it is an SSD beside hard disks: it takes metadata and pinned data */
	bool removing;	/* a removal is under way, which closes it */
	bool attached;
};

/* A range within one region that searches may be told to go around. A map of them is keyed by their last address. */
struct avoided {
	struct map_node node;
	uint64_t start;
	uint32_t length;
};

struct space {
	struct store *store;
	struct space_device devices[DEVICES_MAX];
	uint64_t reserved;		  /* blocks promised to data that has no place yet, all its copies counted */
	uint64_t reserved_by[COPIES_MAX]; /* the same data, counted once, by how many more copies it gets */
	uint64_t changes;		  /* of the devices */
	struct waitq attention;		  /* woken at each, and by whoever has other work for the copier */
	uint64_t unwritten;
	struct list loaded;
	struct list freed;     /* in the order of their transactions */
	uint64_t freed_blocks; /* of those, the ones that will serve any file */
	/* If set, it is told of blocks that are free once that transaction is durable. It must not sleep. */
	void (*on_free)(void *observer, uint64_t address, uint64_t blocks, uint64_t transaction);
	void *observer;
};

MUST_USE int space_open(struct space *space, struct store *store);
void space_close(struct space *space);
/* After a device was added, grown, lost or removed, or the zones changed. Never sleeps. */
void space_refresh(struct space *space);

void space_set_removing(struct space *space, unsigned device, bool removing);

/* It is there, and takes new data. */
static inline bool space_device_is_open(const struct space *space, unsigned device)
{
	return pool_member_works(space->store->pool, device) && !space->devices[device].closed;
}

static inline bool space_device_is_set_aside(const struct space *space, unsigned device)
{
	return device < DEVICES_MAX && space->devices[device].set_aside;
}

/*
 * It is open, or an SSD that is set aside: it takes metadata, and the data that is meant for it. Searches and holds
 * work on both, so placement must keep other data off. What is set aside is not available, and needs no reservation.
 */
static inline bool space_device_takes_pinned(const struct space *space, unsigned device)
{
	return space_device_is_open(space, device) || space_device_is_set_aside(space, device);
}

/* The start of the lowest range of unusable blocks that overlaps [first, end), or else `end`. */
uint64_t space_first_fixed(const struct space *space, unsigned device, uint64_t first, uint64_t end);
/* Its part of the volume's size. Of an SSD beside hard disks that is only the data that it holds. */
uint64_t space_device_capacity(const struct space *space, unsigned device);
uint64_t space_device_free(const struct space *space, unsigned device);

/* reserve.c. Data with several copies needs room on as many disks. None of these sleeps. */

uint64_t space_available(struct space *space);		   /* free on open devices, and not reserved */
uint64_t space_room(struct space *space, unsigned copies); /* for data with so many copies, counted once */
unsigned space_copies_possible(const struct space *space, unsigned copies); /* 1 at least, and no more than disks */
MUST_USE int space_reserve(struct space *space, uint64_t blocks, unsigned copies);
void space_reserve_anyway(struct space *space, uint64_t blocks, unsigned copies);
void space_unreserve(struct space *space, uint64_t blocks, unsigned copies); /* of 0 copies: nothing */
/* How many blocks that nobody has reserved may be taken of this device, if it has them. */
uint64_t space_available_on(struct space *space, unsigned device);
/* Those that have more room than such data can use. Whenever it passes one of them over, the volume holds less. */
uint64_t space_oversized_devices(struct space *space, unsigned copies);
/* The devices, a bit for each, that reserved data may go to and leave room for the rest. It may lower `*blocks`. */
uint64_t space_choose_devices(struct space *space, unsigned copies, uint64_t *blocks);

struct search {
	unsigned device;
	uint32_t blocks;
	bool from_end;		 /* the last fit and its end, instead of the first fit */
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

/*
 * Holds as much of the front of `extent` as is free and in one region, and shortens it to that, perhaps to nothing.
 * The caller has a reservation for it, and gives that up afterwards. Sleeps only to load the region.
 */
MUST_USE int space_hold(struct space *space, struct extent *extent);
MUST_USE int space_hold_zone(struct space *space, struct extent *extent); /* after a search `for_zone` */
void space_release(struct space *space, const struct extent *extent);	  /* held blocks that were never published */

/* Every region that a transaction changes is pinned while it is built. */
MUST_USE int space_pin(struct space *space, uint64_t address, struct region **region);
void space_unpin(struct space *space, struct region *region);

enum space_change {
	SPACE_OWN,    /* held blocks get an owner */
	SPACE_FREE,   /* owned blocks lose theirs */
	SPACE_LEAVE,  /* owned blocks leave an extent, */
	SPACE_RETURN, /* and return in another state */
};

/* Makes the blocks reusable whose free has become durable. Never sleeps. */
void space_reclaim(struct space *space);

/* Updates the counts and adds the region's item to `txn`, which must be the next one committed. Never sleeps. */
void space_account(struct space *space, struct txn *txn, const struct extent *extent, enum space_change change);

/* Brings the stored hints of changed regions up to date, lazily. */
void space_save_hints(struct space *space);

/* The first owner whose extent starts in [address, end). Or -ENOENT. */
MUST_USE int space_next_owner(struct space *space, uint64_t address, uint64_t end, struct owner_record *owner);

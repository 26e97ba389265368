/*
 * What the tree holds. A key is an area, an id, a kind and an offset, compared in that order; the area and the kind
 * together are the item's type. Ranges are keyed by their last block, so that one forward search finds the range
 * that holds a block, or else the next.
 */
#pragma once

#include "base/intervals.h"
#include "format/format.h"

#include <time.h>

enum item_type {
	/* type               id            offset                      value */
	ITEM_VOLUME = 0x00,    /* 0          0                           volume_record */
	ITEM_REGION = 0x01,    /* 0          address of its first block  region_record; absent while it is empty */
	ITEM_ORPHAN = 0x02,    /* 0          inode                       nothing: it has no links, and awaits reaping */
	ITEM_TRUNCATE = 0x03,  /* 0          inode                       truncate_record */
	ITEM_LEARNING = 0x04,  /* 0          0                           learning_record */
	ITEM_MOVE = 0x05,      /* 0          serial number               move_record */
	ITEM_BACKLOG = 0x06,   /* 0          inode                       backlog_record */
	ITEM_JOB = 0x07,       /* 0          job_offset()                job_record */
	ITEM_SCRUB = 0x08,     /* 0          0                           scrub_record */
	ITEM_DAMAGE = 0x09,    /* 0          inode                       damage_record */
	ITEM_KEPT = 0x0a,      /* 0          0                           kept_record */
	ITEM_CATALOGUE = 0x0b, /* 0         device                      catalogue_record */
	ITEM_ABSENCE = 0x0e,   /* 0          device                      absence_record */
	ITEM_AREA = 0x0f,      /* 0          address of its first block  area_record */
	ITEM_INODE = 0x10,     /* inode      0                           inode_record */
	ITEM_SYMLINK = 0x11,   /* inode      piece number                up to VALUE_MAX bytes of the target */
	ITEM_XATTR = 0x12,     /* inode      xattr_offset()              piece 0: xattr_record; the rest: the value */
	ITEM_EXTENT = 0x13,    /* inode      extent_offset()             extent */
	ITEM_ENTRY = 0x14,     /* directory  cookie                      entry_record */
	ITEM_NAME = 0x15,      /* directory  name_offset()               name_record */
	ITEM_LOST = 0x16,      /* inode      its last logical block      lost_record */
	ITEM_SECTIONS = 0x17,  /* inode      piece number                sections_record */
	ITEM_PAST = 0x18,      /* inode      its `until`                 past_record */
	ITEM_GROUP = 0x20,     /* group      0                           group_record */
	ITEM_COLUMN = 0x21,    /* group      column                      column_record */
	ITEM_BAND = 0x22,      /* group      band_offset()               band_record */
	ITEM_INLINE = 0x30,    /* inode      byte offset of the piece    up to INLINE_PIECE bytes of file data */
	ITEM_RMAP = 0x40,      /* 0          address of its first block  rmap_record */
	ITEM_RETAINED = 0x41,  /* 0          address of its first block  retained_record */
	ITEM_SUMS = 0x50,      /* inode      logical block / SUMS_BLOCKS sums_record */
	ITEM_INTENT = 0x60,    /* inode      its first logical block     intent_record */
	ITEM_SUMMARY = 0x70,   /* inode      chunk / SUMS_BLOCKS         sums_record, with a summary for each chunk */
	ITEM_VISITS = 0x80,    /* 0          number of its last visit    visits_record */
	ITEM_ORDER = 0x81,     /* 0          number of its last entry    order_record */
	ITEM_PLAN = 0x8a,      /* 0          plan_offset()               plan_record */
	ITEM_EXPIRY = 0x90,    /* seconds    the past_record's `until`   expiry_record */
};

#define ID_MAX ((UINT64_C(1) << 56) - 1)

static inline struct key item_key(enum item_type type, uint64_t id, uint64_t offset)
{
	return (struct key){(uint64_t)(type >> 4) << 60 | id << 4 | (type & 15), offset};
}

static inline enum item_type key_type(struct key key)
{
	return (enum item_type)(key.high >> 60 << 4 | (key.high & 15));
}

static inline uint64_t key_id(struct key key)
{
	return key.high >> 4 & ID_MAX;
}

enum {
	ROOT_INODE = 1,
	NAME_BYTES_MAX = 255,
	SYMLINK_BYTES_MAX = 4095,
	XATTR_BYTES_MAX = 65536,
	FIRST_COOKIE = 3, /* 1 and 2 are "." and ".." */
	GROUP_WIDTH_MAX = 4096,
	SUMS_BLOCKS = 128,
	SUMMARY_BLOCKS = 32, /* the aligned part of a file that one summary covers */
	INTENT_BLOCKS = VALUE_MAX / 4,
	/* A block with inline pieces is those pieces and zeros, whatever its extent holds. */
	INLINE_PIECE = 1024,
};

/*
 * A file has an extent map for each copy of its data. Where several maps have a block, they have it on different disks,
 * with the same contents, `tail` and `unwritten`. A block that no map has is a hole.
 */
enum {
	COPIES_MAX = 3,
	CACHED_COPY = COPIES_MAX, /* the cached copy on an SSD, which no policy asks for or counts */
	COPY_MAPS = COPIES_MAX + 1,
	ALL_MAPS = (1 << COPY_MAPS) - 1,
};

#define CACHED_MAP (1U << CACHED_COPY)

/* Runs the statement that follows with `copy` set to each map that has its bit in `maps`. */
#define EACH_COPY(copy, maps)                             \
	for (unsigned copy = 0; copy < COPY_MAPS; copy++) \
		if (!((maps) >> copy & 1)) {              \
		} else

#define STRIPE_UNIT_BLOCKS_MAX REGION_BLOCKS

enum { KEEP_SECONDS_MAX = 3650 * SECONDS_PER_DAY };

struct volume_record {
	uint64_t next_id; /* of inodes and groups; none is ever reused */
	uint64_t inodes;
	uint64_t name_seed;
	uint64_t summarized; /* the files with lower numbers have all their summaries */
};

/* The counts cover only file extents, and not the zones. */
struct region_record {
	uint32_t used, unwritten;
	uint32_t longest_free; /* a hint: no free run is longer */
	uint32_t cached;       /* the blocks of cached copies, which are part of `used` */
	uint32_t retained;     /* the blocks of its retained_records, which are not */
};

enum layout { LAYOUT_CONTIGUOUS, LAYOUT_STRIPED, LAYOUT_TOGETHER };
enum tracks { TRACKS_OUTER, TRACKS_INNER };
enum io_class { IO_CLASS_AUTO, IO_CLASS_SHORT, IO_CLASS_LONG, IO_CLASS_IDLE };

/* Where a file should lie and how it is served. A directory passes its own on. All zero is the default. */
struct policy {
	uint8_t layout, tracks, io_class, never_defragment;
	uint8_t has_readahead, has_preallocation, has_device; /* else automatic */
	uint8_t more_copies;				      /* the number of copies less one */
	uint16_t device;
	uint16_t stripe_width; /* of a directory: members to leave room for in a new group; 0: automatic */
	uint32_t stripe_unit_blocks, preallocation_blocks, readahead_blocks;
	uint32_t keep_seconds; /* not passed on, but looked up through the parents: see fs/keep.h */
};

static inline unsigned policy_copies(const struct policy *policy)
{
	return policy->more_copies + 1U;
}

/* The maps that should have every block. */
static inline unsigned policy_maps(const struct policy *policy)
{
	return (1U << policy_copies(policy)) - 1;
}

enum {
	INODE_HAS_XATTRS = 1 << 0, /* it may have xattrs; without this flag it has none */
	INODE_HAS_LOST = 1 << 1,   /* the same for ITEM_LOST */
	INODE_IMMUTABLE = 1 << 2,
	INODE_APPEND_ONLY = 1 << 3,
	INODE_SHARES_PAST = 1 << 4, /* old contents have been kept without their start, which stayed in the file */
	INODE_LEARNED = 1 << 8,	    /* the learner striped it, or packed it away from its directory */
	INODE_UNSTRIPED = 1 << 9,   /* a user took it out of a stripe group */
	/* Its copies came from its directory. With neither this nor INODE_COPIES_GIVEN, it is older than version 3. */
	INODE_COPIES_INHERITED = 1 << 10,
	INODE_INTERLEAVED = 1 << 14, /* its ITEM_SECTIONS are in force */
	INODE_GIVEN_FIRST = 1 << 16, /* shifted by n: a user gave it the nth of layout_settings[] */
	INODE_COPIES_GIVEN = INODE_GIVEN_FIRST << 9,
	INODE_KEEP_GIVEN = INODE_GIVEN_FIRST << 10,
};

struct inode_record {
	uint32_t mode, uid, gid, links, flags;
	uint32_t generation; /* tells it from an earlier inode of this number whose creation a crash undid */
	uint64_t size;	     /* of a directory: its entries, without "." and ".." */
	uint64_t blocks;     /* logical blocks that at least one copy has */
	uint64_t copy_blocks[COPY_MAPS];
	uint64_t device_number;
	struct timespec atime, mtime, ctime, btime;
	uint64_t parent; /* exact for a directory; for others the last directory that got a link to it */
	uint64_t group;	 /* of a file: its stripe group, or 0; of a directory: the group for new files, if it exists */
	uint16_t column;
	uint8_t outdated_copies; /* of a directory; bit n: children with `more_copies` n have yet to get its setting */
	struct policy policy;
	/* Directories only. Children draw their numbers from [next_child, children_end). */
	uint64_t next_cookie, next_child, children_end;
	/* For undo. */
	uint64_t past_links; /* how many past_records lead to it */
	uint64_t forgotten;  /* its own past_records up to this moment are incomplete */
};

/* Otherwise it is an orphan, which is deleted once no program uses it. */
static inline bool inode_is_wanted(const struct inode_record *inode)
{
	return inode->links || inode->past_links;
}

/* It has no name, and exists only for undo. */
static inline bool inode_is_kept(const struct inode_record *inode)
{
	return !inode->links && inode->past_links;
}

uint64_t inode_durable_blocks(const struct inode_record *inode); /* of all copies but the cached one */

/* What lies past the size of the file has yet to be removed. */
struct truncate_record {
	uint64_t heir; /* if not 0, that inode gets the blocks */
};

enum past_kind { PAST_REMOVED, PAST_REPLACED, PAST_RENAMED, PAST_UNDONE, PAST_TRUNCATED, PAST_KINDS };

/*
 * For undo: a name that a directory has had, or the contents that a file had before it was truncated. The directory or
 * file is the record's *holder*. A *moment* counts nanoseconds since 1970.
 */
struct past_record {
	uint64_t until; /* the moment of the change; not stored: its key */
	uint64_t inode; /* that the name led to, or that has the old contents */
	uint32_t keep_seconds, uid;
	uint8_t kind;
	uint8_t brief; /* what it keeps had lasted less than a minute */
	/* Of contents: so many blocks at the start stayed in the holder, and `inode` lacks them. */
	uint64_t shared_blocks;
	/* Of a name: */
	uint64_t since;	       /* as in its entry */
	struct timespec mtime; /* of the directory before the change */
	char name[NAME_BYTES_MAX + 1];
};

/* Each past_record again, in a queue for each value of `keep_seconds`. */
struct expiry_record {
	uint64_t holder;
};

/* It exists from the first time that `keep` is set anywhere. */
struct kept_record {
	uint64_t inodes, blocks; /* that are kept, and their inode_durable_blocks */
	uint8_t review;		 /* `keep` has changed somewhere, and the queues have yet to follow */
};

/*
 * Marks an inode for the rebuild: a file that has too few or too many copies, or a directory with `outdated_copies`. An
 * orphan has no such record.
 */
struct backlog_record {
	uint64_t blocks; /* that the wanted copies lack */
};

unsigned inode_maps(const struct inode_record *inode); /* a bit for each copy that has any blocks */
bool inode_backlog(const struct inode_record *inode, struct backlog_record *backlog);

/*
 * An extent may be strided, for files that are interleaved: `chunk` blocks lie together, one chunk starts every
 * `stride` blocks, and the extent begins `phase` blocks into a chunk. So block i lies at
 * start - phase + (phase + i) / chunk * stride + (phase + i) % chunk.
 * A contiguous extent has chunk, stride and phase 0. All blocks of an extent lie in one region.
 */
struct extent {
	uint64_t logical, start;
	uint32_t length, chunk, stride, phase;
	/* If not 0, only so many bytes of the last block count. The rest reads as zeros, whatever the disk holds. */
	uint16_t tail;
	uint8_t unwritten;
	uint8_t copy; /* the copy of the file that it belongs to */
};

#define LOGICAL_BLOCK_MAX ((UINT64_C(1) << 56) - 1)

static inline uint64_t extent_offset(unsigned copy, uint64_t last_logical_block)
{
	return (uint64_t)copy << 56 | last_logical_block;
}

/* The reverse map: each extent again, keyed by its address. Free space is whatever the reverse map does not cover. */
struct rmap_record {
	uint64_t inode;
	struct extent extent;
};

/* A point in the volume's history: the last checkpoint, and the last transaction of that mount. */
struct store_time {
	uint64_t generation, transaction;
};

static inline bool store_time_before(struct store_time one, struct store_time other)
{
	return key_before((struct key){one.generation, one.transaction},
			  (struct key){other.generation, other.transaction});
}

/* The member may have a catalogue, so the blocks that are freed on it are retained. */
struct catalogue_record {
	struct store_time since; /* an older snapshot may map blocks that have been reused */
	uint8_t current;	 /* it was up to date at the last clean unmount */
};

/* Blocks that were freed at that time, and that the member's catalogue may still map. */
struct retained_record {
	struct store_time time;
	struct extent extent; /* only its place counts */
};

/* Blocks that a catalogue has taken, within one region. */
struct area_record {
	uint32_t blocks;
};

struct entry_record {
	uint64_t inode;
	uint8_t type; /* mode >> 12 */
	char name[NAME_BYTES_MAX + 1];
	uint64_t since; /* the moment at which it came to lead to this inode; 0 if `keep` was off */
};

struct name_record {
	uint64_t cookie;
};

struct xattr_record {
	uint32_t value_length;
	char name[NAME_BYTES_MAX + 1];
};

/*
 * A stripe group is a placement hint and owns no blocks. Column c belongs to lane c % lanes, and each lane is on one
 * device. A lane is a virtual file in which its members take turns, a unit each; bands say where that should lie.
 */
struct group_record {
	uint32_t unit_blocks;
	uint16_t width, members; /* columns, and how many are taken */
	uint16_t lanes;
	uint16_t devices[DEVICES_MAX];
};

struct column_record {
	uint64_t inode;
};

enum { SECTIONS_MAX = 1024, SECTIONS_PER_ITEM = (VALUE_MAX - 4) / 8 };

/* Some of the sections of an interleaved file: see meta/sections.h. */
struct sections_record {
	uint32_t unit_blocks, count;
	uint64_t firsts[SECTIONS_PER_ITEM];
};

struct band_record {
	uint64_t start;
	uint32_t length;
};

/* 0: the block has no checksum. Only written blocks have one; it covers the block as it reads, `tail` applied. */
struct sums_record {
	uint32_t sums[SUMS_BLOCKS];
};

uint32_t summary_of(const uint32_t sums[SUMMARY_BLOCKS]); /* a checksum of checksums; 0 if a block has none */

/*
 * A write intent: the checksums that blocks will have once they are overwritten in place. Until the intent is deleted,
 * each block may match either its old checksum or this one.
 */
struct intent_record {
	uint32_t count;
	uint32_t sums[INTENT_BLOCKS];
};

/* Logical blocks whose data was lost. Those that have no written extent give EIO instead of zeros. */
struct lost_record {
	uint64_t first, end;
};

struct scrub_totals {
	uint64_t time; /* in seconds since 1970; 0: there is no such scrub */
	uint64_t read_bytes, damaged_bytes, unverified_bytes;
	uint64_t metadata_damage; /* places that could not be healed */
};

struct scrub_record {
	uint64_t number;	  /* how many scrubs have begun */
	struct scrub_totals last; /* the last scrub that ended, and when */
	/* the scrub under way, and when it began; the cursors below say where it resumes */
	struct scrub_totals current;
	uint64_t overflow; /* 1 + `number` when a damaged file last found no place in the list; or 0 */
	uint32_t next_node;
	uint8_t nodes_done;
	uint64_t blocks[DEVICES_MAX];
};

enum job_kind { JOB_UNSAVED, JOB_REMOVE, JOB_BALANCE, JOB_KINDS };

/* A job that is under way. The next writable mount starts it again. */
struct job_record {
	uint8_t kind;
	uint16_t device;	    /* that it works on, or DEVICES_MAX */
	uint8_t member[UUID_BYTES]; /* of that device */
	uint64_t argument;	    /* of a removal: the device that gets the files, or DEVICES_MAX or more for any */
	uint64_t done_blocks;	    /* only for showing its progress */
};

static inline uint64_t job_offset(unsigned kind, unsigned device)
{
	return (uint64_t)kind << 16 | device;
}

/* A member that the volume has been doing without. */
struct absence_record {
	uint64_t since;	      /* in seconds since 1970 */
	uint64_t used_blocks; /* of file data that it had then */
};

enum { DAMAGE_RANGES = 8, DAMAGE_PATH_MAX = 255 };

/* A file that is known to be damaged. The record only informs the user: no read or write depends on it. */
struct damage_record {
	uint64_t time;	 /* when it was first seen, in seconds since 1970 */
	uint64_t scrub;	 /* the scrub_record's `number` when it was last seen */
	uint16_t device; /* DEVICES_MAX: the data never got to one */
	uint8_t count;
	struct interval ranges[DAMAGE_RANGES]; /* logical, in order and apart. They may include sound blocks. */
	char path[DAMAGE_PATH_MAX + 1];
};

void damage_set_path(struct damage_record *record, const char *path); /* keeps the end of a long one */

/*
 * Reads of one file, in order. The times count the blocks that were read of all files since the burst began, so the
 * first visit of a burst, and no other, began at 0.
 */
struct visit {
	uint64_t inode, first;
	uint32_t blocks;
	uint32_t turn_blocks; /* read at a time, between other visits; 0 if its reader never turned to another */
	uint32_t thread;      /* that began it */
	uint32_t began, ended;
	uint32_t fetched;   /* blocks that came from a disk; 0 if they were not counted */
	uint32_t waited_us; /* for the reads; time in which several readers waited counts for one of them */
};

/* Version 2 did not store `fetched` and `waited_us`. */
enum { VISIT_BYTES = 44, VISITS_PER_ITEM = (VALUE_MAX - 1) / VISIT_BYTES, UNMEASURED_VISIT_BYTES = 36 };

struct visits_record {
	uint32_t count;
	struct visit visits[VALUE_MAX / UNMEASURED_VISIT_BYTES];
};

enum { ORDER_PER_ITEM = (VALUE_MAX - 9) / 7 };

/* Small files, in the order in which they were read. */
struct order_record {
	uint32_t count;
	uint64_t inodes[ORDER_PER_ITEM];
};

struct learning_record {
	uint64_t visits, studied; /* visits that were ever saved, and how many of them the learner has acted on */
	uint64_t moves;		  /* how many were ever begun */
	uint64_t day, day_blocks; /* a day since 1970, and what was moved on it */
	uint64_t ordered, order_studied; /* as the first two, for the entries of ITEM_ORDER */
};

enum move_kind { MOVE_STRIPE, MOVE_SEPARATE, MOVE_UNSTRIPE, MOVE_PACK, MOVE_DEFRAGMENT, MOVE_INTERLEAVE, MOVE_KINDS };

enum move_state {
	MOVE_OVER, /* finished, and stays */
	MOVE_UNDER_WAY,
	MOVE_ON_TRIAL, /* finished; the next runs are being measured */
	MOVE_TO_UNDO,  /* those runs were slower */
	MOVE_UNDONE,
	MOVE_HARMFUL, /* they were slower, and there is no way back */
	MOVE_ABANDONED,
	MOVE_STATES,
};

/* What the learner did, and why. */
struct move_record {
	uint8_t kind, finished;
	uint32_t files, unit_blocks;
	uint32_t occurrences; /* of the reads that it was meant for */
	uint64_t time;	      /* seconds since 1970 */
	uint64_t inode;	      /* the first of the files */
	uint64_t signature;   /* of the kind and the files */
	uint64_t moved_blocks;
	uint64_t before_ns, after_ns; /* of one occurrence, by the drive's model */

	/* These are absent before version 3. */
	uint8_t state;
	uint8_t undoes;	   /* it takes back a move that did harm */
	uint8_t displaces; /* it packs files in another order than their directories' */
	uint16_t device;   /* onto which the files are packed, or DEVICES_MAX if they are not */
	uint16_t origin;   /* on which all files lay before they were spread, or DEVICES_MAX */
	uint64_t devices;  /* a bit for each that it reads or writes */
	uint64_t total_blocks;
	uint32_t files_done;  /* so many at the start of its list need no more work */
	uint64_t blocks_done; /* nor do so many at the start of each file of a group */
	uint64_t visits;      /* the learning_record's, when the move last advanced or was measured */
	uint64_t read_blocks; /* by one occurrence */
	uint32_t runs;	      /* that were measured afterwards */
	uint64_t waited_before_ns, waited_after_ns; /* by the readers of one occurrence, as measured; 0: unknown */

	uint64_t serial; /* not stored: its key */
};

static inline bool move_did_harm(const struct move_record *move)
{
	return move->state == MOVE_TO_UNDO || move->state == MOVE_UNDONE || move->state == MOVE_HARMFUL;
}

enum { PLAN_INODES = VALUE_MAX / sizeof(uint64_t) };

/* A piece of a move's list of files. The list is kept for as long as the move may go on or be undone. */
struct plan_record {
	uint32_t count;
	uint64_t inodes[PLAN_INODES];
};

#define MOVE_SERIAL_MAX UINT64_C(0xfffffffe)

static inline uint64_t plan_offset(uint64_t serial, uint32_t piece)
{
	return serial << 32 | piece;
}

enum { NAME_COLLISIONS = 256, XATTR_PIECES = 256 };

/* Names with one hash differ in `collision`, below NAME_COLLISIONS. */
uint64_t name_offset(uint64_t seed, const char *name, unsigned collision);
uint64_t xattr_offset(uint64_t seed, const char *name, unsigned collision, unsigned piece);

#define BAND_BLOCK_MAX ((UINT64_C(1) << 56) - 1)

static inline uint64_t band_offset(unsigned lane, uint64_t last_virtual_block)
{
	return (uint64_t)lane << 56 | last_virtual_block;
}

/* The longest values that the codecs make. */
enum {
	INODE_VALUE_MAX = 191,
	EXTENT_VALUE_BYTES = 27,
	RMAP_VALUE_BYTES = 36,
	BACKLOG_VALUE_BYTES = 8,
	REGION_VALUE_BYTES = 20,
	RETAINED_VALUE_BYTES = 35,
	ENTRY_VALUE_MAX = 18 + NAME_BYTES_MAX,
	PAST_VALUE_MAX = 39 + NAME_BYTES_MAX,
	EXPIRY_VALUE_BYTES = 8,
	NAME_VALUE_BYTES = 8,
	XATTR_VALUE_MAX = 5 + NAME_BYTES_MAX,
	GROUP_VALUE_MAX = 10 + 2 * DEVICES_MAX,
	COLUMN_VALUE_BYTES = 8,
	LOST_VALUE_BYTES = 8,
	SUM_BYTES = 4,
	SUMS_VALUE_MAX = 2 + SUM_BYTES * SUMS_BLOCKS,
};

/* X(name, struct): each has NAME_encode and NAME_decode. */
#define ITEM_RECORDS(X)                \
	X(volume, volume_record)       \
	X(region, region_record)       \
	X(inode, inode_record)         \
	X(backlog, backlog_record)     \
	X(extent, extent)              \
	X(rmap, rmap_record)           \
	X(entry, entry_record)         \
	X(name, name_record)           \
	X(xattr, xattr_record)         \
	X(group, group_record)         \
	X(column, column_record)       \
	X(band, band_record)           \
	X(intent, intent_record)       \
	X(lost, lost_record)           \
	X(job, job_record)             \
	X(scrub, scrub_record)         \
	X(damage, damage_record)       \
	X(sections, sections_record)   \
	X(absence, absence_record)     \
	X(visits, visits_record)       \
	X(order, order_record)         \
	X(learning, learning_record)   \
	X(move, move_record)           \
	X(plan, plan_record)           \
	X(catalogue, catalogue_record) \
	X(retained, retained_record)   \
	X(area, area_record)           \
	X(truncate, truncate_record)   \
	X(past, past_record)           \
	X(expiry, expiry_record)       \
	X(kept, kept_record)           \
	X(sums, sums_record)

/*
 * NAME_encode fills the item's value and length, and the caller sets the key. NAME_decode also checks the key where it
 * can. sums_encode gives length 0 if all checksums are 0: delete the item then.
 */
#define DECLARE_CODEC(name, type)                                         \
	void name##_encode(const struct type *record, struct item *item); \
	MUST_USE int name##_decode(struct type *record, const struct item *item);

ITEM_RECORDS(DECLARE_CODEC)

/* These two take any bytes. */
bool item_is_valid(const struct item *item); /* its type is known, its key suits that type, and its value decodes */
void item_describe(const struct item *item, FILE *out); /* as one line */

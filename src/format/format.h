/*
 * The disk format: every record, as the program holds it. platterfs-format(5) gives the bytes.
 * Decoders validate and return -EUCLEAN; they accept a record that is longer than they know. Nothing here touches
 * a disk. The _describe functions print a record's fields as " NAME=VALUE", for `platterfs dump`.
 *
 * A device is: label, two stamps, two checkpoint slots, the log, allocatable blocks, a copy of the label.
 * Among the allocatable blocks lie the backup areas of backup.h.
 * Slots, log and metadata zones are in use only on the one to three devices that are the volume's mirrors.
 */
#pragma once

#include "base/map.h"
#include "format/lineage.h"

#include <stdio.h>

#define BLOCK_BYTES UINT64_C(4096)
#define REGION_BLOCKS (GIB / BLOCK_BYTES)
#define BLOCKS_IN(bytes) ((bytes) / BLOCK_BYTES)

enum {
	FORMAT_VERSION = 3, /* what is written; the first writable mount migrates an older volume */
	FORMAT_VERSION_OLDEST = 1,
	UUID_BYTES = 16,
	VOLUME_NAME_MAX = 63,
	DEVICES_MAX = 64,
	MIRRORS_DEFAULT = 2,
	MIRRORS_MAX = 3,
	NODE_BYTES_MIN = 4096,
	NODE_BYTES_DEFAULT = 32768,
	NODE_BYTES_MAX = 32768,
	TREE_LEVELS_MAX = 8,
	BITMAP_LEVEL = TREE_LEVELS_MAX, /* marks a node that holds part of the node bitmap, and is not in the tree */
	ZONES_MAX = 8192,
	BAD_RANGES_MAX = 1024,
	MEMBER_PATH_MAX = 127,
	MEMBER_SERIAL_MAX = 63,
	STAMP_BLOCK = 1,  /* the first of a pair of equal stamps */
	STAMP_PLACES = 7, /* room for so many pairs; the later ones take over from bad blocks */
	PROBE_BLOCK = 15, /* holds nothing, and is written to learn whether the disk works */
	SLOTS_BLOCK = 16,
	SLOT_BLOCKS_MAX = 8192,
	LOG_BLOCKS_MIN = 8,
	LOG_BLOCKS_MAX = 65536,
};

#define DEVICE_BYTES_MIN (64 * MIB)
#define DEVICE_BLOCKS_MAX (UINT64_C(1) << 38) /* 1 PiB */
#define FILE_BYTES_MAX ((uint64_t)INT64_MAX)

/* An address is a device number and a block. Block 0 holds the label, so address 0 can stand for none. */
static inline uint64_t address_of(unsigned device, uint64_t block)
{
	return (uint64_t)device << 48 | block;
}

static inline unsigned address_device(uint64_t address)
{
	return (unsigned)(address >> 48);
}

static inline uint64_t address_block(uint64_t address)
{
	return address & ((UINT64_C(1) << 48) - 1);
}

uint64_t checksum_of(const void *data, size_t length, uint64_t seed);
uint32_t block_sum(const void *block); /* of file data; never 0, which stands for none */

/* Label: block 0 and the last block of each device. */

enum { FEATURES_READ_ONLY_KNOWN = 0, FEATURES_INCOMPATIBLE_KNOWN = 0 };

struct label {
	uint32_t version;
	uint64_t compatible, read_only_compatible, incompatible;
	uint8_t volume[UUID_BYTES], member[UUID_BYTES];
	uint16_t device;
	uint64_t blocks;
	uint32_t node_bytes, slot_blocks, log_blocks; /* the same on every member */
	char name[VOLUME_NAME_MAX + 1];
	uint8_t new_uuid[UUID_BYTES]; /* all zero unless a clone was given one; the metadata still carries `volume` */
};

const uint8_t *label_uuid(const struct label *label);			/* by which users and udev know the volume */
void label_copy_names(struct label *label, const struct label *source); /* the volume's name and new UUID */
void label_encode(const struct label *label, void *block);
void label_describe(const struct label *label, FILE *out);
/* -EMEDIUMTYPE: not ours, or its signature (decoy.h) was erased. -EPROTONOSUPPORT: a later version or an unknown
 * incompatible feature, left in `label`. */
MUST_USE int label_decode(struct label *label, const void *block);
MUST_USE int label_decode_fields(struct label *label, const void *block); /* without magic and checksum */
bool label_is_wiped(const void *block); /* it has lost its signature and nothing else, as after wipefs */

static inline uint64_t label_slot_block(const struct label *label, unsigned slot)
{
	return SLOTS_BLOCK + (uint64_t)slot * label->slot_blocks;
}

/* For a checkpoint that cannot be written at the slot's start. */
static inline uint64_t label_alternate_slot_block(const struct label *label, unsigned slot)
{
	return label_slot_block(label, slot) + label->slot_blocks / 2;
}

static inline uint64_t label_log_block(const struct label *label)
{
	return label_slot_block(label, 2);
}

static inline uint64_t label_first_free_block(const struct label *label)
{
	return label_log_block(label) + label->log_blocks;
}

/*
 * Stamp: the generation of the last checkpoint that relies on this device's contents, like md's event count. An
 * outdated copy of a member has an old stamp, and a disk of a clone has another lineage.
 */

void stamp_encode(const uint8_t member[UUID_BYTES], const struct stamp *stamp, void *block);
MUST_USE int stamp_decode(const uint8_t member[UUID_BYTES], struct stamp *stamp, const void *block);

/* Checkpoint: the superblock. Each mirror has it twice, in two slots. */

/* What a drive was measured to do, from the first block of the device to its last. All zero: not known. */
struct calibration {
	uint64_t outer_rate, inner_rate; /* bytes a second */
	uint32_t revolution_ns, seek_track_ns, seek_average_ns, seek_full_ns;
};

enum member_state {
	MEMBER_UNUSED,
	MEMBER_ACTIVE,
	MEMBER_LOST, /* given up; what no other disk has gives EIO until it is added again */
};

enum member_class { MEMBER_HARD_DISK, MEMBER_SSD };

enum {
	MEMBER_TAKES_NO_DATA = 1,
	MEMBER_LEFT_OUT = 2, /* the volume has run degraded without it, and readmits it if it comes back */
	MEMBER_OFFLINE =
		4, /* set aside by the user: mounts do without it, and leave it alone until it is added again */
	MEMBER_OUTDATED = 8, /* it was taken back after losing writes, and not all its data has been checked since */
	MEMBER_FAILING = 16, /* it was drained because it kept failing, and its data is being moved off it */
	MEMBER_KEEP_UNERASED = 32, /* a removal has given up blocks that only it has */
};

struct member_errors {
	uint64_t reads, writes, checksums;
};

struct member_record {
	uint8_t state;
	uint8_t member[UUID_BYTES];
	uint64_t blocks;
	uint64_t generation; /* the disk's stamp must be at least this */
	struct calibration calibration;
	uint8_t class, flags;
	uint64_t epoch; /* the first generation written without the member, when it was last left out */
	struct member_errors errors;
	char path[MEMBER_PATH_MAX + 1], serial[MEMBER_SERIAL_MAX + 1]; /* as last seen, to name it when it is missing */
	uint8_t backup_areas;					       /* see backup.h */
};

/* Blocks that failed, and are not used again. */
struct bad_range {
	uint64_t start; /* an address */
	uint32_t length;
};

/*
 * A run of blocks for tree nodes. Nodes are numbered through the zones in order, so a zone can move or gain a copy
 * without any change to the tree.
 */
struct zone {
	uint32_t nodes;
	/* the first block on each mirror; or on the lone mirror, and then of its duplicate */
	uint64_t block[MIRRORS_MAX];
};

struct node_pointer {
	uint32_t number;
	uint64_t checksum;
};

struct bitmap_node {
	struct node_pointer pointer;
	uint64_t hash; /* not stored: of the words that the node was read or written with; 0 if it is lost */
};

struct log_position {
	uint32_t block;	   /* within the log */
	uint64_t sequence; /* of the frame there */
	uint64_t seed;	   /* of the frame's checksum: random, and the same for all frames of an epoch */
};

struct checkpoint {
	uint32_t version; /* of the format that it is encoded in */
	uint8_t volume[UUID_BYTES];
	uint64_t generation;
	struct lineage lineage;
	uint8_t clean;	/* unmounted in order, with no damage seen */
	uint8_t levels; /* 0: an empty tree, with no root */
	struct node_pointer root;
	uint64_t tree_bytes; /* the sum of item_bytes() over all leaves */
	struct log_position log;
	uint8_t mirror_count;
	uint16_t mirrors[MIRRORS_MAX];
	uint8_t duplicated; /* there is one mirror, and it has every zone twice */
	uint8_t mirrors_wanted;
	uint16_t member_count; /* entries, unused ones included */
	struct member_record members[DEVICES_MAX];
	uint32_t zone_count;
	struct zone *zones;
	/*
	 * A bit for each node of the zones. If there are `bitmap_nodes`, each has `part_words` of it, and the
	 * checkpoint itself only the first so many. Decoding leaves the rest zero.
	 */
	uint64_t *nodes_used;
	struct bytes bitmap_nodes; /* of struct bitmap_node */
	uint32_t part_words;
	uint32_t bad_count;
	struct bad_range *bad;
};

/* Prints the fixed fields, and with `tables` also a line for each member and zone. Ends with a newline. */
void checkpoint_describe(const struct checkpoint *checkpoint, bool tables, FILE *out);
extern const char *const tree_copy_names[MIRRORS_MAX]; /* the field names of a node's or zone's copies in a dump */

struct stamp checkpoint_stamp(const struct checkpoint *checkpoint);

/* How many copies each zone has, and on which device. */
unsigned checkpoint_copy_count(const struct checkpoint *checkpoint);
unsigned checkpoint_copy_device(const struct checkpoint *checkpoint, unsigned copy);
uint32_t checkpoint_node_count(const struct checkpoint *checkpoint);
uint32_t bitmap_part_words(uint32_t node_bytes);
/* Whether a slot holds the checkpoint with these zones, whichever nodes are in use. */
bool checkpoint_fits(const struct label *label, uint64_t zones, uint64_t nodes);
void checkpoint_encode(const struct checkpoint *checkpoint, struct bytes *out); /* whole blocks */
/* How many blocks the checkpoint that starts with this block claims to have; 0 if it is none. */
uint32_t checkpoint_blocks(const struct label *label, const void *first_block);
/* The members' sizes that this block gives, if it starts a checkpoint. They are unchecked. Returns how many. */
unsigned checkpoint_guess_sizes(const void *first_block, uint64_t blocks[DEVICES_MAX]);
MUST_USE int checkpoint_decode(struct checkpoint *checkpoint, const struct label *label, const void *data,
			       size_t length);
void checkpoint_copy(struct checkpoint *copy, const struct checkpoint *original);
/* Moves `found` into `newest` if that is older or all zero. The loser is freed. */
void checkpoint_keep_newer(struct checkpoint *newest, struct checkpoint *found);
void checkpoint_free(struct checkpoint *checkpoint);

/* Items: a key and a value. */

enum { VALUE_MAX = 1024, ITEM_OVERHEAD = 18 };

struct item {
	struct key key;
	uint16_t length;
	uint8_t value[VALUE_MAX];
};

/* An item inside a node or a frame. */
struct item_view {
	struct key key;
	uint16_t length;
	const uint8_t *value; /* NULL in a frame: the key is deleted */
};

static inline void item_fill(struct item *item, struct item_view view)
{
	item->key = view.key;
	item->length = view.length;
	memcpy(item->value, view.value, view.length);
}

/* The highest offset is reserved, so that a scan can always step past the item that it has. */
static inline bool key_valid(struct key key)
{
	return key.low != UINT64_MAX;
}

static inline uint64_t item_bytes(size_t value_length)
{
	return ITEM_OVERHEAD + value_length;
}

/* Node: sorted items. Above the leaves each holds a node_pointer, under the first key of that child. */

enum { NODE_HEADER_BYTES = 48, NODE_POINTER_BYTES = 12 };

struct node_header {
	uint64_t checksum;
	uint8_t volume[UUID_BYTES];
	uint64_t generation;
	uint32_t number;
	uint16_t level, count;
};

/* Encodes `header->count` items, which must fit, and sets `header->checksum`. */
void node_encode(struct node_header *header, const struct item_view *items, void *node, uint32_t node_bytes);
/* After this has passed, node_item and node_search are safe. */
MUST_USE int node_decode(struct node_header *header, const void *node, uint32_t node_bytes);
struct item_view node_item(const void *node, unsigned index);
unsigned node_search(const void *node, struct key key); /* the index of the first item at or after `key` */
void node_pointer_encode(struct node_pointer pointer, uint8_t value[NODE_POINTER_BYTES]);
struct node_pointer node_pointer_decode(const uint8_t value[NODE_POINTER_BYTES]);

/* The children of a node above the leaves. */
struct node_pointer node_child(const void *node, unsigned index);
unsigned node_child_with(const void *node, struct key key); /* the last that starts at or before the key, or else 0 */
/* The key at which the next child starts; after the last child `end`, which is where the node's own keys end. */
struct key node_child_end(const void *node, unsigned index, struct key end);

/* Log frame: whole transactions as puts and deletes. It starts on a fresh block and may wrap around the log's end. */

enum { FRAME_HEADER_BYTES = 32 };

void change_append(struct bytes *changes, struct item_view change);
/* Takes the next change off the front of [*data, end). False at the end, or if the rest is malformed. */
bool change_next(const uint8_t **data, const uint8_t *end, struct item_view *change);
bool changes_valid(const uint8_t *changes, size_t length);

/* Completes the frame whose changes already follow the header, and advances `position` to `next_block`. */
void frame_seal(void *frame, uint32_t change_bytes, struct log_position *position, uint32_t next_block);
uint64_t frame_sequence(const void *first_block); /* that the block claims; meaningless if it starts no frame */
/* How many blocks the frame that starts with this block claims to have; 0 if it is not the expected one. */
uint32_t frame_blocks(const void *first_block, const struct log_position *position, uint32_t log_blocks);
/* Checks frame_blocks() blocks, and advances `position`. The changes follow the header. */
MUST_USE int frame_decode(const void *frame, uint32_t *change_bytes, struct log_position *position,
			  uint32_t log_blocks);
/* Advances `position` by the header alone, past a frame that may be damaged. False if it is not the expected one. */
bool frame_skip(const void *first_block, struct log_position *position, uint32_t log_blocks);

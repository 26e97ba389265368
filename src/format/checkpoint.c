#include "base/bitmap.h"
#include "format/backup.h"
#include "format/codec.h"

static const uint32_t magics[FORMAT_VERSION + 1] = {
	[1] = 0x4b434650, /* "PFCK" */
	[2] = 0x32434650, /* "PFC2" */
	[3] = 0x33434650, /* "PFC3" */
};

/* The checksum comes first and covers the rest. */
enum { MAGIC_AT = 8, LENGTH_AT = 12, FIELDS_AT = 16, VERSION_1_MIRRORS = 2 };
enum {
	FIXED_BYTES_MIN = 97,
	FIXED_BYTES_MAX = 103 + 2 * MIRRORS_MAX + LINEAGE_BYTES_MAX,
	MEMBER_BYTES_MAX = 104 + MEMBER_PATH_MAX + MEMBER_SERIAL_MAX,
	BAD_RANGE_BYTES = 12,
};

const char *const tree_copy_names[MIRRORS_MAX] = {"at", "twin", "third"};

struct stamp checkpoint_stamp(const struct checkpoint *checkpoint)
{
	return (struct stamp){checkpoint->generation, checkpoint->lineage};
}

unsigned checkpoint_copy_count(const struct checkpoint *checkpoint)
{
	return checkpoint->mirror_count + checkpoint->duplicated;
}

unsigned checkpoint_copy_device(const struct checkpoint *checkpoint, unsigned copy)
{
	return checkpoint->mirrors[checkpoint->duplicated ? 0 : copy];
}

uint32_t checkpoint_node_count(const struct checkpoint *checkpoint)
{
	uint32_t nodes = 0;
	for (uint32_t zone = 0; zone < checkpoint->zone_count; zone++)
		nodes += checkpoint->zones[zone].nodes;
	return nodes;
}

uint32_t bitmap_part_words(uint32_t node_bytes)
{
	return (uint32_t)((node_bytes - NODE_HEADER_BYTES) / item_bytes(VALUE_MAX) * VALUE_MAX / sizeof(uint64_t));
}

static uint64_t table_bytes(uint64_t zones, unsigned copies, uint64_t words, uint64_t bitmap_nodes)
{
	return zones * (4 + 8 * copies) + words * sizeof(uint64_t) + bitmap_nodes * NODE_POINTER_BYTES;
}

static uint64_t table_bytes_max(const struct label *label, uint64_t zones, unsigned copies, uint64_t nodes)
{
	uint64_t words = divide_up(nodes, 64), each = bitmap_part_words(label->node_bytes);
	return table_bytes(zones, copies, MIN(words, each), words / each);
}

enum { OTHER_BYTES_MAX = FIXED_BYTES_MAX + DEVICES_MAX * MEMBER_BYTES_MAX + BAD_RANGES_MAX * BAD_RANGE_BYTES };

bool checkpoint_fits(const struct label *label, uint64_t zones, uint64_t nodes)
{
	return nodes <= INT32_MAX &&
	       OTHER_BYTES_MAX + table_bytes_max(label, zones, MIRRORS_MAX, nodes) <= label->slot_blocks * BLOCK_BYTES;
}

/* The counts that only the encoding has. */
struct bitmap_size {
	uint32_t words, nodes;
};

static unsigned mirrors_stored(const struct checkpoint *checkpoint)
{
	return checkpoint->version == 1 ? VERSION_1_MIRRORS : MIN((unsigned)checkpoint->mirror_count, MIRRORS_MAX);
}

static void fixed_fields(struct codec *codec, struct checkpoint *checkpoint, struct bitmap_size *bitmap)
{
	codec_uuid(codec, "volume", checkpoint->volume);
	CODEC_FIELD(codec, checkpoint, generation);
	CODEC_FIELD(codec, checkpoint, clean);
	CODEC_FIELD(codec, checkpoint, levels);
	CODEC_NAMED(codec, "root", checkpoint->root.number);
	codec_u64(codec, &checkpoint->root.checksum);
	CODEC_FIELD(codec, checkpoint, tree_bytes);
	CODEC_NAMED(codec, "log_block", checkpoint->log.block);
	CODEC_NAMED(codec, "log_sequence", checkpoint->log.sequence);
	codec_u64(codec, &checkpoint->log.seed);
	CODEC_FIELD(codec, checkpoint, mirror_count);
	for (unsigned mirror = 0; mirror < mirrors_stored(checkpoint); mirror++) {
		codec_u16(codec, &checkpoint->mirrors[mirror]);
		if (mirror < checkpoint->mirror_count)
			CODEC_SHOW(codec, "%s%u", mirror ? "," : " mirrors=", checkpoint->mirrors[mirror]);
	}
	CODEC_FIELD(codec, checkpoint, member_count);
	CODEC_FIELD(codec, checkpoint, zone_count);
	codec_u32(codec, &bitmap->words);
	if (checkpoint->version == 1)
		return;
	CODEC_FIELD(codec, checkpoint, bad_count);
	CODEC_FIELD(codec, checkpoint, duplicated);
	CODEC_FIELD(codec, checkpoint, mirrors_wanted);
	if (checkpoint->version > 2)
		CODEC_NAMED(codec, "bitmap_nodes", bitmap->nodes);
	if (checkpoint->version > 2 && !lineage_fields(codec, &checkpoint->lineage))
		codec->overrun = true;
}

static void member_fields_1(struct codec *codec, struct member_record *member)
{
	static const char *const states[] = {"unused", "active", "lost"};
	codec_u8(codec, &member->state);
	CODEC_SHOW(codec, " state=%s", states[member->state]); /* only a checkpoint that decoded is shown */
	codec_uuid(codec, "member", member->member);
	CODEC_FIELD(codec, member, blocks);
	CODEC_FIELD(codec, member, generation);
	CODEC_FIELD(codec, &member->calibration, outer_rate);
	CODEC_FIELD(codec, &member->calibration, inner_rate);
	CODEC_FIELD(codec, &member->calibration, revolution_ns);
	CODEC_FIELD(codec, &member->calibration, seek_track_ns);
	CODEC_FIELD(codec, &member->calibration, seek_average_ns);
	CODEC_FIELD(codec, &member->calibration, seek_full_ns);
}

static bool member_fields(struct codec *codec, struct member_record *member)
{
	member_fields_1(codec, member);
	CODEC_FIELD(codec, member, class);
	CODEC_FIELD(codec, member, flags);
	CODEC_FIELD(codec, member, epoch);
	CODEC_FIELD(codec, &member->errors, reads);
	CODEC_FIELD(codec, &member->errors, writes);
	CODEC_FIELD(codec, &member->errors, checksums);
	bool valid = codec_text(codec, "path", member->path, MEMBER_PATH_MAX) &&
		     codec_text(codec, "serial", member->serial, MEMBER_SERIAL_MAX);
	if (codec_has_optional(codec, true))
		CODEC_FIELD(codec, member, backup_areas);
	return valid;
}

/* A member's record starts with its length, so that a later release can add fields. */
static bool sized_member_fields(struct codec *codec, struct member_record *member)
{
	uint8_t bytes[UINT8_MAX + MEMBER_BYTES_MAX];
	struct codec record = codec_writer(bytes, sizeof bytes);
	if (codec->writing)
		member_fields(&record, member);
	uint16_t length = (uint16_t)(sizeof bytes - record.left);
	codec_u16(codec, &length);
	if (length > sizeof bytes)
		return false;
	codec_bytes(codec, bytes, length);
	record = codec_reader(bytes, length);
	return codec->writing || (member_fields(&record, member) && !record.overrun);
}

static bool table_fields(struct codec *codec, struct checkpoint *checkpoint)
{
	bool valid = true;
	for (unsigned device = 0; device < checkpoint->member_count; device++) {
		if (checkpoint->version == 1)
			member_fields_1(codec, &checkpoint->members[device]);
		else
			valid &= sized_member_fields(codec, &checkpoint->members[device]);
	}
	for (uint32_t zone = 0; zone < checkpoint->zone_count; zone++) {
		codec_u32(codec, &checkpoint->zones[zone].nodes);
		for (unsigned copy = 0; copy < mirrors_stored(checkpoint) + checkpoint->duplicated; copy++)
			codec_u64(codec, &checkpoint->zones[zone].block[copy]);
	}
	for (uint32_t index = 0; index < checkpoint->bad_count; index++) {
		struct bad_range *range = &checkpoint->bad[index];
		codec_u64(codec, &range->start);
		codec_u32(codec, &range->length);
		valid &= range->length && address_device(range->start) < DEVICES_MAX &&
			 address_block(range->start) < DEVICE_BLOCKS_MAX;
	}
	ARRAY_EACH (struct bitmap_node, node, &checkpoint->bitmap_nodes) {
		codec_pointer(codec, &node->pointer);
		valid &= node->pointer.checksum && node->pointer.number < checkpoint_node_count(checkpoint);
	}
	return valid;
}

static struct bitmap_size bitmap_size_of(const struct checkpoint *checkpoint)
{
	struct bitmap_size size = {(uint32_t)divide_up(checkpoint_node_count(checkpoint), 64),
				   (uint32_t)ARRAY_COUNT(struct bitmap_node, &checkpoint->bitmap_nodes)};
	size.words = size.nodes ? MIN(size.words, checkpoint->part_words) : size.words;
	while (size.words && !checkpoint->nodes_used[size.words - 1])
		size.words--;
	return size;
}

void checkpoint_encode(const struct checkpoint *checkpoint, struct bytes *out)
{
	struct checkpoint copy = *checkpoint;
	ASSERT(checkpoint->version >= FORMAT_VERSION_OLDEST && checkpoint->version <= FORMAT_VERSION);
	ASSERT(mirrors_stored(checkpoint) + checkpoint->duplicated <= MIRRORS_MAX);
	struct bitmap_size bitmap = bitmap_size_of(checkpoint);
	size_t room =
		round_up(OTHER_BYTES_MAX + table_bytes(checkpoint->zone_count, MIRRORS_MAX, bitmap.words, bitmap.nodes),
			 BLOCK_BYTES);
	uint8_t *data = memset(bytes_extend(out, room), 0, room);
	struct codec codec = codec_writer(data + FIELDS_AT, room - FIELDS_AT);
	fixed_fields(&codec, &copy, &bitmap);
	table_fields(&codec, &copy);
	for (uint32_t word = 0; word < bitmap.words; word++)
		codec_u64(&codec, &(uint64_t){checkpoint->nodes_used[word]});

	size_t length = room - codec.left;
	store_u32(data, MAGIC_AT, magics[checkpoint->version]);
	store_u32(data, LENGTH_AT, (uint32_t)length);
	store_u64(data, 0, checksum_of(data + MAGIC_AT, length - MAGIC_AT, 0));
	out->length -= room - round_up(length, BLOCK_BYTES);
}

void checkpoint_describe(const struct checkpoint *checkpoint, bool tables, FILE *out)
{
	uint8_t unused[FIXED_BYTES_MAX + DEVICES_MAX * MEMBER_BYTES_MAX];
	struct codec codec = {unused, sizeof unused, .writing = true, .shown = out};
	struct checkpoint copy = *checkpoint;
	struct bitmap_size bitmap = bitmap_size_of(checkpoint);
	fixed_fields(&codec, &copy, &bitmap);
	for (unsigned device = 0; tables && device < copy.member_count; device++) {
		CODEC_SHOW(&codec, "\nmember device=%u", device);
		member_fields(&codec, &copy.members[device]);
	}
	for (uint32_t zone = 0; tables && zone < copy.zone_count; zone++) {
		CODEC_SHOW(&codec, "\nzone number=%" PRIu32 " nodes=%" PRIu32, zone, copy.zones[zone].nodes);
		for (unsigned index = 0; index < MIN(checkpoint_copy_count(&copy), MIRRORS_MAX); index++)
			CODEC_SHOW(&codec, " %s=%u:%" PRIu64, tree_copy_names[index],
				   checkpoint_copy_device(&copy, index), copy.zones[zone].block[index]);
	}
	CODEC_SHOW(&codec, "\n");
}

/* 0 if the block starts no checkpoint. */
static uint32_t version_of(const void *first_block)
{
	uint32_t version = FORMAT_VERSION;
	while (version && magics[version] != load_u32(first_block, MAGIC_AT))
		version--;
	return version;
}

uint32_t checkpoint_blocks(const struct label *label, const void *first_block)
{
	uint32_t length = load_u32(first_block, LENGTH_AT);
	bool ours =
		version_of(first_block) && !memcmp((const uint8_t *)first_block + FIELDS_AT, label->volume, UUID_BYTES);
	return ours && length >= FIXED_BYTES_MIN && length <= label->slot_blocks * BLOCK_BYTES
		       ? (uint32_t)divide_up(length, BLOCK_BYTES)
		       : 0;
}

unsigned checkpoint_guess_sizes(const void *first_block, uint64_t blocks[DEVICES_MAX])
{
	struct codec codec = codec_reader((const uint8_t *)first_block + FIELDS_AT, BLOCK_BYTES - FIELDS_AT);
	struct checkpoint checkpoint = {version_of(first_block)};
	if (checkpoint.version)
		fixed_fields(&codec, &checkpoint, &(struct bitmap_size){0});
	checkpoint.member_count = (uint16_t)MIN(checkpoint.member_count, DEVICES_MAX);
	checkpoint.zone_count = checkpoint.bad_count = 0;
	table_fields(&codec, &checkpoint);
	for (unsigned device = 0; device < checkpoint.member_count; device++)
		blocks[device] = checkpoint.members[device].blocks;
	return checkpoint.member_count;
}

static bool members_valid(const struct checkpoint *checkpoint, const struct label *label)
{
	for (unsigned device = 0; device < checkpoint->member_count; device++) {
		const struct member_record *member = &checkpoint->members[device];
		bool sized = member->blocks > label_first_free_block(label) + 1 && member->blocks <= DEVICE_BLOCKS_MAX;
		if (member->state > MEMBER_LOST || (member->state != MEMBER_UNUSED && !sized) ||
		    member->backup_areas & ~backup_areas_possible(label, member->blocks))
			return false;
	}
	uint64_t seen = 0;
	for (unsigned mirror = 0; mirror < checkpoint->mirror_count; mirror++) {
		unsigned device = checkpoint->mirrors[mirror];
		if (device >= checkpoint->member_count || checkpoint->members[device].state != MEMBER_ACTIVE ||
		    seen >> device & 1)
			return false;
		seen |= UINT64_C(1) << device;
	}
	return checkpoint->mirror_count <= mirrors_stored(checkpoint) && checkpoint->mirrors_wanted <= MIRRORS_MAX;
}

static bool zones_valid(const struct checkpoint *checkpoint, const struct label *label)
{
	uint64_t nodes = 0;
	for (const struct zone *zone = checkpoint->zones; zone < checkpoint->zones + checkpoint->zone_count; zone++) {
		nodes += zone->nodes;
		for (unsigned copy = 0; copy < checkpoint_copy_count(checkpoint); copy++) {
			const struct member_record *member =
				&checkpoint->members[checkpoint_copy_device(checkpoint, copy)];
			uint64_t first = zone->block[copy], blocks = zone->nodes * BLOCKS_IN(label->node_bytes);
			uint64_t end = member->blocks - 1;
			if (!zone->nodes || first < label_first_free_block(label) || first > end ||
			    blocks > end - first || member->backup_areas & backup_areas_within(first, first + blocks))
				return false;
		}
	}
	return nodes <= INT32_MAX && table_bytes_max(label, checkpoint->zone_count, checkpoint_copy_count(checkpoint),
						     nodes) <= label->slot_blocks * BLOCK_BYTES;
}

int checkpoint_decode(struct checkpoint *checkpoint, const struct label *label, const void *data, size_t length)
{
	*checkpoint = (struct checkpoint){0};
	if (length < BLOCK_BYTES || !checkpoint_blocks(label, data) || load_u32(data, LENGTH_AT) > length)
		return -EUCLEAN;
	length = load_u32(data, LENGTH_AT);
	if (load_u64(data, 0) != checksum_of((const uint8_t *)data + MAGIC_AT, length - MAGIC_AT, 0))
		return -EUCLEAN;

	struct codec codec = codec_reader((const uint8_t *)data + FIELDS_AT, length - FIELDS_AT);
	struct bitmap_size bitmap = {0};
	checkpoint->part_words = bitmap_part_words(label->node_bytes);
	checkpoint->version = version_of(data);
	fixed_fields(&codec, checkpoint, &bitmap);
	if (checkpoint->member_count > DEVICES_MAX || !checkpoint->zone_count || checkpoint->zone_count > ZONES_MAX ||
	    !checkpoint->mirror_count || checkpoint->mirror_count > MIRRORS_MAX || checkpoint->generation > INT64_MAX ||
	    checkpoint->levels > TREE_LEVELS_MAX || checkpoint->log.block >= label->log_blocks ||
	    checkpoint->bad_count > BAD_RANGES_MAX || checkpoint->duplicated > (checkpoint->mirror_count == 1) ||
	    bitmap.nodes > length / NODE_POINTER_BYTES)
		return -EUCLEAN;
	checkpoint->zones = allocate(checkpoint->zone_count * sizeof *checkpoint->zones);
	checkpoint->bad = allocate(checkpoint->bad_count * sizeof *checkpoint->bad);
	for (uint32_t index = 0; index < bitmap.nodes; index++)
		bytes_append(&checkpoint->bitmap_nodes, &(struct bitmap_node){0}, sizeof(struct bitmap_node));
	bool valid = table_fields(&codec, checkpoint);
	uint32_t nodes = checkpoint_node_count(checkpoint);
	valid = valid && members_valid(checkpoint, label) && zones_valid(checkpoint, label) &&
		bitmap.words <= divide_up(nodes, 64) && (!bitmap.nodes || bitmap.words <= checkpoint->part_words) &&
		checkpoint->tree_bytes <= (uint64_t)nodes * label->node_bytes;
	if (valid) {
		checkpoint->nodes_used = allocate(bitmap_bytes(nodes));
		for (uint32_t word = 0; word < bitmap.words; word++)
			codec_u64(&codec, &checkpoint->nodes_used[word]);
	}
	int result = codec_verdict(&codec, valid);
	if (result)
		checkpoint_free(checkpoint);
	return result;
}

void checkpoint_copy(struct checkpoint *copy, const struct checkpoint *original)
{
	*copy = *original;
	copy->zones = memory_copy(original->zones, original->zone_count * sizeof *original->zones);
	copy->nodes_used = memory_copy(original->nodes_used, bitmap_bytes(checkpoint_node_count(original)));
	copy->bad = memory_copy(original->bad, original->bad_count * sizeof *original->bad);
	copy->bitmap_nodes = (struct bytes){0};
	bytes_append(&copy->bitmap_nodes, original->bitmap_nodes.data, original->bitmap_nodes.length);
}

void checkpoint_keep_newer(struct checkpoint *newest, struct checkpoint *found)
{
	bool newer = !newest->zones || found->generation > newest->generation;
	checkpoint_free(newer ? newest : found);
	if (newer)
		*newest = *found;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
	free(checkpoint->zones);
	free(checkpoint->nodes_used);
	free(checkpoint->bad);
	bytes_free(&checkpoint->bitmap_nodes);
	checkpoint->bad = NULL;
	checkpoint->zones = NULL;
	checkpoint->nodes_used = NULL;
	checkpoint->zone_count = checkpoint->bad_count = 0;
}

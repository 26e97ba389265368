/* What is encoded decodes to the same, and no decoder accepts a record that is cut short or has a bit flipped. */
#include "format/extent.h"
#include "unit.h"

#include <sys/stat.h>

static const struct label sample_label = {.version = FORMAT_VERSION,
					  .volume = {1, 2, 3},
					  .member = {4, 5, 6},
					  .device = 7,
					  .blocks = UINT64_C(1) << 33,
					  .node_bytes = NODE_BYTES_DEFAULT,
					  .slot_blocks = 16,
					  .log_blocks = 1024,
					  .name = "archive"};

static void flip(void *bytes, uint64_t bit)
{
	((uint8_t *)bytes)[bit / 8] ^= (uint8_t)(1U << bit % 8);
}

/* The records are static and the decoders clear theirs, so the padding is equal too. */
#define EXPECT_ROUND_TRIP(codec, type, offset, ...) EXPECT_ROUND_TRIP_BUT(0, 1, codec, type, offset, __VA_ARGS__)
/* A value that lacks some of its last `fields`, each of so many bytes, is sound too. */
#define EXPECT_ROUND_TRIP_BUT(fields, field_bytes, codec, type, offset, ...)                                          \
	do {                                                                                                          \
		static const struct type original = __VA_ARGS__;                                                      \
		struct type decoded;                                                                                  \
		struct item item = {.key = {0, offset}};                                                              \
		codec##_encode(&original, &item);                                                                     \
		EXPECT_OK(codec##_decode(&decoded, &item));                                                           \
		EXPECT(same_bytes(&decoded, &original, sizeof decoded));                                              \
		int older_length = item.length - (fields) * (field_bytes);                                            \
		item.length += 64;                                                                                    \
		EXPECT_OK(codec##_decode(&decoded, &item));                                                           \
		for (item.length -= 64; item.length--;)                                                               \
			EXPECT_EQUAL(codec##_decode(&decoded, &item),                                                 \
				     item.length >= older_length && (item.length - older_length) % (field_bytes) == 0 \
					     ? 0                                                                      \
					     : -EUCLEAN);                                                             \
	} while (0)

static bool same_bytes(const void *one, const void *other, size_t length)
{
	return memcmp(one, other, length) == 0;
}

TEST(inodes_and_names_come_back_whole)
{
	EXPECT_ROUND_TRIP_BUT(1, 4, inode, inode_record, 0,
			      {S_IFDIR | 07755,
			       1,
			       2,
			       3,
			       INODE_HAS_XATTRS,
			       24,
			       4,
			       5,
			       {5},
			       6,
			       {-7, 8},
			       {INT64_C(1) << 40, 999999999},
			       {9, 10},
			       {11, 12},
			       13,
			       14,
			       15,
			       0,
			       {1, 1, 3, 1, 1, 1, 1, 0, 16, 17, 18, 19, 0},
			       21,
			       22,
			       23});
	EXPECT_ROUND_TRIP(past, past_record, 77, {77, 5, 6, 7, PAST_TRUNCATED, 1, 8});
	EXPECT_ROUND_TRIP(past, past_record, 77, {77, 5, 6, 7, PAST_RENAMED, 0, 0, 9, {10, 11}, "name"});
	EXPECT_ROUND_TRIP(kept, kept_record, 0, {1, 2, 1});
	EXPECT_ROUND_TRIP(entry, entry_record, FIRST_COOKIE, {ID_MAX, S_IFLNK >> 12, "\xff\n name"});
	EXPECT_ROUND_TRIP(name, name_record, 0, {ID_MAX});
	EXPECT_ROUND_TRIP(xattr, xattr_record, 0, {XATTR_BYTES_MAX, "user.x"});
	EXPECT_ROUND_TRIP_BUT(1, 8, volume, volume_record, 0, {2, 3, UINT64_MAX, 4});
}

TEST(the_copies_of_a_file_and_of_an_owner_come_back_whole)
{
	static const struct inode_record inodes[] = {
		{S_IFREG, .blocks = 9, .copy_blocks = {9}, .policy.more_copies = 1},
		{S_IFREG, .blocks = 9, .copy_blocks = {0, 8, 7, 6}},
		{S_IFDIR, .policy.more_copies = 2, .next_cookie = FIRST_COOKIE, .outdated_copies = 3},
	};
	struct item item = {.key = {0, 5000}};
	for (size_t index = 0; index < COUNT_OF(inodes); index++) {
		struct inode_record inode;
		inode_encode(&inodes[index], &item);
		EXPECT_OK(inode_decode(&inode, &item));
		EXPECT(same_bytes(&inode, &inodes[index], sizeof inode));
	}
	struct rmap_record owner = {9, {100, 5000, 10, .copy = CACHED_COPY}};
	rmap_encode(&owner, &item);
	EXPECT_OK(rmap_decode(&owner, &item));
	EXPECT_EQUAL(owner.extent.copy, CACHED_COPY);
	item.value[item.length - 1] = COPY_MAPS;
	EXPECT_EQUAL(rmap_decode(&owner, &item), -EUCLEAN);
}

TEST(records_of_space_come_back_whole)
{
	EXPECT_ROUND_TRIP_BUT(2, 4, region, region_record, REGION_BLOCKS, {REGION_BLOCKS - 5, 2, 3, 4, 5});
	EXPECT_ROUND_TRIP(extent, extent, 109, {100, UINT64_C(63) << 48 | 5000, 10, 4, 12, 3, 4095, 0});
	EXPECT_ROUND_TRIP(rmap, rmap_record, 5000, {9, {100, 5000, 10, 4, 12, 3, 0, 1}});
	EXPECT_ROUND_TRIP(extent, extent, UINT64_C(2) << 56 | 109, {100, 5000, 10, .copy = 2});
	EXPECT_ROUND_TRIP(backlog, backlog_record, 7, {UINT64_MAX});
	EXPECT_ROUND_TRIP(group, group_record, 0, {235, 256, 255, 3, {63, 0, 2}});
	EXPECT_ROUND_TRIP(column, column_record, 0, {8});
	EXPECT_ROUND_TRIP(lost, lost_record, 999, {5, 1000});
	EXPECT_ROUND_TRIP(band, band_record, 999, {5000, 1000});
	EXPECT_ROUND_TRIP(sums, sums_record, 0, {{[3] = 1, [5] = UINT32_MAX, [SUMS_BLOCKS - 1] = 7}});
}

#define EXPECT_LENGTH(codec, type, length_bytes, ...)             \
	do {                                                      \
		struct item item;                                 \
		codec##_encode(&(struct type)__VA_ARGS__, &item); \
		EXPECT_EQUAL(item.length, length_bytes);          \
	} while (0)

TEST(the_lengths_that_the_budget_counts_are_those_of_the_codecs)
{
	struct entry_record entry = {.since = 1};
	struct xattr_record xattr = {0};
	memset(entry.name, 'x', NAME_BYTES_MAX);
	memset(xattr.name, 'x', NAME_BYTES_MAX);
	struct item longest;
	entry_encode(&entry, &longest);
	EXPECT_EQUAL(longest.length, ENTRY_VALUE_MAX);
	xattr_encode(&xattr, &longest);
	EXPECT_EQUAL(longest.length, XATTR_VALUE_MAX);
	EXPECT_LENGTH(inode, inode_record, INODE_VALUE_MAX, {S_IFREG, .past_links = 1});
	EXPECT_LENGTH(extent, extent, EXTENT_VALUE_BYTES, {0});
	EXPECT_LENGTH(rmap, rmap_record, RMAP_VALUE_BYTES, {.extent.copy = 1});
	EXPECT_LENGTH(backlog, backlog_record, BACKLOG_VALUE_BYTES, {0});
	EXPECT_LENGTH(region, region_record, REGION_VALUE_BYTES, {.used = 1, .cached = 1, .retained = 1});
	EXPECT_LENGTH(name, name_record, NAME_VALUE_BYTES, {0});
	EXPECT_LENGTH(group, group_record, GROUP_VALUE_MAX, {.lanes = DEVICES_MAX});
	EXPECT_LENGTH(column, column_record, COLUMN_VALUE_BYTES, {0});
	EXPECT_LENGTH(lost, lost_record, LOST_VALUE_BYTES, {0});
	EXPECT_LENGTH(sums, sums_record, SUMS_VALUE_MAX, {{[0] = 1, [SUMS_BLOCKS - 1] = 1}});
}

TEST(an_extent_that_makes_no_sense_is_refused)
{
	static const struct extent extents[] = {
		{.start = 5000},
		{.start = 1, .length = 1},
		{.start = REGION_BLOCKS - 1, .length = 2},
		{.start = 5000, .length = 9, .chunk = 4, .stride = 4},
		{.start = 5000, .length = 9, .chunk = 4, .stride = 8, .phase = 4},
		{.start = 5000, .length = 9, .chunk = 1, .stride = REGION_BLOCKS},
		{.start = 5000, .length = 1, .tail = BLOCK_BYTES},
	};
	for (size_t i = 0; i < COUNT_OF(extents); i++) {
		struct item item = {.key = item_key(ITEM_EXTENT, 5, 100)};
		struct extent decoded;
		extent_encode(&extents[i], &item);
		EXPECT_EQUAL(extent_decode(&decoded, &item), -EUCLEAN);
	}
}

TEST(a_label_and_a_stamp_notice_damage)
{
	uint8_t block[BLOCK_BYTES];
	uint8_t again[BLOCK_BYTES];
	struct label label;
	label_encode(&sample_label, block);
	EXPECT_OK(label_decode(&label, block));
	EXPECT(label.blocks == sample_label.blocks && strcmp(label.name, sample_label.name) == 0);
	label_encode(&label, again);
	EXPECT(same_bytes(block, again, BLOCK_BYTES));
	for (uint64_t bit = 0; bit < 8 * BLOCK_BYTES; bit += 7) {
		flip(block, bit);
		EXPECT(label_decode(&label, block) < 0);
		flip(block, bit);
	}

	struct stamp stamp = {42}, decoded;
	for (unsigned mount = 0; mount <= ERAS_MAX + 1; lineage_begin_era(&stamp.lineage, mount, mount + 1), mount++) {
		stamp_encode(sample_label.member, &stamp, block);
		EXPECT_OK(stamp_decode(sample_label.member, &decoded, block));
		EXPECT_EQUAL(stamp_kinship(&decoded, &stamp, 0), KIN_SAME);
		EXPECT_EQUAL(decoded.lineage.count, MIN(mount, ERAS_MAX));
	}
	EXPECT_EQUAL(stamp_decode(sample_label.volume, &decoded, block), -EUCLEAN);
	for (uint64_t bit = 0; bit < 8 * (UUID_BYTES + 24 + LINEAGE_BYTES_MAX); bit++) {
		flip(block, bit);
		EXPECT_EQUAL(stamp_decode(sample_label.member, &decoded, block), -EUCLEAN);
		flip(block, bit);
	}
}

TEST_SEEDS(a_checkpoint_comes_back_whole_or_not_at_all, 8)
{
	struct dice dice = {seed};
	struct zone zones[300];
	uint64_t used[COUNT_OF(zones)] = {0};
	struct checkpoint original = {.version = 1 + seed % FORMAT_VERSION,
				      .volume = {1, 2, 3},
				      .generation = seed,
				      .bad_count = seed % FORMAT_VERSION > 0,
				      .bad = &(struct bad_range){5000, 3},
				      .levels = 2,
				      .root = {5, dice_roll(&dice)},
				      .log = {9, 10, dice_roll(&dice)},
				      .mirror_count = 1,
				      .member_count = 1,
				      .members = {{.state = MEMBER_ACTIVE,
						   .blocks = sample_label.blocks,
						   .epoch = 7,
						   .errors.checksums = 8,
						   .path = "/dev/sdb1",
						   .serial = "Z1"}},
				      .zone_count = 1 + (uint32_t)dice_below(&dice, COUNT_OF(zones)),
				      .zones = zones,
				      .nodes_used = used};
	for (uint32_t i = 0; i < original.zone_count; i++) {
		zones[i] = (struct zone){64, {10000 + UINT64_C(1000) * i}};
		used[i] = dice_one_in(&dice, 2) ? dice_roll(&dice) | 32 : 32;
	}
	struct bytes encoded = {0};
	struct checkpoint decoded;
	checkpoint_encode(&original, &encoded);
	EXPECT_EQUAL(checkpoint_blocks(&sample_label, encoded.data) * BLOCK_BYTES, encoded.length);
	EXPECT_OK(checkpoint_decode(&decoded, &sample_label, encoded.data, encoded.length));
	EXPECT(decoded.root.checksum == original.root.checksum && decoded.log.seed == original.log.seed);
	const struct member_record *member = &decoded.members[0];
	if (original.version > 1)
		EXPECT(member->epoch == 7 && member->errors.checksums == 8 && !strcmp(member->path, "/dev/sdb1") &&
		       !strcmp(member->serial, "Z1") && decoded.bad[0].length == 3);
	else
		EXPECT(!member->epoch && !*member->path && !decoded.bad_count);
	EXPECT_EQUAL(decoded.zone_count, original.zone_count);
	for (uint32_t i = 0; i < original.zone_count; i++)
		EXPECT(decoded.zones[i].block[0] == zones[i].block[0] && decoded.nodes_used[i] == used[i]);
	checkpoint_free(&decoded);
	flip(encoded.data, dice_below(&dice, UINT64_C(8) * 12 * original.zone_count));
	EXPECT_EQUAL(checkpoint_decode(&decoded, &sample_label, encoded.data, encoded.length), -EUCLEAN);
	bytes_free(&encoded);
}

static uint16_t random_items(struct dice *dice, struct item_view *items, uint64_t room)
{
	static uint8_t values[2 * VALUE_MAX];
	for (size_t i = 0; i < sizeof values; i++)
		values[i] = (uint8_t)dice_roll(dice);
	for (uint16_t count = 0;; count++) {
		uint16_t length = (uint16_t)dice_below(dice, dice_one_in(dice, 8) ? VALUE_MAX + 1 : 40);
		if (item_bytes(length) > room)
			return count;
		room -= item_bytes(length);
		items[count] = (struct item_view){item_key(ITEM_INODE, 1 + count / 3U, UINT64_C(2) * count), length,
						  values + dice_below(dice, VALUE_MAX)};
	}
}

static void expect_same_item(struct item_view actual, struct item_view expected)
{
	EXPECT(key_equal(actual.key, expected.key) && actual.length == expected.length);
	EXPECT(expected.value ? same_bytes(actual.value, expected.value, actual.length) : !actual.value);
}

TEST_SEEDS(a_node_comes_back_whole_or_not_at_all, 8)
{
	struct dice dice = {seed};
	uint32_t node_bytes = seed % 2 ? NODE_BYTES_MIN : NODE_BYTES_MAX;
	static struct item_view items[NODE_BYTES_MAX / ITEM_OVERHEAD];
	struct node_header header = {.number = 9, .count = random_items(&dice, items, node_bytes - NODE_HEADER_BYTES)};
	struct node_header decoded;
	uint8_t *node = allocate(node_bytes);
	node_encode(&header, items, node, node_bytes);
	EXPECT_OK(node_decode(&decoded, node, node_bytes));
	EXPECT(decoded.checksum == header.checksum && decoded.number == 9 && decoded.count == header.count);
	for (unsigned index = 0; index < header.count; index++) {
		expect_same_item(node_item(node, index), items[index]);
		EXPECT_EQUAL(node_search(node, items[index].key), index);
		EXPECT_EQUAL(node_search(node, key_after(items[index].key)), index + 1);
	}
	flip(node, dice_below(&dice, UINT64_C(8) * node_bytes));
	EXPECT_EQUAL(node_decode(&decoded, node, node_bytes), -EUCLEAN);
	free(node);
}

TEST_SEEDS(a_frame_is_accepted_only_whole_and_in_its_place_in_the_chain, 8)
{
	struct dice dice = {seed};
	static struct item_view items[3 * BLOCK_BYTES / ITEM_OVERHEAD];
	unsigned count = random_items(&dice, items, 3 * BLOCK_BYTES);
	items[0] = (struct item_view){items[0].key};
	struct bytes frame = {0};
	bytes_extend(&frame, FRAME_HEADER_BYTES);
	for (unsigned index = 0; index < count; index++)
		change_append(&frame, items[index]);
	const struct log_position start = {5, 6, dice_roll(&dice)};
	struct log_position written = start;
	struct log_position read = start;
	frame_seal(frame.data, (uint32_t)frame.length - FRAME_HEADER_BYTES, &written, 20);
	uint32_t length;
	EXPECT_OK(frame_decode(frame.data, &length, &read, 100));
	EXPECT(read.block == 20 && read.sequence == 7 && read.seed == written.seed);
	const uint8_t *rest = frame.data + FRAME_HEADER_BYTES;
	const uint8_t *end = rest + length;
	struct item_view change;
	for (unsigned index = 0; index < count; index++) {
		EXPECT(change_next(&rest, end, &change));
		expect_same_item(change, items[index]);
	}
	EXPECT(!change_next(&rest, end, &change));

	struct log_position wrong[] = {{4, 6, start.seed}, {5, 7, start.seed}, {5, 6, start.seed + 1}};
	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		EXPECT_EQUAL(frame_decode(frame.data, &length, &wrong[i], 100), -EUCLEAN);
	read = start;
	flip(frame.data + FRAME_HEADER_BYTES, dice_below(&dice, UINT64_C(8) * length));
	EXPECT_EQUAL(frame_decode(frame.data, &length, &read, 100), -EUCLEAN);
	bytes_free(&frame);
}

/* Maps, bitmaps, extents and lanes, each against the plainest way to get the same answer. */
#include "base/bitmap.h"
#include "place/lane.h"
#include "unit.h"

enum { KEYS = 300, BITS = 333, ROUNDS = 2000 };

static struct key key_number(uint64_t index)
{
	return (struct key){index / 10, index % 10 == 9 ? UINT64_MAX : index % 10};
}

static int count_call(unsigned *calls, int value)
{
	++*calls;
	return value;
}

TEST(min_max_and_clamp_evaluate_each_argument_once)
{
	unsigned calls[3] = {0};
	EXPECT_EQUAL(CLAMP(count_call(&calls[0], 5), count_call(&calls[1], -1), count_call(&calls[2], 9)), 5);
	EXPECT(calls[0] == 1 && calls[1] == 1 && calls[2] == 1);
	EXPECT_EQUAL(MIN(MAX(-3, -2), MIN(7, 8)), -2);
	EXPECT_EQUAL(MAX(1, UINT64_C(1) << 40), UINT64_C(1) << 40);
}

TEST_SEEDS(a_map_agrees_with_an_array, 4)
{
	struct dice dice = {seed};
	struct map map = {0};
	struct map_node nodes[KEYS];
	bool present[KEYS] = {0};
	size_t count = 0;
	for (int round = 0; round < 5 * ROUNDS; round++) {
		uint64_t index = dice_below(&dice, KEYS);
		if (present[index])
			map_remove(&map, &nodes[index]);
		else
			map_insert(&map, &nodes[index], key_number(index));
		present[index] = !present[index];
		count = present[index] ? count + 1 : count - 1;
		EXPECT_EQUAL(map.count, count);

		uint64_t sought = dice_below(&dice, KEYS);
		EXPECT(map_find(&map, key_number(sought)) == (present[sought] ? &nodes[sought] : NULL));
		uint64_t next = sought + 1;
		while (next < KEYS && !present[next])
			next++;
		EXPECT(map_ceiling(&map, key_after(key_number(sought))) == (next < KEYS ? &nodes[next] : NULL));
	}
}

TEST_SEEDS(a_bitmap_agrees_with_an_array, 4)
{
	struct dice dice = {seed};
	uint64_t *words = allocate(bitmap_bytes(BITS));
	bool bits[BITS] = {0};
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t first = dice_below(&dice, BITS + 1);
		uint64_t end = first + dice_below(&dice, BITS + 1 - first);
		bool value = dice_one_in(&dice, 2);
		uint64_t found = first;
		while (found < end && bits[found] != value)
			found++;
		EXPECT_EQUAL(bitmap_find(words, first, end, value), found);
		bitmap_fill(words, first, end, value);
		memset(bits + first, value, end - first);
		for (uint64_t bit = 0; bit < BITS; bit++)
			EXPECT_EQUAL(bitmap_test(words, bit), bits[bit]);
	}
	free(words);
}

static struct extent random_extent(struct dice *dice)
{
	struct extent extent = {.logical = dice_below(dice, UINT64_C(1) << 40),
				.start = address_of(3, 5 * REGION_BLOCKS + dice_below(dice, 1000)),
				.length = 1 + (uint32_t)dice_below(dice, 60),
				.tail = dice_one_in(dice, 2) ? 0 : 77};
	if (!dice_one_in(dice, 4)) {
		extent.chunk = 1 + (uint32_t)dice_below(dice, 9);
		extent.stride = extent.chunk + 1 + (uint32_t)dice_below(dice, 20);
		extent.phase = (uint32_t)dice_below(dice, extent.chunk);
	}
	return extent;
}

TEST_SEEDS(an_extent_agrees_with_a_walk_over_its_blocks, 4)
{
	struct dice dice = {seed};
	for (int round = 0; round < ROUNDS; round++) {
		struct extent extent = random_extent(&dice);
		uint64_t address = extent.start;
		uint32_t phase = extent.phase;
		for (uint32_t index = 0; index < extent.length; index++) {
			EXPECT_EQUAL(extent_address(&extent, index), address);
			EXPECT_EQUAL(extent_blocks_below(&extent, address), index);
			EXPECT_EQUAL(extent_blocks_below(&extent, ++address), index + 1);
			if (++phase == extent.chunk) {
				address += extent.stride - extent.chunk;
				phase = 0;
			}
		}
		uint32_t total = 0;
		EXTENT_EACH_RUN (&extent, index, run) {
			uint64_t end = extent_address(&extent, index) + run;
			EXPECT_EQUAL(extent_address(&extent, index + run - 1), end - 1);
			EXPECT(index + run == extent.length || extent_address(&extent, index + run) > end);
			total += run;
		}
		EXPECT_EQUAL(total, extent.length);
	}
}

TEST_SEEDS(slices_keep_their_blocks_and_join_again, 4)
{
	struct dice dice = {seed};
	for (int round = 0; round < ROUNDS; round++) {
		struct extent whole = random_extent(&dice);
		whole.length++;
		uint64_t cut = whole.logical + 1 + dice_below(&dice, whole.length - 1);
		struct extent front = extent_slice(&whole, 0, cut);
		struct extent back = extent_slice(&whole, cut, UINT64_MAX);
		EXPECT(front.tail == 0 && back.tail == whole.tail);
		for (uint32_t index = 0; index < back.length; index++)
			EXPECT_EQUAL(extent_address(&back, index), extent_address(&whole, front.length + index));

		struct extent misfits[] = {back, back, back};
		misfits[0].start++;
		misfits[1].logical++;
		misfits[2].unwritten = 1;
		for (size_t i = 0; i < COUNT_OF(misfits); i++)
			EXPECT(!extent_join(&front, &misfits[i]));
		EXPECT(extent_join(&front, &back));
		EXPECT(front.start == whole.start && front.length == whole.length && front.tail == whole.tail);
	}
}

TEST(extents_do_not_join_across_regions)
{
	struct extent front = {.start = REGION_BLOCKS - 2, .length = 2};
	EXPECT(!extent_join(&front, &(struct extent){.logical = 2, .start = REGION_BLOCKS, .length = 1}));
}

TEST_SEEDS(the_members_of_a_lane_fill_its_band_exactly_once, 40)
{
	struct dice dice = {seed};
	struct group_record group = {.unit_blocks = 1 + (uint32_t)dice_below(&dice, 7),
				     .width = (uint16_t)(3 + dice_below(&dice, 9)),
				     .lanes = (uint16_t)(1 + dice_below(&dice, 3))};
	unsigned number = (unsigned)dice_below(&dice, group.lanes);
	uint64_t virtual_first = dice_below(&dice, 100);
	struct band_record band = {REGION_BLOCKS + 100, 1 + (uint32_t)dice_below(&dice, BITS)};
	unsigned owners[BITS] = {0};
	for (unsigned slot = number; slot < group.width; slot += group.lanes) {
		struct lane lane = lane_of(&group, slot);
		EXPECT_EQUAL(lane.number, number);
		uint64_t logical = 0;
		while (lane_virtual(&lane, logical) < virtual_first)
			logical++;
		if (lane_virtual(&lane, logical) >= virtual_first + band.length)
			continue;
		struct extent extent = lane_extent(&lane, logical, UINT64_MAX, virtual_first, &band);
		for (uint32_t index = 0; index < extent.length; index++) {
			uint64_t offset = extent_address(&extent, index) - band.start;
			EXPECT(offset < band.length);
			EXPECT_EQUAL(virtual_first + offset, lane_virtual(&lane, logical + index));
			owners[offset]++;
		}
	}
	for (uint32_t offset = 0; offset < band.length; offset++)
		EXPECT_EQUAL(owners[offset], 1);
}

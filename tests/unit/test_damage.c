/* Seeded damage of every sort. Nothing crashes or hangs, one repair suffices, and no file shows another's bytes. */
#include "tamper.h"

static void collect_keys(struct tamper *tamper, struct bytes *keys)
{
	struct item item;
	for (struct key next = KEY_FIRST; !store_next(&tamper->store, next, KEY_LAST, &item);
	     next = key_after(item.key))
		bytes_append(keys, &item.key, sizeof(item.key));
}

/* Every type is as likely as any other, however few items it has. */
static struct key pick_key(const struct bytes *keys, struct dice *dice)
{
	const struct key *all = (const void *)keys->data;
	size_t count = keys->length / sizeof(*all);
	for (;;) {
		enum item_type type = (enum item_type)(dice_below(dice, 6) << 4 | dice_below(dice, 6));
		size_t chosen = count, seen = 0;
		for (size_t index = 0; index < count; index++)
			if (key_type(all[index]) == type &&
			    (!seen++ || (seen < 12 ? dice_one_in(dice, seen) : dice_one_in(dice, 4 * count))))
				chosen = index;
		if (chosen < count)
			return all[chosen];
	}
}

static void garble(struct tamper *tamper, const struct bytes *keys, struct dice *dice)
{
	static const uint8_t extremes[] = {0, 1, 2, 0x7f, 0x80, 0xff};
	struct item item;
	if (store_get(&tamper->store, pick_key(keys, dice), &item))
		return;
	size_t at = item.length ? dice_below(dice, item.length) : 0;
	switch (dice_below(dice, 8)) {
	case 0:
		tamper_delete(tamper, item.key);
		return;
	case 1:
		item.key = pick_key(keys, dice);
		break;
	case 2:
		item.key.high = item_key(key_type(item.key), key_id(pick_key(keys, dice)), 0).high;
		break;
	case 3:
		item.key.low =
			(item.key.low ^ UINT64_C(1) << dice_below(dice, dice_one_in(dice, 2) ? 6 : 64)) % UINT64_MAX;
		break;
	case 4:
		item.key = item_key(dice_one_in(dice, 2) ? ITEM_ORPHAN : ITEM_TRUNCATE, 0, key_id(item.key));
		if (dice_one_in(dice, 2))
			item.key = item_key(ITEM_INLINE, item.key.low, INLINE_PIECE * dice_below(dice, 400));
		break;
	case 5:
		memset(item.value + at, extremes[dice_below(dice, sizeof(extremes))],
		       MIN(item.length - at, (size_t)1 << (at % 4)));
		break;
	default:
		item.value[at] ^= (uint8_t)(1 << dice_below(dice, 8));
	}
	tamper_put(tamper, &item);
}

static void expect_survival(struct machine *machine)
{
	machine_expect_same_repair(machine);
	struct machine *copy = machine_copy(machine);
	machine_exercise(copy);
	struct machine *both[] = {machine, copy};
	for (size_t index = 0; index < COUNT_OF(both); index++) {
		struct verdict repair = machine_check(both[index], (struct check_settings){.repair = true});
		if (repair.status || repair.result.left)
			FAIL("not repaired: %s", repair.error.text);
		machine_expect_clean(both[index]);
		machine_exercise(both[index]);
		machine_expect_clean(both[index]);
	}
	machine_stop(copy);
}

TEST_SEEDS(nonsense_under_valid_checksums_is_survived, 20)
{
	struct sample sample;
	struct dice dice = {seed};
	struct machine *original = sample_create((struct plan){.seed = seed, .disks = 1 + seed % 2}, &sample);
	for (unsigned round = 0; round < 5; round++) {
		struct machine *machine = machine_copy(original);
		struct tamper *tamper = tamper_open(machine);
		struct bytes keys = {0};
		collect_keys(tamper, &keys);
		for (uint64_t count = 1 + dice_below(&dice, 12); count; count--)
			garble(tamper, &keys, &dice);
		tamper_close(tamper);
		bytes_free(&keys);
		expect_survival(machine);
		machine_stop(machine);
	}
	machine_stop(original);
}

/* Each block of the file is its own, a hole, or lost. */
static void expect_own_bytes(struct machine *machine, uint64_t number, uint64_t tag)
{
	uint8_t read[BLOCK_BYTES], own[BLOCK_BYTES];
	static const uint8_t zeros[BLOCK_BYTES];
	struct inode *inode;
	if (inode_get(&machine->fs->meta, number, &inode))
		return;
	for (uint64_t offset = 0; offset < inode->size; offset += BLOCK_BYTES) {
		int64_t bytes = file_read(machine, inode, offset, BLOCK_BYTES, read);
		pattern_fill(own, tag, offset, BLOCK_BYTES);
		EXPECT(bytes == -EIO ||
		       (bytes > 0 && (!memcmp(read, own, (size_t)bytes) || !memcmp(read, zeros, (size_t)bytes))));
	}
	inode_put(&machine->fs->meta, inode);
}

TEST_SEEDS(destroyed_nodes_are_survived, 30)
{
	struct sample sample;
	struct dice dice = {seed};
	struct machine *machine = sample_create((struct plan){.seed = seed}, &sample);
	struct checkpoint checkpoint = peek_checkpoint(machine);
	for (uint32_t number = 0; number < checkpoint.zones[0].nodes; number++)
		if (checkpoint.nodes_used[number / 64] >> number % 64 & 1 && dice_one_in(&dice, 1 + seed % 8))
			for (unsigned copy = 0; copy < 2; copy++)
				medium_flip_bit(machine->media[0], checkpoint.zones[0].block[copy] + number,
						(unsigned)dice_below(&dice, 8 * BLOCK_BYTES));
	checkpoint_free(&checkpoint);

	struct machine *copy = machine_copy(machine);
	EXPECT_OK(machine_check(copy, (struct check_settings){.repair = true}).status);
	machine_mount(copy);
	expect_own_bytes(copy, sample.a, TAG_A);
	expect_own_bytes(copy, sample.b, TAG_B);
	expect_own_bytes(copy, sample.left, TAG_LEFT);
	expect_own_bytes(copy, sample.right, TAG_RIGHT);
	expect_own_bytes(copy, sample.reserved, 0);
	machine_stop(copy);
	expect_survival(machine);
	machine_stop(machine);
}

TEST(no_single_leaf_takes_file_data_with_it)
{
	struct sample sample;
	struct machine *original = sample_create((struct plan){0}, &sample);
	struct checkpoint checkpoint = peek_checkpoint(original);
	uint64_t blocks = machine_check(original, (struct check_settings){0}).result.blocks_used;
	unsigned destroyed = 0;
	for (uint32_t number = 0; number < checkpoint.zones[0].nodes; number++) {
		if (!(checkpoint.nodes_used[number / 64] >> number % 64 & 1))
			continue;
		struct machine *machine = machine_copy(original);
		destroy_node(machine, checkpoint.zones[0].block[0] + number);
		struct verdict repair = machine_check(machine, (struct check_settings){.repair = true});
		EXPECT(!repair.status && verdict_names(&repair, "node-lost"));
		EXPECT_EQUAL(repair.result.blocks_used, blocks);
		machine_expect_clean(machine);
		EXPECT_EQUAL(machine_exercise(machine), 0);
		machine_stop(machine);
		destroyed++;
	}
	EXPECT(destroyed > 10);
	checkpoint_free(&checkpoint);
	machine_stop(original);
}

TEST_SEEDS(a_checkpoint_that_lies_is_survived, 40)
{
	struct sample sample;
	struct dice dice = {seed};
	struct machine *machine = sample_create((struct plan){.seed = seed, .disks = 1 + seed % 2}, &sample);
	struct checkpoint checkpoint = peek_checkpoint(machine);
	switch (seed / 2 % 7) {
	case 0:
		checkpoint.levels = (uint8_t)dice_below(&dice, TREE_LEVELS_MAX + 1);
		break;
	case 1:
		checkpoint.root.number ^= 1U << dice_below(&dice, 32);
		break;
	case 2:
		checkpoint.nodes_used[0] ^= dice_roll(&dice);
		break;
	case 3:
		checkpoint.tree_bytes = dice_below(&dice, 2 * checkpoint.tree_bytes);
		break;
	case 4:
		checkpoint.zones[0].nodes -= (uint32_t)dice_below(&dice, checkpoint.zones[0].nodes - 128);
		break;
	case 5:
		checkpoint.members[0].blocks += UINT64_C(1) << dice_below(&dice, 37);
		break;
	default:
		checkpoint.members[0].calibration = (struct calibration){
			dice_below(&dice, 3), dice_roll(&dice), 1, 0, (uint32_t)dice_roll(&dice), 1};
	}
	poke_checkpoint(machine, &checkpoint);
	/* Nothing tells such a checkpoint from that of a disk that was cut short, so fsck must leave the disk alone. */
	bool refused = checkpoint.members[0].blocks > machine->media[0]->blocks;
	checkpoint_free(&checkpoint);
	struct machine *copy = machine_copy(machine);
	machine_exercise(copy);
	machine_stop(copy);
	uint64_t writes = machine_counters(machine).writes;
	struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true});
	if (refused) {
		EXPECT(verdict.status == -EINVAL && strstr(verdict.error.text, "disk0 is too small"));
		EXPECT_EQUAL(machine_counters(machine).writes, writes);
	} else {
		EXPECT(!verdict.status && !verdict.result.left);
		machine_expect_clean(machine);
		machine_mount(machine);
		sample_expect(machine);
	}
	machine_stop(machine);
}

TEST(a_clean_volume_is_trusted_after_a_few_reads)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){0}, &sample);
	const struct check_settings preen = {.repair = true, .trust_clean = true, .safe_only = true};
	destroy_node(machine, peek_node_block(machine, KEY_FIRST, 1));
	struct medium_counters before = machine_counters(machine);
	struct verdict verdict = machine_check(machine, preen);
	EXPECT(verdict.result.skipped && !verdict.result.found);
	EXPECT_BETWEEN(machine_counters(machine).reads - before.reads, 1, 20);
	EXPECT_EQUAL(machine_counters(machine).writes, before.writes);
	machine_stop(machine);
}

TEST(recovery_is_left_to_mount)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){0}, &sample);
	machine_mount(machine);
	struct inode *orphan = file_open(machine, "a"), *small = file_open(machine, "small");
	fs_remember(machine->fs, orphan);
	EXPECT_OK(path_remove(machine, "a"));
	pattern_write(machine, small, 9, 0, 1000);
	EXPECT_OK(fs_fsync(machine->fs, small));
	machine_crash(machine);

	uint64_t writes = machine_counters(machine).writes;
	struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true, .trust_clean = true});
	EXPECT(!verdict.status && !verdict.result.found && !verdict.result.skipped && !verdict.result.was_clean);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);

	destroy_node(machine, peek_node_block(machine, KEY_FIRST, 1));
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true}).status);
	machine_expect_clean(machine);
	machine_mount(machine);
	file_expect(machine, "small", 9, 1000);
	EXPECT_EQUAL(path_find(machine, "a", &orphan), -ENOENT);
	sample_expect_many(machine);
	machine_stop(machine);
}

TEST(a_volume_with_a_member_missing_is_left_alone)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){.disks = 3}, &sample);
	struct medium *third = machine->media[2];
	machine->media[2] = NULL;
	uint64_t writes = machine_counters(machine).writes;
	struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true});
	EXPECT(verdict.status && strstr(verdict.error.text, "missing"));
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	machine->media[2] = third;
	machine_stop(machine);
}

#include "copies.h"
#include "place/groups.h"
#include "repair/scrub.h"
#include "tamper.h"
#include "write/move.h"

TEST_EACH(a_sound_volume_is_read_once_and_left_alone, 3)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){.disks = 1 + row}, &sample);
	machine_mount(machine);
	uint64_t writes = machine_counters(machine).writes;
	struct scrub_outcome outcome = scrub_all(machine);
	EXPECT_EQUAL(outcome.file_count + outcome.metadata_count + outcome.totals.counts.unprotected_bytes, 0);
	EXPECT_EQUAL(outcome.totals.counts.data_bytes, (4 * 41 + 2 + SAMPLE_MANY) * BLOCK_BYTES);
	EXPECT_EQUAL(outcome.totals.counts.data_bytes + outcome.totals.counts.metadata_bytes,
		     outcome.totals.total_bytes);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	machine_stop(machine);
}

TEST_EACH(damage_under_a_warm_cache_is_found_to_the_block, 3)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){.disks = 1 + row}, &sample);
	machine_mount(machine);
	sample_expect(machine);
	uint64_t flipped = copy_address(machine, "right", 0, 9), failing = copy_address(machine, "a", 0, 40);
	uint64_t padded = copy_address(machine, "reserved", 0, 0);
	medium_flip_bit(machine->media[address_device(flipped)], address_block(flipped), 77);
	medium_add_fault(machine->media[address_device(failing)], address_block(failing), 1, FAULT_UNREADABLE);
	destroy_block(machine->media[address_device(padded)], address_block(padded));

	struct scrub_outcome outcome = scrub_all(machine);
	EXPECT_EQUAL(outcome.file_count, 2);
	const struct file_damage *a = &outcome.files[outcome.files[0].inode != sample.a];
	const struct file_damage *right = &outcome.files[outcome.files[0].inode == sample.a];
	EXPECT(a->inode == sample.a && a->offset == 40 * BLOCK_BYTES && a->cause == SCRUB_UNREADABLE);
	EXPECT(right->inode == sample.right && right->offset == 9 * BLOCK_BYTES && right->cause == SCRUB_MISMATCH);
	EXPECT_EQUAL(outcome.totals.counts.damaged_bytes, 2 * BLOCK_BYTES);
	machine_stop(machine);
}

TEST(a_stripe_group_is_read_as_one_stream)
{
	struct machine *machine = machine_start((struct plan){.drive = "desktop", .disk_bytes = 8 * GIB});
	struct inode *members[8];
	for (unsigned index = 0; index < COUNT_OF(members); index++)
		members[index] = file_open(machine, (char[]){(char)('a' + index), 0});
	EXPECT_OK(group_form(&machine->fs->placer, members, COUNT_OF(members), 32, false));
	for (unsigned index = 0; index < COUNT_OF(members); index++) {
		pattern_write(machine, members[index], 0, 0, 16 * MIB);
		file_close(machine, members[index]);
	}
	machine_remount(machine);
	struct medium_counters before = machine_counters(machine);
	nanos start = runtime_now(machine->runtime);
	EXPECT_EQUAL(scrub_all(machine).totals.counts.data_bytes, 128 * MIB);
	EXPECT_BETWEEN(machine_counters(machine).seeks - before.seeks, 1, 20);
	EXPECT_BETWEEN(runtime_now(machine->runtime) - start, 0, SECOND);
	EXPECT(pool_queue(machine->fs->pool, 0)->stats.classes[QUEUE_IDLE].bytes >= 128 * MIB);
	machine_stop(machine);
}

TEST(metadata_is_healed_from_its_copies)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){.disks = 3}, &sample);
	uint8_t old[BLOCK_BYTES];
	uint64_t leaf = peek_node_block(machine, item_key(ITEM_RMAP, 0, 0), 0);
	uint64_t other = peek_node_block(machine, item_key(ITEM_INODE, sample.many, 0), 0);
	struct node_header header;
	machine_mount(machine);
	medium_peek(machine->media[1], other, old);
	EXPECT_OK(node_decode(&header, old, sizeof(old)));
	uint8_t stale[BLOCK_BYTES];
	struct item_view first = node_item(old, 0);
	header.count = 1;
	node_encode(&header, &first, stale, sizeof(stale));
	medium_poke(machine->media[1], other, stale);
	destroy_block(machine->media[1], leaf);
	destroy_block(machine->media[2], 0);
	destroy_block(machine->media[2], STAMP_BLOCK);
	destroy_block(machine->media[1], SLOTS_BLOCK);

	struct scrub_outcome outcome = scrub_all(machine);
	EXPECT_BETWEEN(outcome.healed, 4, 5); /* the checkpoint that heals the slot may also stamp */
	EXPECT_EQUAL(outcome.metadata_count, outcome.healed);
	EXPECT_EQUAL(scrub_all(machine).metadata_count, 0);
	machine_unmount(machine);
	machine_expect_clean(machine);
	machine_stop(machine);
}

TEST(a_destroyed_leaf_does_not_hide_other_damage)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){0}, &sample);
	uint64_t leaf = peek_node_block(machine, item_key(ITEM_SUMS, ID_MAX, 0), 0);
	EXPECT(leaf != peek_node_block(machine, item_key(ITEM_SUMS, sample.a, 0), 0));
	machine_mount(machine);
	uint64_t address = copy_address(machine, "a", 0, 3);
	machine_unmount(machine);
	destroy_node(machine, leaf);
	destroy_block(machine->media[0], address);
	machine_mount(machine);
	struct scrub_outcome outcome = scrub_all(machine);
	EXPECT(outcome.metadata_count == 2 && !outcome.healed);
	EXPECT(outcome.file_count > 1 && outcome.totals.counts.damaged_bytes > BLOCK_BYTES);
	machine_unmount(machine);
	EXPECT(!machine_check(machine, (struct check_settings){.trust_clean = true}).result.skipped);
	machine_stop(machine);
}

TEST(blocks_without_a_checksum_get_one)
{
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "file", 1, 2 * MIB);
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 2, 0, MIB);
	EXPECT_OK(fs_sync(machine->fs));
	uint64_t number = inode->number;
	machine_crash(machine);
	struct tamper *tamper = tamper_open(machine);
	tamper_delete(tamper, item_key(ITEM_SUMS, number, 0));
	tamper_close(tamper);

	machine->options.read_only = true;
	machine_mount(machine);
	uint64_t bare = scrub_all(machine).totals.counts.unprotected_bytes;
	EXPECT(bare >= SUMS_BLOCKS * BLOCK_BYTES);
	machine->options.read_only = false;
	machine_remount(machine);
	inode = file_open(machine, "file");
	pattern_expect(machine, inode, 2, 0, MIB);
	EXPECT_EQUAL(scrub_all(machine).totals.counts.protected_bytes, bare);
	pattern_write(machine, inode, 3, 0, BLOCK_BYTES);
	uint64_t address = file_address(machine, inode, 5);
	file_close(machine, inode);
	machine_remount(machine);
	destroy_block(machine->media[0], address);
	struct scrub_outcome outcome = scrub_all(machine);
	EXPECT(outcome.file_count == 1 && outcome.files[0].offset == 5 * BLOCK_BYTES);
	EXPECT_EQUAL(outcome.totals.counts.damaged_bytes, BLOCK_BYTES);
	machine_stop(machine);
}

struct race {
	struct dice dice;
	unsigned changing, scrubs;
};

static void change_at_random(struct machine *machine, struct inode *inode, struct dice *dice)
{
	uint64_t offset = dice_below(dice, 300 * KIB), choice = dice_below(dice, 10);
	struct extent target = {.length = 32};
	struct space *space = &machine->fs->space;
	if (choice < 5) {
		pattern_write(machine, inode, 1 + dice_roll(dice) % 99, offset,
			      1 + dice_below(dice, dice_one_in(dice, 2) ? 900 : 200 * KIB));
	} else if (choice < 8) {
		EXPECT_OK(fs_fsync(machine->fs, inode));
	} else if (choice < 9) {
		EXPECT_OK(fs_truncate(machine->fs, inode, offset));
	} else {
		EXPECT_OK(space_reserve(space, 32, 1));
		EXPECT_OK(space_find(space,
				     &(struct search){.blocks = 32, .avoid = &machine->fs->placer.claims_by_address},
				     &target.start));
		EXPECT_OK(space_hold(space, &target));
		space_unreserve(space, 32, 1);
		struct move_result moved = {0};
		EXPECT_OK(move_range(&machine->fs->writer, inode, &target, MOVE_PLAIN, QUEUE_LONG, &moved));
		EXPECT_OK(move_wait(&machine->fs->writer, inode, &moved));
		EXPECT_EQUAL(moved.failed_blocks, 0);
	}
	runtime_pause(machine->runtime, (nanos)dice_below(dice, 300) * MILLISECOND);
}

static void race_task(struct machine *machine, unsigned index, void *context)
{
	struct race *race = context;
	if (index) {
		struct inode *inode = file_open(machine, (char[]){(char)('a' + index), 0});
		for (unsigned step = 0; step < 60; step++)
			change_at_random(machine, inode, &race->dice);
		file_close(machine, inode);
		race->changing--;
		return;
	}
	for (; race->changing; race->scrubs++) {
		struct scrub_outcome outcome = scrub_all(machine);
		EXPECT_EQUAL(outcome.file_count + outcome.metadata_count, 0);
		struct machine *copy = machine_copy(machine);
		machine_cut_power(copy);
		machine_mount(copy);
		EXPECT_EQUAL(scrub_all(copy).file_count, 0);
		machine_stop(copy);
		runtime_pause(machine->runtime, 200 * MILLISECOND);
	}
}

TEST_SEEDS(writes_moves_and_power_cuts_raise_no_false_alarm, 12)
{
	struct machine *machine = machine_start((struct plan){.seed = seed,
							      .shuffle = true,
							      .disk_bytes = DEVICE_BYTES_MIN,
							      .node_bytes = 4096,
							      .table_bytes = 8 * KIB});
	struct race race = {.dice = {seed}, .changing = 3};
	machine_run(machine, 4, race_task, &race);
	EXPECT(race.scrubs > 2);
	machine_remount(machine);
	EXPECT_EQUAL(scrub_all(machine).file_count, 0);
	machine_stop(machine);
}

static void answer_again(void *context, struct medium *medium, const struct disk_command *command)
{
	medium->dead &= medium->counters.errors < *(uint64_t *)context;
}

/* The last mirror stays a member although it is silent: for the first reading alone, or for the second too. */
TEST_EACH(a_copy_that_is_missed_in_an_outage_is_read_again_or_reported, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .copies = 2});
	struct medium *medium = machine->media[0];
	machine->media[1]->dead = true;
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	file_make(machine, "file", 1, 16 * BLOCK_BYTES);
	EXPECT_OK(fs_sync(machine->fs));
	uint64_t address = copy_address(machine, "file", devices_of(machine, "file") != 1, 5);
	EXPECT_EQUAL(address_device(address), 0);
	medium_flip_bit(medium, address_block(address), 0);
	struct scrub *scrub = scrub_start(machine->fs);
	while (!scrub->retired_done)
		scrub_step(scrub);
	medium->dead = true;
	medium->observer = answer_again;
	medium->observer_context = &(uint64_t){row ? UINT64_MAX : medium->counters.errors + 3 + 16};
	while (!scrub->done)
		scrub_step(scrub);
	medium->observer = NULL;
	medium->dead = false;
	EXPECT_EQUAL(scrub->counts.healed_bytes, row ? 0 : BLOCK_BYTES);
	EXPECT_EQUAL(scrub->counts.unhealed_bytes, row ? 16 * BLOCK_BYTES : 0);
	EXPECT_EQUAL(scrub->counts.damaged_bytes, 0);
	scrub_end(scrub);
	machine_stop(machine);
}

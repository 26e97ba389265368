/* From older format versions to this one. Volumes that the releases wrote are in tests/mount/test_fixtures.py. */
#include "tamper.h"

static struct label label_at(struct medium *medium, uint64_t block)
{
	uint8_t bytes[BLOCK_BYTES];
	struct label label;
	medium_peek(medium, block, bytes);
	EXPECT_OK(label_decode(&label, bytes));
	return label;
}

static uint32_t version_of_row(unsigned row)
{
	return 1 + row / 4;
}

/* Of the four rows of each version, two were closed, and the others have a file in the log alone. */
static struct machine *old_volume(unsigned row)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){.seed = row, .disks = row % 2 ? 3 : 1}, &sample);
	machine_mount(machine);
	file_make(machine, "late", 77, 3000);
	EXPECT_OK(fs_sync(machine->fs));
	if (row % 4 < 2)
		machine_unmount(machine);
	else
		machine_crash(machine);
	make_version(machine, version_of_row(row));
	return machine;
}

static void expect_whole(struct machine *machine)
{
	machine_mount(machine);
	sample_expect(machine);
	file_expect(machine, "late", 77, 3000);
	machine_unmount(machine);
}

/* An older release looks at the labels alone to refuse a volume. */
static void expect_labels_lead(struct machine *machine)
{
	uint8_t bytes[BLOCK_BYTES];
	struct label first = label_at(machine->media[0], 0);
	medium_peek(machine->media[0], label_slot_block(&first, 0), bytes);
	for (unsigned i = 0; i < machine->disk_count && !memcmp(bytes + 8, "PFC3", 4); i++)
		EXPECT_EQUAL(label_at(machine->media[i], 0).version, FORMAT_VERSION);
}

static void expect_migrated(struct machine *machine)
{
	struct checkpoint checkpoint = peek_checkpoint(machine);
	EXPECT_EQUAL(checkpoint.version, FORMAT_VERSION);
	checkpoint_free(&checkpoint);
	for (unsigned i = 0; i < machine->disk_count; i++) {
		EXPECT_EQUAL(label_at(machine->media[i], 0).version, FORMAT_VERSION);
		EXPECT_EQUAL(label_at(machine->media[i], machine->media[i]->blocks - 1).version, FORMAT_VERSION);
	}
}

TEST_EACH(reading_and_checking_an_old_volume_change_nothing, 8)
{
	struct machine *machine = old_volume(row);
	uint64_t writes = machine_counters(machine).writes;
	machine_expect_sound(machine);
	machine->options.read_only = true;
	expect_whole(machine);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	EXPECT_EQUAL(unit_logged("migrated"), 0);
	machine->options.read_only = false;
	expect_whole(machine);
	expect_whole(machine);
	expect_migrated(machine);
	EXPECT_EQUAL(unit_logged(version_of_row(row) == 1 ? "migrated from format version 1"
							  : "migrated from format version 2"),
		     1);
	machine_stop(machine);
}

struct trial {
	struct machine *machine;
	unsigned cuts;
};

static void cut_a_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	void (*const ways[])(struct medium *) = {medium_cut_power, medium_lose_cache, medium_tear_cache};
	struct trial *trial = context;
	for (size_t way = 0; way < COUNT_OF(ways) && command->op != DISK_READ; way++) {
		struct machine *copy = machine_copy(trial->machine);
		for (unsigned i = 0; i < copy->disk_count; i++)
			ways[way](copy->media[i]);
		expect_labels_lead(copy);
		machine_expect_sound(copy);
		expect_whole(copy);
		expect_migrated(copy);
		machine_expect_sound(copy);
		machine_stop(copy);
		trial->cuts++;
	}
}

TEST_EACH(a_power_cut_at_any_point_of_the_migration_harms_nothing, 8)
{
	struct trial trial = {old_volume(row)};
	struct machine *machine = trial.machine;
	for (unsigned i = 0; i < machine->disk_count; i++) {
		machine->media[i]->observer = cut_a_copy;
		machine->media[i]->observer_context = &trial;
	}
	machine_mount(machine);
	for (unsigned i = 0; i < machine->disk_count; i++)
		machine->media[i]->observer = NULL;
	EXPECT_BETWEEN(trial.cuts, 30, 1000);
	machine_stop(machine);
}

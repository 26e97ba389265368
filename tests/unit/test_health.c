/* What a volume remembers of damage and of scrubs, and how much of it gets into the log. */
#include "base/log_limit.h"
#include "copies.h"
#include "fs/health.h"
#include "repair/scrub.h"
#include "tamper.h"

#include <stdio.h>

static const struct damage_record *damage_of(struct machine *machine, uint64_t inode)
{
	struct map_node *node = map_find(&machine->fs->health->files, (struct key){0, inode});
	return node ? &CONTAINER_OF(node, struct damaged_file, node)->record : NULL;
}

static bool lists_block(const struct damage_record *record, uint64_t block)
{
	for (unsigned index = 0; record && index < record->count; index++)
		if (record->ranges[index].first <= block && block < record->ranges[index].end)
			return true;
	return false;
}

/* A second call undoes it. */
static void flip_block(struct machine *machine, const char *path, uint64_t logical)
{
	uint64_t address = copy_address(machine, path, 0, logical);
	medium_flip_bit(machine->media[address_device(address)], address_block(address), 5);
}

/* Returns the bytes of data that it read. */
static uint64_t scrub_for(struct machine *machine, unsigned steps)
{
	struct scrub *scrub = scrub_resume(machine->fs, false);
	while (!scrub->done && steps--)
		scrub_step(scrub);
	uint64_t bytes = scrub->counts.data_bytes;
	scrub_end(scrub);
	return bytes;
}

static void overwrite_block(struct machine *machine, const char *path, uint64_t logical)
{
	struct inode *inode = file_open(machine, path);
	pattern_write(machine, inode, 9, logical * BLOCK_BYTES, BLOCK_BYTES);
	file_close(machine, inode);
	EXPECT_OK(fs_sync(machine->fs));
}

TEST_EACH(a_failed_read_is_remembered_until_the_file_is_cured, 4)
{
	struct machine *machine = machine_start((struct plan){0});
	uint8_t block[BLOCK_BYTES];
	file_make(machine, "file", 1, MIB);
	machine_remount(machine);
	flip_block(machine, "file", 7);
	struct inode *inode = file_open(machine, "file");
	uint64_t number = inode->number;
	EXPECT_EQUAL(file_read(machine, inode, 7 * BLOCK_BYTES, BLOCK_BYTES, block), -EIO);
	file_close(machine, inode);
	overwrite_block(machine, "file", 8);
	machine_crash(machine);
	machine_mount(machine);
	EXPECT(lists_block(damage_of(machine, number), 7) && !strcmp(damage_of(machine, number)->path, "/file"));

	if (row == 0) {
		overwrite_block(machine, "file", 7);
	} else if (row == 1) {
		inode = file_open(machine, "file");
		EXPECT_OK(fs_truncate(machine->fs, inode, 7 * BLOCK_BYTES));
		file_close(machine, inode);
	} else if (row == 2) {
		EXPECT_OK(path_remove(machine, "file"));
		EXPECT_OK(fs_sync(machine->fs));
	} else {
		scrub_for(machine, UINT32_MAX);
		EXPECT(damage_of(machine, number));
		flip_block(machine, "file", 7);
		scrub_for(machine, UINT32_MAX);
	}
	EXPECT(!damage_of(machine, number));
	machine_remount(machine);
	EXPECT(!damage_of(machine, number));
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

TEST(data_that_never_got_to_a_disk_is_listed_through_a_scrub_until_it_is_cut_off)
{
	struct machine *machine = machine_start((struct plan){0});
	struct inode *inode = file_open(machine, "file");
	EXPECT_OK(fs_truncate(machine->fs, inode, MIB));
	fs_write_lost(machine->fs, inode, 0, 2 * BLOCK_BYTES, -ENOSPC);
	scrub_for(machine, UINT32_MAX);
	EXPECT_OK(fs_truncate(machine->fs, inode, BLOCK_BYTES));
	const struct damage_record *record = damage_of(machine, inode->number);
	EXPECT(lists_block(record, 0) && !lists_block(record, 1) && record->device == DEVICES_MAX);
	EXPECT_OK(fs_truncate(machine->fs, inode, 0));
	EXPECT(!damage_of(machine, inode->number));
	file_close(machine, inode);
	machine_stop(machine);
}

TEST_SEEDS(no_damaged_block_is_forgotten_before_it_is_overwritten, 4)
{
	enum { BLOCKS = 64 };
	struct machine *machine = machine_start((struct plan){.seed = seed});
	bool damaged[BLOCKS] = {0};
	file_make(machine, "file", 1, BLOCKS * BLOCK_BYTES);
	machine_remount(machine);
	uint64_t number = number_of(machine, "file");
	for (unsigned step = 0; step < 100; step++) {
		uint64_t block = dice_below(&machine->dice, BLOCKS);
		damaged[block] = dice_one_in(&machine->dice, 2);
		if (damaged[block])
			health_note_damage(machine->fs, number, (struct interval){block, block + 1}, 0);
		else
			overwrite_block(machine, "file", block);
		if (step % 25 == 24)
			machine_remount(machine);
		for (block = 0; block < BLOCKS; block++)
			EXPECT(!damaged[block] || lists_block(damage_of(machine, number), block));
	}
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

TEST(the_list_is_bounded_and_says_so_until_a_scrub_finds_that_all_fit)
{
	struct machine *machine = machine_start((struct plan){0});
	char names[DAMAGED_FILES_MAX + 10][8];
	for (unsigned index = 0; index < COUNT_OF(names); index++) {
		(void)snprintf(names[index], sizeof(names[index]), "%u", index);
		file_make(machine, names[index], 1, 2 * BLOCK_BYTES);
	}
	machine_remount(machine);
	for (unsigned index = 0; index < COUNT_OF(names); index++)
		flip_block(machine, names[index], 1);
	scrub_for(machine, UINT32_MAX);
	machine_remount(machine);
	EXPECT(machine->fs->health->files.count == DAMAGED_FILES_MAX && machine->fs->health->scrub.overflow);
	for (unsigned index = 0; index < COUNT_OF(names); index++)
		if (damage_of(machine, number_of(machine, names[index])))
			EXPECT_OK(path_remove(machine, names[index]));
	machine_remount(machine);
	EXPECT(!machine->fs->health->files.count && machine->fs->health->scrub.overflow);
	scrub_for(machine, UINT32_MAX);
	EXPECT(machine->fs->health->files.count == 10 && !machine->fs->health->scrub.overflow);
	machine_stop(machine);
}

TEST_EACH(a_scrub_that_is_stopped_after_every_step_reads_everything_once, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 1 + row});
	const uint64_t blocks = BLOCKS_IN(24 * MIB);
	const char *const names[] = {"a", "b", "c"};
	for (unsigned index = 0; index < COUNT_OF(names); index++)
		file_make(machine, names[index], 1 + index, blocks * BLOCK_BYTES);
	machine_remount(machine);
	for (unsigned index = 0; index < COUNT_OF(names); index++)
		flip_block(machine, names[index], blocks - 1);
	uint64_t bytes = scrub_for(machine, 2), runs = 0;
	for (; machine->fs->health->scrub.current.time; runs++) {
		EXPECT(!machine->fs->health->scrub.last.time && runs < 100);
		machine_remount(machine);
		bytes += scrub_for(machine, 1);
	}
	machine_remount(machine);
	EXPECT(runs > 3 && machine->fs->health->scrub.last.time);
	EXPECT_EQUAL(bytes, COUNT_OF(names) * blocks * BLOCK_BYTES);
	EXPECT_EQUAL(machine->fs->health->scrub.last.damaged_bytes, COUNT_OF(names) * BLOCK_BYTES);
	EXPECT_EQUAL(machine->fs->health->files.count, COUNT_OF(names));
	EXPECT_EQUAL(scrub_for(machine, UINT32_MAX), bytes);
	machine_stop(machine);
}

TEST(a_power_cut_costs_a_long_scrub_only_its_last_minute)
{
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "file", 0, 96 * MIB);
	machine_remount(machine);
	struct scrub *scrub = scrub_resume(machine->fs, false);
	while (scrub->counts.data_bytes < 64 * MIB) {
		scrub_step(scrub);
		runtime_pause(machine->runtime, 61 * SECOND);
	}
	uint64_t left = 96 * MIB - scrub->counts.data_bytes;
	scrub_end(scrub);
	machine_crash(machine);
	machine_mount(machine);
	EXPECT_EQUAL(scrub_for(machine, UINT32_MAX), left);
	machine_stop(machine);
}

TEST(a_scrub_without_a_disk_neither_lists_its_files_nor_forgets_their_damage)
{
	struct machine *machine = machine_start((struct plan){.disks = 2});
	const char *const names[] = {"a", "b", "c", "d"};
	for (unsigned index = 0; index < COUNT_OF(names); index++)
		file_make(machine, names[index], 1, 4 * MIB);
	machine_remount(machine);
	unsigned device = address_device(copy_address(machine, "a", 0, 0));
	flip_block(machine, "a", 0);
	scrub_for(machine, UINT32_MAX);
	EXPECT_EQUAL(pool_member_record(machine->fs->pool, device)->errors.checksums, 1);
	machine_unmount(machine);
	struct medium *away = machine->media[device];
	machine->media[device] = NULL;
	machine->options.degraded = machine->options.read_only = true;
	machine_mount(machine);
	scrub_for(machine, UINT32_MAX);
	EXPECT(machine->fs->health->scrub.last.damaged_bytes > 4 * MIB);
	EXPECT(machine->fs->health->files.count == 1 && damage_of(machine, number_of(machine, "a")));
	machine->media[device] = away;
	machine_stop(machine);
}

static char last_written[200];

static void keep_line(const char *line)
{
	(void)snprintf(last_written, sizeof(last_written), "%s", line);
}

TEST(a_flood_of_one_kind_of_line_is_counted_and_hides_no_other)
{
	struct log_limit limit = {keep_line};
	const char *flood = "flood %d", *rare = "rare";
	unsigned admitted = 0;
	for (unsigned index = 0; index < 1000; index++)
		admitted += log_limit_admits(&limit, flood, "flood 1", SECOND);
	EXPECT_EQUAL(admitted, LOG_BURST);
	EXPECT(log_limit_admits(&limit, rare, rare, SECOND) && !*last_written);
	EXPECT(log_limit_admits(&limit, flood, "flood 2", SECOND + LOG_INTERVAL));
	EXPECT(!strcmp(last_written, "980 lines like this one were left out: flood 1"));
	EXPECT(!log_limit_admits(&limit, flood, "flood 3", SECOND + LOG_INTERVAL));
	log_limit_flush(&limit);
	EXPECT(strstr(last_written, "flood 3"));
}

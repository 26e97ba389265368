/* What is kept, for how long and for whom, and that the rest of the volume knows it. test_undo_model.c has the
 * semantics. */
#include "copies.h"
#include "tamper.h"
#include "undo.h"

#include "fs/keep.h"
#include "fs/layout.h"
#include "maint/compact.h"

#include <linux/falloc.h>
#include <stdio.h>

static const nanos day = 24 * hour;

/* Returns a moment at which the files were there. */
static uint64_t make_and_remove(struct machine *machine, unsigned count, uint64_t bytes)
{
	for (unsigned number = 0; number < count; number++)
		file_make(machine, pool_name(number).text, number + 1, bytes);
	let_age(machine);
	uint64_t moment = moment_now(machine);
	for (unsigned number = 0; number < count; number++)
		EXPECT_OK(path_remove(machine, pool_name(number).text));
	return moment;
}

TEST(a_volume_without_keep_records_nothing)
{
	struct machine *machine = machine_start((struct plan){0});
	uint64_t moment = make_and_remove(machine, 3, MIB);
	file_make(machine, "stays", 1, MIB);
	EXPECT_OK(path_truncate(machine, "stays", 0));
	EXPECT_OK(path_rename(machine, "stays", "moved", 0));
	EXPECT_OK(fs_sync(machine->fs));
	struct entry_record entry;
	for (struct item item = {.key = KEY_FIRST};
	     !store_next(&machine->fs->store, key_after(item.key), KEY_LAST, &item);) {
		enum item_type type = key_type(item.key);
		EXPECT(type != ITEM_KEPT && type != ITEM_PAST && type != ITEM_EXPIRY);
		EXPECT(type != ITEM_ENTRY || (!entry_decode(&entry, &item) && !entry.since));
	}
	EXPECT_EQUAL(machine->fs->meta.volume.inodes, 2);
	EXPECT_EQUAL(undo_run(machine, undo_restore_start, "0", (struct undo_request){.moment = moment}).result,
		     -ENOENT);
	pool_stop(machine);
}

TEST(keep_reaches_what_is_below_already_and_follows_a_file_that_is_moved_out)
{
	struct machine *machine = machine_start((struct plan){0});
	const char *const directories[] = {"on", "on/deep", "on/exempt", "off"};
	for (size_t index = 0; index < COUNT_OF(directories); index++)
		EXPECT_OK(path_create(machine, directories[index], S_IFDIR | 0755));
	const char *const files[] = {"on/deep/a", "on/exempt/b", "off/c", "on/d"};
	for (size_t index = 0; index < COUNT_OF(files); index++)
		file_make(machine, files[index], index + 1, MIB);
	keep_set(machine, "on/exempt", "keep=off");
	keep_set(machine, "on", "keep=7d");
	let_age(machine);
	EXPECT_OK(path_rename(machine, "on/d", "off/d", 0));
	uint64_t moment = moment_now(machine);
	for (size_t index = 0; index < 3; index++)
		EXPECT_OK(path_remove(machine, files[index]));
	EXPECT_OK(path_remove(machine, "off/d"));
	EXPECT_EQUAL(kept_files(machine), 2);
	undo_to(machine, "", moment);
	file_expect(machine, "on/deep/a", 1, MIB);
	file_expect(machine, "off/d", 4, MIB);
	EXPECT(!path_exists(machine, "on/exempt/b") && !path_exists(machine, "off/c"));
	pool_stop(machine);
}

TEST_EACH(what_is_kept_goes_when_its_time_is_up, 4)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = 2 * SECONDS_PER_DAY});
	uint64_t moment = make_and_remove(machine, 3, MIB);
	const char *const changes[] = {NULL, "keep=4d", "keep=1d", "keep=off"};
	const nanos lives[] = {2 * day, 4 * day, day, hour};
	if (changes[row])
		keep_set(machine, "", changes[row]);
	machine_remount(machine);
	runtime_pause(machine->runtime, lives[row] - hour);
	if (row < 3)
		EXPECT_EQUAL(kept_files(machine), 3);
	runtime_pause(machine->runtime, hour + 30 * SECOND);
	EXPECT_EQUAL(kept_files(machine), 0);
	EXPECT_EQUAL(machine->fs->meta.volume.inodes, 1);
	EXPECT_EQUAL(past_reach(&machine->fs->meta), 0);
	EXPECT_EQUAL(undo_run(machine, undo_restore_start, "", (struct undo_request){.moment = moment})
			     .totals.events[UNDO_FORGOTTEN],
		     1);
	pool_stop(machine);
}

TEST(a_temporary_file_is_kept_for_an_hour_and_its_loss_spoils_no_undo)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	uint64_t moment = make_and_remove(machine, 1, MIB);
	file_make(machine, "temporary", 9, MIB);
	EXPECT_OK(path_remove(machine, "temporary"));
	EXPECT_EQUAL(kept_files(machine), 2);
	runtime_pause(machine->runtime, hour + 30 * SECOND);
	EXPECT_EQUAL(kept_files(machine), 1);
	undo_to(machine, "", moment);
	file_expect(machine, "0", 1, MIB);
	pool_stop(machine);
}

TEST_EACH(kept_files_count_as_free_and_the_oldest_make_room, 3)
{
	struct machine *machine =
		machine_start((struct plan){.disks = row + 1, .disk_bytes = 256 * MIB, .keep_seconds = WEEK});
	uint64_t empty = free_bytes(machine), bytes = round_down(empty / 10, MIB) - MIB;
	uint64_t moment = make_and_remove(machine, 10, bytes);
	EXPECT_BETWEEN(free_bytes(machine), empty - MIB, empty + MIB);
	struct inode *inode = file_open(machine, "new");
	EXPECT_EQUAL(fs_fallocate(machine->fs, inode, 0, 0, 2 * empty), -ENOSPC);
	EXPECT_EQUAL(kept_files(machine), 10);
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, 2 * bytes));
	pattern_write(machine, inode, 0, 0, 4 * bytes);
	EXPECT_BETWEEN(kept_files(machine), 4, 6);
	undo_to(machine, "9", moment);
	file_expect(machine, "9", 10, bytes);
	EXPECT_EQUAL(undo_run(machine, undo_restore_start, "0", (struct undo_request){.moment = moment}).result,
		     -ENOENT);
	pattern_write(machine, inode, 0, 4 * bytes, free_bytes(machine) - MIB);
	file_close(machine, inode);
	pool_stop(machine);
}

static uint64_t used_blocks(struct machine *machine)
{
	struct statvfs room = df(machine);
	return room.f_blocks - room.f_bfree;
}

/*
 * Row 1 leaves every other file. The kept files' share is estimated from the largest sizes that items can have, so it
 * may be out by a tenth of the metadata. But what fits without `keep` must fit with it.
 */
TEST_EACH(the_metadata_of_kept_files_counts_as_free, 2)
{
	enum { FILES = 20000 };
	uint64_t used[2], fits = 0, error = 0;
	for (unsigned keeps = 0; keeps < 2; keeps++) {
		struct machine *machine = machine_start((struct plan){.keep_seconds = keeps * WEEK});
		for (unsigned number = 0; number < FILES; number++)
			EXPECT_OK(path_create(machine, pool_name(number).text, S_IFREG | 0644));
		error = row ? used_blocks(machine) / 10 : BLOCKS_IN(MIB);
		for (unsigned number = 0; number < FILES; number += row + 1)
			EXPECT_OK(path_remove(machine, pool_name(number).text));
		machine_remount(machine);
		EXPECT_EQUAL(kept_files(machine), keeps * FILES / (row + 1));
		used[keeps] = used_blocks(machine);
		fits = keeps ? fits : free_bytes(machine) - MIB;
		struct inode *inode = file_open(machine, "all");
		EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, fits));
		file_close(machine, inode);
		pool_stop(machine);
	}
	EXPECT_BETWEEN(used[1], used[0], used[0] + error);
}

/* Row 1 has more extents than df looks at by itself. */
TEST_EACH(kept_files_on_an_ssd_add_nothing_to_the_room_on_the_hard_disks, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .ssds = 2, .keep_seconds = WEEK});
	make_on(machine, "stays", 1, 1, 8 * MIB);
	make_on(machine, "plain", 0, 2, 16 * MIB);
	EXPECT_OK(path_remove(machine, "plain"));
	let_age(machine);
	struct statvfs before = df(machine);
	make_on(machine, "pinned", 1, 3, 32 * MIB);
	struct inode *inode = file_open(machine, "pinned");
	for (uint64_t hole = 0; hole < row * 1500; hole++)
		EXPECT_OK(fs_fallocate(machine->fs, inode, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				       2 * hole * BLOCK_BYTES, BLOCK_BYTES));
	file_close(machine, inode);
	EXPECT_OK(path_remove(machine, "pinned"));
	for (unsigned mount = 0; mount < 2; mount++) {
		if (row)
			df(machine);
		let_age(machine);
		struct statvfs after = df(machine);
		EXPECT_BETWEEN(after.f_bfree, before.f_bfree - BLOCKS_IN(MIB), before.f_bfree + BLOCKS_IN(MIB));
		EXPECT_BETWEEN(after.f_blocks - after.f_bfree, BLOCKS_IN(8 * MIB), BLOCKS_IN(10 * MIB));
		machine_remount(machine);
	}
	pool_stop(machine);
}

TEST(kept_files_on_an_ssd_are_not_purged_for_room_on_the_hard_disks)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .ssds = 2, .keep_seconds = WEEK});
	file_make(machine, "most", 0, free_bytes(machine) - 16 * MIB);
	make_on(machine, "pinned", 1, 1, 32 * MIB);
	let_age(machine);
	EXPECT_OK(path_remove(machine, "pinned"));
	runtime_pause(machine->runtime, 2 * hour);
	file_make(machine, "new", 2, 4 * MIB);
	let_age(machine);
	EXPECT_EQUAL(kept_files(machine), 1);
	pool_stop(machine);
}

TEST(a_kept_file_counts_as_used_while_it_is_open)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	uint64_t empty = free_bytes(machine);
	make_and_remove(machine, 1, MIB);
	struct inode *log = file_open(machine, "log"), *other = file_open(machine, "other");
	pattern_write(machine, log, 0, 0, 32 * MIB);
	EXPECT_OK(path_remove(machine, "log"));
	pattern_write(machine, log, 0, 32 * MIB, 32 * MIB);
	EXPECT_BETWEEN(free_bytes(machine), empty - 65 * MIB, empty - 63 * MIB);
	EXPECT_EQUAL(fs_fallocate(machine->fs, other, 0, 0, empty - 32 * MIB), -ENOSPC);
	EXPECT_EQUAL(kept_files(machine), 2);
	file_close(machine, log);
	file_close(machine, other);
	EXPECT_BETWEEN(free_bytes(machine), empty - MIB, empty + MIB);
	pool_stop(machine);
}

static void churn(struct machine *machine, unsigned index, void *context)
{
	for (unsigned round = 0; round < 40; round++) {
		file_make(machine, pool_name(index).text, 0, *(uint64_t *)context);
		EXPECT_OK(round % 2 ? path_remove(machine, pool_name(index).text)
				    : path_truncate(machine, pool_name(index).text, 0));
	}
}

TEST_SEEDS(rival_writers_never_lack_the_room_that_kept_files_have, 4)
{
	struct machine *machine =
		machine_start((struct plan){seed, seed % 2 + 1, 96 * MIB, .keep_seconds = WEEK, .shuffle = true});
	uint64_t bytes = free_bytes(machine) / 7;
	machine_run(machine, 6, churn, &bytes);
	pool_stop(machine);
}

TEST(kept_names_alone_never_fill_a_volume)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 64 * MIB, .keep_seconds = WEEK});
	char name[NAME_BYTES_MAX + 1];
	file_make(machine, "most", 0, free_bytes(machine) - MIB);
	for (unsigned number = 0; number < 6000; number++) {
		snprintf(name, sizeof name, "%0200u", number);
		EXPECT_OK(path_create(machine, name, S_IFREG | 0644));
		EXPECT_OK(path_remove(machine, name));
	}
	EXPECT_BETWEEN(kept_files(machine), 1, 5500);
	pool_stop(machine);
}

static void fill_or_churn(struct machine *machine, unsigned index, void *context)
{
	static uint8_t zeros[64 * KIB];
	bool *full = context;
	nanos start = runtime_now(machine->runtime);
	struct inode *inode = file_open(machine, pool_name(index).text);
	while (!index && file_write(machine, inode, inode->size, sizeof zeros, zeros) > 0)
		continue;
	for (*full |= !index; !*full;) {
		EXPECT_BETWEEN(runtime_now(machine->runtime) - start, 0, 5 * SECOND);
		if (!path_create(machine, "lock", S_IFREG | 0644))
			EXPECT_OK(path_remove(machine, "lock"));
		runtime_pause(machine->runtime, 100 * MICROSECOND);
	}
	file_close(machine, inode);
}

TEST(a_writer_hears_that_the_volume_is_full_although_others_keep_removing_names)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 64 * MIB, .keep_seconds = WEEK});
	machine_run(machine, 2, fill_or_churn, &(bool){false});
	pool_stop(machine);
}

TEST(a_file_that_an_editor_replaces_keeps_its_setting)
{
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "file", 1, KIB);
	keep_set(machine, "file", "keep=7d");
	for (unsigned version = 2; version <= 3; version++) {
		file_make(machine, "new", version, KIB);
		EXPECT_OK(path_rename(machine, "new", "file", 0));
	}
	EXPECT_EQUAL(kept_files(machine), 2);
	pool_stop(machine);
}

TEST(on_a_volume_that_is_full_files_can_be_truncated_removed_and_brought_back)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 64 * MIB, .keep_seconds = WEEK});
	static uint8_t zeros[BLOCK_BYTES];
	file_make(machine, "a", 1, 5 * MIB);
	file_make(machine, "b", 2, 5 * MIB);
	struct inode *inode = file_open(machine, "rest");
	pattern_write(machine, inode, 0, 0, free_bytes(machine) - MIB);
	while (file_write(machine, inode, inode->size, sizeof zeros, zeros) > 0)
		continue;
	file_close(machine, inode);
	let_age(machine);
	uint64_t moment = moment_now(machine);
	EXPECT_OK(path_remove(machine, "a"));
	undo_to(machine, "a", moment);
	file_expect(machine, "a", 1, 5 * MIB);
	EXPECT_OK(path_truncate(machine, "b", 100));
	file_expect(machine, "b", 2, 100);
	pool_stop(machine);
}

struct cuts {
	struct machine *machine;
	struct bytes left; /* of pointers to machines */
};

static void copy_at_flush(void *context, struct medium *medium, const struct disk_command *command)
{
	struct cuts *cuts = context;
	struct machine *left = command->op == DISK_FLUSH ? machine_copy(cuts->machine) : NULL;
	if (left)
		bytes_append(&cuts->left, (const void *)&left, sizeof(struct machine *));
}

/* The file has so many extents that the small log is synced several times while they are handed over. */
TEST_EACH(a_power_cut_within_a_truncation_leaves_the_old_contents_whole, 2)
{
	enum { PIECES = 1500 };
	struct machine *machine = machine_start(
		(struct plan){.keep_seconds = WEEK, .node_bytes = NODE_BYTES_MIN, .table_bytes = 32 * KIB});
	struct inode *inode = file_open(machine, "file");
	for (uint64_t piece = 0; piece < PIECES; piece++)
		pattern_write(machine, inode, 7, piece * 64 * KIB, 2 * BLOCK_BYTES);
	uint64_t size = inode->size, cut_size = row ? 64 * KIB + 5000 : 0;
	file_close(machine, inode);
	let_age(machine);
	uint64_t moment = moment_now(machine);
	struct cuts cuts = {machine};
	machine->media[0]->observer = copy_at_flush;
	machine->media[0]->observer_context = &cuts;
	EXPECT_OK(path_truncate(machine, "file", cut_size));
	EXPECT_OK(fs_sync(machine->fs));
	machine->media[0]->observer = NULL;
	unsigned truncated = 0;
	ARRAY_EACH (struct machine *, each, &cuts.left) {
		struct machine *left = *each;
		machine_cut_power(left);
		machine_expect_sound(left);
		runtime_pause(left->runtime, runtime_now(machine->runtime));
		machine_mount(left);
		truncated += kept_files(left) != 0;
		undo_to(left, "file", moment);
		inode = file_open(left, "file");
		EXPECT_EQUAL(inode->size, size);
		for (uint64_t piece = 0; piece < PIECES; piece++)
			pattern_expect(left, inode, 7, piece * 64 * KIB, 2 * BLOCK_BYTES);
		file_close(left, inode);
		pool_stop(left);
	}
	EXPECT(truncated > 5);
	bytes_free(&cuts.left);
	pool_stop(machine);
}

TEST_EACH(old_contents_are_kept_although_the_directory_of_the_last_link_is_gone, 2)
{
	struct machine *machine = machine_start((struct plan){0});
	EXPECT_OK(path_create(machine, "home", S_IFDIR | 0755));
	EXPECT_OK(path_create(machine, "backup", S_IFDIR | 0755));
	file_make(machine, "home/file", 1, MIB);
	EXPECT_OK(path_link(machine, "home/file", "backup/file"));
	struct inode *inode = file_open(machine, "backup/file");
	EXPECT_OK(path_remove(machine, "backup/file"));
	EXPECT_OK(path_remove(machine, "backup"));
	keep_set(machine, row ? "" : "home", "keep=7d");
	let_age(machine);
	uint64_t moment = moment_now(machine);
	EXPECT_OK(row ? fs_truncate(machine->fs, inode, 0) : path_truncate(machine, "home/file", 0));
	file_close(machine, inode);
	undo_to(machine, "home/file", moment);
	file_expect(machine, "home/file", 1, MIB);
	pool_stop(machine);
}

TEST(a_piece_with_a_lost_block_is_copied_once)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	file_make(machine, "file", 1, 8 * MIB);
	let_age(machine);
	uint64_t moment = moment_now(machine), address = copy_address(machine, "file", 0, BLOCKS_IN(5 * MIB));
	EXPECT_OK(path_truncate(machine, "file", MIB));
	machine_remount(machine);
	medium_flip_bit(machine->media[0], address_block(address), 0);
	uint64_t written = machine->fs->writer.changes;
	struct undo_outcome outcome =
		undo_run(machine, undo_restore_start, "file", (struct undo_request){.moment = moment});
	EXPECT_EQUAL(outcome.totals.events[UNDO_DAMAGED], 1);
	/* One write for each sound megabyte, and one for each sound block of the other. */
	EXPECT_EQUAL(machine->fs->writer.changes - written, 6 + BLOCKS_IN(MIB) - 1);
	struct inode *inode = file_open(machine, "file");
	uint8_t byte;
	pattern_expect(machine, inode, 1, 0, 5 * MIB);
	EXPECT_EQUAL(file_read(machine, inode, 5 * MIB, 1, &byte), -EIO);
	pattern_expect(machine, inode, 1, 5 * MIB + BLOCK_BYTES, 3 * MIB - BLOCK_BYTES);
	file_close(machine, inode);
	pool_stop(machine);
}

TEST(a_purge_deletes_a_file_whatever_names_it_has_had)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	file_make(machine, "first", 1, MIB);
	file_make(machine, "other", 2, MIB);
	let_age(machine);
	EXPECT_OK(path_rename(machine, "first", "secret", 0));
	EXPECT_OK(path_truncate(machine, "secret", 10000));
	EXPECT_OK(path_remove(machine, "secret"));
	EXPECT_OK(path_remove(machine, "other"));
	EXPECT_OK(undo_run(machine, undo_purge_start, "secret", (struct undo_request){.dry_run = true}).result);
	EXPECT_EQUAL(kept_files(machine), 3);
	EXPECT_OK(undo_run(machine, undo_purge_start, "secret", (struct undo_request){0}).result);
	EXPECT_EQUAL(kept_files(machine), 1);
	EXPECT_EQUAL(machine->fs->meta.volume.inodes, 2);
	pool_stop(machine);
}

TEST(one_file_comes_back_with_the_directories_above_it)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	EXPECT_OK(path_create(machine, "a", S_IFDIR | 0755));
	EXPECT_OK(path_create(machine, "a/b", S_IFDIR | 0750));
	file_make(machine, "a/b/wanted", 1, MIB);
	file_make(machine, "a/b/other", 2, MIB);
	let_age(machine);
	uint64_t moment = moment_now(machine), old = number_of(machine, "a/b");
	const char *const gone[] = {"a/b/wanted", "a/b/other", "a/b", "a"};
	for (size_t index = 0; index < COUNT_OF(gone); index++)
		EXPECT_OK(path_remove(machine, gone[index]));
	EXPECT_OK(path_create(machine, "a", S_IFDIR | 0755));
	file_make(machine, "a/new", 3, MIB);
	undo_to(machine, "a/b/wanted", moment);
	file_expect(machine, "a/b/wanted", 1, MIB);
	EXPECT(number_of(machine, "a/b") == old && path_exists(machine, "a/new") && !path_exists(machine, "a/b/other"));
	pool_stop(machine);
}

TEST(a_file_that_was_moved_away_comes_back_and_leaves_no_second_link)
{
	struct machine *machine = machine_start((struct plan){0});
	EXPECT_OK(path_create(machine, "home", S_IFDIR | 0755));
	keep_set(machine, "home", "keep=1w");
	file_make(machine, "home/file", 1, MIB);
	uint64_t moment = moment_now(machine);
	EXPECT_OK(path_rename(machine, "home/file", "away", 0));
	undo_to(machine, "home", moment);
	file_expect(machine, "home/file", 1, MIB);
	EXPECT(!path_exists(machine, "away"));
	pool_stop(machine);
}

TEST(kept_files_keep_their_copies_through_a_removal_a_loss_and_a_scrub)
{
	struct machine *machine =
		machine_start((struct plan){.disks = 4, .copies = 2, .keep_seconds = WEEK, .all_services = true});
	uint64_t moment = make_and_remove(machine, 8, 4 * MIB);
	EXPECT_OK(drain(machine, 3));
	unplug(machine, 3);
	machine_unmount(machine);
	unplug(machine, 2);
	EXPECT_OK(try_mount_with(machine, 3));
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	await_rebuilder(machine);
	EXPECT_EQUAL(machine->fs->meta.past.totals.blocks, 2 * 8 * BLOCKS_IN(4 * MIB));
	EXPECT_EQUAL(scrub_all(machine).totals.counts.data_bytes, 4 * MIB * 8 * 2);
	undo_to(machine, "", moment);
	for (unsigned number = 0; number < 8; number++)
		file_expect(machine, pool_name(number).text, number + 1, 4 * MIB);
	expect_protected(machine);
	pool_stop(machine);
}

TEST_EACH(kept_files_give_way_to_a_removal_and_to_a_second_copy, 2)
{
	struct machine *machine =
		machine_start((struct plan){.disks = 2, .disk_bytes = 128 * MIB, .keep_seconds = WEEK});
	uint64_t bytes = round_down(free_bytes(machine) / 10, MIB) - MIB;
	make_on(machine, "stays", 1, 99, 3 * bytes);
	make_and_remove(machine, 7, bytes);
	if (row) {
		set_copies(machine, "stays", 2);
		expect_protected(machine);
	} else {
		EXPECT_OK(drain(machine, 1));
		unplug(machine, 1);
	}
	EXPECT_BETWEEN(kept_files(machine), row, 5);
	file_expect(machine, "stays", 99, 3 * bytes);
	pool_stop(machine);
}

TEST(compaction_moves_kept_files_too)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	file_make(machine, "gap", 0, 64 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	file_make(machine, "kept", 1, 32 * MIB);
	let_age(machine);
	uint64_t moment = moment_now(machine), address = copy_address(machine, "kept", 0, 0);
	keep_set(machine, "gap", "keep=off");
	EXPECT_OK(path_remove(machine, "gap"));
	EXPECT_OK(path_remove(machine, "kept"));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_OK(migrate(machine, compact_start(machine->fs, 0)));
	undo_to(machine, "kept", moment);
	EXPECT(copy_address(machine, "kept", 0, 0) < address);
	file_expect(machine, "kept", 1, 32 * MIB);
	pool_stop(machine);
}

TEST_EACH(fsck_mends_the_records_and_loses_no_kept_file, 4)
{
	static const enum item_type types[] = {ITEM_PAST, ITEM_EXPIRY, ITEM_KEPT, ITEM_INODE};
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	file_make(machine, "file", 1, MIB);
	uint64_t number = number_of(machine, "file"), moment = make_and_remove(machine, 0, 0);
	const uint64_t ids[] = {ROOT_INODE, WEEK, 0, number};
	EXPECT_OK(path_remove(machine, "file"));
	machine_unmount(machine);
	struct tamper *tamper = tamper_open(machine);
	tamper_delete(tamper, tamper_get(tamper, types[row], ids[row], 0).key);
	tamper_close(tamper);
	struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true});
	EXPECT(verdict_names(&verdict, "undo-record"));
	machine_expect_clean(machine);
	machine_mount(machine);
	char path[40] = "file";
	if (verdict_names(&verdict, "unreachable"))
		snprintf(path, sizeof path, "lost+found/#%" PRIu64, number);
	else
		undo_to(machine, "file", moment);
	file_expect(machine, path, 1, MIB);
	pool_stop(machine);
}

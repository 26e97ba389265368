/* Disks that part from their pool and meet it again: visits elsewhere, clones, old images, and boots without one. */
#include "copies.h"
#include "pool/logbook.h"

enum { FILES = 6 };

/* A computer's logbook, for one volume. */
struct notes {
	struct logbook logbook;
	uint8_t uuid[UUID_BYTES];
	struct stamp stamp;
};

static bool recall(struct logbook *logbook, const uint8_t uuid[UUID_BYTES], struct stamp *stamp)
{
	struct notes *notes = CONTAINER_OF(logbook, struct notes, logbook);
	*stamp = notes->stamp;
	return !memcmp(notes->uuid, uuid, UUID_BYTES);
}

static void note(struct logbook *logbook, const uint8_t uuid[UUID_BYTES], const struct stamp *stamp)
{
	struct notes *notes = CONTAINER_OF(logbook, struct notes, logbook);
	memcpy(notes->uuid, uuid, UUID_BYTES);
	notes->stamp = *stamp;
}

static const struct notes blank_notes = {{recall, note}};

static unsigned all_of(const struct machine *machine)
{
	return (1U << machine->disk_count) - 1;
}

enum { PLAIN = 0, DEGRADED = 1, READ_ONLY = 2 };

/* As the daemon mounts. */
static int mount_as(struct machine *machine, unsigned disks, unsigned how, struct notes *notes)
{
	struct machine some = *machine;
	for (unsigned index = 0; index < machine->disk_count; index++)
		some.media[index] = disks >> index & 1 ? machine->media[index] : NULL;
	some.options.degraded = how & DEGRADED;
	some.options.read_only = how & READ_ONLY;
	some.options.may_lie_dormant = true;
	some.options.logbook = notes ? &notes->logbook : NULL;
	int result = machine_try_mount(&some);
	machine->fs = some.fs;
	machine->error = some.error;
	return result;
}

static void must_mount(struct machine *machine, unsigned disks, unsigned how, struct notes *notes)
{
	if (mount_as(machine, disks, how, notes))
		FAIL("cannot mount: %s", machine->error.text);
}

static void expect_unreadable(struct machine *machine, const char *path)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_EQUAL(file_read(machine, inode, 0, 1, &(char){0}), -EIO);
	inode_put(&machine->fs->meta, inode);
}

static void swap_media(struct medium **one, struct medium **other)
{
	struct medium *medium = *one;
	*one = *other;
	*other = medium;
}

static void await_catch_up(struct machine *machine, unsigned device)
{
	for (unsigned tick = 0; pool_member_record(machine->fs->pool, device)->flags & MEMBER_OUTDATED; tick++) {
		EXPECT(tick < 600);
		runtime_pause(machine->runtime, SECOND);
	}
}

TEST(kinship_follows_the_marks_and_not_the_generations)
{
	struct stamp parent = {10}, child, clone;
	lineage_begin_era(&parent.lineage, 2, 100);
	child = clone = parent;
	lineage_begin_era(&child.lineage, 11, 101);
	lineage_begin_era(&clone.lineage, 11, 102);
	child.generation = clone.generation = 15;
	EXPECT_EQUAL(stamp_kinship(&parent, &child, 0), KIN_OLDER);
	EXPECT_EQUAL(stamp_kinship(&child, &parent, 0), KIN_NEWER);
	EXPECT_EQUAL(stamp_kinship(&child, &clone, 0), KIN_DIVERGED);
	struct stamp went_on = {11, parent.lineage}; /* the clone was taken while it was mounted */
	EXPECT_EQUAL(stamp_kinship(&went_on, &clone, 0), KIN_DIVERGED);
	EXPECT_EQUAL(stamp_kinship(&went_on, &clone, 1), KIN_OLDER);
	for (unsigned mount = 0; mount < 2 * ERAS_MAX; mount++) {
		lineage_begin_era(&child.lineage, ++child.generation, 200 + mount);
		lineage_begin_era(&clone.lineage, ++clone.generation, 300 + mount);
		EXPECT_EQUAL(stamp_kinship(&parent, &child, 0), KIN_OLDER);
		EXPECT_EQUAL(stamp_kinship(&clone, &child, 2), KIN_DIVERGED);
	}
}

/* The simulation. A site is a computer with a set of disks, and what its owner knows to be on them. */

struct contents {
	uint64_t tags[FILES]; /* 0: a cut came while it changed */
	struct notes notes;
	bool began; /* the last mount got as far as writing */
};

struct site {
	struct machine *machine;
	struct contents contents;
	/* The power fails after so many commands. The run goes on, but the site continues from these copies. */
	uint64_t commands_left;
	struct medium *at_cut[MACHINE_DISKS_MAX];
	struct contents contents_at_cut;
};

static uint64_t bytes_of_file(unsigned number)
{
	return number ? 40 * KIB * number + number : 700;
}

static void count_down(void *context, struct medium *medium, const struct disk_command *command)
{
	struct site *site = context;
	if (command->op == DISK_READ || --site->commands_left)
		return;
	for (unsigned index = 0; index < site->machine->disk_count; index++)
		site->at_cut[index] = medium_copy(site->machine->media[index], dice_roll(&site->machine->dice));
	site->contents_at_cut = site->contents;
}

static void doom(struct site *site, uint64_t commands)
{
	struct machine *machine = site->machine;
	site->commands_left = dice_one_in(&machine->dice, 2) ? UINT64_MAX : 1 + dice_below(&machine->dice, commands);
	for (unsigned index = 0; index < machine->disk_count; index++) {
		machine->media[index]->observer = count_down;
		machine->media[index]->observer_context = site;
	}
}

static void unmount_or_cut(struct site *site)
{
	struct machine *machine = site->machine;
	machine_unmount(machine);
	if (site->at_cut[0])
		site->contents = site->contents_at_cut;
	for (unsigned index = 0; index < machine->disk_count; index++) {
		machine->media[index]->observer = NULL;
		if (!site->at_cut[index])
			continue;
		medium_free(machine->media[index]);
		medium_cut_power(machine->media[index] = site->at_cut[index]);
		site->at_cut[index] = NULL;
	}
}

/* A file reads right, or gives an error. Returns a bit for each that does so. */
static unsigned read_files(struct site *site)
{
	static uint8_t expected[256 * KIB], found[256 * KIB];
	unsigned unreadable = 0;
	for (unsigned number = 0; number < FILES; number++) {
		struct inode *inode;
		if (!site->contents.tags[number])
			continue;
		EXPECT_OK(path_find(site->machine, pool_name(number).text, &inode));
		int64_t bytes = file_read(site->machine, inode, 0, sizeof found, found);
		pattern_fill(expected, site->contents.tags[number], 0, bytes_of_file(number));
		EXPECT(bytes == -EIO || (bytes >= 0 && !memcmp(found, expected, (size_t)bytes)));
		unreadable |= (unsigned)(bytes != (int64_t)bytes_of_file(number)) << number;
		inode_put(&site->machine->fs->meta, inode);
	}
	return unreadable;
}

static void change_file(struct site *site, unsigned number, bool in_place)
{
	struct machine *machine = site->machine;
	uint64_t tag = 1 + dice_below(&machine->dice, UINT32_MAX);
	in_place &= site->contents.tags[number] != 0;
	site->contents.tags[number] = 0;
	if (!in_place)
		(void)!path_remove(machine, pool_name(number).text);
	if (in_place)
		file_make(machine, pool_name(number).text, tag, bytes_of_file(number));
	else
		file_make(machine, "new", tag, bytes_of_file(number));
	if (!in_place)
		EXPECT_OK(path_rename(machine, "new", pool_name(number).text, 0));
	EXPECT_OK(fs_sync(machine->fs));
	site->contents.tags[number] = tag;
}

/* Mounts, changes files, and may lose power at any step, until some mount has begun to write. Returns those files. */
static unsigned use(struct site *site, unsigned disks)
{
	struct machine *machine = site->machine;
	bool whole = disks == all_of(machine);
	unsigned changed = 0;
	for (site->contents.began = false; !site->contents.began; unmount_or_cut(site)) {
		doom(site, UINT64_C(40) * machine->disk_count);
		must_mount(machine, disks, whole ? PLAIN : DEGRADED, &site->contents.notes);
		EXPECT_OK(fs_awaken(machine->fs, &machine->error));
		site->contents.began = true;
		EXPECT(!read_files(site) || (!whole && machine->plan.copies < 2) ||
		       __builtin_popcount(all_of(machine) & ~disks) > 1);
		(void)!path_remove(machine, "new");
		for (uint64_t count = dice_below(&machine->dice, 4); count--;) {
			unsigned number = (unsigned)dice_below(&machine->dice, FILES);
			change_file(site, number, whole && dice_one_in(&machine->dice, 2));
			changed |= 1U << number;
		}
		if (whole)
			EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	}
	return changed;
}

/* Leaves the pool with all its mirrors and copies, and cleanly unmounted. Returns one of the mirrors. */
static unsigned settle(struct site *site)
{
	struct machine *machine = site->machine;
	must_mount(machine, all_of(machine), PLAIN, &site->contents.notes);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(read_files(site), 0);
	for (unsigned number = 0; number < FILES; number++)
		if (!site->contents.tags[number])
			change_file(site, number, false);
	await_rebuilder(machine);
	const struct pool *pool = machine->fs->pool;
	unsigned mirror = pool_mirror_device(pool, (unsigned)dice_below(&machine->dice, pool->mirror_count));
	machine_unmount(machine);
	return mirror;
}

static struct site clone_site(struct site *site)
{
	struct site clone = {machine_copy(site->machine), site->contents};
	clone.contents.notes = blank_notes;
	return clone;
}

static void expect_refusal(struct machine *machine, const struct medium *odd)
{
	uint64_t writes = machine_counters(machine).writes;
	EXPECT(mount_as(machine, all_of(machine), (unsigned)dice_below(&machine->dice, 4), NULL) < 0);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	if (odd && strncmp(machine->error.text, odd->name, strlen(odd->name)) != 0)
		FAIL("%s is not named first: %s", odd->name, machine->error.text);
}

static void look_elsewhere(struct site *home)
{
	struct machine *machine = home->machine;
	unsigned away = 1U << settle(home);
	uint64_t writes = machine_counters(machine).writes;
	must_mount(machine, away, DEGRADED, dice_one_in(&machine->dice, 2) ? &home->contents.notes : NULL);
	EXPECT(!machine->fs->options.read_only);
	read_files(home);
	runtime_pause(machine->runtime, 100 * SECOND);
	machine_unmount(machine);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	use(home, all_of(machine) & ~away);
}

static void write_elsewhere(struct site *home)
{
	struct machine *machine = home->machine;
	unsigned away = settle(home);
	struct site elsewhere = clone_site(home);
	use(&elsewhere, 1U << away);
	use(home, all_of(machine) & ~(1U << away));
	swap_media(&machine->media[away], &elsewhere.machine->media[away]);
	expect_refusal(machine, machine->disk_count > 2 ? machine->media[away] : NULL);
	swap_media(&machine->media[away], &elsewhere.machine->media[away]);
	must_mount(elsewhere.machine, 1U << away, DEGRADED | READ_ONLY, &home->contents.notes);
	read_files(&elsewhere);
	machine_stop(elsewhere.machine);
}

static void mix_clones(struct site *home)
{
	struct machine *machine = home->machine;
	use(home, all_of(machine));
	struct site clone = clone_site(home);
	bool renamed = dice_one_in(&machine->dice, 3);
	if (renamed) {
		must_mount(clone.machine, all_of(machine), PLAIN, NULL);
		doom(&clone, UINT64_C(30) * machine->disk_count);
		EXPECT_OK(devices_set_uuid(clone.machine->fs, (uint8_t[UUID_BYTES]){1}, &machine->error));
		unmount_or_cut(&clone);
	}
	use(&clone, all_of(machine));
	use(home, all_of(machine));
	for (unsigned index = 0; index < machine->disk_count && machine->disk_count > 1; index++) {
		swap_media(&machine->media[index], &clone.machine->media[index]);
		expect_refusal(machine, machine->disk_count > 2 && !renamed ? machine->media[index] : NULL);
		swap_media(&machine->media[index], &clone.machine->media[index]);
	}
	settle(&clone);
	machine_stop(clone.machine);
}

static void restore_an_old_image(struct site *home)
{
	struct machine *machine = home->machine;
	settle(home);
	unsigned index = (unsigned)dice_below(&machine->dice, machine->disk_count), all = all_of(machine);
	struct medium *other = medium_copy(machine->media[index], 0);
	unsigned changed = use(home, all);
	changed |= use(home, all);
	bool copied = machine->plan.copies > 1, summed = !machine->options.write.no_checksums;
	swap_media(&machine->media[index], &other);
	must_mount(machine, all, READ_ONLY, &home->contents.notes);
	unsigned unreadable = read_files(home);
	EXPECT(copied ? !unreadable : !summed || !(unreadable & ~changed));
	machine_unmount(machine);

	must_mount(machine, all, DEGRADED, &home->contents.notes);
	EXPECT_OK(fs_awaken(machine->fs, &machine->error));
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, index), STATUS_MISSING);
	int result = add_disk(machine, index);
	if (result < 0) {
		EXPECT(strstr(machine->error.text, "--unverified") && !copied && (!summed || changed));
		swap_media(&machine->media[index], &other);
		EXPECT_EQUAL(add_disk(machine, index), index);
	}
	await_catch_up(machine, index);
	unreadable = read_files(home);
	EXPECT(copied ? !unreadable : !(unreadable & ~changed));
	for (unsigned number = 0; number < FILES; number++)
		if (unreadable >> number & 1 || !home->contents.tags[number])
			change_file(home, number, false);
	(void)!path_remove(machine, "new");
	await_rebuilder(machine);
	expect_equal_copies(machine);
	machine_unmount(machine);
	medium_free(other);
}

static void boot_from_the_past(struct site *home)
{
	struct machine *machine = home->machine;
	unsigned mirror = settle(home);
	struct site past = clone_site(home);
	use(home, dice_one_in(&machine->dice, 2) || machine->disk_count == 1 ? all_of(machine)
									     : all_of(machine) & ~(1U << mirror));
	struct notes notes = home->contents.notes;
	unsigned said = unit_logged("has seen a newer state");
	uint64_t writes = machine_counters(past.machine).writes;
	must_mount(past.machine, 1U << mirror, DEGRADED, &notes);
	EXPECT_EQUAL(unit_logged("has seen a newer state"), said + 1);
	read_files(&past);
	if (machine->disk_count > 1) {
		EXPECT_OK(fs_awaken(past.machine->fs, &machine->error));
		EXPECT_EQUAL(path_create(past.machine, "refused", S_IFREG), -EROFS);
		machine_unmount(past.machine);
		EXPECT_EQUAL(machine_counters(past.machine).writes, writes);
	}
	machine_stop(past.machine);
}

TEST_SEEDS(no_history_of_accidents_and_power_cuts_gives_wrong_bytes_or_locks_a_pool_out, 24)
{
	static void (*const events[])(struct site *) = {mix_clones, boot_from_the_past, look_elsewhere, write_elsewhere,
							restore_an_old_image};
	unsigned disks = seed % 8 ? 2 + seed % 3 : 1;
	struct machine *machine = machine_create(
		(struct plan){seed, disks, DISK_BYTES, .copies = disks > 1 ? 1 + seed / 3 % 2 : 1,
			      .node_bytes = NODE_BYTES_MIN, .cache_bytes = CACHE_BYTES_MIN, .shuffle = true});
	machine->options.write.no_checksums = seed % 5 == 4;
	machine_format(machine);
	struct site home = {machine, .contents.notes = blank_notes};
	settle(&home);
	for (unsigned round = 0; round < 5; round++)
		events[dice_below(&machine->dice, disks > 1 ? COUNT_OF(events) : 2)](&home);
	settle(&home);
	machine_expect_sound(machine);
	machine_stop(machine);
}

/* Outdated members */

TEST(an_image_from_just_after_the_mount_is_outdated_by_the_first_checkpoint)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	struct medium *old = medium_copy(machine->media[2], 0);
	make_on(machine, "file", 2, 1, MIB);
	machine_unmount(machine);
	swap_media(&machine->media[2], &old);
	medium_free(old);
	EXPECT_EQUAL(machine_try_mount(machine), -ENXIO);
	EXPECT(strstr(machine->error.text, "an outdated copy"));
	machine_stop(machine);
}

TEST(data_without_checksums_comes_back_from_an_old_image_only_at_the_owners_word)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	make_on(machine, "summed", 2, 1, MIB);
	machine->fs->options.write.no_checksums = true;
	make_on(machine, "bare", 2, 2, MIB);
	machine_unmount(machine);
	struct medium *old = medium_copy(machine->media[2], 0);
	machine_mount(machine);
	machine_unmount(machine);
	swap_media(&machine->media[2], &old);
	medium_free(old);
	EXPECT_EQUAL(machine_try_mount(machine), -ENXIO);
	EXPECT(strstr(machine->error.text, "an outdated copy"));

	must_mount(machine, 7, READ_ONLY, NULL);
	file_expect(machine, "summed", 1, MIB);
	expect_unreadable(machine, "bare");
	EXPECT_EQUAL(fs_retune(machine->fs, &machine->options, &machine->error), -EROFS);
	machine_unmount(machine);

	must_mount(machine, 7, DEGRADED, NULL);
	EXPECT_EQUAL(add_disk(machine, 2), -ESTALE);
	EXPECT_EQUAL(device_add(machine->fs, medium_open(machine->media[2], machine->runtime),
				&(struct addition){.unverified = true}, &machine->error),
		     2);
	machine_remount(machine);
	await_catch_up(machine, 2);
	file_expect(machine, "bare", 2, MIB);
	pool_stop(machine);
}

TEST(a_clone_with_a_new_uuid_takes_no_disk_of_its_unused_original)
{
	struct machine *original = pool_start((struct plan){.disks = 3});
	machine_unmount(original);
	struct machine *clone = machine_copy(original);
	must_mount(clone, 3, DEGRADED, NULL);
	EXPECT_EQUAL(devices_set_uuid(clone->fs, (uint8_t[UUID_BYTES]){1}, &clone->error), -ENXIO);
	machine_remount(clone);
	EXPECT_OK(devices_set_uuid(clone->fs, (uint8_t[UUID_BYTES]){1}, &clone->error));
	machine_unmount(clone);
	swap_media(&clone->media[2], &original->media[2]);
	EXPECT_EQUAL(mount_as(clone, 7, READ_ONLY, NULL), -EINVAL);
	must_mount(clone, 3, DEGRADED, NULL);
	EXPECT_EQUAL(add_disk(clone, 2), -EINVAL);
	swap_media(&clone->media[2], &original->media[2]);
	machine_remount(clone);
	EXPECT_EQUAL(*label_uuid(&clone->fs->pool->label), 1);
	pool_expect(clone);
	pool_stop(clone);
	machine_stop(original);
}

/* Boots without a disk */

enum outcome { REFUSED, HELD_BACK, DORMANT, WRITABLE };

static enum outcome boot(struct machine *machine, unsigned disks, struct notes *notes)
{
	struct machine *copy = machine_copy(machine);
	struct notes own = notes ? *notes : blank_notes;
	enum outcome outcome = mount_as(copy, disks, PLAIN, &own) ? REFUSED
			       : copy->fs->options.read_only	  ? HELD_BACK
			       : copy->fs->dormant		  ? DORMANT
								  : WRITABLE;
	if (outcome != REFUSED)
		pool_expect(copy);
	machine_stop(copy);
	return outcome;
}

TEST_EACH(a_pool_boots_without_any_one_disk_if_every_file_is_on_the_others, 2)
{
	struct machine *machine = pool_start((struct plan){.disks = 3, .copies = 1 + row});
	for (unsigned disk = 0; disk < 3 && !row; disk++)
		make_on(machine, pool_name(100 + disk).text, disk, 1, MIB);
	machine_crash(machine);
	for (unsigned disk = 0; disk < 3; disk++)
		EXPECT_EQUAL(boot(machine, 7 & ~(1U << disk), NULL), row ? WRITABLE : REFUSED);
	EXPECT_EQUAL(unit_logged("every file is on the other disks"), 3 * row);
	machine_stop(machine);
}

TEST(half_of_a_mirror_is_writable_only_if_it_or_the_machine_knows_the_other_half_to_be_no_newer)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .copies = 2});
	struct notes notes = blank_notes;
	machine_unmount(machine);
	must_mount(machine, 3, PLAIN, &notes);
	EXPECT_EQUAL(boot(machine, 1, NULL), HELD_BACK);
	EXPECT_EQUAL(unit_logged("device 1 may hold a newer state"), 1);
	EXPECT_EQUAL(boot(machine, 1, &notes), DORMANT);
	struct notes earlier = notes;
	machine->media[0]->dead = true;
	make_on(machine, "later", 1, 1, 100);
	EXPECT_EQUAL(boot(machine, 1, &notes), HELD_BACK);
	EXPECT_EQUAL(boot(machine, 2, NULL), WRITABLE);
	machine->media[0]->dead = false;
	EXPECT_OK(path_remove(machine, "later"));
	machine_remount(machine);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(boot(machine, 1, &earlier), HELD_BACK);
	pool_stop(machine);
}

TEST(a_hard_disk_boots_without_its_ssd_and_waits_for_a_change)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .ssds = 1});
	EXPECT_EQUAL(boot(machine, 2, NULL), DORMANT);
	machine_stop(machine);
}

/* The third disk was not there when the first was fenced out, so it cannot speak for it. */
TEST(a_disk_that_was_left_out_earlier_makes_no_majority)
{
	struct machine *machine = pool_start((struct plan){.disks = 3, .copies = 2});
	machine_unmount(machine);
	must_mount(machine, 3, PLAIN, NULL);
	machine_unmount(machine);
	EXPECT_EQUAL(mount_as(machine, 5, DEGRADED, NULL), 0);
	EXPECT(machine->fs->dormant);
	machine_stop(machine);
}

TEST_EACH(an_ssd_that_has_turned_read_only_is_read_and_then_left_out, 2)
{
	struct machine *machine = pool_start((struct plan){.disks = 2 + row, .ssds = 1});
	machine_crash(machine);
	struct disk *disks[MACHINE_DISKS_MAX];
	unsigned count = machine_open_disks(machine, disks);
	uint64_t writes = machine->media[0]->counters.writes;
	disks[0]->read_only = true;
	EXPECT_OK(fs_mount(machine->runtime, disks, count, &machine->options, &machine->fs, &machine->error));
	file_make(machine, "new", 50, MIB);
	pool_expect(machine);
	machine_unmount(machine);
	EXPECT_EQUAL(machine->media[0]->counters.writes, writes);
	EXPECT_EQUAL(unit_logged("is read-only"), 1);
	machine_mount(machine);
	file_expect(machine, "new", 50, MIB);
	pool_stop(machine);
}

/* One mirror fails, the volume goes on, and then the other mirror is lost while the first works again. */
TEST(the_last_state_of_a_mirror_that_fell_behind_can_be_read_beside_disks_that_went_on)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	make_on(machine, "kept", 2, 1, MIB);
	make_on(machine, "changed", 2, 2, MIB);
	machine->media[1]->dead = true;
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	struct inode *inode = file_open(machine, "changed");
	pattern_write(machine, inode, 3, 0, MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	machine_crash(machine);
	machine->media[1]->dead = false;

	EXPECT_EQUAL(mount_as(machine, 6, DEGRADED, NULL), -ESTALE);
	must_mount(machine, 6, DEGRADED | READ_ONLY, NULL);
	EXPECT(!machine->fs->store.view);
	file_expect(machine, "kept", 1, MIB);
	expect_unreadable(machine, "changed");
	EXPECT_EQUAL(fs_retune(machine->fs, &machine->options, &machine->error), -EROFS);
	machine_unmount(machine);

	must_mount(machine, 7, PLAIN, NULL);
	file_expect(machine, "changed", 3, MIB);
	machine_stop(machine);
}

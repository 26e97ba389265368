/* What an owner does to a disk by mistake: zeros over its ends, another mkfs, wipefs, a rescue with gaps. */
#include "copies.h"
#include "format/decoy.h"
#include "fs/health.h"
#include "maint/backups.h"
#include "place/zones.h"
#include "pool/backups.h"
#include "pool/search.h"
#include "tamper.h"

#define SMALL_BYTES UINT64_C(200000000)
#define HUGE_BYTES UINT64_C(16000000000000)

static void zero(struct medium *medium, uint64_t first, uint64_t end)
{
	medium_cut_power(medium);
	sparse_clear(&medium->visible, first, end);
	sparse_clear(&medium->durable, first, end);
}

static struct label label_of(struct medium *medium)
{
	uint8_t block[BLOCK_BYTES];
	struct label label;
	medium_peek(medium, 0, block);
	EXPECT_OK(label_decode(&label, block));
	return label;
}

static int search(struct machine *machine, unsigned disk, const uint8_t *uuid, struct label *label)
{
	static const struct sched_settings sched = SCHED_SETTINGS_DEFAULT;
	struct disk *opened = medium_open(machine->media[disk], machine->runtime);
	struct queue *queue = queue_start(machine->runtime, opened, &sched);
	int result = label_search(queue, uuid, label, &machine->error);
	queue_stop(queue);
	opened->close(opened);
	return result;
}

static void expect_found(struct machine *machine, const uint8_t *uuid, const struct label *wanted)
{
	struct label found;
	EXPECT_OK(search(machine, 0, uuid, &found));
	EXPECT(!memcmp(found.member, wanted->member, UUID_BYTES) && found.blocks == wanted->blocks);
}

/* Makes a volume with no files what an older release would have made: no backup areas, and its zone behind the log. */
static void strip_backups(struct machine *machine)
{
	struct checkpoint checkpoint = peek_checkpoint(machine);
	struct label label = peek_label(machine);
	uint8_t block[BLOCK_BYTES];
	for (unsigned disk = 0; disk < machine->disk_count; disk++) {
		EACH_BACKUP_AREA (area, checkpoint.members[disk].backup_areas)
			zero(machine->media[disk], backup_area_block(area),
			     backup_area_block(area) + BACKUP_AREA_BLOCKS);
		checkpoint.members[disk].backup_areas = 0;
	}
	for (unsigned mirror = 0; mirror < checkpoint.mirror_count; mirror++) {
		for (uint64_t index = 0; index < 4 * BLOCKS_IN(label.node_bytes); index++) {
			medium_peek(machine->media[mirror], checkpoint.zones[0].block[mirror] + index, block);
			medium_poke(machine->media[mirror], label_first_free_block(&label) + index, block);
		}
		checkpoint.zones[0].block[mirror] = label_first_free_block(&label);
	}
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
}

static void await_backups(struct machine *machine)
{
	for (unsigned seconds = 0; backups_are_lacking(machine->fs) || seconds < 5; seconds++) {
		EXPECT(seconds < 100);
		runtime_pause(machine->runtime, SECOND);
	}
}

/* The simulation. Sparse files are preallocated across the disks, and written here and there. */

enum accident { START, END, BOTH_ENDS, OTHER_MKFS, WIPEFS, RESCUE, ACCIDENTS };
enum { FILES = 6, SPOTS_MAX = 96, SPOT_BLOCKS = 3, HITS_MAX = 256 };

struct spot {
	unsigned file;
	uint64_t logical;
};

struct trial {
	struct machine *machine;
	struct dice dice;
	unsigned victim;
	struct spot spots[SPOTS_MAX];
	unsigned spot_count;
	struct interval hits[HITS_MAX];
	unsigned hit_count;
	unsigned named; /* a bit for each file that fsck says was hit */
};

static void write_spot(struct trial *trial, struct inode *inode, unsigned file, uint64_t logical)
{
	EXPECT(trial->spot_count < SPOTS_MAX);
	logical = MIN(logical, BLOCKS_IN(inode->size) - SPOT_BLOCKS);
	pattern_write(trial->machine, inode, file + 1, logical * BLOCK_BYTES, SPOT_BLOCKS * BLOCK_BYTES);
	trial->spots[trial->spot_count++] = (struct spot){file, logical};
}

/* Data lies at random, across the edges of what the accidents hit, and wherever a backup area is still to come. */
static void write_spots(struct trial *trial, struct inode *inode, unsigned file)
{
	uint64_t size = trial->machine->media[0]->blocks;
	uint64_t wanted[BACKUP_AREAS + 2] = {EXPOSED_BLOCKS - 1, size - EXPOSED_BLOCKS - 1};
	for (unsigned area = 0; area < BACKUP_AREAS; area++)
		wanted[2 + area] = backup_area_block(area) - 1;
	for (unsigned count = 0; count < 4; count++)
		write_spot(trial, inode, file, dice_below(&trial->dice, BLOCKS_IN(inode->size)));
	struct extent extent;
	for (uint64_t next = 0; !extents_find(&trial->machine->fs->meta, inode->number, 0, next, &extent);
	     next = extent_end(&extent))
		for (size_t index = 0; index < COUNT_OF(wanted); index++)
			if (wanted[index] - address_block(extent.start) < extent.length)
				write_spot(trial, inode, file,
					   extent.logical + wanted[index] - address_block(extent.start));
}

static void fill(struct trial *trial)
{
	struct machine *machine = trial->machine;
	uint64_t room = space_room(&machine->fs->space, MAX(machine->plan.copies, 1)) * BLOCK_BYTES;
	uint64_t bytes = round_down(MIN(room / (FILES + 2), 110 * GIB), BLOCK_BYTES);
	for (unsigned file = 0; file < FILES; file++) {
		struct inode *inode = file_open(machine, pool_name(file).text);
		inode->record.policy.tracks = file == FILES - 1 ? TRACKS_INNER : inode->record.policy.tracks;
		EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, bytes));
		write_spots(trial, inode, file);
		file_close(machine, inode);
	}
	EXPECT_OK(fs_sync(machine->fs));
}

static void plan_hit(struct trial *trial, uint64_t first, uint64_t blocks)
{
	EXPECT(trial->hit_count < HITS_MAX);
	trial->hits[trial->hit_count++] = (struct interval){first, first + blocks};
}

/* Gaps in some of the files. They spare the tree, which no format could promise. */
static void plan_gaps(struct trial *trial)
{
	for (const struct spot *spot = trial->spots; spot < trial->spots + trial->spot_count; spot++) {
		uint64_t address = copy_address(trial->machine, pool_name(spot->file).text, 0, spot->logical + 1);
		if (address_device(address) == trial->victim && dice_below(&trial->dice, 8) == 0)
			plan_hit(trial, address_block(address), 1);
	}
}

static void plan_hits(struct trial *trial, enum accident accident)
{
	uint64_t size = trial->machine->media[trial->victim]->blocks;
	if (accident == START || accident == BOTH_ENDS)
		plan_hit(trial, 0, EXPOSED_BLOCKS);
	if (accident == END || accident == BOTH_ENDS)
		plan_hit(trial, size - EXPOSED_BLOCKS, EXPOSED_BLOCKS);
	if (accident == OTHER_MKFS) {
		plan_hit(trial, 0, label_log_block(&trial->machine->fs->pool->label));
		plan_hit(trial, size - 512, 512);
	}
	if (accident == RESCUE)
		plan_hit(trial, 0, 1 + dice_below(&trial->dice, 20));
	if (accident == OTHER_MKFS || accident == RESCUE)
		plan_gaps(trial);
}

static bool is_hit(const struct trial *trial, uint64_t address)
{
	for (const struct interval *hit = trial->hits; hit < trial->hits + trial->hit_count; hit++)
		if (address_of(trial->victim, hit->first) <= address && address < address_of(trial->victim, hit->end))
			return true;
	return false;
}

static void strike(struct trial *trial, enum accident accident)
{
	struct medium *medium = trial->machine->media[trial->victim];
	for (const struct interval *hit = trial->hits; hit < trial->hits + trial->hit_count; hit++)
		zero(medium, hit->first, hit->end);
	if (accident == OTHER_MKFS)
		destroy_block(medium, 0);
	if (accident == WIPEFS)
		wipe_signature(medium);
	if (accident == RESCUE)
		medium->blocks += 1 + dice_below(&trial->dice, medium->blocks);
}

static void note_named(void *context, const char *name, const char *line)
{
	struct trial *trial = context;
	if (!strcmp(name, "data-hit"))
		trial->named |= 1U << strtoul(line + 1, NULL, 10);
	else if (!strstr(" label wiped overwritten stamp slot log node-copy data-copy ", name))
		FAIL("%s: %s", name, line);
}

static void repair(struct trial *trial)
{
	struct machine *machine = trial->machine;
	struct disk *disks[MACHINE_DISKS_MAX];
	unsigned count = machine_open_disks(machine, disks);
	struct check_settings settings = {.repair = true, .report = note_named, .context = trial};
	struct check_result result;
	if (check_volume(machine->runtime, disks, count, &settings, &result, &machine->error))
		FAIL("cannot repair: %s", machine->error.text);
	disks_close(disks, count);
	EXPECT(result.found && !result.left);
	machine_expect_clean(machine);
}

/* Returns a bit for each file that has lost a block. */
static unsigned expect_spots(struct trial *trial)
{
	struct machine *machine = trial->machine;
	uint8_t block[BLOCK_BYTES];
	unsigned harmed = 0;
	for (const struct spot *spot = trial->spots; spot < trial->spots + trial->spot_count; spot++) {
		struct inode *inode = file_open(machine, pool_name(spot->file).text);
		for (uint64_t logical = spot->logical; logical < spot->logical + SPOT_BLOCKS; logical++) {
			bool lost = machine->plan.copies < 2 && is_hit(trial, file_address(machine, inode, logical));
			harmed |= (unsigned)lost << spot->file;
			if (lost)
				EXPECT_EQUAL(file_read(machine, inode, logical * BLOCK_BYTES, BLOCK_BYTES, block),
					     -EIO);
			else
				pattern_expect(machine, inode, spot->file + 1, logical * BLOCK_BYTES, BLOCK_BYTES);
		}
		file_close(machine, inode);
	}
	return harmed;
}

static void expect_copies_restored(struct trial *trial)
{
	uint8_t held[BLOCK_BYTES], wanted[BLOCK_BYTES];
	for (const struct spot *spot = trial->spots; spot < trial->spots + trial->spot_count; spot++) {
		for (unsigned index = 0; index < 2 * SPOT_BLOCKS; index++) {
			uint64_t logical = spot->logical + index / 2;
			uint64_t address = copy_address(trial->machine, pool_name(spot->file).text, index % 2, logical);
			medium_peek(trial->machine->media[address_device(address)], address_block(address), held);
			pattern_fill(wanted, spot->file + 1, logical * BLOCK_BYTES, BLOCK_BYTES);
			EXPECT(!memcmp(held, wanted, BLOCK_BYTES));
		}
	}
}

static void start_trial(struct trial *trial, uint64_t seed, enum accident accident)
{
	static const uint64_t sizes[] = {SMALL_BYTES, GIB, HUGE_BYTES};
	unsigned disks = dice_below(&trial->dice, 2) ? 1 : 3;
	uint32_t version = 1 + (uint32_t)dice_below(&trial->dice, FORMAT_VERSION);
	uint64_t bytes = sizes[seed / ACCIDENTS % COUNT_OF(sizes)];
	struct plan plan = {.seed = seed, .disks = disks};
	/* Zeros over both ends would leave nothing of the smallest. */
	plan.disk_bytes = accident == BOTH_ENDS ? MAX(bytes, 300 * MIB) : round_down(bytes, BLOCK_BYTES);
	plan.copies = disks > 1 && version > 1 ? 1 + (unsigned)dice_below(&trial->dice, 2) : 1;
	plan.log_blocks = version == 1 ? (uint32_t)BLOCKS_IN(MIN(plan.disk_bytes / 64, 64 * MIB)) : 0;
	struct machine *machine = trial->machine = machine_create(plan);
	trial->victim = (unsigned)dice_below(&trial->dice, disks);
	machine_format(machine);
	if (version < FORMAT_VERSION)
		strip_backups(machine);
	machine_mount(machine);
	fill(trial);
	machine_unmount(machine);
	if (version < FORMAT_VERSION)
		make_version(machine, version);
	machine->plan.all_services = true;
	machine_mount(machine);
	await_backups(machine);
	machine->plan.all_services = false;
}

TEST_SEEDS(after_an_accident_only_what_was_overwritten_is_lost, 54)
{
	enum accident accident = seed % ACCIDENTS;
	struct trial trial = {.dice = {seed}};
	start_trial(&trial, seed, accident);
	struct machine *machine = trial.machine;
	plan_hits(&trial, accident);
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	if (dice_below(&trial.dice, 4))
		machine_unmount(machine);
	else
		machine_crash(machine);
	strike(&trial, accident);
	if (accident != END) {
		uint64_t writes = machine_counters(machine).writes;
		EXPECT_EQUAL(machine_try_mount(machine), -EUCLEAN);
		EXPECT(machine_check(machine, (struct check_settings){.repair = true, .safe_only = true}).result.left);
		EXPECT_EQUAL(machine_counters(machine).writes, writes);
	}
	repair(&trial);
	machine_mount(machine);
	for (unsigned file = 0; file < FILES; file++)
		EXPECT_EQUAL(health_is_damaged(machine->fs, number_of(machine, pool_name(file).text)),
			     trial.named >> file & 1);
	if (machine->plan.copies > 1)
		expect_copies_restored(&trial);
	EXPECT_EQUAL(expect_spots(&trial), trial.named);
	machine_stop(machine);
}

/* The backup of the checkpoint is never out of date. */

struct cutter {
	struct machine *machine;
	unsigned synced, depth, cuts;
	struct dice dice;
};

static void cut_and_lose_slots(void *context, struct medium *medium, const struct disk_command *command);

static void churn(struct cutter *cutter, unsigned rounds)
{
	struct machine *machine = cutter->machine;
	machine->media[0]->observer = cut_and_lose_slots;
	machine->media[0]->observer_context = cutter;
	machine_mount(machine);
	while (rounds--) {
		file_make(machine, pool_name(cutter->synced).text, cutter->synced + 1, 100);
		EXPECT_OK(fs_sync(machine->fs));
		cutter->synced++;
		EXPECT_OK(store_checkpoint(&machine->fs->store));
	}
	machine_unmount(machine);
}

/* The log is spared, so nothing may be lost. Some cuts are followed by a mount, which is cut in turn. */
static void cut_and_lose_slots(void *context, struct medium *medium, const struct disk_command *command)
{
	struct cutter *cutter = context;
	if (command->op != DISK_FLUSH)
		return;
	struct machine *copy = machine_copy(cutter->machine);
	machine_cut_power(copy);
	if (!cutter->depth && dice_below(&cutter->dice, 2)) {
		churn(&(struct cutter){copy, cutter->synced, 1}, 0);
		machine_stop(copy);
		return;
	}
	struct label label = peek_label(copy);
	zero(copy->media[0], 0, label_log_block(&label));
	struct verdict verdict = machine_check(copy, (struct check_settings){.repair = true});
	if (verdict.status || verdict_names(&verdict, "node-lost"))
		FAIL("%s%s", verdict.error.text, verdict.names);
	machine_mount(copy);
	for (unsigned file = 0; file < cutter->synced; file++)
		file_expect(copy, pool_name(file).text, file + 1, 100);
	machine_stop(copy);
	cutter->cuts++;
}

TEST_SEEDS(the_backup_of_the_checkpoint_is_current_at_any_power_cut, 3)
{
	struct cutter cutter = {machine_create((struct plan){.seed = 2 * seed, .disk_bytes = 2 * GIB}), .dice = {seed}};
	machine_format(cutter.machine);
	churn(&cutter, 3);
	EXPECT(cutter.cuts >= 3);
	machine_stop(cutter.machine);
}

/* Labels that must not be taken. */

static struct machine *formatted(uint64_t bytes)
{
	struct machine *machine = machine_create((struct plan){.disk_bytes = bytes});
	machine_format(machine);
	return machine;
}

static void zero_both_ends(struct medium *medium)
{
	zero(medium, 0, EXPOSED_BLOCKS);
	zero(medium, medium->blocks - EXPOSED_BLOCKS, medium->blocks);
}

TEST(a_label_of_an_earlier_and_larger_volume_is_not_taken)
{
	struct machine *machine = formatted(2000 * GIB);
	struct medium *medium = machine->media[0];
	uint64_t blocks = medium->blocks;
	medium->blocks = BLOCKS_IN(4 * GIB);
	machine_format(machine);
	struct label later = label_of(medium);
	medium->blocks = blocks;
	zero(medium, 0, EXPOSED_BLOCKS);
	expect_found(machine, NULL, &later);
	machine_stop(machine);
}

TEST(a_volume_that_an_older_release_has_formatted_over_does_not_come_back)
{
	struct machine *machine = formatted(4 * GIB);
	struct medium *medium = machine->media[0];
	struct label later = label_of(medium);
	uint8_t block[BLOCK_BYTES];
	later.version = 2;
	later.member[0]++;
	later.volume[0]++;
	label_encode(&later, block);
	medium_poke(medium, medium->blocks - 1, block);
	zero(medium, 0, EXPOSED_BLOCKS);
	expect_found(machine, NULL, &later);

	zero_both_ends(medium);
	stamp_encode(later.member, &(struct stamp){1}, block);
	medium_poke(medium, STAMP_BLOCK, block);
	EXPECT_EQUAL(search(machine, 0, NULL, &later), -EMEDIUMTYPE);
	machine_stop(machine);
}

TEST(no_label_of_an_image_or_a_partition_is_taken_for_the_disk)
{
	struct machine *machine = formatted(2 * GIB);
	struct medium *image = machine->media[0], *disk = medium_create(64 * GIB, NULL, 1);
	const uint64_t labels[] = {0, backup_area_block(0), backup_area_block(1), image->blocks - 1};
	const uint64_t places[] = {backup_area_block(0), backup_area_block(1), backup_area_block(2), disk->blocks - 1};
	uint8_t block[BLOCK_BYTES];
	machine->media[0] = disk;
	for (size_t label = 0; label < COUNT_OF(labels); label++) {
		for (size_t place = 0; place < COUNT_OF(places); place++) {
			medium_peek(image, labels[label], block);
			medium_poke(disk, places[place], block);
			EXPECT_EQUAL(search(machine, 0, NULL, &(struct label){0}),
				     labels[label] == places[place] ? 0 : -EMEDIUMTYPE);
			zero(disk, places[place], places[place] + 1);
		}
	}
	medium_free(image);
	machine_stop(machine);
}

TEST(of_two_labels_that_may_both_be_right_the_user_chooses)
{
	struct machine *machine = formatted(4 * GIB);
	struct medium *medium = machine->media[0];
	struct label own = label_of(medium), forged = own;
	uint8_t block[BLOCK_BYTES];
	forged.blocks /= 2;
	forged.member[0]++;
	forged.volume[0]++;
	strip_backups(machine);
	backup_label_encode(&forged, 1, 1 << 1, block);
	medium_poke(medium, backup_area_block(1), block);
	zero(medium, 0, 1);
	expect_found(machine, NULL, &own);
	zero(medium, 0, SLOTS_BLOCK);
	EXPECT_EQUAL(machine_check(machine, (struct check_settings){.repair = true}).status, -ENOTUNIQ);
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true, .uuid = own.volume}).status);
	machine_expect_clean(machine);
	machine_stop(machine);
}

TEST(a_removed_member_leaves_no_label)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .disk_bytes = 2 * GIB});
	EXPECT_OK(drain(machine, 0));
	machine_unmount(machine);
	EXPECT_EQUAL(search(machine, 0, NULL, &(struct label){0}), -EMEDIUMTYPE);
	machine_stop(machine);
}

TEST(a_mirror_that_was_left_out_keeps_no_backup_of_its_old_checkpoint)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .disk_bytes = 2 * GIB});
	machine_unmount(machine);
	EXPECT_OK(try_mount_with(machine, 1 << 1));
	machine_unmount(machine);
	machine_mount(machine);
	EXPECT(!pool_is_mirror(machine->fs->pool, 0));
	struct checkpoint old;
	EXPECT_EQUAL(checkpoint_search(pool_queue(machine->fs->pool, 0), pool_device_label(machine->fs->pool, 0), &old),
		     -EUCLEAN);
	pool_stop(machine);
}

/* Keeping the backups. */

TEST(a_new_name_and_a_new_size_reach_every_area)
{
	struct machine *machine = machine_start((struct plan){.all_services = true});
	struct medium *medium = machine->media[0];
	medium->blocks = BLOCKS_IN(2000 * GIB);
	EXPECT_OK(device_grow(machine->fs, 0, &machine->error));
	await_backups(machine);
	EXPECT_OK(devices_rename(machine->fs, "renamed", &machine->error));
	machine_unmount(machine);
	for (unsigned area = 0; area < BACKUP_AREAS; area++) {
		struct label found;
		zero(medium, 0, backup_area_block(area));
		zero(medium, medium->blocks - 1, medium->blocks);
		EXPECT_OK(search(machine, 0, NULL, &found));
		EXPECT(!strcmp(found.name, "renamed") && found.blocks == medium->blocks);
	}
	machine_stop(machine);
}

TEST(a_backup_costs_a_checkpoint_one_write_and_an_fsync_nothing)
{
	struct medium_counters syncs[2], checkpoints[2];
	for (unsigned kept = 0; kept < 2; kept++) {
		struct machine *machine = machine_create((struct plan){.disk_bytes = 1800 * GIB, .drive = "desktop"});
		machine_format(machine);
		if (!kept)
			strip_backups(machine);
		machine_mount(machine);
		machine->media[0]->counters = (struct medium_counters){0};
		for (unsigned file = 0; file < 10; file++) {
			file_make(machine, pool_name(file).text, 1, 100);
			EXPECT_OK(fs_sync(machine->fs));
		}
		syncs[kept] = machine_counters(machine);
		machine->media[0]->counters = (struct medium_counters){0};
		EXPECT_OK(store_checkpoint(&machine->fs->store));
		checkpoints[kept] = machine_counters(machine);
		machine_stop(machine);
	}
	EXPECT(syncs[1].writes == syncs[0].writes && syncs[1].flushes == syncs[0].flushes);
	EXPECT_EQUAL(checkpoints[1].writes, checkpoints[0].writes + 3);
	EXPECT_EQUAL(checkpoints[1].flushes, checkpoints[0].flushes);
}

TEST(a_bad_backup_area_is_passed_over)
{
	struct machine *machine = pool_start((struct plan){.disk_bytes = 2 * GIB});
	medium_add_fault(machine->media[0], backup_checkpoint_block(0), 1, FAULT_BROKEN);
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	EXPECT_EQUAL(pool_backup_areas(machine->fs->pool, 0), 1 << 1);
	machine_unmount(machine);
	struct label label = peek_label(machine);
	zero(machine->media[0], 0, label_first_free_block(&label));
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true}).status);
	machine_mount(machine);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(scrub_restores_the_label_of_an_area)
{
	struct machine *machine = pool_start((struct plan){.disk_bytes = 2 * GIB});
	destroy_block(machine->media[0], backup_area_block(1));
	EXPECT_EQUAL(scrub_all(machine).healed, 1);
	pool_stop(machine);
}

TEST(a_disk_with_no_area_is_found_on_a_larger_one)
{
	struct machine *machine = pool_start((struct plan){0});
	machine_unmount(machine);
	machine->media[0]->blocks *= 3;
	zero(machine->media[0], 0, 1);
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true}).status);
	machine_mount(machine);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(a_zone_that_is_added_near_an_end_has_its_duplicate_away_from_both)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = GIB});
	EXPECT_OK(zones_grow(&machine->fs->placer, 100));
	EXPECT(machine->fs->store.state.zones[1].block[0] < EXPOSED_BLOCKS);
	EXPECT(!zones_are_exposed(&machine->fs->store));
	machine_stop(machine);
}

TEST(a_label_that_is_torn_between_its_fields_and_its_decoy_is_valid)
{
	struct machine *machine = formatted(DEVICE_BYTES_MIN);
	struct label labels[] = {peek_label(machine), peek_label(machine), peek_label(machine)}, found;
	uint8_t one[BLOCK_BYTES], other[BLOCK_BYTES];
	labels[1].version = 2;
	labels[2].name[0] = 'x';
	for (size_t index = 0; index < COUNT_OF(labels) * COUNT_OF(labels); index++) {
		const struct label *label = &labels[index / COUNT_OF(labels)];
		label_encode(label, one);
		label_encode(&labels[index % COUNT_OF(labels)], other);
		memcpy(one + DECOY_AT, other + DECOY_AT, DECOY_BYTES);
		EXPECT_OK(label_decode(&found, one));
		EXPECT(found.version == label->version && !strcmp(found.name, label->name));
	}
	machine_stop(machine);
}

/* The reports on which files are safe agree with each other, and with what can really be read without each disk. */
#include "copies.h"
#include "ctl/ctl.h"
#include "pool/failure.h"
#include "pool/mirrors.h"
#include "repair/census.h"
#include "repair/scrub.h"

#include <jansson.h>

enum { FILES = 10, FILE_BYTES_MOST = 600 * KIB };

struct trial {
	struct machine *machine;
	struct dice dice;
	struct {
		uint64_t tag, offset, bytes; /* a hole comes before `offset` */
		struct safety safety;
	} files[FILES];
};

static json_t *ask(struct machine *machine, const char *request)
{
	struct ctl_host host = {.fs = machine->fs};
	struct ctl_session *session = NULL;
	struct ctl_message message = {.length = (uint32_t)strlen(request)};
	struct bytes text = {0};
	struct inode *root;
	memcpy(message.bytes, request, message.length);
	EXPECT_OK(path_find(machine, "/", &root));
	EXPECT_OK(ctl_ioctl(&host, &session, &machine->caller, root, CTL_SEND, &message, sizeof message, NULL));
	do {
		EXPECT_OK(ctl_ioctl(&host, &session, &machine->caller, root, CTL_RECEIVE, NULL, 0, &message));
		bytes_append(&text, message.bytes, message.length);
	} while (message.more);
	ctl_session_close(&host, session);
	inode_put(&machine->fs->meta, root);
	json_t *reply = json_loadb((const char *)text.data, text.length, 0, NULL);
	bytes_free(&text);
	EXPECT(reply && !json_object_get(reply, "errno"));
	return reply;
}

static uint64_t number_in(const json_t *object, const char *name)
{
	EXPECT(json_is_integer(json_object_get(object, name)));
	return (uint64_t)json_integer_value(json_object_get(object, name));
}

static const json_t *row_of(const json_t *reply, const char *list, uint64_t inode)
{
	size_t index;
	json_t *row;
	json_array_foreach (json_object_get(reply, list), index, row)
		if (number_in(row, "inode") == inode)
			return row;
	return NULL;
}

static void write_file(struct trial *trial, unsigned number)
{
	struct machine *machine = trial->machine;
	struct inode *inode = file_open(machine, pool_name(number).text);
	trial->files[number].tag = 1 + dice_below(&trial->dice, 1000);
	trial->files[number].offset = dice_below(&trial->dice, 2) * 64 * KIB;
	trial->files[number].bytes = BLOCK_BYTES * (1 + dice_below(&trial->dice, BLOCKS_IN(FILE_BYTES_MOST)));
	EXPECT_OK(fs_truncate(machine->fs, inode, 0));
	pattern_write(machine, inode, trial->files[number].tag, trial->files[number].offset,
		      trial->files[number].bytes);
	file_close(machine, inode);
}

static bool can_read(struct trial *trial, struct machine *machine, unsigned number)
{
	static uint8_t found[FILE_BYTES_MOST], expected[FILE_BYTES_MOST];
	uint64_t offset = trial->files[number].offset, bytes = trial->files[number].bytes;
	struct inode *inode;
	EXPECT_OK(path_find(machine, pool_name(number).text, &inode));
	bool whole = file_read(machine, inode, offset, bytes, found) == (int64_t)bytes;
	inode_put(&machine->fs->meta, inode);
	pattern_fill(expected, trial->files[number].tag, offset, bytes);
	EXPECT(!whole || !memcmp(found, expected, bytes));
	return whole;
}

static unsigned working_devices(const struct pool *pool)
{
	unsigned devices = 0;
	for (unsigned device = 0; device < pool->device_count; device++)
		devices |= (unsigned)pool_member_works(pool, device) << device;
	return devices;
}

static unsigned count_data_disks(const struct fs *fs)
{
	unsigned disks = 0;
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		disks += space_device_is_open(&fs->space, device);
	return disks;
}

static void something_happens(struct trial *trial)
{
	struct machine *machine = trial->machine;
	struct fs *fs = machine->fs;
	unsigned device = (unsigned)dice_below(&trial->dice, machine->disk_count);
	unsigned number = (unsigned)dice_below(&trial->dice, FILES), what = (unsigned)dice_below(&trial->dice, 8);
	if (what < 3 && pool_member_works(fs->pool, device) && pool_survives_without(fs->pool, device) &&
	    count_data_disks(fs) > 1)
		EXPECT_OK(pool_fail_member(fs->pool, device, -EIO, "it is told to"));
	else if (what < 5 && pool_member_is_absent(fs->pool, device))
		EXPECT_OK(fs_give_up(fs, 1U << device, &machine->error));
	else if (what == 5 && pool_member_status(fs->pool, device) == STATUS_FAILED)
		EXPECT_EQUAL(device_revive(fs, device, &machine->error), device);
	else if (what == 6)
		set_copies(machine, pool_name(number).text,
			   1 + (unsigned)dice_below(&trial->dice, count_data_disks(fs) > 1 ? 2 : 1));
	else
		write_file(trial, number);
	EXPECT_OK(fs_sync(fs));
	if (dice_below(&trial->dice, 2))
		await_rebuilder(machine);
}

static void judge_files(struct trial *trial)
{
	struct machine *machine = trial->machine;
	for (unsigned number = 0; number < FILES; number++) {
		struct inode *inode;
		EXPECT_OK(path_find(machine, pool_name(number).text, &inode));
		struct safety *safety = &trial->files[number].safety;
		EXPECT_OK(safety_of_file(machine->fs, inode, safety));
		if (safety->level == FILE_SAFE && !safety_lacks_mirrors(machine->fs->pool))
			EXPECT(safety->disks >= policy_copies(&inode->record.policy));
		inode_put(&machine->fs->meta, inode);
		EXPECT_EQUAL(can_read(trial, machine, number), safety->level < FILE_UNAVAILABLE);
	}
}

/* "status" serves status, protect and the metrics; "unsafe" serves protect --list, device lost, replace and remove. */
static void expect_requests_to_agree(struct trial *trial)
{
	json_t *status = ask(trial->machine, "{\"request\":\"status\",\"recount\":true}");
	json_t *unsafe = ask(trial->machine, "{\"request\":\"unsafe\"}");
	uint64_t files[FILE_LOST + 1] = {0}, lacking_blocks = 0;
	for (unsigned number = 0; number < FILES; number++) {
		const struct safety *safety = &trial->files[number].safety;
		uint64_t inode = number_of(trial->machine, pool_name(number).text);
		const json_t *row = row_of(unsafe, "files", inode);
		EXPECT_EQUAL(row != NULL, safety->level != FILE_SAFE);
		EXPECT(!row || number_in(row, "lost_bytes") == safety->unreadable_blocks * BLOCK_BYTES);
		EXPECT_EQUAL(row_of(status, "damaged_files", inode) != NULL, safety->level == FILE_LOST);
		EXPECT_EQUAL(row_of(status, "unavailable_files", inode) != NULL, safety->level == FILE_UNAVAILABLE);
		files[safety->level]++;
		lacking_blocks += safety->lacking_blocks;
	}
	uint64_t missing = number_in(json_object_get(status, "copies"), "missing_bytes");
	EXPECT(json_is_true(json_object_get(status, "counted")));
	EXPECT_EQUAL(number_in(status, "damaged_count"), files[FILE_LOST]);
	EXPECT_EQUAL(number_in(status, "unavailable_count"), files[FILE_UNAVAILABLE]);
	EXPECT(missing >= lacking_blocks * BLOCK_BYTES);
	if (files[FILE_UNDER_REPLICATED])
		EXPECT(missing || json_is_true(json_object_get(status, "metadata_lacks_copies")));
	json_decref(unsafe);
	json_decref(status);
}

static void expect_scrub_to_agree(struct trial *trial)
{
	uint64_t bytes[FILES] = {0};
	struct scrub *scrub = scrub_start(trial->machine->fs);
	while (!scrub->done) {
		scrub_step(scrub);
		ARRAY_EACH (struct file_damage, damage, &scrub->files)
			for (unsigned number = 0; number < FILES; number++)
				if (number_of(trial->machine, pool_name(number).text) == damage->inode)
					bytes[number] += damage->bytes;
	}
	scrub_end(scrub);
	for (unsigned number = 0; number < FILES; number++)
		EXPECT_EQUAL(bytes[number], trial->files[number].safety.unreadable_blocks * BLOCK_BYTES);
}

/* A bit for each file that a mount of only these devices can read. */
static unsigned readable_on(struct trial *trial, unsigned devices)
{
	struct machine *copy = machine_copy(trial->machine);
	unsigned files = 0;
	for (unsigned index = 0; index < copy->disk_count; index++)
		if (!(devices >> index & 1))
			unplug(copy, index);
	copy->options.read_only = copy->options.degraded = true;
	if (devices && !machine_try_mount(copy))
		for (unsigned number = 0; number < FILES; number++)
			files |= (unsigned)can_read(trial, copy, number) << number;
	machine_stop(copy);
	return files;
}

/* A file on n disks survives the loss of any n - 1. Some loss of n is its end, unless an SSD has it cached, or n counts
 * the metadata and a catalogue stands in for that. */
static void expect_disks_to_be_true(struct trial *trial)
{
	unsigned working = working_devices(trial->machine->fs->pool), survivors[3] = {0, UINT32_MAX, UINT32_MAX};
	for (unsigned gone = 1; gone <= working; gone++)
		if (!(gone & ~working) && __builtin_popcount(gone) <= 2)
			survivors[__builtin_popcount(gone)] &= readable_on(trial, working & ~gone);
	for (unsigned number = 0; number < FILES; number++) {
		for (unsigned losses = 1; losses <= 2 && (int)losses <= __builtin_popcount(working); losses++) {
			bool promised = trial->files[number].safety.disks > losses;
			bool survives = survivors[losses] >> number & 1;
			EXPECT(promised == survives ||
			       (survives && (trial->machine->plan.ssds ||
					     losses >= pool_mirrored_disks(trial->machine->fs->pool))));
		}
	}
}

TEST_SEEDS(the_reports_agree_with_each_other_and_with_what_survives_each_disk, 48)
{
	struct plan plan = {
		.seed = seed, .disks = 4, .disk_bytes = DISK_BYTES, .ssds = seed % 3 ? 0 : 8, .shuffle = true};
	struct trial trial = {machine_start(plan), {seed}};
	struct machine *machine = trial.machine;
	for (unsigned number = 0; number < FILES; number++) {
		make_apart(machine, pool_name(number).text, 1, 0);
		set_copies(machine, pool_name(number).text, 1 + (unsigned)dice_below(&trial.dice, seed % 2 ? 3 : 2));
		write_file(&trial, number);
	}
	if (seed % 4 != 3)
		EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	for (unsigned event = 0; event < seed % 12 * 2; event++)
		something_happens(&trial);
	/* This stops the rebuild wherever it is, so that all reports see one state. */
	machine->options.read_only = true;
	EXPECT_OK(fs_retune(machine->fs, &machine->options, &machine->error));
	fs_drop_cache(machine->fs);
	judge_files(&trial);
	expect_requests_to_agree(&trial);
	expect_scrub_to_agree(&trial);
	expect_disks_to_be_true(&trial);
	machine_stop(machine);
}

static struct machine *start_with_many_files(struct plan plan, unsigned files)
{
	struct machine *machine = machine_start(plan);
	for (unsigned number = 0; number < files; number++)
		make_on(machine, pool_name(number).text, 2, 1, 4 * KIB);
	return machine;
}

TEST(status_reads_nothing_from_disks_that_sleep_and_still_counts_the_files_of_a_dead_one)
{
	struct machine *machine = start_with_many_files((struct plan){.disks = 3, .drive = "desktop"}, 300);
	machine->options.sched.spindown = 60 * SECOND;
	machine_remount(machine);
	uint64_t reads = machine_counters(machine).reads;
	EXPECT(census_get(machine->fs, RECOUNT_NOW).complete);
	EXPECT_EQUAL(machine_counters(machine).reads, reads);

	EXPECT_OK(pool_fail_member(machine->fs->pool, 2, -EIO, "it is told to"));
	runtime_pause(machine->runtime, 10 * SECOND);
	EXPECT_OK(path_remove(machine, pool_name(0).text));
	EXPECT_OK(fs_sync(machine->fs));
	runtime_pause(machine->runtime, 3600 * SECOND);
	EXPECT(!pool_awake_devices(machine->fs->pool));
	struct medium_counters before = machine_counters(machine);
	struct census_totals totals = census_get(machine->fs, RECOUNT_IF_CHEAP);
	EXPECT(totals.complete && !totals.counting);
	EXPECT_EQUAL(totals.unavailable.count, 300);
	EXPECT_EQUAL(ARRAY_COUNT(struct unreadable_file, &totals.unavailable.named), CENSUS_NAMES_MAX);
	EXPECT_EQUAL(machine_counters(machine).reads, before.reads);
	EXPECT_EQUAL(machine_counters(machine).spin_ups, before.spin_ups);
	EXPECT_EQUAL(census_get(machine->fs, RECOUNT_NOW).unavailable.count, 299);
	machine_stop(machine);
}

/* Every change to a full volume's tree is refused until a checkpoint has shown that it took no room. */
TEST_EACH(a_full_mirror_of_small_files_is_rebuilt_whole_on_a_new_disk, 3)
{
	static const uint64_t sizes[] = {4 * KIB, 24 * KIB, 100 * KIB};
	struct machine *machine = machine_start((struct plan){.disks = 2, .copies = 2});
	static const uint8_t data[100 * KIB];
	for (unsigned number = 0; !path_create(machine, pool_name(number).text, S_IFREG | 0644); number++) {
		struct inode *inode = file_open(machine, pool_name(number).text);
		int64_t written = file_write(machine, inode, 0, sizes[row], data);
		file_close(machine, inode);
		if (written < 0)
			break;
	}
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_OK(pool_fail_member(machine->fs->pool, 1, -EIO, "it is told to"));
	plug_in(machine, machine->media[0]->blocks * BLOCK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	EXPECT_OK(fs_give_up(machine->fs, 1 << 1, &machine->error));
	expect_protected(machine);
	EXPECT_EQUAL(census_get(machine->fs, RECOUNT_NOW).lacking_blocks, 0);
	EXPECT_EQUAL(pool_mirrored_disks(machine->fs->pool), 2);
	unplug(machine, 1);
	pool_stop(machine);
}

/*
 * Seeded histories on pools, with moves, renames, overwrites and power cuts. At random commands the power is cut under
 * a copy of the machine, whose mirrors are then thrown away. Each other disk is read alone, and a random set of them is
 * read together and made a volume again. No block may ever read wrong, and none may be missing that has been there for
 * a minute.
 */
#include "alone.h"
#include "meta/extents.h"
#include "meta/sums.h"
#include "store/catalogue.h"
#include "workload.h"

enum { FOLDERS = 3, PATHS = 18, FILES_MAX = 256, WRITES_MAX = 16, FIRST_ID = 1000 };
enum { STEPS = 70, CUTS = 5, BLOCKS_MAX = 2560, PROMISED_SECONDS = 60 };

struct stroke {
	uint32_t first, end; /* blocks */
	uint64_t tag;
};

struct known_file {
	struct stroke strokes[WRITES_MAX]; /* all that was ever written to it, oldest first */
	unsigned count;
	uint32_t blocks, mode;
	nanos changed, moved;
	uint64_t moved_among; /* the devices that it has lain on in the minute up to `moved` */
	bool unsynced;
	bool doubtful; /* a crash may have undone a change of its contents */
};

struct history_run {
	struct machine *machine;
	struct dice dice;
	struct known_file files[FILES_MAX];
	unsigned file_count;
	int at[PATHS]; /* the file under each path, or -1 */
	uint64_t tags;
	uint64_t commands_to_cut; /* 0: no cut is planned */
	struct machine *cut;
	nanos cut_at;
	uint64_t promised_blocks;
};

static struct name path_of(unsigned path)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "d%u/f%u", path % FOLDERS, path / FOLDERS);
	return name;
}

static nanos now(const struct history_run *run)
{
	return runtime_now(run->machine->runtime);
}

static struct known_file *touch(struct history_run *run, int file)
{
	run->files[file].changed = now(run);
	return &run->files[file];
}

/* Changing */

static uint32_t pick_blocks(struct history_run *run)
{
	return 1 + (uint32_t)dice_below(&run->dice, dice_one_in(&run->dice, 5) ? BLOCKS_MAX / 2 : 24);
}

static void stroke(struct history_run *run, unsigned path, uint32_t first, uint32_t blocks, bool truncates)
{
	struct machine *machine = run->machine;
	struct known_file *file = touch(run, run->at[path]);
	if (file->count == WRITES_MAX || first + blocks > BLOCKS_MAX)
		return;
	file->strokes[file->count++] = (struct stroke){first, first + blocks, ++run->tags};
	file->blocks = truncates ? first + blocks : MAX(file->blocks, first + blocks);
	file->unsynced = true;
	struct inode *inode = file_open(machine, path_of(path).text);
	if (truncates)
		EXPECT_OK(fs_truncate(machine->fs, inode, first * BLOCK_BYTES));
	pattern_write(machine, inode, run->tags, first * BLOCK_BYTES, blocks * BLOCK_BYTES);
	if (dice_one_in(&run->dice, 3))
		EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	touch(run, run->at[path]);
}

static void create(struct history_run *run, unsigned path)
{
	struct machine *machine = run->machine;
	run->at[path] = (int)run->file_count++;
	touch(run, run->at[path])->mode = S_IFREG | 0600;
	machine->caller.uid = FIRST_ID + (uint32_t)run->at[path];
	EXPECT_OK(path_create(machine, path_of(path).text, S_IFREG | 0600));
	machine->caller.uid = 0;
	stroke(run, path, 0, pick_blocks(run) * (dice_one_in(&run->dice, 3) ? 2 : 1), false);
}

static uint64_t devices_under(struct machine *machine, struct inode *inode)
{
	uint64_t devices = 0;
	EXPECT_OK(extents_devices(&machine->fs->meta, inode, ALL_MAPS & ~CACHED_MAP, 0, END_OF_FILE, &devices));
	return devices;
}

static void move(struct history_run *run, unsigned path)
{
	struct machine *machine = run->machine;
	struct known_file *file = &run->files[run->at[path]];
	struct inode *inode = file_open(machine, path_of(path).text);
	uint64_t before = devices_under(machine, inode);
	before |= now(run) - file->moved < PROMISED_SECONDS * SECOND ? file->moved_among : 0;
	file->moved = now(run);
	file->moved_among = UINT64_MAX;
	uint64_t first = dice_one_in(&run->dice, 2) ? 0 : dice_below(&run->dice, file->blocks + 1U);
	EXPECT_OK(move_somewhere(machine, &run->dice, inode, first, MAX(file->blocks, 1)));
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	file->moved_among = before | devices_under(machine, inode);
	file->moved = now(run);
	file_close(machine, inode);
}

static void change_mode(struct history_run *run, unsigned path)
{
	struct inode *inode;
	struct stat attributes = {.st_mode = S_IFREG | 0600 | (uint32_t)dice_below(&run->dice, 0100)};
	touch(run, run->at[path])->mode = attributes.st_mode;
	EXPECT_OK(path_find(run->machine, path_of(path).text, &inode));
	EXPECT_OK(fs_setattr(run->machine->fs, inode, &attributes, SET_MODE));
	inode_put(&run->machine->fs->meta, inode);
}

static void change_file(struct history_run *run, unsigned path)
{
	int file = run->at[path];
	uint32_t blocks = run->files[file].blocks, somewhere = (uint32_t)dice_below(&run->dice, blocks + 1U);
	unsigned other = (unsigned)dice_below(&run->dice, PATHS);
	uint64_t choice = dice_below(&run->dice, 10);
	log_line("test: change %" PRIu64 " of %s, file %d", choice, path_of(path).text, file);
	if (choice < 3) {
		move(run, path);
	} else if (choice < 6) {
		stroke(run, path, choice == 3 ? blocks : somewhere, pick_blocks(run), choice == 4);
	} else if (choice == 6) {
		change_mode(run, path);
	} else if (choice == 7 && other != path) {
		touch(run, file);
		run->at[path] = -1;
		run->at[other] = file;
		EXPECT_OK(path_rename(run->machine, path_of(path).text, path_of(other).text, 0));
	} else {
		run->at[path] = -1;
		EXPECT_OK(path_remove(run->machine, path_of(path).text));
	}
}

/* The model starts anew from what the crash has left. */
static void crash(struct history_run *run)
{
	machine_crash(run->machine);
	machine_mount(run->machine);
	for (unsigned path = 0; path < PATHS; path++) {
		struct inode *inode;
		int before = run->at[path];
		run->at[path] = -1;
		if (path_find(run->machine, path_of(path).text, &inode))
			continue;
		run->at[path] = (int)(inode->record.uid - FIRST_ID);
		struct known_file *file = &run->files[run->at[path]];
		if (before != run->at[path] || file->mode != inode->record.mode)
			touch(run, run->at[path]);
		file->mode = inode->record.mode;
		file->blocks = (uint32_t)BLOCKS_IN(inode->size);
		file->doubtful |= file->unsynced;
		inode_put(&run->machine->fs->meta, inode);
	}
}

static void pause_a_while(struct history_run *run)
{
	nanos span = (nanos)dice_below(&run->dice, dice_one_in(&run->dice, 2) ? 40000 : 4000) * MILLISECOND;
	/* The pause ends at a cut, so that the volume is looked at as it was then. */
	for (nanos end = now(run) + span; now(run) < end && !run->cut;)
		runtime_pause(run->machine->runtime, SECOND / 2);
	for (unsigned file = 0; file < run->file_count; file++)
		run->files[file].unsynced &= now(run) - run->files[file].changed < 10 * SECOND;
}

/* Checking */

static bool stroke_made(const struct stroke *stroke, uint32_t block, const uint8_t *bytes)
{
	uint8_t wanted[BLOCK_BYTES];
	if (block < stroke->first || block >= stroke->end)
		return false;
	pattern_fill(wanted, stroke->tag, block * BLOCK_BYTES, BLOCK_BYTES);
	return !memcmp(wanted, bytes, BLOCK_BYTES);
}

/* A block that was being written may be torn between sectors, and one that was not written yet is a hole. */
static bool is_own(const struct known_file *file, uint32_t block, const uint8_t *bytes, bool settled)
{
	enum { SECTOR = 512 };
	unsigned sectors = 0;
	for (unsigned at = file->count; at--;) {
		const struct stroke *stroke = &file->strokes[at];
		if (stroke_made(stroke, block, bytes))
			return true;
		if (block < stroke->first || block >= stroke->end)
			continue;
		if (settled)
			return false;
		uint8_t wanted[BLOCK_BYTES];
		pattern_fill(wanted, stroke->tag, block * BLOCK_BYTES, BLOCK_BYTES);
		for (size_t sector = 0; sector < BLOCK_BYTES / SECTOR; sector++)
			sectors |= (unsigned)!memcmp(wanted + sector * SECTOR, bytes + sector * SECTOR, SECTOR)
				   << sector;
	}
	return !settled && (sectors == 0xff || !memcmp(bytes, (uint8_t[BLOCK_BYTES]){0}, BLOCK_BYTES));
}

/* Returns how many of the blocks could be read. */
static uint32_t check_blocks(struct machine *machine, struct inode *inode, const struct known_file *file,
			     struct interval blocks, bool settled)
{
	uint8_t *bytes = allocate_aligned((blocks.end - blocks.first) * BLOCK_BYTES);
	int64_t got =
		file_read(machine, inode, blocks.first * BLOCK_BYTES, (blocks.end - blocks.first) * BLOCK_BYTES, bytes);
	uint32_t count = (uint32_t)BLOCKS_IN((uint64_t)MAX(got, 0));
	for (uint32_t block = 0; block < count; block++)
		if (!is_own(file, (uint32_t)blocks.first + block, bytes + block * BLOCK_BYTES, settled))
			FAIL("block %" PRIu64 " of file %u is wrong", blocks.first + block,
			     inode->record.uid - FIRST_ID);
	free(bytes);
	return count;
}

static void check_no_wrong_bytes(const struct history_run *run, struct machine *machine, unsigned path)
{
	struct inode *inode;
	if (path_find(machine, path_of(path).text, &inode))
		return;
	EXPECT(inode->record.uid - FIRST_ID < run->file_count);
	struct copies copies;
	for (uint64_t next = 0, end = BLOCKS_IN(inode->size); next < end; next = copies.end) {
		EXPECT_OK(copies_find(&machine->fs->meta, inode, next, end, &copies));
		check_blocks(machine, inode, &run->files[inode->record.uid - FIRST_ID],
			     (struct interval){copies.first, copies.end}, false);
	}
	inode_put(&machine->fs->meta, inode);
}

static void expect_checksums(struct machine *machine, struct inode *inode, const struct copies *range)
{
	uint32_t sums[BLOCKS_MAX];
	EXPECT_OK(sums_read(&machine->fs->meta, inode->number, range->first, range->end - range->first, sums));
	for (uint64_t block = range->first; block < range->end; block++)
		if (!sums[block - range->first])
			FAIL("block %" PRIu64 " of inode %" PRIu64 " has no checksum", block, inode->number);
}

/* `ended` says that the volume was unmounted, so that everything is promised. */
static void check_promise(struct history_run *run, struct machine *machine, unsigned disks, unsigned path, bool ended)
{
	const struct known_file *file = &run->files[run->at[path]];
	nanos before = ended ? NEVER : run->cut_at - PROMISED_SECONDS * SECOND;
	bool moving = file->moved > before;
	if (file->changed > before || file->doubtful || (moving && file->moved_among & ~(uint64_t)disks))
		return;
	struct inode *real, *inode;
	EXPECT_OK(path_find(run->machine, path_of(path).text, &real));
	if (path_find(machine, path_of(path).text, &inode))
		FAIL("%s is missing from disks %#x", path_of(path).text, disks);
	EXPECT_EQUAL(inode->record.uid, FIRST_ID + run->at[path]);
	EXPECT_EQUAL(inode->record.mode, file->mode);
	EXPECT_EQUAL(inode->size, file->blocks * BLOCK_BYTES);
	struct copies copies;
	for (uint64_t next = 0; next < file->blocks; next = copies.end) {
		EXPECT_OK(copies_find(&run->machine->fs->meta, real, next, file->blocks, &copies));
		if (!(copies_devices(&copies, copies_durable(&copies)) & disks))
			continue;
		uint32_t count = check_blocks(machine, inode, file, (struct interval){copies.first, copies.end}, true);
		if (count != copies.end - copies.first)
			FAIL("%s cannot be read at block %" PRIu64 " from disks %#x", path_of(path).text,
			     copies.first + count, disks);
		if (!machine->options.write.no_checksums && !moving)
			expect_checksums(machine, inode, &copies);
		run->promised_blocks += count;
	}
	inode_put(&machine->fs->meta, inode);
	inode_put(&run->machine->fs->meta, real);
}

static void check_files(struct history_run *run, struct machine *machine, unsigned disks, bool ended)
{
	for (unsigned path = 0; path < PATHS; path++) {
		check_no_wrong_bytes(run, machine, path);
		if (run->at[path] >= 0)
			check_promise(run, machine, disks, path, ended);
	}
}

static void check_disks(struct history_run *run, unsigned disks, bool adopts, bool ended)
{
	struct machine *machine = copy_with(run->cut, disks);
	log_line("test: disks %#x%s", disks, adopts ? ", adopted" : "");
	if (adopts)
		adopt(machine);
	else
		mount_alone(machine);
	check_files(run, machine, disks, ended);
	if (adopts)
		file_make(machine, "new", 1, 100 * KIB);
	machine_unmount(machine);
	if (adopts)
		machine_expect_sound(machine);
	else
		EXPECT_EQUAL(machine_counters(machine).writes, 0);
	machine_stop(machine);
}

static void check_cut(struct history_run *run, bool ended)
{
	unsigned plain = 0, some = 0;
	for (unsigned disk = 0; disk < run->machine->disk_count; disk++)
		plain |= (unsigned)!pool_is_mirror(run->machine->fs->pool, disk) << disk;
	machine_cut_somehow(run->cut, &run->dice);
	while (!some)
		some = (unsigned)dice_roll(&run->dice) & plain;
	EACH_DEVICE (disk, (uint64_t)plain)
		check_disks(run, 1U << disk, false, ended);
	check_disks(run, dice_one_in(&run->dice, 2) ? plain : some, !dice_one_in(&run->dice, 4), ended);
	machine_stop(run->cut);
	run->cut = NULL;
}

static void count_command(void *context, struct medium *medium, const struct disk_command *command)
{
	struct history_run *run = context;
	/* Most commands are of file data, and those of a catalogue deserve more cuts than their share. */
	bool anchor = command->op == DISK_WRITE && command->block - ANCHOR_BLOCK < ANCHORS;
	if (!run->commands_to_cut || (--run->commands_to_cut && !(anchor && dice_one_in(&run->dice, 2))))
		return;
	run->commands_to_cut = 0;
	run->cut = machine_copy(run->machine);
	run->cut_at = now(run);
}

static void observe(struct history_run *run)
{
	for (unsigned disk = 0; disk < run->machine->disk_count; disk++) {
		run->machine->media[disk]->observer = count_command;
		run->machine->media[disk]->observer_context = run;
	}
}

static void take_step(struct history_run *run)
{
	unsigned path = (unsigned)dice_below(&run->dice, PATHS);
	uint64_t choice = dice_below(&run->dice, 40);
	if (choice == 0 && !run->commands_to_cut) {
		crash(run);
		observe(run);
	} else if (choice == 1) {
		EXPECT_OK(store_checkpoint(&run->machine->fs->store));
	} else if (choice < 14) {
		pause_a_while(run);
	} else if (run->at[path] < 0) {
		create(run, path);
	} else {
		change_file(run, path);
	}
}

struct trial {
	unsigned seed, omitted;
	bool no_checksums;
};

static void run_trial(void *argument)
{
	const struct trial *trial = argument;
	struct history_run *run = allocate(sizeof *run);
	struct dice *dice = &run->dice;
	dice->seed = trial->seed;
	struct plan plan = {trial->seed, 4 + (unsigned)dice_below(dice, 2), DISK_BYTES, .node_bytes = NODE_BYTES_MIN};
	plan.ssds = dice_one_in(dice, 2) ? 3 : 0;
	plan.copies = dice_one_in(dice, 4) ? 2 : 1;
	plan.log_blocks = dice_one_in(dice, 2) ? 16 : 0;
	plan.table_bytes = dice_one_in(dice, 4) ? 0 : 16 * KIB;
	plan.shuffle = true;
	struct machine *machine = run->machine = machine_create(plan);
	machine->options.write.no_checksums = trial->no_checksums;
	machine->runtime->omitted_safeguards = trial->omitted;
	machine_format(machine);
	machine_mount(machine);
	memset(run->at, -1, sizeof run->at);
	for (unsigned folder = 0; folder < FOLDERS; folder++)
		EXPECT_OK(path_create(machine, (char[]){'d', (char)('0' + folder), 0}, S_IFDIR | 0777));
	machine_remount(machine);
	observe(run);
	for (unsigned cuts = 0, step = 0; cuts < CUTS - 1; step++) {
		if (!run->commands_to_cut && step >= (cuts + 1) * STEPS / CUTS)
			run->commands_to_cut = 1 + dice_below(dice, 60);
		take_step(run);
		cuts += run->cut != NULL;
		if (run->cut)
			check_cut(run, false);
	}
	machine_unmount(machine);
	run->cut = machine_copy(machine);
	machine_expect_sound(machine);
	machine->options.read_only = true;
	machine_mount(machine);
	check_cut(run, true);
	log_line("test: %" PRIu64 " promised blocks were read", run->promised_blocks);
	machine_stop(machine);
	free(run);
}

/* Each seed is five trials. */
TEST_SEEDS(disks_stand_alone_after_any_history, 12)
{
	run_trial(&(struct trial){seed, .no_checksums = seed % 2});
}

TEST_EACH(a_trial_fails_without_each_safeguard, 2)
{
	static const unsigned safeguards[] = {SAFEGUARD_RETENTION, SAFEGUARD_CATALOGUE_FLUSH};
	unsigned seed = 0;
	while (!unit_fails(run_trial, &(struct trial){seed, safeguards[row], .no_checksums = true}))
		EXPECT(++seed < 60);
}

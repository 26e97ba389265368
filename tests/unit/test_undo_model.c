/*
 * Random histories, with a picture of the whole tree now and then. An undo to the moment of a picture must give it
 * back, or else say that it could not. Files are only written as a whole, since overwrites and appends are not undone.
 */
#include "undo.h"

#include "base/text.h"
#include "format/format.h"
#include "fs/keep.h"

#include <stdio.h>

enum { STEPS = 150, PICTURES_MAX = STEPS, PATH_BYTES = 256, NAMES = 4 };

struct shown {
	char path[PATH_BYTES];
	uint64_t inode, size, digest;
	uint32_t mode, uid;
	struct timespec mtime;
};

struct picture {
	uint64_t moment;
	struct bytes files; /* of struct shown, by path */
};

struct story {
	struct machine *machine;
	struct dice dice;
	struct picture pictures[PICTURES_MAX + 1];
	unsigned count, restored;
	bool crowded; /* other data presses on what is kept */
};

static uint64_t digest_of(struct machine *machine, struct inode *inode)
{
	char text[SYMLINK_BYTES_MAX + 1] = {0};
	int length = fs_getxattr(machine->fs, inode, "user.mark", text, sizeof text);
	uint64_t digest = checksum_of(text, (size_t)MAX(length, 0), 0);
	if (S_ISLNK(inode->record.mode)) {
		EXPECT_OK(fs_readlink(machine->fs, inode, text));
		return checksum_of(text, strlen(text), digest);
	}
	uint64_t size = S_ISREG(inode->record.mode) ? inode->size : 0;
	uint8_t *data = allocate(size + 1);
	if (size)
		EXPECT_EQUAL(file_read(machine, inode, 0, size, data), size);
	digest = checksum_of(data, size, digest);
	free(data);
	return digest;
}

static int by_path(const void *one, const void *other)
{
	return strcmp(((const struct shown *)one)->path, ((const struct shown *)other)->path);
}

static void add_entries(struct machine *machine, const char *top, const char *path, struct bytes *files)
{
	char whole[2 * PATH_BYTES];
	struct inode *directory, *inode;
	struct entry_record entry;
	snprintf(whole, sizeof whole, "%s%s", top, path);
	EXPECT_OK(path_find(machine, whole, &directory));
	for (uint64_t cookie = FIRST_COOKIE - 1; !fs_readdir(machine->fs, directory, &cookie, &entry);) {
		EXPECT_OK(fs_lookup(machine->fs, directory, entry.name, &inode));
		const struct inode_record *record = &inode->record;
		struct shown shown = {"",
				      inode->number,
				      S_ISREG(record->mode) ? inode->size : 0,
				      digest_of(machine, inode),
				      record->mode,
				      record->uid,
				      S_ISDIR(record->mode) ? (struct timespec){0} : record->mtime};
		EXPECT(snprintf(shown.path, sizeof shown.path, "%s/%s", path, entry.name) < PATH_BYTES);
		bytes_append(files, &shown, sizeof shown);
		inode_put(&machine->fs->meta, inode);
	}
	inode_put(&machine->fs->meta, directory);
}

static struct bytes look(struct machine *machine, const char *top)
{
	struct bytes files = {0};
	add_entries(machine, top, "", &files);
	for (size_t index = 0; index < ARRAY_COUNT(struct shown, &files); index++) {
		struct shown shown = *ARRAY_AT(struct shown, &files, index);
		if (S_ISDIR(shown.mode))
			add_entries(machine, top, shown.path, &files);
	}
	ARRAY_SORT(struct shown, &files, by_path);
	return files;
}

static void expect_same(const struct bytes *expected, const struct bytes *found)
{
	size_t count = ARRAY_COUNT(struct shown, expected), found_count = ARRAY_COUNT(struct shown, found);
	for (size_t index = 0; index < MIN(count, found_count); index++) {
		const struct shown *old = ARRAY_AT(struct shown, expected, index),
				   *new = ARRAY_AT(struct shown, found, index);
		if (strcmp(old->path, new->path) != 0 || old->size != new->size || old->digest != new->digest ||
		    old->mode != new->mode || old->uid != new->uid || old->mtime.tv_sec != new->mtime.tv_sec ||
		    old->mtime.tv_nsec != new->mtime.tv_nsec)
			FAIL("%s (%o, %" PRIu64 " bytes) came back as %s (%o, %" PRIu64 " bytes)%s", old->path,
			     old->mode, old->size, new->path, new->mode, new->size,
			     old->digest == new->digest ? "" : " with other contents");
		for (size_t other = 0; other < index; other++)
			if ((ARRAY_AT(struct shown, expected, other)->inode == old->inode) !=
			    (ARRAY_AT(struct shown, found, other)->inode == new->inode))
				FAIL("the hard links of %s have changed", old->path);
	}
	EXPECT_EQUAL(found_count, count);
}

static void take_picture(struct story *story)
{
	EXPECT_OK(fs_sync(story->machine->fs));
	story->pictures[story->count++] = (struct picture){moment_now(story->machine), look(story->machine, "tree")};
}

static void choose_path(struct story *story, char path[PATH_BYTES])
{
	size_t length = (size_t)snprintf(path, PATH_BYTES, "tree");
	struct inode *inode;
	for (bool deeper = true; deeper;) {
		length += (size_t)snprintf(path + length, PATH_BYTES - length, "/%c",
					   (char)('a' + dice_below(&story->dice, NAMES)));
		if (path_find(story->machine, path, &inode))
			return;
		deeper = S_ISDIR(inode->record.mode) && length < 16 && !dice_one_in(&story->dice, 4);
		inode_put(&story->machine->fs->meta, inode);
	}
}

static uint64_t choose_size(struct story *story)
{
	static const uint64_t limits[] = {100, 20 * KIB, 400 * KIB, 3 * MIB};
	return dice_below(&story->dice, limits[dice_below(&story->dice, COUNT_OF(limits))]);
}

static void create(struct story *story, const char *path)
{
	static const uint32_t types[] = {S_IFREG, S_IFREG, S_IFREG, S_IFDIR, S_IFDIR, S_IFLNK, S_IFIFO};
	struct machine *machine = story->machine;
	uint64_t roll = dice_roll(&story->dice);
	struct new_node node = {types[roll % COUNT_OF(types)] | 0700 | (roll >> 8 & 077),
				.target = setting_print("%" PRIu64, roll).text};
	struct caller caller = {.uid = roll >> 16 & 3};
	struct inode *directory, *inode;
	const char *name;
	EXPECT_OK(path_parent(machine, path, &directory, &name));
	if (!fs_create(machine->fs, &caller, directory, name, &node, &inode)) {
		if (roll >> 20 & 1)
			EXPECT_OK(fs_setxattr(machine->fs, &caller, inode, "user.mark", &roll, sizeof roll, 0));
		if (S_ISREG(node.mode))
			file_make(machine, path, roll | 1, choose_size(story));
		inode_put(&machine->fs->meta, inode);
	}
	inode_put(&machine->fs->meta, directory);
}

/* Cuts some or all of the file off, and then writes more. */
static void rewrite(struct story *story, const char *path)
{
	struct machine *machine = story->machine;
	struct inode *inode;
	if (path_find(machine, path, &inode))
		return;
	if (S_ISREG(inode->record.mode) && inode->size) {
		uint64_t size = dice_one_in(&story->dice, 2) ? 0 : dice_below(&story->dice, inode->size);
		EXPECT_OK(fs_truncate(machine->fs, inode, size));
		fs_open(machine->fs, inode, true);
		pattern_write(machine, inode, dice_roll(&story->dice) | 1, size, choose_size(story));
		fs_close(machine->fs, inode, true);
	}
	inode_put(&machine->fs->meta, inode);
}

static void remove_tree(struct machine *machine, const char *path)
{
	char whole[2 * PATH_BYTES];
	if (path_remove(machine, path) != -ENOTEMPTY)
		return;
	struct bytes files = look(machine, path);
	for (size_t index = ARRAY_COUNT(struct shown, &files); index--;) {
		snprintf(whole, sizeof whole, "%s%s", path, ARRAY_AT(struct shown, &files, index)->path);
		EXPECT_OK(path_remove(machine, whole));
	}
	EXPECT_OK(path_remove(machine, path));
	bytes_free(&files);
}

static void change(struct story *story)
{
	char path[PATH_BYTES], other[PATH_BYTES];
	choose_path(story, path);
	choose_path(story, other);
	uint64_t roll = dice_below(&story->dice, 12);
	int result = 0;
	if (roll < 5)
		create(story, path);
	else if (roll < 7)
		rewrite(story, path);
	else if (roll < 8)
		remove_tree(story->machine, path);
	else if (roll < 9)
		result = path_link(story->machine, path, other);
	else
		result = path_rename(story->machine, path, other, roll == 9 ? RENAME_EXCHANGE : 0);
	EXPECT(result != -ENOSPC && result != -EIO && result != -EUCLEAN);
}

/* Takes all the room that `df` shows, or a part, for a moment. */
static void press(struct story *story)
{
	struct machine *machine = story->machine;
	struct statvfs room;
	fs_statfs_for(machine->fs, MAX(machine->plan.copies, 1), &room);
	uint64_t bytes = room.f_bavail * BLOCK_BYTES;
	bytes -= MIN(bytes, MIB + dice_below(&story->dice, 12 * MIB));
	file_make(machine, "other/filler", 0, bytes);
	EXPECT_OK(path_remove(machine, "other/filler"));
}

static void go_back(struct story *story)
{
	struct machine *machine = story->machine;
	const struct picture *picture =
		&story->pictures[story->count - 1 -
				 dice_below(&story->dice, MIN(story->count, story->crowded ? 4 : 99))];
	bool copies = dice_one_in(&story->dice, 3);
	struct undo_request request = {
		.moment = picture->moment, .into = copies ? number_of(machine, "other") : 0, .dry_run = true};
	struct bytes before = look(machine, "tree");
	EXPECT_OK(undo_run(machine, undo_restore_start, "tree", request).result);
	struct bytes after = look(machine, "tree");
	expect_same(&before, &after);
	bytes_free(&after);
	request.dry_run = false;
	struct undo_outcome outcome = undo_run(machine, undo_restore_start, "tree", request);
	EXPECT_OK(outcome.result);
	EXPECT_EQUAL(outcome.problems, story->crowded ? outcome.totals.events[UNDO_FORGOTTEN] : 0);
	after = look(machine, copies ? "other/tree" : "tree");
	if (!outcome.problems)
		expect_same(&picture->files, &after);
	story->restored += !outcome.problems;
	bytes_free(&after);
	if (copies) {
		after = look(machine, "tree");
		expect_same(&before, &after);
		bytes_free(&after);
		remove_tree(machine, "other/tree");
	}
	bytes_free(&before);
}

/* The power fails amid some changes, and perhaps amid an undo. */
static void cut_power(struct story *story)
{
	struct machine *machine = story->machine;
	struct job_watch watch = {0};
	for (uint64_t count = dice_below(&story->dice, 4); count--;)
		change(story);
	if (dice_one_in(&story->dice, 2)) {
		struct undo_request request = {ROOT_INODE, text_copy("tree"), true,
					       .moment =
						       story->pictures[dice_below(&story->dice, story->count)].moment};
		EXPECT_OK(job_submit(undo_restore_start(machine->fs, &request), &watch));
	}
	runtime_pause(machine->runtime, (nanos)dice_below(&story->dice, 20000) * MICROSECOND);
	for (unsigned disk = 0; disk < machine->disk_count; disk++)
		if (dice_one_in(&story->dice, 2))
			(void)!store_sync(&machine->fs->store, machine->fs->store.committed);
	job_unwatch(&watch); /* that only tells the undo to stop */
	machine_crash(machine);
	machine_expect_sound(machine);
	machine_mount(machine);
}

static void tell(unsigned seed, bool crowded)
{
	struct story *story = allocate(sizeof *story);
	unsigned disks = seed % 3 + 1;
	struct plan plan = {seed,
			    disks,
			    crowded ? 96 * MIB : 2 * GIB,
			    .copies = disks == 3 ? 2 : 1,
			    .keep_seconds = WEEK,
			    .node_bytes = NODE_BYTES_MIN,
			    .table_bytes = 64 * KIB,
			    .shuffle = true};
	struct machine *machine = machine_start(plan);
	*story = (struct story){machine, {seed}, .crowded = crowded};
	EXPECT_OK(path_create(machine, "tree", S_IFDIR | 0755));
	EXPECT_OK(path_create(machine, "other", S_IFDIR | 0755));
	keep_set(machine, "other", "keep=off");
	take_picture(story);
	for (unsigned step = 0; step < STEPS; step++) {
		uint64_t roll = dice_below(&story->dice, 30);
		if (roll < 3)
			go_back(story);
		else if (roll < 4)
			cut_power(story);
		else if (roll < 6 && crowded)
			press(story);
		else
			change(story);
		/* What lasts less than a minute need not be kept. */
		if (roll < 4 || dice_one_in(&story->dice, 3)) {
			take_picture(story);
			runtime_pause(machine->runtime, (BRIEF_LIFE_SECONDS + 1) * SECOND);
		}
	}
	EXPECT(story->restored);
	struct undo_outcome kept = undo_run(machine, undo_list_start, "", (struct undo_request){0});
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_BETWEEN(kept.totals.inodes, 0, machine->fs->meta.past.totals.inodes);
	EXPECT_OK(undo_run(machine, undo_purge_start, "", (struct undo_request){0}).result);
	EXPECT_EQUAL(machine->fs->meta.past.totals.inodes, 0);
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
	for (unsigned index = 0; index < story->count; index++)
		bytes_free(&story->pictures[index].files);
	free(story);
}

TEST_SEEDS(an_undo_gives_back_any_earlier_tree, 12)
{
	tell(seed, false);
}

TEST_SEEDS(on_a_full_volume_an_undo_is_exact_or_says_that_it_is_not, 12)
{
	tell(seed, true);
}

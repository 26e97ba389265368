#include "tamper.h"

#include "format/decoy.h"

#include "place/groups.h"

#include <stdio.h>

enum { EXERCISE_INODES_MAX = 400, EXERCISE_READS_MAX = 16 };

static void fill_target(char target[SYMLINK_BYTES_MAX + 1])
{
	memset(target, 't', SAMPLE_TARGET_BYTES);
	target[SAMPLE_TARGET_BYTES] = '\0';
}

static void make_link(struct machine *machine)
{
	char target[SYMLINK_BYTES_MAX + 1];
	struct inode *root, *link;
	fill_target(target);
	EXPECT_OK(inode_get(&machine->fs->meta, ROOT_INODE, &root));
	EXPECT_OK(fs_create(machine->fs, &machine->caller, root, "link",
			    &(struct new_node){S_IFLNK | 0777, .target = target}, &link));
	inode_put(&machine->fs->meta, link);
	inode_put(&machine->fs->meta, root);
}

static uint64_t make_group(struct machine *machine)
{
	struct inode *members[] = {file_open(machine, "left"), file_open(machine, "right")};
	EXPECT_OK(group_form(&machine->fs->placer, members, 2, 4, false));
	uint64_t group = members[0]->record.group;
	for (unsigned index = 0; index < 2; index++) {
		pattern_write(machine, members[index], TAG_LEFT + index, 0, SAMPLE_FILE_BYTES);
		file_close(machine, members[index]);
	}
	return group;
}

static void make_extras(struct machine *machine)
{
	uint8_t note[SAMPLE_XATTR_BYTES];
	struct inode *inode = file_open(machine, "a");
	pattern_fill(note, TAG_A, 0, sizeof(note));
	EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, inode, "user.note", note, sizeof(note), 0));
	file_close(machine, inode);
	inode = file_open(machine, "reserved");
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, MIB));
	file_close(machine, inode);
	EXPECT_OK(path_link(machine, "b", "dir/hard"));
	EXPECT_OK(path_create(machine, "dir/fifo", S_IFIFO | 0644));
}

struct path {
	char text[32];
};

static struct path many_path(unsigned index)
{
	struct path path;
	(void)snprintf(path.text, sizeof(path.text), "many/file-%u", index);
	return path;
}

struct machine *sample_create(struct plan plan, struct sample *sample)
{
	plan.disk_bytes = DEVICE_BYTES_MIN;
	plan.node_bytes = NODE_BYTES_MIN;
	struct machine *machine = machine_start(plan);
	file_make(machine, "a", TAG_A, SAMPLE_FILE_BYTES);
	file_make(machine, "b", TAG_B, SAMPLE_FILE_BYTES);
	EXPECT_OK(path_create(machine, "dir", S_IFDIR | 0755));
	EXPECT_OK(path_create(machine, "dir/sub", S_IFDIR | 0755));
	file_make(machine, "dir/sub/deep", TAG_DEEP, 5000);
	EXPECT_OK(path_create(machine, "many", S_IFDIR | 0755));
	for (unsigned index = 0; index < SAMPLE_MANY; index++)
		file_make(machine, many_path(index).text, TAG_MANY + index, 100 + index);
	make_link(machine);
	make_extras(machine);
	uint64_t group = make_group(machine);
	*sample = (struct sample){.a = number_of(machine, "a"),
				  .b = number_of(machine, "b"),
				  .dir = number_of(machine, "dir"),
				  .sub = number_of(machine, "dir/sub"),
				  .deep = number_of(machine, "dir/sub/deep"),
				  .link = number_of(machine, "link"),
				  .left = number_of(machine, "left"),
				  .right = number_of(machine, "right"),
				  .reserved = number_of(machine, "reserved"),
				  .many = number_of(machine, "many"),
				  .group = group};
	machine_unmount(machine);
	return machine;
}

void sample_expect_many(struct machine *machine)
{
	for (unsigned index = 0; index < SAMPLE_MANY; index++)
		file_expect(machine, many_path(index).text, TAG_MANY + index, 100 + index);
}

static void expect_link_and_note(struct machine *machine)
{
	char target[SYMLINK_BYTES_MAX + 1], expected[SYMLINK_BYTES_MAX + 1];
	struct inode *inode;
	fill_target(expected);
	EXPECT_OK(path_find(machine, "link", &inode));
	EXPECT(fs_readlink(machine->fs, inode, target) >= 0 && !strcmp(target, expected));
	inode_put(&machine->fs->meta, inode);
	pattern_fill(expected, TAG_A, 0, SAMPLE_XATTR_BYTES);
	EXPECT_OK(path_find(machine, "a", &inode));
	EXPECT_EQUAL(fs_getxattr(machine->fs, inode, "user.note", target, sizeof(target)), SAMPLE_XATTR_BYTES);
	EXPECT(!memcmp(target, expected, SAMPLE_XATTR_BYTES));
	inode_put(&machine->fs->meta, inode);
}

void sample_expect(struct machine *machine)
{
	file_expect(machine, "a", TAG_A, SAMPLE_FILE_BYTES);
	file_expect(machine, "b", TAG_B, SAMPLE_FILE_BYTES);
	file_expect(machine, "dir/hard", TAG_B, SAMPLE_FILE_BYTES);
	file_expect(machine, "dir/sub/deep", TAG_DEEP, 5000);
	file_expect(machine, "left", TAG_LEFT, SAMPLE_FILE_BYTES);
	file_expect(machine, "right", TAG_RIGHT, SAMPLE_FILE_BYTES);
	file_expect(machine, "reserved", 0, MIB);
	expect_link_and_note(machine);
	sample_expect_many(machine);
}

bool verdict_names(const struct verdict *verdict, const char *name)
{
	size_t length = strlen(name);
	for (const char *at = verdict->names; *at; at = strchr(at, ' ') + 1)
		if (!strncmp(at, name, length) && at[length] == ' ')
			return true;
	return false;
}

static void note_problem(void *context, const char *name, const char *line)
{
	struct verdict *verdict = context;
	log_line("[%s] %s", name, line);
	verdict->digest = checksum_of(line, strlen(line), verdict->digest);
	if (!verdict_names(verdict, name))
		stpcpy(stpcpy(strchr(verdict->names, '\0'), name), " ");
}

struct verdict machine_check(struct machine *machine, struct check_settings settings)
{
	struct disk *disks[MACHINE_DISKS_MAX];
	struct verdict verdict = {0};
	unsigned count = machine_open_disks(machine, disks);
	settings.report = note_problem;
	settings.context = &verdict;
	if (!settings.memory_bytes && machine->plan.seed % 2)
		settings.memory_bytes = CHECK_MEMORY_TINY;
	verdict.status = check_volume(machine->runtime, disks, count, &settings, &verdict.result, &verdict.error);
	for (unsigned index = 0; index < count; index++)
		disks[index]->close(disks[index]);
	return verdict;
}

void machine_expect_clean(struct machine *machine)
{
	struct verdict verdict = machine_check(machine, (struct check_settings){0});
	if (verdict.status || verdict.result.found)
		FAIL("not clean: %s%s%s", verdict.error.text, verdict.names, verdict.result.first);
}

static struct timespec stopped_clock(struct runtime *runtime)
{
	return (struct timespec){1};
}

/* Returns a digest of the lines, and of all items afterwards. The machine's dice stay as they are. */
static uint64_t repair_a_copy(struct machine *machine, uint64_t memory_bytes)
{
	struct dice dice = machine->dice;
	struct machine *copy = machine_copy(machine);
	machine->dice = dice;
	copy->runtime->wall_time = stopped_clock;
	struct verdict verdict =
		machine_check(copy, (struct check_settings){.repair = true, .memory_bytes = memory_bytes});
	EXPECT(!verdict.status && !verdict.result.left);
	EXPECT(!verdict.result.spilled_bytes || memory_bytes < CHECK_MEMORY_DEFAULT);
	EXPECT(verdict.result.spilled_bytes || memory_bytes > CHECK_MEMORY_TINY || verdict.result.inodes < SAMPLE_MANY);
	struct tamper *tamper = tamper_open(copy);
	struct item item;
	for (struct key next = KEY_FIRST; !store_next(&tamper->store, next, KEY_LAST, &item);
	     next = key_after(item.key))
		verdict.digest = checksum_of(&item, offsetof(struct item, value) + item.length, verdict.digest);
	tamper_close(tamper);
	machine_stop(copy);
	return verdict.digest;
}

void machine_expect_same_repair(struct machine *machine)
{
	EXPECT_EQUAL(repair_a_copy(machine, CHECK_MEMORY_TINY), repair_a_copy(machine, CHECK_MEMORY_DEFAULT));
}

static unsigned read_contents(struct machine *machine, struct inode *inode)
{
	static char buffer[256 * KIB];
	struct fs *fs = machine->fs;
	int64_t result = fs_listxattr(fs, &machine->caller, inode, buffer, XATTR_BYTES_MAX);
	unsigned failures = result < 0;
	for (const char *name = buffer; name < buffer + MAX(result, 0); name += strlen(name) + 1)
		failures += fs_getxattr(fs, inode, name, buffer + XATTR_BYTES_MAX, XATTR_BYTES_MAX) < 0;
	if (S_ISLNK(inode->record.mode))
		failures += fs_readlink(fs, inode, buffer) < 0;
	if (!S_ISREG(inode->record.mode))
		return failures;
	fs_open(fs, inode, false);
	for (uint64_t reads = 0; reads < EXERCISE_READS_MAX && reads * sizeof(buffer) < inode->size; reads++)
		failures += file_read(machine, inode, reads * sizeof(buffer), sizeof(buffer), buffer) < 0;
	fs_close(fs, inode, false);
	return failures;
}

static unsigned read_directory(struct machine *machine, struct inode *directory, struct bytes *pending)
{
	struct entry_record entry;
	unsigned failures = 0;
	int result;
	for (uint64_t cookie = FIRST_COOKIE - 1; !(result = fs_readdir(machine->fs, directory, &cookie, &entry));) {
		struct inode *child;
		if (fs_lookup(machine->fs, directory, entry.name, &child)) {
			failures++;
			continue;
		}
		bytes_append(pending, &child->number, sizeof(child->number));
		inode_put(&machine->fs->meta, child);
	}
	return failures + (result != -ENOENT);
}

static unsigned read_everything(struct machine *machine)
{
	struct bytes pending = {0};
	unsigned failures = 0;
	bytes_append(&pending, &(uint64_t){ROOT_INODE}, sizeof(uint64_t));
	for (size_t index = 0; index < MIN(pending.length / sizeof(uint64_t), (size_t)EXERCISE_INODES_MAX); index++) {
		struct inode *inode;
		if (inode_get(&machine->fs->meta, ((uint64_t *)(void *)pending.data)[index], &inode)) {
			failures++;
			continue;
		}
		failures += read_contents(machine, inode);
		if (S_ISDIR(inode->record.mode))
			failures += read_directory(machine, inode, &pending);
		inode_put(&machine->fs->meta, inode);
	}
	bytes_free(&pending);
	return failures;
}

/* Damage may have taken the file, or changed its type. */
static unsigned change_file(struct machine *machine, const char *path)
{
	static const uint8_t bytes[3 * BLOCK_BYTES] = {1};
	struct inode *inode;
	unsigned failures = 0;
	int result = path_find(machine, path, &inode);
	if (result)
		return result != -ENOENT;
	if (S_ISREG(inode->record.mode)) {
		fs_open(machine->fs, inode, true);
		failures += file_write(machine, inode, 1000, sizeof(bytes), bytes) < 0;
		failures += file_write(machine, inode, SAMPLE_FILE_BYTES, sizeof(bytes), bytes) < 0;
		failures += fs_fsync(machine->fs, inode) < 0;
		failures += fs_truncate(machine->fs, inode, 9000) < 0;
		fs_close(machine->fs, inode, true);
	}
	inode_put(&machine->fs->meta, inode);
	return failures;
}

unsigned machine_exercise(struct machine *machine)
{
	static const char *const changed[] = {"new", "a", "left", "reserved"};
	static const char *const removed[] = {"b", "dir/hard", "right", "link"};
	if (machine_try_mount(machine))
		return 1;
	unsigned failures = read_everything(machine);
	int result = path_create(machine, "new", S_IFREG | 0644);
	failures += result && result != -EEXIST;
	for (size_t index = 0; index < COUNT_OF(changed); index++)
		failures += change_file(machine, changed[index]);
	for (size_t index = 0; index < COUNT_OF(removed); index++) {
		result = path_remove(machine, removed[index]);
		failures += result && result != -ENOENT && result != -ENOTDIR && result != -ENOTEMPTY;
	}
	fs_finish_deletions(machine->fs);
	return failures + (machine_try_unmount(machine) != 0);
}

struct tamper *tamper_open(struct machine *machine)
{
	struct disk *disks[MACHINE_DISKS_MAX];
	struct tamper *tamper = allocate(sizeof(*tamper));
	unsigned count = machine_open_disks(machine, disks);
	tamper->machine = machine;
	EXPECT_OK(store_open(&tamper->store, machine->runtime, disks, count,
			     &(struct store_settings){.sched = &machine->options.sched}, &machine->error));
	EXPECT_OK(store_begin_writing(&tamper->store));
	return tamper;
}

void tamper_close(struct tamper *tamper)
{
	EXPECT_OK(store_close(&tamper->store));
	free(tamper);
}

struct item tamper_get(struct tamper *tamper, enum item_type type, uint64_t id, uint64_t offset)
{
	struct item item;
	EXPECT_OK(store_seek(&tamper->store, type, id, offset, &item));
	return item;
}

void tamper_put(struct tamper *tamper, const struct item *item)
{
	struct txn txn = {0};
	EXPECT_OK(store_pace(&tamper->store));
	txn_put(&txn, item->key, item->value, item->length);
	store_commit(&tamper->store, &txn);
}

void tamper_delete(struct tamper *tamper, struct key key)
{
	struct txn txn = {0};
	EXPECT_OK(store_pace(&tamper->store));
	txn_delete(&txn, key);
	store_commit(&tamper->store, &txn);
}

struct label peek_label(struct machine *machine)
{
	uint8_t block[BLOCK_BYTES];
	struct label label;
	medium_peek(machine->media[0], 0, block);
	EXPECT_OK(label_decode(&label, block));
	return label;
}

struct checkpoint peek_checkpoint(struct machine *machine)
{
	uint8_t block[BLOCK_BYTES];
	struct label label = peek_label(machine);
	struct checkpoint checkpoint;
	medium_peek(machine->media[0], label_slot_block(&label, 0), block);
	EXPECT_OK(checkpoint_decode(&checkpoint, &label, block, sizeof(block)));
	return checkpoint;
}

/* The stamps of older versions have no lineage. */
static void strip_lineage(struct medium *medium)
{
	uint8_t block[BLOCK_BYTES], member[UUID_BYTES];
	struct stamp stamp;
	for (uint64_t at = STAMP_BLOCK; at < STAMP_BLOCK + 2; at++) {
		medium_peek(medium, at, block);
		EXPECT_OK(stamp_decode(memcpy(member, block, UUID_BYTES), &stamp, block));
		stamp_encode(member, &(struct stamp){stamp.generation}, block);
		medium_poke(medium, at, block);
	}
}

void poke_checkpoint(struct machine *machine, const struct checkpoint *checkpoint)
{
	struct label label = peek_label(machine);
	struct bytes encoded = {0};
	checkpoint_encode(checkpoint, &encoded);
	for (unsigned disk = 0; disk < machine->disk_count && checkpoint->version < 3; disk++)
		strip_lineage(machine->media[disk]);
	for (unsigned mirror = 0; mirror < MIN(machine->disk_count, (unsigned)MIRRORS_DEFAULT); mirror++)
		for (unsigned slot = 0; slot < 2; slot++)
			for (uint64_t block = 0; block < BLOCKS_IN(encoded.length); block++)
				medium_poke(machine->media[mirror], label_slot_block(&label, slot) + block,
					    encoded.data + block * BLOCK_BYTES);
	bytes_free(&encoded);
}

void make_version(struct machine *machine, uint32_t version)
{
	struct checkpoint checkpoint = peek_checkpoint(machine);
	checkpoint.version = version;
	checkpoint.duplicated &= version > 1;
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
	for (unsigned i = 0; i < machine->disk_count; i++) {
		uint8_t bytes[BLOCK_BYTES];
		struct label label;
		medium_peek(machine->media[i], 0, bytes);
		EXPECT_OK(label_decode(&label, bytes));
		label.version = version;
		label_encode(&label, bytes);
		medium_poke(machine->media[i], 0, bytes);
		medium_poke(machine->media[i], label.blocks - 1, bytes);
	}
}

void wipe_signature(struct medium *medium)
{
	enum { EXT_MAGIC_AT = DECOY_AT + 56 };
	uint8_t block[BLOCK_BYTES];
	medium_peek(medium, 0, block);
	memset(block + EXT_MAGIC_AT, 0, 2);
	medium_poke(medium, 0, block);
}

uint64_t peek_node_block(struct machine *machine, struct key key, unsigned level)
{
	struct checkpoint checkpoint = peek_checkpoint(machine);
	uint8_t node[NODE_BYTES_MIN];
	uint64_t block = checkpoint.zones[0].block[0] + checkpoint.root.number;
	EXPECT(peek_label(machine).node_bytes == sizeof(node) && level < checkpoint.levels);
	for (unsigned at = checkpoint.levels - 1U; at > level; at--) {
		medium_peek(machine->media[0], block, node);
		unsigned index = node_search(node, key_after(key));
		uint32_t number = node_pointer_decode(node_item(node, index ? index - 1 : 0).value).number;
		EXPECT(number < checkpoint.zones[0].nodes);
		block = checkpoint.zones[0].block[0] + number;
	}
	checkpoint_free(&checkpoint);
	return block;
}

void destroy_block(struct medium *medium, uint64_t block)
{
	uint8_t bytes[BLOCK_BYTES];
	memset(bytes, 0xa5, sizeof(bytes));
	medium_poke(medium, block, bytes);
}

void destroy_node(struct machine *machine, uint64_t block)
{
	struct checkpoint checkpoint = peek_checkpoint(machine);
	const uint64_t *starts = checkpoint.zones[0].block;
	for (unsigned copy = 0; copy < checkpoint_copy_count(&checkpoint); copy++)
		destroy_block(machine->media[checkpoint_copy_device(&checkpoint, copy)],
			      starts[copy] + block - starts[0]);
	checkpoint_free(&checkpoint);
}

#include "workload.h"

#include "place/bands.h"
#include "place/groups.h"
#include "write/move.h"

#include <fcntl.h>
#include <stdio.h>

/* An open regular file. It may lose its names while it is in use. */
struct handle {
	struct inode *inode;
	struct model_file *file;
};

static uint64_t below(struct workload *workload, uint64_t limit)
{
	return dice_below(&workload->dice, limit);
}

/* The death of an SSD is no excuse for a failure. */
static bool a_disk_is_dead(const struct workload *workload)
{
	for (unsigned i = 0; i < workload->machine->disk_count && !workload->redundant; i++) {
		const struct medium *medium = workload->machine->media[i];
		if (medium && medium->dead && !medium->solid_state)
			return true;
	}
	return false;
}

enum outcome { DONE, REFUSED, UNKNOWN };

static enum outcome judge(struct workload *workload, const char *what, int64_t result, bool adds)
{
	if (result == -ENOSPC && adds && workload->may_fill) {
		workload->refusals++;
		return REFUSED;
	}
	if (result < 0 && !a_disk_is_dead(workload))
		FAIL("%s failed: %s", what, strerror((int)-result));
	workload->stopped |= result < 0;
	return workload->stopped ? UNKNOWN : DONE;
}

/* Names and attributes. Each of these holds `naming`, and changes its own copy of the current state. */

static void conclude(struct workload *workload, const char *what, int result, bool adds)
{
	log_line("test: %s gave %d; state %u", what, result, workload->model.done + 1);
	enum outcome outcome = judge(workload, what, result, adds);
	if (outcome == DONE)
		model_state_done(&workload->model);
	else if (outcome == REFUSED)
		model_state_refused(&workload->model);
}

static void create(struct workload *workload, struct model_state *state, unsigned at)
{
	static const uint32_t rare_modes[] = {S_IFDIR | 0755, S_IFLNK | 0777};
	struct machine *machine = workload->machine;
	struct caller caller = {.uid = model_add_file(&workload->model)};
	char target[SYMLINK_BYTES_MAX + 1];
	snprintf(target, sizeof target, "%0*u", (int)below(workload, 3000), caller.uid);
	struct new_node node = {.mode = below(workload, 6) ? S_IFREG | 0644 : rare_modes[below(workload, 2)]};
	node.target = S_ISLNK(node.mode) ? target : NULL;
	state->entries[at] = (struct model_entry){caller.uid, node.mode};
	model_enter_state(&workload->model, state);

	char path[PATH_BYTES];
	const char *name;
	struct inode *directory;
	struct inode *inode;
	int result = path_parent(machine, model_path(at, path), &directory, &name);
	if (!result)
		result = fs_create(machine->fs, &caller, directory, name, &node, &inode);
	if (!result)
		inode_put(&machine->fs->meta, inode);
	inode_put(&machine->fs->meta, directory);
	conclude(workload, "create", result, true);
}

static void remove_entry(struct workload *workload, struct model_state *state, unsigned at)
{
	char path[PATH_BYTES];
	state->entries[at] = (struct model_entry){0};
	model_enter_state(&workload->model, state);
	conclude(workload, "remove", path_remove(workload->machine, model_path(at, path)), false);
}

static void rename_or_link(struct workload *workload, struct model_state *state, unsigned at)
{
	unsigned to = (unsigned)below(workload, ENTRIES);
	struct model_entry source = state->entries[at];
	struct model_entry target = state->entries[to];
	if (source.id == target.id)
		return;
	bool links = !target.id && !S_ISDIR(source.mode) && below(workload, 2);
	bool exchanges = target.id && (S_ISDIR(source.mode) != S_ISDIR(target.mode) || !below(workload, 4));
	if (target.id && !exchanges)
		source.floor = model_file(&workload->model, source.id)->done;
	state->entries[to] = source;
	if (!links)
		state->entries[at] = exchanges ? target : (struct model_entry){0};
	model_enter_state(&workload->model, state);
	char from_path[PATH_BYTES];
	char to_path[PATH_BYTES];
	model_path(at, from_path);
	model_path(to, to_path);
	if (links)
		conclude(workload, "link", path_link(workload->machine, from_path, to_path), true);
	else
		conclude(workload, "rename",
			 path_rename(workload->machine, from_path, to_path, exchanges ? RENAME_EXCHANGE : 0),
			 !target.id);
}

static int set_attribute(struct machine *machine, struct inode *inode, const struct model_entry *entry, unsigned which)
{
	if (which == XATTRS)
		return fs_setattr(machine->fs, inode, &(struct stat){.st_mode = entry->mode}, SET_MODE);
	uint32_t tag = entry->xattrs[which];
	if (!tag)
		return fs_removexattr(machine->fs, &machine->caller, inode, model_xattrs[which]);
	uint8_t value[XATTR_BYTES_MAX];
	pattern_fill(value, tag, 0, model_xattr_bytes(tag));
	return fs_setxattr(machine->fs, &machine->caller, inode, model_xattrs[which], value, model_xattr_bytes(tag), 0);
}

static void change_attribute(struct workload *workload, struct model_state *state, unsigned at)
{
	struct model_entry entry = state->entries[at];
	unsigned which = (unsigned)below(workload, XATTRS + 1);
	if (S_ISLNK(entry.mode))
		return;
	if (which == XATTRS)
		entry.mode ^= 1 + (uint32_t)below(workload, 0777);
	else
		entry.xattrs[which] =
			entry.xattrs[which] && below(workload, 2) ? 0 : 1 + (uint32_t)below(workload, GIB);
	for (unsigned i = 0; i < ENTRIES; i++)
		if (state->entries[i].id == entry.id) {
			entry.floor = state->entries[i].floor;
			state->entries[i] = entry;
		}
	model_enter_state(&workload->model, state);
	char path[PATH_BYTES];
	struct inode *inode;
	int result = path_find(workload->machine, model_path(at, path), &inode);
	if (!result)
		result = set_attribute(workload->machine, inode, &entry, which);
	inode_put(&workload->machine->fs->meta, inode);
	conclude(workload, "changing an attribute", result, which < XATTRS && entry.xattrs[which]);
}

static void change_names(struct workload *workload)
{
	static void (*const changes[])(struct workload *, struct model_state *, unsigned) = {
		remove_entry, rename_or_link, rename_or_link, change_attribute, change_attribute};
	mutex_lock(workload->machine->runtime, &workload->model.naming);
	struct model_state state = *model_current(&workload->model);
	unsigned at = (unsigned)below(workload, ENTRIES);
	if (!workload->stopped)
		(state.entries[at].id ? changes[below(workload, COUNT_OF(changes))] : create)(workload, &state, at);
	mutex_unlock(workload->machine->runtime, &workload->model.naming);
}

/* Contents. Each of these holds the file's `changing`. */

/* Mostly small, so that changes meet each other, and often on the edge of a block. */
static uint64_t pick_bytes(struct workload *workload)
{
	static const uint64_t limits[] = {100, 3000, 3000, 9000, 20000, 70000, 70000, 200000};
	uint64_t bytes = below(workload, below(workload, 30) ? limits[below(workload, COUNT_OF(limits))] : MIB);
	return below(workload, 3) ? bytes : round_down(bytes, BLOCK_BYTES);
}

static struct model_change pick_range(struct workload *workload, const struct model_file *file)
{
	uint64_t size = file->current_bytes.length;
	uint64_t offsets[] = {size, below(workload, size + 1), pick_bytes(workload), size + pick_bytes(workload) / 4};
	uint64_t offset = MIN(offsets[below(workload, COUNT_OF(offsets))], MODEL_FILE_BYTES_MAX - MIB);
	uint64_t length = pick_bytes(workload);
	return (struct model_change){offset, MAX(length, 1), 0, size};
}

/* Only a write to a hole may be refused. Nobody else makes one in this file meanwhile. */
static uint64_t bytes_before_hole(struct workload *workload, struct handle *handle, uint64_t offset)
{
	struct copies copies;
	uint64_t next = BLOCKS_IN(offset);
	while (!copies_find(&workload->machine->fs->meta, handle->inode, next, END_OF_FILE, &copies) && copies.maps)
		next = copies.end;
	return next * BLOCK_BYTES - MIN(offset, next * BLOCK_BYTES);
}

static void write_range(struct workload *workload, struct handle *handle, struct model_change change)
{
	uint64_t size = change.size;
	change.tag = dice_roll(&workload->dice);
	change.size = MAX(size, change.offset + change.length);
	uint8_t *bytes = reallocate(NULL, change.length);
	pattern_fill(bytes, change.tag, change.offset, change.length);
	model_enter_change(handle->file, change, workload->machine->runtime);
	log_line("test: inode %" PRIu64 ": write %" PRIu64 "+%" PRIu64, handle->inode->number, change.offset,
		 change.length);
	uint64_t owned = workload->may_fill ? bytes_before_hole(workload, handle, change.offset) : 0;
	int64_t result = file_write(workload->machine, handle->inode, change.offset, change.length, bytes);
	free(bytes);
	if (result > 0 && result < (int64_t)change.length)
		judge(workload, "the rest of a write", -ENOSPC, (uint64_t)result >= owned);
	if (judge(workload, "write", result, !owned) == UNKNOWN)
		return;
	change.length = (uint64_t)MAX(result, 0);
	change.size = change.length ? MAX(size, change.offset + change.length) : size;
	model_change_done(handle->file, change);
}

static void write_some(struct workload *workload, struct handle *handle)
{
	write_range(workload, handle, pick_range(workload, handle->file));
}

static void truncate_to(struct workload *workload, struct handle *handle, uint64_t size)
{
	struct model_change change = {size, MODEL_FILE_BYTES_MAX, 0, size};
	uint64_t old_size = handle->file->current_bytes.length;
	model_enter_change(handle->file, change, workload->machine->runtime);
	log_line("test: inode %" PRIu64 ": truncate to %" PRIu64, handle->inode->number, size);
	int result = fs_setattr(workload->machine->fs, handle->inode, &(struct stat){.st_size = (off_t)size}, SET_SIZE);
	enum outcome outcome = judge(workload, "truncate", result, size > old_size);
	if (outcome != UNKNOWN)
		model_change_done(handle->file, outcome == DONE ? change : (struct model_change){.size = old_size});
}

static void truncate_some(struct workload *workload, struct handle *handle)
{
	truncate_to(workload, handle, below(workload, 5) ? pick_range(workload, handle->file).offset : 0);
}

static void allocate_some(struct workload *workload, struct handle *handle)
{
	static const int modes[] = {0,
				    FALLOC_FL_KEEP_SIZE,
				    FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				    FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				    FALLOC_FL_ZERO_RANGE,
				    FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE};
	int mode = modes[below(workload, COUNT_OF(modes))];
	struct model_change range = pick_range(workload, handle->file);
	struct model_change change = range;
	if (!(mode & FALLOC_FL_KEEP_SIZE))
		change.size = MAX(range.size, range.offset + range.length);
	if (!(mode & ~FALLOC_FL_KEEP_SIZE))
		change.length = 0;
	model_enter_change(handle->file, change, workload->machine->runtime);
	log_line("test: inode %" PRIu64 ": fallocate %#x %" PRIu64 "+%" PRIu64, handle->inode->number, mode,
		 range.offset, range.length);
	int result = fs_fallocate(workload->machine->fs, handle->inode, mode, range.offset, range.length);
	enum outcome outcome = judge(workload, "fallocate", result, true);
	if (outcome == DONE) {
		model_change_done(handle->file, change);
	} else if (outcome == REFUSED) {
		/* Any part of it may have been done, so cut that off. */
		truncate_to(workload, handle, MIN(range.offset, range.size));
	}
}

static void read_some(struct workload *workload, struct handle *handle)
{
	struct model_change range = pick_range(workload, handle->file);
	uint64_t offset = below(workload, range.size + 1);
	uint8_t *bytes = reallocate(NULL, range.length);
	int64_t result = file_read(workload->machine, handle->inode, offset, range.length, bytes);
	if (judge(workload, "read", result, false) == DONE && !a_disk_is_dead(workload)) {
		EXPECT_EQUAL(handle->inode->size, range.size);
		EXPECT_EQUAL(result, MIN(range.length, range.size - offset));
		if (result && memcmp(bytes, handle->file->current_bytes.data + offset, (size_t)result) != 0)
			FAIL("inode %" PRIu64 " has wrong bytes in the %" PRId64 " from %" PRIu64,
			     handle->inode->number, result, offset);
	}
	free(bytes);
}

/* What follows changes no contents, and so runs beside anything. */

static void sync_file(struct workload *workload, struct handle *handle)
{
	uint32_t changes = handle->file->done;
	uint32_t state = handle->file->state;
	log_line("test: inode %" PRIu64 ": fsync", handle->inode->number);
	if (judge(workload, "fsync", fs_fsync(workload->machine->fs, handle->inode), false) != DONE)
		return;
	log_line("test: inode %" PRIu64 ": synced", handle->inode->number);
	model_file_synced(handle->file, changes);
	workload->model.synced = MAX(workload->model.synced, state);
}

static void write_little_and_sync(struct workload *workload, struct handle *handle)
{
	for (uint64_t count = 1 + below(workload, 3); count && !workload->stopped; count--) {
		struct model_change change = pick_range(workload, handle->file);
		change.length = 1 + below(workload, 5000);
		write_range(workload, handle, change);
		sync_file(workload, handle);
	}
}

static void read_racing(struct workload *workload, struct handle *handle)
{
	uint8_t *bytes = reallocate(NULL, MIB);
	judge(workload, "read", file_read(workload->machine, handle->inode, pick_bytes(workload), MIB, bytes), false);
	free(bytes);
}

static int hold_somewhere(struct machine *machine, struct dice *dice, struct extent *target)
{
	struct space *space = &machine->fs->space;
	struct search search = {.device = (unsigned)dice_below(dice, machine->disk_count),
				.blocks = target->length,
				.from_end = dice_one_in(dice, 3)};
	int result =
		space_device_is_set_aside(space, search.device) ? -ENOSPC : space_find(space, &search, &target->start);
	return result ? result : space_hold(space, target);
}

static int hold_in_group(struct placer *placer, struct inode *inode, struct extent *target)
{
	uint64_t end = MAX(extent_end(target), divide_up(inode->size, BLOCK_BYTES));
	struct place_request request = {
		.inode = inode, .logical = target->logical, .blocks = target->length, .copy = target->copy};
	int result = bands_place(placer, &request, end, target);
	target->copy = (uint8_t)request.copy;
	return result;
}

int move_somewhere(struct machine *machine, struct dice *dice, struct inode *inode, uint64_t logical, uint32_t count)
{
	struct fs *fs = machine->fs;
	count = MIN(count, move_blocks_max(&fs->writer));
	struct extent target = {.logical = logical, .length = count};
	if (inode->record.policy.more_copies)
		target.copy = (uint8_t)dice_below(dice, policy_copies(&inode->record.policy));
	static struct move_result unawaited;
	if (space_reserve(&fs->space, count, 1))
		return 0;
	int result = inode->record.group ? hold_in_group(&fs->placer, inode, &target)
					 : hold_somewhere(machine, dice, &target);
	space_unreserve(&fs->space, count, 1);
	if (!result && target.length)
		result = move_range(&fs->writer, inode, &target, MOVE_PLAIN,
				    dice_one_in(dice, 2) ? QUEUE_IDLE : QUEUE_LONG, &unawaited);
	return result == -ENOSPC ? 0 : result;
}

static void move_some(struct workload *workload, struct handle *handle)
{
	uint64_t logical = below(workload, 2) ? 0 : below(workload, BLOCKS_IN(handle->inode->size) + 1);
	uint32_t count = 1 + (uint32_t)BLOCKS_IN(2 * pick_bytes(workload));
	log_line("test: inode %" PRIu64 ": move blocks %" PRIu64 "+%u", handle->inode->number, logical, count);
	int result = move_somewhere(workload->machine, &workload->dice, handle->inode, logical, count);
	if (!result && below(workload, 2))
		result = writeback_flush(&workload->machine->fs->writer, handle->inode);
	judge(workload, "a move", result, false);
}

static bool open_any(struct workload *workload, struct handle *handle)
{
	struct machine *machine = workload->machine;
	*handle = (struct handle){0};
	mutex_lock(machine->runtime, &workload->model.naming);
	/* The first files get most of the work, so that tasks meet in them. */
	uint64_t first = below(workload, 2) ? 0 : below(workload, ENTRIES);
	for (unsigned i = 0; i < ENTRIES && !handle->file && !workload->stopped; i++) {
		unsigned at = (unsigned)(first + i) % ENTRIES;
		struct model_entry entry = model_current(&workload->model)->entries[at];
		char path[PATH_BYTES];
		if (!S_ISREG(entry.mode))
			continue;
		int result = path_find(machine, model_path(at, path), &handle->inode);
		judge(workload, "lookup", result, false);
		if (result)
			break;
		handle->file = model_file(&workload->model, entry.id);
		fs_remember(machine->fs, handle->inode);
		fs_open(machine->fs, handle->inode, true);
	}
	mutex_unlock(machine->runtime, &workload->model.naming);
	return handle->file != NULL;
}

static void form_group(struct workload *workload, struct handle *handle)
{
	struct fs *fs = workload->machine->fs;
	struct handle other;
	if (!open_any(workload, &other))
		return;
	struct inode *members[] = {handle->inode, other.inode};
	int result = fs_admit(fs, KIB, ADMIT_GROWTH);
	if (!result && other.inode != handle->inode)
		result = group_form(&fs->placer, members, COUNT_OF(members), 1 + (uint32_t)below(workload, 5), false);
	bool deleted = !handle->inode->record.links || !other.inode->record.links;
	judge(workload, "forming a group", result == -ENOENT && deleted ? 0 : result, true);
	file_close(workload->machine, other.inode);
}

static void use_file(struct workload *workload)
{
	static const struct {
		void (*run)(struct workload *, struct handle *);
		unsigned share; /* in 100 */
		bool alone;
	} uses[] = {
		{write_some, 30, true},	  {write_little_and_sync, 10, true},
		{truncate_some, 9, true}, {allocate_some, 11, true},
		{read_some, 9, true},	  {sync_file, 15, false},
		{read_racing, 5, false},  {move_some, 9, false},
		{form_group, 2, false},
	};
	struct runtime *runtime = workload->machine->runtime;
	struct handle handle;
	if (!open_any(workload, &handle))
		return;
	for (uint64_t count = 1 + below(workload, 4); count; count--) {
		size_t use = 0;
		for (uint64_t roll = below(workload, 100); roll >= uses[use].share; use++)
			roll -= uses[use].share;
		if (uses[use].alone)
			mutex_lock(runtime, &handle.file->changing);
		if (!workload->stopped)
			uses[use].run(workload, &handle);
		if (uses[use].alone)
			mutex_unlock(runtime, &handle.file->changing);
	}
	file_close(workload->machine, handle.inode);
}

/* The volume */

void workload_sync(struct workload *workload)
{
	struct volume_model *model = &workload->model;
	uint32_t state = model->done;
	uint32_t files = model_file_count(model);
	uint32_t *changes = allocate(files * sizeof *changes);
	for (uint32_t i = 0; i < files; i++)
		changes[i] = model_file(model, i + 1)->done;
	log_line("test: sync");
	if (judge(workload, "sync", fs_sync(workload->machine->fs), false) == DONE) {
		log_line("test: all synced");
		model->synced = MAX(model->synced, state);
		for (uint32_t i = 0; i < files; i++)
			model_file_synced(model_file(model, i + 1), changes[i]);
	}
	free(changes);
}

static void sync_directory(struct workload *workload)
{
	uint64_t directory = below(workload, DIRECTORIES);
	uint32_t state = workload->model.directory_states[directory];
	struct inode *inode;
	int result = path_find(workload->machine, model_directories[directory], &inode);
	if (!result)
		result = fs_fsync(workload->machine->fs, inode);
	inode_put(&workload->machine->fs->meta, inode);
	if (judge(workload, "fsync of a directory", result, false) == DONE)
		workload->model.synced = MAX(workload->model.synced, state);
}

static void checkpoint(struct workload *workload)
{
	judge(workload, "a checkpoint", store_checkpoint(&workload->machine->fs->store), false);
}

static void drop_caches(struct workload *workload)
{
	fs_drop_cache(workload->machine->fs);
	tree_drop_cache(&workload->machine->fs->store);
}

static void switch_checksums(struct workload *workload)
{
	workload->machine->fs->options.write.no_checksums = !below(workload, 3);
}

static void rest(struct workload *workload)
{
	runtime_pause(workload->machine->runtime,
		      (nanos)below(workload, below(workload, 4) ? SECOND / 10 : 8 * SECOND));
}

static void work(struct machine *machine, unsigned index, void *context)
{
	static void (*const rare[])(struct workload *) = {workload_sync, sync_directory,   checkpoint, drop_caches,
							  drop_caches,	 switch_checksums, rest};
	struct workload *workload = context;
	for (unsigned step = 0; step < workload->steps && !workload->stopped; step++) {
		uint64_t roll = below(workload, 100);
		if (roll < 35)
			change_names(workload);
		else if (roll < 85)
			use_file(workload);
		else
			rare[below(workload, COUNT_OF(rare))](workload);
	}
}

void workload_run(struct workload *workload, unsigned tasks)
{
	machine_run(workload->machine, tasks, work, workload);
}

void workload_prepare(struct machine *machine)
{
	for (unsigned i = 0; i < DIRECTORIES; i++)
		EXPECT_OK(path_create(machine, model_directories[i], S_IFDIR | 0755));
	struct inode *striped;
	struct txn txn = {0};
	EXPECT_OK(path_find(machine, model_directories[DIRECTORIES - 1], &striped));
	striped->record.policy = (struct policy){.layout = LAYOUT_STRIPED,
						 .stripe_width = 3,
						 .stripe_unit_blocks = 3,
						 .more_copies = striped->record.policy.more_copies};
	inode_commit(&machine->fs->meta, &txn, striped);
	inode_put(&machine->fs->meta, striped);
	EXPECT_OK(fs_sync(machine->fs));
}

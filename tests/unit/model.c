#include "model.h"

#include <stdio.h>

const char *const model_directories[DIRECTORIES] = {"plain", "other", "striped"};
const char *const model_xattrs[XATTRS] = {"user.one", "user.two"};

static const char *entry_name(unsigned entry, char name[NAME_BYTES_MAX + 1])
{
	snprintf(name, NAME_BYTES_MAX + 1, "%0*u", entry % NAMES ? 1 : NAME_BYTES_MAX, entry % NAMES);
	return name;
}

const char *model_path(unsigned entry, char path[PATH_BYTES])
{
	char name[NAME_BYTES_MAX + 1];
	snprintf(path, PATH_BYTES, "%s/%s", model_directories[entry / NAMES], entry_name(entry, name));
	return path;
}

uint64_t model_xattr_bytes(uint32_t tag)
{
	return tag % 4 ? tag / 4 % 100 : tag / 4 % 9000;
}

/* States */

static const struct model_state *state_at(const struct volume_model *model, size_t number)
{
	return (const struct model_state *)(void *)model->states.data + number;
}

const struct model_state *model_current(const struct volume_model *model)
{
	return state_at(model, model->done);
}

void model_enter_state(struct volume_model *model, const struct model_state *state)
{
	bytes_append(&model->states, state, sizeof *state);
}

void model_state_done(struct volume_model *model)
{
	const struct model_state *before = state_at(model, model->done++);
	for (unsigned i = 0; i < ENTRIES; i++) {
		const struct model_entry *old = &before->entries[i];
		const struct model_entry *new = &model_current(model)->entries[i];
		if (old->id != new->id)
			model->directory_states[i / NAMES] = model->done;
		if (new->id && memcmp(old, new, offsetof(struct model_entry, floor)) != 0)
			model_file(model, new->id)->state = model->done;
	}
}

void model_state_refused(struct volume_model *model)
{
	model->states.length -= sizeof(struct model_state);
}

/* Files */

uint32_t model_file_count(const struct volume_model *model)
{
	return (uint32_t)(model->files.length / sizeof(void *));
}

uint32_t model_add_file(struct volume_model *model)
{
	void *file = allocate(sizeof(struct model_file));
	bytes_append(&model->files, &file, sizeof file);
	return model_file_count(model);
}

struct model_file *model_file(const struct volume_model *model, uint32_t id)
{
	return ((void **)(void *)model->files.data)[id - 1];
}

static struct model_change *change_at(const struct model_file *file, size_t number)
{
	return (struct model_change *)(void *)file->changes.data + number;
}

static void resize(struct bytes *bytes, uint64_t size)
{
	uint64_t growth = size - MIN(size, bytes->length);
	memset(bytes_extend(bytes, growth), 0, growth);
	bytes->length = size;
}

static void apply(struct bytes *bytes, const struct model_change *change)
{
	resize(bytes, change->size);
	if (change->offset < change->size)
		pattern_fill(bytes->data + change->offset, change->tag, change->offset,
			     MIN(change->length, change->size - change->offset));
}

static nanos nanos_of(struct timespec time)
{
	return time.tv_sec * SECOND + time.tv_nsec;
}

void model_enter_change(struct model_file *file, struct model_change change, struct runtime *runtime)
{
	change.time = nanos_of(runtime->wall_time(runtime));
	bytes_append(&file->changes, &change, sizeof change);
}

void model_change_done(struct model_file *file, struct model_change as_made)
{
	file->done = (uint32_t)(file->changes.length / sizeof as_made);
	as_made.time = change_at(file, file->done - 1)->time;
	*change_at(file, file->done - 1) = as_made;
	apply(&file->current_bytes, &as_made);
}

void model_file_synced(struct model_file *file, uint32_t changes)
{
	while (file->synced < changes)
		apply(&file->synced_bytes, change_at(file, file->synced++));
}

void model_start(struct volume_model *model)
{
	*model = (struct volume_model){0};
	model_enter_state(model, &(struct model_state){0});
}

void model_free(struct volume_model *model)
{
	for (uint32_t id = 1; id <= model_file_count(model); id++) {
		struct model_file *file = model_file(model, id);
		bytes_free(&file->synced_bytes);
		bytes_free(&file->current_bytes);
		bytes_free(&file->changes);
		free(file);
	}
	bytes_free(&model->files);
	bytes_free(&model->states);
}

/* Checking */

static bool xattr_matches(struct machine *machine, struct inode *inode, unsigned which, uint32_t tag)
{
	static uint8_t expected[XATTR_BYTES_MAX];
	uint8_t *value = reallocate(NULL, XATTR_BYTES_MAX);
	int length = fs_getxattr(machine->fs, inode, model_xattrs[which], value, XATTR_BYTES_MAX);
	EXPECT(length >= 0 || length == -ENODATA);
	pattern_fill(expected, tag, 0, model_xattr_bytes(tag));
	bool matches = tag ? length == (int)model_xattr_bytes(tag) && memcmp(value, expected, (size_t)length) == 0
			   : length < 0;
	free(value);
	return matches;
}

static bool state_matches(const struct model_state *state, struct machine *machine, struct inode **inodes)
{
	for (unsigned i = 0; i < ENTRIES; i++) {
		const struct model_entry *entry = &state->entries[i];
		if (inodes[i] ? entry->id != inodes[i]->record.uid || entry->mode != inodes[i]->record.mode : entry->id)
			return false;
	}
	for (unsigned i = 0; i < ENTRIES; i++)
		for (unsigned which = 0; inodes[i] && which < XATTRS; which++)
			if (!xattr_matches(machine, inodes[i], which, state->entries[i].xattrs[which]))
				return false;
	return true;
}

static void expect_listing(struct machine *machine, unsigned directory, struct inode **inodes)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, model_directories[directory], &inode));
	unsigned unlisted = 2;
	for (unsigned i = 0; i < NAMES; i++)
		unlisted += inodes[i] != NULL;
	struct entry_record entry;
	int result;
	for (uint64_t cookie = 0; !(result = fs_readdir(machine->fs, inode, &cookie, &entry)); unlisted--) {
		unsigned long i = strtoul(entry.name, NULL, 10);
		EXPECT(entry.name[0] == '.' || (i < NAMES && inodes[i] && inodes[i]->number == entry.inode));
	}
	EXPECT_EQUAL(result, -ENOENT);
	EXPECT_EQUAL(unlisted, 0);
	inode_put(&machine->fs->meta, inode);
}

/* Makes `allowed` agree with `actual` wherever the change could have done so. */
static void allow_change(uint8_t *allowed, const struct bytes *actual, const struct model_change *change)
{
	if (change->offset >= actual->length)
		return;
	uint64_t length = MIN(change->length, actual->length - change->offset);
	uint8_t *made = reallocate(NULL, length);
	pattern_fill(made, change->tag, change->offset, length);
	for (uint64_t i = 0; i < length; i++)
		if (made[i] == actual->data[change->offset + i])
			allowed[change->offset + i] = made[i];
	free(made);
}

static void expect_contents(const struct model_file *file, uint32_t floor, const struct bytes *actual, uint64_t number)
{
	struct bytes allowed = {0};
	bytes_append(&allowed, file->synced_bytes.data, file->synced_bytes.length);
	size_t next = file->synced;
	for (; next < floor; next++)
		apply(&allowed, change_at(file, next));
	uint64_t smallest = allowed.length;
	uint64_t largest = allowed.length;
	resize(&allowed, actual->length);
	for (; next < file->changes.length / sizeof(struct model_change); next++) {
		smallest = MIN(smallest, change_at(file, next)->size);
		largest = MAX(largest, change_at(file, next)->size);
		allow_change(allowed.data, actual, change_at(file, next));
	}
	if (actual->length < smallest || actual->length > largest)
		FAIL("inode %" PRIu64 " has %zu bytes, not %" PRIu64 " to %" PRIu64, number, actual->length, smallest,
		     largest);
	if (memcmp(allowed.data, actual->data, actual->length) != 0) {
		size_t at = 0;
		while (allowed.data[at] == actual->data[at])
			at++;
		FAIL("inode %" PRIu64 " of %zu bytes has %u at %zu (block %zu), where %u was synced", number,
		     actual->length, actual->data[at], at, (size_t)BLOCKS_IN(at), allowed.data[at]);
	}
	bytes_free(&allowed);
}

static bool shows(const struct bytes *actual, const struct model_change *change)
{
	uint8_t made[16];
	if (!change->tag || change->length < sizeof made || change->offset + sizeof made > actual->length)
		return false;
	pattern_fill(made, change->tag, change->offset, sizeof made);
	return !memcmp(made, actual->data + change->offset, sizeof made);
}

/* Else a backup that goes by times would pass over new contents. */
static void expect_time(const struct model_file *file, const struct bytes *actual, const struct inode *inode)
{
	const struct bytes *synced = &file->synced_bytes;
	bool changed = actual->length != synced->length ||
		       (synced->length && memcmp(actual->data, synced->data, synced->length) != 0);
	for (size_t number = 0; number < file->changes.length / sizeof(struct model_change); number++) {
		const struct model_change *change = change_at(file, number);
		if (((changed && number == file->synced) || shows(actual, change)) &&
		    nanos_of(inode->record.mtime) < change->time)
			FAIL("inode %" PRIu64 " shows change %zu under an older mtime", inode->number, number);
	}
}

static void read_whole(struct machine *machine, struct inode *inode, struct bytes *bytes)
{
	EXPECT(inode->size <= MODEL_FILE_BYTES_MAX);
	bytes->length = 0;
	int64_t got = file_read(machine, inode, 0, inode->size, bytes_extend(bytes, inode->size));
	if (got != (int64_t)inode->size)
		FAIL("reading the %" PRIu64 " bytes of inode %" PRIu64 " gave %" PRId64, inode->size, inode->number,
		     got);
}

static void expect_inode(const struct volume_model *model, const struct model_state *state, unsigned index,
			 struct machine *machine, struct inode *inode, struct model_file *found)
{
	const struct model_entry *entry = &state->entries[index];
	unsigned links = S_ISDIR(entry->mode);
	for (unsigned i = 0; i < ENTRIES; i++)
		links += state->entries[i].id == entry->id;
	EXPECT_EQUAL(inode->record.links, links);
	if (S_ISLNK(entry->mode)) {
		char target[SYMLINK_BYTES_MAX + 1];
		EXPECT(fs_readlink(machine->fs, inode, target) >= 0);
		EXPECT_EQUAL(strtoul(target, NULL, 10), entry->id);
	} else if (S_ISREG(entry->mode) && !found->synced_bytes.data) {
		read_whole(machine, inode, &found->synced_bytes);
		expect_contents(model_file(model, entry->id), entry->floor, &found->synced_bytes, inode->number);
		expect_time(model_file(model, entry->id), &found->synced_bytes, inode);
		bytes_append(&found->current_bytes, found->synced_bytes.data, found->synced_bytes.length);
	}
}

void model_expect_recovered(const struct volume_model *model, struct machine *machine, struct volume_model *found)
{
	struct inode *inodes[ENTRIES];
	for (unsigned i = 0; i < ENTRIES; i++) {
		char path[PATH_BYTES];
		int result = path_find(machine, model_path(i, path), &inodes[i]);
		if (result != -ENOENT)
			EXPECT_OK(result);
	}
	for (size_t directory = 0; directory < DIRECTORIES; directory++)
		expect_listing(machine, (unsigned)directory, inodes + directory * NAMES);

	size_t count = model->states.length / sizeof(struct model_state);
	size_t number = model->synced;
	while (number < count && !state_matches(state_at(model, number), machine, inodes))
		number++;
	if (number == count)
		FAIL("names and attributes match none of the states %u to %zu", model->synced, count - 1);

	*found = (struct volume_model){0};
	while (model_file_count(found) < model_file_count(model))
		model_add_file(found);
	struct model_state state = *state_at(model, number);
	for (unsigned i = 0; i < ENTRIES; i++) {
		if (inodes[i])
			expect_inode(model, &state, i, machine, inodes[i], model_file(found, state.entries[i].id));
		inode_put(&machine->fs->meta, inodes[i]);
		state.entries[i].floor = 0;
	}
	model_enter_state(found, &state);
}

#include "undo/relink.h"

#include "base/text.h"
#include "fs/clone.h"
#include "meta/directory.h"

#include <stdio.h>

struct surplus {
	uint64_t directory, inode;
	char *name, *path;
	bool opened; /* it is a directory, whose entries have been added to the stack */
};

struct pair {
	struct map_node node;
	uint64_t value;
};

static uint64_t pair_find(const struct map *map, struct key key)
{
	const struct pair *pair = HOLDER(map_find(map, key), struct pair, node);
	return pair ? pair->value : 0;
}

static void pair_set(struct map *map, struct key key, uint64_t value)
{
	struct pair *pair = HOLDER(map_find(map, key), struct pair, node);
	if (!pair) {
		pair = allocate(sizeof *pair);
		map_insert(map, &pair->node, key);
	}
	pair->value = value;
}

void relinker_close(struct relinker *relinker)
{
	ARRAY_EACH (struct surplus, surplus, &relinker->surplus) {
		free(surplus->name);
		free(surplus->path);
	}
	bytes_free(&relinker->surplus);
	number_set_free(&relinker->settled);
	number_set_free(&relinker->moved);
	number_set_free(&relinker->rewritten);
	number_set_free(&relinker->indexed);
	map_free_nodes(&relinker->cookies);
	map_free_nodes(&relinker->copies);
}

static struct fs *fs_of(const struct relinker *relinker)
{
	return relinker->tour->job.fs;
}

static bool is_dry(const struct relinker *relinker)
{
	return relinker->tour->request.dry_run;
}

static void report(struct relinker *relinker, enum undo_event event, const struct inode *inode)
{
	tour_report(relinker->tour, (struct undo_finding){event}, inode,
		    relinker->tour->request.verbose || event >= UNDO_DAMAGED);
}

int relink_note_result(struct relinker *relinker, int result, const struct inode *inode)
{
	if (result == -ECANCELED || (result < 0 && !is_dry(relinker) && store_refusal(&fs_of(relinker)->store)))
		return result;
	if (result == -EACCES)
		tour_report(relinker->tour, (struct undo_finding){UNDO_REFUSED}, NULL, false);
	else if (result == -ESTALE)
		report(relinker, UNDO_FORGOTTEN, inode);
	else if (result < 0)
		tour_report(relinker->tour, (struct undo_finding){UNDO_FAILED, -result}, inode, true);
	return 0;
}

/* The kernel caches only what it has looked up. */
void relink_notify(const struct relinker *relinker, const struct inode *inode, const char *name)
{
	const struct undo_request *request = &relinker->tour->request;
	if (request->notify && !request->dry_run && (inode->lookups || inode->number == ROOT_INODE))
		request->notify(request->context, inode->number, name);
}

/* Removing */

void relink_add_surplus(struct relinker *relinker, uint64_t directory, const char *name, uint64_t inode)
{
	const struct bytes *path = &relinker->tour->path;
	struct surplus surplus = {directory, inode, text_copy(name), allocate(path->length + 1)};
	if (path->length)
		memcpy(surplus.path, path->data, path->length);
	bytes_append(&relinker->surplus, &surplus, sizeof surplus);
}

static int remove_name(struct relinker *relinker, struct inode *directory, const char *name, const struct inode *inode)
{
	struct fs *fs = fs_of(relinker);
	int result = is_dry(relinker) ? 0 : (S_ISDIR(inode->record.mode) ? fs_rmdir : fs_unlink)(fs, directory, name);
	if (result)
		return result;
	report(relinker, UNDO_DISPLACED, inode);
	relink_notify(relinker, directory, name);
	relink_notify(relinker, inode, NULL);
	return 0;
}

static int add_entries(struct relinker *relinker, struct inode *directory)
{
	struct tour *tour = relinker->tour;
	struct entry_record entry;
	size_t length = tour->path.length;
	int result = tour_may(tour, directory, R_OK | W_OK | X_OK);
	for (uint64_t cookie = 0;
	     !result && !(result = directory_next(&fs_of(relinker)->meta, directory->number, &cookie, &entry));) {
		tour_set_path(tour, length, entry.name);
		relink_add_surplus(relinker, directory->number, entry.name, entry.inode);
		runtime_count_work(fs_of(relinker)->runtime, 1);
		runtime_may_sleep(fs_of(relinker)->runtime);
	}
	tour_set_path(tour, length, NULL);
	return result == -ENOENT ? 0 : result;
}

/* Takes over the strings. The name may have been moved to its old place by now. */
static int remove_surplus(struct relinker *relinker, struct surplus *surplus, struct inode *directory)
{
	struct inode *inode;
	int result = fs_lookup(fs_of(relinker), directory, surplus->name, &inode);
	if (result)
		return result == -ENOENT ? 0 : result;
	if (inode->number == surplus->inode && !number_set_holds(&relinker->moved, inode->number)) {
		result = tour_may_change(relinker->tour, directory, inode);
		if (!result && S_ISDIR(inode->record.mode) && inode->record.size && !surplus->opened) {
			surplus->opened = true;
			bytes_append(&relinker->surplus, surplus, sizeof *surplus);
			surplus->name = surplus->path = NULL;
			result = add_entries(relinker, inode);
		} else if (!result) {
			result = remove_name(relinker, directory, surplus->name, inode);
		}
	}
	tour_put(relinker->tour, inode);
	return result;
}

int relink_remove_surplus(struct relinker *relinker)
{
	struct tour *tour = relinker->tour;
	ASSERT(relinker->surplus.length);
	struct surplus surplus = *ARRAY_LAST(struct surplus, &relinker->surplus);
	struct inode *directory;
	relinker->surplus.length -= sizeof surplus;
	tour->path.length = 0;
	bytes_append(&tour->path, surplus.path, strlen(surplus.path) + 1);
	tour->path.length--;
	int result = tour_get(tour, surplus.directory, &directory);
	if (!result)
		result = remove_surplus(relinker, &surplus, directory);
	tour_put(tour, directory);
	free(surplus.name);
	free(surplus.path);
	return relink_note_result(relinker, result == -ESTALE ? 0 : result, NULL);
}

/* A directory with entries steps aside under another name, and goes at the end, unless it is wanted elsewhere. */
static int displace(struct relinker *relinker, struct inode *directory, const char *name, struct inode *occupant)
{
	char aside[NAME_BYTES_MAX + 1];
	int result = tour_may_change(relinker->tour, directory, occupant);
	if (result || !S_ISDIR(occupant->record.mode) || !occupant->record.size)
		return result ? result : remove_name(relinker, directory, name, occupant);
	(void)snprintf(aside, sizeof aside, "%.200s.undo-%" PRIu64, name, occupant->number);
	if (!is_dry(relinker))
		result = fs_rename(fs_of(relinker), &(struct caller){0}, directory, name, directory, aside,
				   RENAME_NOREPLACE);
	if (result)
		return result;
	relink_add_surplus(relinker, directory->number, is_dry(relinker) ? name : aside, occupant->number);
	relink_notify(relinker, directory, name);
	relink_notify(relinker, directory, aside);
	return 0;
}

/* Bringing back */

/* The entry that leads to the inode in its parent. Many files may have gone to one directory, which is read once. */
static int locate(struct relinker *relinker, const struct inode *inode, uint64_t parent, struct entry_record *entry)
{
	struct meta *meta = &fs_of(relinker)->meta;
	int result = 0;
	if (!number_set_holds(&relinker->indexed, parent)) {
		for (uint64_t cookie = 0; !(result = directory_next(meta, parent, &cookie, entry));) {
			pair_set(&relinker->cookies, (struct key){parent, entry->inode}, cookie);
			runtime_count_work(meta->runtime, 1);
			runtime_may_sleep(meta->runtime);
		}
		if (result != -ENOENT)
			return result;
		number_set_add(&relinker->indexed, parent);
	}
	uint64_t cookie = pair_find(&relinker->cookies, (struct key){parent, inode->number});
	result = cookie-- ? directory_next(meta, parent, &cookie, entry) : -ENOENT;
	return result || entry->inode == inode->number ? result : -ENOENT;
}

/*
 * Finds the present name that the old one has become, and returns a reference to its directory. `*from` stays NULL for
 * a file that only gets one more link. A directory cannot have two names.
 */
static int find_successor(struct relinker *relinker, const struct past_record *name, struct inode *inode,
			  struct inode **from, struct entry_record *entry)
{
	struct tour *tour = relinker->tour;
	bool is_directory = S_ISDIR(inode->record.mode), renamed = name->until && name->kind == PAST_RENAMED;
	if (!inode->record.links ||
	    !(is_directory || (renamed && !number_set_holds(&relinker->settled, inode->number))))
		return 0;
	int result = tour_get(tour, inode->record.parent, from);
	result = result ? result : locate(relinker, inode, (*from)->number, entry);
	result = result ? result : tour_may_change(tour, *from, inode);
	if (is_directory)
		return result == -ENOENT ? -EBUSY : result;
	bool follows = !result && entry->since > tour->request.moment &&
		       (inode->record.links == 1 || entry->since - name->until < MOMENT_STEP);
	if (!follows) {
		tour_put(tour, *from);
		*from = NULL;
	}
	return 0;
}

static int give_name(struct relinker *relinker, struct inode *directory, const struct past_record *name,
		     struct inode *inode, struct inode *occupant)
{
	struct fs *fs = fs_of(relinker);
	struct entry_record entry;
	struct inode *from = NULL;
	int result = tour_may_change(relinker->tour, directory, inode);
	result = result ? result : find_successor(relinker, name, inode, &from, &entry);
	result = result || !occupant ? result : displace(relinker, directory, name->name, occupant);
	if (!result && is_dry(relinker) && from)
		number_set_add(&relinker->moved, inode->number);
	if (!result && !is_dry(relinker))
		result = from ? fs_rename(fs, &(struct caller){0}, from, entry.name, directory, name->name,
					  RENAME_NOREPLACE)
			      : fs_link(fs, inode, directory, name->name);
	if (!result && from)
		relink_notify(relinker, from, entry.name);
	if (!result) {
		relink_notify(relinker, directory, name->name);
		relink_notify(relinker, inode, NULL);
	}
	tour_put(relinker->tour, from);
	return result;
}

/* What a user fills must have no privileges that the user could not give it. The kernel sees to that for a write. */
static int drop_privileges(struct tour *tour, struct inode *inode)
{
	if (tour->request.privileged)
		return 0;
	int result = fs_removexattr(tour->job.fs, &(struct caller){0}, inode, "security.capability");
	if (result && result != -ENODATA)
		return result;
	struct stat attributes = {.st_mode = inode->record.mode};
	if (!tour_owns(tour, inode))
		attributes.st_mode &= ~(uint32_t)(S_ISUID | S_ISGID);
	if (!identity_has_group(&tour->request.who, inode->record.gid))
		attributes.st_mode &= ~(uint32_t)S_ISGID;
	return attributes.st_mode == inode->record.mode ? 0 : fs_setattr(tour->job.fs, inode, &attributes, SET_MODE);
}

static int rewrite(struct relinker *relinker, struct inode *file, const struct contents *contents)
{
	int64_t lost = tour_may(relinker->tour, file, R_OK | W_OK);
	lost = lost ? lost : tour_may(relinker->tour, contents->model, R_OK | W_OK);
	if (!lost && !is_dry(relinker)) {
		relink_notify(relinker, file, NULL); /* so that stores to a mapping arrive first */
		lost = drop_privileges(relinker->tour, file);
		lost = lost ? lost : contents_copy(relinker->tour, file, contents, file);
		relink_notify(relinker, file, NULL);
	}
	number_set_add(&relinker->rewritten, file->number);
	if (lost > 0)
		report(relinker, UNDO_DAMAGED, file);
	return (int)MIN(lost, 0);
}

/* An heir can take the file's place without any copying, unless it lacks blocks, or other names lead to the file. */
int relink(struct relinker *relinker, struct inode *directory, const struct past_record *name, struct inode *inode)
{
	struct contents contents;
	struct inode *occupant = NULL;
	int result = contents_find(relinker->tour, inode, &contents);
	if (result)
		return result;
	bool truncated = contents.model != inode && !number_set_holds(&relinker->rewritten, inode->number);
	bool rewrites = truncated && (!contents.whole || inode->record.links > 1);
	ASSERT(contents.model);
	struct inode *wanted = truncated && !rewrites ? contents.model : inode;
	if (contents.forgotten)
		result =
			tour_may(relinker->tour, inode, R_OK | W_OK) ? 0 : relink_note_result(relinker, -ESTALE, inode);
	result = result ? result : fs_lookup(fs_of(relinker), directory, name->name, &occupant);
	result = result == -ENOENT ? 0 : result;
	bool moves = occupant != wanted;
	if (!result && moves)
		result = give_name(relinker, directory, name, wanted, occupant);
	if (!result && rewrites)
		result = rewrite(relinker, inode, &contents);
	if (!result && (moves || rewrites))
		report(relinker, UNDO_RESTORED, contents.model);
	if (!result && name->until && !S_ISDIR(wanted->record.mode) && wanted->record.past_links > 1)
		number_set_add(&relinker->settled, wanted->number);
	tour_put(relinker->tour, occupant);
	tour_put(relinker->tour, contents.model);
	return result ? result : moves;
}

/* Copying */

/* As with cp, a user's copy of another's file is the user's own. */
static int take_ownership(struct tour *tour, struct inode *copy)
{
	const struct identity *who = &tour->request.who;
	struct stat attributes = {.st_uid = who->uid,
				  .st_gid =
					  who->groups.length ? *ARRAY_AT(uint32_t, &who->groups, 0) : copy->record.gid};
	int result = drop_privileges(tour, copy);
	return result || tour_owns(tour, copy) ? result
					       : fs_setattr(tour->job.fs, copy, &attributes, SET_UID | SET_GID);
}

/* Only root may make a device file: its owner can open the device in any way. */
static int may_copy(struct tour *tour, struct inode *model)
{
	bool is_device = S_ISCHR(model->record.mode) || S_ISBLK(model->record.mode);
	return is_device && !tour->request.privileged ? -EACCES : tour_may(tour, model, R_OK);
}

/* The copy gets its name last, so a crash leaves no part of one. */
static int make_copy(struct relinker *relinker, struct inode *directory, const char *name, struct inode *inode,
		     const struct contents *contents, uint64_t *number)
{
	struct fs *fs = fs_of(relinker);
	struct inode *copy;
	int64_t result = clone_inode(fs, contents->model, directory, &copy);
	result = result ? result : take_ownership(relinker->tour, copy);
	if (!result && S_ISREG(inode->record.mode))
		result = contents_copy(relinker->tour, inode, contents, copy);
	if (result > 0)
		report(relinker, UNDO_DAMAGED, inode);
	if (result >= 0 && S_ISREG(inode->record.mode))
		result = writeback_commit(&fs->writer, copy, NEED_ORDERED);
	result = result ? result : fs_link(fs, copy, directory, name);
	*number = result ? 0 : copy->number;
	clone_release(fs, copy);
	return (int)result;
}

static int link_to_copy(struct relinker *relinker, struct inode *directory, const char *name, uint64_t number)
{
	struct inode *copy;
	int result = tour_get(relinker->tour, number, &copy);
	result = result ? result : fs_link(fs_of(relinker), copy, directory, name);
	if (!result)
		relink_notify(relinker, copy, NULL);
	tour_put(relinker->tour, copy);
	return result;
}

int relink_copy(struct relinker *relinker, struct inode *directory, const char *name, struct inode *inode,
		uint64_t *copy)
{
	struct key key = {0, inode->number};
	struct contents contents;
	int result = contents_find(relinker->tour, inode, &contents);
	if (result)
		return result;
	*copy = pair_find(&relinker->copies, key);
	result = contents.forgotten ? -ESTALE : may_copy(relinker->tour, contents.model);
	if (!result && !is_dry(relinker))
		result = *copy ? link_to_copy(relinker, directory, name, *copy)
			       : make_copy(relinker, directory, name, inode, &contents, copy);
	if (!result && directory)
		relink_notify(relinker, directory, name);
	if (!result && !S_ISDIR(inode->record.mode) && inode->record.links + inode->record.past_links > 1)
		pair_set(&relinker->copies, key, *copy);
	if (!result)
		report(relinker, UNDO_RESTORED, contents.model);
	tour_put(relinker->tour, contents.model);
	return result;
}

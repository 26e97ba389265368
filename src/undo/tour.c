#include "undo/tour.h"

#include "meta/directory.h"

enum {
	NAMES_PER_READAHEAD = 2048,
	READAHEAD_INODES_MAX = 20000, /* somewhat more than change between two checkpoints */
	INODES_PER_PROBE = 64,	      /* fewer than a leaf usually holds */
};

void *tour_create(struct fs *fs, const struct job_type *type, size_t bytes, const struct undo_request *request)
{
	struct tour *tour = job_create(fs, type, bytes);
	tour->request = *request;
	char *rest = request->path;
	for (char *name; (name = strsep(&rest, "/"));)
		if (*name)
			bytes_append(&tour->names, (const void *)&name, sizeof name);
	return tour;
}

void tour_close(struct tour *tour)
{
	while (tour_depth(tour))
		tour_leave(tour);
	free(tour->request.path);
	bytes_free(&tour->request.who.groups);
	bytes_free(&tour->names);
	bytes_free(&tour->levels);
	bytes_free(&tour->path);
}

const struct undo_totals *undo_totals_of(const struct job *job)
{
	return &CONTAINER_OF(job, const struct tour, job)->totals;
}

const char *tour_name(const struct tour *tour, size_t index)
{
	return *ARRAY_AT(char *, &tour->names, index);
}

struct level *tour_top(const struct tour *tour)
{
	return ARRAY_AT(struct level, &tour->levels, tour_depth(tour) - 1);
}

struct level *tour_enter(struct tour *tour, const struct inode *directory, uint64_t moment)
{
	struct level level = {directory->number, moment, .end_cookie = directory->record.next_cookie,
			      .path_length = tour->path.length};
	bytes_append(&tour->levels, &level, sizeof level);
	return tour_top(tour);
}

void tour_leave(struct tour *tour)
{
	map_free_nodes(&tour_top(tour)->done);
	tour->levels.length -= sizeof(struct level);
}

/*
 * A tree that was made in one go has its inodes in the order of a tour. Read one by one, each of their leaves would
 * call the head back from the checkpoint that the tour's changes cause. So a long tour asks for them early, in bulk.
 */
static void read_ahead(struct tour *tour, uint64_t inode)
{
	if (++tour->visited % NAMES_PER_READAHEAD)
		return;
	uint64_t end = MIN(inode + MIN(4 * tour->visited, READAHEAD_INODES_MAX), ID_MAX);
	for (; inode < end; inode += INODES_PER_PROBE)
		store_is_cached(&tour->job.fs->store, item_key(ITEM_INODE, inode, 0), true);
}

static int next_name(struct tour *tour, struct level *level, struct past_record *name)
{
	struct meta *meta = &tour->job.fs->meta;
	int result = past_next(meta, level->directory, level->moment, name);
	if (!result)
		level->moment = name->until;
	if (result != -ENOENT)
		return result;
	level->moment = UINT64_MAX;
	struct entry_record entry;
	result = directory_next(meta, level->directory, &level->cookie, &entry);
	if (result || level->cookie >= level->end_cookie)
		return result ? result : -ENOENT;
	*name = (struct past_record){.inode = entry.inode, .since = entry.since};
	memcpy(name->name, entry.name, sizeof name->name);
	return 0;
}

int tour_next(struct tour *tour, struct level *level, struct past_record *name)
{
	int result = next_name(tour, level, name);
	if (!result)
		read_ahead(tour, name->inode);
	return result;
}

void tour_set_path(struct tour *tour, size_t length, const char *name)
{
	tour->path.length = length;
	if (!name)
		return;
	bytes_append(&tour->path, "/", 1);
	bytes_append(&tour->path, name, strlen(name));
}

void tour_report(struct tour *tour, struct undo_finding finding, const struct inode *inode, bool shows)
{
	tour->totals.events[finding.event]++;
	if (!shows)
		return;
	if (inode) {
		finding.mode = inode->record.mode;
		finding.owner = inode->record.uid;
		finding.bytes = S_ISREG(finding.mode) ? inode->size : 0;
	}
	finding.path_bytes = tour->path.length + 1;
	bytes_append(&tour->job.findings, &finding, sizeof finding);
	if (tour->path.length)
		bytes_append(&tour->job.findings, tour->path.data, tour->path.length);
	bytes_append(&tour->job.findings, "", 1);
}

bool tour_owns(const struct tour *tour, const struct inode *inode)
{
	return tour->request.privileged || tour->request.who.uid == inode->record.uid;
}

int tour_may(struct tour *tour, struct inode *inode, unsigned wanted)
{
	return tour_owns(tour, inode) ? 0 : acl_check(tour->job.fs, inode, &tour->request.who, wanted);
}

int tour_may_change(struct tour *tour, struct inode *directory, struct inode *inode)
{
	if (directory->record.mode & S_ISVTX && !tour_owns(tour, directory) && !tour_owns(tour, inode))
		return -EACCES;
	int result = tour_may(tour, directory, R_OK | W_OK | X_OK);
	return result ? result : tour_may(tour, inode, R_OK | W_OK);
}

int tour_may_reach(struct tour *tour, uint64_t directory)
{
	struct ascent ascent = {0};
	int result = 0;
	while (!result && directory != tour->request.top) {
		struct inode *inode;
		if (directory == ROOT_INODE || ascent_loops(&ascent, directory))
			return -EXDEV;
		if ((result = tour_get(tour, directory, &inode)))
			return result;
		result = tour_may(tour, inode, X_OK);
		directory = inode->record.parent;
		tour_put(tour, inode);
	}
	return result;
}

int tour_may_follow(struct tour *tour, const struct past_record *name, const struct inode *inode)
{
	if (name->kind != PAST_RENAMED || tour_owns(tour, inode))
		return 0;
	int result = tour_may_reach(tour, inode->record.parent);
	return result == -EXDEV ? -EACCES : result == -ESTALE ? 0 : result;
}

int tour_get(struct tour *tour, uint64_t number, struct inode **inode)
{
	struct fs *fs = tour->job.fs;
	int result = inode_get(&fs->meta, number, inode);
	if (!result && !inode_is_wanted(&(*inode)->record)) {
		inode_put(&fs->meta, *inode);
		result = -ESTALE;
	}
	if (result)
		*inode = NULL;
	return result;
}

void tour_put(struct tour *tour, struct inode *inode)
{
	inode_put(&tour->job.fs->meta, inode);
}

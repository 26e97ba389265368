/*
 * Listing and purging, which come upon the same records. The path may have led to several directories over time, and
 * all of them count. What was renamed below it is found under its newest name.
 */
#include "undo/tour.h"

struct listing {
	struct tour tour;
	bool purges, begun;
	struct number_set seen;	   /* directories, and files with old contents */
	struct number_set counted; /* kept inodes that have several records */
	struct past_place swept;
};

static void report(struct listing *listing, const struct past_record *record, const struct inode *inode)
{
	struct tour *tour = &listing->tour;
	if (inode_is_kept(&inode->record) && record->kind != PAST_RENAMED &&
	    !number_set_holds(&listing->counted, inode->number)) {
		tour->totals.inodes++;
		tour->totals.blocks += inode_durable_blocks(&inode->record) + writeback_delayed_blocks(inode);
		if (inode->record.past_links > 1)
			number_set_add(&listing->counted, inode->number);
	}
	struct undo_finding finding = {record->kind, .since = record->since, .until = record->until, .uid = record->uid,
				       .keep_seconds = record->keep_seconds};
	tour_report(tour, finding, inode, tour->request.verbose);
}

/* A directory that still holds other users' records must stay, or those would go with it. */
static int drop(struct listing *listing, struct past_place place, const struct inode *inode)
{
	struct fs *fs = listing->tour.job.fs;
	struct past_record own;
	int result = inode_is_kept(&inode->record) ? past_next(&fs->meta, inode->number, 0, &own) : -ENOENT;
	if (result == -ENOENT && !listing->tour.request.dry_run)
		return fs_drop_record(fs, place, true);
	return result == -ENOENT ? 0 : result;
}

/* Reports the record. Returns whether it is to be purged. */
static bool take(struct listing *listing, const struct past_record *record, const struct inode *inode)
{
	struct tour *tour = &listing->tour;
	bool refused = listing->purges && !tour_owns(tour, inode);
	if (refused)
		tour_report(tour, (struct undo_finding){UNDO_REFUSED}, NULL, false);
	else
		report(listing, record, inode);
	return listing->purges && !refused;
}

static int look_at_contents(struct listing *listing, const struct inode *file)
{
	struct tour *tour = &listing->tour;
	struct past_record record = {0};
	int result;
	while (!(result = past_next(&tour->job.fs->meta, file->number, record.until, &record))) {
		struct inode *heir;
		number_set_add(&listing->seen, file->number);
		result = tour_get(tour, record.inode, &heir);
		result = result ? result : tour_may(tour, heir, R_OK | W_OK);
		if (!result && take(listing, &record, heir) && !tour->request.dry_run)
			result = fs_drop_record(tour->job.fs, past_place_of(file->number, &record), true);
		tour_put(tour, heir);
		if (result && result != -EACCES && result != -ESTALE)
			return result;
		runtime_count_work(tour->job.fs->runtime, 1);
		runtime_may_sleep(tour->job.fs->runtime);
	}
	return result == -ENOENT ? 0 : result;
}

/* `within` is false for the directories above the request's path. */
static int look_at(struct listing *listing, struct inode *directory, const struct past_record *name,
		   struct inode *inode, bool within)
{
	struct tour *tour = &listing->tour;
	bool is_new = !number_set_holds(&listing->seen, inode->number);
	bool follows = is_new && (within ? name->kind != PAST_RENAMED : !tour_may_follow(tour, name, inode));
	struct past_place place = {0};
	int result = within && name->until ? tour_may_change(tour, directory, inode) : -EACCES;
	if (!result && take(listing, name, inode))
		place = past_place_of(directory->number, name);
	if (result && result != -EACCES)
		return result;
	if (follows && S_ISDIR(inode->record.mode) && !tour_may(tour, inode, within ? R_OK | X_OK : X_OK)) {
		number_set_add(&listing->seen, inode->number);
		tour_enter(tour, inode, 0)->came_by = place;
		return 0;
	}
	result = follows && within && S_ISREG(inode->record.mode) ? look_at_contents(listing, inode) : 0;
	return result || !place.holder ? result : drop(listing, place, inode);
}

static int leave(struct listing *listing)
{
	struct tour *tour = &listing->tour;
	const struct level level = *tour_top(tour);
	struct inode *directory = NULL;
	tour_leave(tour);
	int result = level.came_by.holder ? tour_get(tour, level.directory, &directory) : 0;
	if (directory)
		result = drop(listing, level.came_by, directory);
	tour_put(tour, directory);
	return result;
}

static int look_at_next(struct listing *listing)
{
	struct tour *tour = &listing->tour;
	struct level *level = tour_top(tour);
	struct inode *directory, *inode = NULL;
	struct past_record name;
	size_t depth = tour_depth(tour), path_depth = tour_name_count(tour);
	int result = tour_next(tour, level, &name);
	if (result)
		return result == -ENOENT ? leave(listing) : result;
	if (depth <= path_depth && strcmp(name.name, tour_name(tour, depth - 1)) != 0)
		return 0;
	tour_set_path(tour, level->path_length, depth > path_depth ? name.name : NULL);
	result = tour_get(tour, level->directory, &directory);
	result = result ? result : tour_get(tour, name.inode, &inode);
	result = result ? result : look_at(listing, directory, &name, inode, depth >= path_depth);
	tour_put(tour, inode);
	tour_put(tour, directory);
	return result;
}

/* A purged file may have had other names, anywhere. Their records would keep its data. */
static int sweep_next(struct listing *listing)
{
	struct tour *tour = &listing->tour;
	struct meta *meta = &tour->job.fs->meta;
	struct past_record record;
	struct inode *inode = NULL;
	int result = past_next_queued(meta, &listing->swept);
	if (result)
		return result;
	result = past_get(meta, listing->swept, &record);
	if (!result && number_set_holds(&listing->counted, record.inode))
		result = tour_get(tour, record.inode, &inode);
	if (inode && inode_is_kept(&inode->record))
		result = drop(listing, listing->swept, inode);
	tour_put(tour, inode);
	return result == -ENOENT ? 0 : result;
}

static int begin(struct listing *listing)
{
	struct tour *tour = &listing->tour;
	struct inode *top;
	int result = tour_get(tour, tour->request.top, &top);
	result = result ? result : tour_may(tour, top, X_OK);
	if (!result && tour->job.fs->meta.past.queues.count)
		tour_enter(tour, top, 0);
	tour_put(tour, top);
	listing->begun = true;
	return result;
}

static int listing_step(struct job *job)
{
	struct listing *listing = CONTAINER_OF(job, struct listing, tour.job);
	bool changes = listing->purges && !listing->tour.request.dry_run;
	int result = listing->begun ? 0 : begin(listing);
	this_task(job->fs->runtime)->patient = true;
	for (unsigned count = 0; !result && count < NAMES_PER_STEP; count++) {
		if (tour_depth(&listing->tour))
			result = look_at_next(listing);
		else
			result = changes && listing->counted.map.count ? sweep_next(listing) : -ENOENT;
		/* It has expired meanwhile. */
		result = result == -ESTALE ? 0 : result;
	}
	if (result != -ENOENT)
		return result ? result : JOB_MORE;
	return changes ? fs_sync(job->fs) : 0;
}

static void listing_close(struct job *job)
{
	struct listing *listing = CONTAINER_OF(job, struct listing, tour.job);
	number_set_free(&listing->seen);
	number_set_free(&listing->counted);
	tour_close(&listing->tour);
}

struct job *undo_list_start(struct fs *fs, const struct undo_request *request)
{
	static const struct job_type type = {"undo --list", listing_step, listing_close, .read_only = true,
					     .needs_watcher = true};
	struct listing *listing = tour_create(fs, &type, sizeof *listing, request);
	return &listing->tour.job;
}

struct job *undo_purge_start(struct fs *fs, const struct undo_request *request)
{
	static const struct job_type type = {"undo --purge", listing_step, listing_close, .needs_watcher = true};
	struct listing *listing = tour_create(fs, &type, sizeof *listing, request);
	listing->purges = true;
	return &listing->tour.job;
}

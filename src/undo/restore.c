/*
 * Restoring. It first gives each directory, from the top down, the names that it had at the moment. Only then does it
 * remove the names that came later, since something that is wanted may have been moved below one of those.
 */
#include "fs/keep.h"
#include "undo/relink.h"

struct directory_time {
	uint64_t directory;
	struct timespec mtime;
};

struct restore {
	struct tour tour;
	struct relinker relinker;
	struct restore_mark mark; /* in the volume's list once it has a task */
	struct bytes times;	  /* to be set at the end */
	uint64_t top_copy;	  /* it may lie within what is being copied */
	bool begun;
};

/* The tour */

static int enter(struct restore *restore, struct inode *directory, uint64_t target, bool moved)
{
	struct tour *tour = &restore->tour;
	int result = tour_may(tour, directory, R_OK | X_OK);
	if (result)
		return moved ? result : 0;
	struct level *level = tour_enter(tour, directory, tour->request.moment);
	level->target = target;
	level->mtime = directory->record.mtime;
	return directory->record.forgotten > tour->request.moment ? -ESTALE : 0;
}

/* `target` is NULL only in the dry run of a copy. */
static int bring_back(struct restore *restore, struct inode *holder, struct inode *target,
		      const struct past_record *name, struct inode *inode)
{
	struct tour *tour = &restore->tour;
	uint64_t placed = inode->number;
	int result = name->until ? tour_may_change(tour, holder, inode) : 0;
	result = result ? result : tour_may_follow(tour, name, inode);
	if (!result && tour->request.into) {
		result = relink_copy(&restore->relinker, target, name->name, inode, &placed);
		restore->top_copy = result || restore->top_copy ? restore->top_copy : placed;
		result = result ? result : 1;
	} else if (!result) {
		result = relink(&restore->relinker, target, name, inode);
	}
	if (result >= 0 && S_ISDIR(inode->record.mode))
		result = enter(restore, inode, placed, result > 0);
	return relink_note_result(&restore->relinker, result, inode);
}

static struct key key_of_name(const struct tour *tour, const char *name)
{
	uint64_t seed = tour->job.fs->meta.volume.name_seed;
	return (struct key){name_offset(seed, name, 0), name_offset(~seed, name, 0)};
}

/*
 * A name that came later may be an older one's, renamed. So it stays where that older one may have been forgotten, or
 * not recorded.
 */
static int note_surplus(struct restore *restore, struct inode *holder, const struct past_record *name)
{
	struct tour *tour = &restore->tour;
	uint32_t keep;
	int result = keep_setting(tour->job.fs, holder, NULL, &keep);
	if (result || !keep || holder->record.forgotten > tour->request.moment)
		return result;
	relink_add_surplus(&restore->relinker, holder->number, name->name, name->inode);
	return 0;
}

static void leave(struct restore *restore)
{
	const struct level *level = tour_top(&restore->tour);
	struct directory_time time = {level->target, level->mtime};
	if (!restore->tour.request.dry_run)
		bytes_append(&restore->times, &time, sizeof time);
	tour_leave(&restore->tour);
}

static int restore_next(struct restore *restore)
{
	struct tour *tour = &restore->tour;
	struct level *level = tour_top(tour);
	bool first = level->moment == tour->request.moment;
	struct past_record name;
	int result = tour_next(tour, level, &name);
	if (result) {
		tour_set_path(tour, level->path_length, NULL);
		leave(restore);
		return relink_note_result(&restore->relinker, result == -ENOENT ? 0 : result, NULL);
	}
	if (first && name.until)
		level->mtime = name.mtime;
	struct key key = key_of_name(tour, name.name);
	bool later = name.since > tour->request.moment;
	if (map_find(&level->done, key) || name.inode == restore->top_copy ||
	    (later && (name.until || tour->request.into)))
		return 0;
	if (name.until)
		map_insert(&level->done, allocate(sizeof(struct map_node)), key);
	tour_set_path(tour, level->path_length, name.name);
	struct inode *holder, *target = NULL, *inode = NULL;
	result = tour_get(tour, level->directory, &holder);
	result = result || !level->target ? result : tour_get(tour, level->target, &target);
	result = result ? result : tour_get(tour, name.inode, &inode);
	if (!result)
		result = later ? note_surplus(restore, holder, &name)
			       : bring_back(restore, holder, target, &name, inode);
	tour_put(tour, inode);
	tour_put(tour, target);
	tour_put(tour, holder);
	return relink_note_result(&restore->relinker, result, NULL);
}

static int set_next_time(struct restore *restore)
{
	ASSERT(restore->times.length);
	struct directory_time time = *ARRAY_LAST(struct directory_time, &restore->times);
	struct inode *directory;
	restore->times.length -= sizeof time;
	int result = tour_get(&restore->tour, time.directory, &directory);
	if (!result && tour_owns(&restore->tour, directory) &&
	    directory->record.forgotten <= restore->tour.request.moment &&
	    (directory->record.mtime.tv_sec != time.mtime.tv_sec ||
	     directory->record.mtime.tv_nsec != time.mtime.tv_nsec)) {
		result = fs_setattr(restore->tour.job.fs, directory, &(struct stat){.st_mtim = time.mtime}, SET_MTIME);
		relink_notify(&restore->relinker, directory, NULL);
	}
	tour_put(&restore->tour, directory);
	return result == -ESTALE || result == -EPERM ? 0 : result;
}

/* Finding the start */

/* What became of one name. */
struct fate {
	struct past_record then; /* its inode is 0 if the name led nowhere at the moment */
	struct past_record now;	 /* likewise */
	uint64_t next_end;	 /* the first later moment at which it ended; or 0 */
	bool was_gone;		 /* it had ended before the moment */
};

static int find_fate(struct tour *tour, const struct inode *directory, const char *name, struct fate *fate)
{
	struct meta *meta = &tour->job.fs->meta;
	struct past_record record = {0};
	struct directory_place place;
	uint64_t moment = tour->request.moment;
	int result = 0;
	*fate = (struct fate){0};
	while (!fate->next_end && !(result = past_next(meta, directory->number, record.until, &record))) {
		runtime_count_work(meta->runtime, 1);
		runtime_may_sleep(meta->runtime);
		if (strcmp(record.name, name) != 0)
			continue;
		fate->was_gone |= record.until <= moment;
		fate->next_end = record.until > moment ? record.until : 0;
		if (record.since <= moment && moment < record.until)
			fate->then = record;
	}
	if (!result || result == -ENOENT)
		result = directory_find(meta, directory->number, name, &place);
	if (result)
		return result == -ENOENT ? 0 : result;
	fate->now = (struct past_record){.inode = place.entry.inode, .since = place.entry.since};
	memcpy(fate->now.name, place.entry.name, sizeof fate->now.name);
	if (!fate->next_end && fate->now.since <= moment)
		fate->then = fate->now;
	return 0;
}

/* A directory that has been renamed since is known by its present name too. */
static int get_then(struct tour *tour, struct fate *fate, struct inode **inode)
{
	*inode = NULL;
	if (fate->then.inode || !fate->now.inode)
		return fate->then.inode ? tour_get(tour, fate->then.inode, inode) : -ENOENT;
	int result = tour_get(tour, fate->now.inode, inode);
	if (result)
		return result;
	const struct timespec born = (*inode)->record.btime;
	if (S_ISDIR((*inode)->record.mode) &&
	    (uint64_t)born.tv_sec * SECOND + (uint64_t)born.tv_nsec <= tour->request.moment) {
		fate->then = fate->now;
		return 0;
	}
	tour_put(tour, *inode);
	*inode = NULL;
	return -ENOENT;
}

static int explain_absence(struct tour *tour, struct inode *holder, const struct fate *fate)
{
	struct error *error = &tour->job.error;
	if (holder->record.forgotten > tour->request.moment)
		return error_set(error, -ENOENT, "what was there at that time is no longer kept");
	if (!fate->next_end || tour_may(tour, holder, R_OK | W_OK))
		return error_set(error, -ENOENT,
				 "nothing of that name is known for that time; see platterfs undo --list");
	uint64_t last = fate->next_end - 1;
	return error_set(error, -ENOENT,
			 "it did not exist yet at that time; --to @%" PRIu64 ".%09" PRIu64
			 " gives it as it was when it went",
			 last / SECOND, last % SECOND);
}

/* Goes down into `then`, which was one of the path's directories. If the path no longer has it, it gets one. */
static int descend(struct restore *restore, const struct fate *fate, struct inode *then, struct inode **holder,
		   struct inode **target)
{
	struct tour *tour = &restore->tour;
	struct inode *next = NULL;
	uint64_t number = then->number;
	int result = !S_ISDIR(then->record.mode) ? -ENOTDIR : tour_may(tour, then, X_OK);
	result = result ? result : tour_may_follow(tour, &fate->then, then);
	if (!result && !tour->request.into)
		result = fs_lookup(tour->job.fs, *target, fate->then.name, &next);
	if (result == -ENOENT) {
		result = tour_may_change(tour, *holder, then);
		result = result ? result : tour_may(tour, *target, R_OK | W_OK | X_OK);
		if (!result)
			result = then->record.links
					 ? relink_copy(&restore->relinker, *target, fate->then.name, then, &number)
					 : relink(&restore->relinker, *target, &fate->then, then);
		result = result < 0 ? result : tour_get(tour, number ? number : then->number, &next);
	}
	if (!result && next)
		result = !S_ISDIR(next->record.mode) ? -ENOTDIR : tour_may(tour, next, X_OK);
	if (next) {
		tour_put(tour, *target);
		*target = next;
	}
	tour_put(tour, *holder);
	*holder = inode_hold(then);
	return result;
}

static int check_vacant(struct tour *tour, struct inode *directory, const char *name)
{
	struct directory_place place;
	int result = directory_find(&tour->job.fs->meta, directory->number, name, &place);
	if (!result)
		return error_set(&tour->job.error, -EEXIST,
				 "the directory for --into has something of that name already");
	return result == -ENOENT ? 0 : result;
}

static int start_at_name(struct restore *restore, struct inode *holder, struct inode *target, struct fate *fate,
			 struct inode *then)
{
	struct tour *tour = &restore->tour;
	if (!then && (!fate->was_gone || !fate->now.inode || tour->request.into || holder != target))
		return explain_absence(tour, holder, fate);
	int result = tour->request.into ? check_vacant(tour, target, fate->then.name) : 0;
	if (!result)
		result = then ? bring_back(restore, holder, target, &fate->then, then)
			      : note_surplus(restore, holder, &fate->now);
	return result;
}

/* `holder` follows the path as it was, and `target` as it is. */
static int follow_path(struct restore *restore, struct inode **holder, struct inode **target)
{
	struct tour *tour = &restore->tour;
	size_t count = tour_name_count(tour);
	int result = count ? 0
			   : relink_note_result(&restore->relinker, enter(restore, *holder, (*target)->number, true),
						*holder);
	for (size_t index = 0; !result && index < count; index++) {
		struct fate fate;
		struct inode *then = NULL;
		result = find_fate(tour, *holder, tour_name(tour, index), &fate);
		result = result ? result : get_then(tour, &fate, &then);
		if (index + 1 == count && (!result || result == -ENOENT))
			result = start_at_name(restore, *holder, *target, &fate, then);
		else if (!result)
			result = descend(restore, &fate, then, holder, target);
		else if (result == -ENOENT)
			result = explain_absence(tour, *holder, &fate);
		tour_put(tour, then);
	}
	return result;
}

/* The user has only named its number, and must be able to reach it by a path too. */
static int check_destination(struct tour *tour, struct inode *directory)
{
	int result = S_ISDIR(directory->record.mode) && directory->record.links ? tour_may(tour, directory, W_OK | X_OK)
										: -ENOTDIR;
	result = result ? result : tour_may_reach(tour, directory->number);
	return result ? error_set(&tour->job.error, result, "the directory for --into: %s", strerror(-result)) : 0;
}

static int begin(struct restore *restore)
{
	struct tour *tour = &restore->tour;
	struct fs *fs = tour->job.fs;
	const struct undo_request *request = &tour->request;
	struct inode *holder, *target = NULL;
	restore->begun = true;
	if (!fs->meta.past.in_use)
		return error_set(&tour->job.error, -ENOENT,
				 "nothing is kept on this volume; platterfs layout DIR keep=7d turns that on");
	restore->mark = (struct restore_mark){.task = this_task(fs->runtime), .moment = request->moment};
	list_append(&fs->restores, &restore->mark.link);
	this_task(fs->runtime)->cause.uid = request->who.uid;
	restore->top_copy = tour_name_count(tour) ? 0 : request->into;
	int result = tour_get(tour, request->top, &holder);
	result = result ? result : tour_get(tour, request->into ? request->into : request->top, &target);
	result = result ? result : tour_may(tour, holder, X_OK);
	if (!result && request->into)
		result = check_destination(tour, target);
	result = result ? result : follow_path(restore, &holder, &target);
	tour_put(tour, holder);
	tour_put(tour, target);
	return result;
}

static int restore_step(struct job *job)
{
	struct restore *restore = CONTAINER_OF(job, struct restore, tour.job);
	int result = restore->begun ? 0 : begin(restore);
	for (unsigned count = 0; !result && count < NAMES_PER_STEP; count++) {
		if (tour_depth(&restore->tour))
			result = restore_next(restore);
		else if (restore->relinker.surplus.length)
			result = relink_remove_surplus(&restore->relinker);
		else if (restore->times.length)
			result = set_next_time(restore);
		else
			return restore->tour.request.dry_run ? 0 : fs_sync(job->fs);
	}
	return result ? result : JOB_MORE;
}

static void restore_close(struct job *job)
{
	struct restore *restore = CONTAINER_OF(job, struct restore, tour.job);
	if (restore->mark.task)
		list_remove(&job->fs->restores, &restore->mark.link);
	waitq_wake(job->fs->runtime, &job->fs->meta.past.changed);
	relinker_close(&restore->relinker);
	bytes_free(&restore->times);
	tour_close(&restore->tour);
}

struct job *undo_restore_start(struct fs *fs, const struct undo_request *request)
{
	static const struct job_type types[] = {
		{"undo", restore_step, restore_close, .needs_watcher = true},
		{"undo --dry-run", restore_step, restore_close, .read_only = true, .needs_watcher = true},
	};
	struct restore *restore = tour_create(fs, &types[request->dry_run], sizeof *restore, request);
	restore->relinker.tour = &restore->tour;
	return &restore->tour.job;
}

#include "undo/contents.h"

#include "fs/clone.h"
#include "fs/protection.h"

/* A whole heir that an earlier undo has brought back may have been truncated in its turn. */
int contents_find(struct tour *tour, struct inode *inode, struct contents *contents)
{
	uint64_t moment = tour->request.moment;
	struct past_record record;
	int result = 0;
	*contents = (struct contents){inode_hold(inode), .whole = true};
	while (S_ISREG(inode->record.mode) && !(contents->forgotten = contents->model->record.forgotten > moment) &&
	       !(result = past_next(&tour->job.fs->meta, contents->model->number, moment, &record))) {
		/* An heir is newer than its file, so this ends even on a damaged volume. */
		bool sound = record.inode > contents->model->number;
		tour_put(tour, contents->model);
		contents->whole &= !record.shared_blocks;
		if ((result = sound ? tour_get(tour, record.inode, &contents->model) : -EUCLEAN))
			return result;
	}
	if (result && result != -ENOENT) {
		tour_put(tour, contents->model);
		return result;
	}
	if (contents->forgotten) {
		tour_put(tour, contents->model);
		*contents = (struct contents){inode_hold(inode), .whole = true, .forgotten = true};
	}
	return 0;
}

/* The source may be purged meanwhile, but must not be deleted. */
static int64_t copy_range(struct tour *tour, uint64_t source, struct inode *target, uint64_t first, uint64_t end)
{
	struct fs *fs = tour->job.fs;
	struct inode *inode;
	int64_t result = tour_get(tour, source, &inode);
	if (result)
		return result;
	fs_remember(fs, inode);
	result = tour_may(tour, inode, R_OK);
	result = result ? result : clone_range(fs, inode, target, first, end);
	clone_release(fs, inode);
	return result;
}

/*
 * Goes through the pieces from the last to the first, and copies them, unless `target` is NULL. `*end` starts as the
 * size, and ends as the bytes that the file itself still has.
 */
static int64_t each_piece(struct tour *tour, uint64_t file, struct inode *target, uint64_t *end)
{
	struct past_record record = {.until = tour->request.moment};
	uint64_t source = file;
	int64_t lost = 0, result = 0;
	while (*end && result >= 0 && !(result = past_next(&tour->job.fs->meta, source, record.until, &record))) {
		uint64_t first = record.shared_blocks * BLOCK_BYTES;
		if (record.inode <= source)
			return -EUCLEAN;
		if (first && first < *end && target) {
			result = copy_range(tour, record.inode, target, first, *end);
			lost += MAX(result, 0);
		}
		if (first)
			*end = MIN(*end, first);
		else
			source = record.inode;
	}
	if (result < 0 && result != -ENOENT)
		return result;
	result = target && source != target->number ? copy_range(tour, source, target, 0, *end) : 0;
	*end = source == file ? *end : 0;
	return result < 0 ? result : lost + result;
}

int64_t contents_copy(struct tour *tour, struct inode *file, const struct contents *contents, struct inode *target)
{
	struct fs *fs = tour->job.fs;
	const struct inode_record *model = &contents->model->record;
	struct stat attributes = {.st_atim = model->atime, .st_mtim = model->mtime};
	uint64_t size = contents->model->size, end = size, forgotten = file->record.forgotten;
	int64_t result = protection_check_change(target);
	if (!result && target == file) {
		uint64_t own = size;
		result = each_piece(tour, file->number, NULL, &own);
		result = result ? result : fs_truncate(fs, file, MIN(own, file->size));
	}
	/* First, since a lost range must lie within the size. */
	if (!result && target->size < size)
		result = fs_truncate(fs, target, size);
	result = result ? result : each_piece(tour, file->number, target, &end);
	int64_t lost = result;
	result = MIN(result, 0);
	result = result ? result : fs_setattr(fs, target, &attributes, SET_ATIME | SET_MTIME);
	/* If a piece was purged meanwhile, what the file has now was taken for it. */
	if (!result && file->record.forgotten > MAX(forgotten, tour->request.moment))
		result = -ESTALE;
	return result ? result : lost;
}

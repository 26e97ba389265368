#include "maint/compact.h"

#include "maint/survey.h"
#include "place/zones.h"

/* Holes at the outer edge that together make this share of the free space are not worth moving all behind them. */
#define IGNORED_SHARE 32
/* A file is not cut in two to fill a gap that ends at an obstacle and is narrower than this. */
#define USEFUL_GAP_BLOCKS BLOCKS_IN(8 * MIB)

enum { ACTIONS_PER_STEP = 16384 };

enum stage { MEASURING, SEEKING, PACKING, DONE };

struct compaction {
	struct fs *fs;
	unsigned device;
	enum stage stage;
	struct mover mover;
	struct free_space free_space;
	uint64_t measured;	 /* the block up to which `free_space` goes */
	uint64_t ignored_blocks; /* free ones that are left behind `front` */
	uint64_t front;		 /* the address up to which all is packed */
	uint64_t scan;		 /* the owners before this address have had their turn */
	bool widened;		 /* the last step parked blocks, so this one pulls, whatever that achieved */
	struct walk walk;	 /* what is being pulled; no members: nothing */
	uint64_t position;
	bool walk_moved;
};

struct compaction *compact_start(struct fs *fs, unsigned device)
{
	struct compaction *job = allocate(sizeof(*job));
	*job = (struct compaction){.fs = fs, .device = device, .mover = {fs}, .front = address_of(device, 0)};
	return job;
}

static uint64_t job_number(const struct compaction *job)
{
	return ID_MAX + 1 + job->device;
}

static uint64_t device_end(const struct compaction *job)
{
	return address_of(job->device + 1, 0);
}

static uint64_t span_end(const struct extent *extent)
{
	return extent_address(extent, extent->length - 1) + 1;
}

static int measure(struct compaction *job)
{
	int result = 0;
	if (!job->measured) {
		fs_finish_deletions(job->fs);
		result = fs_sync(job->fs);
		/* Zones that deletions have emptied would stand in the way. */
		if (result == 0 && zones_spare_blocks(&job->fs->placer))
			result = zones_shrink(&job->fs->placer);
	}
	if (result >= 0)
		result = survey_free_space(job->fs, job->device, &job->measured, &job->free_space);
	if (result == 0) {
		uint64_t scattered = job->free_space.total - job->free_space.longest;
		job->stage = scattered <= job->free_space.total / IGNORED_SHARE ? DONE : SEEKING;
	}
	return MIN(result, 0);
}

/* A hole between the units of a stripe is packed by pulling the stripe, so the front goes back to its start. */
static int step_out_of_stripes(struct compaction *job)
{
	uint64_t first = 0, end = 0;
	struct owner_record owner;
	int result;
	for (uint64_t address = round_down(job->front, REGION_BLOCKS);
	     (result = space_next_owner(&job->fs->space, address, job->front, &owner)) == 0;
	     address = owner.extent.start + 1) {
		if (owner.extent.start >= end)
			first = owner.extent.start;
		end = MAX(end, span_end(&owner.extent));
	}
	if (end > job->front)
		job->front = first;
	return result == -ENOENT ? 0 : result;
}

static int seek_first_gap(struct compaction *job)
{
	for (unsigned actions = 0; actions < ACTIONS_PER_STEP; actions++) {
		uint64_t blocks;
		int result = free_run_from(&job->fs->space, job->front, UINT64_MAX, &job->front, &blocks);
		if (result)
			return result;
		if (job->ignored_blocks + blocks > job->free_space.total / IGNORED_SHARE) {
			job->stage = PACKING;
			return step_out_of_stripes(job);
		}
		job->ignored_blocks += blocks;
		job->front += blocks;
	}
	return 0;
}

/* Opens the file's walk if it may be moved. -ESTALE if not. */
static int open_movable(struct compaction *job, const struct owner_record *owner, struct walk *walk)
{
	if (number_set_holds(&job->mover.damaged, owner->inode))
		return -ESTALE;
	int result = walk_open(walk, job->fs, owner->inode, owner->extent.copy);
	if (result || (!walk->fixed && !walk->inner))
		return result;
	walk_close(walk);
	return -ESTALE;
}

/* The owner of a block. An extent that starts before it is found only if it is being pulled. Or -ENOENT. */
static int owner_at(struct compaction *job, uint64_t address, struct owner_record *owner)
{
	int result = space_next_owner(&job->fs->space, address, address + 1, owner);
	for (unsigned index = 0; result == -ENOENT && index < job->walk.count; index++) {
		const struct walk_member *member = &job->walk.members[index];
		uint64_t row_first = job->walk.unit ? job->position / job->walk.unit / job->walk.width * job->walk.unit
						    : job->position;
		owner->inode = member->inode;
		result = extents_find(&job->fs->meta, member->inode, job->walk.copy, row_first, &owner->extent);
		if (result == 0 &&
		    extent_blocks_below(&owner->extent, address + 1) == extent_blocks_below(&owner->extent, address))
			result = -ENOENT;
	}
	return result;
}

/* Parks the extent's blocks below `end`. -ESTALE if they must stay. */
static int park(struct compaction *job, const struct owner_record *owner, uint64_t end, struct place_request *where,
		uint64_t *last_movable)
{
	if (owner->inode != *last_movable) {
		struct walk walk;
		int result = open_movable(job, owner, &walk);
		if (result)
			return result;
		walk_close(&walk);
		*last_movable = owner->inode;
	}
	uint32_t stop = extent_blocks_below(&owner->extent, end);
	for (uint32_t index = extent_blocks_below(&owner->extent, job->front); index < stop;) {
		if (mover_is_full(&job->mover))
			return -ENOSPC;
		struct piece piece = {.inode = owner->inode, .logical = owner->extent.logical + index};
		piece.blocks = stop - index;
		piece.copy = owner->extent.copy;
		piece.unwritten = owner->extent.unwritten;
		int64_t added = mover_put(&job->mover, &piece, where);
		if (added < 0)
			return (int)added;
		index += (uint32_t)added;
	}
	return 0;
}

/* Parks what lies between the gap and `end`, up to the first obstacle. Returns 1 if there was anything. */
static int widen(struct compaction *job, uint64_t gap_end, uint64_t end)
{
	struct place_request where = {
		.purpose = PLACE_MOVE, .blocks = end - job->front, .device = job->device, .inner = true};
	where.first = address_block(MAX(end, job->scan));
	where.end = job->fs->space.devices[job->device].region_count * REGION_BLOCKS;
	job->mover.next_blocks = 0;
	uint64_t last_movable = 0;
	struct owner_record owner;
	int result = where.first < where.end ? owner_at(job, gap_end, &owner) : -ENOSPC;
	while (result == 0) {
		result = park(job, &owner, end, &where, &last_movable);
		if (result == 0)
			result = space_next_owner(&job->fs->space, MAX(gap_end, owner.extent.start) + 1, end, &owner);
	}
	if (result != -ENOENT && result != -ESTALE && result != -ENOSPC)
		return result;
	return job->mover.written_blocks || job->mover.unwritten_blocks;
}

/* Finds the next file to pull, or passes over one. -ENOENT if there are no more. */
static int choose_next(struct compaction *job)
{
	struct owner_record owner;
	int result = space_next_owner(&job->fs->space, MAX(job->scan, job->front), device_end(job), &owner);
	if (result)
		return result;
	job->scan = owner.extent.start + 1;
	job->position = 0;
	job->walk_moved = false;
	result = mover_holds(&job->mover, owner.inode) ? -ESTALE : open_movable(job, &owner, &job->walk);
	return result == -ESTALE ? 0 : result;
}

static int jump_to_next_gap(struct compaction *job, uint64_t from)
{
	uint64_t blocks;
	job->widened = false;
	return free_run_from(&job->fs->space, from, 1, &job->front, &blocks);
}

/* Takes the walk's next piece to the front. Returns 1 if there is no room for it. */
static int pull(struct compaction *job)
{
	struct piece piece;
	int result = walk_next(&job->walk, job->position, &piece);
	if (result == -ENOENT)
		walk_close(&job->walk);
	if (result)
		return result == -ENOENT ? 0 : result;
	int64_t added = -ESTALE;
	if (piece.address == job->front) {
		added = piece.blocks;
	} else if (piece.address > job->front && piece.address < device_end(job)) {
		result = job->walk_moved ? 0 : forget_group_place(job->fs, job->walk.group);
		job->walk_moved = true;
		added = result ? result : mover_add(&job->mover, &piece, job->front);
	}
	if (added <= 0 && added != -ESTALE)
		return added ? (int)added : 1;
	job->position = piece.position + (added > 0 ? (uint64_t)added : piece.blocks);
	job->front += (uint64_t)MAX(added, 0);
	return 0;
}

static int fill_gap(struct compaction *job)
{
	uint64_t start = job->front;
	int result = 0;
	for (unsigned actions = 0; result == 0 && actions < ACTIONS_PER_STEP && !mover_is_full(&job->mover); actions++)
		result = job->walk.count ? pull(job) : choose_next(job);
	if (result == 1 && job->front == start)
		return jump_to_next_gap(job, job->front);
	return MIN(result, 0);
}

/* Whether filling a gap that cannot be widened would do more harm than good. */
static int would_shred(struct compaction *job, uint64_t gap)
{
	struct piece piece;
	if (!job->walk.count || gap >= USEFUL_GAP_BLOCKS || gap >= mover_batch_blocks(&job->mover) / 4)
		return false;
	int result = walk_next(&job->walk, job->position, &piece);
	if (result)
		return result == -ENOENT ? false : result;
	return piece.address != job->front && piece.address != job->front + gap && piece.blocks > gap;
}

static int pack(struct compaction *job)
{
	uint64_t batch = MIN(mover_batch_blocks(&job->mover), space_device_free(&job->fs->space, job->device) / 2);
	int64_t gap = free_run_at(&job->fs->space, job->front, batch);
	if (gap < 0)
		return (int)gap;
	walk_refresh(&job->walk);
	place_keep_for_job(&job->fs->placer, job_number(job), job->front, (uint64_t)gap);
	if ((uint64_t)gap < batch / 2 && !job->widened) {
		int result = widen(job, job->front + (uint64_t)gap, job->front + batch);
		job->widened = result == 1;
		if (result == 0)
			result = would_shred(job, (uint64_t)gap);
		if (result == 1 && !job->widened)
			return jump_to_next_gap(job, job->front + (uint64_t)gap);
		if (result)
			return MIN(result, 0);
	}
	job->widened = false;
	return fill_gap(job);
}

int compact_step(struct compaction *job)
{
	if (job->stage == DONE || !space_device_is_open(&job->fs->space, job->device) ||
	    pool_is_ssd(job->fs->pool, job->device))
		return 0;
	int result = job->stage == MEASURING ? measure(job) : job->stage == SEEKING ? seek_first_gap(job) : pack(job);
	int synced = mover_sync(&job->mover);
	result = synced ? synced : result;
	/* The end of the files, or writers have taken the last of the free space. */
	if (result == -ENOENT || result == -ENOSPC)
		job->stage = DONE;
	else if (result)
		return result;
	return job->stage != DONE;
}

struct defrag_progress compact_progress(const struct compaction *job)
{
	uint64_t behind = address_block(job->front);
	return (struct defrag_progress){job->mover.moved_blocks, behind - MIN(job->ignored_blocks, behind)};
}

const struct number_set *compact_damaged(const struct compaction *job)
{
	return &job->mover.damaged;
}

void compact_close(struct compaction *job)
{
	place_keep_for_job(&job->fs->placer, job_number(job), 0, 0);
	walk_close(&job->walk);
	mover_close(&job->mover);
	free(job);
}

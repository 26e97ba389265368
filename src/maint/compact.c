#include "maint/compact.h"

#include "maint/survey.h"
#include "move/scan.h"
#include "place/claims.h"
#include "place/groups.h"
#include "place/zones.h"

/* Holes near the outer edge are left alone while they add up to less than one part in so many of the free space. */
#define IGNORED_SHARE 32
/* A file is not cut in two to fill a gap that ends at an obstacle and is narrower than this. */
#define USEFUL_GAP_BLOCKS BLOCKS_IN(8 * MIB)

enum { ACTIONS_PER_STEP = 16384 };

enum stage { MEASURING, SEEKING, PACKING, DONE };

struct compaction {
	struct job job;
	enum stage stage;
	struct free_space free_space;
	uint64_t measured;	 /* the block up to which `free_space` goes */
	uint64_t ignored_blocks; /* free blocks before `front` that are not worth gathering */
	uint64_t front;		 /* the gap's first address; the files before it are packed */
	uint64_t scan;		 /* extents that start before this address have been considered */
	bool widened;		 /* the last step widened the gap, so this one pulls in any case */
	struct walk walk;	 /* the file that is being pulled; it has no members if there is none */
	uint64_t position;
	bool walk_moved;
};

static uint64_t job_number(const struct compaction *compact)
{
	return ID_MAX + 1 + compact->job.device;
}

static uint64_t device_end(const struct compaction *compact)
{
	return address_of(compact->job.device + 1, 0);
}

static int measure(struct compaction *compact)
{
	int result = 0;
	if (!compact->measured) {
		fs_finish_deletions(compact->job.fs);
		result = fs_sync(compact->job.fs);
		/* Zones that deletions have emptied would stand in the way. */
		if (result == 0 && zones_unused_blocks(&compact->job.fs->placer))
			result = zones_shrink(&compact->job.fs->placer);
	}
	if (result >= 0)
		result = survey_free_space(compact->job.fs, compact->job.device, &compact->measured,
					   &compact->free_space);
	if (result == 0) {
		uint64_t scattered = compact->free_space.total - compact->free_space.longest;
		compact->stage = scattered <= compact->free_space.total / IGNORED_SHARE ? DONE : SEEKING;
	}
	return MIN(result, 0);
}

/*
 * If the front lies inside a striped extent, moves it back to the start: such a hole is closed by pulling the stripe.
 */
static int back_up_to_stripe(struct compaction *compact)
{
	uint64_t first = 0, end = 0;
	struct rmap_record rmap;
	int result;
	for (uint64_t address = round_down(compact->front, REGION_BLOCKS);
	     (result = space_next_rmap(&compact->job.fs->space, address, compact->front, &rmap)) == 0;
	     address = rmap.extent.start + 1) {
		if (rmap.extent.start >= end)
			first = rmap.extent.start;
		end = MAX(end, extent_address(&rmap.extent, rmap.extent.length - 1) + 1);
	}
	if (end > compact->front)
		compact->front = first;
	return result == -ENOENT ? 0 : result;
}

static int seek_first_gap(struct compaction *compact)
{
	for (unsigned actions = 0; actions < ACTIONS_PER_STEP; actions++) {
		uint64_t blocks;
		int result =
			free_run_from(&compact->job.fs->space, compact->front, UINT64_MAX, &compact->front, &blocks);
		if (result)
			return result;
		if (compact->ignored_blocks + blocks > compact->free_space.total / IGNORED_SHARE) {
			compact->stage = PACKING;
			return back_up_to_stripe(compact);
		}
		compact->ignored_blocks += blocks;
		compact->front += blocks;
	}
	return 0;
}

/* Opens the file's walk if it may be moved. -ESTALE if not. */
static int open_movable(struct compaction *compact, const struct rmap_record *rmap, struct walk *walk)
{
	if (number_set_holds(&compact->job.mover.damaged, rmap->inode))
		return -ESTALE;
	int result = walk_open(walk, compact->job.fs, rmap->inode, rmap->extent.copy);
	if (result || (!walk->immovable && !walk->inner))
		return result;
	walk_close(walk);
	return -ESTALE;
}

/*
 * The extent that holds a block, or -ENOENT. The reverse map is keyed by an extent's start, so an extent that starts
 * earlier is found only if its file is being pulled.
 */
static int extent_at(struct compaction *compact, uint64_t address, struct rmap_record *rmap)
{
	int result = space_next_rmap(&compact->job.fs->space, address, address + 1, rmap);
	const struct walk *walk = &compact->walk;
	uint64_t row_first = walk->unit ? compact->position / walk->unit / walk->width * walk->unit : compact->position;
	for (unsigned index = 0; result == -ENOENT && index < walk->column_count; index++) {
		const struct walk_member *column = &walk->columns[index];
		rmap->inode = column->inode;
		result = extents_find(&compact->job.fs->meta, rmap->inode, walk->copy, column->first + row_first,
				      &rmap->extent);
		if (result == 0 &&
		    extent_blocks_below(&rmap->extent, address + 1) == extent_blocks_below(&rmap->extent, address))
			result = -ENOENT;
	}
	return result;
}

/* Moves the extent's blocks in the departure's range out of the way. -ESTALE if they must stay. */
static int move_aside(struct compaction *compact, const struct rmap_record *rmap, struct departure *departure)
{
	if (rmap->inode != departure->inode) {
		struct walk walk;
		int result = open_movable(compact, rmap, &walk);
		if (result)
			return result;
		walk_close(&walk);
	}
	departure->inode = rmap->inode;
	departure->logical = rmap->extent.logical;
	departure->logical_end = extent_end(&rmap->extent);
	departure->where.copy = rmap->extent.copy;
	return mover_add_departure(&compact->job.mover, departure);
}

/* Moves aside what lies between the gap and `end`, up to the first immovable block. Returns 1 if anything moved. */
static int widen_gap(struct compaction *compact, uint64_t gap_end, uint64_t end)
{
	struct place_request where = {
		.purpose = PLACE_MOVE, .blocks = end - compact->front, .device = compact->job.device, .inner = true};
	where.first = address_block(MAX(end, compact->scan));
	where.end = compact->job.fs->space.devices[compact->job.device].region_count * REGION_BLOCKS;
	compact->job.mover.next_blocks = 0;
	struct departure departure = {.first = compact->front, .end = end, .where = where};
	struct rmap_record rmap;
	int result = where.first < where.end ? extent_at(compact, gap_end, &rmap) : -ENOSPC;
	while (result == 0) {
		result = move_aside(compact, &rmap, &departure);
		if (result == 0)
			result = space_next_rmap(&compact->job.fs->space, MAX(gap_end, rmap.extent.start) + 1, end,
						 &rmap);
	}
	if (result < 0 && result != -ENOENT && result != -ESTALE && result != -ENOSPC)
		return result;
	return compact->job.mover.written_blocks || compact->job.mover.unwritten_blocks;
}

/* Opens the next file to pull, or skips one. -ENOENT if there are no more. */
static int choose_next(struct compaction *compact)
{
	struct rmap_record rmap;
	int result = space_next_rmap(&compact->job.fs->space, MAX(compact->scan, compact->front), device_end(compact),
				     &rmap);
	if (result)
		return result;
	compact->scan = rmap.extent.start + 1;
	compact->position = 0;
	compact->walk_moved = false;
	result = mover_holds(&compact->job.mover, rmap.inode) ? -ESTALE : open_movable(compact, &rmap, &compact->walk);
	return result == -ESTALE ? 0 : result;
}

static int jump_to_next_gap(struct compaction *compact, uint64_t from)
{
	compact->widened = false;
	return free_run_from(&compact->job.fs->space, from, 1, &compact->front, &(uint64_t){0});
}

/* Moves the file's next piece to the front of the gap. Returns 1 if there is no room for it. */
static int pull(struct compaction *compact)
{
	struct piece piece;
	int result = walk_next(&compact->walk, compact->position, &piece);
	if (result == -ENOENT)
		walk_close(&compact->walk);
	if (result)
		return result == -ENOENT ? 0 : result;
	int64_t added = -ESTALE;
	if (piece.address == compact->front) {
		added = piece.blocks;
	} else if (piece.address > compact->front && piece.address < device_end(compact)) {
		result = compact->walk_moved ? 0 : group_forget_bands(&compact->job.fs->placer, compact->walk.group);
		compact->walk_moved = true;
		added = result ? result : mover_add(&compact->job.mover, &piece, compact->front);
	}
	if (added <= 0 && added != -ESTALE)
		return added ? (int)added : 1;
	compact->position = piece.position + (added > 0 ? (uint64_t)added : piece.blocks);
	compact->front += (uint64_t)MAX(added, 0);
	return 0;
}

static int fill_gap(struct compaction *compact)
{
	uint64_t start = compact->front;
	int result = 0;
	for (unsigned actions = 0; result == 0 && actions < ACTIONS_PER_STEP && !mover_is_full(&compact->job.mover);
	     actions++)
		result = compact->walk.count ? pull(compact) : choose_next(compact);
	if (result == 1 && compact->front == start)
		return jump_to_next_gap(compact, compact->front);
	return MIN(result, 0);
}

/* Whether filling a gap that cannot be widened would do more harm than good. */
static int would_fragment(struct compaction *compact, uint64_t gap)
{
	struct piece piece;
	if (!compact->walk.count || gap >= USEFUL_GAP_BLOCKS || gap >= mover_batch_blocks(&compact->job.mover) / 4)
		return false;
	int result = walk_next(&compact->walk, compact->position, &piece);
	if (result)
		return result == -ENOENT ? false : result;
	return piece.address != compact->front && piece.address != compact->front + gap && piece.blocks > gap;
}

static int advance_gap(struct compaction *compact)
{
	uint64_t batch = MIN(mover_batch_blocks(&compact->job.mover),
			     space_device_free(&compact->job.fs->space, compact->job.device) / 2);
	int64_t gap = free_run_at(&compact->job.fs->space, compact->front, batch);
	if (gap < 0)
		return (int)gap;
	walk_refresh(&compact->walk);
	claims_set_for_job(&compact->job.fs->placer, job_number(compact), compact->front, (uint64_t)gap);
	if ((uint64_t)gap < batch / 2 && !compact->widened) {
		int result = widen_gap(compact, compact->front + (uint64_t)gap, compact->front + batch);
		compact->widened = result == 1;
		if (result == 0)
			result = would_fragment(compact, (uint64_t)gap);
		if (result == 1 && !compact->widened)
			return jump_to_next_gap(compact, compact->front + (uint64_t)gap);
		if (result)
			return MIN(result, 0);
	}
	compact->widened = false;
	return fill_gap(compact);
}

static int compact_step(struct job *job)
{
	struct compaction *compact = CONTAINER_OF(job, struct compaction, job);
	if (!space_device_is_open(&job->fs->space, job->device) || pool_is_ssd(job->fs->pool, job->device))
		return 0;
	int result = compact->stage == MEASURING ? measure(compact)
		     : compact->stage == SEEKING ? seek_first_gap(compact)
						 : advance_gap(compact);
	result = mover_end_step(&job->mover, result);
	job->done_blocks = address_block(compact->front) - MIN(compact->ignored_blocks, address_block(compact->front));
	/* Done: no file is left behind the gap, or writers have taken the last of the free space. */
	if (result == -ENOENT || result == -ENOSPC)
		return 0;
	return result ? result : compact->stage != DONE;
}

static void compact_close(struct job *job)
{
	struct compaction *compact = CONTAINER_OF(job, struct compaction, job);
	claims_set_for_job(&job->fs->placer, job_number(compact), 0, 0);
	walk_close(&compact->walk);
}

struct job *compact_start(struct fs *fs, unsigned device)
{
	static const struct job_type type = {"compact", compact_step, compact_close};
	struct compaction *compact = job_create(fs, &type, sizeof(*compact));
	compact->front = address_of(device, 0);
	compact->job.device = device;
	compact->job.total_blocks = fs->space.devices[device].used;
	return &compact->job;
}

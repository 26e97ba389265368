#include "maint/defrag.h"

#include "maint/survey.h"
#include "place/claims.h"
#include "place/groups.h"
#include "space/retained.h"
#include "write/prune.h"

/* A seek costs about 1% of the time to read so much, so a fragment of this size is left alone. */
#define GOOD_FRAGMENT_BLOCKS BLOCKS_IN(256 * MIB)

/* After PASSES_FREE passes over a file, each further pass must have removed an eighth of its fragments. */
enum { PASSES_FREE = 4, PASSES_MAX = 16, ACTIONS_PER_STEP = 16384 };

/* The state of one pass over a file or lane. Positions count its blocks in reading order. */
struct pass {
	uint64_t position;
	uint64_t tail;	  /* where the blocks before `position` end on the disk; 0 at the start */
	uint64_t planned; /* so many blocks from `position` on go to `tail` */
	/* Since blocks were last freed, no free run on `limit_device` has been longer than `limit`. */
	unsigned limit_device;
	uint64_t limit;
	bool moved, short_of_room;
};

struct defrag {
	struct job job;
	uint64_t *inodes;
	size_t count, next;
	/* The job does one copy of all the files, and then the next: two moves of one file could not share a flush. */
	unsigned copy, maps;
	bool thorough, begun;
	uint64_t first, end; /* of defrag_limit */
	uint64_t tail;	     /* where the rows before `first` end on the disk, or 0 */
	struct number_set seen;
	struct walk walk; /* of the current file; it has no members between files */
	struct pass pass;
	unsigned pass_number;
	uint64_t fragments; /* of the walk, when this pass began */
};

/* Pieces that are adjacent on the disk. */
struct fragment {
	uint64_t address, blocks;
	uint64_t end; /* the position after it */
};

static int next_fragment(struct walk *walk, uint64_t position, struct fragment *fragment)
{
	*fragment = (struct fragment){.end = position};
	while (fragment->blocks < REGION_BLOCKS) {
		struct piece piece;
		int result = walk_next(walk, fragment->end, &piece);
		if (result)
			return result == -ENOENT && fragment->blocks ? 0 : result;
		if (!fragment->blocks)
			fragment->address = piece.address;
		if (piece.address != fragment->address + fragment->blocks)
			break;
		fragment->blocks += piece.blocks;
		fragment->end = piece.position + piece.blocks;
	}
	return 0;
}

static bool should_stay(const struct defrag *defrag, const struct fragment *fragment)
{
	if (!pool_queue(defrag->job.fs->pool, address_device(fragment->address)))
		return true;
	return !walk_is_misplaced(&defrag->walk, fragment->address) &&
	       fragment->blocks >= MAX(GOOD_FRAGMENT_BLOCKS, (uint64_t)defrag->walk.unit + 1);
}

/*
 * The size of as many of the next small fragments as fit into `most` blocks, or an error. Only a fragment that is on
 * the wrong device may be split.
 */
static int64_t measure_fragments(struct defrag *defrag, uint64_t most)
{
	uint64_t blocks = 0;
	for (struct fragment fragment = {.end = defrag->pass.position};;) {
		int result = next_fragment(&defrag->walk, fragment.end, &fragment);
		if (result && result != -ENOENT)
			return result;
		if (result || should_stay(defrag, &fragment))
			return (int64_t)blocks;
		if (blocks + fragment.blocks > most)
			return (int64_t)(walk_is_misplaced(&defrag->walk, fragment.address) ? most : blocks);
		blocks += fragment.blocks;
	}
}

static int skip_fragment(struct defrag *defrag, const struct fragment *fragment)
{
	defrag->pass.position = fragment->end;
	defrag->pass.tail = fragment->address + fragment->blocks;
	defrag->job.done_blocks += defrag->pass_number || defrag->copy ? 0 : fragment->blocks;
	return 0;
}

static int plan_move(struct defrag *defrag, uint64_t address, uint64_t blocks)
{
	int result = defrag->pass.moved ? 0 : group_forget_bands(&defrag->job.fs->placer, defrag->walk.group);
	defrag->pass.moved = true;
	defrag->pass.tail = address;
	defrag->pass.planned = blocks;
	claims_set_for_job(&defrag->job.fs->placer, defrag->walk.members[0].inode, address, blocks);
	return result;
}

/* Plans the move of the next small fragments, `first` among them, that fit into the run. */
static int plan_into(struct defrag *defrag, const struct fragment *first, const struct extent *run, uint64_t wanted)
{
	bool extends = run->start == defrag->pass.tail;
	if (run->length && run->start == first->address) {
		skip_fragment(defrag, first);
		return wanted > first->blocks ? plan_move(defrag, defrag->pass.tail, wanted - first->blocks) : 0;
	}
	int64_t blocks = extends && run->length == wanted ? (int64_t)wanted : measure_fragments(defrag, run->length);
	if (blocks < 0)
		return (int)blocks;
	bool helps = extends || (uint64_t)blocks > first->blocks || walk_is_misplaced(&defrag->walk, first->address);
	return blocks && helps ? plan_move(defrag, run->start, (uint64_t)blocks) : skip_fragment(defrag, first);
}

/* Skips the next fragment, or plans a move that starts with it. -ENOENT at the end of the walk. */
static int plan(struct defrag *defrag)
{
	struct pass *pass = &defrag->pass;
	struct fragment first;
	int result = next_fragment(&defrag->walk, pass->position, &first);
	if (result)
		return result;
	bool misplaced = walk_is_misplaced(&defrag->walk, first.address);
	unsigned device = misplaced ? defrag->walk.device : address_device(first.address);
	if (should_stay(defrag, &first) || (!misplaced && first.address == pass->tail) ||
	    !space_device_takes_pinned(&defrag->job.fs->space, device) ||
	    (!misplaced && pool_is_ssd(defrag->job.fs->pool, device)))
		return skip_fragment(defrag, &first);
	/* The limit is an estimate, and a longer fragment may still fit right behind the previous one. */
	uint64_t limit = pass->limit_device == device ? pass->limit : REGION_BLOCKS;
	int64_t wanted = measure_fragments(defrag, misplaced ? limit : MAX(limit, first.blocks));
	if (wanted <= 0)
		return wanted ? (int)wanted : skip_fragment(defrag, &first);

	bool tail_usable = pass->tail && space_device_is_open(&defrag->job.fs->space, address_device(pass->tail)) &&
			   !walk_is_misplaced(&defrag->walk, pass->tail) &&
			   (address_device(pass->tail) == device || !walk_has_other_copies(&defrag->walk));
	struct place_request request = {
		.purpose = PLACE_JOIN,
		.blocks = (uint64_t)wanted,
		.device = device,
		.inner = defrag->walk.inner,
		.goal = tail_usable ? pass->tail : 0,
		.job = defrag->walk.members[0].inode,
		.front_address = misplaced ? 0 : first.address,
		.front_blocks = first.blocks,
	};
	struct extent run;
	result = place(&defrag->job.fs->placer, &request, &run);
	if (request.longest < request.blocks) {
		pass->short_of_room = true;
		pass->limit_device = device;
		pass->limit = request.longest;
	}
	return result ? result : plan_into(defrag, &first, &run, request.blocks);
}

/* Hands the next piece of the planned move to the mover. */
static int queue_next_piece(struct defrag *defrag)
{
	struct pass *pass = &defrag->pass;
	struct piece piece;
	int result = walk_next(&defrag->walk, pass->position, &piece);
	if (result)
		return result;
	piece.blocks = (uint32_t)MIN(piece.blocks, pass->planned);
	int64_t added = mover_add(&defrag->job.mover, &piece, pass->tail);
	if (added < 0 && added != -ESTALE)
		return added == -ENOSPC ? -ENOENT : (int)added;
	if (added <= 0) {
		/* A writer took the place, or the file is gone. */
		pass->planned = pass->tail = 0;
		pass->position += added ? piece.position + piece.blocks - pass->position : 0;
		pass->short_of_room = true;
		return 0;
	}
	pass->position = piece.position + (uint64_t)added;
	pass->tail += (uint64_t)added;
	pass->planned -= (uint64_t)added;
	defrag->job.done_blocks += defrag->pass_number || defrag->copy ? 0 : (uint64_t)added;
	return 0;
}

static void close_walk(struct defrag *defrag)
{
	if (defrag->walk.count)
		claims_set_for_job(&defrag->job.fs->placer, defrag->walk.members[0].inode, 0, 0);
	walk_close(&defrag->walk);
}

/* Starts a pass over the open walk if it still needs repair and the last pass helped. Otherwise closes the walk. */
static int start_pass(struct defrag *defrag, unsigned pass)
{
	struct survey *surveys = allocate(defrag->walk.count * sizeof(*surveys));
	walk_refresh(&defrag->walk);
	int result = survey_walk(&defrag->walk, surveys);
	uint64_t fragments = 0;
	for (unsigned index = 0; index < defrag->walk.count; index++)
		fragments += surveys[index].fragments;
	bool stalled = pass >= PASSES_FREE && fragments > defrag->fragments - defrag->fragments / 8;
	if (result || stalled || !(defrag->thorough ? surveys->imperfect : surveys->needs_repair))
		close_walk(defrag);
	free(surveys);
	defrag->fragments = fragments;
	defrag->pass_number = pass;
	defrag->pass = (struct pass){.tail = defrag->tail, .limit_device = ANY_DEVICE};
	return result;
}

/* If room was short, the blocks that this pass has freed may let another pass do better. */
static int end_pass(struct defrag *defrag)
{
	if (!defrag->pass.moved || !defrag->pass.short_of_room || defrag->pass_number + 1 == PASSES_MAX) {
		close_walk(defrag);
		return 0;
	}
	int result = mover_sync(&defrag->job.mover);
	return result ? result : start_pass(defrag, defrag->pass_number + 1);
}

/* Where another copy already lies on the disk that this copy belongs on, the two swap extents: no data moves. */
static int swap_copies(struct defrag *defrag)
{
	const struct walk *walk = &defrag->walk;
	int result = group_forget_bands(&defrag->job.fs->placer, walk->group);
	for (unsigned index = 0; (!result || result == -ESTALE) && index < walk->count; index++) {
		struct inode *inode;
		if ((result = inode_get(&defrag->job.fs->meta, walk->members[index].inode, &inode)))
			continue;
		result = prune_swap_onto(&defrag->job.fs->writer, inode, walk->copy, walk->device);
		inode_put(&defrag->job.fs->meta, inode);
	}
	return result == -ESTALE ? 0 : result;
}

/* A copy's device depends on where the earlier copies lie, so their moves must be finished first. */
static int begin_next_copy(struct defrag *defrag)
{
	defrag->copy++;
	defrag->next = 0;
	number_set_free(&defrag->seen);
	return mover_finish(&defrag->job.mover);
}

/* Also finds the end of the row before, so that the rows can go on from there. */
static int limit_walk(struct defrag *defrag)
{
	struct walk *walk = &defrag->walk;
	struct piece piece;
	int result = 0;
	defrag->tail = 0;
	walk->end = walk_row_position(walk, defrag->first);
	for (uint64_t next = walk_row_position(walk, defrag->first - MIN(defrag->first, walk->group_unit));
	     walk->end && !(result = walk_next(walk, next, &piece)); next = piece.position + piece.blocks)
		defrag->tail = piece.address + piece.blocks;
	walk->first = walk->end;
	walk->end = walk_row_position(walk, defrag->end);
	return result == -ENOENT ? 0 : result;
}

static int open_next(struct defrag *defrag)
{
	if (defrag->next == defrag->count)
		return begin_next_copy(defrag);
	uint64_t number = defrag->inodes[defrag->next++];
	if (number_set_holds(&defrag->seen, number))
		return 0;
	int result = walk_open(&defrag->walk, defrag->job.fs, number, defrag->copy);
	if (result)
		return result == -ESTALE ? 0 : result;
	bool allowed = !defrag->walk.immovable && defrag->walk.maps >> defrag->copy & 1;
	defrag->maps |= defrag->walk.maps;
	for (unsigned index = 0; index < defrag->walk.count; index++) {
		number_set_add(&defrag->seen, defrag->walk.members[index].inode);
		allowed &= defrag->job.owner == ANY_OWNER || defrag->walk.members[index].uid == defrag->job.owner;
	}
	result = allowed && defrag->walk.shares_disk ? swap_copies(defrag) : 0;
	if (allowed && !result && defrag->end)
		result = limit_walk(defrag);
	if (allowed && !result)
		return start_pass(defrag, 0);
	close_walk(defrag);
	return result;
}

static int take_action(struct defrag *defrag)
{
	if (!defrag->walk.count)
		return open_next(defrag);
	int result = defrag->pass.planned ? queue_next_piece(defrag) : plan(defrag);
	return result == -ENOENT ? end_pass(defrag) : result;
}

static bool is_done(const struct defrag *defrag)
{
	return !defrag->walk.count && defrag->next == defrag->count && !(defrag->maps >> (defrag->copy + 1));
}

/* Freed blocks can be reused only after a sync. That is worth its seeks only when they are much of the free space. */
static bool needs_freed_blocks(struct defrag *defrag)
{
	struct space *space = &defrag->job.fs->space;
	uint64_t freed = space->freed_blocks + space_retained_blocks(space);
	return freed && !defrag->pass.planned && (defrag->pass.short_of_room || freed > space_available(space) / 8);
}

static int defrag_step(struct job *job)
{
	struct defrag *defrag = CONTAINER_OF(job, struct defrag, job);
	int result = 0;
	if (!defrag->begun)
		fs_finish_deletions(job->fs);
	if (!defrag->begun || needs_freed_blocks(defrag)) {
		result = mover_sync(&job->mover);
		defrag->pass.limit_device = ANY_DEVICE;
	}
	defrag->begun = true;
	walk_refresh(&defrag->walk);
	/* Each pass over a file waits for its moves, so the count of actions alone does not bound a step. */
	nanos end = runtime_now(job->fs->runtime) + SECOND;
	for (unsigned actions = 0; actions < ACTIONS_PER_STEP; actions++) {
		if (result || is_done(defrag) || mover_is_full(&job->mover) || runtime_now(job->fs->runtime) > end)
			break;
		result = take_action(defrag);
	}
	int finished = is_done(defrag) ? mover_sync(&job->mover) : mover_finish(&job->mover);
	result = finished ? finished : result;
	/* Writers have taken the room. That is no failure: the file stays as it is. */
	if (result == -ENOSPC)
		close_walk(defrag);
	else if (result)
		return result;
	return !is_done(defrag);
}

static void defrag_close(struct job *job)
{
	struct defrag *defrag = CONTAINER_OF(job, struct defrag, job);
	close_walk(defrag);
	number_set_free(&defrag->seen);
	free(defrag->inodes);
}

struct job *defrag_start(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t owner, bool thorough)
{
	static const struct job_type type = {"defrag", defrag_step, defrag_close};
	struct defrag *defrag = job_create(fs, &type, sizeof(*defrag));
	defrag->inodes = memcpy(allocate((count + 1) * sizeof(*inodes)), inodes, count * sizeof(*inodes));
	defrag->count = count;
	defrag->thorough = thorough;
	defrag->job.owner = owner;
	return &defrag->job;
}

void defrag_limit(struct job *job, uint64_t first, uint64_t end)
{
	struct defrag *defrag = CONTAINER_OF(job, struct defrag, job);
	defrag->first = first;
	defrag->end = end;
}

#include "maint/defrag.h"

#include "maint/survey.h"
#include "place/groups.h"
#include "write/prune.h"

/* A seek costs about 1% of the time to read this, so such a fragment stays. */
#define GOOD_FRAGMENT_BLOCKS BLOCKS_IN(256 * MIB)

/* After the first few passes over a file, each must have joined an eighth of its fragments. */
enum { PASSES_FREE = 4, PASSES_MAX = 16, ACTIONS_PER_STEP = 16384 };

/* One pass over a walk. */
struct sweep {
	uint64_t position;
	uint64_t tail;	  /* where the blocks before `position` end on the disk; 0 at the start */
	uint64_t planned; /* so many blocks from `position` on go to `tail` */
	/* No free run on that device was longer than this, since blocks were last freed. */
	unsigned limit_device;
	uint64_t limit;
	bool moved, cramped;
};

struct defrag {
	struct fs *fs;
	struct mover mover;
	uint64_t *inodes;
	size_t count, next;
	/* One copy of all the files, and then the next: two moves of one file could not share a flush. */
	unsigned copy, maps;
	uint32_t owner;
	bool thorough, begun;
	struct number_set seen;
	struct walk walk; /* no members: between files */
	struct sweep sweep;
	unsigned pass;
	uint64_t fragments; /* of the walk, when this pass began */
	uint64_t swept_blocks;
};

/* Pieces that are adjacent on the disk. */
struct fragment {
	uint64_t address, blocks;
	uint64_t end; /* the position after it */
};

struct defrag *defrag_start(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t owner, bool thorough)
{
	struct defrag *job = allocate(sizeof(*job));
	*job = (struct defrag){.fs = fs, .mover = {fs}, .count = count, .owner = owner, .thorough = thorough};
	job->inodes = memcpy(allocate((count + 1) * sizeof(*inodes)), inodes, count * sizeof(*inodes));
	return job;
}

void defrag_go_gently(struct defrag *job)
{
	job->mover.gentle = true;
}

int forget_group_place(struct fs *fs, uint64_t group)
{
	return group ? group_forget_bands(&fs->placer, group) : 0;
}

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

static bool should_stay(const struct defrag *job, const struct fragment *fragment)
{
	if (!pool_queue(job->fs->pool, address_device(fragment->address)))
		return true;
	return !walk_is_stray(&job->walk, fragment->address) &&
	       fragment->blocks >= MAX(GOOD_FRAGMENT_BLOCKS, (uint64_t)job->walk.unit + 1);
}

/* The blocks of as many of the next small fragments as fit into `most`; or an error. A stray one may be cut. */
static int64_t measure_stretch(struct defrag *job, uint64_t most)
{
	uint64_t blocks = 0;
	for (struct fragment fragment = {.end = job->sweep.position};;) {
		int result = next_fragment(&job->walk, fragment.end, &fragment);
		if (result && result != -ENOENT)
			return result;
		if (result || should_stay(job, &fragment))
			return (int64_t)blocks;
		if (blocks + fragment.blocks > most)
			return (int64_t)(walk_is_stray(&job->walk, fragment.address) ? most : blocks);
		blocks += fragment.blocks;
	}
}

static int pass_over(struct defrag *job, const struct fragment *fragment)
{
	job->sweep.position = fragment->end;
	job->sweep.tail = fragment->address + fragment->blocks;
	job->swept_blocks += job->pass || job->copy ? 0 : fragment->blocks;
	return 0;
}

static int plan_move(struct defrag *job, uint64_t address, uint64_t blocks)
{
	int result = job->sweep.moved ? 0 : forget_group_place(job->fs, job->walk.group);
	job->sweep.moved = true;
	job->sweep.tail = address;
	job->sweep.planned = blocks;
	place_keep_for_job(&job->fs->placer, job->walk.members[0].inode, address, blocks);
	return result;
}

/* Plans the move of the next small fragments, `first` among them, that fit into the run. */
static int plan_into(struct defrag *job, const struct fragment *first, const struct extent *run, uint64_t wanted)
{
	bool extends = run->start == job->sweep.tail;
	if (run->length && run->start == first->address) {
		pass_over(job, first);
		return wanted > first->blocks ? plan_move(job, job->sweep.tail, wanted - first->blocks) : 0;
	}
	int64_t blocks = extends && run->length == wanted ? (int64_t)wanted : measure_stretch(job, run->length);
	if (blocks < 0)
		return (int)blocks;
	bool helps = extends || (uint64_t)blocks > first->blocks || walk_is_stray(&job->walk, first->address);
	return blocks && helps ? plan_move(job, run->start, (uint64_t)blocks) : pass_over(job, first);
}

/* Passes over the next fragment, or plans a move that starts with it. -ENOENT at the end of the walk. */
static int plan(struct defrag *job)
{
	struct sweep *sweep = &job->sweep;
	struct fragment first;
	int result = next_fragment(&job->walk, sweep->position, &first);
	if (result)
		return result;
	bool stray = walk_is_stray(&job->walk, first.address);
	unsigned device = stray ? job->walk.device : address_device(first.address);
	if (should_stay(job, &first) || (!stray && first.address == sweep->tail) ||
	    !space_device_takes_pinned(&job->fs->space, device) || (!stray && pool_is_ssd(job->fs->pool, device)))
		return pass_over(job, &first);
	/* The limit is only about right, and a fragment that exceeds it may still fit behind the one before. */
	uint64_t limit = sweep->limit_device == device ? sweep->limit : REGION_BLOCKS;
	int64_t stretch = measure_stretch(job, stray ? limit : MAX(limit, first.blocks));
	if (stretch <= 0)
		return stretch ? (int)stretch : pass_over(job, &first);

	bool tail_usable = sweep->tail && space_device_is_open(&job->fs->space, address_device(sweep->tail)) &&
			   !walk_is_stray(&job->walk, sweep->tail) &&
			   (address_device(sweep->tail) == device || !walk_has_other_copies(&job->walk));
	struct place_request request = {
		.purpose = PLACE_JOIN,
		.blocks = (uint64_t)stretch,
		.device = device,
		.inner = job->walk.inner,
		.goal = tail_usable ? sweep->tail : 0,
		.job = job->walk.members[0].inode,
		.front_address = stray ? 0 : first.address,
		.front_blocks = first.blocks,
	};
	struct extent run;
	result = place(&job->fs->placer, &request, &run);
	if (request.longest < request.blocks) {
		sweep->cramped = true;
		sweep->limit_device = device;
		sweep->limit = request.longest;
	}
	return result ? result : plan_into(job, &first, &run, request.blocks);
}

/* Hands the next piece of the planned move to the mover. */
static int carry(struct defrag *job)
{
	struct sweep *sweep = &job->sweep;
	struct piece piece;
	int result = walk_next(&job->walk, sweep->position, &piece);
	if (result)
		return result;
	piece.blocks = (uint32_t)MIN(piece.blocks, sweep->planned);
	int64_t added = mover_add(&job->mover, &piece, sweep->tail);
	if (added < 0 && added != -ESTALE)
		return added == -ENOSPC ? -ENOENT : (int)added;
	if (added <= 0) {
		/* A writer took the place, or the file is gone. */
		sweep->planned = sweep->tail = 0;
		sweep->position += added ? piece.position + piece.blocks - sweep->position : 0;
		sweep->cramped = true;
		return 0;
	}
	sweep->position = piece.position + (uint64_t)added;
	sweep->tail += (uint64_t)added;
	sweep->planned -= (uint64_t)added;
	job->swept_blocks += job->pass || job->copy ? 0 : (uint64_t)added;
	return 0;
}

static void close_walk(struct defrag *job)
{
	if (job->walk.count)
		place_keep_for_job(&job->fs->placer, job->walk.members[0].inode, 0, 0);
	walk_close(&job->walk);
}

/* Starts a sweep of the open walk if that would help and the last one did, and otherwise closes it. */
static int start_pass(struct defrag *job, unsigned pass)
{
	struct survey *surveys = allocate(job->walk.count * sizeof(*surveys));
	walk_refresh(&job->walk);
	int result = survey_walk(&job->walk, surveys);
	uint64_t fragments = 0;
	for (unsigned index = 0; index < job->walk.count; index++)
		fragments += surveys[index].fragments;
	bool stalled = pass >= PASSES_FREE && fragments > job->fragments - job->fragments / 8;
	if (result || stalled || !(job->thorough ? surveys->imperfect : surveys->needs_repair))
		close_walk(job);
	free(surveys);
	job->fragments = fragments;
	job->pass = pass;
	job->sweep = (struct sweep){.limit_device = ANY_DEVICE};
	return result;
}

/* When room was short, what this pass has freed may let the next do better. */
static int end_pass(struct defrag *job)
{
	if (!job->sweep.moved || !job->sweep.cramped || job->pass + 1 == PASSES_MAX) {
		close_walk(job);
		return 0;
	}
	int result = mover_sync(&job->mover);
	return result ? result : start_pass(job, job->pass + 1);
}

/* What another copy has on the disk where this one belongs becomes this one's, and nothing moves for that. */
static int uncross(struct defrag *job)
{
	const struct walk *walk = &job->walk;
	int result = forget_group_place(job->fs, walk->group);
	for (unsigned index = 0; (!result || result == -ESTALE) && index < walk->count; index++) {
		struct inode *inode;
		if ((result = inode_get(&job->fs->meta, walk->members[index].inode, &inode)))
			continue;
		result = prune_swap_onto(&job->fs->writer, inode, walk->copy, walk->device);
		inode_put(&job->fs->meta, inode);
	}
	return result == -ESTALE ? 0 : result;
}

/* Where it belongs depends on where the copies before it have gone. */
static int begin_next_copy(struct defrag *job)
{
	job->copy++;
	job->next = 0;
	number_set_free(&job->seen);
	return mover_finish(&job->mover);
}

static int open_next(struct defrag *job)
{
	if (job->next == job->count)
		return begin_next_copy(job);
	uint64_t number = job->inodes[job->next++];
	if (number_set_holds(&job->seen, number))
		return 0;
	int result = walk_open(&job->walk, job->fs, number, job->copy);
	if (result)
		return result == -ESTALE ? 0 : result;
	bool allowed = !job->walk.fixed && job->walk.maps >> job->copy & 1;
	job->maps |= job->walk.maps;
	for (unsigned index = 0; index < job->walk.count; index++) {
		number_set_add(&job->seen, job->walk.members[index].inode);
		allowed &= job->owner == ANY_OWNER || job->walk.members[index].uid == job->owner;
	}
	result = allowed && job->walk.crossed ? uncross(job) : 0;
	if (allowed && !result)
		return start_pass(job, 0);
	close_walk(job);
	return result;
}

static int act(struct defrag *job)
{
	if (!job->walk.count)
		return open_next(job);
	int result = job->sweep.planned ? carry(job) : plan(job);
	return result == -ENOENT ? end_pass(job) : result;
}

static bool is_done(const struct defrag *job)
{
	return !job->walk.count && job->next == job->count && !(job->maps >> (job->copy + 1));
}

/* Blocks that wait for a sync matter only when they are a good part of the room; otherwise save the seeks. */
static bool needs_freed_blocks(struct defrag *job)
{
	struct space *space = &job->fs->space;
	return space->freed_blocks && !job->sweep.planned &&
	       (job->sweep.cramped || space->freed_blocks > space_available(space) / 8);
}

int defrag_step(struct defrag *job)
{
	int result = 0;
	if (!job->begun)
		fs_finish_deletions(job->fs);
	if (!job->begun || needs_freed_blocks(job)) {
		result = mover_sync(&job->mover);
		job->sweep.limit_device = ANY_DEVICE;
	}
	job->begun = true;
	walk_refresh(&job->walk);
	/* Each pass over a file waits for its moves, so the count of actions alone does not bound a step. */
	nanos end = runtime_now(job->fs->runtime) + SECOND;
	for (unsigned actions = 0; actions < ACTIONS_PER_STEP; actions++) {
		if (result || is_done(job) || mover_is_full(&job->mover) || runtime_now(job->fs->runtime) > end)
			break;
		result = act(job);
	}
	int finished = is_done(job) ? mover_sync(&job->mover) : mover_finish(&job->mover);
	result = finished ? finished : result;
	/* Writers have taken the room. That is no failure: the file stays as it is. */
	if (result == -ENOSPC)
		close_walk(job);
	else if (result)
		return result;
	return !is_done(job);
}

struct defrag_progress defrag_progress(const struct defrag *job)
{
	return (struct defrag_progress){job->mover.moved_blocks, job->swept_blocks};
}

const struct number_set *defrag_damaged(const struct defrag *job)
{
	return &job->mover.damaged;
}

void defrag_close(struct defrag *job)
{
	close_walk(job);
	mover_close(&job->mover);
	number_set_free(&job->seen);
	free(job->inodes);
	free(job);
}

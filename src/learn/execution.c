#include "learn/execution.h"

#include "learn/records.h"
#include "learn/study.h"
#include "maint/defrag.h"
#include "maint/pack.h"
#include "maint/stripe.h"

/* An interrupted pack starts its piece over, so a piece takes only seconds. */
enum { FILES_PER_PIECE = 512, SLABS_MIN = 32 };
/* Where room is short the defragmenter moves blocks more than once. A move ends after so many times its size. */
enum { EFFORT_MAX = 3 };

/* A file that a user pins or regroups stops moving within this time. */
static const nanos vetting_interval = 2 * SECOND;

void execution_close(struct execution *execution)
{
	if (execution->job)
		job_free(execution->job);
	execution->job = NULL;
	bytes_free(&execution->inodes);
}

static int note_progress(struct execution *execution, uint64_t moved_blocks)
{
	struct fs *fs = execution->fs;
	struct learning_record state;
	int result = records_load_state(fs, &state);
	if (result)
		return result;
	execution->move.moved_blocks += moved_blocks;
	execution->move.time = records_wall_seconds(fs);
	execution->move.visits = state.visits;
	execution->day_blocks = state.day_blocks = records_moved_today(fs, &state) + moved_blocks;
	execution->day = state.day = execution->move.time / SECONDS_PER_DAY;
	result = records_update(fs, &state);
	return result ? result : records_update_move(fs, &execution->move);
}

static int end(struct execution *execution, enum move_state state, uint64_t moved_blocks)
{
	execution_close(execution);
	execution->move.state = (uint8_t)state;
	execution->move.finished = state != MOVE_ABANDONED;
	return note_progress(execution, moved_blocks);
}

int execution_abandon(struct execution *execution)
{
	return end(execution, MOVE_ABANDONED, 0);
}

/* Beginning */

static int regroup(struct fs *fs, const struct move_record *move, const uint64_t *numbers, size_t count)
{
	struct inode **inodes = allocate(count * sizeof(struct inode *));
	unsigned held = 0;
	int result = 0;
	for (size_t index = 0; (!result || result == -ESTALE) && index < count; index++) {
		if ((result = inode_get(&fs->meta, numbers[index], &inodes[held])))
			continue;
		if (inodes[held]->record.links && !study_is_pinned(inodes[held], false))
			held++;
		else
			inode_put(&fs->meta, inodes[held]);
	}
	result = result == -ESTALE ? 0 : result;
	for (unsigned index = 0; result == 0 && !move_makes_group(move->kind) && index < held; index++)
		result = stripe_leave_learned(fs, inodes[index]);
	if (result == 0 && move_makes_group(move->kind))
		result = held == count ? stripe_form(fs, inodes, held, move->unit_blocks, true) : -ESTALE;
	while (held)
		inode_put(&fs->meta, inodes[--held]);
	free(inodes);
	return result;
}

int execution_begin(struct execution *execution, const struct move_record *move, const uint64_t *inodes, size_t count,
		    const struct sections *sections)
{
	struct move_record begun = *move;
	begun.state = MOVE_UNDER_WAY;
	int result = records_add_move(execution->fs, &begun, inodes, count);
	if (result)
		return result;
	execution->move = begun;
	execution->next_blocks = 0;
	if (move_makes_group(move->kind) || move->kind == MOVE_UNSTRIPE)
		result = regroup(execution->fs, move, inodes, count);
	else if (sections)
		result = stripe_interleave(execution->fs, begun.inode, sections);
	int ended = result ? execution_abandon(execution) : 0;
	return result && result != -ESTALE ? result : ended;
}

/* Going on */

static bool takes_part(struct execution *execution, const struct inode *inode)
{
	const struct move_record *move = &execution->move;
	if (move->kind == MOVE_PACK && inode_size_blocks(inode) > study_packable_blocks(execution->fs))
		return false;
	return S_ISREG(inode->record.mode) && !study_is_pinned(inode, false) &&
	       (inode->record.group != 0) == move_makes_group(move->kind) &&
	       !(inode->record.flags & INODE_INTERLEAVED) == (move->kind != MOVE_INTERLEAVE);
}

/*
 * Drops the files of the piece that are gone or must stay, and adds up the others in `blocks`. Returns how many must
 * stay, or an error.
 */
static int vet(struct execution *execution, uint64_t *blocks)
{
	struct fs *fs = execution->fs;
	size_t kept = 0;
	int staying = 0;
	execution->longest = 0;
	ARRAY_EACH (uint64_t, number, &execution->inodes) {
		struct inode *inode;
		int result = inode_get(&fs->meta, *number, &inode);
		if (result == -ESTALE)
			continue;
		if (result)
			return result;
		if (inode->record.links && takes_part(execution, inode)) {
			*ARRAY_AT(uint64_t, &execution->inodes, kept++) = *number;
			*blocks += inode->record.blocks;
			execution->longest = MAX(execution->longest, inode_size_blocks(inode));
		} else {
			staying += inode->record.links != 0;
		}
		inode_put(&fs->meta, inode);
	}
	execution->inodes.length = kept * sizeof(uint64_t);
	execution->vetted_at = runtime_now(fs->runtime);
	return staying;
}

static uint32_t piece_files(const struct move_record *move)
{
	bool packs_large_files = move->device != ANY_DEVICE && move->kind != MOVE_PACK;
	uint32_t most = move_makes_group(move->kind) ? GROUP_WIDTH_MAX : packs_large_files ? 1 : FILES_PER_PIECE;
	return MIN(move->files - move->files_done, most);
}

/*
 * A row is read faster only once all its lanes and copies have moved. So a group on several disks moves in slabs of
 * rows, each on all disks before the next. Returns the block of each file at which the current slab ends, or 0.
 */
static uint64_t slab_end(const struct move_record *move)
{
	if (move->kind != MOVE_STRIPE || __builtin_popcountll(move->devices) < 2)
		return 0;
	uint64_t blocks = CLAMP(move->total_blocks / SLABS_MIN, BLOCKS_IN(32 * MIB), BLOCKS_IN(2 * GIB));
	return round_up(move->blocks_done + divide_up(blocks, move->files), MAX(move->unit_blocks, 1));
}

/* Makes sure that there is a job, and that it moves no file that must stay. -ESTALE if the group cannot be moved. */
static int prepare_job(struct execution *execution)
{
	struct fs *fs = execution->fs;
	const struct move_record *move = &execution->move;
	if (execution->job && runtime_now(fs->runtime) - execution->vetted_at < vetting_interval)
		return 0;
	uint64_t blocks = 0;
	int result = execution->job
			     ? 0
			     : records_load_files(fs, move, move->files_done, piece_files(move), &execution->inodes);
	int staying = result ? result : vet(execution, &blocks);
	if (staying < 0 || (staying && (move_makes_group(move->kind) || move->kind == MOVE_INTERLEAVE)))
		return staying < 0 ? staying : -ESTALE;
	if (execution->job && !staying)
		return 0;
	if (execution->job)
		job_free(execution->job);
	size_t count = ARRAY_COUNT(uint64_t, &execution->inodes);
	const uint64_t *inodes = (const void *)execution->inodes.data;
	/* A pack asks for room for all its remaining files, and each piece goes on where the last has ended. */
	blocks = MAX(blocks * (move->files - move->files_done) / piece_files(move),
		     move->total_blocks - MIN(move->total_blocks, move->moved_blocks)) +
		 1;
	execution->job = move->device == ANY_DEVICE
				 ? defrag_start(fs, inodes, count, ANY_OWNER, true)
				 : pack_start(fs, inodes, count, move->device, blocks, move->displaces);
	if (slab_end(move) && move->device == ANY_DEVICE)
		defrag_limit(execution->job, move->blocks_done, slab_end(move));
	execution->job->mover.gentle = true;
	execution->job->mover.next_address = execution->next_address;
	execution->job->mover.next_blocks = execution->next_blocks;
	return 0;
}

int execution_step(struct execution *execution, bool shared)
{
	struct move_record *move = &execution->move;
	int result = prepare_job(execution);
	uint64_t moved = 0;
	if (result == 0) {
		struct mover *mover = &execution->job->mover;
		uint64_t before = mover->result.moved_blocks;
		mover->alone = !shared;
		result = job_step(execution->job);
		moved = mover->result.moved_blocks - before;
		execution->next_address = mover->next_address;
		execution->next_blocks = mover->next_blocks;
	}
	if (result == -ECANCELED) {
		execution_close(execution);
		return note_progress(execution, moved);
	}
	if (result < 0) {
		int ended = end(execution, MOVE_ABANDONED, moved);
		return result == -ESTALE || result == -ENOENT ? ended : result;
	}
	if (result == 0) {
		execution_close(execution);
		move->blocks_done = slab_end(move) < execution->longest ? slab_end(move) : 0;
		move->files_done += move->blocks_done ? 0 : piece_files(move);
	}
	bool exhausted = move->kind != MOVE_PACK && move->moved_blocks / EFFORT_MAX > move->total_blocks;
	if (move->files_done == move->files || exhausted)
		return end(execution, move->undoes ? MOVE_OVER : MOVE_ON_TRIAL, moved);
	return note_progress(execution, moved);
}

#include "maint/pack.h"

#include "write/prune.h"

struct pack {
	struct mover mover;
	struct place_request where;
	uint64_t *inodes;
	size_t count, next;
	uint64_t logical; /* in the next file */
	uint64_t blocks;
	unsigned maps; /* that the files so far have. All are packed in one copy, and then in the next. */
	bool displaces;
};

struct pack *pack_start(struct fs *fs, const struct pack_order *order)
{
	struct pack *job = allocate(sizeof(*job));
	*job = (struct pack){
		.mover = {.fs = fs, .gentle = order->gentle},
		.where = {.purpose = PLACE_MOVE, .blocks = order->blocks, .device = order->device},
		.inodes = allocate((order->count + 1) * sizeof(*job->inodes)),
		.count = order->count,
		.blocks = order->blocks,
		.displaces = order->displaces,
	};
	memcpy(job->inodes, order->inodes, order->count * sizeof(*job->inodes));
	return job;
}

/* A further copy goes to the disk where the first file has it. */
static int choose_device(struct pack *job, const struct inode *inode)
{
	struct fs *fs = job->mover.fs;
	struct extent extent;
	int result = extents_find(&fs->meta, inode->number, job->where.copy, 0, &extent);
	if (!result && space_device_is_open(&fs->space, address_device(extent.start)))
		job->where.device = address_device(extent.start);
	return result == -ENOENT ? 0 : result;
}

/* Returns 1 if the batch was full before the file's end. */
static int add_file(struct pack *job, struct inode *inode)
{
	struct fs *fs = job->mover.fs;
	int result = fs_admit(fs, 0, ADMIT_CHANGE);
	if (result || !inode->record.links || inode->record.group || inode->record.policy.never_defragment)
		return result;
	if (!(inode->record.flags & INODE_LEARNED) == job->displaces) {
		inode->record.flags ^= INODE_LEARNED;
		inode_commit(&fs->meta, &(struct txn){0}, inode);
	}
	unsigned maps = inode_maps(&inode->record) & ~SPARE_MAP;
	job->maps |= maps;
	result = job->where.device == ANY_DEVICE ? choose_device(job, inode) : 0;
	if (result || job->where.device == ANY_DEVICE || !(maps >> job->where.copy & 1))
		return result;
	result = job->logical ? 0 : prune_swap_onto(&fs->writer, inode, job->where.copy, job->where.device);
	return result ? result
		      : mover_move_off(&job->mover, inode->number, &job->logical, 0, address_of(DEVICES_MAX, 0),
				       &job->where);
}

int pack_step(struct pack *job)
{
	struct fs *fs = job->mover.fs;
	int result =
		job->where.device == ANY_DEVICE || space_device_is_open(&fs->space, job->where.device) ? 0 : -ENOSPC;
	while (result == 0 && job->next < job->count) {
		struct inode *inode;
		result = inode_get(&fs->meta, job->inodes[job->next], &inode);
		if (result == 0) {
			result = add_file(job, inode);
			inode_put(&fs->meta, inode);
		}
		if (result == 0 || result == -ESTALE) {
			job->next++;
			job->logical = 0;
			result = 0;
		}
	}
	int finished = result == 1 ? mover_finish(&job->mover) : mover_sync(&job->mover);
	result = finished ? finished : result;
	if (!result && job->maps >> (job->where.copy + 1)) {
		job->where = (struct place_request){.purpose = PLACE_MOVE,
						    .blocks = job->blocks,
						    .copy = job->where.copy + 1,
						    .device = ANY_DEVICE};
		job->next = job->mover.next_blocks = 0;
		return 1;
	}
	/* Writers have taken the room. That is no failure: the other files stay where they are. */
	return result == -ENOSPC ? 0 : result;
}

struct defrag_progress pack_progress(const struct pack *job)
{
	return (struct defrag_progress){job->mover.moved_blocks, job->mover.moved_blocks};
}

const struct number_set *pack_damaged(const struct pack *job)
{
	return &job->mover.damaged;
}

void pack_close(struct pack *job)
{
	mover_close(&job->mover);
	free(job->inodes);
	free(job);
}

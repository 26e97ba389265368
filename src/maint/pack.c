#include "maint/pack.h"

#include "move/scan.h"
#include "write/prune.h"

struct pack {
	struct job job;
	struct departure file; /* the next */
	size_t count, next;
	unsigned maps; /* a bit for each copy that some file has; each copy is packed in a round of its own */
	bool displaces;
	uint64_t inodes[];
};

/* Each copy after the first is packed on the disk where the first file has that copy. */
static int choose_device(struct fs *fs, const struct inode *inode, struct place_request *where)
{
	struct extent extent;
	int result = extents_find(&fs->meta, inode->number, where->copy, 0, &extent);
	if (!result && space_device_is_open(&fs->space, address_device(extent.start)))
		where->device = address_device(extent.start);
	return result == -ENOENT ? 0 : result;
}

/* Returns 1 if the batch was full before the file's end. */
static int add_file(struct pack *pack, struct inode *inode)
{
	struct fs *fs = pack->job.fs;
	struct place_request *where = &pack->file.where;
	int result = fs_admit(fs, 0, ADMIT_CHANGE);
	if (result || !inode->record.links || inode->record.group || inode->record.policy.never_defragment)
		return result;
	if (!(inode->record.flags & INODE_LEARNED) == pack->displaces) {
		inode->record.flags ^= INODE_LEARNED;
		inode_commit(&fs->meta, &(struct txn){0}, inode);
	}
	unsigned maps = inode_durable_maps(&inode->record);
	pack->maps |= maps;
	result = where->device == ANY_DEVICE ? choose_device(fs, inode, where) : 0;
	if (result || where->device == ANY_DEVICE || !(maps >> where->copy & 1))
		return result;
	result = pack->file.logical ? 0 : prune_swap_onto(&fs->writer, inode, where->copy, where->device);
	pack->file.inode = inode->number;
	return result ? result : mover_add_departure(&pack->job.mover, &pack->file);
}

static int pack_step(struct job *job)
{
	struct pack *pack = CONTAINER_OF(job, struct pack, job);
	struct fs *fs = job->fs;
	struct place_request *where = &pack->file.where;
	int result = where->device == ANY_DEVICE || space_device_is_open(&fs->space, where->device) ? 0 : -ENOSPC;
	while (result == 0 && pack->next < pack->count) {
		struct inode *inode;
		result = inode_get(&fs->meta, pack->inodes[pack->next], &inode);
		if (result == 0) {
			result = add_file(pack, inode);
			inode_put(&fs->meta, inode);
		}
		if (result == 0 || result == -ESTALE) {
			pack->next++;
			pack->file.logical = 0;
			result = 0;
		}
	}
	result = mover_end_step(&job->mover, result);
	job->done_blocks = job->mover.result.moved_blocks;
	if (!result && pack->maps >> (where->copy + 1)) {
		*where = (struct place_request){PLACE_MOVE, job->total_blocks, .copy = where->copy + 1,
						.device = ANY_DEVICE};
		pack->next = job->mover.next_blocks = 0;
		return JOB_MORE;
	}
	/* Writers have taken the room. That is no failure: the other files stay where they are. */
	return result == -ENOSPC ? 0 : result;
}

struct job *pack_start(struct fs *fs, const uint64_t *inodes, size_t count, unsigned device, uint64_t blocks,
		       bool displaces)
{
	static const struct job_type type = {"pack", pack_step};
	struct pack *pack = job_create(fs, &type, sizeof(*pack) + count * sizeof(*pack->inodes));
	memcpy(pack->inodes, inodes, count * sizeof(*pack->inodes));
	pack->count = count;
	pack->file = (struct departure){.logical_end = END_OF_FILE, .end = address_of(DEVICES_MAX, 0)};
	pack->displaces = displaces;
	pack->file.where = (struct place_request){.purpose = PLACE_MOVE, .blocks = blocks, .device = device};
	pack->job.total_blocks = blocks;
	return &pack->job;
}

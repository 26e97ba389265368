#include "maint/forfeit.h"

#include "cache/verify.h"
#include "fs/health.h"
#include "maint/devices.h"
#include "meta/lost.h"
#include "meta/remap.h"
#include "meta/sums.h"
#include "pool/bad.h"
#include "pool/describe.h"
#include "write/writeback.h"

enum { TRIES = 2 };

enum finding { FOUND_READABLE, FOUND_IN_DOUBT, FOUND_HOPELESS };

/* After a failed command the queue probes the disk, and reports an outage unless that answers. */
static void read_alone(struct verification *range, struct pool *pool, unsigned copy)
{
	struct extent_read read;
	struct transfers how = {.class = QUEUE_SHORT, .stream = range->stream, .patient = true, .whole = true};
	extent_read_start(&read, pool, &range->copies.extents[copy], how);
	extent_read_finish(&read);
	verify_note(range, 0, copy, read.sums[0], read.transfers.outage);
	extent_read_free(&read);
}

/* The caller has locked out the file's writers, and holds its `mapping`. */
static int try_block(struct verification *range, struct fs *fs, enum finding *finding)
{
	const struct block_verdict *block = range->blocks;
	const struct copies *copies = &range->copies;
	*finding = FOUND_IN_DOUBT;
	for (unsigned try = 0; try < TRIES; try++) {
		EACH_COPY (copy, copies_online(copies, fs->pool))
			read_alone(range, fs->pool, copy);
		if (verdict_good(block))
			*finding = FOUND_READABLE;
		if (verdict_good(block) || block->outage || copies_online(copies, fs->pool) != copies->maps)
			return 0;
	}
	unsigned intended;
	int result = verify_match_intents(&fs->store, range->inode->number, copies->first, block, &intended);
	if (!result && !intended && !verify_is_changing(range, copies->first))
		*finding = FOUND_HOPELESS;
	return result;
}

/* If another disk has a bad copy too, that one stays, and goes on giving EIO. */
static int unmap_block(struct fs *fs, struct inode *inode, const struct copies *copies, unsigned copy)
{
	bool is_last = !(copies_durable(copies) & ~(1U << copy));
	struct remap remap = {inode, copies->first, copies->end, is_last ? copies->maps : 1U << copy};
	struct txn txn = {0};
	uint32_t flags = inode->record.flags;
	/* Should the removal be cancelled, nothing is written over what a specialist might still read. */
	pool_remember_bad(fs->pool, copies->extents[copy].start, 1);
	int result = is_last ? lost_add(&fs->meta, &txn, inode, copies->first, copies->end, false) : 0;
	if (!result && is_last)
		result = sums_write(&fs->meta, &txn, inode->number, copies->first, 1, NULL);
	remap.same_data = !is_last;
	result = result ? result : remap_apply(&fs->meta, &remap, &txn);
	if (result) {
		inode->record.flags &= flags | ~(uint32_t)INODE_HAS_LOST;
		txn_abandon(&txn);
		return result;
	}
	inode_commit(&fs->meta, &txn, inode);
	return 0;
}

/*
 * Judges the first block of the extent. A hopeless one is given up if the member is marked already. The file's writers
 * wait meanwhile, or one might just have put good data there.
 */
static int judge_block(struct fs *fs, struct inode *inode, const struct extent *extent, bool marked,
		       enum finding *finding)
{
	struct verification range = {&fs->cache, inode, QUEUE_SHORT, inode->number};
	struct file *file = writer_lock_file(&fs->writer, inode);
	*finding = FOUND_READABLE;
	int result = writeback_flush(&fs->writer, inode);
	result = result ? result : writeback_quiesce(&fs->writer, file);
	if (result)
		return writer_unlock_file(&fs->writer, file, result);
	result = verify_begin(&range, extent->logical, extent->logical + 1);
	if (!result && range.blocks && range.copies.maps >> extent->copy & 1 &&
	    range.copies.extents[extent->copy].start == extent->start)
		result = try_block(&range, fs, finding);
	/* A reader may have been luckier, and then the next move takes the block from the cache. */
	const struct page *page = page_find(file, extent->logical);
	if (page && !(page->flags & PAGE_UNVERIFIED))
		*finding = FOUND_READABLE;
	if (!result && *finding == FOUND_HOPELESS && marked) {
		if (page)
			page_detach(&fs->cache, page_find(file, extent->logical));
		result = unmap_block(fs, inode, &range.copies, extent->copy);
	}
	mutex_unlock(fs->runtime, &inode->mapping);
	verify_end(&range);
	return writer_unlock_file(&fs->writer, file, result);
}

static void report(struct fs *fs, const struct rmap_record *rmap, unsigned device)
{
	uint64_t logical = rmap->extent.logical;
	char *name = fs_path_for_log(fs, rmap->inode);
	log_line("%s (inode %" PRIu64 "): the block at offset %" PRIu64 " is given up; it was block %" PRIu64 " of %s",
		 name, rmap->inode, logical * BLOCK_BYTES, address_block(rmap->extent.start),
		 pool_describe(fs->pool, device).text);
	free(name);
	health_note_damage(fs, rmap->inode, (struct interval){logical, logical + 1}, device);
}

/* A move leaves behind only what it cannot read, so an extent whose first block is good can be passed over. */
int forfeit_step(struct fs *fs, struct forfeit *forfeit, struct error *error)
{
	unsigned device = forfeit->device;
	struct rmap_record rmap;
	struct inode *inode;
	int result = space_next_rmap(&fs->space, address_of(device, forfeit->next), address_of(device + 1, 0), &rmap);
	if (result)
		return result == -ENOENT ? 0 : result;
	forfeit->next = address_block(rmap.extent.start) + 1;
	if (extent_is_cached(&rmap.extent) || !number_set_holds(forfeit->files, rmap.inode))
		return 1;
	if ((result = inode_get(&fs->meta, rmap.inode, &inode)))
		return result == -ESTALE ? 1 : result;
	bool marked = pool_member_record(fs->pool, device)->flags & MEMBER_KEEP_UNERASED;
	enum finding finding = FOUND_READABLE;
	result = budget_admit(&fs->store, 2 * COST_SPLIT, ADMIT_OWNED);
	result = result ? result : judge_block(fs, inode, &rmap.extent, marked, &finding);
	inode_put(&fs->meta, inode);
	forfeit->doubtful |= finding == FOUND_IN_DOUBT;
	if (result || finding != FOUND_HOPELESS)
		return result ? result : 1;
	if (marked) {
		report(fs, &rmap, device);
		return 1;
	}
	/* Marking takes locks that come before the file's, so the block is judged again afterwards. */
	forfeit->next--;
	result = device_keep_unerased(fs, device, error);
	return result ? result : 1;
}

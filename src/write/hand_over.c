#include "write/hand_over.h"

#include "meta/remap.h"
#include "meta/sums.h"
#include "write/dirty.h"
#include "write/pace.h"

/* The blocks of one transaction: as many as one item of summaries covers. */
enum { STEP_BLOCKS = SUMS_BLOCKS * SUMMARY_BLOCKS };

static int move_sums(struct meta *meta, struct txn *txn, const struct inode *inode, const struct copies *part,
		     const struct inode *heir)
{
	uint64_t count = part->end - part->first;
	uint32_t *sums = allocate(count * sizeof *sums);
	int result = sums_read(meta, inode->number, part->first, count, sums);
	result = result ? result : sums_write(meta, txn, inode->number, part->first, count, NULL);
	result = result ? result : sums_write(meta, txn, heir->number, part->first, count, sums);
	free(sums);
	return result;
}

/* The tree gains what it loses, so this needs no admission. */
static int move_part(struct writer *writer, struct inode *inode, struct copies *part, struct inode *heir)
{
	struct txn txn = {0};
	int result = pace_for(writer->store, inode->record.blocks);
	if (!result && copies_written(part)) {
		copies_shorten(part, MIN(part->end, round_down(part->first, STEP_BLOCKS) + STEP_BLOCKS));
		result = move_sums(writer->meta, &txn, inode, part, heir);
	}
	result = result ? result : remap_hand_over(writer->meta, inode, part, heir, &txn);
	if (!result) {
		heir->barrier = writer->store->committed + 1;
		inode_save(writer->meta, &txn, heir);
		inode_commit(writer->meta, &txn, inode);
	}
	txn_abandon(&txn);
	runtime_count_work(writer->runtime, STEP_BLOCKS / SUMS_BLOCKS);
	runtime_may_sleep(writer->runtime);
	return result;
}

int hand_over(struct writer *writer, struct file *file, uint64_t first, struct inode *heir)
{
	int result = 0;
	dirty_drop(writer, file, first, END_OF_FILE);
	mutex_lock_nested(writer->runtime, &heir->mapping);
	EACH_RANGE (part, result, writer->meta, file->inode, first, END_OF_FILE)
		result = copies_durable(&part) ? move_part(writer, file->inode, &part, heir) : 0;
	mutex_unlock(writer->runtime, &heir->mapping);
	return result ? store_fail(writer->store, result, "cannot keep a file's old blocks") : 0;
}

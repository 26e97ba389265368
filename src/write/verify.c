#include "write/verify.h"

#include "write/move.h"
#include "write/prune.h"
#include "write/writeback.h"

enum { VERIFY_BLOCKS = BLOCKS_IN(4 * MIB) };

/* A range of a file, as its copies read. */
struct verification {
	struct copies copies;
	unsigned staying, leaving; /* the maps at hand, by what prune_copies would do with their blocks */
	uint32_t sums[VERIFY_BLOCKS];
	uint8_t good[VERIFY_BLOCKS]; /* maps */
};

/* With `mapping` held. */
static int look_up(struct writer *writer, struct inode *inode, uint64_t first, uint64_t end, struct verification *range)
{
	struct copies *copies = &range->copies;
	int result = copies_find(writer->meta, inode, first, end, copies);
	if (result)
		return result;
	unsigned dropped = prune_foresee(writer->space, inode, copies);
	unsigned at_hand = copies_written(copies) ? copies_at_hand(copies, writer->store->pool) : 0;
	range->leaving = at_hand & dropped;
	range->staying = range->leaving ? at_hand & ~dropped & ~SPARE_MAP : 0;
	if (!range->staying)
		return 0;
	copies_shorten(copies, MIN(copies->end, first + VERIFY_BLOCKS));
	memset(range->good, 0, sizeof range->good);
	return sums_read(writer->meta, inode->number, first, copies->end - first, range->sums);
}

/* Past the cache, whose pages say nothing of what one disk holds now. */
static void read_copy(struct writer *writer, const struct inode *inode, struct verification *range, unsigned copy,
		      enum queue_class class)
{
	const struct extent *extent = &range->copies.extents[copy];
	struct queue *queue = pool_queue(writer->store->pool, address_device(extent->start));
	struct transfers reads = {.runtime = writer->runtime, .class = class, .stream = inode->number};
	size_t length = extent->length * BLOCK_BYTES;
	if (!queue)
		return;
	/* A block that cannot be read must match no checksum. */
	uint8_t *bytes = memset(allocate_aligned(length), 0xdb, length);
	EXTENT_EACH_RUN (extent, index, run)
		transfers_add(&reads, queue, DISK_READ, address_block(extent_address(extent, index)), run,
			      bytes + index * BLOCK_BYTES);
	bool all_read = !transfers_wait(&reads);
	writer->runtime->unlock(writer->runtime);
	if (extent->tail)
		memset(bytes + length - BLOCK_BYTES + extent->tail, 0, BLOCK_BYTES - extent->tail);
	for (uint32_t index = 0; index < extent->length; index++)
		if (range->sums[index] ? block_sum(bytes + index * BLOCK_BYTES) == range->sums[index] : all_read)
			range->good[index] |= (uint8_t)(1U << copy);
	writer->runtime->lock(writer->runtime);
	free(bytes);
}

/* Returns whether any block was bad. One that only seemed so, since it was written meanwhile, comes to no harm. */
static bool start_healing(struct writer *writer, struct inode *inode, const struct verification *range, unsigned copy)
{
	uint64_t base = range->copies.first, count = range->copies.end - base;
	bool any = false;
	for (uint64_t first = 0, end; first < count; first = end + 1) {
		for (end = first; end < count && !(range->good[end] >> copy & 1);)
			end++;
		int result = move_start_healing(writer, inode, copy, base + first, base + end);
		if (result)
			log_line("inode %" PRIu64 ": a bad copy was not healed: %s", inode->number, strerror(-result));
		any |= end > first;
	}
	return any;
}

/* With `mapping` held, a block that is neither dirty nor busy is as its checksum says. */
static int check_healed(struct writer *writer, struct inode *inode, struct verification *range)
{
	for (uint64_t first = range->copies.first, end = range->copies.end; first < end; first = range->copies.end) {
		int result = look_up(writer, inode, first, end, range);
		if (result)
			return result;
		EACH_COPY (copy, range->staying ? range->staying | range->leaving : 0)
			read_copy(writer, inode, range, copy, QUEUE_LONG);
		for (uint64_t at = 0; range->staying && first + at < range->copies.end; at++) {
			const struct page *page = inode->file ? page_find(inode->file, first + at) : NULL;
			if (range->good[at] && !(range->good[at] & range->staying) &&
			    !(page && page->flags & (PAGE_DIRTY | PAGE_BUSY)))
				return -EIO;
		}
	}
	return 0;
}

int verify_staying_copies(struct writer *writer, struct inode *inode, uint64_t *next)
{
	struct verification *range = allocate(sizeof *range);
	bool bad = false;
	gate_enter(writer->runtime, &inode->mapping);
	int result = look_up(writer, inode, *next, END_OF_FILE, range);
	gate_leave(writer->runtime, &inode->mapping);
	*next = range->copies.end;
	EACH_COPY (copy, result ? 0 : range->staying) {
		read_copy(writer, inode, range, copy, QUEUE_IDLE);
		bad |= start_healing(writer, inode, range, copy);
	}
	if (bad && !(result = writeback_flush(writer, inode))) {
		gate_enter(writer->runtime, &inode->mapping);
		result = check_healed(writer, inode, range);
		gate_leave(writer->runtime, &inode->mapping);
	}
	free(range);
	return result;
}

#include "write/prune.h"

#include "meta/remap.h"
#include "write/move.h"
#include "write/writeback.h"

enum { VERIFY_BLOCKS = BLOCKS_IN(4 * MIB) };

/* Fills in `maps`, and what those get, for one range. */
typedef void prune_rule(const struct space *space, const struct copies *copies, struct remap *remap,
			const void *argument);

static void hand_to(struct remap *remap, const struct extent *extent, unsigned copy)
{
	remap->new[copy] = *extent;
	remap->maps |= 1U << copy | 1U << extent->copy;
	remap->in_place |= 1U << copy;
}

/* A read that is under way may find its blocks reused, and one that fails would blame the wrong map. */
static void drop_unconfirmed_pages(struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	for (struct page *page; (page = page_next(file, first)) && page->index < end;) {
		first = page->index + 1;
		if (page->flags & (PAGE_LOADING | PAGE_UNCHECKED | PAGE_FAILED))
			page_detach(writer->cache, page);
	}
}

static int apply_rule(struct writer *writer, struct inode *inode, prune_rule *rule, const void *argument)
{
	struct copies copies;
	int result = 0;
	for (uint64_t next = 0; !result && next < END_OF_FILE; next = copies.end) {
		if ((result = copies_find(writer->meta, inode, next, END_OF_FILE, &copies)))
			break;
		struct remap remap = {.inode = inode, .first = next, .end = copies.end, .same_data = true};
		rule(writer->space, &copies, &remap, argument);
		if (!remap.maps)
			continue;
		drop_unconfirmed_pages(writer, inode->file, remap.first, remap.end);
		if (!(result = budget_admit(writer->store, COST_SPLIT, remap.in_place ? ADMIT_OWNED : ADMIT_DELETION)))
			result = remap_commit(writer->meta, &remap, &(struct txn){0});
	}
	return result;
}

static int prune(struct writer *writer, struct inode *inode, prune_rule *rule, const void *argument)
{
	struct file *file = writer_file_get(writer, inode);
	gate_enter(writer->runtime, &inode->changing);
	int result = writeback_quiesce(writer, file);
	if (!result) {
		result = apply_rule(writer, inode, rule, argument);
		place_blocks_removed(&file->writes->hints);
		gate_leave(writer->runtime, &inode->mapping);
	}
	gate_leave(writer->runtime, &inode->changing);
	file_put(writer->cache, file);
	return result;
}

/* `argument` points to whether the copies that are not wanted go too. */
static void drop_useless(const struct space *space, const struct copies *copies, struct remap *remap,
			 const void *argument)
{
	const struct pool *pool = space->store->pool;
	unsigned wanted = policy_maps(&remap->inode->record.policy), left = copies->maps;
	EACH_COPY (copy, copies->maps)
		if (pool_device_state(pool, address_device(copies->extents[copy].start)) != MEMBER_ACTIVE)
			left &= ~(1U << copy);
	if (!left)
		return;
	remap->maps = copies->maps & ~left;
	/* On an SSD that takes data, for lack of a hard disk, a spare is a copy like any other. */
	bool set_aside =
		left & SPARE_MAP && !space_device_is_open(space, address_device(copies->extents[SPARE_COPY].start));
	unsigned surplus = left & ~wanted & ~(set_aside ? SPARE_MAP : 0), at_hand = copies_at_hand(copies, pool);
	bool safe = *(const bool *)argument && !(left & wanted & ~at_hand);
	EACH_COPY (copy, wanted & ~left) {
		if (!surplus)
			break;
		unsigned heir = (unsigned)__builtin_ctz(surplus & at_hand ? surplus & at_hand : surplus);
		hand_to(remap, &copies->extents[heir], copy);
		safe &= at_hand >> heir & 1;
		surplus &= ~(1U << heir);
	}
	remap->maps |= safe ? surplus : 0;
}

int prune_copies(struct writer *writer, struct inode *inode)
{
	return prune(writer, inode, drop_useless, &(bool){true});
}

int prune_lost_copies(struct writer *writer, struct inode *inode)
{
	return prune(writer, inode, drop_useless, &(bool){false});
}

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
	struct remap remap = {.inode = inode};
	int result = copies_find(writer->meta, inode, first, end, copies);
	if (result)
		return result;
	drop_useless(writer->space, copies, &remap, &(bool){true});
	EACH_COPY (copy, remap.in_place)
		remap.maps &= ~(1U << remap.new[copy].copy);
	unsigned at_hand = copies_written(copies) ? copies_at_hand(copies, writer->store->pool) : 0;
	range->leaving = at_hand & remap.maps;
	range->staying = range->leaving ? at_hand & ~remap.maps & ~SPARE_MAP : 0;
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

int prune_verify(struct writer *writer, struct inode *inode, uint64_t *next)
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

struct swap {
	unsigned copy, device;
};

static void swap_onto(const struct space *space, const struct copies *copies, struct remap *remap, const void *argument)
{
	const struct swap *swap = argument;
	EACH_COPY (other, copies->maps & policy_maps(&remap->inode->record.policy) & ~(1U << swap->copy)) {
		if (remap->maps ||
		    !(copies_devices(copies, 1U << other) & pool_same_disk(space->store->pool, swap->device)))
			continue;
		hand_to(remap, &copies->extents[other], swap->copy);
		if (copies->maps >> swap->copy & 1)
			hand_to(remap, &copies->extents[swap->copy], other);
	}
}

int prune_swap_onto(struct writer *writer, struct inode *inode, unsigned copy, unsigned device)
{
	bool others = inode_maps(&inode->record) & ~(1U << copy | SPARE_MAP);
	return others ? prune(writer, inode, swap_onto, &(struct swap){copy, device}) : 0;
}

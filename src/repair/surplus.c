#include "repair/surplus.h"

#include "cache/verify.h"
#include "write/move.h"
#include "write/prune.h"

/* The online copies that would stay, if prune_copies would drop any other that is online or may return. */
static unsigned staying_maps(struct writer *writer, struct inode *inode, const struct copies *copies)
{
	unsigned dropped = prune_foresee(writer->space, inode, copies);
	unsigned online = copies_written(copies) ? copies_online(copies, writer->store->pool) : 0;
	return (online | copies_absent(copies, writer->store->pool)) & dropped
		       ? online & ~dropped & copies_durable(copies)
		       : 0;
}

/* Verifies the copies that stay, in the front of the range. Sets `*endangered` if only others may have a block. */
static int judge(struct writer *writer, struct verification *range, uint64_t first, uint64_t end, bool *endangered)
{
	struct copies copies;
	int result = copies_find(writer->meta, range->inode, first, end, &copies);
	unsigned staying = result ? 0 : staying_maps(writer, range->inode, &copies);
	verify_end(range);
	range->copies = copies;
	if (!staying || (result = verify_begin(range, first, copies.end)))
		return result;
	verify_start(range, staying, EFFORT_LEAST);
	verify_wait(range);
	result = verify_confirm(range, staying);
	staying = staying_maps(writer, range->inode, &range->copies);
	mutex_unlock(writer->runtime, &range->inode->mapping);
	for (uint32_t index = 0; staying && range->blocks && index < verify_count(range); index++) {
		const struct block_verdict *block = &range->blocks[index];
		bool has_hope =
			verdict_good(block) || block->outage || copies_absent(&range->copies, writer->store->pool);
		*endangered |= !block->changing && has_hope && !(verdict_good(block) & staying);
	}
	return result;
}

/* Starts healing the copies that stay. Returns whether any block was bad. */
static bool start_healing(struct writer *writer, const struct verification *range, struct move_result *healing)
{
	uint64_t base = range->copies.first;
	bool any = false;
	EACH_COPY (copy, staying_maps(writer, range->inode, &range->copies))
		for (uint32_t first, end = 0; verify_next_repairable(range, copy, &first, &end); any = true)
			move_heal(writer, range->inode, copy, base + first, base + end, healing);
	return any;
}

int surplus_check(struct writer *writer, struct inode *inode, uint64_t *next)
{
	struct verification range = {writer->cache, inode, QUEUE_IDLE, inode->number, .salvages = true};
	uint64_t first = *next;
	struct move_result healing = {0};
	bool endangered = false;
	int result = judge(writer, &range, first, END_OF_FILE, &endangered);
	*next = range.copies.end;
	verify_report(&range, ALL_MAPS);
	if (!result && start_healing(writer, &range, &healing)) {
		result = move_wait(writer, inode, &healing);
		for (endangered = false; !result && first < *next; first = range.copies.end)
			result = judge(writer, &range, first, *next, &endangered);
	}
	verify_end(&range);
	return result ? result : endangered ? -EIO : 0;
}

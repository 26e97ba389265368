#include "read/scattered.h"

#include <assert.h>

/* One buffered read or page fault reaches us as at most so many short reads, its readahead included. */
enum { SYNCHRONOUS_READS_MAX = 4 };
/* The copies of a file take turns at stretches of this length. */
static const uint64_t stretch_blocks = BLOCKS_IN(64 * MIB);
/* A thread that has sent no further read for this long is no longer in its loop of posix_fadvise. */
static const nanos sending_pause = 6 * MILLISECOND;

static const nanos adviser_memory = 2 * SECOND;

struct sender {
	struct map_node node;
	unsigned reads; /* under way */
	uint64_t sent;
};

/* A stream sticks to one disk. So there is one for each copy, and all disks that have the data share the work. */
uint64_t scattered_stream(unsigned holder, const struct inode *inode, uint64_t block)
{
	static_assert(PAGE_HOLDERS * COPIES_MAX <= SCATTERED_STREAMS, "each holder has its own streams");
	uint64_t lane = (inode->number + block / stretch_blocks) % policy_copies(&inode->record.policy);
	return STREAM_SCATTERED + (uint64_t)holder * COPIES_MAX + lane;
}

struct burst_read burst_begin(struct bursts *bursts, const struct requester *requester, const struct inode *inode,
			      uint64_t block, nanos now, struct fetch_order *order)
{
	if (!requester->buffered || !requester->thread || order->class != QUEUE_SHORT ||
	    requester_choice(requester, inode) == IO_CLASS_SHORT)
		return (struct burst_read){0};
	struct key key = {0, requester->thread};
	struct sender *sender = HOLDER(map_find(&bursts->threads, key), struct sender, node);
	if (!sender) {
		sender = allocate(sizeof *sender);
		map_insert(&bursts->threads, &sender->node, key);
	}
	bursts->reads++;
	struct burst_read read = {sender, ++sender->sent, ++sender->reads > SYNCHRONOUS_READS_MAX};
	struct adviser *adviser = &bursts->advisers[requester->thread % ADVISERS_KEPT];
	read.patient = adviser->thread == requester->thread && now < adviser->until;
	if (read.sorted) {
		*adviser = (struct adviser){requester->thread, now + adviser_memory};
		order->class = QUEUE_LONG;
		order->stream = scattered_stream(0, inode, block);
	}
	return read;
}

/*
 * No more reads than the drive's queue holds are soon served in any order. And near its limit the kernel holds the
 * thread back, so that a pause means nothing.
 */
void burst_watch(struct bursts *bursts, const struct burst_read *read, struct cache *cache, struct file *file,
		 uint64_t count, struct page **pages, struct fetch_order *order)
{
	while (read->sorted && read->sender->sent == read->number && read->sender->reads > DISK_DEPTH &&
	       order->class != QUEUE_SHORT) {
		if (fetch_wait(cache, file, count, order->class, pages, runtime_now(cache->runtime) + sending_pause))
			return;
		if (read->sender->sent == read->number && bursts->reads < KERNEL_BACKGROUND_REQUESTS * 7 / 8)
			order->class = QUEUE_SHORT;
	}
}

void burst_end(struct bursts *bursts, const struct burst_read *read)
{
	if (!read->sender)
		return;
	bursts->reads--;
	if (--read->sender->reads)
		return;
	map_remove(&bursts->threads, &read->sender->node);
	free(read->sender);
}

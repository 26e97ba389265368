#include "read/window.h"

#include "read/rows.h"

/* Id 0 is the owner's own number, and id 255 would collide with the scheduler's special streams. */
enum { IDS_PER_OWNER = 254 };

uint64_t window_fixed(const struct readahead *readahead, const struct inode *inode)
{
	const struct policy *policy = &inode->record.policy;
	uint64_t bytes = readahead->settings->window_bytes;
	return policy->has_readahead	 ? policy->readahead_blocks
	       : bytes == READAHEAD_AUTO ? READAHEAD_AUTO
					 : BLOCKS_IN(bytes);
}

uint64_t window_new_id(struct readahead *readahead, const struct inode *inode)
{
	uint64_t owner = inode->record.group ? inode->record.group : inode->number;
	return (1 + readahead->ids_given++ % IDS_PER_OWNER) * (ID_MAX + 1) + owner;
}

/* An eighth of the clean pages stays for data that is read again. */
uint64_t window_budget(const struct readahead *readahead)
{
	uint64_t pages = cache_capacity(readahead->cache);
	uint64_t clean = pages - MIN(cache_unwritten_pages(readahead->cache), pages / 2);
	return clean - clean / 8;
}

uint64_t window_room(const struct readahead *readahead)
{
	uint64_t budget = window_budget(readahead);
	return budget - MIN(budget, readahead->cache->ahead_pages);
}

uint64_t window_make_room(struct readahead *readahead, uint64_t wanted)
{
	uint64_t budget = window_budget(readahead);
	cache_drop_abandoned(readahead->cache, budget - MIN(budget, wanted));
	return window_room(readahead);
}

struct share window_share(const struct readahead *readahead, const struct read_stream *stream)
{
	bool young = stream_is_young(stream, window_costs(readahead));
	uint64_t expected = young ? MAX(readahead->open_files.count, stream->interleaved ? stream->jumps_away : 0) : 0;
	uint64_t columns =
		readahead->rows ? rows_active_columns(readahead->rows, runtime_now(readahead->cache->runtime)) : 0;
	return share_of(&readahead->active, window_budget(readahead),
			MAX(expected, columns ? columns + stream_count_total(&readahead->active) : 0));
}

void window_extend(struct readahead *readahead, struct file *file, struct read_stream *stream, uint64_t end,
		   enum queue_class class)
{
	uint64_t first = stream_fetched_end(stream);
	if (first >= end)
		return;
	/* The scheduler serves a stream in ascending order, so each backward refill needs a new id. */
	if (stream->backward)
		stream->id = window_new_id(readahead, file->inode);
	enum detector detector = stream->backward ? DETECTOR_backward : DETECTOR_stream;
	struct fetch_order order = {.class = class, .stream = stream->id, .detector = detector};
	struct block_range range = stream_range(stream, (struct block_range){first, end});
	stream->ahead = end;
	uint64_t reached = fetch_ahead(readahead->cache, file, range.first, range.end, &order);
	if (reached < range.end && stream->ahead == end)
		stream->ahead = stream->backward ? first : reached;
}

uint64_t window_give_up(struct readahead *readahead, uint64_t inode, struct block_range range)
{
	struct inode *cached = range.first < range.end ? inode_cached(readahead->cache->meta, inode) : NULL;
	return cached && cached->file ? fetch_abandon(readahead->cache, cached->file, range.first, range.end) : 0;
}

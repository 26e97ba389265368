#include "place/siblings.h"
#include "read/follow.h"
#include "read/window.h"

#include <sys/stat.h>

enum { INODES_SEARCHED = 4 * SERIES_NEAR_INODES, HEAD_SEEKS_MAX = 2 };

static struct series *series_of(struct readahead *readahead, uint64_t directory)
{
	return &readahead->series[hash_number(directory) % SERIES_KEPT];
}

void follow_series_start(struct readahead *readahead, struct read_stream *stream)
{
	struct series *series = series_of(readahead, stream->directory);
	if (series_is_steady(series) && series_goes_on(series, stream->directory, stream->inode))
		predictor_note_growth(&readahead->predictor, series_key(series), series->steps, series->steps + 1);
	else if (series_is_steady(series) && series->expected)
		predictor_note_end(&readahead->predictor, series_key(series), series->steps);
	const struct inode *missed = series->fetched ? inode_cached(readahead->cache->meta, series->expected) : NULL;
	if (missed && missed->file && !missed->file->opens)
		window_give_up(readahead, missed->number, (struct block_range){0, UINT64_MAX});
	/* The prefetched blocks are this stream's window, so the next file can be queued before they arrive. */
	if (series->expected == stream->inode)
		stream->ahead = series->fetched;
	series_note_start(series, stream->directory, stream->inode, stream->thread, stream->id);
	series->first_read = stream->next;
	stream->id = series->id;
}

/* The directory's next large file by inode number, with a reference; or NULL. */
static struct inode *find_next_large(struct readahead *readahead, uint64_t directory, uint64_t number)
{
	struct meta *meta = readahead->cache->meta;
	for (unsigned count = 0; count < INODES_SEARCHED && number < ID_MAX; count++) {
		struct item item;
		struct inode *inode;
		if (store_next(meta->store, item_key(ITEM_INODE, number + 1, 0), item_key(ITEM_INODE, ID_MAX, 0),
			       &item))
			break;
		number = key_id(item.key);
		if (key_type(item.key) != ITEM_INODE || inode_get(meta, number, &inode))
			continue;
		if (S_ISREG(inode->record.mode) && inode->record.parent == directory &&
		    inode_size_blocks(inode) > small_file_blocks(window_costs(readahead)))
			return inode;
		inode_put(meta, inode);
	}
	return NULL;
}

void follow_series(struct readahead *readahead, const struct read_stream *stream, enum queue_class class)
{
	struct series *series = series_of(readahead, stream->directory);
	uint64_t last = stream->inode;
	if (series->last != last || !series->steps || series->sought)
		return;
	series->sought = true;
	struct costs costs = window_costs(readahead);
	struct forecast forecast = predictor_forecast(&readahead->predictor, stream_key(stream), series->first_read,
						      stream_miss_cost(stream, costs));
	struct share share = window_share(readahead, stream);
	uint64_t blocks = MIN(MIN(forecast.known, HEAD_SEEKS_MAX * costs.seek_blocks), share.blocks);
	struct inode *next = find_next_large(readahead, series->directory, last);
	uint64_t devices = next ? devices_at_start(readahead->cache->meta, next) : 0;
	if (next && series->last == last) {
		series->expected = next->number;
		/* A guess is not worth a spin-up. */
		bool awake = !devices || devices & pool_awake_devices(readahead->cache->meta->store->pool);
		if (awake && series_predicts(series, &readahead->predictor) &&
		    window_fixed(readahead, next) == READAHEAD_AUTO && window_make_room(readahead, blocks) >= blocks) {
			series->fetched = MIN(blocks, inode_size_blocks(next));
			struct fetch_order order = {.class = class, .stream = series->id, .detector = DETECTOR_series};
			fetch_prefetch(readahead->cache, next, 0, blocks, order);
		}
	}
	inode_put(readahead->cache->meta, next);
}

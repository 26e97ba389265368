#include "data/fetch.h"
#include "data/readahead.h"
#include "data/traffic.h"

enum { READ_PAGES_MAX = BLOCKS_IN(TRANSFER_BYTES_MAX) + 1 };

static void deliver(struct data *data, struct page **pages, uint64_t offset, uint64_t bytes, data_sink *sink,
		    void *context)
{
	static uint8_t zeros[BLOCK_BYTES];
	struct iovec vectors[READ_PAGES_MAX];
	int count = 0;
	for (uint64_t skip = offset % BLOCK_BYTES; bytes; pages++, skip = 0) {
		uint8_t *start = (*pages ? (*pages)->bytes : zeros) + skip;
		size_t length = MIN(bytes, BLOCK_BYTES - skip);
		if (count && (uintptr_t)vectors[count - 1].iov_base + vectors[count - 1].iov_len == (uintptr_t)start)
			vectors[count - 1].iov_len += length;
		else
			vectors[count++] = (struct iovec){start, length};
		bytes -= length;
	}
	data->runtime->unlock(data->runtime);
	sink(context, vectors, count);
	data->runtime->lock(data->runtime);
}

static void mark_used(struct data *data, const struct demand *demand, struct page **pages)
{
	for (uint64_t index = 0; index < demand->count; index++) {
		if (!pages[index])
			continue;
		bool ahead = pages[index]->flags & PAGE_AHEAD;
		/* A block that is asked for again is worth keeping, even if it is part of a stream. */
		bool first_use = ahead || demand->order.fetched;
		data->stats.readahead_used += ahead;
		page_mark(data->cache, pages[index], demand->streamed && first_use ? PAGE_SPENT : 0,
			  PAGE_AHEAD | PAGE_SPENT);
	}
}

static int gather(struct data *data, struct file *file, struct demand *demand, struct page **pages)
{
	int result = fetch_begin(data, file, demand->first, demand->count, &demand->order, pages);
	if (result)
		return result;
	mark_used(data, demand, pages);
	readahead_follow(data, file, demand);
	return fetch_finish(data, file, demand->count, demand->order.class, pages);
}

int64_t data_read(struct data *data, struct inode *inode, const struct reader *reader, uint64_t offset, uint64_t bytes,
		  data_sink *sink, void *context)
{
	if (bytes > TRANSFER_BYTES_MAX)
		return -EINVAL;
	struct page *pages[READ_PAGES_MAX];
	bytes = MIN(bytes, inode->size - MIN(inode->size, offset));
	if (!bytes) {
		deliver(data, pages, 0, 0, sink, context);
		return 0;
	}
	struct file *file = file_get(data->cache, inode);
	struct demand demand = {.first = offset / BLOCK_BYTES, .reader = *reader};
	demand.count = divide_up(offset + bytes, BLOCK_BYTES) - demand.first;
	readahead_classify(data, file, &demand);
	traffic_read(data, inode->number, reader->thread, offset, bytes);

	int result;
	do {
		result = gather(data, file, &demand, pages);
		if (!result)
			deliver(data, pages, offset, bytes, sink, context);
		fetch_release(data, demand.count, pages);
	} while (result == -EAGAIN);
	data->stats.cache_misses += MIN(demand.order.fetched, demand.count);
	data->stats.cache_hits += demand.count - MIN(demand.order.fetched, demand.count);
	file_put(data->cache, file);
	return result ? result : (int64_t)bytes;
}

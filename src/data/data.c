/* Setting up the data layer, and what it knows of open files. */
#include "data/placer.h"
#include "data/readahead.h"
#include "data/writeback.h"

void data_open(struct data *data, struct meta *meta, const struct data_settings *settings)
{
	*data = (struct data){
		.runtime = meta->runtime,
		.store = meta->store,
		.space = meta->space,
		.meta = meta,
		.settings = settings,
		.readahead = readahead_create(),
		.placer = placer_create(),
		.visits = allocate(VISITS_KEPT * sizeof(struct visit)),
	};
	data->cache = cache_create(data);
	writeback_start(data);
}

static void finish_fetches(struct data *data)
{
	for (struct file *file = HOLDER(data->cache->files.first, struct file, link), *next; file; file = next) {
		file_get(data->cache, file->inode);
		fetch_cancel(data, file);
		while (file->fetches.count)
			waitq_wait(data->runtime, &file->loaded, NEVER);
		next = HOLDER(file->link.next, struct file, link);
		file_put(data->cache, file);
	}
}

void data_close(struct data *data)
{
	writeback_stop(data);
	finish_fetches(data);
	cache_destroy(data->cache);
	readahead_destroy(data->readahead);
	placer_destroy(data->placer);
	free(data->visits);
}

void data_retune(struct data *data)
{
	cache_retune(data->cache);
}

void data_drop_cache(struct data *data)
{
	finish_fetches(data);
	cache_drop_clean(data->cache);
	readahead_forget(data);
}

void data_drop_forgotten(struct data *data)
{
	cache_drop_forgotten(data->cache);
}

struct data_usage data_usage(const struct data *data)
{
	return (struct data_usage){
		.cached_blocks = data->cache->pages,
		.dirty_blocks = data->cache->dirty_pages + data->writeback->batched_pages,
		.ahead_blocks = data->cache->ahead_pages,
	};
}

void data_opened(struct data *data, struct inode *inode, bool writing)
{
	struct file *file = file_get(data->cache, inode);
	readahead_opened(data, file);
	if (!writing)
		return;
	file->writers++;
	file->reopened = inode->size != 0;
}

void data_closed(struct data *data, struct inode *inode, bool writing)
{
	struct file *file = inode->file;
	readahead_closed(data, file);
	/* A file that was written in one go is most likely complete, and the next one can lie right behind it. */
	if (writing && !--file->writers && !file->reopened && !inode->record.policy.has_preallocation)
		claims_trim(data->space, inode->number, divide_up(inode->size, BLOCK_BYTES));
	file_put(data->cache, file);
}

uint64_t data_delayed_blocks(const struct inode *inode)
{
	uint64_t blocks = inode->file ? inode->file->delayed : 0;
	if (inode->file)
		LIST_EACH (struct batch, batch, &inode->file->batches, in_file)
			blocks += batch->in_place || batch->is_move ? 0 : batch->extent.length;
	return blocks;
}

int data_take_error(struct data *data, struct inode *inode)
{
	if (!inode->file)
		return 0;
	struct file *file = file_get(data->cache, inode);
	int error = file->error;
	file->error = 0;
	file_put(data->cache, file);
	return error;
}

nanos data_dirty_since(const struct data *data)
{
	return data->writeback->dirty_since;
}

bool data_moving(const struct data *data)
{
	return data->writeback->moves;
}

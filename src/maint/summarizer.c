#include "maint/summarizer.h"

#include "meta/sums.h"

enum { ITEM_BLOCKS = SUMS_BLOCKS * SUMMARY_BLOCKS }; /* that one item of summaries covers */
/* It works in short turns, and then rests so many times as long. That bounds its share of the disk and the lock. */
enum { REST_FACTOR = 4, TURN_ITEMS = 64 };

struct summarizer {
	struct service service;
	struct fs *fs;
	struct key next; /* the first item of fine checksums that it has not seen */
};

/* The first look needs no inode and no mutex. It finds most small files complete, and loads the nodes for the second.
 */
static int summarize(struct fs *fs, uint64_t number, uint64_t block)
{
	struct txn txn = {0};
	struct inode *inode = NULL;
	int result = sums_summarize(&fs->meta, &txn, number, block);
	bool lacking = txn.changes.length;
	txn_abandon(&txn);
	if (result || !lacking)
		return result;
	result = inode_get(&fs->meta, number, &inode);
	result = result ? result : fs_admit(fs, item_bytes(SUMS_VALUE_MAX), ADMIT_GROWTH);
	if (!result) {
		mutex_lock(fs->runtime, &inode->mapping);
		result = sums_summarize(&fs->meta, &txn, number, block);
		if (!result)
			store_commit_lazily(&fs->store, &txn);
		txn_abandon(&txn);
		mutex_unlock(fs->runtime, &inode->mapping);
	}
	inode_put(&fs->meta, inode);
	return result;
}

static void save_progress(struct fs *fs, uint64_t summarized)
{
	struct txn txn = {0};
	fs->meta.volume.summarized = summarized;
	volume_save(&fs->meta, &txn);
	store_commit_lazily(&fs->store, &txn);
}

/* Returns -ENOENT at the end. A file whose checksums are damaged is passed over: fsck mends it. */
static int take_turn(struct summarizer *summarizer)
{
	struct fs *fs = summarizer->fs;
	for (unsigned done = 0; done < TURN_ITEMS && !summarizer->service.stopping; done++) {
		struct item item;
		int result = store_next(&fs->store, summarizer->next, item_key(ITEM_SUMS, ID_MAX, UINT64_MAX), &item);
		if (result)
			return result;
		uint64_t block = round_down(item.key.low * SUMS_BLOCKS, ITEM_BLOCKS);
		result = summarize(fs, key_id(item.key), block);
		if (result == -ENOSPC || store_refusal(&fs->store))
			return -ENOSPC;
		summarizer->next =
			(struct key){item.key.high, MAX((block + ITEM_BLOCKS) / SUMS_BLOCKS, item.key.low + 1)};
	}
	return 0;
}

static nanos summarizer_step(struct service *service)
{
	struct summarizer *summarizer = CONTAINER_OF(service, struct summarizer, service);
	struct fs *fs = summarizer->fs;
	if (fs->meta.volume.summarized == ALL_SUMMARIZED)
		return NEVER;
	nanos began = runtime_now(fs->runtime);
	int result = take_turn(summarizer);
	nanos now = runtime_now(fs->runtime);
	/* After an error it goes on at the next mount. */
	if ((result && result != -ENOENT) || store_refusal(&fs->store))
		return NEVER;
	save_progress(fs, result ? ALL_SUMMARIZED : key_id(summarizer->next));
	return now + (now - began) * REST_FACTOR;
}

void summarizer_start(struct fs *fs)
{
	struct summarizer *summarizer = fs->summarizer = allocate(sizeof *summarizer);
	uint64_t first = MIN(fs->meta.volume.summarized, ID_MAX);
	*summarizer = (struct summarizer){.fs = fs, .next = item_key(ITEM_SUMS, first, 0)};
	service_start(&summarizer->service, fs->runtime, "summarizer", summarizer_step, NULL);
}

void summarizer_stop(struct fs *fs)
{
	service_stop(&fs->summarizer->service);
	free(fs->summarizer);
	fs->summarizer = NULL;
}

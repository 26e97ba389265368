/* Readahead over small files. Inode order is creation order, and so it is their order on the disk. */
#include "data/readahead.h"

#include <sys/stat.h>

enum {
	NEAR_INODES = 16,   /* a file this near after the last one is taken for the next in order */
	STRANGERS_MAX = 32, /* inodes of other directories that end the search */
	FILES_MAX = 2048,
	WALK_STREAK = 256, /* so many small files in order are a walk of the whole tree */
};

static const uint64_t window_min = BLOCKS_IN(MIB), window_max = BLOCKS_IN(16 * MIB);

/* Returns the file's length in blocks if it was wanted. */
static uint64_t fetch_sibling(struct data *data, uint64_t number, uint64_t directory, struct fetch_order *order,
			      unsigned *strangers)
{
	struct inode *inode;
	if (inode_get(data->meta, number, &inode))
		return 0;
	uint64_t blocks = divide_up(inode->size, BLOCK_BYTES);
	bool stranger = directory && inode->record.parent != directory;
	*strangers = stranger ? *strangers + 1 : 0;
	if (stranger || !S_ISREG(inode->record.mode) || blocks > SIBLING_BLOCKS_MAX ||
	    inode->record.policy.has_readahead)
		blocks = 0;
	if (blocks) {
		struct file *file = file_get(data->cache, inode);
		file->last_read = runtime_now(data->runtime);
		fetch_ahead(data, file, 0, blocks, order);
		file_put(data->cache, file);
	}
	inode_put(data->meta, inode);
	return blocks;
}

static void fetch_window(struct data *data, struct siblings *siblings, uint64_t number, enum queue_class class)
{
	struct fetch_order order = {.class = class, .stream = STREAM_SMALL_FILES};
	uint64_t directory = siblings->streak < WALK_STREAK ? siblings->directory : 0;
	uint64_t window = MIN(siblings->window, readahead_room(data, siblings->window) / 2);
	uint64_t blocks = 0;
	uint64_t trigger = 0;
	unsigned strangers = 0;
	siblings->trigger = 0;
	for (unsigned files = 0; files < FILES_MAX && blocks < window && strangers < STRANGERS_MAX; files++) {
		struct item item;
		if (number > ID_MAX ||
		    store_next(data->store, item_key(ITEM_INODE, number, 0), item_key(ITEM_INODE, ID_MAX, 0), &item))
			return;
		number = key_id(item.key);
		blocks += fetch_sibling(data, number, directory, &order, &strangers);
		trigger = !trigger && blocks >= window / 4 ? number : trigger;
		number++;
	}
	siblings->trigger = trigger;
	siblings->next = number;
}

void siblings_follow(struct data *data, struct siblings *siblings, const struct inode *inode,
		     const struct demand *demand)
{
	uint64_t number = inode->number;
	bool missed = demand->order.fetched;
	bool in_order = inode->record.parent == siblings->directory && number > siblings->last &&
			number - siblings->last <= NEAR_INODES;
	/* A walker jumps once a directory, and a random reader all the time. */
	siblings->streak = in_order ? MIN(siblings->streak + 1, 2 * (uint64_t)WALK_STREAK)
			   : missed ? siblings->streak - divide_up(siblings->streak, 4)
				    : siblings->streak;
	siblings->directory = inode->record.parent;
	siblings->last = number;
	bool triggered = siblings->trigger && number >= siblings->trigger && number < siblings->next && in_order;
	if (!triggered && !(missed && (in_order || siblings->streak > NEAR_INODES)))
		return;
	siblings->window = CLAMP(siblings->streak * BLOCKS_IN(64 * KIB), window_min, window_max);
	fetch_window(data, siblings, triggered ? siblings->next : number + 1,
		     class_for(inode, &demand->reader, QUEUE_LONG));
}

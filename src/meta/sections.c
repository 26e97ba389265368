#include "meta/sections.h"

unsigned section_of(const struct sections *sections, uint64_t block)
{
	unsigned low = 0;
	for (unsigned high = sections->count; high - low > 1;) {
		unsigned middle = (low + high) / 2;
		if (sections->firsts[middle] <= block)
			low = middle;
		else
			high = middle;
	}
	return low;
}

struct sections *sections_copy(const struct sections *sections)
{
	return sections ? memcpy(allocate(sections_bytes(sections->count)), sections, sections_bytes(sections->count))
			: NULL;
}

static bool is_interleaved(const struct inode *inode)
{
	return inode->record.flags & INODE_INTERLEAVED && !inode->record.group;
}

/* The sections of an inode that is in memory follow a node of `meta->sections`. */
static struct map_node *node_of(const struct meta *meta, const struct inode *inode)
{
	return map_find(&meta->sections, (struct key){0, inode->number});
}

static void remember(struct meta *meta, const struct inode *inode, const struct sections *sections)
{
	struct map_node *node = node_of(meta, inode);
	if (node)
		map_remove(&meta->sections, node);
	node = reallocate(node, sizeof *node + sections_bytes(sections->count));
	memcpy(node + 1, sections, sections_bytes(sections->count));
	map_insert(&meta->sections, node, (struct key){0, inode->number});
}

const struct sections *sections_cached(const struct meta *meta, const struct inode *inode)
{
	const struct map_node *node = is_interleaved(inode) ? node_of(meta, inode) : NULL;
	const struct sections *sections = node ? (const void *)(node + 1) : NULL;
	return sections && sections->count > 1 ? sections : NULL;
}

static bool append_item(struct sections *sections, const struct item *item)
{
	struct sections_record record;
	if (sections_decode(&record, item) || sections->count + record.count > SECTIONS_MAX ||
	    (sections->count ? record.firsts[0] <= sections->firsts[sections->count - 1] : record.firsts[0] != 0))
		return false;
	memcpy(sections->firsts + sections->count, record.firsts, record.count * sizeof *record.firsts);
	sections->count += record.count;
	sections->unit_blocks = record.unit_blocks;
	return true;
}

const struct sections *sections_load(struct meta *meta, const struct inode *inode)
{
	if (!is_interleaved(inode) || node_of(meta, inode))
		return sections_cached(meta, inode);
	struct sections *found = allocate(sections_bytes(SECTIONS_MAX));
	struct item item;
	for (uint64_t piece = 0; !store_get(meta->store, item_key(ITEM_SECTIONS, inode->number, piece), &item) &&
				 append_item(found, &item);)
		piece++;
	/* Another task may have loaded them meanwhile, or set new ones. */
	if (!node_of(meta, inode))
		remember(meta, inode, found);
	free(found);
	return sections_cached(meta, inode);
}

uint64_t sections_cost(const struct sections *sections)
{
	return divide_up(sections->count, SECTIONS_PER_ITEM) * (ITEM_OVERHEAD + VALUE_MAX);
}

int sections_delete(struct meta *meta, const struct inode *inode)
{
	struct txn txn = {0};
	struct item item;
	int result;
	for (uint64_t next = 0; !(result = store_seek(meta->store, ITEM_SECTIONS, inode->number, next, &item));
	     next = item.key.low + 1)
		txn_delete(&txn, item.key);
	store_commit(meta->store, &txn);
	return result == -ENOENT ? 0 : result;
}

int sections_set(struct meta *meta, struct inode *inode, const struct sections *sections)
{
	ASSERT(sections->count <= SECTIONS_MAX);
	int result = sections_delete(meta, inode);
	if (result || !inode->record.links || inode->record.group || inode->record.flags & INODE_UNSTRIPED)
		return result ? result : -ESTALE;
	struct txn txn = {0};
	for (uint32_t done = 0; done < sections->count; done += SECTIONS_PER_ITEM) {
		struct sections_record record = {sections->unit_blocks, MIN(sections->count - done, SECTIONS_PER_ITEM)};
		memcpy(record.firsts, sections->firsts + done, record.count * sizeof *record.firsts);
		TXN_PUT(&txn, item_key(ITEM_SECTIONS, inode->number, done / SECTIONS_PER_ITEM), sections, &record);
	}
	remember(meta, inode, sections);
	inode->record.flags |= INODE_INTERLEAVED | INODE_LEARNED;
	inode_commit(meta, &txn, inode);
	return 0;
}

/* Reading a catalogue for scrub. It goes an index at a time, so that updates can come in between. */
#include "catalogue/catalogue.h"
#include "pool/failure.h"

enum { BATCH_CELLS = 64 };

/* Reads from the disk, never from the cache. Returns how many of the nodes are damaged, and marks their cells. */
static unsigned verify_nodes(struct catalogue *catalogue, struct node_pointer *nodes, unsigned count)
{
	unsigned damaged = catalogue_read_nodes(catalogue->store, catalogue->device, nodes, count, QUEUE_IDLE);
	for (unsigned at = 0; at < damaged; at++)
		cell_mark(catalogue, nodes[at].number, CELL_DAMAGED, 0);
	return damaged;
}

static unsigned verify_index(struct catalogue *catalogue, const struct index_entry *entry)
{
	struct node_pointer batch[BATCH_CELLS] = {entry->pointer};
	struct node *index;
	if (!entry->pointer.number || verify_nodes(catalogue, batch, 1) ||
	    catalogue_node_get(catalogue->store, catalogue->device, entry->pointer, 1, &index))
		return 1;
	unsigned damaged = 0;
	for (unsigned child = 0; child < index->header.count && !task_is_cancelled(catalogue->store->runtime);) {
		unsigned count = 0;
		for (; count < BATCH_CELLS && child < index->header.count; child++)
			if (node_child(index->bytes, child).number)
				batch[count++] = node_child(index->bytes, child);
		damaged += verify_nodes(catalogue, batch, count);
	}
	node_put(catalogue->store, index);
	return damaged;
}

void catalogue_verify_some(struct catalogue *catalogue)
{
	struct pool *pool = catalogue->store->pool;
	/* Loading reads the anchors and the head. */
	if (key_equal(catalogue->verified, KEY_FIRST))
		catalogue_unload(catalogue);
	if (catalogue_load(catalogue) || !catalogue->indexes.length) {
		catalogue->verifying = false;
		return;
	}
	size_t at = index_search(&catalogue->indexes, catalogue->verified);
	struct index_entry *entry = ARRAY_AT(struct index_entry, &catalogue->indexes, at);
	unsigned damaged = verify_index(catalogue, entry);
	catalogue->verifying = at + 1 < ARRAY_COUNT(struct index_entry, &catalogue->indexes);
	catalogue->verified = catalogue->verifying ? entry[1].first : KEY_FIRST;
	if (!damaged || !pool_member_works(pool, catalogue->device))
		return;
	log_line("%s: its catalogue is damaged, and is written again", pool_device_name(pool, catalogue->device));
	pool_count_checksum_errors(pool, catalogue->device, damaged);
	entry->source = 0;
	catalogue->stale = true;
}

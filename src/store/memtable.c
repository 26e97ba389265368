#include "store/memtable.h"

#include "format/items.h"

enum { MALLOC_OVERHEAD = 16 };

static uint64_t memory_of(const struct change *change)
{
	return sizeof *change + change->length + MALLOC_OVERHEAD;
}

static uint64_t inline_memory_of(const struct change *change)
{
	return key_type(change->node.key) == ITEM_INLINE && !change->deleted ? memory_of(change) : 0;
}

static void memtable_remove(struct memtable *table, struct change *change)
{
	table->memory_bytes -= memory_of(change);
	table->inline_bytes -= inline_memory_of(change);
	table->put_bytes -= change->deleted ? 0 : item_bytes(change->length);
	map_remove(&table->changes, &change->node);
	free(change);
}

void memtable_put(struct memtable *table, struct item_view next)
{
	ASSERT(next.length <= VALUE_MAX && key_valid(next.key));
	struct change *change = HOLDER(map_find(&table->changes, next.key), struct change, node);
	if (!change || change->length != next.length || change->deleted != !next.value) {
		if (change)
			memtable_remove(table, change);
		change = reallocate(NULL, sizeof *change + next.length);
		change->length = next.length;
		change->deleted = !next.value;
		map_insert(&table->changes, &change->node, next.key);
		table->memory_bytes += memory_of(change);
		table->inline_bytes += inline_memory_of(change);
		table->inline_peak = MAX(table->inline_peak, table->inline_bytes);
		table->put_bytes += change->deleted ? 0 : item_bytes(change->length);
	}
	if (next.value)
		memcpy(change->value, next.value, next.length);
}

void memtable_apply(struct memtable *table, const uint8_t *changes, size_t length)
{
	const uint8_t *at = changes;
	for (struct item_view change; length && change_next(&at, changes + length, &change);)
		memtable_put(table, change);
}

const struct change *memtable_ceiling(const struct memtable *table, struct key key)
{
	return HOLDER(map_ceiling(&table->changes, key), struct change, node);
}

const struct change *memtable_first(const struct memtable *table, struct key_range range)
{
	const struct change *change = memtable_ceiling(table, range.first);
	return change && !key_before(range.last, change->node.key) ? change : NULL;
}

void memtable_clear(struct memtable *table)
{
	map_free_nodes(&table->changes);
	*table = (struct memtable){0};
}

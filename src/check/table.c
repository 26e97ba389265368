#include "check/table.h"

/* So many runs of one tier are merged into one of the next, which keeps lookups quick and open files few. */
enum { FAN_IN = 32 };

static size_t run_count(const struct table *table)
{
	return ARRAY_COUNT(struct run *, &table->runs);
}

static struct run *run_at(const struct table *table, size_t index)
{
	return *ARRAY_AT(struct run *, &table->runs, index);
}

/* Looks in the memtable, and in the runs from `oldest` on. The newest change of a key counts. */
static bool next_change(struct table *table, size_t oldest, struct key_range range, struct item_view *change)
{
	const struct change *recent = memtable_ceiling(&table->recent, range.first);
	struct key least = recent ? recent->node.key : KEY_LAST;
	struct run *holder = NULL;
	for (size_t index = run_count(table); index-- > oldest;) {
		struct key key = run_ceiling(run_at(table, index), range.first);
		if (key_before(key, least)) {
			least = key;
			holder = run_at(table, index);
		}
	}
	if (table->spill->error || key_before(range.last, least))
		return false;
	if (holder)
		return run_get(holder, least, change);
	if (recent)
		*change = change_view(recent);
	return recent;
}

/* Frees the memtable, and the runs from `oldest` on. */
static void drop_from(struct table *table, size_t oldest)
{
	for (size_t index = oldest; index < run_count(table); index++)
		run_free(run_at(table, index));
	table->runs.length = oldest * sizeof(struct run *);
	table->spill->held_bytes -= table->recent.memory_bytes;
	memtable_clear(&table->recent);
}

static void write_out(struct table *table)
{
	struct run *run = run_create(table->spill);
	size_t oldest = run_count(table);
	for (; oldest >= FAN_IN - 1 && run_at(table, oldest - (FAN_IN - 1))->tier == run->tier; run->tier++)
		oldest -= FAN_IN - 1;
	struct key_range rest = ALL_KEYS;
	for (struct item_view change; next_change(table, oldest, rest, &change); rest.first = key_after(change.key))
		run_append(run, change);
	run_finish(run);
	drop_from(table, oldest);
	if (table->spill->error)
		run_free(run);
	else
		bytes_append(&table->runs, &run, sizeof(struct run *));
}

void table_open(struct table *table, struct spill *spill)
{
	*table = (struct table){spill};
	list_append(&spill->tables, &table->link);
}

void table_close(struct table *table)
{
	drop_from(table, 0);
	bytes_free(&table->runs);
	list_remove(&table->spill->tables, &table->link);
}

void table_expect(struct spill *spill, uint64_t records, size_t record_bytes)
{
	uint64_t held = spill->table_bytes / (sizeof(struct change) + record_bytes);
	if (records > held)
		spill_expect(spill, (records - held) * item_bytes(record_bytes));
}

void table_change(struct table *table, struct item_view change)
{
	struct spill *spill = table->spill;
	if (spill->error)
		return;
	spill->held_bytes -= table->recent.memory_bytes;
	memtable_put(&table->recent, change);
	spill->held_bytes += table->recent.memory_bytes;
	table->changes++;
	if (spill->held_bytes <= spill->table_bytes)
		return;
	struct table *largest = table;
	LIST_EACH (struct table, other, &spill->tables, link)
		largest = other->recent.memory_bytes > largest->recent.memory_bytes ? other : largest;
	write_out(largest);
}

bool table_next_change(struct table *table, struct key_range range, struct item_view *change)
{
	return next_change(table, 0, range, change);
}

void table_put(struct table *table, struct key key, const void *record, size_t bytes)
{
	table_change(table, (struct item_view){key, (uint16_t)bytes, record});
}

void table_remove(struct table *table, struct key key)
{
	table_change(table, (struct item_view){.key = key});
}

bool table_next(struct table *table, struct key_range range, struct key *key, void *record, size_t bytes)
{
	for (struct item_view change; next_change(table, 0, range, &change); range.first = key_after(change.key)) {
		if (!change.value)
			continue;
		*key = change.key;
		if (bytes)
			memcpy(record, change.value, MIN(bytes, change.length));
		return true;
	}
	return false;
}

bool table_get(struct table *table, struct key key, void *record, size_t bytes)
{
	return table_next(table, (struct key_range){key, key}, &key, record, bytes);
}

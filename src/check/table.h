/*
 * A sorted map that may be far larger than memory: a log-structured merge tree. It holds whatever fsck keeps for each
 * item, and filling a table and walking it is fsck's external sort.
 *
 * Changes go into a memtable. When all tables together exceed their memory, the largest is written out as a run. So a
 * change costs no read, and lookups in rising order read each run once. Lookups in any other order may each cost a
 * seek.
 */
#pragma once

#include "check/spill.h"
#include "store/memtable.h"

struct table {
	struct spill *spill;
	struct link link;
	struct memtable recent;
	struct bytes runs; /* of pointers to struct run, the oldest first */
	uint64_t changes;  /* how many there have been; as part of a key it keeps equals apart, and in their order */
};

void table_open(struct table *table, struct spill *spill);
void table_close(struct table *table);
/* Fails now if a table of so many records will not fit in memory, nor in the scratch directory. */
void table_expect(struct spill *spill, uint64_t records, size_t record_bytes);

/* A change with no value is a deletion. table_next_change's value is good until the next call for any table. */
void table_change(struct table *table, struct item_view change);
bool table_next_change(struct table *table, struct key_range range, struct item_view *change);

/* The same for a table of structures. table_next skips what is deleted, and copies up to `bytes` to `record`. */
void table_put(struct table *table, struct key key, const void *record, size_t bytes);
void table_remove(struct table *table, struct key key);
bool table_next(struct table *table, struct key_range range, struct key *key, void *record, size_t bytes);
bool table_get(struct table *table, struct key key, void *record, size_t bytes);

/* And for a set of keys. */
static inline void table_add(struct table *table, struct key key)
{
	table_put(table, key, "", 0);
}

static inline bool table_has(struct table *table, struct key key)
{
	return table_get(table, key, NULL, 0);
}

/* Declares the key `at`, and fills `*record`. The body may change the table. */
#define TABLE_EACH_IN(table, range, at, record, bytes) \
	for (struct key at = (range).first;            \
	     table_next(table, (struct key_range){at, (range).last}, &(at), record, bytes); (at) = key_after(at))
#define TABLE_EACH(table, at, record) TABLE_EACH_IN (table, ALL_KEYS, at, record, sizeof(*(record)))

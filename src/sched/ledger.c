#include "sched/ledger.h"

#include <xxhash.h>

/* The low word of a row's key, unless that is the number of an inode. The high word stands for the process. */
#define KEY_TOTAL UINT64_C(0)
#define KEY_METADATA UINT64_MAX

enum { ROWS_KEPT_EACH_WAY = LEDGER_ROWS_MAX / 4 };

static int larger_first(const void *one, const void *other)
{
	return COMPARE(*(const uint64_t *)other, *(const uint64_t *)one);
}

static uint64_t first_not_kept(uint64_t *values, size_t count)
{
	qsort(values, count, sizeof *values, larger_first);
	return values[ROWS_KEPT_EACH_WAY];
}

/* A process is at least as recent and as costly as any of its files, so it stays whenever one of them does. */
static void prune(struct ledger *ledger)
{
	size_t count = ledger->rows.count, index = 0;
	struct ledger_row **rows = allocate(count * sizeof(struct ledger_row *));
	uint64_t *charges = allocate(2 * count * sizeof *charges), *times = charges + count;
	MAP_EACH (struct ledger_row, row, &ledger->rows, node) {
		charges[index] = row->charged;
		times[index] = (uint64_t)row->usage.time;
		rows[index++] = row;
	}
	uint64_t stale = first_not_kept(charges, count), cheap = first_not_kept(times, count);
	while (index--) {
		if (rows[index]->charged <= stale && (uint64_t)rows[index]->usage.time <= cheap) {
			map_remove(&ledger->rows, &rows[index]->node);
			free(rows[index]);
		}
	}
	free(charges);
	free(rows);
}

/* Returns the row's `id`. */
static uint64_t charge_row(struct ledger *ledger, struct key key, uint64_t parent, const struct cause *cause,
			   unsigned device, struct usage usage)
{
	struct ledger_row *row = HOLDER(map_find(&ledger->rows, key), struct ledger_row, node);
	if (!row) {
		row = allocate(sizeof *row);
		*row = (struct ledger_row){.id = ++ledger->rows_made, .parent = parent, .cause = *cause};
		map_insert(&ledger->rows, &row->node, key);
	}
	row->usage.bytes_read += usage.bytes_read;
	row->usage.bytes_written += usage.bytes_written;
	row->usage.time += usage.time;
	row->devices |= UINT64_C(1) << device;
	row->charged = ledger->charges;
	return row->id;
}

void ledger_charge(struct ledger *ledger, const struct cause *cause, unsigned device, struct usage usage)
{
	if (ledger->rows.count + 2 > LEDGER_ROWS_MAX)
		prune(ledger);
	ledger->charges++;
	const char *name = cause->service ? cause->service : cause->command;
	uint64_t actor = XXH3_64bits_withSeed(name, strlen(name), (uint64_t)cause->process << 32 | cause->uid);
	uint64_t parent = charge_row(ledger, (struct key){actor, KEY_TOTAL}, 0, cause, device, usage);
	/* A job passes over any number of files, and would only crowd out the rows of programs. */
	if (cause->metadata || (cause->inode && !cause->service))
		charge_row(ledger, (struct key){actor, cause->metadata ? KEY_METADATA : cause->inode}, parent, cause,
			   device, usage);
}

void ledger_clear(struct ledger *ledger)
{
	map_free_nodes(&ledger->rows);
}

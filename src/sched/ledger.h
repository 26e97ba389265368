/*
 * The bytes and the disk time that each cause (base/cause.h) has cost a volume. Each process and service has a row with
 * its totals, and below that a row for its metadata and one for each file.
 *
 * The number of rows is bounded. When it is reached, only the most recent and the most costly stay. A row never
 * outlives the row of its process, so what the lower rows lack of that one's totals belongs to files that were dropped.
 *
 * Nothing here sleeps.
 */
#pragma once

#include "base/cause.h"
#include "base/map.h"

enum { LEDGER_ROWS_MAX = 1024 };

struct usage {
	uint64_t bytes_read, bytes_written;
	nanos time;
};

struct ledger_row {
	struct map_node node;
	uint64_t id;	 /* never reused, so that two samples can be compared */
	uint64_t parent; /* the `id` of its process or service; 0 in the row of one */
	struct cause cause;
	struct usage usage;
	uint64_t devices; /* a bit for each that it has used */
	uint64_t charged; /* the ledger's `charges` at its latest one */
};

/* Zero is empty. */
struct ledger {
	struct map rows;
	uint64_t rows_made, charges;
};

void ledger_charge(struct ledger *ledger, const struct cause *cause, unsigned device, struct usage usage);
void ledger_clear(struct ledger *ledger); /* frees all rows */

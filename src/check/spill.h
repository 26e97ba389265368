/*
 * Sorted runs in scratch files: where the tables of table.h keep what does not fit in memory. A run is written once, in
 * key order, and read through a small cache of blocks. Its file has no name, so nothing is left behind.
 *
 * The first failure sticks in `error`. From then on nothing is written, and lookups find nothing.
 */
#pragma once

#include "format/format.h"

struct spill {
	const char *directory;
	uint64_t table_bytes, cache_bytes; /* the memory for all tables together, and for blocks that were read back */
	int error;
	uint64_t written_bytes;

	struct list tables;
	uint64_t held_bytes; /* of `table_bytes` */
	struct list cached;  /* the least recently used block first */
	uint64_t cached_bytes;
};

struct run {
	struct spill *spill;
	int file;
	uint64_t bytes;
	struct bytes blocks;  /* the index */
	struct bytes pending; /* the block that is being written */
	unsigned tier;	      /* how often its changes have been merged */
	/* The last answer of run_ceiling, which holds for every key from `asked` to `answer`. */
	struct key asked, answer;
};

/* Fails now if the directory cannot take so many bytes. */
void spill_expect(struct spill *spill, uint64_t bytes);

struct run *run_create(struct spill *spill);
void run_append(struct run *run, struct item_view change); /* in rising order of the keys */
void run_finish(struct run *run);
void run_free(struct run *run);

/* The first key at or after `key`; KEY_LAST if there is none. */
struct key run_ceiling(struct run *run, struct key key);
/* The change with a key that run_ceiling gave. Its value is good until the next call for any run. */
bool run_get(struct run *run, struct key key, struct item_view *change);

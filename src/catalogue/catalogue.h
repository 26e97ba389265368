/* What the files of catalogue/ share. Only a catalogue's own worker changes its contents, so they need no mutex. */
#pragma once

#include "catalogue/keeper.h"
#include "space/retained.h"
#include "store/catalogue.h"

/* What a cell is used for; 0 if it is free. */
enum {
	CELL_PUBLISHED = 1, /* the anchors reach it */
	CELL_DRAFTED = 2,   /* `indexes` reaches it */
	CELL_TAKEN = 4,	    /* the sweep or the head that is being written does */
	CELL_DAMAGED = 8,   /* its leaf must be copied again */
	CELL_BAD = 16,	    /* it lies on a bad range */
};

/* Adjacent cells: those of the member's unused log, or of one area. */
struct cell_run {
	uint64_t area; /* its first block; 0 for the log */
	uint32_t first, count;
	uint8_t *uses;
};

struct cells {
	struct bytes runs;   /* of struct cell_run */
	size_t run;	     /* the search for a free cell goes on in this run, */
	uint32_t offset;     /* at this cell, */
	uint32_t least;	     /* and wants so many in a row */
	struct bytes writes; /* under way */
};

/* What others ask of a worker. */
enum demand { DEMAND_UPDATE = 1, DEMAND_RELEASE = 2, DEMAND_DROP = 4 };

struct catalogue {
	struct keeper *keeper;
	struct store *store;
	struct space *space;
	unsigned device;

	/* The contents, once they are `loaded`. After a failure they are read from the disk again. */
	bool loaded;
	struct bytes indexes; /* of struct index_entry: as published, or during an update as drafted */
	struct cells cells;
	unsigned stale_anchor; /* the one to overwrite first */

	/* How far it is behind. */
	bool published, stale; /* it has anchors; and they are behind, whatever `covered` says */
	uint64_t covered;      /* the last transaction of this mount that it has */
	uint64_t seconds;      /* of its snapshot */
	nanos behind_since;    /* or NEVER */
	nanos updated_at;      /* when the last update ended */
	nanos retry_at, retry_delay;
	int error;
	uint64_t room_at_failure;

	struct service worker;
	bool busy;		/* the worker has been told to run, and has not finished */
	unsigned demands;	/* for its next run */
	uint64_t asked, served; /* count the demands */
	bool verifying;
	struct key verified; /* the indexes before this key have been read */
};

struct keeper {
	struct service service;
	struct placer *placer;
	struct catalogue *catalogues[DEVICES_MAX];
	nanos synced_at; /* when an update last used the mirrors */
};

/* cells.c */

void cells_open(struct catalogue *catalogue); /* all free */
void cells_close(struct catalogue *catalogue);
uint8_t *cell_use(const struct catalogue *catalogue, uint32_t cell); /* NULL if the catalogue has no such cell */
void cell_mark(const struct catalogue *catalogue, uint32_t cell, unsigned set, unsigned clear);
/* In every cell, replaces the uses in `clear` by `set` if it has one of `any`, and else only clears them. */
void cells_relabel(struct catalogue *catalogue, unsigned any, unsigned set, unsigned clear);
/* Finds a free cell, in a new area if need be, and marks it CELL_TAKEN. */
MUST_USE int cell_take(struct catalogue *catalogue, uint32_t *cell);
/* Starts writing a copy of `bytes`, which are one node long. */
MUST_USE int cell_write(struct catalogue *catalogue, uint32_t cell, const void *bytes);
MUST_USE int cells_wait(struct catalogue *catalogue);
void cells_adjust(struct catalogue *catalogue); /* grows ahead of need, and gives empty areas back */

/* gaps.c: which checksums the member needs. */

/* Keys of checksums whose data may have come to the member since it left them out. Zero is empty. */
struct doubts {
	struct bytes ranges; /* of struct key_range */
	bool sorted;
};

void doubts_add(struct doubts *doubts, struct item_view rmap);
bool doubts_overlap(struct doubts *doubts, struct key first, struct key end);
/* Whether a leaf for the keys [first, end) may hold anything but checksums of other members' data. May sleep. */
bool leaf_is_needed(struct store *store, unsigned device, struct key first, struct key end);

/* sweep.c */

/*
 * Goes through the tree once, and copies to the draft what that lacks. With `checkpointing` held the draft then has
 * exactly the tree's leaves, and `changes` are those of the snapshot. Some writes may still be under way.
 */
MUST_USE int catalogue_sweep(struct catalogue *catalogue, const struct bytes *changes, uint64_t *copied);

/* update.c */

MUST_USE int catalogue_load(struct catalogue *catalogue);
void catalogue_unload(struct catalogue *catalogue);
MUST_USE int catalogue_update(struct catalogue *catalogue);
MUST_USE int catalogue_withdraw(struct catalogue *catalogue); /* and frees all that it holds */
void catalogue_save_record(struct catalogue *catalogue, const struct catalogue_record *record);

/* verify.c: reads the leaves of the next index. */
void catalogue_verify_some(struct catalogue *catalogue);

/* schedule.c */

bool catalogue_is_wanted(const struct space *space, unsigned device);
bool catalogue_is_writable(const struct pool *pool, unsigned device);	  /* the member works, and is to stay */
bool catalogue_has_leftovers(const struct space *space, unsigned device); /* that no catalogue needs */
bool catalogue_is_behind(const struct catalogue *catalogue);
uint64_t catalogue_room(const struct catalogue *catalogue); /* the blocks of its member that no file has */
bool catalogue_lacks_data(const struct catalogue *catalogue);
/* When a catalogue that is behind should be updated, or looked at again. */
nanos catalogue_due(const struct catalogue *catalogue, nanos now);

/*
 * With no mirror at hand, a store that is only read can be served from the members' catalogues (catalogue.h). It then
 * shows the newest of their snapshots, whole. The older ones only fill its gaps with the checksums of their own disks.
 */
#pragma once

#include "store/catalogue.h"

struct snapshot {
	unsigned device;
	uint8_t member[UUID_BYTES];
	struct anchor anchor;
	struct catalogue_head head;
	struct memtable changes;
	struct bytes head_cells; /* of uint32_t */
};

struct view {
	struct snapshot *snapshots[DEVICES_MAX]; /* the newest first */
	unsigned count;
	/* For each member, when its anchor was written, even if its head is damaged; zero if it has none. */
	struct store_time anchored[DEVICES_MAX];
	struct number_set bad; /* the checksums of the nodes that could not be read */
	struct bytes lost;     /* of struct key_range: what those of the newest snapshot covered */
};

/* Adds the disk's catalogue, if it has one that can be read. */
void view_add(struct view *view, struct queue *queue, const struct label *label);
void view_drop_strangers(struct view *view, const struct pool *pool); /* those of disks that are not attached */
void view_free(struct view *view);				      /* and what it holds; it may be NULL */
/* Whether the blocks that the view maps on this member are sure not to have been reused. */
bool view_vouches_for(const struct view *view, unsigned device);
/* store_next of a store that has a view. With `skips_damage` a node that cannot be read counts as empty. */
MUST_USE int view_next(struct store *store, struct key first, struct key last, struct item *item);

/*
 * The resilver checks every node of the tree, heals its bad copies, and may write it to a new place as well: a new
 * mirror, or a lone mirror's duplicate. It goes through the nodes in disk order, in short steps. Checkpoints run
 * between the steps, and the nodes that they write are visited later. Each step leaves fewer nodes to do than the last
 * did, so the resilver ends however busy the volume is.
 */
#pragma once

#include "store/node_copies.h"

struct resilver {
	struct store *store;
	/* Where the nodes are written: the caller keeps `runs` covering all zones. With no runs nothing is written. */
	unsigned device;
	struct bytes runs; /* of struct node_run */

	uint64_t lost;		   /* nodes that have no good copy, and were left out */
	uint64_t unhealed_devices; /* a bit for each that keeps a bad copy of some other node */

	uint32_t next;
	uint64_t left; /* nodes to do after the last step */
	struct node_copies *batch;
	struct transfers writes;
	uint8_t *written; /* the buffer of `writes` */
};

/* One store has one resilver at a time. The caller holds `checkpointing` in each of these calls. */
void resilver_start(struct resilver *resilver, struct store *store, unsigned device);
/*
 * Returns 1 if there is more to do. After 0, and for as long as the caller keeps `checkpointing`, the new place durably
 * holds every node in use, except the `lost` ones.
 */
MUST_USE int resilver_step(struct resilver *resilver);
void resilver_end(struct resilver *resilver);

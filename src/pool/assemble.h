/*
 * Assembling a pool from given disks: checks that they belong together, and finds the newest checkpoint. Nothing is
 * written.
 */
#pragma once

#include "pool/pool.h"

struct assembly {
	bool degraded; /* members may be missing, if a mirror is present */
	/*
	 * For a mount, which judges for itself: members may be missing, and an outdated one is attached with
	 * DEFECT_OUTDATED. Otherwise it counts as missing, and its disk stays the caller's.
	 */
	bool lenient;
	/* Nothing will be written, so a mirror that fell behind may show its last state beside members that went on. */
	bool accepts_past;
	bool forgiving;	     /* for fsck: accept damaged stamps, and search for what is wiped (search.h) */
	const uint8_t *uuid; /* if not NULL, the volume that such a search is for */
	/*
	 * If set, the disks may do without a mirror. This is then called for each, and returns the state that the
	 * newest of their catalogues so far was made from, or NULL.
	 */
	const struct checkpoint *(*read_catalogue)(void *context, struct queue *queue, const struct label *label);
	void *context;

	/* Results. The caller frees `checkpoint`, even after a failure. */
	struct checkpoint checkpoint;
	const char *source; /* the name of the disk that it came from */
	unsigned source_device;
	bool from_catalogue; /* then it has no tree. A disk that it does not know is left out, and stays the caller's.
			      */
};

/* Makes the disks, in any order, the members of an empty pool. After a failure the pool is still empty. */
MUST_USE int pool_assemble(struct pool *pool, struct disk **disks, unsigned count, struct assembly *assembly,
			   struct error *error);
void pool_free(struct pool *pool, bool close_disks); /* waits for what is queued */

void pool_log_missing(const struct pool *pool, unsigned except); /* a line for each missing member but that */
/* -ENXIO, with the ways out for a mount or for fsck. `cause` follows the member's description. Logs the others. */
int pool_refuse_missing(const struct pool *pool, unsigned device, const char *cause, bool for_fsck,
			struct error *error);
